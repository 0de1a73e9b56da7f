"""The memory that a run's segments work in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pdrt.alignment import aligned_empty
from pdrt.plugins import Session
from pdrt.plugins.recycling import Recycler

if TYPE_CHECKING:
    from typing_extensions import Self

_SMALL_ARENA = 32 << 20


class ArenaSession(Session):
    """One block of memory, reused by every segment and shape."""

    def __init__(self, outputs: Recycler) -> None:
        self._outputs, self.empty = outputs, outputs.empty
        self._arena = aligned_empty(0)
        self._needed = 0
        """By the latest run."""

    def __enter__(self) -> Self:
        self._needed = 0
        return self

    def reserve(self, size: int) -> np.ndarray:
        """The caller keeps what this returns, since another thread may call `shrink` at any time."""
        self._needed, arena = max(self._needed, size), self._arena
        if size > len(arena):
            grown = max(size + size // 4, 2 * len(arena))  # pages cost nothing until they are touched
            self._arena = arena = aligned_empty(0)  # free the old block first
            self._arena = arena = aligned_empty(grown)
        return arena

    def shrink(self) -> int:
        """Some clients call this after every run, so a block stays if it is small or the latest run used much of it."""
        size, needed, self._needed = len(self._arena), self._needed, 0
        if needed and size <= max(4 * needed, _SMALL_ARENA):
            return self._outputs.shrink()
        self._arena = aligned_empty(0)
        return size + self._outputs.shrink()
