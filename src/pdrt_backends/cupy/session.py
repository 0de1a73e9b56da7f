"""What one run owns on the GPU: a stream, an arena, and the CUDA graphs that point into that arena."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.errors import Error, OutOfMemoryError
from pdrt.ops.registry import Array
from pdrt.plugins import Session
from pdrt_backends.cupy.device import refuse_after_fork
from pdrt_backends.cupy.memory import ModelMemory

if TYPE_CHECKING:
    from typing_extensions import Self

GRAPHS_KEPT = 128


class GpuSession(Session):
    """Work starts after what the caller's stream holds, and is finished on exit.

    So device inputs are ready when read and free to change afterwards, and device outputs are valid on any stream.
    """

    def __init__(self, cupy: Any, memory: ModelMemory) -> None:
        refuse_after_fork()
        self._cupy, self._memory, self._device = cupy, memory, memory.device
        with self._device:
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._caller_ready = cupy.cuda.Event(disable_timing=True)
        self._arena: Array | None = None
        self._graphs: OrderedDict[Hashable, Any] = OrderedDict()
        self._retired: list[Any] = []
        self._running = threading.RLock()

    def __enter__(self) -> Self:
        refuse_after_fork()
        cuda = self._cupy.cuda
        with ExitStack() as stack:
            stack.enter_context(self._running)
            stack.enter_context(self._device)
            self._stream.wait_event(cuda.get_current_stream().record(self._caller_ready))
            stack.enter_context(self._stream)
            stack.enter_context(cuda.using_allocator(self._memory.allocate))
            self._entered = stack.pop_all()
        return self

    def __exit__(self, *raised: object) -> None:
        with self._entered:
            self._stream.synchronize()
            self._retired.clear()
        error = raised[1]
        if isinstance(error, MemoryError) and not isinstance(error, Error):
            raise OutOfMemoryError(
                f"GPU {self._device.id} ran out of memory: {error} Use a smaller input, or free memory on the GPU."
            ) from error

    def wait(self) -> None:
        self._stream.synchronize()

    def arena(self, size: int) -> Array:
        """At least `size` bytes. What they held is lost when they grow."""
        if self._arena is None or self._arena.size < size:
            self._stream.synchronize()
            self.shrink()
            self._arena = self._cupy.empty(size, np.uint8)
        return self._arena

    def replay(self, key: Hashable, launch: Callable[[], None]) -> None:
        """Call `launch` when `key` is new, and replay it as a graph from then on. It may only launch kernels.

        `key` must keep alive all that the kernels touch, the arena aside: the memory pool knows nothing of graphs.
        """
        if key not in self._graphs:
            self._graphs[key] = None
            if len(self._graphs) > GRAPHS_KEPT:
                self._retired.append(self._graphs.popitem(last=False))  # it may still be running
            launch()
            return
        self._graphs.move_to_end(key)
        if self._graphs[key] is None:
            self._stream.begin_capture()
            try:
                launch()
            finally:
                graph = self._stream.end_capture()
            self._graphs[key] = graph
        self._graphs[key].launch(self._stream)

    def shrink(self) -> int:
        refuse_after_fork()
        with self._running:
            self._graphs, self._arena = OrderedDict(), None
            return self._memory.shrink()
