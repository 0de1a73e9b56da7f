"""Finds blocks that follow each other with the same ops and wiring, so that a picture need show only the first."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from pdrt.graph.ir import Node

_LONGEST_BLOCK = 512
_FEWEST_HIDDEN = 3


class Repeat(NamedTuple):
    first: list["Node | Repeat"]
    rest: Sequence[Node]
    """The nodes of the other blocks."""
    blocks: int
    """How many there are, with the first."""


def collapse(nodes: Sequence[Node], kind_of: Callable[[Node], Hashable]) -> list[Node | Repeat]:
    """Like nodes are of one kind, and read the same nodes, nodes as far back, or nodes before their block."""
    made_at = {value: -1 for node in nodes for value in node.operands if not value.producer and value.constant is None}
    made_at |= {value: at for at, node in enumerate(nodes) for value in node.outputs}
    sources = [[at - made_at[v] for v in node.operands if v in made_at] for at, node in enumerate(nodes)]
    kinds: dict[Hashable, int] = {}
    keys = [node if node.regions else (kind_of(node), len(read)) for node, read in zip(nodes, sources)]
    labels = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
    distances = np.zeros((len(nodes), max(map(len, sources), default=0)), int)
    for row, read in zip(distances, sources):
        row[: len(read)] = read

    def within(start: int, end: int) -> list[Node | Repeat]:
        hidden, at, size = _best_repeat(labels[start:end], distances[start:end])
        if hidden < _FEWEST_HIDDEN:
            return list(nodes[start:end])
        first, second = start + at, start + at + size
        repeat = Repeat(within(first, second), nodes[second : second + hidden], hidden // size + 1)
        return [*within(start, first), repeat, *within(second + hidden, end)]

    return within(0, len(nodes))


def _best_repeat(labels: np.ndarray, distances: np.ndarray) -> tuple[int, int, int]:
    """The most nodes that one repeat hides, where its first block starts, and a block's size."""
    found = [(0, 0, 0)]
    for size in range(1, min(len(labels) // 2, _LONGEST_BLOCK) + 1):
        earlier, later = distances[:-size], distances[size:]
        is_wired_alike = (later == earlier) | (later == earlier + size) | (np.minimum(earlier, later) >= size)
        is_alike = (labels[size:] == labels[:-size]) & is_wired_alike.all(1)
        runs = np.flatnonzero(np.diff(is_alike, prepend=False, append=False)).reshape(-1, 2).tolist()
        found += [((end - start) // size * size, start, size) for start, end in runs if end - start >= size]
    # Among equals, the one nearest the middle keeps the recursion shallow.
    return max(found, key=lambda each: (each[0], -each[2], -abs(each[1] - len(labels) // 2)))
