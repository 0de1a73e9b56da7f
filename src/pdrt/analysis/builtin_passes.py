"""pdrt's own passes, and the pipelines made of them."""

from collections.abc import Callable

from pdrt import fingerprints, plugins
from pdrt.analysis.argument import STOCK_PIPELINE, Argument
from pdrt.analysis.registry import PassFunction, PassRegistry, Stage
from pdrt.analysis.shapes import lower_argument
from pdrt.analysis.views import write_dot
from pdrt.formats import to_program_desc
from pdrt.graph import Graph, Node
from pdrt.passes.core import OPTIMISATIONS
from pdrt.passes.core.attention import fuse_attention
from pdrt.passes.core.fast_sums import allow_fast_sums
from pdrt.passes.core.finite import assume_finite_inputs
from pdrt.passes.core.placement import place
from pdrt.passes.core.precision import LowPrecision, exact_in_int8
from pdrt.passes.core.projections import merge_projections
from pdrt.passes.core.rewriting import remove_dead_nodes
from pdrt.passes.core.squeeze_excite import fuse_squeeze_excite
from pdrt.passes.program import clean, fuse_fc
from pdrt.plugins.pass_names import (
    ATTENTION_PASS,
    CLEAN_PASS,
    DEFAULT_PASSES,
    FC_FUSE_PASS,
    LOW_PRECISION_PASS,
    LOWER_PASS,
    PLACE_PASS,
    PROJECTIONS_PASS,
    SQUEEZE_EXCITE_PASS,
    TO_PROGRAM_PASS,
    VIZ_PASS,
)

PIPELINES = {STOCK_PIPELINE: (VIZ_PASS, CLEAN_PASS, VIZ_PASS, FC_FUSE_PASS, VIZ_PASS)}
"""Names that stand for several passes."""


def _draw(argument: Argument) -> bool:
    write_dot(argument, argument.output_dir, argument.passes_run.count(VIZ_PASS))
    return False


def _to_program(argument: Argument) -> bool:
    argument.transformed_program_desc = to_program_desc(argument.transformed_program)
    return False


def _lower(argument: Argument) -> bool:
    lowered = lower_argument(argument)
    argument.graph, argument.output_lod_levels = lowered.graph, lowered.output_lod_levels
    argument.known_answers, argument.assumptions = argument.assumptions.answers, lowered.assumptions
    remove_dead_nodes(argument.graph)
    return True


def _backend(argument: Argument) -> plugins.Backend:
    if argument.backend is None:
        argument.backend = plugins.installed().open_backend(argument.options)
    return argument.backend


def _lower_precision(argument: Argument) -> bool:
    backend, graph, label = _backend(argument), argument.graph, argument.transformed_program.label
    changed = False
    if argument.options.int8_where_stated and backend.precision != "int8" and (layers := exact_in_int8(graph)):
        are_finite, argument.assumptions = assume_finite_inputs(graph, argument.assumptions, argument.known_answers)
        changed = not are_finite or LowPrecision("int8", backend.cost, only=layers).apply(graph, label)
    if backend.precision not in ("int16", "bfloat16", "int8"):
        return changed
    ops = argument.options.low_precision_ops
    changed |= LowPrecision(backend.precision, backend.cost, ops).apply(graph, label)
    if backend.precision == "int8":  # Beside int8's error, int16's on the other hidden layers is nothing.
        hidden = {node for node in graph.walk() if node.tolerates_fast_sums}
        changed |= LowPrecision("int16", backend.cost, ops, hidden).apply(graph, label)
    return changed


def _allow_fast_sums(argument: Argument) -> bool:
    return allow_fast_sums(argument.graph, in_int8=argument.options.precision == "int8")


def _for_compiler(rewrite: Callable[[Graph, Callable[[Node], bool]], bool]) -> PassFunction:
    def apply(argument: Argument) -> bool:
        compiler = _backend(argument).compiler
        return compiler is not None and rewrite(argument.graph, compiler.accepts)

    return apply


def _place(argument: Argument) -> bool:
    return argument.use_gpu and place(argument.graph, len(argument.transformed_program.input_names))


def _on_graph(rewrite: Callable[[Graph], bool]) -> PassFunction:
    return lambda argument: rewrite(argument.graph)


class _PredictorPasses(PassRegistry):
    def register(self, name: str, function: PassFunction, stage: Stage = "program") -> None:
        super().register(name, function, stage)
        fingerprints.note_added(function)

    def unregister(self, name: str) -> None:
        fingerprints.note_removed(self[name].function)
        super().unregister(name)


PASSES = _PredictorPasses()
"""The registry that predictors use."""
PASSES.register(CLEAN_PASS, lambda argument: clean(argument.transformed_program))
PASSES.register(FC_FUSE_PASS, lambda argument: fuse_fc(argument.transformed_program))
PASSES.register(VIZ_PASS, _draw, "any")
PASSES.register(TO_PROGRAM_PASS, _to_program)
PASSES.register(LOWER_PASS, _lower)
for _name, _rewrite in OPTIMISATIONS.items():
    PASSES.register(_name, _allow_fast_sums if _rewrite is allow_fast_sums else _on_graph(_rewrite), "core")
PASSES.register(LOW_PRECISION_PASS, _lower_precision, "core")
PASSES.register(ATTENTION_PASS, _for_compiler(fuse_attention), "core")
PASSES.register(PROJECTIONS_PASS, _on_graph(merge_projections), "core")
PASSES.register(SQUEEZE_EXCITE_PASS, _for_compiler(fuse_squeeze_excite), "core")
PASSES.register(PLACE_PASS, _place, "core")


register_pass = PASSES.register
"""Add a pass that any Argument, or any Config's pass builder, can then name."""


def with_plugin_passes(registry: PassRegistry) -> PassRegistry:
    """`registry` and the passes of the installed plugins, which work on the core graph."""
    merged = registry.copy()
    for name, function in plugins.installed().collect("pdrt_passes").items():
        merged.register(name, function, "core")
    return merged


def expand(names: list[str]) -> list[str]:
    return [name for each in names for name in PIPELINES.get(each, [each])]


def default_passes() -> list[str]:
    return list(DEFAULT_PASSES)


def predictor_pipeline(optional: list[str]) -> list[str]:
    """`optional`, program passes first, with the two passes that every predictor needs."""
    known = with_plugin_passes(PASSES)
    before: list[str] = []
    after: list[str] = []
    for name in expand(optional):
        if name not in (LOWER_PASS, PLACE_PASS):
            stage = known[name].stage
            (after if stage == "core" or (stage == "any" and after) else before).append(name)
    return [*before, LOWER_PASS, *after, PLACE_PASS]
