"""Gives sizes that the checks prove equal one spelling, so that backends can see that two tensors line up."""

from pdrt.compiled.size_functions import are_equal
from pdrt.graph import Graph
from pdrt.graph.dims import Call, Dim, Size, atom_of, symbols_in, with_factors


def unify_sizes(graph: Graph) -> bool:
    """Only for sizes that follow from the inputs' shapes, since their checks run before any kernel does."""
    inputs, spelling = set(graph.inputs), dict[Size, Size]()

    def chosen(size: Size) -> Size:
        while size in spelling:
            size = spelling[size]
        respelt = with_factors(size, lambda factor: spelling.get(factor, factor)) if isinstance(size, Dim) else size
        return size if respelt == 1 else respelt

    for node in graph.nodes:
        test = atom_of(node.attrs["holds"]) if node.op == "check" else None
        if not isinstance(test, Call) or test.function is not are_equal:
            continue
        if all(symbol.source in inputs for symbol in symbols_in(test.arguments)):
            a, b = (each if isinstance(each, tuple) else (each,) for each in test.arguments)
            for pair in zip(a, b):
                kept, dropped = sorted(map(chosen, pair), key=lambda size: (isinstance(size, Dim), bool(atom_of(size))))
                # A literal 1 would turn an axis into a broadcast that the fused nodes were not built for.
                if isinstance(dropped, Dim) and kept not in (dropped, 1, *spelling):
                    spelling[dropped] = kept
    changed = False
    for value in (value for node in graph.walk() for value in node.outputs) if spelling else ():
        shape = tuple(map(chosen, value.shape))
        value.shape, changed = shape, changed or shape != value.shape
    return changed
