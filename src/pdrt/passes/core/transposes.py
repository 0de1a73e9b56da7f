"""Moves transposes down the graph until they cancel, which keeps images channels-last between convolutions."""

import math
from collections.abc import Sequence

from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape, exact_quotient
from pdrt.ops import OPS
from pdrt.passes.core.rewriting import Rewriter, Rewritten, Rules, Skip

sink_transposes = Rules()
Order = Sequence[int]


def moves_data(shape: Shape, order: Order) -> bool:
    moved = [axis for axis in order if shape[axis] != 1]
    return moved != sorted(moved)


def _inverse(order: Order) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


def _undoing_is_free(g: Rewriter, value: Value, order: Order) -> bool:
    if value.constant is not None or not value.rank:
        return True
    if inner := g.made_by(value, "transpose"):
        return not moves_data(inner.operands[0].shape, [inner.attrs["order"][axis] for axis in _inverse(order)])
    return not moves_data(value.shape, _inverse(order))


def _is_channels_first(order: Order) -> bool:
    return list(order) == [0, len(order) - 1, *range(1, len(order) - 1)]


def _order_to_keep(g: Rewriter, node: Node) -> Order | None:
    """The transpose of one operand, if undoing it on the others is free, or keeps a whole image channels-last."""
    inners = [inner for value in node.operands if (inner := g.made_by(value, "transpose"))]
    for inner in sorted(inners, key=lambda inner: inner.outputs[0].shape.count(1)):
        order, whole = inner.attrs["order"], inner.outputs[0].shape.count(1) <= node.outputs[0].shape.count(1)
        free = all(_undoing_is_free(g, value, order) for value in node.operands)
        if free and (whole or node.op == "concat"):
            return order
        if whole and _is_channels_first(order) and moves_data(inner.operands[0].shape, order):
            return order
    return None


@sink_transposes.on("concat", *(name for name, op in OPS.items() if op.elementwise))
def through_elementwise(g: Rewriter, node: Node) -> Rewritten:
    if not any(g.made_by(value, "transpose") for value in node.operands):
        return None
    if (order := _order_to_keep(g, node)) is None:
        return Skip("another operand would have to be transposed instead")
    operands = [g.permute(value, _inverse(order)) if value.rank else value for value in node.operands]
    attrs = {"axis": order[node.attrs["axis"]]} if node.op == "concat" else {}
    return g.permute(g.again(node, *operands, **attrs), order)


@sink_transposes.on("transpose")
def merge(g: Rewriter, node: Node) -> Value | None:
    return g.permute(node.operands[0], node.attrs["order"]) if g.made_by(node.inputs[0], "transpose") else None


@sink_transposes.on("slice", "pad", "reduce")
def through_axis_op(g: Rewriter, node: Node) -> Value | None:
    inner = g.made_by(node.inputs[0], "transpose")
    if not inner:
        return None
    order = inner.attrs["order"]
    attrs: dict[str, object]
    if node.op == "slice":
        attrs = {"axis": order[node.attrs["axis"]]}
    elif node.op == "pad":
        attrs = {"pads": [node.attrs["pads"][axis] for axis in _inverse(order)]}
    else:
        attrs = {"axes": sorted(order[axis] for axis in node.attrs["axes"])}
    return g.permute(g.again(node, inner.operands[0], **attrs), order)


@sink_transposes.on("softmax", "arg_reduce")
def onto_last_axis(g: Rewriter, node: Node) -> Value | None:
    """Kernels for these work along rows. The axis is usually the channels, so the transposes cancel."""
    (x,), axis = node.operands, node.attrs["axis"]
    if axis >= x.rank - 1:
        return None
    inner = g.made_by(x, "transpose")
    stored = _inverse(inner.attrs["order"]) if inner else range(x.rank)
    order = [*(each for each in stored if each != axis), axis]
    return g.permute(g.again(node, g.permute(x, order), axis=x.rank - 1), _inverse(order))


def _matching_runs(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Split the axes of both shapes, unit ones aside, into as many runs as have provably equal products."""
    left, right = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    runs = []
    while left and right:
        ends = ((i, j) for i in range(1, len(left) + 1) for j in range(1, len(right) + 1))
        fits = (
            (i, j)
            for i, j in ends
            if exact_quotient(math.prod(old[a] for a in left[:i]), math.prod(new[a] for a in right[:j])) == 1
        )
        i, j = next(fits, (len(left), len(right)))
        runs.append((left[:i], right[:j]))
        left, right = left[i:], right[j:]
    return [] if left or right else runs


@sink_transposes.on("reshape")
def through_reshape(g: Rewriter, node: Node) -> Rewritten:
    """A reshape that only splits axes, or merges ones that lay together before the transpose, can go first."""
    inner = g.made_by(node.inputs[0], "transpose")
    if not inner:
        return None
    (x,), order, shape = inner.operands, inner.attrs["order"], node.outputs[0].shape
    if not moves_data(x.shape, order):
        return g.again(node, x)
    stored = [axis for axis, size in enumerate(x.shape) if size != 1]
    runs = _matching_runs(node.operands[0].shape, shape)
    places = [([stored.index(order[axis]) for axis in old], new) for old, new in runs]
    if not places or any(max(at) - min(at) >= len(at) for at, _ in places):
        return Skip("it merges axes that lay apart")
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    if moves_data(x.shape, within := [stored[index] for at, _ in sorted(places) for index in at] + units):
        x = g.permute(x, within)  # a channel shuffle: reorder the channels where they are
    axes = [axis for _, new in sorted(places) for axis in new]
    for unit in (axis for axis, size in enumerate(shape) if size == 1):
        axes.insert(min(unit, len(axes) - 1), unit)  # anywhere is right; this keeps the channels last
    return g.permute(g.reshape(x, shape=[shape[axis] for axis in axes]), _inverse(axes))
