"""Algebra on convolutions and matrix products with constant weights. Outputs are always the weights' last axis."""

import math
from typing import NamedTuple

import numpy as np

from pdrt.graph import Node, Value
from pdrt.graph.dims import Size, is_static
from pdrt.ops.layers import FLOAT_LAYERS, Layer
from pdrt.passes.core.rewriting import TOO_COSTLY, Rewriter, Rewritten, Rules, Skip

NOT_CONSTANT = Skip("a layer has an epilogue already, or its weights are not one constant of floats")
_NOT_POINTWISE = Skip("the layer mixes pixels")
_AFFINE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}

fold_linear = Rules()


class Parameters(NamedTuple):
    w: np.ndarray
    bias: np.ndarray


def parameters_of(layer: Layer) -> Parameters | None:
    """None for the reasons in `NOT_CONSTANT`."""
    w, bias = layer.weights.constant, layer.bias
    if layer.epilogue or layer.result.dtype.kind != "f" or w is None or (layer.kind == "matmul" and w.ndim != 2):
        return None
    if bias is None:
        return Parameters(w, np.zeros(w.shape[-1], w.dtype))
    return None if bias.constant is None else Parameters(w, bias.constant)


def _rebuilt(g: Rewriter, layer: Layer, w: np.ndarray, bias: np.ndarray, levels: np.ndarray | None = None) -> Value:
    weights = g.constant(w, layer.x.dtype, layer.weights.name)
    weights.levels = levels
    return g.again(layer.node, layer.x, weights, g.constant(bias, layer.x.dtype))


def _per_channel(value: Value, channels: Size) -> np.ndarray | None:
    """A finite constant that varies along the last axis at most."""
    if value.constant is None or math.prod(value.shape[:-1]) != 1 or value.constant.size not in (1, channels):
        return None
    return value.constant.reshape(-1) if np.isfinite(value.constant).all() else None


@fold_linear.on(*_AFFINE)
def fold_affine_into_layer(g: Rewriter, node: Node) -> Rewritten:
    """(x @ w + b) * gain + shift == x @ (w * gain) + (b * gain + shift), for each output channel."""
    product, other = node.operands
    if node.op in ("add", "mul") and product.constant is not None:
        product, other = other, product
    maker = g.private(product, *FLOAT_LAYERS)
    return _fold_affine(g, Layer(maker), node.op, other) if maker else None


def _fold_affine(g: Rewriter, layer: Layer, op: str, operand: Value) -> Value | Skip:
    if not (parameters := parameters_of(layer)):
        return NOT_CONSTANT
    (w, bias), vector = parameters, _per_channel(operand, layer.outputs)
    if vector is None or (op == "div" and not vector.all()):
        return Skip("its other operand is not a finite constant for each channel")
    if op in ("mul", "div"):
        if _are_whole(w):
            return Skip("the weights are whole numbers, whose sums are exact until they are scaled")
        if not g.affords(w.size):
            return TOO_COSTLY
        w = _AFFINE[op](w, vector)
    return _rebuilt(g, layer, w, _AFFINE[op](bias, vector), layer.weights.levels)


def _are_whole(weights: np.ndarray) -> bool:
    return all(np.array_equal(some, np.rint(some)) for some in (weights.flat[:64], weights))


@fold_linear.on(*_AFFINE)
def hoist_scalar_over_reshape(g: Rewriter, node: Node) -> Rewritten:
    """Attention scales its queries after splitting the heads; before the split, the scale folds into the layer."""
    x, scalar = node.operands
    reshape = g.private(x, "reshape")
    maker = reshape and g.private(reshape.inputs[0], *FLOAT_LAYERS)
    if not reshape or not maker or scalar.rank:
        return None
    folded = _fold_affine(g, Layer(maker), node.op, scalar)
    return folded if isinstance(folded, Skip) else g.again(reshape, folded)


