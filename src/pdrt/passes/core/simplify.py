"""Identities that remove work whatever the backend."""

from typing import Any

import numpy as np

from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import bare_symbols
from pdrt.ops import OPS
from pdrt.passes.core.rewriting import Rewriter, Rewritten, Rules, Skip
from pdrt.passes.core.transposes import moves_data

simplify = Rules(repeats=True)
_MOST_PARTS = 256
"""Flattening a longer chain of concats would take quadratic time."""


def _is(value: Value, number: int) -> bool:
    return value.constant is not None and value.constant.size == 1 and bool(value.constant.item() == number)


@simplify.on("mul", "div", "add", "sub")
def drop_neutral_operand(g: Rewriter, node: Node) -> Value | None:
    """x * 1 == x / 1 == x + 0 == x - 0 == x."""
    neutral, (a, b) = int(node.op in ("mul", "div")), node.operands
    for x, other in [(a, b), (b, a)][: 1 + (node.op in ("mul", "add"))]:
        if _is(other, neutral) and x.rank == node.outputs[0].rank:
            return x
    return None


@simplify.on("reshape")
def merge_reshapes(g: Rewriter, node: Node) -> Value | None:
    (x,) = node.operands
    if inner := g.made_by(x, "reshape"):
        return g.again(node, inner.operands[0])
    return x if x.shape == node.outputs[0].shape else None


@simplify.on("transpose")
def reshape_instead_of_moving_unit_axes(g: Rewriter, node: Node) -> Value | None:
    (x,) = node.operands
    return None if moves_data(x.shape, node.attrs["order"]) else g.reshape(x, shape=node.outputs[0].shape)


@simplify.on("concat")
def flatten_concats(g: Rewriter, node: Node) -> Value | None:
    """concat(concat(a, b), c) == concat(a, b, c), and concat(a) == a."""
    parts: list[Value] = []
    for part in node.operands:
        inner = g.private(part, "concat")
        flattens = inner and inner.attrs == node.attrs and len(parts) + len(inner.operands) < _MOST_PARTS
        parts += inner.operands if inner and flattens else [part]
    if len(parts) == 1:
        return parts[0]
    return g.again(node, *parts) if parts != node.operands else None


@simplify.on("conv")
def absorb_zero_padding(g: Rewriter, node: Node) -> Rewritten:
    if not (pad := g.made_by(node.inputs[0], "pad")):
        return None
    if pad.attrs["mode"] != "constant" or pad.attrs["fill"] != 0:
        return Skip("the padding is not zeros")
    batch, *spatial, channels = pad.attrs["pads"]
    if batch != (0, 0) or channels != (0, 0):
        return Skip("the batch or the channels are padded")
    pads = [(a + c, b + d) for (a, b), (c, d) in zip(spatial, node.attrs["pads"])]
    return g.again(node, pad.operands[0], *node.inputs[1:], pads=pads)


def _identity(value: Value | None) -> Any:
    if value is not None and value.constant is not None and value.constant.size == 1:
        return value.dtype, value.shape, np.asarray(value.constant).tobytes()
    return value


def merge_duplicates(graph: Graph) -> bool:
    """Compute once what several nodes of one region compute alike."""
    seen: dict[Any, Node] = {}

    def reuse(g: Rewriter, node: Node) -> Value | None:
        if len(node.outputs) != 1 or _defines_sizes(node.outputs[0]):
            return None
        try:
            key = (g.graph, node.op, *map(_identity, node.inputs), *sorted(node.attrs.items()))
            first = seen.setdefault(key, node)
        except TypeError:  # an attribute that cannot be hashed
            return None
        return None if first is node else first.outputs[0]

    rules = Rules()
    rules.on(*(name for name, op in OPS.items() if not op.random))(reuse)
    return rules(graph)


def _defines_sizes(value: Value) -> bool:
    return bool(bare_symbols([*value.shape, *(() if value.contents is None else value.contents.flat)], value))
