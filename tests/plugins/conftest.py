import sys

import pytest

from pdrt import plugins
from pdrt.ops import OPS, registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs plugins, each given as an entry-point name and the source of its module."""
    modules, own_ops = [], set(OPS)
    monkeypatch.setattr(registry, "CLASHES", {})

    def write(**sources):
        metadata = tmp_path / "plugins-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: plugins\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[pdrt]\n" + "".join(f"{name} = pdrt_{name}\n" for name in sources))
        for name, source in sources.items():
            (tmp_path / f"pdrt_{name}.py").write_text(source)
            modules.append(f"pdrt_{name}")
        monkeypatch.syspath_prepend(tmp_path)
        plugins.installed.cache_clear()

    yield write
    plugins.installed.cache_clear()
    for name in [name for name in OPS.keys() - own_ops if "." in name]:
        del OPS[name]
    for module in modules:
        sys.modules.pop(module, None)
