"""A compiled model. It is all data: no graph, and no function but by name.

A run keeps its values and sizes in a frame, which is a list. A slot is an index into it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdrt.compiled.assumptions import Assumptions, Question
from pdrt.graph.size_program import SizeProgram


class Targets(NamedTuple):
    """Where results go, and the symbols that they define."""

    slots: tuple[int, ...]
    sizes: tuple[tuple[int, int, int], ...]
    """The slot of a symbol, the slot of a result, and the axis whose size it is."""
    elements: tuple[tuple[int, int, int], ...]
    """Likewise, for the index of an element."""


class Kernel(NamedTuple):
    """One core op. Its step's sizes are the values of its `varying` attributes."""

    op: str
    attrs: dict[str, Any]
    varying: tuple[str, ...]
    on_host: bool
    gives_tensor: bool
    override: Any = None
    """The backend's own function, if it gave one for this node. Only one with an importable name can be saved."""


class Segment(NamedTuple):
    """Several nodes that the backend runs in one call. Its step's sizes are the backend's, then the results' shapes."""

    number: int
    """Among the executable's segments."""
    makers: tuple[str, ...]
    """The Paddle op behind each of those shapes."""


class Control(NamedTuple):
    op: str
    blocks: tuple[Block, ...]


class Result(NamedTuple):
    """What the backend's own code must give, and the node that it stands for."""

    op: str
    origin: str
    dtype: np.dtype[Any] | None
    """None for a tensor array."""


class Step(NamedTuple):
    work: Kernel | Segment | Control
    origin: str
    inputs: tuple[int, ...]
    targets: Targets
    released: tuple[int, ...]
    """Slots that nothing later reads."""
    timed: tuple[tuple[str, str], ...] = ()
    """For a profile: the op and origin of each node. The step's sizes are then paired with each node's workload."""
    checked: tuple[Result, ...] = ()
    """For a segment or an override. The step's sizes, timed or not, are then paired with the results' shapes."""


class Check(NamedTuple):
    """If it fails, either the inputs are refused, or this variant does not serve them."""

    origin: str
    message: str
    is_guard: bool
    question: Question | None
    """Of a guard that depends on data."""


class Stage(NamedTuple):
    """Steps whose sizes all follow from the symbols in `symbol_slots`."""

    symbol_slots: tuple[int, ...]
    checks: tuple[Check, ...]
    conditions: SizeProgram
    """For each check: whether it holds, and the sizes that its message shows."""
    steps: tuple[Step, ...]
    sizes: SizeProgram


class Block(NamedTuple):
    """A graph or a region."""

    inputs: Targets
    stages: tuple[Stage, ...]
    outputs: tuple[int, ...]


class Constant(NamedTuple):
    slot: int
    array: np.ndarray
    on_host: bool


class Executable(NamedTuple):
    body: Block
    slots: int
    constants: tuple[Constant, ...]
    segments: tuple[Any, ...]
    """As the backend saved them."""
    outputs_on_host: tuple[bool, ...]


class Variant(NamedTuple):
    """Its inputs are the model's, their LoD levels and the state; and its outputs likewise."""

    assumptions: Assumptions
    executable: Executable
    output_lod_levels: tuple[int, ...]
    precision: str


class Port(NamedTuple):
    """An input or output, as the file declares it."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    lod_level: int

    @property
    def rank(self) -> int:
        return len(self.shape)


class Signature(NamedTuple):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dialect: str
    class_counts: tuple[int, ...] = ()
    """With `Settings.best_class`: the last size that the file declares for each of its own outputs."""


class Source(NamedTuple):
    """The model as it was read, from which more variants are compiled whatever becomes of its files."""

    program: np.ndarray
    weights: dict[str, np.ndarray]


class CompiledModel(NamedTuple):
    signature: Signature
    source: Source
    variants: tuple[Variant, ...]
