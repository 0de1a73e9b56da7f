"""Orders a graph into stages, each planned once for each shape, and gathers what a compiler accepts into segments."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pdrt.graph import Graph, Node, Value
from pdrt.ops.dependencies import needs

_FREE_ON_ARRAYS = ("reshape", "slice", "broadcast_to")
"""An array library makes views for these, where a segment of nothing else would have to copy."""


@dataclass(eq=False)
class Group:
    """Nodes that run as one step: a compiled segment, or one node."""

    nodes: list[Node]
    compiled: bool
    reads: list[Value]
    """From outside the group."""


@dataclass
class StageOrder:
    """Nodes whose sizes are all known when the first one starts. A size that depends on data belongs to the next."""

    checks: list[Node] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)


def schedule(graph: Graph, accepts: Callable[[Node], bool]) -> list[StageOrder]:
    """Run each node as early as it can, so that a small op between two compiled ones seldom splits their segment."""
    ready: dict[Value, tuple[int, int]] = {}  # (stage, phase)
    phases: dict[tuple[int, int], list[tuple[Node, list[Value]]]] = {}
    stages = [StageOrder()]
    for node in graph.nodes:
        values, sources = needs(node)
        after = [ready[value] for value in values if value in ready]
        after += [(ready[source][0] + 1, 0) for source in sources if source in ready]
        stage, phase = max(after, default=(0, 0))
        stages += [StageOrder() for _ in range(stage + 1 - len(stages))]
        if node.op == "check":
            stages[stage].checks.append(node)
            continue
        compiled = not node.regions and accepts(node)
        if _is_compiled(phase) != compiled:
            phase += 1
        phases.setdefault((stage, phase), []).append((node, values))
        ready.update(dict.fromkeys(node.outputs, (stage, phase)))
    for (stage, phase), members in sorted(phases.items()):
        compiled = _is_compiled(phase) and not all(node.op in _FREE_ON_ARRAYS for node, _ in members)
        for part in [members] if compiled else [[member] for member in members]:
            made = {value for node, _ in part for value in node.outputs}
            reads = [value for _, values in part for value in values if value not in made]
            stages[stage].groups.append(Group([node for node, _ in part], compiled, list(dict.fromkeys(reads))))
    return stages


def _is_compiled(phase: int) -> bool:
    """The phases of a stage take turns."""
    return phase % 2 == 1
