"""What one run owns on the GPU: a stream, an arena, and the CUDA graphs that point into that arena."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.errors import Error, OutOfMemoryError
from pdrt.ops.registry import Array
from pdrt.plugins import Session
from pdrt_backends.cupy.cublas import Cublas
from pdrt_backends.cupy.device import refuse_after_fork
from pdrt_backends.cupy.memory import ModelMemory

if TYPE_CHECKING:
    from typing_extensions import Self

GRAPHS_KEPT = 128
"""For each segment."""


class GpuSession(Session):
    """Work starts after what the caller's stream holds, and is finished on exit.

    So device inputs are ready when read and free to change afterwards, and device outputs are valid on any stream.
    """

    def __init__(self, cupy: Any, memory: ModelMemory) -> None:
        refuse_after_fork()
        self._cupy, self._memory, self._device = cupy, memory, memory.device
        with self._device:
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self._caller_ready = cupy.cuda.Event(disable_timing=True)
        self._arena: Array | None = None
        self._graphs = weakref.WeakKeyDictionary[object, OrderedDict[Hashable, Any]]()
        self._retired: list[Any] = []
        self._running = threading.RLock()

    def __enter__(self) -> Self:
        refuse_after_fork()
        cuda = self._cupy.cuda
        with ExitStack() as stack:
            stack.enter_context(self._running)
            stack.enter_context(self._device)
            self.stream.wait_event(cuda.get_current_stream().record(self._caller_ready))
            stack.enter_context(self.stream)
            stack.enter_context(cuda.using_allocator(self._memory.allocate))
            self._entered = stack.pop_all()
        return self

    def __exit__(self, *raised: object) -> None:
        error = raised[1]
        # After a crash on the card every call fails, and the first error is the one that says why.
        with self._entered, suppress(*[self._cupy.cuda.runtime.CUDARuntimeError] * isinstance(error, Error)):
            self.stream.synchronize()
            self._retired.clear()
        if isinstance(error, MemoryError) and not isinstance(error, Error):
            raise OutOfMemoryError(
                f"GPU {self._device.id} ran out of memory: {error} Use a smaller input, or free memory on the GPU."
            ) from error

    def wait(self) -> None:
        self.stream.synchronize()

    @functools.cached_property
    def cublas(self) -> Cublas:
        return Cublas(self._cupy, self.stream.ptr)

    def arena(self, size: int) -> Array:
        """At least `size` bytes. Growing loses what they held and every graph, so they double where memory allows."""
        if self._arena is None or self._arena.size < size:
            doubled = 0 if self._arena is None else 2 * self._arena.size
            self.stream.synchronize()
            self.shrink()
            try:
                self._arena = self._cupy.empty(max(size, doubled), np.uint8)
            except MemoryError:
                self._arena = self._cupy.empty(size, np.uint8)
        return self._arena

    def result(self, in_arena: Array) -> Array:
        return self._memory.unshared_copy(in_arena)

    def captured(self, launch: Callable[[], None]) -> Any:
        """`launch` may only launch kernels."""
        self.stream.begin_capture()
        try:
            launch()
        finally:
            graph = self.stream.end_capture()
        return graph

    def replay(self, owner: object, shape: Hashable, launch: Callable[[], None]) -> None:
        """Call `launch` when `shape` is new to `owner`, and replay it as a graph from then on.

        `owner` must keep alive all that the kernels touch, the arena aside.
        """
        graphs = self._graphs.get(owner) or self._graphs.setdefault(owner, OrderedDict())
        if shape not in graphs:
            launch()
            graphs[shape] = None
            if len(graphs) > GRAPHS_KEPT:
                self._retired.append(graphs.popitem(last=False))  # it may still be running
            return
        graphs.move_to_end(shape)
        if graphs[shape] is None:
            graphs[shape] = self.captured(launch)
        graphs[shape].launch(self.stream)

    def shrink(self) -> int:
        refuse_after_fork()
        with self._running:
            self._graphs.clear()
            self._arena = None
            return self._memory.shrink()
