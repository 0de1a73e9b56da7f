"""Compiles one variant of a program for a backend."""

import os

from pdrt import analysis
from pdrt.compiled.assumptions import Assumptions
from pdrt.compiled.records import Variant
from pdrt.compiler.adapters import adapted
from pdrt.compiler.assembler import assemble
from pdrt.formats import Program
from pdrt.plugins import Backend
from pdrt.settings import Settings


def compile_variant(program: Program, assumptions: Assumptions, backend: Backend, settings: Settings) -> Variant:
    argument = analysis.Argument(
        program=adapted(program, settings),
        passes=analysis.predictor_pipeline(_optional_passes(backend, settings)),
        use_gpu=not backend.on_host,
        options=settings.options,
        backend=backend,
        assumptions=assumptions,
        debug_dir=settings.debug_dir,
    )
    analysis.Analyzer(verify=os.environ.get("PDRT_VERIFY_PASSES") == "1").run(argument)
    with backend.new_session():
        executable = assemble(argument.graph, backend, timed=settings.profile is not None)
    return Variant(argument.assumptions, executable, argument.output_lod_levels, backend.precision_of(argument.graph))


def _optional_passes(backend: Backend, settings: Settings) -> list[str]:
    if not settings.optimizes:
        return []
    passes = backend.passes(analysis.default_passes())
    if settings.passes is not None:
        passes = _with_changes_of_backend(list(settings.passes), passes)
    return [name for name in passes if name not in settings.skipped_passes]


def _with_changes_of_backend(chosen: list[str], of_backend: list[str]) -> list[str]:
    """A user's list, less what the backend takes out of the default one, and with what it adds in the same places."""
    default = analysis.default_passes()
    passes = [name for name in chosen if name in of_backend or name not in default]
    for index, name in enumerate(of_backend):
        if name not in default and name not in passes:
            following = (passes.index(each) for each in of_backend[index:] if each in passes)
            passes.insert(next(following, len(passes)), name)
    return passes
