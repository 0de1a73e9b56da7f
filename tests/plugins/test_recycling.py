"""A large output's memory is used again only when nothing can still read it."""

import numpy as np

from pdrt.plugins.recycling import Recycler

SHAPE, DTYPE = (5, 1 << 20), np.dtype(np.float32)


def test_a_block_returns_when_its_last_view_is_gone():
    recycler = Recycler()
    first = recycler.empty(SHAPE, DTYPE)
    address, view = first.ctypes.data, memoryview(first[2:].T[7])
    del first
    second = recycler.empty(SHAPE, DTYPE)
    assert second.ctypes.data != address and second.flags.writeable
    del view
    assert recycler.empty((6, 1 << 20), DTYPE).ctypes.data == address


def test_idle_blocks_are_few_and_are_given_back_after_a_run_that_needs_none():
    recycler = Recycler()
    held = [recycler.empty(SHAPE, DTYPE) for _ in range(5)]
    held.clear()
    assert [recycler.shrink() for _ in range(3)] == [0, 3 * 40 << 20, 0]
