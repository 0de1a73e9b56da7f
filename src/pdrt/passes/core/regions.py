"""Rewrites that take work out of branches and loops."""

from collections.abc import Iterable

from pdrt.graph import Graph, Node, Value, dims
from pdrt.ops import OPS
from pdrt.ops.dependencies import needs
from pdrt.passes.core.rewriting import MOST_SWEEPS, live_nodes, remove_dead_nodes


def trim_regions(graph: Graph) -> bool:
    """Drop the results of `if` nodes, and the values that loops carry, on which nothing depends."""
    return _trim(graph) and (remove_dead_nodes(graph) or True)


def _trim(graph: Graph) -> bool:
    live, changed = set(graph.outputs), False
    for node in live_nodes(graph, live):
        if node.regions:
            changed |= _keep_only(node, _wanted(node, live))
            changed |= any([_trim(region) for region in node.regions])  # noqa: C419
    return changed


def _sources(values: Iterable[Value]) -> set[Value]:
    return {symbol.source for value in values for symbol in dims.symbols_in(value.shape)}


def _wanted(node: Node, live: set[Value]) -> list[int]:
    """The positions of the live results, of those that define their sizes, and of all that a trip needs for them."""
    wanted: list[int] = []
    for _ in range(MOST_SWEEPS):
        used = live | _sources(node.outputs[index] for index in wanted)
        if node.op == "while":
            (body,) = node.regions
            inner = {body.outputs[0], *(body.outputs[1 + index] for index in wanted)}
            list(live_nodes(body, inner))  # for what it adds to `inner`
            used |= {result for value, result in zip(body.inputs, node.outputs) if value in inner}
        found = [index for index, result in enumerate(node.outputs) if result in used]
        if found == wanted:
            return wanted
        wanted = found
    return list(range(len(node.outputs)))


def _keep_only(node: Node, positions: list[int]) -> bool:
    if len(positions) == len(node.outputs):
        return False
    node.outputs = [node.outputs[index] for index in positions]
    if node.op == "while":
        node.regions[0].inputs = [node.regions[0].inputs[index] for index in positions]
        positions = [0, *(1 + index for index in positions)]
        node.inputs = [node.inputs[index] for index in positions]
    for region in node.regions:
        region.outputs = [region.outputs[index] for index in positions]
    return True


def hoist_invariants(graph: Graph) -> bool:
    """Compute once, before a loop, what every trip would compute alike: the keys of an attention decoder, say."""
    changed = False
    for index, node in enumerate(graph.nodes):
        for region in node.regions:
            changed |= hoist_invariants(region)
        if node.op == "while" and (invariant := _take_invariants(node.regions[0])):
            graph.nodes[index], changed = _guarded(node, invariant), True
    return changed


def _take_invariants(body: Graph) -> list[Node]:
    varying, invariant, remaining = set(body.inputs), [], []
    for node in body.nodes:
        values, sources = needs(node)
        if node.regions or OPS[node.op].random or not varying.isdisjoint([*values, *sources]):
            varying.update(node.outputs)
            remaining.append(node)
        else:
            invariant.append(node)
    if all(node.op == "check" for node in invariant):
        return []
    body.nodes = remaining
    return invariant


def _guarded(loop: Node, invariant: list[Node]) -> Node:
    """What is hoisted may be valid only if there is a trip, so it and the loop go under the loop's condition."""
    condition, *entry = loop.operands
    results = [Value(value.name, value.dtype, kind=value.kind) for value in loop.outputs]
    copies = dict(zip(loop.outputs, results))
    symbols = {
        symbol: dims.symbol(symbol.name, copies[symbol.source], symbol.hint)
        for symbol in dims.symbols_in([value.shape for value in loop.outputs])
        if symbol.source in copies
    }
    for value, result in copies.items():
        result.shape = dims.substitute(value.shape, lambda symbol: symbols.get(symbol, symbol.size))
    inner = Node("while", loop.inputs, results, regions=loop.regions, origin=loop.origin)
    arms = [Graph(nodes=[*invariant, inner], outputs=list(results)), Graph(outputs=entry)]
    return Node("if", [condition], loop.outputs, regions=arms, origin=loop.origin)
