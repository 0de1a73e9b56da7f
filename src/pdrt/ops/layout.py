"""Ops that create or move elements without computing on them."""

import math
from typing import Any, TypeVar

import numpy as np

from pdrt.compiled.size_functions import are_amounts, is_shape, span_fits, stretches
from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, Size, apply, is_static
from pdrt.ops.operands import INDEX, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require, require_same_dtype

Pads = tuple[tuple[Size, Size], ...]
"""Elements before and after, for each axis."""
IntPads = tuple[tuple[int, int], ...]
"""`Pads` as a kernel meets them."""
S = TypeVar("S")


def replaced(shape: tuple[S, ...], axis: int, *sizes: S) -> tuple[S, ...]:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def check_axis(x: Value, axis: int) -> None:
    if not 0 <= axis < x.rank:
        raise InputError(f"a tensor of rank {x.rank} has no axis {axis}")


def require_sizes(shape: Shape, *known: Size) -> None:
    """No size is negative, and together they can be addressed. Those in `known` are sizes of tensors already."""
    require(apply(is_shape, *(size for size in shape if size not in known)), "{} is not a possible shape", shape)


def require_padding(pads: Pads) -> None:
    require(apply(are_amounts, *(side for pair in pads for side in pair)), "padding {} is negative or too large", pads)


def check_allocatable(shape: tuple[int, ...]) -> None:
    """In a kernel: refuse an array that no shape rule has seen, if it is too large to address."""
    if not is_shape(*shape):
        raise InputError(f"it would need a tensor of the impossible shape {list(shape)}")


def _reshape(x: Value, *, shape: Shape) -> Type:
    require_sizes(shape, *x.shape)
    require(equal(math.prod(x.shape), math.prod(shape)), "cannot reshape {} to {}", x.shape, shape)
    return Type(x.dtype, shape)


