"""The one driver for rewrites of the core graph. A rule looks at a node and its producers.

It gives the node's replacement; or None, if it is not about such a node; or a `Skip` that says what stopped it, which
the logger `pdrt.passes` shows at level DEBUG.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pdrt.graph import Graph, Node, Value
from pdrt.ops.builder import Builder
from pdrt.ops.dependencies import needs

MOST_SWEEPS = 8
_WORK_ALWAYS_AFFORDED, _WORK_FOR_EACH_WEIGHT = 1 << 26, 16
"""What one sweep may spend on new weights, in elements written or products summed."""

_log = logging.getLogger("pdrt.passes")


class Skip(NamedTuple):
    reason: str


TOO_COSTLY = Skip("its new weights would cost too much to compute")


class Rewriter(Builder):
    """The builder that a rule emits its replacement with."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, checked=False)
        self.uses = Counter(value for node in graph.walk() for value in node.operands)
        for each in (graph, *(region for node in graph.walk() for region in node.regions)):
            self.uses.update(each.outputs)
        self._replacements: dict[Value, Value] = {}
        self._local: set[Node] = set()
        weights = sum(value.constant.size for value in self.uses if value.constant is not None)
        self._work_left = _WORK_ALWAYS_AFFORDED + _WORK_FOR_EACH_WEIGHT * weights
        self.changed = False

    def affords(self, work: int) -> bool:
        """Ask before computing new weights. It keeps the time and memory of a load in proportion to the model."""
        affordable = work <= self._work_left
        self._work_left -= work * affordable
        return affordable

    def append(self, node: Node) -> Node:
        self._local.add(node)
        return super().append(node)

    def made_by(self, value: Value | None, *ops: str) -> Node | None:
        """The node that makes `value`, if it is one of `ops`."""
        return value.producer if value and value.producer and value.producer.op in ops else None

    def private(self, value: Value | None, *ops: str) -> Node | None:
        """Like `made_by`, if nothing else reads `value` and it is made in this region: the node can be absorbed."""
        node = self.made_by(value, *ops)
        return node if node in self._local and value and self.uses[value] <= 1 else None

    def again(self, node: Node, *inputs: Value | None, **attrs: object) -> Value:
        """Emit the op of `node` on other inputs, with some attributes changed."""
        origin, self.origin = self.origin, node.origin
        result = self.emit(node.op, *inputs, **{**node.attrs, **attrs})
        self.origin = origin
        return result

    def sweep(self, graph: Graph, rules: "dict[str, list[Rule]]") -> None:
        outer = self.graph, self._local
        nodes, graph.nodes = graph.nodes, []
        self.graph, self._local = graph, set()
        for node in nodes:
            node.inputs = [value and self._replacements.get(value, value) for value in node.inputs]
            for region in node.regions:
                self.sweep(region, rules)
            self.origin = node.origin
            if new := self._rewritten(node, rules.get(node.op, [])):
                self._replace(node, new)
            else:
                self.append(node)
        graph.outputs = [self._replacements.get(value, value) for value in graph.outputs]
        self.graph, self._local = outer

    def _rewritten(self, node: Node, rules: "list[Rule]") -> Value | None:
        for rule in rules:
            result = rule(self, node)
            if isinstance(result, Skip):
                _log.debug("%s skips %s from %s: %s", rule.__name__, node.op, node.origin, result.reason)
            elif result is not None:
                return result
        return None

    def _replace(self, node: Node, new: Value) -> None:
        (old,) = node.outputs
        self._replacements[old], self.changed = new, True
        self.uses[new] += self.uses[old] - node.inputs.count(new)
        new.name = new.name or old.name


Rewritten = Value | Skip | None
Rule = Callable[[Rewriter, Node], Rewritten]


class Rules:
    """A pass: rules that are tried in order on each node, in one sweep. Calling it says whether the graph changed."""

    def __init__(self, repeats: bool = False) -> None:
        self._rules: dict[str, list[Rule]] = {}
        self._repeats = repeats

    def on(self, *ops: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for op in ops:
                self._rules.setdefault(op, []).append(rule)
            return rule

        return register

    def __call__(self, graph: Graph) -> bool:
        changed = False
        for _ in range(MOST_SWEEPS if self._repeats else 1):
            rewriter = Rewriter(graph)
            rewriter.sweep(graph, self._rules)
            if not rewriter.changed:
                break
            remove_dead_nodes(graph)
            changed = True
        return changed


def live_nodes(graph: Graph, live: set[Value]) -> Iterator[Node]:
    """Last first: the checks, and what they or `live` depend on. A node's needs join `live` after it is given."""
    for node in reversed(graph.nodes):
        if node.op == "check" or not live.isdisjoint(node.outputs):
            yield node
            live.update(*needs(node))


def remove_dead_nodes(graph: Graph) -> bool:
    """Drop what no output and no check depends on."""
    kept, changed = [], False
    for node in live_nodes(graph, set(graph.outputs)):
        for region in node.regions:
            changed |= remove_dead_nodes(region)
        kept.append(node)
    changed |= len(kept) < len(graph.nodes)
    graph.nodes = kept[::-1]
    return changed
