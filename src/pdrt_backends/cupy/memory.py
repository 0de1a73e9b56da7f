"""A model's own pool of GPU memory, which goes back to the driver once the model and its outputs are dropped."""

import os
import weakref
from typing import Any

from pdrt.ops.registry import Array


class ModelMemory:
    """CuPy's shared pool would keep the memory, and a pool of CuPy's that is merely dropped leaks what it holds.

    So each allocation keeps this object alive, and the pool is emptied when it dies.
    """

    def __init__(self, cupy: Any, device_id: int) -> None:
        self._cuda, self.device = cupy.cuda, cupy.cuda.Device(device_id)
        self._pool = cupy.cuda.MemoryPool()
        self._lent: dict[int, Any] = {}
        self._unshared = weakref.WeakValueDictionary[int, Array]()
        weakref.finalize(self, _release, self.device, self._pool, self._lent, os.getpid()).atexit = False

    def allocate(self, size: int) -> Any:
        """An allocator for `cupy.cuda.using_allocator`."""
        pointer = self._pool.malloc(size)
        if not size:
            return pointer
        self._lent[pointer.ptr] = pointer
        lent = self._cuda.UnownedMemory(pointer.ptr, size, _Loan(self, pointer.ptr), self.device.id)
        return self._cuda.MemoryPointer(lent, 0)

    def unshared_copy(self, array: Array) -> Array:
        copy = array.copy()
        self._unshared[id(copy)] = copy
        return copy

    def for_user(self, array: Array) -> Array:
        """What `unshared_copy` made can be given away once as it is."""
        return array if self._unshared.pop(id(array), None) is array else array.copy()

    def take_back(self, address: int) -> None:
        self._lent.pop(address, None)

    def shrink(self) -> int:
        """Give the driver what is not in use, and return the number of bytes."""
        with self.device:
            before = self._pool.total_bytes()
            self._pool.free_all_blocks()
            return max(before - self._pool.total_bytes(), 0)


class _Loan:
    def __init__(self, memory: ModelMemory, address: int) -> None:
        self._memory, self._address = memory, address

    def __del__(self) -> None:
        self._memory.take_back(self._address)


def _release(device: Any, pool: Any, lent: dict[int, Any], process: int) -> None:
    if process == os.getpid():  # a forked child must not call CUDA
        lent.clear()
        with device:
            pool.free_all_blocks()
