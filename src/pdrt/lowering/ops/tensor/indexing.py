"""Ops that gather or scatter by a tensor of indices."""

import math
from collections.abc import Sequence

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.formulas import truncating_divide
from pdrt.lowering.helpers import (
    axis_first,
    broadcast_together,
    flat,
    positions,
    scalar_of_era,
    unstacked,
    with_axis,
    with_rank,
    without_axes,
)
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.registry import at_most, equal

_COMBINERS = {
    "assign": "assign", "add": "add", "mean": "add", "mul": "multiply", "multiply": "multiply",
    "amin": "minimum", "amax": "maximum",
}  # fmt: skip


def _as_vector(b: Builder, index: Value) -> Value:
    """An (n, 1) index means the same as an (n) one."""
    return without_axes(b, index, [1]) if index.rank == 2 else index


@lowers("gather", "gather(X, Index, axis)")
def _gather(b: Builder, op: Op) -> Value:
    x, index = op.input("X"), op.input("Index")
    axis = op.axis(x.rank, "Axis", "axis", default=0)
    return b.take(x, _as_vector(b, index), axis=axis, from_end=op.release >= releases.GATHER_COUNTS_FROM_END)


@lowers("index_select", "index_select(X, Index)")
def _index_select(b: Builder, op: Op) -> Value:
    x, index = op.input("X"), flat(b, op.input("Index"))
    return b.take(x, index, axis=op.axis(x.rank, "dim", "axis", default=0), from_end=True)


@lowers("lookup_table", "lookup_table_v2", "lookup_table(W, Ids)", "embedding(Ids, W)")
def _embedding(b: Builder, op: Op) -> Value:
    table, ids, padding = op.input("W"), op.input("Ids"), op.integer("padding_idx", default=-1)
    if op.name == "lookup_table":
        ids = without_axes(b, ids, [ids.rank - 1])
    if ids.dtype.kind != "i":
        ids = b.cast(ids, dtype=np.dtype(np.int64))
    rows = b.take(table, ids, axis=0)
    return rows if padding == -1 else b.where(b.equal(with_axis(b, ids, ids.rank), padding), 0, rows)


@lowers("one_hot", "one_hot_v2", "one_hot(X, depth)")
def _one_hot(b: Builder, op: Op) -> Value:
    x = op.input("X")
    if op.name == "one_hot" and not op.is_pir:
        x = without_axes(b, x, [x.rank - 1])
    classes = b.iota(count=op.size("depth_tensor", "depth"), dtype=x.dtype)
    if not op.flag("allow_out_of_range", default=False):
        x = b.take(classes, x, axis=0)  # the same numbers, checked
    return b.cast(b.equal(with_axis(b, x, x.rank), classes), dtype=op.dtype(default=np.float32))


def _coordinates(b: Builder, index: Value, depth: Size | None = None) -> list[Value]:
    """One tensor for each position on the last axis, whose size is `depth` if that has been decided."""
    count = index.shape[-1] if depth is None else depth
    return unstacked(b, index, count if isinstance(count, int) else b.pin(count), index.rank - 1)


def _index_depth(b: Builder, x: Value, index: Value, picked: Value) -> Size:
    """How many axes an index addresses. Where only a run tells, the rank of what is `picked` gives the likeliest."""
    size = index.shape[-1]
    if dims.declared(size) is not None:
        return size
    b.require(at_most(size, x.rank), "an index of {} coordinates does not fit rank {}", size, x.rank)
    expected = index.rank - 1 + x.rank - picked.rank
    *likelier, last = sorted(range(x.rank + 1), key=lambda depth: abs(depth - expected))
    return next((depth for depth in likelier if b.decide(equal(size, depth), likely=True)), last)


@lowers("gather_nd", "gather_nd(X, Index)")
def _gather_nd(b: Builder, op: Op) -> Value:
    x, index = op.input("X"), op.input("Index", min_rank=1)
    coordinates = _coordinates(b, index, _index_depth(b, x, index, op.declared_outputs["Out"][0]))
    if not coordinates:
        shape = (*index.shape[:-1], *x.shape)
        return b.broadcast_to(with_rank(b, x, len(shape)), shape=shape)
    picked = b.take(x, *coordinates, axis=0, from_end=True) if len(coordinates) == 1 else b.take_nd(x, *coordinates)
    return scalar_of_era(b, op, picked)


def along_axis(b: Builder, index: Value, axis: int) -> list[Value]:
    return [index if each == axis else positions(b, index.shape, each) for each in range(index.rank)]


