"""Lowering for an Argument, and the sizes that follow from its `input_shapes`."""

from collections.abc import Callable

from pdrt import plugins
from pdrt.analysis.argument import Argument
from pdrt.errors import InputError
from pdrt.graph import Graph, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering import Lowered, lower


def lower_argument(argument: Argument) -> Lowered:
    """Lower the program as it stands, and refuse input shapes that it cannot run on."""
    program, assumptions = argument.transformed_program, argument.assumptions
    if argument.input_shapes:
        given = (argument.input_shapes.get(name) for name in program.input_names)
        shapes = tuple(None if each is None else tuple(map(int, each)) for each in given)
        assumptions = assumptions._replace(examples=(shapes,))
    lowered = lower(program, assumptions, plugins.installed().collect("pdrt_lowerings"))
    if resolve := size_resolver(argument, lowered.graph):
        for node in lowered.graph.nodes:
            if node.op == "check" and resolve(node.attrs["holds"]) == 0:
                problem = node.attrs["message"].format(*map(resolve, node.attrs["sizes"]))
                raise InputError(
                    f"{program.label} cannot run on the shapes {dict(argument.input_shapes)}. {node.origin}: {problem}."
                )
    return lowered


def check_input_shapes(argument: Argument) -> None:
    program = argument.transformed_program
    ranks = {name: value.rank for name, value in zip(program.input_names, program.graph.inputs)}
    for name, shape in argument.input_shapes.items():
        if name not in ranks:
            raise InputError(f"{program.label} has no input {name!r}. Its inputs are: {', '.join(map(repr, ranks))}.")
        if len(shape) != ranks[name] or min(shape, default=0) < 0:
            raise InputError(f"The input {name!r} needs {ranks[name]} sizes, none negative, not {list(shape)}.")


def size_resolver(argument: Argument, core: Graph) -> Callable[[Size], Size] | None:
    """A function that puts the argument's input sizes into a size of `core`, or None if it gives none."""
    if not argument.input_shapes:
        return None
    known = {
        size.atom: int(number)
        for name, value in zip(argument.transformed_program.input_names, core.inputs)
        for size, number in zip(value.shape, argument.input_shapes.get(name, ()))
        if isinstance(size, Dim)
    }
    return lambda size: dims.substitute(size, lambda symbol: known.get(symbol, Dim({(symbol,): 1})))
