"""Generates the input transform and the output transform of Winograd's convolution. See `winograd`."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pdrt.passes.core.fast_sums import QUIETEST_OUTPUT
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Count, Emitter, Int, Ints, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue
from pdrt_backends.numpy.jit.kernels.padding import PaddedReader
from pdrt_backends.numpy.jit.launch import Rows, StagedPointer, StagedSize, Work
from pdrt_backends.numpy.jit.vector_math import absolute

NEAR, FAR = 0.625, 1.5
"""F(4, 3) interpolates at 0, these, their negatives and infinity, which loses fewer digits than 1 and 2 would."""


def _input_transform(k: Emitter, d: Sequence[Reg]) -> list[Reg]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]
    middle = []
    for point, other in (NEAR, FAR), (FAR, NEAR):
        even, odd = k.fma(d[2], -(other**2), d[4]), k.fma(d[1], -(other**2), d[3])
        middle += [k.fma(odd, point, even), k.fma(odd, -point, even)]
    first, last = (k.fma(a, (NEAR * FAR) ** 2, k.fma(b, -(NEAR**2) - FAR**2, c)) for a, b, c in (d[0::2], d[1::2]))
    return [first, *middle, last]


def _output_transform(k: Emitter, m: Sequence[Reg]) -> list[Reg]:
    near_sum, near_difference = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + near_sum, near_difference + m[3]]
    far_sum, far_difference = m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_sum + far_sum,
        k.fma(far_difference, FAR, near_difference * NEAR),
        k.fma(far_sum, FAR**2, near_sum * NEAR**2),
        k.fma(far_difference, FAR**3, k.fma(near_difference, NEAR**3, m[5])),
    ]


class Tiling(NamedTuple):
    """A dilated convolution is several undilated ones interleaved, so its tiles interleave too."""

    size: int
    counts: tuple[StagedSize, ...]
    dilations: tuple[int, ...]
    window: tuple[int, ...]

    @property
    def pieces(self) -> tuple[int, ...]:
        return tuple(math.ceil(taps / 3) for taps in self.window)

    def walk(self, k: Emitter, work: Work) -> Iterator[tuple[Int, Int, list[Int]]]:
        """Each tile's index, image, and first output position."""
        for tile, (image, *at) in k.grid(work.start, work.stop, (UNBOUNDED, *self.counts)):
            yield (
                tile,
                image,
                [each // step * (self.size * step) + each % step for each, step in zip(at, self.dilations)],
            )


class ConvInput(NamedTuple):
    """The input of a convolution."""

    pixels: Rows
    sizes: tuple[StagedSize, ...]
    before: tuple[StagedSize, ...]
    channels: int
    zeros: StagedPointer
    """A pixel for the taps that fall in the padding."""


def winograd_input(k: Emitter, work: Work, x: ConvInput, tiling: Tiling, out: Rows) -> None:
    (height, width), channels, span, (down, across) = x.sizes, x.channels, tiling.size + 2, tiling.dilations
    pieces = tiling.pieces
    halfway, depth = k.stack("float", span * span * k.lanes), channels * math.prod(pieces)

    def transform(image: Int, top: Int, left: Int, bottom: Int, right: Int, target: Pointer) -> None:
        reader = PaddedReader(x.pixels, x.zeros, left, [index * across for index in range(span)], right)
        for channel, count in k.overlapping_vectors(channels):
            for row in k.loop(0, span):
                y = top + row * down
                first_pixel = (image * height + y) * width
                following = x.pixels[first_pixel + left + span] + channel * tiling.size
                for index in range(0, tiling.size * k.lanes, 16):  # the next tile's new pixels, in the order they lie
                    (following + index).prefetch()
                line = reader.line(first_pixel, channel, count, k.within(y, bottom))
                for index, value in enumerate(_input_transform(k, list(line))):
                    halfway.store(value, (index * span + row) * k.lanes)
            for column in k.loop(0, span):
                values = [halfway.load((column * span + row) * k.lanes) for row in range(span)]
                for index, value in enumerate(_input_transform(k, values)):
                    (target + (column * depth + channel)).store(value, index * span * depth, count)

    for tile, image, corner in tiling.walk(k, work):
        # The last pieces may reach past every window of the tile. What lies there must not enter the sums.
        ends = [
            k.clamp(at - pad + (tiling.size + taps - 1) * step, 0, size) if taps % 3 else size
            for at, pad, taps, step, size in zip(corner, x.before, tiling.window, tiling.dilations, x.sizes)
        ]
        for piece in k.loop(0, math.prod(pieces)):
            shifts = (3 * at * step for at, step in zip(k.unravel(piece, pieces), tiling.dilations))
            top, left = (at + shift - pad for at, shift, pad in zip(corner, shifts, x.before))
            transform(image, top, left, ends[0], ends[1], out[tile] + piece * channels)


def winograd_output(
    k: Emitter,
    work: Work,
    products: Rows,
    sizes: Ints,
    channels: int,
    padded: int,
    tiling: Tiling,
    epilogue: Epilogue,
    gains: Pointer,
    x: ConvInput,
    filters: Pointer,
) -> None:
    """`gains` put the channels on one scale. `filters` serve the tiles that must be summed plainly after all."""
    (height, width), size, span, (down, across) = sizes, tiling.size, tiling.size + 2, tiling.dilations
    halfway, levels = k.stack("float", size * span * k.lanes), _Levels(k, size)

    def finish_tile(sums: Pointer, image: Int, top: Int, left: Int) -> None:
        rows = k.smaller(size, (k.larger(height - top, 0) + down - 1) // down)
        columns = k.smaller(size, (k.larger(width - left, 0) + across - 1) // across)

        def store(values: Sequence[Reg], row: Int, channel: Int, count: Count) -> None:
            finish = epilogue.at((image * height + top + row * down) * width + left, channel, count)
            for column, value in enumerate(values):
                with k.when(column < columns):
                    finish(value, column * across)

        levels.clear()
        for channel, count in k.overlapping_vectors(channels):
            gain = gains.load(channel, count)
            for column in k.loop(0, span):
                source = sums + (column * padded + channel)
                values = [source.load(row * span * padded, count) for row in range(span)]
                for index, value in enumerate(_output_transform(k, values)):
                    halfway.store(value, (index * span + column) * k.lanes)
            for row in k.loop(0, rows):
                values = _output_transform(k, [halfway.load((row * span + column) * k.lanes) for column in range(span)])
                for index, value in enumerate(values):
                    levels.add(row * size + index, value, gain)
                store(values, row, channel, count)
        with k.when(~levels.are_even(rows, columns)):
            for row in k.loop(0, rows):
                for channel, count in k.overlapping_vectors(channels):
                    first, weights = (image, top + row * down, left), Rows(filters + channel, channels)
                    store(_plain_sums(k, x, first, tiling, weights, count), row, channel, count)

    for tile, image, corner in tiling.walk(k, work):
        finish_tile(products[tile], image, *corner)


class _Levels:
    """How loud each output pixel of a tile is."""

    def __init__(self, k: Emitter, size: int) -> None:
        self._k, self._size, self._sums = k, size, k.stack("float", size * size * k.lanes)

    def clear(self) -> None:
        for index in range(self._size**2):
            self._sums.store(self._k.constant(0), index * self._k.lanes)

    def add(self, index: Int, values: Reg, gains: Reg) -> None:
        offset = index * self._k.lanes
        self._sums.store(self._k.fma(absolute(values), gains, self._sums.load(offset)), offset)

    def are_even(self, rows: Int, columns: Int) -> Reg:
        """False for NaN and infinity. A pixel outside the image counts as the first one."""
        k, size = self._k, self._size
        starts = [self._sums + k.select(row < rows, row * size * k.lanes, 0) for row in range(size)]
        offsets = [k.select(column < columns, column * k.lanes, 0) for column in range(size)]
        levels = k.fold_neighbours([start.load(offset) for start in starts for offset in offsets], k.lanes)
        total, quietest = (k.lane(k.across(functools.reduce(f, levels), f)) for f in (operator.add, k.smaller))
        return total * (QUIETEST_OUTPUT / (len(levels) * k.lanes)) - quietest <= 0


def _plain_sums(k: Emitter, x: ConvInput, first: Ints, tiling: Tiling, filters: Rows, count: Count) -> list[Reg]:
    """One vector of channels for a line of a tile, whose `first` output is at (image, row, column)."""
    (image, top, left), (height, width), (down, across) = first, x.sizes, tiling.dilations
    sums = [k.constant(0)] * tiling.size
    for tap in k.loop(0, math.prod(tiling.window), carry=sums):
        tap_row, tap_column = k.unravel(tap, tiling.window)
        row = top + tap_row * down - x.before[0]
        pixels = []
        for column in (left + (tap_column + index) * across - x.before[1] for index in range(tiling.size)):
            inside = k.within(row, height) & k.within(column, width)
            pixels.append(k.select(inside, x.pixels[(image * height + row) * width + column], x.zeros))
        for channel in k.loop(0, x.channels, carry=sums):
            weights = filters[tap * x.channels + channel].load(0, count)
            sums[:] = [k.fma(pixel.broadcast(channel), weights, total) for pixel, total in zip(pixels, sums)]
    return sums
