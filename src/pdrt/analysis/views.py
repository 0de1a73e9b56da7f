"""Show the graph of an Argument: its shapes, its devices, its picture."""

import re
from dataclasses import replace
from pathlib import Path

from pdrt.analysis.argument import Argument
from pdrt.analysis.shapes import lower_argument, size_resolver
from pdrt.errors import ConfigError, ModelFormatError, UnsupportedError
from pdrt.files.locate import StrPath
from pdrt.graph import Graph, Value
from pdrt.graph.printers import GraphView, GraphvizPrinter
from pdrt.graph.printers.view import HOST
from pdrt.passes.core.placement import place
from pdrt.plugins.pass_names import VIZ_PASS


def view(argument: Argument) -> GraphView:
    """The graph as it stands, for a printer. A program that cannot be lowered keeps its declared shapes."""
    plain = _plain_view(argument, argument.graph)
    if argument.is_lowered:
        return replace(plain, resolve=size_resolver(argument, argument.graph))
    try:
        return _program_view(argument)
    except (UnsupportedError, ModelFormatError):
        return replace(plain, title=f"{plain.title} (as declared: pdrt cannot run it)", device=HOST)


def device_of(argument: Argument, variable: str) -> str:
    """The device that holds a variable of the model, such as `x` or `x@1`, or a value of the core graph."""
    if argument.is_lowered and variable in (shown := view(argument)).names.values():
        return shown.device_of(variable)
    return _program_view(argument).device_of(variable)


def stage_name(argument: Argument) -> str:
    """The last pass that could have changed the graph, or "origin"."""
    return next((name for name in reversed(argument.passes_run) if name != VIZ_PASS), "origin")


def dot_file_name(number: int, stage: str) -> str:
    safe = re.sub(r"[^\w.-]", "_", stage)
    return f"{number}_ir_{safe}.dot"


def write_dot(argument: Argument, folder: StrPath, number: int) -> None:
    path, shown = Path(folder) / dot_file_name(number, stage_name(argument)), view(argument)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as stream:
            GraphvizPrinter().print(shown, stream)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another folder.") from error


def _plain_view(argument: Argument, graph: Graph) -> GraphView:
    program, stage = argument.transformed_program, stage_name(argument)
    device = HOST
    if argument.use_gpu:
        kind = "gpu" if argument.options.device == HOST else argument.options.device
        device = f"{kind}:{argument.options.device_id}"
    title = "/".join(Path(program.label).parts[-2:]) + ("" if stage == "origin" else f" after {stage}")
    return GraphView(graph, title, device, program.input_names, program.output_names)


def _program_view(argument: Argument) -> GraphView:
    """Shapes and devices are properties of the core graph, so a program's come from a trial lowering."""
    plain = _plain_view(argument, argument.transformed_program.graph)
    if not argument.use_gpu and not argument.input_shapes:
        return plain
    lowered = lower_argument(argument)
    if argument.use_gpu:
        place(lowered.graph, len(argument.transformed_program.input_names))
    resolve = size_resolver(argument, lowered.graph)
    facts = {}
    for declared, core in lowered.written.items():
        if isinstance(core, list):  # A PIR vector is wherever its elements are.
            facts[declared] = replace(declared, on_host=all(map(_is_on_host, core)))
        elif isinstance(core, Value):
            shown = core if resolve and core.kind == declared.kind else declared
            facts[declared] = replace(shown, on_host=_is_on_host(core))
    return replace(plain, facts=facts, resolve=resolve)


def _is_on_host(core: Value) -> bool:
    # Sizes and other small constants become attributes, and never reach the device.
    return core.on_host or (core.constant is not None and (core.constant.size <= 1 or core.dtype.kind != "f"))
