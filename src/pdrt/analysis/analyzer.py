"""Loads a model, builds its graph, and runs passes on it."""

import io
import sys

from pdrt.analysis.argument import Argument
from pdrt.analysis.builtin_passes import PASSES, expand, with_plugin_passes
from pdrt.analysis.registry import Pass, PassRegistry
from pdrt.analysis.shapes import check_input_shapes
from pdrt.analysis.views import view, write_dot
from pdrt.errors import ArgumentTypeError, ConfigError, StateError
from pdrt.formats import Program, load_program
from pdrt.graph.printers import GraphView, TextPrinter
from pdrt.graph.verify import verify
from pdrt.ops.verify import verify_types
from pdrt.plugins.pass_names import LOWER_PASS


class Analyzer:
    def __init__(self, registry: PassRegistry = PASSES, verify: bool = False) -> None:
        """With `verify`, the graph is checked after each pass, which finds the pass that broke it."""
        self.registry, self.verify = registry, verify

    def run(self, argument: Argument) -> None:
        """Run `argument.passes` in order, starting from the model as it was loaded."""
        passes = self._resolve(argument)
        _start(argument)
        watcher = _Watcher(argument)
        watcher.observe(changed=True)
        for each in passes:
            changed = each.function(argument)
            argument.passes_run.append(each.name)
            if self.verify:
                _verify_after(each.name, argument)
            watcher.observe(changed)

    def _resolve(self, argument: Argument) -> list[Pass]:
        if isinstance(argument.passes, str) or argument.passes is None:
            raise ArgumentTypeError(f"Argument.passes must be a list of names, not {argument.passes!r}.")
        known = with_plugin_passes(self.registry)
        passes = [known[name] for name in expand(list(argument.passes))]
        stage = "program"
        for each in passes:
            if each.stage not in (stage, "any"):
                order = "before" if each.stage == "program" else "after"
                raise ConfigError(f"{each.name} works on the {each.stage} graph, so it must come {order} {LOWER_PASS}.")
            if each.name == LOWER_PASS:
                stage = "core"
        return passes


def _start(argument: Argument) -> None:
    program = argument.program = _load(argument)
    if program.dialect == "legacy":
        argument.origin_program_desc = program.source
    argument.scope.update({name: v.constant for name, v in program.weights.items() if v.constant is not None})
    argument.transformed_program = program.copy()
    argument.graph = argument.transformed_program.graph
    argument.passes_run = []
    check_input_shapes(argument)


def _load(argument: Argument) -> Program:
    if argument.model_dir and argument.program_path:
        raise ConfigError("Argument.model_dir and Argument.program_path are both set. Name the model with one.")
    if path := argument.model_dir or argument.program_path:
        return load_program(path, argument.params_path)
    if argument.program is not None:
        return argument.program
    if argument.params_path:
        raise ConfigError("Argument.program_path is not set. It must name the program that params_path belongs to.")
    raise ConfigError("The Argument names no model. Set model_dir, or program_path and params_path.")


def _verify_after(name: str, argument: Argument) -> None:
    try:
        verify(argument.graph)
        if argument.is_lowered:
            verify_types(argument.graph)
    except StateError as error:
        raise StateError(f"{name} left a broken graph: {error}.") from error


class _Watcher:
    """Hands each new state of the graph to the argument's debug folder and printer."""

    def __init__(self, argument: Argument) -> None:
        self.argument = argument
        self.states = 0
        self.last_text = ""

    def observe(self, changed: bool | None) -> None:
        argument = self.argument
        if changed is False or (argument.debug_dir is None and argument.printer is None):
            return
        text = io.StringIO()
        TextPrinter().print(GraphView(argument.graph), text)
        if not changed and text.getvalue() == self.last_text:  # The pass did not say, and nothing shows.
            return
        self.last_text = text.getvalue()
        if argument.debug_dir is not None:
            write_dot(argument, argument.debug_dir, self.states)
        if argument.printer is not None:
            argument.printer.print(view(argument), argument.stream or sys.stdout)
        self.states += 1
