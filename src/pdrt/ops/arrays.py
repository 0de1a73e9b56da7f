"""Tensor arrays: immutable tuples of arrays. An array's type is what all its elements have in common."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, Size
from pdrt.ops.layout import replaced
from pdrt.ops.operands import ARRAY, INDEX, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, op, require_same_dtype, same_type
from pdrt.ops.sequences import accumulated, indices

VARIES = -1
"""In an array's shape: a size that is not one number for all elements."""
EMPTY = Type(np.dtype(np.void), (), "array")
"""The type of an array that nothing has been written to."""
MIXED = Type(np.dtype(object), (), "array")
"""The type of an array whose elements differ in rank or dtype."""
MAX_GAP = 1 << 16
"""How far past its end an array may be written."""


def outline(value: Value, kind: Any = None) -> Type:
    """The type of `value` with no symbols in it, which therefore means the same in every region."""
    shape = tuple(size if isinstance(size, int) else VARIES for size in value.shape)
    return Type(value.dtype, shape, kind or value.kind)


def common_type(first: Type, second: Type) -> Type:
    """The type of an array that may hold the elements of both."""
    if EMPTY in (first, second):
        return second if first == EMPTY else first
    if (first.dtype, len(first.shape)) != (second.dtype, len(second.shape)):
        return MIXED
    return Type(first.dtype, tuple(a if a == b else VARIES for a, b in zip(first.shape, second.shape)), "array")


def _unknown(shape: Shape) -> tuple[Size | None, ...]:
    return tuple(None if size == VARIES else size for size in shape)


def _array_of(*elements: Value) -> Type:
    return functools.reduce(common_type, (outline(element, "array") for element in elements), EMPTY)


@op(_array_of)
def array_of(xp: Namespace, *elements: Array) -> Array:
    """A tensor array of `elements`, which may be none."""
    return elements


@op(lambda array, x, index: common_type(outline(array), outline(x, "array")), takes=(ARRAY, TENSOR))
def array_write(xp: Namespace, array: Array, x: Array, index: Array) -> Array:
    """`array` with `x` at the one-element `index`. A gap is filled with empty tensors of rank `x.ndim + 1`.

    Refuses a negative index, and one more than 65,536 past the end.
    """
    at = index.item()
    if not 0 <= at <= len(array) + MAX_GAP:
        raise InputError(f"cannot write at index {at} of a tensor array of length {len(array)}")
    unwritten = (xp.zeros((0,) * (x.ndim + 1), x.dtype),) * (at - len(array)) if at > len(array) else ()
    return (*array[:at], *unwritten, x, *array[at + 1 :])


def _check_index(array: Array, index: int) -> None:
    if not -len(array) <= index < len(array):
        raise InputError(f"index {index} is out of range for a tensor array of length {len(array)}")


def _check_joinable(parts: Sequence[Array], axis: int | None) -> None:
    """Parts agree in all sizes but that of `axis`."""
    shapes = list(dict.fromkeys(part.shape for part in parts))
    if len({shape if axis is None else replaced(shape, axis) for shape in shapes}) > 1:
        raise InputError(f"it cannot join tensors of the shapes {shapes!s:.200}")


