"""Graph, Node and Value."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pdrt.graph.dims import Shape

Kind = Literal["tensor", "array", "tuple", "other"]
"""`array` is a tensor array, `tuple` a PIR vector of tensors, `other` a scope, feed list or absent result."""


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """A result that is written once. A weight is a Value with `constant` set and no producer.

    In a program graph, `shape` is only what the file declares (-1 for a dynamic size), and is often false.
    In a core graph it is exact, in terms of the symbols of `pdrt.graph.dims`.
    """

    name: str = ""
    dtype: np.dtype[Any] = field(default=np.dtype(np.float32))
    shape: Shape = ()
    kind: Kind = "tensor"
    constant: np.ndarray | None = None
    variable: str = ""
    """Program graph: the variable that this is a version of (`x` for `x@1`)."""
    lod_level: int = 0
    contents: np.ndarray | None = None
    """Core graph: the elements as an object array of sizes, where they follow from shapes alone."""
    levels: np.ndarray | None = None
    """Core graph: the int8 levels of a quantised constant. It is these times one step, or one for each channel."""
    on_host: bool = False
    """Core graph, after placement: the value is in host memory although the backend has a device."""
    _producer: weakref.ref[Node] | None = field(default=None, init=False)

    @property
    def producer(self) -> Node | None:
        """Held weakly, so that a graph has no cycle and its weights are freed with it."""
        return None if self._producer is None else self._producer()

    @producer.setter
    def producer(self, node: Node | None) -> None:
        self._producer = None if node is None else weakref.ref(node)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<{self.name or 'value'} {self.dtype}{list(self.shape)}>"


@dataclass(frozen=True, slots=True)
class Origin:
    """The Paddle op that a core node came from. It prints as messages name it."""

    op: str = ""
    output: str | None = None
    """The name of its first output."""

    @classmethod
    def of(cls, node: Node) -> Origin:
        return cls(node.op, node.outputs[0].name if node.outputs else None)

    @property
    def paddle_op(self) -> str:
        """Its type, with no prefix for PIR."""
        return self.op.removeprefix("pd_op.")

    def __str__(self) -> str:
        return self.op if self.output is None else f"{self.op} (making {self.output!r})"


UNKNOWN_ORIGIN = Origin()


@dataclass(eq=False, repr=False)
class Node:
    """One op. An omitted optional input is None. Regions may use the values of the graphs around them."""

    op: str
    inputs: list[Value | None] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    """Core graph: every attribute of the op, those at their defaults included."""
    regions: list[Graph] = field(default_factory=list)
    input_slots: list[str] = field(default_factory=list)
    """ProgramDesc ops: the slot name of each input, so a slot with several variables repeats."""
    output_slots: list[str] = field(default_factory=list)
    origin: Origin = UNKNOWN_ORIGIN
    source: Any = None
    """Program graph: the op as its file had it, so that it can be written back whole."""
    on_host: bool = False
    """Core graph, after placement: the node runs on NumPy although the backend has a device."""
    tolerates_fast_sums: bool = False
    """Core graph: see `pdrt.passes.core.fast_sums`."""
    tolerates_int16: bool = False
    """Core graph: a float32 layer whose kernel may round its factors to 16-bit integers, with scales of its own."""

    def __post_init__(self) -> None:
        for value in self.outputs:
            value.producer = self

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def paddle_op(self) -> str:
        """Program graph: its type, with no prefix for PIR."""
        return Origin(self.op).paddle_op

    def __repr__(self) -> str:
        return f"<{self.op} {self.inputs} -> {self.outputs}>"


@dataclass(eq=False, slots=True)
class Graph:
    """Nodes in execution order."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node, those inside regions included."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()

    def readers(self) -> dict[Value, list[Node]]:
        """The nodes of this graph that read each value, themselves or in their regions."""
        return readers_among(self.nodes)

    def captures(self) -> list[Value]:
        """The values that this graph reads from the graphs around it, constants included."""
        defined = {*self.inputs, *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in reads(node)), *self.outputs]
        return [value for value in dict.fromkeys(read) if value not in defined]


def reads(node: Node) -> list[Value]:
    """Every value that must exist before `node` runs: its inputs and what its regions capture."""
    return node.operands + [value for region in node.regions for value in region.captures()]


def readers_among(nodes: Iterable[Node]) -> dict[Value, list[Node]]:
    readers: dict[Value, list[Node]] = {}
    for node in nodes:
        for value in reads(node):
            readers.setdefault(value, []).append(node)
    return readers
