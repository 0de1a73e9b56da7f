"""Rewrites transposed convolutions as ordinary ones, so that backends need one convolution kernel.

Along an axis, output `cell * stride + phase` sums some of the taps, each over the input some steps back from `cell`.
So the outputs of each phase are a convolution. No filter is padded with zeros, which would cost time and spread NaN.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import is_static, known
from pdrt.ops.layers import Layer
from pdrt.passes.core.rewriting import TOO_COSTLY, Rewriter, Rewritten, Rules, Skip

_MOST_CONVOLUTIONS = 64
_TOO_MANY_PHASES = Skip("its strides would make too many convolutions")

_expansion, _reordering = Rules(), Rules()


def expand_conv_transpose(graph: Graph) -> bool:
    return _expansion(graph) and (_reordering(graph) or True)


class _Phase(NamedTuple):
    taps: tuple[int, ...]
    """Last first, as a convolution meets them."""
    pads: tuple[int, int]


class _Axis(NamedTuple):
    phases: list[_Phase]
    start: int
    """Of the wanted outputs, among those that the convolutions give."""


def _axis(window: int, stride: int, dilation: int, before: int, after: int) -> _Axis:
    taps: list[list[int]] = [[] for _ in range(stride)]
    for tap in reversed(range(window)):
        taps[tap * dilation % stride].append(tap)
    farthest, nearest = ([each[end] * dilation // stride if each else 0 for each in taps] for end in (0, -1))
    skipped = min(before // stride, *(far for far, each in zip(farthest, taps) if each))
    extra = max((dilation * (window - 1) - after) // stride, *nearest)  # cells past the last input pixel
    phases = [_Phase(tuple(each), (far - skipped, extra - near)) for each, far, near in zip(taps, farthest, nearest)]
    return _Axis(phases, before - skipped * stride)


@_expansion.on("conv_transpose")
def as_convolution_and_shuffle(g: Rewriter, node: Node) -> Value | Skip:
    """Compute every phase, then interleave them."""
    layer = Layer(node)
    w, strides, dilations, pads, groups = layer.weights, layer.strides, layer.dilations, layer.pads, layer.groups
    vectors = filter(None, [layer.bias, *layer.extras])
    if w.constant is None or any(each.constant is None or math.prod(each.shape[:-1]) != 1 for each in vectors):
        return Skip("its filter, bias or epilogue is not constant, or varies over the image")
    if not is_static(pads) or min(known(before) for before, _ in pads) < 0:
        return Skip("its padding is negative, or known only at run time")
    if math.prod(strides) > max(math.prod(w.constant.shape[:-2]), _MOST_CONVOLUTIONS):
        return _TOO_MANY_PHASES
    if not g.affords(w.constant.size):
        return TOO_COSTLY
    axes = [_axis(*geometry) for geometry in zip(w.shape, strides, dilations, *zip(*pads))]
    phases = list(itertools.product(*(axis.phases for axis in axes)))
    if all(len({(len(phase.taps), phase.pads) for phase in axis.phases}) == 1 for axis in axes):
        y = _interleaved(g, _convolution(g, node, phases), strides, groups)
    elif len(phases) <= _MOST_CONVOLUTIONS:
        parts = {phase: _convolution(g, node, [phase]) for phase in phases if all(each.taps for each in phase)}
        idle = _sum_of_no_taps(g, layer, parts[phases[0]]) if len(parts) < len(phases) else parts[phases[0]]
        y = _interleaved(g, g.concat(*(parts.get(phase, idle) for phase in phases), axis=w.rank - 1), strides, 1)
    else:
        return _TOO_MANY_PHASES
    for index, (axis, size) in enumerate(zip(axes, node.outputs[0].shape[1:]), 1):
        y = g.slice(y, axis=index, start=axis.start, count=size)
    return y


def _convolution(g: Rewriter, node: Node, phases: Sequence[Sequence[_Phase]]) -> Value:
    """One for several phases that have the same window and padding. Its channels are (group, phase, channel)."""
    (x, w), groups = node.operands[:2], node.attrs["groups"]

    def side_by_side(arrays: list[np.ndarray]) -> np.ndarray:
        leading = arrays[0].shape[:-1]
        return np.stack([each.reshape(*leading, groups, -1) for each in arrays], axis=-2).reshape(*leading, -1)

    def repeated(vector: Value | None) -> Value | None:
        if vector is None or (vector.rank != 1 and math.prod(vector.shape) == 1):
            return vector
        return g.constant(side_by_side([np.asarray(vector.constant)] * len(phases)))

    filters = side_by_side([np.asarray(w.constant)[np.ix_(*(each.taps for each in phase))] for phase in phases])
    steps = [step // math.gcd(step, stride) for step, stride in zip(node.attrs["dilations"], node.attrs["strides"])]
    attrs = node.attrs | {"strides": (1,) * len(steps), "dilations": steps, "pads": [each.pads for each in phases[0]]}
    y: Value = g.emit("conv", x, g.constant(filters, name=w.name), *map(repeated, node.inputs[2:]), **attrs)
    if y.producer:
        y.producer.tolerates_fast_sums = node.tolerates_fast_sums
    return y


def _sum_of_no_taps(g: Rewriter, layer: Layer, like: Value) -> Value:
    """The bias and the epilogue alone, as a layer on zeros."""
    zeros, weights = g.full((*like.shape[:-1], 1), 0, like.dtype), g.constant(np.zeros((1, like.shape[-1]), like.dtype))
    return g.matmul(zeros, weights, layer.bias, *layer.extras, epilogue=layer.epilogue)


def _interleaved(g: Rewriter, y: Value, strides: Sequence[int], groups: int) -> Value:
    """From channels that are (group, *phase, channel) to an image that is `strides` times as large."""
    (batch, *cells, width), rank = y.shape, len(strides)
    channels = width // math.prod(strides)
    y = g.reshape(y, shape=(batch, *cells, groups, *strides, channels // groups))
    cell_then_phase = (axis for index in range(1, rank + 1) for axis in (index, rank + 1 + index))
    y = g.permute(y, (0, *cell_then_phase, rank + 1, 2 * rank + 2))
    return g.reshape(y, shape=(batch, *(count * stride for count, stride in zip(cells, strides)), channels))


@_reordering.on("conv")
def mix_channels_before_interleaving(g: Rewriter, node: Node) -> Rewritten:
    """A pointwise layer commutes with moving pixels, so the narrower tensor is moved, and the layers stay in cache."""
    layer = Layer(node)
    reshape = g.private(layer.x, "reshape")
    transpose = reshape and g.private(reshape.operands[0], "transpose")
    if not transpose or not layer.is_pointwise:
        return None
    (cells,), order = transpose.operands, transpose.attrs["order"]
    if order[-1] != cells.rank - 1 or cells.shape[-1] != layer.depth:
        return Skip("the channels move too")
    if layer.weights.constant is None or known(layer.outputs) > known(layer.depth):
        return Skip("its weights are not constant, or it adds channels")
    if any(math.prod(extra.shape[:-1]) != 1 for extra in layer.extras):
        return Skip("its epilogue varies over the image")
    pixels = g.reshape(cells, shape=(*[1] * (layer.x.rank - 2), math.prod(cells.shape[:-1]), layer.depth))
    mixed = g.reshape(g.again(node, pixels, *node.inputs[1:]), shape=(*cells.shape[:-1], layer.outputs))
    return g.reshape(g.permute(mixed, order), shape=layer.result.shape)