def _conformed(element: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
    """`element` with the type that lowering built on. Exports mix scalars of rank 0 and 1."""
    if element.ndim != len(shape) and element.size == 1:
        element = element.reshape((1,) * len(shape))
    if element.ndim != len(shape) or any(size not in (VARIES, found) for size, found in zip(shape, element.shape)):
        raise InputError(f"an element of a tensor array was never written, or has the wrong shape {element.shape}")
    return element.astype(dtype, copy=False)


@op(lambda array, index, dtype, shape: Type(dtype, _unknown(shape)), takes=(ARRAY, INDEX))
def array_read(xp: Namespace, array: Array, index: Array, *, dtype: Any, shape: tuple[int, ...]) -> Array:
    """The element at the one-element `index`, cast to `dtype`. A negative index counts from the end.

    Refuses an index out of range, and an element that does not fit `shape`, where -1 allows any size. An element that
    holds one number takes the rank of `shape`.
    """
    at = index.item()
    _check_index(array, at)
    return _conformed(array[at], dtype, shape)


@op(lambda array: indices(), takes=(ARRAY,))
def array_length(xp: Namespace, array: Array) -> Array:
    """The number of elements, as an int64 of rank 0."""
    return xp.full((), len(array), np.int64)


@op(lambda array, **attrs: outline(array), takes=(ARRAY,))
def array_slice(xp: Namespace, array: Array, *, start: int | None, stop: int | None, step: int = 1) -> Array:
    """`array[start:stop:step]`, as in Python: bounds are clamped, and negative ones count from the end."""
    return array[start:stop:step]


@op(lambda array, index: outline(array), takes=(ARRAY,))
def array_without(xp: Namespace, array: Array, *, index: int) -> Array:
    """`array` less one element. A negative `index` counts from the end. Refuses one out of range."""
    _check_index(array, index)
    remaining = list(array)
    del remaining[index]
    return tuple(remaining)


def _array_join(array: Value, *, dtype: Any, shape: Shape, axis: int, stack: bool) -> Type:
    if not (shape or stack):
        raise InputError("tensors of rank 0 can only be stacked")
    sizes = _unknown(shape)
    return Type(dtype, (*sizes[:axis], None, *sizes[axis:]) if stack else replaced(sizes, axis, None))


@op(_array_join, takes=(ARRAY,))
def array_join(xp: Namespace, array: Array, *, dtype: Any, shape: tuple[int, ...], axis: int, stack: bool) -> Array:
    """The elements, each read as by `array_read`, stacked on a new `axis` if `stack`, else concatenated along it.

    Refuses an empty array, and elements whose other sizes differ.
    """
    if not array:
        raise InputError("the tensor array is empty, so it does not make a tensor")
    parts = [_conformed(each, dtype, shape) for each in array]
    _check_joinable(parts, None if stack else axis)
    return (xp.stack if stack else xp.concatenate)(parts, axis=axis)


@op(lambda array, axis: Type(np.int32, (None,)), takes=(ARRAY,))
def array_sizes(xp: Namespace, array: Array, *, axis: int) -> Array:
    """An int32 vector with the size of each element on `axis`, or 1 if it has no such axis."""
    return xp.asarray(np.array([each.shape[axis] if axis < each.ndim else 1 for each in array], np.int32))


@op(lambda x, bounds: Type(x.dtype, (VARIES, *outline(x).shape[1:]), "array"))
def array_split(xp: Namespace, x: Array, bounds: Array) -> Array:
    """A tensor array whose element i is `x[bounds[i]:bounds[i + 1]]`."""
    return tuple(x[start:stop] for start, stop in itertools.pairwise(bounds.tolist()))


@op(lambda offsets, bounds: Type(np.int64, (VARIES,), "array"), host=True)
def split_offsets(xp: Namespace, offsets: Array, bounds: Array) -> Array:
    """A tensor array whose element i is `offsets[bounds[i]:bounds[i + 1] + 1]`, shifted to start at 0."""
    return tuple(offsets[start : stop + 1] - offsets[start] for start, stop in itertools.pairwise(bounds))


@op(lambda array: indices(None), takes=(ARRAY,), host=True)
def join_offsets(xp: Namespace, array: Sequence[Array]) -> Array:
    """The offsets of all the sequences of an array of offsets, in order. An empty array gives [0]."""
    return accumulated(np.concatenate([np.zeros(0, np.int64), *map(np.diff, array)]))


@op(same_type, takes=(INDEX,), host=True)
def longest_first(xp: Namespace, lengths: Array) -> Array:
    """The indices that sort the vector `lengths` in descending order. Ties keep their order."""
    return np.argsort(-lengths, kind="stable")


def _by_step(order: Value, offsets: Value, *, items: Size) -> list[Type]:
    return [indices(items), indices(items), indices(None)]


@op(_by_step, takes=(INDEX,), host=True)
def by_step(xp: Namespace, order: Array, offsets: Array, *, items: int) -> list[Array]:
    """Time-major packing: the row of every sequence's first item in `order`, then of every second one, and so on.

    Also gives the inverse permutation, and the offsets of the steps. Refuses `offsets` that do not end at `items`.
    """
    if offsets[-1] != items:
        raise InputError(f"it has {items} steps for sequences that have {offsets[-1]}")
    lengths = np.diff(offsets)
    steps = np.arange(items) - np.repeat(offsets[:-1], lengths)
    arranged = np.lexsort((np.repeat(np.argsort(order), lengths), steps))
    return [arranged, np.argsort(arranged), accumulated(np.bincount(steps))]


def _join_rows(first: Value, second: Value) -> Type:
    require_same_dtype(first, second)
    if first.rank != second.rank:
        raise InputError(f"it cannot join rows of rank {first.rank} and {second.rank}")
    sizes = (a if a == b else None for a, b in zip(first.shape[1:], second.shape[1:], strict=True))
    return Type(first.dtype, (first.shape[0] + second.shape[0], *sizes))


@op(_join_rows)
def join_rows(xp: Namespace, first: Array, second: Array) -> Array:
    """`concat` on axis 0, but a part with no rows may have any other sizes: it comes from a branch that did not run.

    Two such parts give `first`. Refuses parts with rows whose other sizes differ.
    """
    parts = [part for part in (first, second) if len(part)] or [first]
    _check_joinable(parts, 0)
    return xp.concatenate(parts)
