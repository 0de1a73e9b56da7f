"""Running extremes, modes and histograms."""

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering.formulas import as_float, truncating_divide
from pdrt.lowering.helpers import flat, positions, scalar_of_era, with_rank
from pdrt.lowering.op import Op
from pdrt.lowering.ops.tensor.indexing import along_axis, put
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced


def _latest(b: Builder, marked: Value, axis: int) -> Value:
    """For each position on `axis`, the last one up to it that is `marked`, or 0."""
    return b.scan(b.where(marked, positions(b, marked.shape, axis), 0), kind="maximum", axis=axis)


@lowers("cummax", "cummin", "cummax(x) -> out, indices", "cummin(x) -> out, indices")
def _running_extreme(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("x")
    rows, axis = with_rank(b, x, 1), op.axis(x.rank, default=-1)
    extremes = b.scan(rows, kind="maximum" if op.name == "cummax" else "minimum", axis=axis)
    indices = _latest(b, b.logical_or(b.equal(rows, extremes), b.not_equal(rows, rows)), axis)
    indices = b.cast(indices, dtype=op.dtype(default=np.int64))
    return {"out": b.reshape(extremes, shape=x.shape), "indices": b.reshape(indices, shape=x.shape)}


@lowers("logcumsumexp", "logcumsumexp(X)")
def _running_logsumexp(b: Builder, op: Op) -> Value:
    x = as_float(b, op.input("X"))
    x = flat(b, x) if op.flag("flatten", default=False) else x
    rows, axis = with_rank(b, x, 1), op.axis(x.rank, default=-1)
    size = rows.shape[axis]
    direction = {"start": size - 1, "step": -1} if op.flag("reverse", default=False) else {"start": 0}
    totals = b.scan(b.slice(rows, axis=axis, count=size, **direction), kind="logaddexp", axis=axis)
    if op.flag("exclusive", default=False):
        totals = b.pad(totals, pads=replaced(((0, 0),) * rows.rank, axis, (1, 0)), fill=float(np.finfo(x.dtype).min))
    return b.reshape(b.slice(totals, axis=axis, count=size, **direction), shape=x.shape)


@lowers("mode", "mode(X) -> Out, Indices")
def _mode(b: Builder, op: Op) -> dict[str, Value]:
    """The least of the most frequent values, and where it last occurs."""
    x = op.input("X")
    rows, axis = with_rank(b, x, 1), op.axis(x.rank, default=-1)
    ordered, indices = b.top_k(rows, axis=axis, count=rows.shape[axis], descending=False)
    places = positions(b, rows.shape, axis)
    starts = b.not_equal(ordered, b.take(ordered, flat(b, b.maximum(b.sub(places, 1), 0)), axis=axis))
    end = b.arg_reduce(b.sub(places, _latest(b, starts, axis)), kind="max", axis=axis)
    shape = end.shape if x.rank and op.flag("keepdim", default=False) else replaced(end.shape, axis)
    return {
        slot: scalar_of_era(b, op, b.reshape(b.take_nd(each, *along_axis(b, end, axis)), shape=shape), slot)
        for slot, each in (("Out", ordered), ("Indices", indices))
    }


@lowers("histogram", "histogram(X, Weight)")
def _histogram(b: Builder, op: Op) -> Value:
    x, weights, bins = flat(b, op.input("X")), op.optional("Weight"), op.integer("bins", default=100, least=1)
    limits = op.number("min", default=0), op.number("max", default=0)
    if not limits[0] <= limits[1]:
        raise InputError(f"min and max, {limits}, are not a range")
    low, high = (b.scalar(limit, x.dtype) for limit in limits)
    if limits[0] == limits[1]:
        low, high = (b.reduce(x, kind=kind, axes=(0,)) for kind in ("min", "max"))
    margin = b.cast(b.equal(low, high), dtype=x.dtype)
    low, high = b.sub(low, margin), b.add(high, margin)
    inside = b.logical_and(b.greater_equal(x, low), b.less_equal(x, high))
    places = truncating_divide(b, b.mul(b.sub(x, low), bins), b.sub(high, low))
    places = b.cast(b.where(inside, b.minimum(places, bins - 1), bins), dtype=np.dtype(np.int64))
    density = op.flag("density", default=False)
    dtype = np.dtype(np.float32 if weights or density else np.int64)
    counts = put(
        b, b.full((bins + 1,), 0, dtype), [places], b.cast(flat(b, weights), dtype=dtype) if weights else 1, "add"
    )
    counts = b.slice(counts, axis=0, start=0, count=bins)
    if not density:
        return counts
    width = b.div(b.cast(b.sub(high, low), dtype=dtype), bins)
    return b.div(counts, b.mul(b.reduce(counts, kind="sum", axes=(0,)), width))
