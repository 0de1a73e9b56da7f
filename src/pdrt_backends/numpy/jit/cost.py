"""What a layer would take in each precision. The precision pass and the quantiser both decide by this."""

import math

from pdrt.graph.dims import typical
from pdrt.ops.layers import Layer
from pdrt_backends.numpy.jit.kernels import dense, depthwise, dot_products, int16, int16_columns, winograd
from pdrt_backends.numpy.native.target import Target

_SPEED, _SPEED_OF_BYTE_DOT = {"bfloat16": 1.8, "int8": 2.8}, 3.6
"""Over the direct float32 product. Winograd's would be too inexact in either."""
_TRANSFORMED_MARGIN = 1.3
"""Winograd's tiles pass through the cache twice more than a direct product's rows."""
_PER_WORD = {"bfloat16": 2, "int8": 4}
"""A dot instruction takes the elements of one 32-bit word."""
_FEWEST_WORDS = 8
"""A shorter sum spends its time on storing results, and gains nothing."""
_FEWEST_PRODUCTS = 1 << 17
"""A smaller layer, such as a squeeze-excite gate, would lose accuracy for next to no time."""
_CONVERSION_CYCLES = 1800
"""For the further step that converts the input."""
_UNPACKED_MARGIN = 1.25
"""Attention's sums are short, so finishing them takes a larger share."""
_LONGEST_INTEGER_SUM = 2**31 // (255 * 128)


def cycles(target: Target, layer: Layer, precision: str) -> float:
    is_large = typical(layer.products) >= _FEWEST_PRODUCTS
    if precision == "int16" and layer.weights.constant is None:
        return _cycles_of_two_activations(target, layer) if is_large and layer.kind == "matmul" else math.inf
    if precision in ("float32", "int16"):
        may_round = precision == "int16" and is_large
        tile_size = winograd.best_tile_size(target, layer, may_round)
        time = winograd.cycles(target, layer, tile_size, may_round) * (_TRANSFORMED_MARGIN if tile_size else 1)
        return time + _CONVERSION_CYCLES * may_round
    if precision not in _SPEED or not _has_kernel(layer, precision):
        return math.inf
    is_long = typical(layer.terms) >= _FEWEST_WORDS * _PER_WORD[precision]
    is_shallow = layer.window and typical(layer.depth) < dense.FEW_CHANNELS
    best = _SPEED_OF_BYTE_DOT if precision == "int8" and dot_products.has_byte_dot(target) else _SPEED[precision]
    speed = best if is_large and is_long and not is_shallow else 1
    return winograd.cycles(target, layer, tile_size=0, may_round=False) / speed + _CONVERSION_CYCLES


def _cycles_of_two_activations(target: Target, layer: Layer) -> float:
    rows, depth, columns = typical(layer.pixels), typical(layer.depth), typical(layer.outputs)
    packing = typical(math.prod(layer.weights.shape)) / target.lanes * int16_columns.CYCLES
    return rows * int16.cycles(target, 1, depth, columns) * _UNPACKED_MARGIN + packing + 2 * _CONVERSION_CYCLES


def _has_kernel(layer: Layer, precision: str) -> bool:
    fills_words = layer.depth % _PER_WORD[precision] == 0
    if precision == "int8":
        return (fills_words or depthwise.takes(layer)) and typical(layer.terms) <= _LONGEST_INTEGER_SUM
    return fills_words
