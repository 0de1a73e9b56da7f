"""Window ops on channels-last images that keep track of individual pixels."""

import math
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Shape, Size, all_known
from pdrt.ops.layout import IntPads, Pads, check_indices, pad, replaced, require_padding, require_sizes
from pdrt.ops.linear import Ints, convolved, taps
from pdrt.ops.operands import INDEX, REAL_NUMBER, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, at_most, op, require
from pdrt.ops.spatial import lowest


def _unfold(x: Value, *, window: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Type:
    require(min(*window, *strides, *dilations) > 0, "the window, strides and dilations must be positive")
    require_padding(pads)
    sizes = convolved(x.shape[1:-1], window, strides, pads, dilations)
    for size in sizes:
        require(at_most(1, size), "a map of {} is smaller than the window {}", x.shape[1:-1], window)
    return Type(x.dtype, (x.shape[0], *sizes, x.shape[-1] * math.prod(window)))


@op(_unfold)
def unfold(xp: Namespace, x: Array, *, window: Ints, strides: Ints, pads: IntPads, dilations: Ints) -> Array:
    """im2col over zero padding: (batch, *sizes as for `conv`, channels * taps).

    Channel c * taps + t holds channel c at position t of the window, counted in row-major order.
    """
    sizes = all_known(convolved(x.shape[1:-1], window, strides, pads, dilations))
    padded = pad(xp, x, pads=((0, 0), *pads, (0, 0)))
    parts = xp.stack([padded[index] for _, index in taps(window, sizes, strides, dilations)], axis=-1)
    return parts.reshape(x.shape[0], *sizes, x.shape[-1] * math.prod(window))


def _arg_max_pool(x: Value, *, sizes: Shape, **attrs: Any) -> Type:
    require(at_most(1, math.prod(x.shape[1:-1])), "an empty map of {} has no maximum", x.shape[1:-1])
    return Type(np.int32, (x.shape[0], *sizes, x.shape[-1]))


@op(_arg_max_pool, takes=(REAL_NUMBER,))
def arg_max_pool(xp: Namespace, x: Array, *, sizes: Ints, windows: tuple[tuple[int, int, int], ...] = ()) -> Array:
    """int32 (batch, *sizes, channels): the row-major position in the image of each window's first maximum.

    `windows` has a span, a stride and the leading padding for each axis; without it, bins are those of `adaptive_pool`.
    NaN is passed over. A window with nothing above the dtype's lowest finite number, as in padding, gives -1.
    """
    plane = x.shape[1:-1]
    places = xp.broadcast_to(xp.arange(math.prod(plane), dtype=np.int32).reshape(1, *plane, 1), x.shape)
    for axis in range(len(sizes), 0, -1):  # last axis first, so that ties go to the first pixel in row order
        size, bins = x.shape[axis], np.arange(sizes[axis - 1])
        if windows:
            span, stride, before = windows[axis - 1]
            starts, stops = np.maximum(bins * stride - before, 0), np.minimum(bins * stride - before + span, size)
        else:
            starts, stops = bins * size // len(bins), -(-(bins + 1) * size // len(bins))
        shape = replaced(x.shape, axis, len(bins))
        best, best_places = xp.full(shape, lowest(x.dtype), x.dtype), xp.full(shape, -1, np.int32)
        filled = xp.asarray((starts < stops).reshape(replaced((1,) * x.ndim, axis, len(bins))))
        for step in range((stops - starts).max()):
            at = xp.asarray(np.maximum(np.minimum(starts + step, stops - 1), 0))
            values = xp.take(x, at, axis=axis)
            better = filled & (values > best)
            best = xp.where(better, values, best)
            best_places = xp.where(better, xp.take(places, at, axis=axis), best_places)
        x, places = best, best_places
    return places


def _place_in_rows(x: Value, places: Value, *, width: Size) -> Type:
    require_sizes((width,))
    return Type(x.dtype, (x.shape[0], width))


@op(_place_in_rows, takes=(TENSOR, INDEX), host=True)
def place_in_rows(xp: Namespace, x: Array, places: Array, *, width: int) -> Array:
    """(rows, width) of zeros, with `x[i, j]` at `[i, places[i, j]]`. Of two with one place, the later stays.

    Refuses a place outside 0 to `width` - 1.
    """
    check_indices(places, width, from_end=False)
    rows = np.zeros((len(x), width), x.dtype)
    np.put_along_axis(rows, places, x, axis=1)
    return rows
