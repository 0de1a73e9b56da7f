"""Algebra on convolutions and matrix products with constant weights. Outputs are always the weights' last axis."""

import math
from typing import Any

import numpy as np

from pdrt.graph import Node, Value
from pdrt.graph.dims import is_static
from pdrt.passes.core.rewriting import Rewriter, Rules

LINEAR_OPS = ("conv", "conv_transpose", "matmul")

fold_linear = Rules()


def weights_of(node: Node | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights and bias of a float layer that has no epilogue yet, if they are constants."""
    if node is None or node.attrs.get("epilogue") or node.outputs[0].dtype.kind != "f":
        return None
    w, bias = [*node.inputs, None][1:3]
    if w is None or w.constant is None or (bias and bias.constant is None) or (node.op == "matmul" and w.rank != 2):
        return None
    return w.constant, np.zeros(w.shape[-1], w.dtype) if bias is None else np.asarray(bias.constant)


def _rebuilt(g: Rewriter, node: Node, x: Value, w: np.ndarray, bias: np.ndarray, **attrs: Any) -> Value:
    return g.again(node, x, g.constant(w, x.dtype, node.operands[1].name), g.constant(bias, x.dtype), **attrs)


def _per_channel(value: Value, channels: Any) -> np.ndarray | None:
    """A finite constant that varies along the last axis at most."""
    if (
        value.constant is None
        or any(size != 1 for size in value.shape[:-1])
        or value.constant.size not in (1, channels)
    ):
        return None
    return value.constant.reshape(-1) if np.isfinite(value.constant).all() else None


@fold_linear.on("add", "sub", "mul", "div")
def fold_affine_into_layer(g: Rewriter, node: Node) -> Value | None:
    """(x @ w + b) * gain + shift == x @ (w * gain) + (b * gain + shift), for each output channel."""
    a, b = node.operands
    for product, other in [(a, b), (b, a)][: 1 + (node.op in ("add", "mul"))]:
        layer = g.private(product, *LINEAR_OPS)
        if not layer or not (weights := weights_of(layer)):
            continue
        w, bias = weights
        vector = _per_channel(other, w.shape[-1])
        if vector is None or (node.op == "div" and not vector.all()):
            continue
        scales = node.op in ("mul", "div")
        if scales and (_are_whole(w) or not g.affords(w.size)):
            continue
        combine = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}[node.op]
        return _rebuilt(g, layer, layer.operands[0], combine(w, vector) if scales else w, combine(bias, vector))
    return None


def _are_whole(weights: np.ndarray) -> bool:
    """Such as a box filter's, whose sums are exact until they are scaled."""
    return all(np.array_equal(some, np.rint(some)) for some in (weights.flat[:64], weights))


@fold_linear.on("add", "sub", "mul", "div")
def hoist_scalar_over_reshape(g: Rewriter, node: Node) -> Value | None:
    """Attention scales its queries after splitting the heads; before the split, the scale folds into the layer."""
    x, scalar = node.operands
    reshape = g.private(x, "reshape")
    if not reshape or scalar.constant is None or scalar.rank or not g.private(reshape.inputs[0], *LINEAR_OPS):
        return None
    folded = fold_affine_into_layer(g, Node(node.op, [reshape.operands[0], scalar]))
    return folded and g.again(reshape, folded)


def is_pointwise(node: Node) -> bool:
    """Whether a convolution or matrix product mixes the channels of each pixel alone."""
    if "strides" not in node.attrs:
        return True
    unpadded = all(pair == (0, 0) for pair in node.attrs["pads"])
    return unpadded and node.attrs["groups"] == 1 and {*node.operands[1].shape[:-2], *node.attrs["strides"]} == {1}


@fold_linear.on("conv", "matmul")
def merge_consecutive_layers(g: Rewriter, node: Node) -> Value | None:
    """(x * w1 + b1) @ w2 + b2 == x * (w1 @ w2) + (b1 @ w2 + b2), taken where it needs fewer products."""
    first = g.private(node.inputs[0], "conv", "matmul")
    before, after = weights_of(first), weights_of(node)
    if not first or not before or not after or not is_pointwise(node) or first.attrs.get("groups", 1) != 1:
        return None
    (w1, b1), (w2, b2) = before, after
    if math.prod(w1.shape[:-1]) * len(b2) > w1.size + w2.size or not g.affords(w1.size * len(b2)):
        return None
    w2 = w2.reshape(-1, len(b2)).astype(np.float64)
    # einsum stays off BLAS, whose threads are not ours to start while a model loads.
    return _rebuilt(g, first, first.operands[0], np.einsum("...i,io->...o", w1, w2), np.einsum("i,io", b1, w2) + b2)


@fold_linear.on("add")
def merge_parallel_convolutions(g: Rewriter, node: Node) -> Value | None:
    """conv(x, w1) + conv(x, w2) == conv(x, w1 + w2), where the smaller window lies within the larger."""
    left, right = (g.private(value, "conv") for value in node.operands)
    if not left or not right or left is right or left.inputs[0] is not right.inputs[0]:
        return None
    large, small = sorted((left, right), key=lambda conv: math.prod(conv.operands[1].shape) if weights_of(conv) else 0)[
        ::-1
    ]
    outer, inner = weights_of(large), weights_of(small)
    same = all(large.attrs[name] == small.attrs[name] for name in ("strides", "dilations", "groups"))
    if not outer or not inner or not same or outer[0].shape[-1] != inner[0].shape[-1]:
        return None
    margins = [(a - c, b - d) for (a, b), (c, d) in zip(large.attrs["pads"], small.attrs["pads"])]
    if not is_static(margins) or set(large.attrs["dilations"]) != {1} or min(map(min, margins)) < 0:
        return None
    window = tuple(size + before + after for size, (before, after) in zip(inner[0].shape, margins))
    if window != outer[0].shape[:-2] or not g.affords(outer[0].size):
        return None
    grown = np.pad(inner[0], [*margins, (0, 0), (0, 0)])
    return _rebuilt(g, large, large.operands[0], outer[0] + grown, outer[1] + inner[1])


@fold_linear.on("reduce")
def average_before_expanding(g: Rewriter, node: Node) -> Value | None:
    """mean(x @ w + b) == mean(x) @ w + b over pixels. So the wide tensor can wait for its other reader."""
    layer = g.made_by(node.inputs[0], "conv")
    weights = weights_of(layer)
    if not layer or not weights or not is_pointwise(layer) or node.attrs["kind"] != "mean":
        return None
    inputs, outputs = weights[0].shape[-2:]
    if layer.outputs[0].rank - 1 in node.attrs["axes"] or outputs < 2 * inputs:
        return None
    return g.again(layer, g.again(node, layer.operands[0]), *layer.inputs[1:])


@fold_linear.on("conv")
def mix_channels_before_upsampling(g: Rewriter, node: Node) -> Value | None:
    """Resizing takes weighted means of pixels, so it commutes with a pointwise layer."""
    resize = g.private(node.inputs[0], "resize")
    if not resize or not weights_of(node) or not is_pointwise(node):
        return None
    ratios = resize.attrs["ratios"]
    if not is_static(ratios) or math.prod(ratios) > 0.5:
        return None
    return g.again(resize, g.again(node, resize.operands[0], *node.inputs[1:]))