@lowers("take_along_axis", "take_along_axis(Input, Index) -> Result")
def _take_along_axis(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("Input")
    return {"Result": b.take_nd(x, *along_axis(b, op.input("Index"), op.axis(x.rank, "Axis", "axis")))}


@lowers("index_sample", "index_sample(X, Index)")
def _index_sample(b: Builder, op: Op) -> Value:
    return b.take_nd(op.input("X"), *along_axis(b, op.input("Index"), 1))


@lowers("multiplex", "multiplex(X, Ids)")
def _multiplex(b: Builder, op: Op) -> Value:
    choices = b.concat(*(with_axis(b, x, 0) for x in op.inputs("X", least=1)), axis=0)
    ids = _as_vector(b, op.input("Ids", min_rank=1))
    return b.take_nd(choices, ids, positions(b, ids.shape, 0))


def put(b: Builder, x: Value, indices: Sequence[Value], updates: Value | float, combine: str = "assign") -> Value:
    """`x` with `updates`, which may need broadcasting, at `x[indices]`."""
    shape = (*broadcast_shape(*(index.shape for index in indices)), *x.shape[len(indices) :])
    if not isinstance(updates, Value):
        updates = b.scalar(updates, x.dtype)
    if updates.rank > len(shape):
        updates = without_axes(b, updates, range(updates.rank - len(shape)))
    updates = b.broadcast_to(with_rank(b, updates, len(shape)), shape=shape)
    on_any_device = combine == "assign" or (combine == "add" and x.dtype.kind in "if" and x.dtype.itemsize >= 4)
    return (b.put_nd if on_any_device else b.put_nd_on_host)(x, updates, *indices, combine=combine)


def _corner(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    """Paddle lets updates be larger than their indices, and ignores the excess."""
    for axis, count in enumerate(shape[: x.rank]):
        if x.shape[axis] not in (1, count):
            x = b.slice(x, axis=axis, start=0, count=dims.minimum(count, x.shape[axis]))
    return x


@lowers("scatter", "scatter(X, Ids, Updates)")
def _scatter(b: Builder, op: Op) -> Value:
    x, ids = op.input("X"), _as_vector(b, op.input("Ids"))
    updates = _corner(b, op.input("Updates"), ids.shape)
    if op.flag("overwrite", default=True):
        return put(b, x, [ids], updates)
    return put(b, put(b, x, [ids], 0), [ids], updates, "add")


@lowers("scatter_nd_add", "scatter_nd_add(X, Index, Updates)")
def _scatter_nd_add(b: Builder, op: Op) -> Value:
    x, index, updates = op.input("X"), op.input("Index", min_rank=1), op.input("Updates")
    if coordinates := _coordinates(b, index, _index_depth(b, x, index, updates)):
        return put(b, x, coordinates, updates, "add")
    everything = b.full(index.shape[:-1], 0, np.int64)
    return b.reshape(put(b, with_axis(b, x, 0), [everything], updates, "add"), shape=x.shape)


@lowers("put_along_axis", "put_along_axis(Input, Index, Value) -> Result")
def _put_along_axis(b: Builder, op: Op) -> dict[str, Value]:
    x, index, updates = op.input("Input"), op.input("Index"), op.input("Value")
    how = op.choice("Reduce", "reduce", of=_COMBINERS, default="assign")
    includes_self = op.flag("Include_self", "include_self", default=True)
    indices = along_axis(b, index, op.axis(x.rank, "Axis", "axis"))
    updates = _corner(b, with_rank(b, updates, index.rank), index.shape)
    start: Value = x
    if not includes_self and how != "assign":
        neutral = updates if how in ("amin", "amax") else int(_COMBINERS[how] == "multiply")
        start = put(b, x, indices, neutral)
    result = put(b, start, indices, updates, _COMBINERS[how])
    if how == "mean":
        counts = b.larger(put(b, b.full(x.shape, includes_self, x.dtype), indices, 1, "add"), 1)
        result = b.div(result, counts) if x.dtype.kind == "f" else truncating_divide(b, result, counts)
    return {"Result": result}


@lowers("index_add", "index_add(X, Index, AddValue)")
def _index_add(b: Builder, op: Op) -> Value:
    x = op.input("X")
    axis = op.axis(x.rank, default=0)
    order = axis_first(x.rank, axis)
    result = put(b, b.permute(x, order), [op.input("Index")], b.permute(op.input("AddValue"), order), "add")
    return b.permute(result, np.argsort(order).tolist())


@lowers("index_put", "index_put(x, indices, value) -> out")
def _index_put(b: Builder, op: Op) -> dict[str, Value]:
    x, given, updates = op.input("x"), op.inputs("indices", least=1), op.input("value")
    accumulates = op.flag("accumulate", default=False)
    if len(given) == 1 and given[0].dtype == np.bool_ and math.prod(updates.shape) == 1:
        if given[0].rank > x.rank:
            raise InputError(f"a mask of shape {given[0].shape} does not fit {x.shape}")
        mask = b.reshape(given[0], shape=given[0].shape + (1,) * (x.rank - given[0].rank))
        fill = b.scalar(updates, x.dtype)
        return {"out": b.where(mask, b.add(x, fill) if accumulates else fill, x)}
    indices = []
    for index in given:
        indices += _coordinates(b, b.nonzero(index)) if index.dtype == bool else [index]
    return {"out": put(b, x, broadcast_together(b, indices), updates, "add" if accumulates else "assign")}


@lowers("masked_fill(X, Mask, Value)")
def _masked_fill(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.where(op.input("Mask"), b.cast(op.input("Value"), dtype=x.dtype), x)
