"""Weights that a program writes, such as a running mean or a streaming cache. The next run reads what this one left."""

from pdrt.graph import Value, dims
from pdrt.lowering.context import Context
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


def changed_weights(context: Context) -> set[str]:
    """Those that lowering gave a new value, and whose old value a run may read."""
    program, flow = context.program, context.flow
    names = {weight.variable: name for name, weight in program.weights.items()}
    changed = {
        variable
        for declared, value in context.written.items()
        if (variable := flow.variable(declared)) in names
        and getattr(value, "constant", None) is not program.weights[names[variable]].constant
    }
    if changed:
        effects = flow.of_graph(program.graph)
        changed &= effects.reads | (flow.variables(program.graph.outputs) - effects.replaces)
    return {names[variable] for variable in changed}


def with_stored_sizes(b: Builder, state: Value) -> Value:
    """Most state keeps the shape that it was saved with, and some ops need to know theirs."""
    stored = ((size, dims.declared(size)) for size in state.shape)
    shape = [number if number and b.guess(equal(size, number)) else size for size, number in stored]
    return b.reshape(state, shape=shape)
