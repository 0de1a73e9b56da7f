"""Chooses how matrix products and dense or grouped convolutions use the matrix-product kernel."""

import math
from collections.abc import Iterator

from pdrt.graph import Node
from pdrt.graph.dims import is_static
from pdrt.passes.core.linear import is_pointwise
from pdrt_backends.numpy.jit.kernels import copying, winograd
from pdrt_backends.numpy.jit.kernels.depthwise import is_depthwise, reach_below
from pdrt_backends.numpy.jit.kernels.epilogue import epilogue_of, has_printable_epilogue
from pdrt_backends.numpy.jit.kernels.gemm import Window, product, products_with
from pdrt_backends.numpy.jit.kernels.panels import Right, choose_tile, pack
from pdrt_backends.numpy.jit.launch import Launch
from pdrt_backends.numpy.jit.selection import Selection, row_count, selects

_FEW_CHANNELS = 12
"""With fewer, finding each tap costs more than multiplying it, so the image is padded and a line of taps is one."""


def _has_constant_weights(node: Node) -> bool:
    w = node.operands[1]
    return w.constant is not None and w.constant.size > 0 and (node.op.endswith("conv") or w.rank == 2)


def _is_supported_product(node: Node) -> bool:
    a, b = node.operands[:2]
    batches = [[size == 1 for size in value.shape[:-2]] for value in (a, b)]
    return has_printable_epilogue(node) and 0 not in b.shape and (all(batches[1]) or batches[0] == batches[1])


@selects("matmul", "narrow_matmul", when=_is_supported_product)
def _matmul(memory: Selection, node: Node) -> Iterator[Launch]:
    (a, b), rows, epilogue = node.operands[:2], row_count(node.outputs[0]), epilogue_of(memory, node, True)
    if b.constant is not None and _has_constant_weights(node):
        yield from products_with(memory, node, memory.rows(a).locally(), b.constant, epilogue)
        return
    (start, pitch), (depth, columns) = memory.rows(b), b.shape[-2:]
    tile = choose_tile(memory.target, columns if is_static(columns) else None)
    batch_rows = None if math.prod(b.shape[:-2]) == 1 else a.shape[-2]
    yield product(
        memory, rows, memory.rows(a).locally(), Right(start, depth, columns, tile, 1, pitch, batch_rows), epilogue
    )


@selects(
    "conv",
    "narrow_conv",
    when=lambda node: _has_constant_weights(node) and has_printable_epilogue(node) and not is_depthwise(node),
)
def _conv(memory: Selection, node: Node) -> Iterator[Launch]:
    (x, w), attrs, result = node.operands[:2], node.attrs, node.outputs[0]
    assert w.constant is not None
    if size := winograd.best_tile_size(memory.target, node):
        yield from winograd.launches(memory, node, size)
        return
    *taps, depth, outputs = w.shape
    groups, pads, sizes = attrs["groups"], attrs["pads"], x.shape[1:-1]
    weights = w.constant.reshape(-1, groups, outputs // groups).transpose(1, 0, 2)
    left, epilogue = memory.rows(x), epilogue_of(memory, node, True)
    if is_pointwise(node):
        yield from products_with(memory, node, left.locally(), weights[0], epilogue)
        return
    joins_taps = groups == 1 and attrs["dilations"][-1] == 1 and taps[-1] > 1
    if joins_taps and depth < _FEW_CHANNELS and is_static(pads) and node.op == "conv":
        sizes = tuple(size + sum(pair) for size, pair in zip(sizes, pads))
        left, shape = memory.temporary(x.shape[0] * math.prod(sizes), depth), (*x.shape[:-1], depth)
        yield from copying.pad_into(memory, memory.strided(x), shape, ((0, 0), *pads, (0, 0)), 0, left)
        pads = [(0, 0)] * len(pads)
    if joins_taps and pads[-1] == (0, 0) and left.pitch == depth:
        depth, taps[-1] = depth * taps[-1], 1
    padded, before = tuple(pair != (0, 0) for pair in pads), tuple(before for before, _ in pads)
    zeros = memory.zeros(depth, x.dtype) if any(padded) else None
    window = Window(sizes, result.shape[1:-1], tuple(taps), attrs["strides"], attrs["dilations"], before, padded, zeros)
    right = pack(memory, weights, math.prod(taps))
    yield product(memory, row_count(result), left.swept(reach_below(node)), right, epilogue, window)
