"""Keeps one of each distinct array: layers may share weights, and variants mostly pack theirs alike."""

from collections.abc import Hashable

import numpy as np
import xxhash

_CHUNK = 1 << 20


class ArrayPool:
    def __init__(self) -> None:
        self._by_contents: dict[Hashable, np.ndarray] = {}
        self._members: set[int] = set()

    def intern(self, array: np.ndarray) -> np.ndarray:
        """The first array that was given with this dtype, shape and contents. None of them may change."""
        if id(array) in self._members:
            return array
        data = bytes_of(array)
        first = self._by_contents.setdefault((array.dtype.str, array.shape, xxhash.xxh3_128_digest(data.data)), array)
        self._members.add(id(first))
        # The hash is quick, not cryptographic, and a model is not trusted.
        return first if first is array or _are_equal(bytes_of(first), data) else array


def bytes_of(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(np.uint8)


def _are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    return all(np.array_equal(a[at : at + _CHUNK], b[at : at + _CHUNK]) for at in range(0, len(a), _CHUNK))
