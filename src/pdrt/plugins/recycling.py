"""Uses the memory of a large output again once its array is gone. Fresh pages take longer to get than to fill."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

_SMALLEST, _LARGEST = 16 << 20, 256 << 20
"""The system's allocator keeps smaller blocks by itself, and larger ones are too much to hold idle."""
_BLOCKS_KEPT = 3


class Lease:
    """The base of one recycled array. That array alone has it, and its views keep that array alive."""

    def __init__(self, memory: np.ndarray) -> None:
        self.__array_interface__ = memory.__array_interface__


class Recycler:
    """Safe from many threads, since each change is one operation on a deque."""

    def __init__(self) -> None:
        self._idle = deque[np.ndarray](maxlen=_BLOCKS_KEPT)
        self._was_used = False

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        self._was_used |= size >= _SMALLEST // 8
        if not _SMALLEST <= size <= _LARGEST:
            return np.empty(shape, dtype)
        block = self._take(size)
        lease = Lease(block[:size].view(dtype).reshape(shape))
        weakref.finalize(lease, self._idle.append, block).atexit = False
        return np.asarray(lease)

    def _take(self, size: int) -> np.ndarray:
        try:
            while len(block := self._idle.pop()) < size:
                pass
        except IndexError:
            return np.empty(min(2 * size, _LARGEST), np.uint8)  # pages cost nothing until they are touched
        return block

    def shrink(self) -> int:
        """Unless the latest run had an output of nearly such a size, since some clients call this after every run."""
        was_used, self._was_used = self._was_used, False
        idle = [] if was_used else list(self._idle)
        if idle:
            self._idle.clear()
        return sum(map(len, idle))
