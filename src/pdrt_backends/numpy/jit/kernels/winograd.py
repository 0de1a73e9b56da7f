"""Convolutions as Winograd's F(m x m, 3 x 3): transform tiles of the input, multiply, and transform back.

The products are (m + 2)**2 independent matrix products, which the matrix kernel does as one grouped layer. A
larger window is cut into 3x3 pieces, which count as further input channels. `pdrt.passes.core.fast_sums` says when
this is as good as a plain sum.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdrt.graph import Node
from pdrt.graph.dims import Shape, ceil_divide, typical
from pdrt.ops.layers import Layer
from pdrt.passes.core.fast_sums import QUIETEST_OUTPUT, inverse_sizes, may_sum_fast
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue, epilogue_of
from pdrt_backends.numpy.jit.kernels.gemm import product
from pdrt_backends.numpy.jit.kernels.padding import PaddedReader
from pdrt_backends.numpy.jit.kernels.panels import choose_tile, pack
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.jit.vector_math import absolute
from pdrt_backends.numpy.native.target import Target

_NEAR, _FAR = 0.625, 1.5
"""F(4, 3) interpolates at 0, these, their negatives and infinity, which loses fewer digits than 1 and 2 would."""
_STREAMED_BYTES_PER_CYCLE = 3
_FEWEST_CHANNELS = 8
"""With fewer outputs, the check of a tile would mistake a sum that cancels for a quiet pixel."""


def _filter_transform(size: int) -> np.ndarray:
    if size == 2:
        return np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    points = 0, _NEAR, -_NEAR, _FAR, -_FAR
    rows = [np.array([1, p, p * p]) / math.prod(p - other for other in points if other != p) for p in points]
    return np.array([*rows, [0, 0, 1]])


def _input_transform(k: Emitter, d: Sequence[Reg]) -> list[Reg]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]
    middle = []
    for point, other in (_NEAR, _FAR), (_FAR, _NEAR):
        even, odd = k.fma(d[2], -(other**2), d[4]), k.fma(d[1], -(other**2), d[3])
        middle += [k.fma(odd, point, even), k.fma(odd, -point, even)]
    first, last = (k.fma(a, (_NEAR * _FAR) ** 2, k.fma(b, -(_NEAR**2) - _FAR**2, c)) for a, b, c in (d[0::2], d[1::2]))
    return [first, *middle, last]


def _output_transform(k: Emitter, m: Sequence[Reg]) -> list[Reg]:
    near_sum, near_difference = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + near_sum, near_difference + m[3]]
    far_sum, far_difference = m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_sum + far_sum,
        k.fma(far_difference, _FAR, near_difference * _NEAR),
        k.fma(far_sum, _FAR**2, near_sum * _NEAR**2),
        k.fma(far_difference, _FAR**3, k.fma(near_difference, _NEAR**3, m[5])),
    ]


class Tiling(NamedTuple):
    """A dilated convolution is several undilated ones interleaved, so its tiles interleave too."""

    size: int
    counts: Shape
    dilations: tuple[int, ...]
    window: tuple[int, ...]

    @property
    def pieces(self) -> tuple[int, ...]:
        return tuple(ceil_divide(taps, 3) for taps in self.window)

    def walk(self, k: Emitter, work: Work) -> Iterator[tuple[Int, Int, list[Int]]]:
        """Each tile's index, image, and first output position."""
        for tile, (image, *at) in k.grid(work.start, work.stop, (None, *self.counts)):
            yield (
                tile,
                image,
                [each // step * (self.size * step) + each % step for each, step in zip(at, self.dilations)],
            )


class Image(NamedTuple):
    """The input of a convolution."""

    pixels: Rows
    sizes: Shape
    before: Shape
    channels: int
    zeros: Any
    """A pixel for the taps that fall in the padding."""


def _tiling(node: Node, size: int) -> Tiling:
    dilations = node.attrs["dilations"]
    counts = (ceil_divide(out, size * step) * step for out, step in zip(node.outputs[0].shape[1:3], dilations))
    return Tiling(size, tuple(counts), dilations, node.operands[1].shape[:2])


def best_tile_size(target: Target, layer: Layer) -> int:
    """2 or 4, or 0 where the direct product should win: with few channels, or few pixels to share large weights."""
    w = layer.weights.constant
    if w is None or layer.node.op != "conv" or layer.strides != (1, 1) or layer.groups != 1:
        return 0
    if min(w.shape[:2]) < 3 or min(w.shape[2:]) < _FEWEST_CHANNELS:
        return 0
    best = min((0, 2, 4), key=lambda size: cycles(target, layer, size))
    return best if best and may_sum_fast(layer) else 0


def cycles(target: Target, layer: Layer, tile_size: int) -> float:
    """The time in float32, roughly. A `tile_size` of 0 stands for the direct product."""
    depth = typical(layer.depth)
    inputs, outputs = (-(-count // target.lanes) for count in (depth, typical(layer.outputs)))
    rows, taps, transforms = typical(layer.pixels), typical(math.prod(layer.window)), 0
    if tile_size:
        tiling, points = _tiling(layer.node, tile_size), (tile_size + 2) ** 2
        rows, pieces = typical(layer.result.shape[0] * math.prod(tiling.counts)), math.prod(tiling.pieces)
        taps, transforms = points * pieces, points * (4 * pieces * inputs + 5 * outputs)
    arithmetic = rows * taps * depth * outputs / 2 + rows * transforms
    streaming = taps * depth * outputs * target.lanes * 4 / _STREAMED_BYTES_PER_CYCLE
    return max(arithmetic, streaming) + min(arithmetic, streaming) / 4


def _transformed(w: np.ndarray, size: int, pieces: tuple[int, ...], outputs: int) -> np.ndarray:
    """(points, pieces * inputs, outputs)."""
    grown = (3 * pieces[0], 3 * pieces[1], w.shape[2], outputs)
    filters = np.pad(w, [(0, new - old) for old, new in zip(w.shape, grown)])
    filters = filters.reshape(pieces[0], 3, pieces[1], 3, -1).transpose(1, 3, 0, 2, 4).reshape(3, 3, -1)
    matrix = _filter_transform(size).astype(np.float32)
    transformed = np.einsum("bj,ajn->abn", matrix, np.einsum("ai,ijn->ajn", matrix, filters))
    return transformed.reshape((size + 2) ** 2, -1, outputs)


def launches(memory: Selection, node: Node, size: int) -> Iterator[Launch]:
    (x, w), result, lanes = node.operands[:2], node.outputs[0], memory.target.lanes
    (inputs, outputs), points, tiling = w.shape[2:], (size + 2) ** 2, _tiling(node, size)
    depth, tiles = inputs * math.prod(tiling.pieces), result.shape[0] * math.prod(tiling.counts)
    across = lanes // choose_tile(memory.target, outputs, depth=depth).fold
    padded = ceil_divide(outputs, across) * across
    # The extra vector keeps the rows of a tile from falling in one cache set.
    spread, products = (memory.temporary(tiles, points * each + lanes).locally() for each in (depth, padded))
    before, filters = tuple(before for before, _ in node.attrs["pads"]), np.asarray(w.constant)
    image = Image(memory.rows(x), x.shape[1:3], before, inputs, memory.zeros(max(inputs, lanes)))
    yield Launch(
        winograd_input,
        tiles,
        points * 3 * ceil_divide(depth, lanes),
        x=image,
        tiling=tiling,
        out=spread.written(),
    )
    right = pack(memory, _transformed(filters, size, tiling.pieces, padded))
    yield product(memory, tiles, spread, right, Epilogue(products.written()))
    epilogue = epilogue_of(memory, Layer(node), local=False)
    yield Launch(
        winograd_output,
        tiles,
        (points * 2 + size * size * epilogue.cycles) * padded // lanes,
        products=products,
        sizes=result.shape[1:3],
        channels=outputs,
        padded=padded,
        tiling=tiling,
        epilogue=epilogue,
        gains=memory.constant(inverse_sizes(np.abs(filters).mean((0, 1, 2)))),
        x=image,
        filters=memory.constant(filters),
    )


def winograd_input(k: Emitter, work: Work, x: Image, tiling: Tiling, out: Rows) -> None:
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
                for column, value in enumerate(_input_transform(k, list(line))):
                    halfway.store(value, (column * span + row) * k.lanes)
            for column in k.loop(0, span):
                values = [halfway.load((column * span + row) * k.lanes) for row in range(span)]
                for row, value in enumerate(_input_transform(k, values)):
                    (target + (column * depth + channel)).store(value, row * span * depth, count)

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
    sizes: Shape,
    channels: int,
    padded: int,
    tiling: Tiling,
    epilogue: Epilogue,
    gains: Any,
    x: Image,
    filters: Any,
) -> None:
    """`gains` put the channels on one scale. `filters` serve the tiles that must be summed plainly after all."""
    (height, width), size, span, (down, across) = sizes, tiling.size, tiling.size + 2, tiling.dilations
    halfway, levels = k.stack("float", size * span * k.lanes), _Levels(k, size)

    def finish_tile(sums: Pointer, image: Int, top: Int, left: Int) -> None:
        rows = k.smaller(size, (k.larger(height - top, 0) + down - 1) // down)
        columns = k.smaller(size, (k.larger(width - left, 0) + across - 1) // across)

        def store(values: Sequence[Reg], row: Int, channel: Int, count: Int) -> None:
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
                for row, value in enumerate(_output_transform(k, values)):
                    halfway.store(value, (row * span + column) * k.lanes)
            for row in k.loop(0, rows):
                values = _output_transform(k, [halfway.load((row * span + column) * k.lanes) for column in range(span)])
                for column, value in enumerate(values):
                    levels.add(row * size + column, value, gain)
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
        levels = k.sum_neighbours([start.load(offset) for start in starts for offset in offsets], k.lanes)
        total, quietest = (k.lane(k.across(functools.reduce(f, levels), f)) for f in (operator.add, k.smaller))
        return total * (QUIETEST_OUTPUT / (len(levels) * k.lanes)) - quietest <= 0


def _plain_sums(k: Emitter, x: Image, first: Sequence[Int], tiling: Tiling, filters: Rows, count: Int) -> list[Reg]:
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
