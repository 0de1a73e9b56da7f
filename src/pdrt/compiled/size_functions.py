"""The functions that shape rules and lowerings give to `dims.apply`.

A compiled model calls them by name whenever it plans a shape, so they live apart from all that compiles.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.graph import dims
from pdrt.graph.dims import Shape, Size

MAX_ELEMENTS = 1 << 40
"""Of a tensor. Below it, native code can work out every offset with no overflow."""


def are_equal(a: Size | Shape, b: Size | Shape) -> bool:
    return bool(a == b)


def is_not_negative(n: int) -> bool:
    return bool(n >= 0)


def are_amounts(*sizes: int) -> bool:
    return all(0 <= size <= MAX_ELEMENTS for size in sizes)


def is_shape(*sizes: int) -> bool:
    return are_amounts(*sizes, math.prod(filter(None, sizes)))


def stretches(size: int, target: int) -> bool:
    return size in (1, target)


def unless_one(size: int) -> int:
    """What to multiply a stride by, so that an axis of one element stretches."""
    return int(size != 1)


def span_fits(size: int, start: int, count: int, step: int) -> bool:
    return count == 0 or (count > 0 and 0 <= start < size and 0 <= start + (count - 1) * step < size)


def broadcast_size(a: int, b: int) -> int:
    return b if a == 1 else a


def broadcast_together(a: int, b: int) -> bool:
    return a == b or 1 in (a, b)


def resolved_shape(given: Shape, wanted: Sequence[Size]) -> list[Size]:
    """`wanted`, where 0 copies the size at its position and -1 stands for all that remains."""
    shape = [given[axis] if size == 0 and axis < len(given) else size for axis, size in enumerate(wanted)]
    if shape.count(-1) == 1:
        rest = math.prod(size for size in shape if size != -1)
        shape[shape.index(-1)] = math.prod(given) // rest if rest != 0 else 0
    return shape


def resolved_size(given: tuple[int, ...], wanted: tuple[int, ...], axis: int) -> int:
    return dims.known(resolved_shape(given, wanted)[axis])


def are_literal(elements: int, *sizes: int) -> bool:
    return min(sizes) >= (1 if elements else 0)


def unless_negative(target: int, size: int) -> int:
    return size if target < 0 else target


def wrapped_shift(shift: int, size: int) -> int:
    return shift % size if size else 0


def _sliced(size: int, start: int, end: int, step: int) -> range:
    return range(size)[start:end:step] if step else range(0)


def slice_start(size: int, start: int, end: int, step: int) -> int:
    return _sliced(size, start, end, step).start


def slice_count(size: int, start: int, end: int, step: int) -> int:
    span = _sliced(size, start, end, step)
    return max(-((span.start - span.stop) // span.step), 0)  # `len` overflows on absurd sizes


def are_ordered(*sizes: int) -> bool:
    return list(sizes) == sorted(sizes)


def from_front(index: int, size: int) -> int:
    return index + size if index < 0 else index


def old_slice_end(size: int, end: int, step: int, stops_short: bool) -> int:
    """Before 3.0, a negative step ran through index 0 for an end of -1, and `strided_slice` for no other end."""
    if step < 0 and end == -1:
        return -size - 1
    return 0 if step < 0 and end < -size and stops_short else end


def range_length(start: float, end: float, step: float, dtype: np.dtype[Any]) -> int:
    if dtype.kind != "f":
        return max(-dims.quotient(start - end, step), 0)  # type: ignore[arg-type]
    with np.errstate(all="ignore"):
        length = (dtype.type(end) - dtype.type(start)) / dtype.type(step)
    return max(math.ceil(length), 0) if math.isfinite(length) else 0


def scaled_size(size: int, scale: float, in_float64: bool) -> int:
    with np.errstate(all="ignore"):
        scaled = size * scale if in_float64 else np.float32(size) * np.float32(scale)
    return int(scaled) if np.isfinite(scaled) else 0


def resize_ratio(sizes: tuple[int, ...], outs: tuple[int, ...], axis: int, scale: float, align_corners: bool) -> float:
    size, out = sizes[axis], outs[axis]
    if sizes == outs:
        return 1.0
    if out <= 1:
        return 0.0
    if align_corners:
        return (size - 1) / (out - 1)
    return 1 / scale if scale > 0 else size / out


def cropped_size(wanted: int, rest: int) -> int:
    return rest if wanted == -1 else wanted


def channel_share(channels: int, ratio: float) -> int:
    return int(np.float32(channels) * np.float32(ratio))


def truncated_quotient(a: int, b: int) -> int:
    return int(a / b)


def are_distinct_axes(rank: int, *axes: int) -> bool:
    return all(-rank <= axis < rank for axis in axes) and len({axis % rank for axis in axes}) == len(axes)


def size_around_axis(part: int, shape: tuple[int, ...], axis: int) -> int:
    axis %= len(shape)
    return math.prod((shape[:axis], shape[axis : axis + 1], shape[axis + 1 :])[part])


def reduced_size(index: int, shape: tuple[int, ...], axes: Sequence[int], keep: bool) -> int:
    gone = {axis % len(shape) for axis in axes}
    return [1 if axis in gone else size for axis, size in enumerate(shape) if keep or axis not in gone][index]


def never(*conditions: Any) -> bool:
    """False, but only once `conditions` are known."""
    return False
