"""Makes one product of those that project one tensor to an attention's queries, keys and values."""

from collections import defaultdict

import numpy as np

from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import known
from pdrt.ops.layers import Layer
from pdrt.passes.core.linear import parameters_of
from pdrt.passes.core.rewriting import TOO_COSTLY, Rewriter, Rewritten, Rules


def merge_projections(graph: Graph) -> bool:
    """It follows `fuse_attention`. Each projection becomes a slice of the merged one's columns."""
    siblings, merged = _siblings(graph), dict[Node, Value]()

    def slice_of_merged_product(g: Rewriter, node: Node) -> Rewritten:
        if not (layers := siblings.get(node)):
            return None
        if (first := layers[0].node) not in merged:
            if not g.affords(sum(known(each.depth * each.outputs) for each in layers)):
                return TOO_COSTLY
            parts = [each for each in map(parameters_of, layers) if each]
            weights = np.concatenate([each.w for each in parts], axis=1)
            bias = np.concatenate([each.bias for each in parts])
            merged[first] = g.again(node, node.operands[0], g.constant(weights), g.constant(bias))
        start = sum(each.outputs for each in layers[: layers.index(Layer(node))])
        return g.slice(merged[first], axis=node.outputs[0].rank - 1, start=start, count=Layer(node).outputs)

    rules = Rules()
    rules.on("matmul")(slice_of_merged_product)
    return rules(graph)


def _siblings(graph: Graph) -> dict[Node, list[Layer]]:
    """For each projection that shares its input with others of its region: all of them."""
    found, local = dict[Node, list[Layer]](), set(graph.nodes)
    by_input = defaultdict[Value, list[Layer]](list)
    for node in graph.nodes:
        for region in node.regions:
            found |= _siblings(region)
        for layer in map(_projection, node.operands[:3] if node.op == "attention" else ()):
            if layer and layer.node in local and layer not in by_input[layer.x]:
                by_input[layer.x].append(layer)
    return found | {each.node: layers for layers in by_input.values() if len(layers) > 1 for each in layers}


def _projection(value: Value) -> Layer | None:
    while (maker := value.producer) and maker.op in ("reshape", "transpose"):
        value = maker.operands[0]
    return Layer(maker) if maker and maker.op == "matmul" and parameters_of(Layer(maker)) else None
