"""Native code that belongs to no model. It is cached by itself, so a warm start need not import its generators."""

import functools
import importlib
from typing import Any

from pdrt import cache, fingerprints
from pdrt.compiled import encoding
from pdrt_backends.numpy.native.target import Target

_PACKAGES = "pdrt", "pdrt_backends"


@functools.cache
def built_in(module: str, builder: str, target: Target) -> Any:
    """What `builder(target)` of that module in `jit` gives, which must be data."""
    code = [fingerprints.of_package(name) for name in _PACKAGES]
    key = repr((code, target.key, module, builder))
    if None not in code and (data := cache.load("cpu", key)) is not None:
        return encoding.decode(data, _PACKAGES)
    built = getattr(importlib.import_module(f"pdrt_backends.numpy.jit.{module}"), builder)(target)
    if None not in code:
        cache.store("cpu", key, encoding.encode(built, _PACKAGES))
    return built
