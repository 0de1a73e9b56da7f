"""Paddle ops to core ops. Every difference between formats and releases ends here."""

import importlib
import math
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdrt.compiled.assumptions import Assumptions, InputForm
from pdrt.errors import InputError, ModelFormatError, UnsupportedError
from pdrt.formats import Program
from pdrt.graph import Graph, Value, dims
from pdrt.lowering.context import BOUNDARY_OPS, Context
from pdrt.lowering.lod.bindings import Binding
from pdrt.lowering.op import Op
from pdrt.lowering.registry import Lowering, lowers
from pdrt.lowering.state import changed_weights, with_stored_sizes
from pdrt.ops import Type
from pdrt.ops.builder import Builder
from pdrt.ops.guessing import Guesser

for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_family.name)

__all__ = ["Builder", "Lowered", "Lowering", "Op", "lower", "lowers"]

MAX_FOLDED, MAX_FOLDED_PER_WEIGHT = 1 << 25, 64
"""Elements that folding may make in all: a fixed number, and some more for each element of the weights."""


class Lowered(NamedTuple):
    """A core graph. Its inputs are the model's tensors, the LoD levels of each, and the state; likewise its outputs."""

    graph: Graph
    assumptions: Assumptions
    """Those that were given, with all that lowering added."""
    output_lod_levels: tuple[int, ...]
    written: Mapping[Any, Any]
    """The core value, or list of them, that each value of the program became."""


def lower(
    program: Program, assumptions: Assumptions | None = None, custom: Mapping[str, Lowering] | None = None
) -> Lowered:
    """Every size of every input becomes a symbol."""
    assumptions = assumptions or Assumptions()
    while True:  # Only lowering tells which of the weights that an op names as outputs it really changes.
        lowered, state = _lower(program, assumptions, custom or {})
        if state == assumptions.state:
            return lowered
        assumptions = assumptions._replace(state=state, forms=None)


def _lower(
    program: Program, assumptions: Assumptions, custom: Mapping[str, Lowering]
) -> tuple[Lowered, tuple[str, ...]]:
    graph = Graph()
    b = Builder(graph)
    b.guesser = Guesser(graph, assumptions)
    elements = sum(math.prod(dims.all_known(weight.shape)) for weight in program.weights.values())
    b.foldable = MAX_FOLDED + MAX_FOLDED_PER_WEIGHT * elements
    context = Context(program, b, custom)
    _refuse_unknown_ops(context)
    state = [program.weights[name] for name in assumptions.state]
    forms = assumptions.forms or tuple(InputForm(v.dtype, v.rank, v.lod_level) for v in (*program.graph.inputs, *state))
    _add_inputs(context, state, forms)
    with np.errstate(all="ignore"):
        context.lower_nodes(program.graph, afterwards=context.flow.variables(state))
    try:
        results = [context.read(declared) for declared in program.graph.outputs]
    except InputError as error:
        raise ModelFormatError(f"{program.label}: an output is missing: {error}. Export the model again.") from error
    finals = [context.read(weight) for weight in state]
    for name, result in zip((*program.output_names, *assumptions.state), results + finals):
        if getattr(result.value, "kind", None) != "tensor":
            raise UnsupportedError(f"{program.label}: the output {name!r} is not a tensor. Export it as one.")
    graph.outputs = [result.value for result in results] + [level for result in results for level in result.lod]
    graph.outputs += [final.value for final in finals]
    b.guesser.hoist_guards()
    made = assumptions._replace(forms=forms, answers=tuple(b.guesser.answers.items()))
    lowered = Lowered(graph, made, tuple(len(result.lod) for result in results), context.written)
    return lowered, tuple(sorted({*assumptions.state, *changed_weights(context)}))


def _add_inputs(context: Context, state: Sequence[Value], forms: Sequence[InputForm]) -> None:
    program, b = context.program, context.builder
    tensors, offsets = [], list[Value]()
    names = *program.input_names, *(weight.name for weight in state)
    for name, declared, form in zip(names, (*program.graph.inputs, *state), forms):
        sizes = dims.all_known(declared.shape) if declared.rank == form.rank else ()
        hints = [size if size > 0 else None for size in sizes]
        tensors.append(b.new_value(Type(form.dtype, (None,) * form.rank), name, hints))
        lod = tuple(b.new_value(Type(np.int64, (None,)), f"{name}.lod{level}") for level in range(form.lod_levels))
        context.write(declared, Binding(tensors[-1], lod))
        offsets += lod
    count = len(program.input_names)
    b.graph.inputs += tensors[:count] + offsets + tensors[count:]
    for weight, value in zip(state, tensors[count:]):
        context.write(weight, Binding(with_stored_sizes(b, value)))


def _refuse_unknown_ops(context: Context) -> None:
    nodes = (node for node in context.program.graph.walk() if node.op not in BOUNDARY_OPS)
    unknown = Counter(node.op for node in nodes if context.lowering_of(node) is None)
    if unknown:
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(unknown.items()))
        raise UnsupportedError(
            f"{context.program.label} uses ops that pdrt does not support: {listed}. "
            "Export the model for inference without them, or add them with a plugin."
        )
