"""What several families of lowerings share, mostly about axes and shapes. Arithmetic is in `formulas`."""

import functools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.formulas import as_float
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.layout import Pads, replaced

Formula = Callable[[Builder, Value], Value]

_CHANNELS_FIRST = ("NCHW", "NCDHW", "NCW", "NCL", "NC", "ANYLAYOUT", "UNDEFINED(ANYLAYOUT)", "")
_CHANNELS_LAST = ("NHWC", "NDHWC", "NWC", "NLC")


def axis_first(rank: int, axis: int) -> list[int]:
    """The order of axes that brings one to the front."""
    return [axis, *range(axis), *range(axis + 1, rank)]


def without_axes(b: Builder, x: Value, axes: Collection[int]) -> Value:
    return b.reshape(x, shape=[size for axis, size in enumerate(x.shape) if axis not in axes])


def with_axis(b: Builder, x: Value, axis: int) -> Value:
    return b.reshape(x, shape=(*x.shape[:axis], 1, *x.shape[axis:]))


def flat(b: Builder, x: Value) -> Value:
    return b.reshape(x, shape=(math.prod(x.shape),))


def column(b: Builder, x: Value) -> Value:
    return with_axis(b, x, x.rank)


def equal_parts(b: Builder, x: Value, count: int, axis: int) -> list[Value]:
    size = x.shape[axis] // count
    return [b.slice(x, axis=axis, start=index * size, count=size) for index in range(count)]


def unstacked(b: Builder, x: Value, count: int, axis: int) -> list[Value]:
    """The first `count` slices across `axis`, each without that axis."""
    return [without_axes(b, b.slice(x, axis=axis, start=index, count=1), [axis]) for index in range(count)]


def reduced_away(b: Builder, x: Value, kind: str, axes: Sequence[int]) -> Value:
    """`reduce`, less the axes that it keeps."""
    return without_axes(b, b.reduce(x, kind=kind, axes=tuple(axes)), axes)


def clamp(b: Builder, x: Value, low: float | Value, high: float | Value) -> Value:
    return b.smaller(high, b.larger(low, x))


def with_rank(b: Builder, x: Value, rank: int) -> Value:
    """`x` with leading axes of size 1 added."""
    return b.reshape(x, shape=(1,) * (rank - x.rank) + x.shape)


def scalar_of_era(b: Builder, op: Op, x: Value, slot: str = "Out") -> Value:
    """Rank 0 as the writer had it: mostly [1] before 2.6, which the declared rank tells."""
    if x.rank or op.release >= releases.SCALARS_HAVE_RANK_0:
        return x
    declared = op.declared_outputs.get(slot)
    return x if declared and not declared[0].rank else with_rank(b, x, 1)


def broadcast_together(b: Builder, values: Sequence[Value]) -> list[Value]:
    values = b.broadcast(*values)
    shape = broadcast_shape(*(value.shape for value in values))
    return [b.broadcast_to(value, shape=shape) for value in values]


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector as a tensor of `rank` whose other sizes are 1."""
    return b.reshape(vector, shape=replaced((1,) * rank, axis, math.prod(vector.shape)))


def positions(b: Builder, shape: Sequence[Size], axis: int) -> Value:
    """The index on one axis of each element of `shape`, ready to broadcast."""
    return along(b, b.iota(count=shape[axis], dtype=np.dtype(np.int64)), axis, len(shape))


def diagonal_of(b: Builder, x: Value, offset: int, row_axis: int, column_axis: int) -> Value:
    """The diagonal, as the last axis."""
    if row_axis == column_axis:
        raise InputError(f"a diagonal needs two axes, not axis {row_axis} twice")
    others = [axis for axis in range(x.rank) if axis not in (row_axis, column_axis)]
    x = b.permute(x, [*others, row_axis, column_axis])
    *outer, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    count = dims.maximum(dims.minimum(rows - top, columns - left), 0)
    cells = b.reshape(x, shape=[*outer, rows * columns])
    return b.slice(cells, axis=len(outer), start=top * columns + left, count=count, step=columns + 1)


def has_channels_last(op: Op) -> bool:
    name = "data_layout" if "data_layout" in op.node.attrs else "data_format"
    layout = op.text(name, default="NCHW")
    if layout.upper() not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise op.unsupported(name, layout)
    return layout.upper() in _CHANNELS_LAST


def pairs(paddings: Sequence[Size], axes: int) -> Pads:
    """One number for both sides of each axis, or two."""
    if len(paddings) == axes:
        return tuple(zip(paddings, paddings))
    if len(paddings) != 2 * axes:
        raise InputError(f"paddings={list(paddings)} does not fit {axes} axes")
    return tuple(zip(paddings[::2], paddings[1::2]))


def lowers_unary(formula: Formula, *names: str) -> None:
    """Register a function of one tensor that has no attributes."""
    lowers(*names)(functools.wraps(formula)(lambda b, op: formula(b, op.input("X"))))


def lowers_formula(formula: Formula, *names: str) -> None:
    """Like `lowers_unary`, but integers become float32 first."""
    lowers_unary(functools.wraps(formula)(lambda b, x: formula(b, as_float(b, x))), *names)
