"""Integers have no NaN, so a layer computes the same in int8 as in floats only where no NaN can reach it."""

import numpy as np

from pdrt.compiled.assumptions import Answers, Assumptions
from pdrt.graph import Graph, Node, Value
from pdrt.ops.builder import Builder
from pdrt.ops.guessing import Guesser
from pdrt.ops.layers import LAYERS
from pdrt.ops.registry import equal

_LARGEST_INPUT = 1e12
"""So that the layers before the first quantiser do not overflow."""
_KEEP_FINITE = frozenset(
    {*LAYERS, "add", "sub", "mul", "neg", "abs", "larger", "smaller", "maximum", "minimum", "where", "cast"}
    | {"sigmoid", "tanh", "erf", "softmax", "layer_norm", "quantize", "dequantize", "round_even", "floor"}
    | {"reshape", "transpose", "slice", "concat", "broadcast_to", "take", "pool", "adaptive_pool", "resize", "reduce"}
)


def finite_values(graph: Graph) -> set[Value]:
    """Those outside loops and branches that are finite if the inputs are."""
    finite = set(graph.inputs)

    def is_finite(value: Value) -> bool:
        if value.kind == "tensor" and value.dtype.kind in "biu":
            return True
        return value in finite if value.constant is None else bool(np.isfinite(value.constant).all())

    for node in graph.nodes:
        if _keeps_finite(node) and all(map(is_finite, node.operands)):
            finite.update(node.outputs)
    return finite


def _keeps_finite(node: Node) -> bool:
    if node.op == "div":
        return (divisor := node.operands[1].constant) is not None and bool(divisor.all())
    return node.op in _KEEP_FINITE or (node.op == "pad" and bool(np.isfinite(node.attrs["fill"])))


def assume_finite_inputs(graph: Graph, assumptions: Assumptions, known: Answers) -> tuple[bool, Assumptions]:
    """Whether this variant may, and its assumptions with that. The guard comes last, so it cuts no segment in two."""
    b = Builder(graph)
    b.guesser, holds = Guesser(graph, Assumptions(answers=known)), b.constant(True)
    for x in (each for each in graph.inputs if each.dtype.kind == "f"):
        total = b.reduce(b.abs(x), kind="sum", axes=tuple(range(x.rank))) if x.rank else b.abs(x)
        holds = b.logical_and(holds, b.reshape(b.less(total, _LARGEST_INPUT), shape=()))
    answer = b.decide(equal(b.sizes_of(b.cast(holds, dtype="int64"))[0], 1), likely=True)
    return answer, assumptions._replace(answers=(*assumptions.answers, *b.guesser.answers.items()))
