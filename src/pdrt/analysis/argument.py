"""What an analysis is asked to do, and what it leaves behind."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from pdrt import plugins
from pdrt.compiled.assumptions import Answers, Assumptions
from pdrt.errors import StateError
from pdrt.files.locate import StrPath
from pdrt.formats import Program
from pdrt.graph import Graph

if TYPE_CHECKING:
    from pdrt.graph.printers import Printer

STOCK_PIPELINE = "fluid-to-ir-pass"

_SET_BY = {
    "graph": "Analyzer().run(argument) sets it",
    "transformed_program": "Analyzer().run(argument) sets it",
    "origin_program_desc": "Analyzer().run(argument) sets it, unless the model is a PIR program",
    "transformed_program_desc": "graph_to_program_pass sets it",
}


class MissingFieldError(StateError, AttributeError):
    """A result of an Argument was read before anything had set it."""


@dataclass(eq=False, repr=False, kw_only=True)
class Argument:
    """Name the model with `model_dir`, with `program_path` and `params_path`, or with a loaded `program`."""

    model_dir: StrPath | None = None
    program_path: StrPath | None = None
    params_path: StrPath | None = None
    program: Program | None = None
    """The model as it was loaded. No pass changes it."""

    passes: Sequence[str] = (STOCK_PIPELINE,)
    use_gpu: bool = False
    """Whether the graph is for a backend with a device. No GPU is needed to analyse it."""
    use_tensorrt: bool = False
    """Recorded for the passes of plugins; none of pdrt's own reads it."""
    scope: MutableMapping[str, np.ndarray] = field(default_factory=dict)
    """Receives the weights by name, read-only."""
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Sizes of inputs, from which printed shapes are inferred."""

    output_dir: StrPath = "."
    """Where graph_viz_pass writes."""
    debug_dir: StrPath | None = None
    """If set, it receives a numbered DOT file of the original, and one after each pass that changed something."""
    printer: Printer | None = None
    """If set, it prints the graph to `stream` when it is built, and after each pass that changed something."""
    stream: TextIO | None = None
    """Standard output by default."""

    options: plugins.Options = field(default_factory=plugins.Options)
    backend: plugins.Backend | None = None
    """What passes ask about kernels. The first that needs one opens it from `options`."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    """What the core graph may be built on. lower_pass adds what it assumed."""
    known_answers: Answers = ()
    """All that were given. Lowering leaves in `assumptions` only those that it asked for."""

    origin_program_desc: Any = field(init=False)
    transformed_program: Program = field(init=False)
    """The copy of `program` that program passes change."""
    transformed_program_desc: Any = field(init=False)
    graph: Graph = field(init=False)
    """The graph of `transformed_program`, or the core graph once lower_pass has run."""
    output_lod_levels: tuple[int, ...] = field(init=False, default=())
    passes_run: list[str] = field(init=False, default_factory=list)

    @property
    def is_lowered(self) -> bool:
        return self.graph is not self.transformed_program.graph

    if not TYPE_CHECKING:  # It would hide every misspelt field from the type checker.

        def __getattr__(self, name):
            if name == "is_lowered":
                name = "graph"
            if name in _SET_BY:
                raise MissingFieldError(f"Argument.{name} is not set: {_SET_BY[name]}.")
            raise AttributeError(f"Argument has no field {name!r}")
