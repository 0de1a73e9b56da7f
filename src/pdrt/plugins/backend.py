"""What a backend provides. Only `name`, `xp` and, for a device, the two transfers are needed; the rest is speed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from pdrt.plugins.threads import blas_limit

if TYPE_CHECKING:
    from typing_extensions import Self

    from pdrt.graph import Graph, Node, Value
    from pdrt.ops.layers import Layer
    from pdrt.ops.registry import Array, Namespace


@dataclass(frozen=True)
class Options:
    """What the user asked for."""

    device: str = "cpu"
    """"cpu", "gpu", or a name that a plugin knows."""
    device_id: int = 0
    backend: str | None = None
    """The plugin to use, by its entry-point name. None leaves the choice to `device`."""
    threads: int | None = None
    """None means every usable core."""
    precision: str = "float32"
    low_precision_ops: frozenset[str] = frozenset()
    """The Paddle op types that `precision` applies to. Empty means all."""
    compiled: bool = True
    """False asks for the plain `xp` kernels only."""
    int8_where_stated: bool = False
    """Whether the layers that a file quantises may run in int8 in any `precision`, where that computes the same."""


class Session:
    """The state that one run owns, such as an arena or a stream. It is entered for each run, and used again later."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def wait(self) -> None:
        """Return when the device has finished what was queued. Only profiling calls this."""

    def shrink(self) -> int:
        """Give back memory that recent runs did not need, and return the number of bytes."""
        return 0


@dataclass(frozen=True)
class Segment:
    """Consecutive nodes that a Compiler accepted. All their sizes are known before the first one runs."""

    nodes: Sequence[Node]
    inputs: Sequence[Value]
    """What the nodes read from outside, constants aside."""
    outputs: Sequence[Value]
    """What is read afterwards."""


class RunnableSegment(Protocol):
    """For profiling it may also have `timed_run`, which gives the outputs and each node's (kernel, share of time)."""

    def plan(self, sizes: Any) -> Any:
        """Called once for each shape, with `sizes` as numbers. The result is shared by threads and must not change."""

    def run(self, session: Any, plan: Any, inputs: Sequence[Array]) -> Sequence[Array]:
        """Give the outputs, in memory that no later call touches. Inputs may have any strides."""


class CompiledSegment(Protocol):
    """Also a RunnableSegment, unless the backend saves and restores its segments."""

    @property
    def sizes(self) -> Any:
        """The sizes that planning needs, in nested tuples."""


class Compiler(Protocol):
    """Runs sequences of nodes with no Python in between."""

    def accepts(self, node: Node) -> bool: ...

    def compile(self, segment: Segment) -> CompiledSegment: ...


class Peaks(NamedTuple):
    gigaflops: float
    gigabytes_per_second: float


class Backend:
    """Subclass this. One instance serves one model and its clones, from any number of threads."""

    name: str = ""
    xp: Namespace = np
    on_host: bool = True
    """Whether `xp` arrays are NumPy arrays. If not, the runtime places each op and inserts the transfers."""
    precision: str = "float32"
    """The lowest that it computes in, which may be higher than the one asked for."""
    compiler: Compiler | None = None
    kernel_overrides_compiler: bool = False
    """Whether a node that `kernel` gives a function for is kept from the compiler, which otherwise chooses first."""
    blas_threads: int | None = None
    """The limit for pdrt's NumPy kernels. If it is None once the backend is open, pdrt sets it from the options."""
    identity: str | None = None
    """Names all that compiling depends on but the options and the plugin's own code. With None, no model is cached."""

    def to_device(self, array: np.ndarray) -> Array:
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def dtype_of(self, array: Array) -> np.dtype[Any] | None:
        """NumPy's dtype for a device array, or None if it has none. By default it goes by name: `torch.int32`."""
        if isinstance(array.dtype, np.dtype):
            return array.dtype
        name = str(array.dtype).rpartition(".")[2]
        return np.dtype(name) if name in np.sctypeDict else None

    def copy_on_device(self, array: Array) -> Array:
        """An output that stays on the device, in memory that nothing else writes."""
        return array.copy() if hasattr(array, "copy") else self.to_device(self.to_host(array))

    def cast_on_device(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """Widens an int32 input, for a model that can only compute with int64."""
        if isinstance(getattr(array, "dtype", None), np.dtype) and hasattr(array, "astype"):
            return array.astype(dtype)
        return self.to_device(self.to_host(array).astype(dtype))

    def empty_on_host(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        """For the copy of an output that a handle gives."""
        return np.empty(shape, dtype)

    def copy_on_host(self, target: np.ndarray, source: np.ndarray) -> None:
        """The copy that a handle makes of an input or output. The arrays have one shape and dtype."""
        target[...] = source

    def adopt(self, foreign: Any) -> Array:
        """An `xp` array over the memory of an input that came from another library through DLPack."""
        return self.xp.from_dlpack(foreign)

    def default_kernel(self, op: str) -> Callable[..., Any]:
        """The function for every node of a core op that neither `kernel` nor the compiler takes."""
        from pdrt.ops import OPS

        return numpy_kernel(op, self.blas_threads) if self.xp is np else functools.partial(OPS[op].kernel, self.xp)

    def through_numpy(self, op: str) -> Callable[..., Any]:
        """A kernel for any arrays: it moves the operands to the host, runs pdrt's NumPy kernel, and moves back."""
        kernel = numpy_kernel(op, self.blas_threads)

        def run(*arrays: Array, **attrs: Any) -> Any:
            results = kernel(*_map_arrays(self.to_host, arrays), **attrs)
            return _map_arrays(lambda result: self.to_device(np.asarray(result)), results)

        return run

    def kernel(self, node: Node, default: Callable[..., Any]) -> Callable[..., Any]:
        """The function that runs `node`, called as `default` is: `kernel(*arrays, **attrs)`."""
        return default

    def passes(self, default: list[str]) -> list[str]:
        """The names of the passes to run when optimisation is on."""
        return default

    def cost(self, layer: Layer, precision: str) -> float:
        """The time that a float32 layer would take in `precision`, in any one unit; infinite with no such kernel."""
        return 1 if precision == "float32" else math.inf

    def precision_of(self, graph: Graph) -> str:
        """The precision to report, for a model that the passes have made into `graph`."""
        return self.precision

    def save_segments(self, compiled: Sequence[Any]) -> Sequence[Any]:
        """What a compiled model holds of each segment. To be cached, that must be data: see docs/backends.md."""
        return compiled

    def restore_segments(self, saved: Sequence[Any]) -> Sequence[RunnableSegment]:
        return saved

    def measure_peaks(self) -> Peaks | None:
        """The most that this device does in float32 and reads from its memory, for profiles to compare with."""
        return None

    def new_session(self) -> Session:
        return Session()


def numpy_kernel(op: str, blas_threads: int | None) -> Callable[..., Any]:
    """pdrt's kernel for a core op, on NumPy arrays. With None, BLAS keeps its own thread count."""
    from pdrt.ops import OPS

    kernel = functools.partial(OPS[op].kernel, np)
    return functools.partial(blas_limit.call, blas_threads, kernel) if blas_threads and OPS[op].blas else kernel


def _map_arrays(convert: Callable[[Array], Array], held: Any) -> Any:
    """An omitted input is None, a tensor array is a tuple, and several results are a list."""
    if type(held) in (list, tuple):
        return type(held)(_map_arrays(convert, each) for each in held)
    return None if held is None else convert(held)
