"""Branches and loops, in both formats. Legacy bodies change variables by name; PIR bodies yield values."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Graph, Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering.control.arrays import appended, stacked
from pdrt.lowering.control.branches import branch
from pdrt.lowering.control.flow import CONDITIONAL_BLOCKS, TWO_WAY, Variables, blocks_inputs
from pdrt.lowering.control.loops import Loop
from pdrt.lowering.lod.bindings import Binding
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


def _bodies(op: Op, count: int) -> list[Graph]:
    if len(op.node.regions) != count:
        raise InputError(f"it has {len(op.node.regions)} bodies where {count} are needed")
    return op.node.regions


def _assign(op: Op, targets: Sequence[Value], sources: Sequence[Value]) -> None:
    """All at once, since a loop may swap its variables."""
    if len(targets) != len(sources):
        raise InputError(f"it passes {len(sources)} values where {len(targets)} are taken")
    for target, held in zip(targets, [op.context.read(source) for source in sources]):
        op.context.write(target, held)


def _report(op: Op, results: Sequence[Value]) -> None:
    """Record what the results became, which `branch` and `Loop` bind by name alone."""
    for result in results:
        if op.context.flow.variable(result) in op.needed and (held := op.context.held(result)):
            op.context.write(result, held)


@lowers(TWO_WAY)
def _two_way(b: Builder, op: Op) -> None:
    members = functools.partial(op.context.lower_nodes, op.node.regions[0], op.needed)
    branch(op, op.input("Cond"), [members, members], op.needed)
    _report(op, [value for node in op.node.regions[0].nodes for value in node.outputs])


@lowers(*CONDITIONAL_BLOCKS)
def _conditional_block(b: Builder, op: Op) -> None:
    (body,) = _bodies(op, 1)
    if op.flag("is_scalar_condition", default=False):
        condition = op.input("Cond")
    else:
        tested = filter(None, map(op.context.held, blocks_inputs(op.node)))
        counts: list[Size] = [math.prod(held.value.shape) for held in tested if held.value.kind == "tensor"]
        fewest: Size = functools.reduce(dims.minimum, [1, *counts])
        condition = b.greater(b.scalar(fewest, np.int64), 0)
    branch(op, condition, [lambda: op.context.lower_nodes(body, op.needed), lambda: None], op.needed)
    _report(op, op.node.outputs)


@lowers("select_input", "select_input(Mask, *X)")
def _select_input(b: Builder, op: Op) -> None:
    mask = b.scalar(op.input("Mask"), np.int64)
    choices = [op.context.held(candidate) for candidate in op.declared_inputs["X"]]
    op.context.variables.pop(op.declared_outputs["Out"][0].variable, None)
    _choose(op, mask, choices, -1, len(choices) + 1)


def _choose(op: Op, mask: Value, choices: list[Binding | None], low: int, high: int) -> None:
    """The mask is at least `low` and below `high`, where the two ends stand for everything out of range."""
    b, result, middle = op.context.builder, op.declared_outputs["Out"][0], (low + high) // 2
    if middle > low:
        halves = [functools.partial(_choose, op, mask, choices, *ends) for ends in ((low, middle), (middle, high))]
        branch(op, b.less(mask, middle), halves, [result.variable])
    elif low not in range(len(choices)):
        b.fail(f"its mask picks none of its {len(choices)} inputs")
    elif held := choices[low]:  # Otherwise its block was pruned, or did not run.
        op.context.write(result, held)


@lowers("select_output", "select_output(Mask, X) -> *Out")
def _select_output(b: Builder, op: Op) -> None:
    mask = b.scalar(op.input("Mask"), np.int64)
    for index, result in enumerate(op.declared_outputs["Out"]):
        write = functools.partial(_assign, op, [result], op.declared_inputs["X"])
        branch(op, b.equal(mask, index), [write, lambda: None], [result.variable])


@lowers("if(Cond)")
def _if(b: Builder, op: Op) -> None:
    def arm(region: Graph) -> None:
        op.context.lower_nodes(region, op.needed)
        if region.outputs:
            _assign(op, op.node.outputs, region.outputs)

    then, otherwise = _bodies(op, 2)
    branch(op, op.input("Cond"), [lambda: arm(then), lambda: arm(otherwise)], op.needed)
    _report(op, op.node.outputs)


def _carried_by_name(op: Op) -> Variables:
    """What the body writes, and the next trip or a later op reads. What is unset until then is the body's own."""
    effects, flow = op.context.flow.of_graph(*_bodies(op, 1)), op.context.flow
    arrays = flow.variables(value for value in (*op.node.operands, *op.node.outputs) if value.kind == "array")
    kept = {name for name in effects.reads & effects.writes if name in arrays or op.context.held(name)}
    return (op.needed & effects.writes) | kept


