"""Ops that read or write the elements that indices address."""

import math

import numpy as np

from pdrt.compiled.size_functions import span_fits
from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, apply
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.layout import check_allocatable, check_indices
from pdrt.ops.linear import Ints
from pdrt.ops.operands import INDEX, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, equal, op, require, require_same_dtype


def _update_slice(x: Value, update: Value, *, starts: Shape, counts: Shape, steps: Shape) -> Type:
    require_same_dtype(x, update)
    for size, *span in zip(x.shape, starts, counts, steps, strict=True):
        if span != [0, size, 1]:
            require(apply(span_fits, size, *span), "a slice of {} at {} does not fit {}", counts, starts, x.shape)
    return Type(x.dtype, x.shape)


@op(_update_slice)
def update_slice(xp: Namespace, x: Array, update: Array, *, starts: Ints, counts: Ints, steps: Ints) -> Array:
    """`x` with `update`, which broadcasts to `counts`, in place of one strided block.

    On each axis the block has `count` elements from `start`, `step` apart, all in range. A step may be negative.
    """
    if not math.prod(counts):
        return x
    stops = (start + count * step for start, count, step in zip(starts, counts, steps))
    result = x.copy()
    result[tuple(map(slice, starts, (stop if stop >= 0 else None for stop in stops), steps))] = update
    return result


def _take_nd(x: Value, *indices: Value) -> Type:
    if not 0 < len(indices) <= x.rank:
        raise InputError(f"{len(indices)} indices do not address a tensor of rank {x.rank}")
    return Type(x.dtype, (*broadcast_shape(*(index.shape for index in indices)), *x.shape[len(indices) :]))


def _rows(x: Array, indices: tuple[Array, ...]) -> tuple[Array, Array]:
    """`x` with its indexed axes as one, and the row of it that each tuple of indices addresses."""
    flat = 0
    for index, size in zip(indices, x.shape):
        check_indices(index, size, from_end=True)
        flat = flat * size + index.astype(np.int64, copy=False) % max(size, 1)
    return x.reshape((math.prod(x.shape[: len(indices)]), *x.shape[len(indices) :])), flat


@op(_take_nd, takes=(TENSOR, INDEX))
def take_nd(xp: Namespace, x: Array, *indices: Array) -> Array:
    """`x[indices]`, with one index tensor for each leading axis. Gives (*their broadcast shape, *the other axes).

    Negative indices count from the end. Refuses one out of range.
    """
    for index, size in zip(indices, x.shape):
        check_indices(index, size, from_end=True)
    return x[indices]


def _put_nd(x: Value, updates: Value, *indices: Value, combine: str) -> Type:
    require_same_dtype(x, updates)
    shape = _take_nd(x, *indices).shape
    require(equal(updates.shape, shape), "updates of shape {} should have shape {}", updates.shape, shape)
    return Type(x.dtype, x.shape)


@op(_put_nd, takes=(TENSOR, TENSOR, INDEX))
@op(_put_nd, "put_nd_on_host", takes=(TENSOR, TENSOR, INDEX), host=True)
def put_nd(xp: Namespace, x: Array, updates: Array, *indices: Array, combine: str) -> Array:
    """`x` with `updates`, shaped like the result of `take_nd`, scattered to `x[indices]`. Indices are as for that op.

    `combine` is assign, with which the last update wins, or a ufunc's name (add, multiply, maximum, minimum), which
    applies every update. `put_nd` only assigns, or adds 32- and 64-bit numbers. `put_nd_on_host` does the rest.
    """
    rows, flat = _rows(x.copy(), indices)
    flat = flat.reshape(-1)
    if not flat.shape[0]:
        return x
    updates = updates.reshape((flat.shape[0], *rows.shape[1:]))
    if combine == "assign":  # neither NumPy nor CuPy says which of several writers wins
        order = xp.argsort(flat, kind="stable")
        ranked = flat[order]
        last = xp.concatenate([order[:-1][ranked[1:] != ranked[:-1]], order[-1:]])
        rows[flat[last]] = updates[last]
    else:
        getattr(xp, combine).at(rows, flat, updates)
    return rows.reshape(x.shape)


@op(lambda counts: Type(np.int64, (None,)), takes=(INDEX,), host=True)
def repeated_positions(xp: Namespace, counts: Array) -> Array:
    """Each position in the vector `counts`, as many times as it says. Refuses a negative count."""
    if counts.min(initial=0) < 0:
        raise InputError(f"it cannot repeat an element {counts.min()} times")
    check_allocatable((sum(counts.tolist()),))
    return np.repeat(np.arange(counts.shape[0], dtype=np.int64), counts)
