"""Ops that depend on the order of elements: sorting, searching and running totals."""

import math
from typing import Any, Literal

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import check_allocatable, replaced, require_sizes
from pdrt.ops.operands import FLOAT, INDEX, REAL
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require, require_same_dtype, same_type


def _sort_keys(xp: Namespace, x: Array) -> Array:
    """Signed integers in the order of `x`, with NaN above all. Their complement is the reverse order."""
    if x.dtype.kind != "f":
        return x.astype(np.int32 if x.dtype.itemsize < 4 or x.dtype == np.int32 else np.int64, copy=False)
    wide = widened(x)
    keys = xp.ascontiguousarray(xp.abs(wide)).view(f"i{wide.dtype.itemsize}")
    return xp.where(wide < 0, -keys, keys)


def _top_k(x: Value, *, axis: int, count: Size, descending: bool) -> list[Type]:
    require_sizes((count,), *x.shape)
    require(at_most(count, x.shape[axis]), "cannot take {} elements from axis {} of {}", count, axis, x.shape)
    shape = replaced(x.shape, axis, count)
    return [Type(x.dtype, shape), Type(np.int64, shape)]


@op(_top_k, takes=(REAL,))
def top_k(xp: Namespace, x: Array, *, axis: int, count: int, descending: bool) -> list[Array]:
    """The first `count` elements along `axis` in sorted order, and their indices.

    Equal elements keep their order, even if `descending`. NaN is above all numbers, and -0 equals 0.
    """
    rows, size = xp.swapaxes(x, axis, -1), x.shape[axis]
    keys = ~_sort_keys(xp, rows) if descending else _sort_keys(xp, rows)
    if keys.dtype == np.int32:  # With its index in the low half, each key is distinct and any quick method is stable.
        packed = (keys.astype(np.int64) << 32) | xp.arange(size, dtype=np.int64)
        if 0 < count < size:
            packed = xp.partition(packed, count - 1, axis=-1)
        indices = xp.sort(packed[..., :count], axis=-1) & 0xFFFFFFFF
    else:
        indices = xp.argsort(keys, axis=-1, kind="stable")[..., :count].astype(np.int64, copy=False)
    return [xp.swapaxes(each, axis, -1) for each in (xp.take_along_axis(rows, indices, axis=-1), indices)]


@op(same_type)
def accumulate(xp: Namespace, x: Array, *, kind: str, axis: int, exclusive: bool, reverse: bool) -> Array:
    """A running total along `axis`, from its end if `reverse`. `kind` is sum or prod.

    `exclusive` leaves each element out of its own total, so the first is 0 or 1.
    """
    rows = widened(xp.swapaxes(x, axis, -1))
    rows = rows[..., ::-1] if reverse else rows
    if exclusive and rows.shape[-1]:
        neutral = xp.full((*rows.shape[:-1], 1), int(kind == "prod"), rows.dtype)
        rows = xp.concatenate((neutral, rows[..., :-1]), axis=-1)
    totals = getattr(xp, "cum" + kind)(rows, axis=-1).astype(x.dtype, copy=False)
    return xp.swapaxes(totals[..., ::-1] if reverse else totals, axis, -1)


@op(same_type, takes=(REAL,), host=True)
def scan(xp: Namespace, x: Array, *, kind: str, axis: int) -> Array:
    """The running maximum, minimum or logaddexp along `axis`, as `kind` says. A NaN stays from where it occurs."""
    return getattr(np, kind).accumulate(widened(x), axis=axis).astype(x.dtype, copy=False)


@op(lambda x: Type(np.int64, (None, x.rank)))
def nonzero(xp: Namespace, x: Array) -> Array:
    """(count, rank): the coordinates of each element that is not zero, in row-major order. NaN is not zero."""
    if not x.ndim:
        return xp.zeros((int(bool(x)), 0), np.int64)
    return xp.stack(xp.nonzero(x), axis=1).astype(np.int64, copy=False)


def _unique(x: Value, *, order: str) -> list[Type]:
    return [Type(np.int64, (None,)), Type(np.int64, x.shape[:1]), Type(np.int64, (None,))]


@op(_unique, host=True)
def unique(xp: Namespace, x: Array, *, order: str) -> list[Array]:
    """Where each distinct slice along axis 0 first occurs, which of them each slice is, and how often each occurs.

    `order` is sorted (lexicographic), first_seen, or runs, where only neighbours count as the same. A NaN equals
    nothing.
    """
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    visit: Any = np.arange(len(rows)) if order == "runs" or not rows.size else np.lexsort(rows.T[::-1])
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[visit[1:]] != rows[visit[:-1]]).any(axis=1)
    first, inverse = visit[starts], np.empty(len(rows), np.int64)
    inverse[visit] = np.cumsum(starts) - 1
    if order == "first_seen":
        first, inverse = np.sort(first), np.argsort(np.argsort(first))[inverse]
    return [each.astype(np.int64, copy=False) for each in (first, inverse, np.bincount(inverse))]


def _search_sorted(edges: Value, values: Value, *, side: str) -> Type:
    require_same_dtype(edges, values)
    return Type(np.int64, values.shape)


@op(_search_sorted, host=True)
def search_sorted(xp: Namespace, edges: Array, values: Array, *, side: Literal["left", "right"]) -> Array:
    """Where each element of (rows, m) `values` belongs in the same row of the ascending (rows, n) `edges`.

    `side` is left, for the place before equal edges, or right. NaN is above all numbers.
    """
    places = [np.searchsorted(row, wanted, side) for row, wanted in zip(edges, values)]
    return np.array(places, np.int64).reshape(values.shape)


def _bincount(x: Value, weights: Value | None, *, least: Size) -> Type:
    require(x.rank == 1 and equal(x.shape, (weights or x).shape), "it takes vectors of one length, not {}", x.shape)
    return Type(np.int64 if weights is None else weights.dtype, (None,))


@op(_bincount, takes=(INDEX, FLOAT), host=True)
def bincount(xp: Namespace, x: Array, weights: Array | None, *, least: int) -> Array:
    """How often each whole number occurs in the vector `x` (int64), or its total weight in the dtype of `weights`.

    There are max(x) + 1 bins, and at least `least`. Refuses negative numbers.
    """
    if x.min(initial=least) < 0:
        raise InputError("it cannot count negative numbers")
    check_allocatable((max(int(x.max(initial=0)), least),))
    return np.bincount(x, weights, least).astype(np.int64 if weights is None else weights.dtype)
