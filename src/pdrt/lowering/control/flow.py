"""What the parts of a program read and write, so that branches and loops carry only what is changed and needed."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pdrt.graph import Graph, Node, Value

CONDITIONAL_BLOCKS = ("conditional_block", "conditional_block_infer")
TWO_WAY = "conditional_block pair"
"""Not Paddle's: a run of legacy ops that all turn on its one input. It is lowered once for each value of that."""

Variables = frozenset[str]


class Effects(NamedTuple):
    reads: Variables
    """May be read before it is written."""
    writes: Variables
    replaces: Variables
    """Is written whole on every path."""


class Flow:
    """`overwritten` gives the operand that an in-place op changes."""

    def __init__(self, graph: Graph, overwritten: Callable[[Node], Value | None]) -> None:
        self._aliases: dict[str, str] = {}
        self._steps: dict[Graph, list[Node]] = {}
        self._effects: dict[Graph, Effects] = {}
        for node in graph.walk():
            if target := overwritten(node):
                self._aliases[node.outputs[0].variable] = self.variable(target)

    def variable(self, value: Value) -> str:
        """The result of an in-place op is one more name for its operand."""
        return self._aliases.get(value.variable, value.variable)

    def variables(self, values: Iterable[Value]) -> Variables:
        return frozenset(map(self.variable, values))

    def steps(self, graph: Graph) -> list[Node]:
        """The nodes of `graph`, with each legacy two-way branch gathered into one."""
        if graph not in self._steps:
            steps, start = [], 0
            while start < len(graph.nodes):
                node, end = graph.nodes[start], _end_of_branch(graph.nodes, start)
                if end > start + 1:
                    members = Graph(nodes=graph.nodes[start:end])
                    self._steps[members] = members.nodes
                    node = Node(TWO_WAY, [*_slot(node, "Cond")], regions=[members], input_slots=["Cond"])
                steps.append(node)
                start = end
            self._steps[graph] = steps
        return self._steps[graph]

    def of_graph(self, graph: Graph) -> Effects:
        if graph not in self._effects:
            reads, writes, replaces = set[str](), set[str](), set(self.variables(graph.inputs))
            for effects in map(self._of_node, self.steps(graph)):
                reads |= effects.reads - replaces
                writes |= effects.writes
                replaces |= effects.replaces
            self._effects[graph] = Effects(frozenset(reads), frozenset(writes), frozenset(replaces))
        return self._effects[graph]

    def _of_node(self, node: Node) -> Effects:
        operands, outputs = node.operands, node.outputs
        if node.op == "while" or node.op in CONDITIONAL_BLOCKS:  # Their own lists say more, or less, than they use.
            operands, outputs = _slot(node, "Cond", "Condition") + blocks_inputs(node), []
        if node.op == "write_to_array":
            operands = operands + outputs
        reads, writes = self.variables(operands), self.variables(outputs)
        replaces = self.of_graph(node.regions[0]).replaces if node.op == TWO_WAY else writes
        for effects in map(self.of_graph, node.regions):
            reads, writes = reads | effects.reads, writes | effects.writes
        return Effects(reads, writes, replaces)

    def needed(self, graph: Graph, afterwards: Iterable[str]) -> dict[Node, Variables]:
        """For each step with regions: what it writes that a later step reads, or that is needed `afterwards`."""
        steps, live, found = self.steps(graph), set(afterwards), {}
        for node in reversed(steps) if any(node.regions for node in steps) else ():
            effects = self._of_node(node)
            if node.regions:
                found[node] = effects.writes & live
            live -= effects.replaces
            live |= effects.reads
        return found


def _slot(node: Node, *slots: str) -> list[Value]:
    return [value for slot, value in zip(node.input_slots, node.operands) if slot in slots]


def _has_scalar_condition(node: Node) -> bool:
    return node.op in CONDITIONAL_BLOCKS and bool(node.attrs.get("is_scalar_condition"))


def blocks_inputs(node: Node) -> list[Value]:
    """The tensors that must all have elements for a block with no scalar condition to run."""
    return [] if _has_scalar_condition(node) else _slot(node, "Input")


def _origin(condition: Value) -> Value:
    while condition.producer and condition.producer.op in ("logical_not", "cast") and condition.producer.operands:
        condition = condition.producer.operands[0]
    return condition


def _end_of_branch(nodes: Sequence[Node], start: int) -> int:
    """One past the last block or `select_input` that directly follows the block at `start` and shares its condition."""
    end, conditions = start + 1, _slot(nodes[start], "Cond")
    if not _has_scalar_condition(nodes[start]) or len(conditions) != 1:
        return end
    origin = _origin(conditions[0])
    for index in range(start + 1, len(nodes)):
        node = nodes[index]
        if [_origin(value) for value in _slot(node, "Cond", "Mask")] == [origin]:
            end = index + 1
        elif node.regions or (node.operands and node.op not in ("logical_not", "cast", "assign")):
            break
    return end
