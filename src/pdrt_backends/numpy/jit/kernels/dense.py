"""Chooses how matrix products and dense or grouped convolutions use the matrix-product kernel."""

import math
from collections.abc import Iterator

from pdrt.graph import Node
from pdrt.graph.dims import is_static
from pdrt.ops.layers import Layer
from pdrt_backends.numpy.jit.kernels import copying, depthwise, winograd
from pdrt_backends.numpy.jit.kernels.epilogue import epilogue_of, has_printable_epilogue
from pdrt_backends.numpy.jit.kernels.im2col import Im2col
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, choose_tile
from pdrt_backends.numpy.jit.kernels.products import product, products_with
from pdrt_backends.numpy.jit.launch import Launch
from pdrt_backends.numpy.jit.selection import Selection, selects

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
    return _has_constant_weights(layer) and has_printable_epilogue(layer) and not depthwise.takes(layer)


@selects("matmul", "low_precision_matmul", when=_is_supported_product)
def _matmul(memory: Selection, node: Node) -> Iterator[Launch]:
    layer = Layer(node)
    a, b, rows, epilogue = layer.x, layer.weights, layer.pixels, epilogue_of(memory, layer, True)
    if b.constant is not None and _has_constant_weights(layer):
        yield from products_with(memory, layer, rows, memory.rows(a).locally(), b.constant[None], epilogue)
        return
    (start, pitch), (depth, columns) = memory.rows(b), b.shape[-2:]
    tile = choose_tile(memory.target, columns if is_static(columns) else None)
    batch_rows = None if math.prod(b.shape[:-2]) == 1 else a.shape[-2]
    yield product(
        memory, rows, memory.rows(a).locally(), MatrixB(start, depth, columns, tile, 1, pitch, batch_rows), epilogue
    )


@selects("conv", "low_precision_conv", when=_is_supported_conv)
def _conv(memory: Selection, node: Node) -> Iterator[Launch]:
    layer = Layer(node)
    x, w, result = layer.x, layer.weights, layer.result
    assert w.constant is not None
    if size := winograd.best_tile_size(memory.target, layer, node.tolerates_int16):
        yield from winograd.launches(memory, layer, size)
        return
    *taps, depth, outputs = w.constant.shape
    groups, pads, sizes = layer.groups, layer.pads, x.shape[1:-1]
    weights = w.constant.reshape(-1, groups, outputs // groups).transpose(1, 0, 2)
    left, epilogue = memory.rows(x), epilogue_of(memory, layer, True)
    if layer.is_pointwise:
        yield from products_with(memory, layer, layer.pixels, left.locally(), weights, epilogue)
        return
    joins_taps = groups == 1 and layer.dilations[-1] == 1 and taps[-1] > 1
    if joins_taps and depth < FEW_CHANNELS and is_static(pads) and not layer.is_low_precision:
        sizes = tuple(size + sum(pair) for size, pair in zip(sizes, pads))
        left, shape = memory.temporary(x.shape[0] * math.prod(sizes), depth), (*x.shape[:-1], depth)
        yield from copying.pad_into(memory, x, shape, ((0, 0), *pads, (0, 0)), 0, left)
        pads = ((0, 0),) * len(pads)
    if joins_taps and pads[-1] == (0, 0) and left.pitch == depth:
        depth, taps[-1] = depth * taps[-1], 1
    padded, before = tuple(pair != (0, 0) for pair in pads), tuple(before for before, _ in pads)
    zeros = memory.zeros(depth * groups, x.dtype) if any(padded) else None
    window = Im2col(sizes, result.shape[1:-1], tuple(taps), layer.strides, layer.dilations, before, padded, zeros)
    swept = left.swept(depthwise.reach_below(layer))
    yield from products_with(memory, layer, layer.pixels, swept, weights, epilogue, window)
