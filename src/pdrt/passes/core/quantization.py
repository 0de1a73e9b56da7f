"""Spells `quantize` and `dequantize` in the primitives that expressions are made of."""

from pdrt.graph import Node, Value
from pdrt.lowering.formulas import round_half_away
from pdrt.passes.core.rewriting import Rewriter, Rules

expand_quantization = Rules()


@expand_quantization.on("quantize")
def round_and_saturate(g: Rewriter, node: Node) -> Value:
    (x,), attrs = node.operands, node.attrs
    rounded = g.round_even(x) if attrs["ties_to_even"] else round_half_away(g, x)
    return g.smaller(attrs["high"], g.larger(attrs["low"], rounded))


@expand_quantization.on("dequantize")
def multiply_by_step(g: Rewriter, node: Node) -> Value:
    return g.mul(*node.operands)
