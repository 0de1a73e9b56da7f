"""Convolutions as Winograd's F(m x m, 3 x 3): an input transform, products, and an output transform.

The products are (m + 2)**2 independent matrix products, which the matrix kernel does as one grouped layer. A
larger window is cut into 3x3 pieces, which count as further input channels. `pdrt.passes.core.fast_sums` says when
this is as good as a plain sum.
"""

import math
from collections.abc import Iterator

import numpy as np

from pdrt.graph.dims import all_known, ceil_divide, known, typical
from pdrt.ops.layers import Layer
from pdrt.passes.core.fast_sums import inverse_sizes, may_sum_fast
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue, epilogue_of
from pdrt_backends.numpy.jit.kernels.panels import choose_tile
from pdrt_backends.numpy.jit.kernels.products import products_with, row_cycles
from pdrt_backends.numpy.jit.kernels.winograd_transforms import (
    FAR,
    NEAR,
    ConvInput,
    Tiling,
    winograd_input,
    winograd_output,
)
from pdrt_backends.numpy.jit.launch import Launch
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.native.target import Target

_STREAMED_BYTES_PER_CYCLE = 3
_FEWEST_CHANNELS = 8
"""With fewer outputs, the check of a tile would mistake a sum that cancels for a quiet pixel."""


def _filter_transform(size: int) -> np.ndarray:
    if size == 2:
        return np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    points = 0, NEAR, -NEAR, FAR, -FAR
    rows = [np.array([1, p, p * p]) / math.prod(p - other for other in points if other != p) for p in points]
    return np.array([*rows, [0, 0, 1]])


def _tiling(layer: Layer, size: int) -> Tiling:
    counts = (ceil_divide(out, size * step) * step for out, step in zip(layer.result.shape[1:3], layer.dilations))
    return Tiling(size, tuple(counts), layer.dilations, all_known(layer.window))


def best_tile_size(target: Target, layer: Layer, may_round: bool) -> int:
    """2 or 4, or 0 where the direct product should win: with few channels, or few pixels to share large weights."""
    w = layer.weights.constant
    if w is None or layer.node.op != "conv" or layer.strides != (1, 1) or layer.groups != 1:
        return 0
    if min(w.shape[:2]) < 3 or min(w.shape[2:]) < _FEWEST_CHANNELS:
        return 0
    best = min((0, 2, 4), key=lambda size: cycles(target, layer, size, may_round))
    return best if best and may_sum_fast(layer) else 0


def cycles(target: Target, layer: Layer, tile_size: int, may_round: bool) -> float:
    """The time, roughly, in float32 or, if it `may_round`, int16. A `tile_size` of 0 stands for the direct product."""
    depth, columns = typical(layer.depth), typical(layer.outputs // layer.groups)
    rows, taps, products, transforms = typical(layer.pixels), typical(math.prod(layer.window)), layer.groups, 0
    inputs, outputs = (-(-count // target.lanes) for count in (depth, columns))
    if tile_size:
        tiling = _tiling(layer, tile_size)
        rows, pieces = typical(layer.result.shape[0] * math.prod(tiling.counts)), math.prod(tiling.pieces)
        taps, depth, products = 1, depth * pieces, (tile_size + 2) ** 2
        transforms = 4 * pieces * inputs + 5 * outputs
    each, exact = (row_cycles(target, taps, depth, columns, rounds) for rounds in (may_round, False))
    arithmetic = rows * products * (each + transforms)
    streaming = (
        products * taps * depth * outputs * target.lanes * (2 if each < exact else 4) / _STREAMED_BYTES_PER_CYCLE
    )
    return max(arithmetic, streaming) + min(arithmetic, streaming) / 4


def _transformed(w: np.ndarray, size: int, pieces: tuple[int, ...], outputs: int) -> np.ndarray:
    """(points, pieces * inputs, outputs)."""
    grown = (3 * pieces[0], 3 * pieces[1], w.shape[2], outputs)
    filters = np.pad(w, [(0, new - old) for old, new in zip(w.shape, grown)])
    filters = filters.reshape(pieces[0], 3, pieces[1], 3, -1).transpose(1, 3, 0, 2, 4).reshape(3, 3, -1)
    matrix = _filter_transform(size).astype(np.float32)
    transformed = np.einsum("bj,ajn->abn", matrix, np.einsum("ai,ijn->ajn", matrix, filters))
    return transformed.reshape((size + 2) ** 2, -1, outputs)


def launches(memory: Selection, layer: Layer, size: int) -> Iterator[Launch]:
    x, result, lanes = layer.x, layer.result, memory.target.lanes
    filters = np.asarray(layer.weights.constant)
    inputs, outputs = filters.shape[2:]
    points, tiling = (size + 2) ** 2, _tiling(layer, size)
    depth = inputs * math.prod(tiling.pieces)
    tiles = result.shape[0] * math.prod(tiling.counts)
    across = lanes // choose_tile(memory.target, outputs, depth=depth).fold
    padded = known(ceil_divide(outputs, across)) * across
    transformed, products = (memory.padded_rows(tiles, points * each) for each in (depth, padded))
    before = tuple(before for before, _ in layer.pads)
    image = ConvInput(memory.rows(x), x.shape[1:3], before, inputs, memory.zeros(max(inputs, lanes)))
    yield Launch(
        winograd_input,
        tiles,
        points * 3 * ceil_divide(depth, lanes),
        x=image,
        tiling=tiling,
        out=transformed.written(),
    )
    weights = _transformed(filters, size, tiling.pieces, padded)
    yield from products_with(memory, layer, tiles, transformed, weights, Epilogue(products.written()))
    epilogue = epilogue_of(memory, layer, local=False)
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
