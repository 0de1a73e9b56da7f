"""Ops that read or write strided blocks."""

from typing import NamedTuple

import numpy as np

from pdrt.compiled.size_functions import are_ordered, from_front, old_slice_end, slice_count, slice_start, stretches
from pdrt.graph import Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering import releases
from pdrt.lowering.attributes import check_count
from pdrt.lowering.control.arrays import slice_of_array
from pdrt.lowering.helpers import positions, scalar_of_era, with_axis, without_axes
from pdrt.lowering.op import Op
from pdrt.lowering.ops.tensor.creation import listed_values
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import check_axis

BEYOND_ANY_SIZE = 2**31 - 1
LIKELY_BEYOND = 9999
"""Exports spell "to the end" as a large number, and not always the largest."""
_STARTS = ("StartsTensor", "StartsTensorList", "starts")


class Span(NamedTuple):
    start: Size
    length: Size
    step: Size = 1


def _follows_data(size: Size) -> bool:
    return any(symbol.source is not None and symbol.source.producer for symbol in dims.symbols_in(size))


def _span(b: Builder, size: Size, start: Size, end: Size, step: Size) -> Span:
    """Python's slice of an axis. Bounds seldom need clamping, and sizes stay comparable if they are guessed not to."""
    to_the_end = isinstance(end, int) and end >= BEYOND_ANY_SIZE
    if (start, step) == (0, 1) and (to_the_end or end == size):
        return Span(0, size)
    if isinstance(step, int) and step > 0 and not _follows_data(size):
        first, last = (bound + size if isinstance(bound, int) and bound < 0 else bound for bound in (start, end))
        order: tuple[Size, ...] = (0, first, last, size)
        if isinstance(end, int) and end > (dims.declared(size) or LIKELY_BEYOND - 1):
            last = size
            order = (0, first, size) if to_the_end else (0, first, size, end)
        length = last - first
        if (isinstance(length, Dim) or length >= 0) and b.guess(dims.apply(are_ordered, *order)):
            return Span(first, dims.ceil_divide(length, step), step)
    b.require(dims.apply(bool, step), "the step of a slice must not be 0")
    return Span(dims.apply(slice_start, size, start, end, step), dims.apply(slice_count, size, start, end, step), step)


def _single(size: Size, index: Size) -> Span:
    """One element of an axis that is then dropped. The core op checks that it exists."""
    if isinstance(index, Dim):
        return Span(dims.apply(from_front, index, size), 1)
    return Span(index + size if index < 0 else index, 1)


def _spans(b: Builder, op: Op, x: Value, steps: list[Size] | None, dropped: list[int]) -> dict[int, Span]:
    axes = op.axes(x.rank, "axes")
    starts = op.sizes(*_STARTS, count=len(axes))
    ends = op.sizes("EndsTensor", "EndsTensorList", "ends", count=len(axes))
    steps = steps or [1] * len(axes)
    check_count("steps", steps, len(axes))
    spans = {}
    for axis, start, end, step in zip(axes, starts, ends, steps):
        check_axis(x, axis)
        size = x.shape[axis]
        if op.release < releases.BACKWARD_SLICES_FOLLOW_PYTHON and (isinstance(step, Dim) or step < 0):
            stops_short = op.name == "strided_slice" and op.release >= releases.STRIDED_SLICE_STOPS_SHORT
            end = dims.apply(old_slice_end, size, end, step, stops_short)
        spans[axis] = _single(size, start) if axis in dropped else _span(b, size, start, end, step)
    return spans


def _indices_from_data(b: Builder, op: Op, x: Value, dropped: list[int]) -> dict[int, Value]:
    """By axis, indices such as a loop's counter. They stay tensors: as sizes, each trip would be planned anew."""
    axes = op.axes(x.rank, "axes")
    starts = next(filter(None, map(op.inputs, _STARTS)), [])
    if len(starts) != len(axes):
        return {}
    return {
        axis: b.scalar(start, np.int64)
        for axis, start in zip(axes, starts)
        if axis in dropped and start.constant is None and start.contents is None
    }


@lowers("slice", "strided_slice", "slice(Input, starts, ends)", "strided_slice(Input, starts, ends, strides)")
def _slice(b: Builder, op: Op) -> Value:
    x = op.input("Input")
    if x.kind == "array":
        return slice_of_array(b, op)
    dropped = op.axes(x.rank, "decrease_axis", default=[])
    steps = op.sizes("StridesTensor", "StridesTensorList", "strides", default=None)
    indices = _indices_from_data(b, op, x, dropped)
    for axis, span in _spans(b, op, x, steps, dropped).items():
        if axis in indices:
            x = b.take(x, with_axis(b, indices[axis], 0), axis=axis, from_end=True)
        else:
            x = b.slice(x, axis=axis, start=span.start, count=span.length, step=span.step)
    return scalar_of_era(b, op, without_axes(b, x, dropped))


@lowers(
    "set_value",
    "set_value(Input, starts, ends, steps)",
    "set_value_with_tensor(Input, ValueTensor, starts, ends, steps)",
)
def _set_value(b: Builder, op: Op) -> Value:
    x = op.input("Input")
    dropped = op.axes(x.rank, "decrease_axes", default=[])
    spans = _spans(b, op, x, op.sizes("StepsTensorList", "steps", default=None), dropped)
    indices = _indices_from_data(b, op, x, dropped)
    whole = [Span(0, size) for size in x.shape]
    block = [everything if axis in indices else spans.get(axis, everything) for axis, everything in enumerate(whole)]
    starts, counts, steps = ([span[field] for span in block] for field in range(3))
    update = b.cast(op.optional("ValueTensor") or listed_values(b, op, x.dtype), dtype=x.dtype)
    # The update lines up with the block as the index left it: less the dropped axes, and with the new ones.
    visible: list[int | None] = [axis for axis in range(x.rank) if axis not in dropped]
    for axis in op.integers("none_axes", default=[]):
        visible.insert(axis, None)
    sizes = dict(zip(reversed(visible), reversed(update.shape)))
    update = b.reshape(update, shape=[sizes.get(axis, 1) for axis in range(x.rank)])
    for size, count in zip(update.shape, counts):
        if size not in (1, count):
            b.require(dims.apply(stretches, size, count), "cannot write {} to a slice of {}", update.shape, counts)
    if block != whole:
        update = b.update_slice(x, update, starts=starts, counts=counts, steps=steps)
    for axis, index in indices.items():
        index = b.where(b.less(index, 0), b.add(index, x.shape[axis]), index)
        update = b.where(b.equal(positions(b, x.shape, axis), index), update, x)
    return b.broadcast_to(update, shape=x.shape)