@fold_linear.on("conv", "matmul")
def merge_consecutive_layers(g: Rewriter, node: Node) -> Rewritten:
    """(x * w1 + b1) @ w2 + b2 == x * (w1 @ w2) + (b1 @ w2 + b2), taken where it needs fewer products."""
    if not (maker := g.private(node.inputs[0], "conv", "matmul")):
        return None
    first, second = Layer(maker), Layer(node)
    before, after = parameters_of(first), parameters_of(second)
    if not before or not after:
        return NOT_CONSTANT
    if not second.is_pointwise:
        return _NOT_POINTWISE
    if first.groups != 1:
        return Skip("the first layer has groups")
    (w1, b1), (w2, b2) = before, after
    if math.prod(w1.shape[:-1]) * len(b2) > w1.size + w2.size:
        return Skip("one layer would need more products than the two")
    if not g.affords(w1.size * len(b2)):
        return TOO_COSTLY
    w2 = w2.reshape(-1, len(b2)).astype(np.float64)
    # einsum stays off BLAS, whose threads are not ours to start while a model loads.
    return _rebuilt(g, first, np.einsum("...i,io->...o", w1, w2), np.einsum("i,io", b1, w2) + b2)


@fold_linear.on("add")
def merge_parallel_convolutions(g: Rewriter, node: Node) -> Rewritten:
    """conv(x, w1) + conv(x, w2) == conv(x, w1 + w2), where the smaller window lies within the larger."""
    left, right = (g.private(value, "conv") for value in node.operands)
    if not left or not right or left is right or left.inputs[0] is not right.inputs[0]:
        return None
    layers = {layer: parameters for layer in (Layer(left), Layer(right)) if (parameters := parameters_of(layer))}
    if len(layers) < 2:
        return NOT_CONSTANT
    small, large = sorted(layers, key=lambda layer: layers[layer].w.size)
    inner, outer = layers[small], layers[large]
    if (large.strides, large.groups, large.outputs) != (small.strides, small.groups, small.outputs):
        return Skip("their strides, groups or channels differ")
    if {*large.dilations, *small.dilations} != {1}:
        return Skip("one is dilated")
    if not is_static([large.pads, small.pads]):
        return Skip("a padding is known only at run time")
    margins = np.array(large.pads) - np.array(small.pads)
    if margins.min() < 0 or tuple(margins.sum(1) + inner.w.shape[:-2]) != large.window:
        return Skip("the smaller window does not lie within the larger")
    if not g.affords(outer.w.size):
        return TOO_COSTLY
    grown = np.pad(inner.w, [*margins, (0, 0), (0, 0)])
    return _rebuilt(g, large, outer.w + grown, outer.bias + inner.bias)


@fold_linear.on("reduce")
def average_before_expanding(g: Rewriter, node: Node) -> Rewritten:
    """mean(x @ w + b) == mean(x) @ w + b over pixels. So the wide tensor can wait for its other reader."""
    maker = g.made_by(node.inputs[0], "conv")
    if not maker or node.attrs["kind"] != "mean" or node.outputs[0].rank - 1 in node.attrs["axes"]:
        return None
    layer = Layer(maker)
    if not (parameters := parameters_of(layer)):
        return NOT_CONSTANT
    if not layer.is_pointwise:
        return _NOT_POINTWISE
    inputs, outputs = parameters.w.shape[-2:]
    if outputs < 2 * inputs:
        return Skip("the layer does not double the channels")
    return g.again(maker, g.again(node, layer.x), layer.weights, layer.bias)


@fold_linear.on("conv")
def mix_channels_before_upsampling(g: Rewriter, node: Node) -> Rewritten:
    """Resizing takes weighted means of pixels, so it commutes with a pointwise layer."""
    layer = Layer(node)
    if not (resize := g.private(layer.x, "resize")):
        return None
    if not parameters_of(layer):
        return NOT_CONSTANT
    if not layer.is_pointwise:
        return _NOT_POINTWISE
    ratios = resize.attrs["ratios"]
    if not is_static(ratios) or math.prod(ratios) > 0.5:
        return Skip("the resize may not double the pixels")
    return g.again(resize, g.again(node, resize.operands[0], layer.weights, layer.bias))