@op(_reshape)
def reshape(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    """The same elements in row-major order. `shape` is literal: it has no -1, and 0 means empty."""
    return x.reshape(shape)


def _transpose(x: Value, *, order: tuple[int, ...]) -> Type:
    if sorted(order) != list(range(x.rank)):
        raise InputError(f"{list(order)} is not an order of {x.rank} axes")
    return Type(x.dtype, tuple(x.shape[axis] for axis in order))


@op(_transpose)
def transpose(xp: Namespace, x: Array, *, order: tuple[int, ...]) -> Array:
    """Axis i of the result is axis `order[i]` of `x`."""
    return x.transpose(order)


def _broadcast_to(x: Value, *, shape: Shape) -> Type:
    if x.rank not in (0, len(shape)):
        raise InputError(f"cannot broadcast {x.shape} to {shape}")
    require_sizes(shape, *x.shape)
    for size, target in zip(x.shape, shape):
        if size not in (1, target):
            require(apply(stretches, size, target), "cannot broadcast {} to {}", x.shape, shape)
    return Type(x.dtype, shape)


@op(_broadcast_to)
def broadcast_to(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    """`x`, which has rank 0 or the rank of `shape`, repeated along its axes of size 1."""
    return xp.broadcast_to(x, shape)


def _concat(*parts: Value, axis: int) -> Type:
    require_same_dtype(*parts)
    shapes = tuple(part.shape for part in parts)
    if len({len(shape) for shape in shapes}) != 1 or not 0 <= axis < parts[0].rank:
        raise InputError(f"cannot join {shapes} along axis {axis}")
    result = [next(filter(is_static, sizes), sizes[0]) for sizes in zip(*shapes)]
    for shape in shapes:
        agrees = equal(replaced(shape, axis), replaced(tuple(result), axis))
        require(agrees, "cannot join {} along axis {}", shapes, axis)
    return Type(parts[0].dtype, replaced(tuple(result), axis, sum(shape[axis] for shape in shapes)))


@op(_concat)
def concat(xp: Namespace, *parts: Array, axis: int) -> Array:
    """Joins `parts`, which agree in dtype and in all other sizes, along `axis`."""
    return xp.concatenate(parts, axis=axis)


def _slice(x: Value, *, axis: int, start: Size, count: Size, step: Size = 1) -> Type:
    check_axis(x, axis)
    message = "{} elements from index {} in steps of {} do not fit axis {} of {}"
    require(apply(span_fits, x.shape[axis], start, count, step), message, count, start, step, axis, x.shape)
    return Type(x.dtype, replaced(x.shape, axis, count))


@op(_slice)
def slice_(xp: Namespace, x: Array, *, axis: int, start: int, count: int, step: int = 1) -> Array:
    """Exactly `count` elements of `axis` from `start`, `step` apart. `step` may be negative.

    All are in range: nothing is clamped or counted from the end. With a `count` of 0, `start` may be anything.
    """
    stop = start + count * step
    span = slice(start, stop if stop >= 0 else None, step) if count else slice(0)
    return x[(slice(None),) * axis + (span,)]


def _pad(x: Value, *, pads: Pads, mode: str = "constant", fill: float = 0) -> Type:
    require_padding(pads)
    for size, pair in zip(x.shape, pads, strict=True):
        if mode != "constant" and pair != (0, 0):
            require(at_most(1, size), "cannot pad the empty tensor {} from its own elements", x.shape)
    return Type(x.dtype, tuple(size + before + after for size, (before, after) in zip(x.shape, pads)))


@op(_pad)
def pad(xp: Namespace, x: Array, *, pads: IntPads, mode: str = "constant", fill: float = 0) -> Array:
    """As `numpy.pad`. `pads` has (before, after) for every axis, none negative.

    `mode` is constant (`fill`), reflect (without repeating the edge), edge or wrap.
    """
    if not any(before or after for before, after in pads):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, pads))
    check_allocatable(shape)
    if mode == "wrap":  # CuPy's, and NumPy's before 1.25, lose their place in a padding that is wider than the axis
        for axis, (size, (before, after)) in enumerate(zip(x.shape, pads)):
            x = xp.take(x, xp.arange(-before, size + after) % size, axis=axis) if before or after else x
        return x
    if mode != "constant":
        return xp.pad(x, pads, mode=mode)
    padded = xp.full(shape, fill, x.dtype)
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, pads))] = x
    return padded


def _iota(*, count: Size, dtype: Any) -> Type:
    require_sizes((count,))
    if np.dtype(dtype).kind == "b":
        raise InputError("it cannot count in bools")
    return Type(dtype, (count,))


@op(_iota)
def iota(xp: Namespace, *, count: int, dtype: Any) -> Array:
    """The vector 0, 1, ..., `count` - 1 of `dtype`."""
    return xp.arange(count, dtype=dtype)


def _take(x: Value, indices: Value, *, axis: int, from_end: bool = False) -> Type:
    check_axis(x, axis)
    return Type(x.dtype, replaced(x.shape, axis, *indices.shape))


def check_indices(indices: Array, size: int, from_end: bool) -> None:
    """Device arrays wrap around instead of raising, so every kernel that takes indices from data calls this."""
    if not math.prod(indices.shape):
        return
    for index in int(indices.min()), int(indices.max()):
        if not -size * from_end <= index < size:
            raise InputError(out_of_range(index, size, from_end))


def out_of_range(index: int, size: int, from_end: int) -> str:
    return f"index {index} is out of range: it must be from {-size * from_end} to {size - 1}"


@op(_take, takes=(TENSOR, INDEX))
def take(xp: Namespace, x: Array, indices: Array, *, axis: int, from_end: bool = False) -> Array:
    """Gathers along `axis`, which the axes of `indices` replace.

    Refuses an index out of range, and a negative one unless `from_end` counts it from the end.
    """
    check_indices(indices, x.shape[axis], from_end)
    return xp.take(x, indices.astype(np.intp, copy=False), axis=axis)
