"""Answers what lowering must know about sizes before any run does. Each answer leaves a guard in the graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pdrt.compiled.assumptions import Assumptions, Question, Shapes
from pdrt.graph import Graph, Node, dims
from pdrt.graph.dims import Dim, Size


class Guesser:
    """A condition on the inputs' shapes is evaluated on examples of them. One on data takes a given answer."""

    def __init__(self, root: Graph, assumptions: Assumptions = Assumptions()) -> None:  # noqa: B008 (immutable)
        self._root, self._examples, self._given = root, assumptions.examples, dict(assumptions.answers)
        self.answers: dict[Question, bool] = {}
        self._asked: dict[Size, Question] = {}
        """On the way to this point of the graph."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self._asked = self._asked, dict(self._asked)
        try:
            yield
        finally:
            self._asked = outer

    def answer(self, holds: Dim, origin: str, likely: bool, by_every_example: bool) -> tuple[bool, Question | None]:
        """Judging by every example makes each new variant serve all the shapes before it, so that few are needed."""
        if self._follows_from_inputs(holds):
            examples = self._examples if by_every_example else self._examples[-1:]
            found = [value for shapes in examples if not isinstance(value := self._evaluate(holds, shapes), Dim)]
            return all(found) if found else likely, None
        question = self._asked.setdefault(holds, (origin, sum(asker == origin for asker, _ in self._asked.values())))
        self.answers[question] = answer = self._given.get(question, likely)
        return answer, question

    def hoist_guards(self) -> None:
        """Take guards on the inputs' shapes out of regions, so that a variant is chosen before anything runs."""
        regions = [region for node in self._root.walk() for region in node.regions]
        for region in regions:
            self._root.nodes += filter(_guards_inputs, region.nodes)
            region.nodes = [node for node in region.nodes if not _guards_inputs(node)]

    def _follows_from_inputs(self, holds: Dim) -> bool:
        return all(symbol.source in self._root.inputs for symbol in holds.symbols)

    def _evaluate(self, holds: Dim, shapes: Shapes) -> Size:
        known = {
            dims.atom_of(size): number
            for value, shape in zip(self._root.inputs, shapes)
            for size, number in zip(value.shape, shape or ())
        }
        return dims.substitute(holds, lambda symbol: known.get(symbol, symbol.size))


def is_guard(node: Node) -> bool:
    return node.op == "check" and node.attrs["is_guard"]


def _guards_inputs(node: Node) -> bool:
    return is_guard(node) and node.attrs["question"] is None
