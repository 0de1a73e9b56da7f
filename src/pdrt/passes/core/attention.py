"""Joins scores, softmax and mixing into one `attention` node, for a backend that has a kernel for it."""

from collections.abc import Callable
from typing import NamedTuple

from pdrt.graph import Graph, Node, Value
from pdrt.ops.fused import Expression, with_first
from pdrt.ops.layers import Layer
from pdrt.passes.core.rewriting import Rewriter, Rewritten, Rules, Skip


class _Scores(NamedTuple):
    product: Layer
    extras: list[Value]
    epilogue: Expression
    """Leads from the product and `extras` to the scores."""


def fuse_attention(graph: Graph, accepts: Callable[[Node], bool]) -> bool:
    """It follows `fuse_elementwise`, which has gathered the scale and the mask into one expression."""

    def join_scores_softmax_and_mixing(g: Rewriter, node: Node) -> Rewritten:
        mixing = Layer(node)
        softmax = g.private(mixing.x, "softmax")
        if not softmax or not (scores := _scores(g, softmax.operands[0])):
            return None
        q, k, v = scores.product.x, scores.product.weights, mixing.weights
        if softmax.attrs["axis"] != mixing.x.rank - 1:
            return Skip("the softmax is not over the keys")
        if scores.product.bias or mixing.bias or mixing.epilogue:
            return Skip("a product has a bias, or the second has an epilogue")
        if not q.rank == k.rank == v.rank:
            return Skip("the queries, keys and values differ in rank")
        inputs = [q, k, v, *scores.extras]
        candidate = Node("attention", list(inputs), [Value(dtype=q.dtype, shape=mixing.result.shape)])
        candidate.attrs["epilogue"] = scores.epilogue
        if not accepts(candidate):
            return Skip("the backend has no kernel for it")
        return g.attention(*inputs, epilogue=scores.epilogue)

    rules = Rules()
    rules.on("matmul")(join_scores_softmax_and_mixing)
    return rules(graph)


def _scores(g: Rewriter, scores: Value) -> _Scores | None:
    if product := g.private(scores, "matmul"):
        return _Scores(Layer(product), Layer(product).extras, Layer(product).epilogue)
    if not (chain := g.private(scores, "pointwise")):
        return None
    for position, operand in enumerate(chain.operands):
        product = g.private(operand, "matmul")
        is_whole = [size == 1 for size in operand.shape] == [size == 1 for size in scores.shape]
        if product and is_whole and not Layer(product).epilogue:
            expression, extras = with_first(chain.attrs["expression"], chain.operands, position)
            return _Scores(Layer(product), extras, expression)
    return None
