"""Chooses how matrix products and dense or grouped convolutions use the matrix-product kernel."""

import math
from collections.abc import Iterator

from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape, Size, all_known, is_static, known
from pdrt.ops.layers import Layer
from pdrt.ops.layout import Pads
from pdrt_backends.numpy.jit.kernels import copying, depthwise, int16, int16_columns, winograd
from pdrt_backends.numpy.jit.kernels.epilogue import epilogue_of, has_printable_epilogue
from pdrt_backends.numpy.jit.kernels.im2col import Im2col
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, choose_tile
from pdrt_backends.numpy.jit.kernels.products import product, products_with
from pdrt_backends.numpy.jit.launch import Launch
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection, selects

FEW_CHANNELS = 8
"""With fewer, finding each tap costs more than multiplying it, so the image is padded and a line of taps is one."""


def _has_constant_weights(layer: Layer) -> bool:
    w = layer.weights.constant
    return w is not None and w.size > 0 and (layer.kind == "conv" or w.ndim == 2)


def _is_supported_product(node: Node) -> bool:
    layer = Layer(node)
    left, right = ([size == 1 for size in value.shape[:-2]] for value in (layer.x, layer.weights))
    return has_printable_epilogue(layer) and 0 not in layer.weights.shape and (all(right) or left == right)


def _is_supported_conv(node: Node) -> bool:
    layer = Layer(node)
    has_filter = _has_constant_weights(layer) or (is_static(layer.terms) and layer.weights.dtype == FLOAT32)
    return has_filter and has_printable_epilogue(layer) and not depthwise.takes(layer)


def _computed(memory: Selection, b: Value, groups: int = 1, batch_rows: Size | None = None) -> MatrixB:
    """A B that is not packed, since it is known only at run time."""
    (start, pitch), depth, columns = memory.rows(b), b.shape[-2], b.shape[-1] // groups
    tile = choose_tile(memory.target, columns if is_static(columns) else None)
    return MatrixB(start, depth, columns, tile, groups, pitch, batch_rows, depth * pitch)


@selects("matmul", "low_precision_matmul", when=_is_supported_product)
def _matmul(memory: Selection, node: Node) -> Iterator[Launch]:
    layer = Layer(node)
    a, b, rows, epilogue = layer.x, layer.weights, layer.pixels, epilogue_of(memory, layer, True)
    if b.constant is not None and _has_constant_weights(layer):
        yield from products_with(memory, layer, rows, memory.rows(a).locally(), b.constant[None], epilogue)
        return
    left, batch_rows = memory.rows(a).locally(), None if math.prod(b.shape[:-2]) == 1 else a.shape[-2]
    if node.tolerates_int16:
        columns, right = int16_columns.prepare(memory, b, batch_rows)
        yield columns
        left = yield from int16.quantized_rows(memory, rows, left, b.shape[-2], right)
    else:
        right = _computed(memory, b, batch_rows=batch_rows)
    yield product(memory, rows, left, right, epilogue)


@selects("conv", "low_precision_conv", when=_is_supported_conv)
def _conv(memory: Selection, node: Node) -> Iterator[Launch]:
    layer = Layer(node)
    if size := winograd.best_tile_size(memory.target, layer, node.tolerates_int16):
        yield from winograd.launches(memory, layer, size)
        return
    w, left, epilogue = layer.weights.constant, memory.rows(layer.x), epilogue_of(memory, layer, True)
    sizes, taps, pads = layer.x.shape[1:-1], list(all_known(layer.window)), layer.pads
    if w is not None and layer.groups == 1 and layer.dilations[-1] == 1 and taps[-1] > 1:
        depth = w.shape[-2]
        if depth < FEW_CHANNELS and is_static(pads) and not layer.is_low_precision:
            sizes = tuple(size + sum(pair) for size, pair in zip(sizes, pads))
            left, shape = memory.temporary(layer.x.shape[0] * math.prod(sizes), depth), (*layer.x.shape[:-1], depth)
            yield from copying.pad_into(memory, layer.x, shape, ((0, 0), *pads, (0, 0)), 0, left)
            pads = ((0, 0),) * len(pads)
        if pads[-1] == (0, 0) and left.pitch == depth:  # A line of taps is one run of memory.
            taps[-1] = 1
    if layer.is_pointwise:
        left, window = left.locally(), None
    else:
        left, window = left.swept(depthwise.reach_below(layer)), _window(memory, layer, sizes, taps, pads)
    if w is None:
        yield product(memory, layer.pixels, left, _computed(memory, layer.weights, layer.groups), epilogue, window)
    else:
        weights = w.reshape(-1, layer.groups, w.shape[-1] // layer.groups).transpose(1, 0, 2)
        yield from products_with(memory, layer, layer.pixels, left, weights, epilogue, window)


def _window(memory: Selection, layer: Layer, sizes: Shape, taps: list[int], pads: Pads) -> Im2col:
    padded, before = tuple(pair != (0, 0) for pair in pads), tuple(before for before, _ in pads)
    terms = known(layer.terms) // math.prod(taps) * layer.groups if any(padded) else 0
    zeros = memory.zeros(terms, layer.x.dtype) if terms else None
    return Im2col(sizes, layer.result.shape[1:-1], tuple(taps), layer.strides, layer.dilations, before, padded, zeros)