@lowers("while")
def _legacy_while(b: Builder, op: Op) -> None:
    condition, carried = op.declared_inputs["Condition"][0].variable, _carried_by_name(op)
    trip = functools.partial(op.context.lower_nodes, op.node.regions[0], carried | {condition})
    Loop(op, condition, trip, carried, op.needed).lower()
    _report(op, op.node.outputs)


@lowers("while(Cond, *X)")
def _while(b: Builder, op: Op) -> None:
    context, flow, (body,) = op.context, op.context.flow, _bodies(op, 1)
    state = [Value(variable=f"{op.declared_inputs['Cond'][0].variable} of a loop", dtype=np.dtype(bool)), *body.inputs]
    _assign(op, state, op.node.operands)
    read = flow.variables(value for node in body.walk() for value in node.operands)
    writes = flow.of_graph(body).writes
    wanted = {
        value: result for value, result in zip(body.inputs, op.node.outputs) if flow.variable(result) in op.needed
    }
    carried = _carried_by_name(op) | {
        value.variable
        for value, given in zip(body.inputs, body.outputs[1:])
        if (value in wanted or value.variable in read) and (given is not value or value.variable in writes)
    }

    def trip() -> None:
        context.lower_nodes(body, carried)
        _assign(op, state, body.outputs)

    Loop(op, state[0].variable, trip, carried, (op.needed & writes) | flow.variables(wanted)).lower()
    _assign(op, list(wanted.values()), list(wanted))


@lowers("recurrent")
def _recurrent(b: Builder, op: Op) -> dict[str, list[Value]]:
    """Fluid's StaticRNN. Its body has variables of its own with the names of the op's inputs and outputs."""
    context, (body,), inputs = op.context, _bodies(op, 1), op.inputs("inputs", least=1, min_rank=1)
    names = context.program.declarations
    inner = {names[v.variable].name: v for node in body.walk() for v in (*node.operands, *node.outputs)}

    def own(name: str) -> Value:
        if name not in inner:
            raise InputError(f"its body has no variable {name!r}")
        return inner[name]

    traced = [own(names[value.variable].name) for value in op.declared_outputs["outputs"]]
    links = zip(op.texts("ex_states"), op.texts("states"), op.declared_inputs.get("initial_states", ()))
    states = [(inner[old], own(new), first) for old, new, first in links if old in inner]
    step, going, *traces = (f"{op.node.outputs[0].name} {role}" for role in ("step", "going", *range(len(traced))))
    steps, reverse = inputs[0].shape[0], op.flag("reverse", default=False)

    def advance(count: Value) -> None:
        context.variables |= {step: Binding(count), going: Binding(b.less(count, steps))}

    def trip() -> None:
        count = context.variables[step].value
        time = b.sub(steps - 1, count) if reverse else count
        for declared, x in zip(op.declared_inputs["inputs"], inputs):
            if target := inner.get(names[declared.variable].name):
                context.write(target, Binding(b.take(x, time, axis=0)))
        context.lower_nodes(body, context.flow.variables([*traced, *(new for _, new, _ in states)]))
        for trace, value in zip(traces, traced):
            context.variables[trace] = appended(b, context.variables[trace], Binding(context.read(value).value), count)
        _assign(op, [old for old, _, _ in states], [new for _, new, _ in states])
        advance(b.add(count, 1))

    for x in inputs:
        b.require(equal(x.shape[0], steps), "its inputs have {} and {} steps", steps, x.shape[0])
    _assign(op, [old for old, _, _ in states], [first for _, _, first in states])
    context.variables |= {trace: Binding(b.array_of()) for trace in traces}
    advance(b.scalar(0, np.int64))
    Loop(op, going, trip, [step, *traces, *(old.variable for old, _, _ in states)], traces).lower()
    arrays = [context.variables.get(trace, Binding(b.array_of())) for trace in traces]  # unset if every trip fails
    results = [stacked(b, array.value, like, 0, stack=True) for array, like in zip(arrays, traced)]
    results = [b.reshape(x, shape=(steps, *x.shape[1:])) for x in results]
    return {"outputs": [b.slice(x, axis=0, start=steps - 1, count=steps, step=-1) if reverse else x for x in results]}


@lowers("assert", "assert(Cond, Data)")
def _assert(b: Builder, op: Op) -> None:
    (holds,) = b.sizes_of(b.scalar(op.input("Cond"), np.bool_))
    b.require(holds, "an assertion in the model does not hold")
