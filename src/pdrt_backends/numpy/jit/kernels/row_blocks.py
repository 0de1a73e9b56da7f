"""Finds one number for each of many short rows, in stages over a block of rows that stays in L1.

Row by row, each stage would wait for the one before, and folding a vector's lanes would take longer than the row.
"""

import operator
from collections.abc import Callable, Iterator

from pdrt_backends.numpy.jit.emitter import Emitter, Int, Reg

_MOST_ROWS, _FLOATS = 64, 4096


class RowBlocks:
    def __init__(self, k: Emitter, row_length: Int) -> None:
        vectors = 1 if isinstance(row_length, Reg) else -(-_FLOATS // (row_length * k.lanes))
        self._k, self.size = k, min(vectors * k.lanes, _MOST_ROWS)

    def over(self, start: Int, stop: Int) -> Iterator[tuple[Int, Int]]:
        """The first row of each block, and its number of rows."""
        for first in self._k.loop(start, stop, self.size):
            yield first, self._k.smaller(self.size, stop - first)


class Partials:
    """A vector for each row of a block, whose lanes have yet to be combined."""

    def __init__(self, k: Emitter, blocks: RowBlocks, element: str = "float") -> None:
        self._k, self._vectors = k, k.stack(element, blocks.size * k.lanes)

    def __setitem__(self, slot: Int, vector: Reg) -> None:
        self._vectors.store(vector, slot * self._k.lanes)

    def combined(self, slot: Int, combine: Callable[[Reg, Reg], Reg] = operator.add) -> Reg:
        """A lane for each row from `slot` on. Lanes past the block's last row mean nothing."""
        k, start = self._k, self._vectors + slot * self._k.lanes
        return k.fold_neighbours([start.load(index * k.lanes) for index in range(k.lanes)], k.lanes, combine)[0]
