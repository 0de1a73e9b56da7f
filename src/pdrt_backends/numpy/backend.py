"""The CPU backend."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.plugins import Backend, Compiler, Options, Peaks, RunnableSegment, Session
from pdrt.plugins.pass_names import FUSE_PASS, LOW_PRECISION_PASS
from pdrt.plugins.recycling import Recycler
from pdrt.plugins.threads import usable_cores
from pdrt_backends.numpy.native.arena import ArenaSession
from pdrt_backends.numpy.native.layout import MAX_THREADS
from pdrt_backends.numpy.native.loader import why_memory_cannot_execute
from pdrt_backends.numpy.native.pool import executor
from pdrt_backends.numpy.native.segment import NativeSegment
from pdrt_backends.numpy.native.standalone import copier
from pdrt_backends.numpy.native.target import host

if TYPE_CHECKING:
    from pdrt.graph import Graph
    from pdrt.ops.layers import Layer

_SUPPRESSING_OPS = ("multiclass_nms", "nms", "proposals")


class NumpyBackend(Backend):
    """Plugins may subclass it: what their `kernel` gives is run, and the other nodes stay compiled.

    The compiler and the ops are imported where they are used, since a cached model may need neither.
    """

    name = "numpy"
    kernel_overrides_compiler = True

    def __init__(self, options: Options) -> None:
        cores = usable_cores()
        self.threads = min(options.threads or cores, cores, MAX_THREADS)
        self.target = target = host() if options.compiled and _may_make_code() else None
        self.identity = repr(target and (target.key, target.l2_bytes, target.has_spare_adders))
        # BLAS sums in another order on more threads, and compiled models promise the same bits on any number.
        self.blas_threads = 1 if target else self.threads
        self._may_use_int8 = bool(target) and options.int8_where_stated
        self._outputs = Recycler()
        self._copy: Callable[[np.ndarray, np.ndarray], None] = np.copyto
        if target:
            executor(target)  # Now, so that no run needs the cache or the compiler.
            self._copy = copier(target, self.threads)
            has = {"int16": target.is_x86, "bfloat16": "avx512bf16" in target.features, "int8": True}
            if has.get(options.precision):
                self.precision = options.precision

    @functools.cached_property
    def compiler(self) -> Compiler | None:  # type: ignore[override]
        if self.target is None:
            return None
        from pdrt_backends.numpy.jit.compiler import NativeCompiler

        return NativeCompiler(self.target)

    def passes(self, default: list[str]) -> list[str]:
        if self.precision == "float32" and not self._may_use_int8:
            return default
        at = default.index(FUSE_PASS)
        return [*default[:at], LOW_PRECISION_PASS, *default[at:]]

    def cost(self, layer: Layer, precision: str) -> float:
        from pdrt_backends.numpy.jit.cost import cycles

        return cycles(host(), layer, precision)

    def precision_of(self, graph: Graph) -> str:
        from pdrt.ops.layers import LOW_PRECISION_LAYERS

        lower = {node.operands[1].dtype.name for node in graph.walk() if node.op in LOW_PRECISION_LAYERS.values()}
        if lower:
            return "int8" if "int8" in lower else "bfloat16"
        return "int16" if any(node.tolerates_int16 for node in graph.walk()) else "float32"

    def save_segments(self, compiled: Sequence[Any]) -> Sequence[Any]:
        if self.target is None:
            return compiled
        from pdrt_backends.numpy.jit.compiler import images

        return images(compiled, self.target, self.threads)

    def restore_segments(self, saved: Sequence[Any]) -> Sequence[RunnableSegment]:
        return [NativeSegment(image, self.target, self.threads) for image in saved] if self.target else saved

    def default_kernel(self, op: str) -> Callable[..., Any]:
        kernel = super().default_kernel(op)
        if self.target and op in _SUPPRESSING_OPS:
            from pdrt_backends.numpy.native.suppression import compiled_search, compiled_suppress

            kernel = functools.partial(kernel, suppress=compiled_suppress(self.target))
            if op == "multiclass_nms":
                kernel = functools.partial(kernel, shortcut=compiled_search(self.target))
        return kernel

    def empty_on_host(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        return self._outputs.empty(shape, dtype)

    def copy_on_host(self, target: np.ndarray, source: np.ndarray) -> None:
        self._copy(target, source)

    def measure_peaks(self) -> Peaks | None:
        if self.target is None:
            return None
        from pdrt_backends.numpy.jit.roofline import measure

        return measure(self.threads)

    def new_session(self) -> Session:
        return ArenaSession(self._outputs) if self.target else Session()


@functools.cache
def _may_make_code() -> bool:
    if reason := why_memory_cannot_execute():
        warnings.warn(
            f"This process may not make memory executable ({reason}), so pdrt runs its plain kernels, which are "
            "several times slower. Lift that policy, or set PDRT_COMPILED=0 to choose them without this warning.",
            RuntimeWarning,
            stacklevel=1,
        )
    return not reason
