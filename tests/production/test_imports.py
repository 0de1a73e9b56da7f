"""Imports between our packages point one way."""

import ast
import functools
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"
LAYERS = [
    "alignment compile_lock errors fingerprints interpreter paddle_ops pyinstaller_hooks",
    "cache graph",
    "files",
    "compiled",
    "formats ops preprocessing",
    "lowering",
    "passes plugins",
    "analysis environment settings",
    "compiler",
    "runtime",
    "model",
    "ocr quantizer ray",
    "inference",
    "capi compat testing",
    "cli",
    "__main__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


@functools.cache
def imports(package):
    """(file, module) for each import that runs, those inside functions included."""
    found = []
    for path in (SOURCE / package).rglob("*.py"):
        pending = ast.parse(path.read_bytes()).body
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found += [(path.relative_to(SOURCE), (prefix + alias.name).split(".")) for alias in node.names]
            elif getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING":
                pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return found


def test_a_package_imports_only_those_below_it():
    upward = set()
    for path, (top, *rest) in imports("pdrt"):
        own = path.parts[1].removesuffix(".py")
        if top == "pdrt" and rest and rest[0] in HEIGHT and own not in ("__init__", rest[0]):
            upward |= {(str(path), rest[0])} if HEIGHT[rest[0]] >= HEIGHT[own] else set()
    assert not upward


def test_the_core_imports_no_backend_or_framework():
    assert not [path for path, name in imports("pdrt") if name[0] in ("pdrt_backends", "cupy", "paddle", "torch")]


def test_a_backend_imports_no_other_backend_interface_or_framework():
    for backend in "numpy", "cupy":
        for path, name in imports(f"pdrt_backends/{backend}"):
            assert name[0] not in ("paddle", "torch"), path
            assert name[0] != "pdrt_backends" or name[1] == backend, path
            assert name[0] != "pdrt" or HEIGHT.get("".join(name[1:2]), 0) <= HEIGHT["runtime"], path
