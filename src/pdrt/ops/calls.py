"""The core ops as methods. The type checker reads calls.pyi instead, which `make docs` generates from the kernels."""

import functools
from collections.abc import Callable
from typing import Any

from pdrt.ops.registry import OPS


class Calls:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPS:
            raise AttributeError(f"there is no core op {name!r}")
        return functools.partial(self.emit_elementwise if OPS[name].elementwise else self.emit, name)
