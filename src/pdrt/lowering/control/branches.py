"""Builds an `if` node from two ways of changing a program's variables, which need not agree in their types."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pdrt.errors import UnsupportedError
from pdrt.graph import Graph, Node, Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering.helpers import with_rank
from pdrt.lowering.lod.bindings import Binding, with_levels
from pdrt.lowering.op import InvalidOpError, Op
from pdrt.ops.arrays import EMPTY, VARIES, common_type, outline
from pdrt.ops.builder import Builder
from pdrt.ops.registry import Type

Action = Callable[[], object]
"""Lowers something, and so changes the context's variables."""


class _Arm(NamedTuple):
    graph: Graph
    held: dict[str, Binding | None] | None
    """What the needed variables hold at its end. None if it ends in an error."""
    error: str = ""


@contextmanager
def extending(b: Builder, region: Graph) -> Iterator[None]:
    with b.region() as more:
        yield
    region.nodes += more.nodes


def is_vacant(op: Op, held: Binding | None) -> bool:
    """Whether a variable is unset, stands for an undefined one, or is an array with no type yet."""
    if held and not isinstance(held.value, Value):
        raise UnsupportedError("a vector of tensors cannot leave a branch or a loop")
    return held is None or held.value in op.context.placeholders or outline(held.value) == EMPTY


def blank(b: Builder, like: Type, levels: int) -> Binding:
    """Stands in for a variable on a path that does not set it. `like` is an outline."""
    if like.kind == "array":
        return Binding(b.array_of(), tuple(b.array_of() for _ in range(levels)))
    shape = [0 if size is None or size == VARIES else size for size in like.shape]
    return with_levels(b, Binding(b.full(shape, 0, like.dtype)), levels)


def shared_levels(kind: str, *counts: int) -> int:
    """An array cannot gain a LoD level for elements that it already has."""
    return min(counts) if kind == "array" else max(counts)


def branch(op: Op, condition: Value, actions: Sequence[Action], needed: Iterable[str]) -> None:
    """Run the first action if `condition` holds, else the second. Only the `needed` variables outlive them."""
    b, names = op.context.builder, sorted(needed)
    flag = b.scalar(condition, np.bool_)
    if flag.constant is not None:
        actions[0 if flag.constant else 1]()
        return
    arms = [_arm(op, condition, truth, action, names) for truth, action in zip((True, False), actions)]
    if arms[0].error and arms[1].error:
        raise InvalidOpError(op.context.program.label, arms[0].error)
    op.context.resume(op.node)
    if all(arm.held for arm in arms) and any(_ranks_clash(op, arms, name) for name in names):
        arms = _one_arm(b, flag, arms)
    outputs: list[Value] = []
    for name in names:
        if held := _merged(op, arms, name, outputs):
            op.context.variables[name] = held
        else:
            op.context.variables.pop(name, None)
    b.append(Node("if", [flag], outputs, regions=[arm.graph for arm in arms]))


def _arm(op: Op, condition: Value, truth: bool, action: Action, names: list[str]) -> _Arm:
    context, b = op.context, op.context.builder
    with context.scope(), b.region() as graph:
        _assume(op, condition, truth)
        try:
            action()
        except InvalidOpError as error:  # It may be written for shapes or states with which it is never taken.
            b.fail(error.problem)
            return _Arm(graph, None, error.problem)
        return _Arm(graph, {name: context.held(name) for name in names})


def _assume(op: Op, condition: Value, truth: bool) -> None:
    """Inside an arm the condition is a constant, which folds the legacy ops that test it again."""
    known = {condition: truth} if condition.dtype == np.bool_ else {}
    if condition.producer and condition.producer.op == "logical_not" and condition.producer.operands[0].dtype == bool:
        known[condition.producer.operands[0]] = not truth
    for name, held in op.context.variables.items():
        if isinstance(held.value, Value) and held.value in known:
            constant = op.context.builder.constant(np.full((1,) * held.value.rank, known[held.value]))
            op.context.variables[name] = Binding(constant)


def _set_in(op: Op, arms: Sequence[_Arm], name: str) -> list[Binding | None]:
    found = [arm.held and arm.held[name] for arm in arms]
    return [held if held and not is_vacant(op, held) else None for held in found]


def _ranks_clash(op: Op, arms: Sequence[_Arm], name: str) -> bool:
    """Scalars of rank 0 and 1 do not clash: exports mix them freely."""
    values = [held.value for held in _set_in(op, arms, name) if held and held.value.kind == "tensor"]
    scalars = all(dims.declared(math.prod(value.shape)) == 1 for value in values)
    return len({value.rank for value in values}) > 1 and not scalars


def _one_arm(b: Builder, flag: Value, arms: Sequence[_Arm]) -> list[_Arm]:
    """No one graph serves both arms, so build on one. A run that enters the other gets another variant."""
    (size,) = b.sizes_of(flag)
    before = len(b.graph.nodes)
    truth = b.decide(size, True)
    # The check runs in the other arm as well, since its blanks must not reach what follows.
    other = Graph(nodes=[dataclasses.replace(check) for check in b.graph.nodes[before:]])
    return [arms[0], _Arm(other, None)] if truth else [_Arm(other, None), arms[1]]


def _merged(op: Op, arms: Sequence[_Arm], name: str, outputs: list[Value]) -> Binding | None:
    """What `name` holds afterwards. Whatever differs between the arms is added to their outputs and to `outputs`."""
    b, found = op.context.builder, _set_in(op, arms, name)
    present = [held for held in found if held]
    if not present:
        unset = (arm.held[name] for arm in arms if arm.held)
        return next((held for held in unset if held and held.value.constant is not None), None)
    first = present[0].value
    levels = shared_levels(first.kind, *(len(held.lod) for held in present))
    dtype, rank = _shared_dtype([held.value for held in present]), max(held.value.rank for held in present)
    sides = []
    for arm, held in zip(arms, found):
        with extending(b, arm.graph):
            if held and first.kind == "tensor":
                held = Binding(b.cast(with_rank(b, held.value, rank), dtype=dtype), held.lod)
            sides.append(with_levels(b, held, levels) if held else blank(b, outline(first), levels))
    parts = []
    for pair in zip(*(side.parts for side in sides)):
        if pair[0] is not pair[1]:
            outputs.append(_either(b, *pair))
            for arm, value in zip(arms, pair):
                arm.graph.outputs.append(value)
        parts.append(pair[0] if pair[0] is pair[1] else outputs[-1])
    return Binding(parts[0], tuple(parts[1:]))


def _shared_dtype(values: Sequence[Value]) -> np.dtype[np.generic]:
    """A Python number in one arm takes the dtype of the tensor in the other, if it fits. Otherwise the wider wins."""
    for value, other in zip(values, values[::-1]):
        if other.constant is not None and value.constant is None:
            with np.errstate(all="ignore"):
                if np.allclose(other.constant.astype(value.dtype), other.constant, rtol=1e-6, atol=0):
                    return value.dtype
    return max((value.dtype for value in values), key=lambda dtype: ("buifc".find(dtype.kind), dtype.itemsize))


def _either(b: Builder, first: Value, second: Value) -> Value:
    if first.kind != second.kind:
        raise UnsupportedError("a variable is a tensor in one branch and a tensor array in the other")
    if first.kind == "array":
        return b.new_value(common_type(outline(first), outline(second)))
    pairs: list[tuple[Size, Size]] = list(zip(first.shape, second.shape))
    hints = [dims.declared(one) if dims.declared(one) == dims.declared(other) else None for one, other in pairs]
    return b.new_value(Type(first.dtype, tuple(one if one == other else None for one, other in pairs)), hints=hints)
