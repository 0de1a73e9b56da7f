"""docs/plugin-api.md lists all that a plugin may import."""

import ast
import importlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
ROWS = re.findall(r"^\| `([\w.]+)` \|([^|]*)\|", (ROOT / "docs/plugin-api.md").read_text(encoding="utf-8"), re.M)
PUBLIC = {f"{module}.{name}" for module, names in ROWS for name in re.findall(r"`(\w+)`", names)}
MODULES = {module for module, _ in ROWS}


def names_used(path):
    """Those imported from pdrt; and for a module that is imported whole, the attributes read from it."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    used = {name for name in imported.values() if name not in MODULES}
    for node in nodes:
        if isinstance(node, ast.Attribute) and imported.get(getattr(node.value, "id", None)) in MODULES:
            used.add(f"{imported[node.value.id]}.{node.attr}")
    return {name for name in used if name.partition(".")[0] == "pdrt"}


def test_every_listed_name_exists():
    pairs = [name.rsplit(".", 1) for name in PUBLIC]
    assert len(pairs) > 60
    assert [pair for pair in pairs if not hasattr(importlib.import_module(pair[0]), pair[1])] == []


def test_the_built_in_and_example_backends_import_nothing_else():
    paths = [*(ROOT / "src/pdrt_backends").rglob("*.py"), *ROOT.glob("examples/*/src/**/*.py")]
    used = {name for path in paths for name in names_used(path)}
    assert "pdrt.cache.load" in used
    assert used - PUBLIC == set()
