"""How the rows of a convolution's product find their pixels."""

import functools
import itertools
import operator
from typing import Any, NamedTuple

from pdrt.compiler.operands import row_strides
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Int, Ints, Pointer, Reg, dot
from pdrt_backends.numpy.jit.launch import Rows, StagedPointer, StagedSize

_AT_ONCE = 8
"""Rows in one vector of a `RowTable`, and no fewer than a tile has."""


class Im2col(NamedTuple):
    """Implicit im2col (indirect convolution): a row of A is read through a pointer for each tap of the window.

    Sizes and positions are spatial.
    """

    input_sizes: tuple[StagedSize, ...]
    output_sizes: tuple[StagedSize, ...]
    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[StagedSize, ...]
    padded: tuple[bool, ...]
    zeros: StagedPointer
    """A pixel for the taps that fall in the padding."""

    def corner(self, at: Ints) -> list[Int]:
        """Where the window of the output at `at` starts."""
        return [position * stride - before for position, stride, before in zip(at, self.strides, self.before)]

    def pixel_strides(self, x: Rows) -> list[StagedSize]:
        """For the image, then for each spatial axis."""
        return list(row_strides((0, *self.input_sizes, 0), x.pitch)[:-1])

    def pixels(self, x: Rows, output: Ints) -> list[Pointer]:
        """One for each tap of the output at (image, *position)."""
        k, corner, strides = x.start.k, self.corner(output[1:]), self.pixel_strides(x)
        origin, found = x.start + dot([output[0], *corner], strides), []
        for tap in itertools.product(*map(range, self.taps)):
            shift = [at * dilation for at, dilation in zip(tap, self.dilations)]
            pixel = origin + dot(shift, strides[1:])
            for first, step, size, padded in zip(corner, shift, self.input_sizes, self.padded):
                if padded:
                    pixel = k.select(k.within(first + step, size), pixel, self.zeros)
            found.append(pixel)
        return found


class RowTable:
    """Where each row of a block of A starts, in bytes. The last row repeats, so that every tile is whole."""

    def __init__(self, x: Rows, window: Im2col | None, most_rows: int) -> None:
        k, self._window = x.start.k, window
        self._k, self._x = k, Rows(x.start.as_("i8"), x.pitch * x.start.item_bytes)
        self._offsets = k.stack("i64", most_rows + _AT_ONCE)
        padded = [axis for axis, is_padded in enumerate(window.padded if window else ()) if is_padded]
        self._corners = {axis: k.stack("i64", most_rows + _AT_ONCE) for axis in padded}
        self._at_edge = k.stack("i8", most_rows + _AT_ONCE)

    def fill(self, first: Reg, stop: Reg) -> None:
        k, window, ramp = self._k, self._window, self._k.vector("i64", range(_AT_ONCE))
        if window is None:
            for row in k.loop(first, stop, _AT_ONCE):
                self._offsets.store(ramp * self._x.pitch + row * self._x.pitch, row - first)
        else:
            *outer, width = window.output_sizes
            for line, at in k.grid(first // width, (stop - 1) // width + 1, (UNBOUNDED, *outer)):
                for row in k.loop(k.larger(line * width, first), k.smaller((line + 1) * width, stop), _AT_ONCE):
                    self._fill_windows(window, row - first, [*map(ramp.like, at), ramp + (row - line * width)])
        for table in self._offsets, *self._corners.values(), *[self._at_edge] * bool(self._corners):
            table.store(k.splat(table[stop - first - 1], _AT_ONCE), stop - first)

    def _fill_windows(self, window: Im2col, index: Int, outputs: list[Reg]) -> None:
        corner: list[Any] = window.corner(outputs[1:])
        self._offsets.store(outputs[0].like(dot([outputs[0], *corner], window.pixel_strides(self._x))), index)
        outside = []
        for axis, table in self._corners.items():
            table.store(corner[axis], index)
            ends = corner[axis], corner[axis] + (window.taps[axis] - 1) * window.dilations[axis]
            outside += [~self._k.within(end, window.input_sizes[axis]) for end in ends]
        if outside:
            self._at_edge.store(functools.reduce(operator.or_, outside).convert("zext", "i8"), index)

    def pointers(self, start: Pointer, rows: Ints, tap: Int) -> list[Pointer]:
        """For the rows of one tile, in a matrix that is laid out like A and has its first element at `start`."""
        k, window = self._k, self._window
        start, offsets = start.as_("i8"), [self._offsets[row] for row in rows]
        if window is None:
            return [start + offset for offset in offsets]
        shift = [at * dilation for at, dilation in zip(k.unravel(tap, window.taps), window.dilations)]
        start += dot(shift, window.pixel_strides(self._x)[1:])
        if self._corners:
            with k.when((self._at_edge + rows[0]).as_("i64")[0].differs(0), offsets):
                to_zeros = window.zeros.word - start.word
                for axis, table in self._corners.items():
                    inside = [k.within(table[row] + shift[axis], window.input_sizes[axis]) for row in rows]
                    offsets[:] = [k.select(ok, offset, to_zeros) for ok, offset in zip(inside, offsets)]
        return [start + offset for offset in offsets]
