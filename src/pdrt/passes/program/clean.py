"""Remove feed and fetch ops, and whatever no output needs."""

from pdrt.formats import Program
from pdrt.formats.ports import FEED_OPS, FETCH_OPS
from pdrt.graph import Graph, Node
from pdrt.passes.program.effects import mutates, variables_read, variables_written

_PORT_OPS = FEED_OPS | FETCH_OPS
_MAX_SWEEPS = 8


def clean(program: Program) -> bool:
    """Inputs stay inputs, used or not: callers feed them by name."""
    graph = program.graph
    before = sum(1 for _ in graph.walk())
    graph.nodes = [node for node in graph.nodes if node.op not in _PORT_OPS]
    for value in graph.inputs:
        value.producer = None
    if program.dialect == "pir":  # A ProgramDesc loop or branch lists what its body touches, and is held to that list.
        bodies = [region for node in graph.walk() for region in node.regions]
        for body in reversed(bodies):  # Inner ones first.
            body.nodes = _sweep(body, set())[0]
    graph.nodes = _needed_across_runs(graph, {value.variable for value in program.weights.values()})
    return sum(1 for _ in graph.walk()) != before


def _needed_across_runs(graph: Graph, weights: set[str]) -> list[Node]:
    """A weight that one run writes and the next one reads is an output too."""
    written = weights & {variable for node in graph.nodes for variable in variables_written(node)}
    state: set[str] = set()
    for _ in range(_MAX_SWEEPS):
        nodes, live_on_entry = _sweep(graph, state)
        if len(nodes) == len(graph.nodes) or live_on_entry & written <= state:
            return nodes
        state |= live_on_entry & written
    return _sweep(graph, written)[0]


def _sweep(graph: Graph, also_live: set[str]) -> tuple[list[Node], set[str]]:
    """The nodes that the outputs need, and the variables that those read before writing them."""
    outputs = set(graph.outputs)
    live = also_live | {value.variable for value in outputs}
    kept = []
    for node in reversed(graph.nodes):
        needed = live & variables_written(node) or outputs.intersection(node.outputs)
        if not needed and node.outputs and not mutates(node):  # An op with no results is there for its effect.
            continue
        kept.append(node)
        if node.regions:  # A body may not run, so what it would overwrite can show through.
            live |= {value.variable for value in node.outputs}
        else:  # Writing to an array keeps its other elements.
            live -= {value.variable for value in node.outputs if value.kind == "tensor"}
        live |= variables_read(node)
    return kept[::-1], live
