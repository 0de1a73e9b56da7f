"""Ops that join, split, repeat and reorder tensors."""

import functools
import itertools
from collections.abc import Sequence

from pdrt.compiled.size_functions import unless_negative, wrapped_shift
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering.control.arrays import reversed_array
from pdrt.lowering.helpers import (
    along,
    broadcast_together,
    flat,
    positions,
    scalar_of_era,
    unstacked,
    with_axis,
    with_rank,
)
from pdrt.lowering.lod.bindings import joined_lod
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import MAX_NODES_PER_OP, Builder
from pdrt.ops.layout import replaced
from pdrt.ops.registry import at_most, equal


def _joined(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else b.concat(*parts, axis=axis)


@lowers("concat", "concat(X, axis)")
def _concat(b: Builder, op: Op) -> Value:
    parts = op.inputs("X", least=1)
    if len({part.rank for part in parts}) > 1:
        parts = [part for part in parts if 0 not in part.shape] or parts
    axis = op.axis(parts[0].rank, "AxisTensor", "axis", default=0)
    if axis == 0:
        lods = [op.lod("X", index) for index in range(len(op.declared_inputs["X"]))]
        alike = len(set(map(len, lods))) == 1
        op.output_lods["Out"] = joined_lod(b, lods) if alike else ()
    return _joined(b, parts, axis)


@lowers("stack", "stack(X) -> Y")
def _stack(b: Builder, op: Op) -> dict[str, Value]:
    parts = op.inputs("X", least=1)
    axis = op.axis(parts[0].rank + 1, default=0)
    return {"Y": _joined(b, [with_axis(b, part, axis) for part in parts], axis)}


@lowers("split", "split(X, sections, axis)", "split_with_num(X, axis)")
def _split(b: Builder, op: Op) -> list[Value]:
    x = op.input("X", min_rank=1)
    axis = op.axis(x.rank, "AxisTensor", "axis", default=0)
    size, counts = x.shape[axis], op.sizes("SectionsTensorList", "sections", default=[])
    if not counts:
        parts = op.integer("num", least=1)
        if parts > MAX_NODES_PER_OP:
            raise InputError(f"num={parts} is above the limit of {MAX_NODES_PER_OP:,}")
        counts = [size // parts] * parts
    elif -1 in counts:
        counts[counts.index(-1)] = size - sum(counts) - 1
    elif not dims.is_static(counts) and not b.guess(at_most(0, functools.reduce(dims.minimum, counts))):
        counts = [dims.apply(unless_negative, count, size - sum(counts) - 1) for count in counts]
    b.require(equal(sum(counts), size), "parts of sizes {} do not make up axis {} of {}", tuple(counts), axis, x.shape)
    starts = itertools.accumulate(counts, initial=0)
    return [b.slice(x, axis=axis, start=start, count=count) for start, count in zip(starts, counts)]


@lowers("unstack", "unbind", "unstack(X) -> Y", "unbind(X)")
def _unstack(b: Builder, op: Op) -> dict[str, list[Value]]:
    x, slot = op.input("X", min_rank=1), "Y" if op.name == "unstack" else "Out"
    axis = op.axis(x.rank, default=0)
    if op.is_pir:
        declared = op.declared_inputs["X"][0]
        in_file = dims.known(declared.shape[axis]) if axis < declared.rank else 0
        count = op.integer("num", default=0) or dims.declared(x.shape[axis]) or in_file
    else:
        count = len(op.declared_outputs[slot])
    b.require(equal(x.shape[axis], count), "axis {} of {} must have size {}", axis, x.shape, count)
    return {slot: [scalar_of_era(b, op, part, slot) for part in unstacked(b, x, count, axis)]}


def _repeated(b: Builder, x: Value, times: Sequence[Size], each: bool = False) -> Value:
    """`x` repeated along every axis: as a whole, or element by element."""
    if all(size == 1 or count == 1 for size, count in zip(x.shape, times, strict=True)):
        return b.broadcast_to(x, shape=[size * count for size, count in zip(x.shape, times)])
    axes: list[tuple[Size, Size]] = []
    for size, count in zip(x.shape, times):
        pair = [(size, size), (1, count)] if each else [(1, count), (size, size)]
        axes += [sizes for sizes in pair if sizes[1] != 1]
    before, after = zip(*axes)
    copies = b.broadcast_to(b.reshape(x, shape=before), shape=after)
    return b.reshape(copies, shape=[size * count for size, count in zip(x.shape, times)])


@lowers("tile", "expand", "tile(X, repeat_times)")
def _tile(b: Builder, op: Op) -> Value:
    twins = ("RepeatTimes", "repeat_times_tensor", "repeat_times", "ExpandTimes", "expand_times_tensor", "expand_times")
    times = op.sizes(*twins)
    x = with_rank(b, op.input("X"), len(times))
    return _repeated(b, x, (1,) * (x.rank - len(times)) + tuple(times))


@lowers("expand_as")
def _tile_as(b: Builder, op: Op) -> Value:
    x = op.input("X")
    shape = op.input("target_tensor", rank=x.rank).shape
    times = [full // size if size != 0 else 0 for size, full in zip(x.shape, shape)]
    return b.reshape(_repeated(b, x, times), shape=shape)


def _expanded_size(b: Builder, size: Size, target: Size) -> Size:
    if target == size or (isinstance(target, Dim) and b.guess(at_most(0, target))):
        return target
    if isinstance(target, Dim):
        return dims.apply(unless_negative, target, size)
    return size if target == -1 else target


def _with_rank_of(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    if x.rank > len(shape):
        raise InputError(f"it cannot expand a tensor of rank {x.rank} to the shape {list(shape)}")
    return with_rank(b, x, len(shape))


@lowers("expand_v2", "expand(X, shape)")
def _expand(b: Builder, op: Op) -> Value:
    shape = op.sizes("Shape", "expand_shapes_tensor", "shape")
    x = _with_rank_of(b, op.input("X"), shape)
    return b.broadcast_to(x, shape=[_expanded_size(b, *sizes) for sizes in zip(x.shape, shape, strict=True)])


@lowers("expand_as_v2", "expand_as(X, Y)")
def _expand_as(b: Builder, op: Op) -> Value:
    like = op.optional("Y", "target_tensor")
    shape = like.shape if like else op.integers("target_shape")
    x = _with_rank_of(b, op.input("X"), shape)
    return b.broadcast_to(x, shape=[size if full == -1 else full for size, full in zip(x.shape, shape, strict=True)])


@lowers("broadcast_tensors", "broadcast_tensors(X)")
def _broadcast_tensors(b: Builder, op: Op) -> list[Value]:
    return broadcast_together(b, op.inputs("X", least=1))


@lowers("meshgrid", "meshgrid(X)")
def _meshgrid(b: Builder, op: Op) -> list[Value]:
    vectors = op.inputs("X", least=1)
    return broadcast_together(b, [along(b, vector, axis, len(vectors)) for axis, vector in enumerate(vectors)])


@lowers("flip", "reverse", "flip(X)", "reverse(X, axis)")
def _flip(b: Builder, op: Op) -> Value:
    x = op.input("X")
    if x.kind != "tensor":
        return reversed_array(b, op)
    for axis in sorted(set(op.axes(x.rank, "axis", "dims"))) if x.rank else ():
        x = b.slice(x, axis=axis, start=x.shape[axis] - 1, count=x.shape[axis], step=-1)
    return x


def _rolled(b: Builder, x: Value, shift: Size, axis: int) -> Value:
    if shift == 0:
        return x
    size = x.shape[axis]
    moved = dims.apply(wrapped_shift, shift, size)
    tail = b.slice(x, axis=axis, start=size - moved, count=moved)
    return b.concat(tail, b.slice(x, axis=axis, start=0, count=size - moved), axis=axis)


@lowers("roll", "roll(X, shifts)")
def _roll(b: Builder, op: Op) -> Value:
    x = op.input("X")
    axes = op.axes(x.rank, "axis", "dims", default=[])
    shifts = op.sizes("ShiftsTensor", "shifts", count=len(axes) or 1)
    if not axes or not x.rank:
        return b.reshape(_rolled(b, flat(b, x), shifts[0], 0), shape=x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        x = _rolled(b, x, shift, axis)
    return x


@lowers("tril_triu", "tril(X)", "triu(X)")
def _triangle(b: Builder, op: Op) -> Value:
    x = op.input("X", min_rank=2)
    keeps = b.less_equal if op.flag("lower", default=op.name == "tril") else b.greater_equal
    rows, columns = positions(b, x.shape, x.rank - 2), positions(b, x.shape, x.rank - 1)
    return b.where(keeps(columns, b.add(rows, op.integer("diagonal", default=0))), x, 0)


@lowers("repeat_interleave", "repeat_interleave(X)", "repeat_interleave_with_tensor_index(X, RepeatsTensor)")
def _repeat_interleave(b: Builder, op: Op) -> Value:
    x, counts = op.input("X", min_rank=1), op.optional("RepeatsTensor")
    axis = op.axis(x.rank, "dim", "axis", default=0)
    if counts is None:
        return _repeated(b, x, replaced((1,) * x.rank, axis, op.integer("Repeats", "repeats")), each=True)
    return b.take(x, b.repeated_positions(b.broadcast_to(counts, shape=[x.shape[axis]])), axis=axis)


@lowers("partial_concat", "partial_sum", "partial_concat(X)", "partial_sum(X)")
def _partial(b: Builder, op: Op) -> Value:
    matrices = op.inputs("X", least=1, rank=2)
    index, count = op.integer("start_index", default=0), op.integer("length", default=-1)
    width = matrices[0].shape[1]
    start = index + width if index < 0 else index
    parts = [b.slice(x, axis=1, start=start, count=width - start if count < 0 else count) for x in matrices]
    return functools.reduce(b.add, parts) if op.name == "partial_sum" else _joined(b, parts, 1)
