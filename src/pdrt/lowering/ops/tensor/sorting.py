"""Sorting, searching and selecting."""

import math

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering.formulas import promoted
from pdrt.lowering.helpers import axis_first, broadcast_together, flat, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced


def _first(b: Builder, op: Op, count: Size | None, descending: bool) -> dict[str, Value]:
    """The first `count` elements in sorted order, or all, with their indices."""
    x = op.input("X")
    axis = op.axis(x.rank, default=-1)
    if not x.rank:
        return {"Out": x, "Indices": b.scalar(0, np.int64)}
    values, indices = b.top_k(x, axis=axis, count=x.shape[axis] if count is None else count, descending=descending)
    return {"Out": values, "Indices": indices}


@lowers("argsort", "argsort(X) -> Out, Indices")
def _argsort(b: Builder, op: Op) -> dict[str, Value]:
    return _first(b, op, None, op.flag("descending", default=False))


@lowers("top_k", "top_k_v2", "topk(X, K) -> Out, Indices")
def _top_k(b: Builder, op: Op) -> dict[str, Value]:
    """With `sorted` false any order is right, so the result is sorted all the same."""
    return _first(b, op, op.size("K", "k", default=1), op.flag("largest", default=True))


@lowers("kthvalue", "kthvalue(X) -> Out, Indices")
def _kth_value(b: Builder, op: Op) -> dict[str, Value]:
    x, k = op.input("X"), op.integer("k", default=1)
    results, axis = _first(b, op, k, descending=False), op.axis(x.rank, default=-1)
    if not x.rank:
        return results
    shape = replaced(x.shape, axis, *[1] * op.flag("keepdim", default=False))
    last = {slot: b.slice(each, axis=axis, start=k - 1, count=1) for slot, each in results.items()}
    return {slot: scalar_of_era(b, op, b.reshape(each, shape=shape), slot) for slot, each in last.items()}


def _unique_results(b: Builder, op: Op, order: str) -> list[Value]:
    """The distinct slices, where each first occurs, which of them each slice is, and how often each occurs."""
    x, axes = op.input("X"), op.integers("axis", default=[])
    if not axes or not x.rank:
        x = flat(b, x)
    axis = op.axes(x.rank, "axis")[0] if axes else 0
    first, inverse, counts = b.unique(b.permute(x, axis_first(x.rank, axis)), order=order)
    dtype = op.dtype(default=np.int64)
    return [b.take(x, first, axis=axis), *(b.cast(each, dtype=dtype) for each in (first, inverse, counts))]


@lowers("unique", "unique_with_counts", "unique(X) -> Out, Indices, Index, Counts")
def _unique(b: Builder, op: Op) -> dict[str, Value]:
    is_sorted = op.flag("is_sorted", default=op.is_pir)
    values, first, inverse, counts = _unique_results(b, op, "sorted" if is_sorted else "first_seen")
    return {"Out": values, "Indices": first, "Index": inverse, "Counts": counts, "Count": counts}


@lowers("unique_consecutive", "unique_consecutive(X) -> Out, Index, Counts")
def _unique_consecutive(b: Builder, op: Op) -> dict[str, Value]:
    values, _, inverse, counts = _unique_results(b, op, "runs")
    return {"Out": values, "Index": inverse, "Counts": counts}


@lowers("where_index", "nonzero(Condition)")
def _nonzero(b: Builder, op: Op) -> Value:
    return b.nonzero(op.input("Condition"))


@lowers("masked_select", "masked_select(X, Mask) -> Y")
def _masked_select(b: Builder, op: Op) -> dict[str, Value]:
    x, mask = (flat(b, each) for each in broadcast_together(b, [op.input("X"), op.input("Mask")]))
    return {"Y": b.take(x, flat(b, b.nonzero(mask)), axis=0)}


@lowers("searchsorted", "searchsorted(SortedSequence, Values)")
def _search_sorted(b: Builder, op: Op) -> Value:
    edges, values = promoted(b, op.input("SortedSequence", min_rank=1), op.input("Values"))
    rows = math.prod(edges.shape[:-1])
    places = b.search_sorted(
        b.reshape(edges, shape=(rows, edges.shape[-1])),
        b.reshape(values, shape=(rows, math.prod(values.shape[edges.rank - 1 :]))),
        side="right" if op.flag("right", default=False) else "left",
    )
    dtype = np.dtype(np.int32 if op.flag("out_int32", default=False) else np.int64)
    return b.cast(b.reshape(places, shape=values.shape), dtype=dtype)


@lowers("bincount", "bincount(X, Weights, minlength)")
def _bincount(b: Builder, op: Op) -> Value:
    weights = op.optional("Weights")
    if weights is not None and weights.dtype != np.float32:
        weights = b.cast(weights, dtype=np.dtype(np.float64))
    return b.bincount(op.input("X"), weights, least=op.size("minlength", default=0))
