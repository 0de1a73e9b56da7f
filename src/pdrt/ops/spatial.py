"""Pooling and resizing of channels-last images with any number of spatial axes."""

import functools
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import IntPads, Pads, pad, replaced, require_padding, require_sizes
from pdrt.ops.linear import Ints, taps
from pdrt.ops.operands import REAL_NUMBER
from pdrt.ops.registry import Array, Namespace, Type, at_most, op, require


def _resampled(x: Value, *, sizes: Shape, **attrs: Any) -> Type:
    if x.rank != len(sizes) + 2:
        raise InputError(f"{len(sizes)} spatial axes do not fit an input of rank {x.rank}")
    for size in (*sizes, *x.shape[1:-1]):
        require(at_most(1, size), "a map of {} cannot give one of {}", x.shape[1:-1], sizes)
    require_sizes(sizes, *x.shape)
    return Type(x.dtype, (x.shape[0], *sizes, x.shape[-1]))


def _pool(x: Value, *, sizes: Shape, window: Shape, strides: Ints, pads: Pads, **attrs: Any) -> Type:
    if not len(sizes) == len(window) == len(strides) == len(pads):
        raise InputError(f"the window {window}, strides {strides} and padding {pads} differ in rank")
    require_padding(pads)
    for size in (*window, *strides):
        require(at_most(1, size), "the window {} and strides {} must be positive", window, strides)
    return _resampled(x, sizes=sizes)


def _along(xp: Namespace, table: np.ndarray, axis: int, like: Array) -> Array:
    """A host table with one entry for each position on `axis`, ready to broadcast against `like`."""
    return xp.asarray(table.astype(like.dtype).reshape(replaced((1,) * like.ndim, axis, len(table))))


def lowest(dtype: np.dtype[Any]) -> Any:
    return np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min


@op(_pool, takes=(REAL_NUMBER,))
def pool(
    xp: Namespace,
    x: Array,
    *,
    kind: str,
    sizes: Ints,
    window: Ints,
    strides: Ints,
    pads: IntPads,
    counts_padding: bool,
) -> Array:
    """`kind` is max or mean. Gives (batch, *sizes, channels); window i of an axis starts at i * stride - before.

    A max passes NaN on, and pads with the dtype's lowest finite number. A mean counts the padding if `counts_padding`,
    but never the part of a window that runs past it. As in Paddle, the mean of a window that only touches what counts
    is NaN, and of one that lies clear of it 0.
    """
    axes = list(zip(x.shape[1:-1], sizes, window, strides, pads))
    reach = [(before, max((out - 1) * step + span - size - before, 0)) for size, out, span, step, (before, _) in axes]
    padded = pad(xp, widened(x), pads=((0, 0), *reach, (0, 0)), fill=lowest(x.dtype) if kind == "max" else 0)
    parts = (padded[index] for _, index in taps(window, sizes, strides, (1,) * len(window)))
    total = functools.reduce(xp.maximum if kind == "max" else xp.add, parts)
    if kind == "mean":
        for axis, (size, out, span, step, (before, after)) in enumerate(axes, 1):
            starts = np.arange(out) * step - before
            low, high = (-before, size + after) if counts_padding else (0, size)
            total = total / _along(xp, np.minimum(starts + span, high) - np.maximum(starts, low), axis, total)
    return total.astype(x.dtype, copy=False)


@op(_resampled)
def adaptive_pool(xp: Namespace, x: Array, *, kind: str, sizes: Ints) -> Array:
    """`kind` is max, which passes NaN on, or mean. Gives (batch, *sizes, channels).

    Bin i of an axis spans floor(i * in / out) up to but not including ceil((i + 1) * in / out).
    """
    reduce = xp.max if kind == "max" else xp.mean
    y = widened(x)
    for axis, bins in enumerate(sizes, 1):
        size = y.shape[axis]
        spans = (slice(i * size // bins, -(-(i + 1) * size // bins)) for i in range(bins))
        y = xp.stack([reduce(y[(slice(None),) * axis + (span,)], axis=axis) for span in spans], axis=axis)
    return y.astype(x.dtype, copy=False)


def _cubic_weight(distance: np.ndarray) -> np.ndarray:
    a = -0.75
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return np.where(distance <= 1, near, ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a)


def _samples(kind: str, size: int, out: int, ratio: float, centred: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (source index, weight) tables of one axis. Positions are float32, as Paddle's are."""
    steps, half = np.arange(out, dtype=np.float32), np.float32(0.5 if centred else 0)
    if kind == "nearest":
        return [(np.clip((np.float32(ratio) * steps + half).astype(np.intp), 0, size - 1), np.ones(out))]
    position = np.float32(ratio) * (steps + half) - half
    if kind == "linear":
        position = np.maximum(position, 0)
    base = np.floor(position)
    fraction = position - base
    if kind == "linear":
        weights = {0: 1 - fraction, 1: fraction}
    else:
        weights = {offset: _cubic_weight(np.abs(fraction - offset)) for offset in (-1, 0, 1, 2)}
    return [(np.clip(base.astype(np.intp) + offset, 0, size - 1), weight) for offset, weight in weights.items()]


@op(_resampled)
def resize(xp: Namespace, x: Array, *, kind: str, sizes: Ints, ratios: tuple[float, ...], centred: bool) -> Array:
    """`kind` is nearest, linear or cubic (a = -0.75). Gives (batch, *sizes, channels), with no antialiasing.

    On each axis, output i reads position i * ratio, computed in float32. With `centred`, nearest rounds that half up
    instead of down, and the others read (i + 0.5) * ratio - 0.5. Pixels outside repeat the edge. Integers truncate.
    """
    y = x if kind == "nearest" else x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    for axis, (out, ratio) in enumerate(zip(sizes, ratios), 1):
        samples = _samples(kind, y.shape[axis], out, ratio, centred)
        if kind == "nearest":
            y = xp.take(y, xp.asarray(samples[0][0]), axis=axis)
        else:
            terms = [xp.take(y, xp.asarray(at), axis=axis) * _along(xp, weight, axis, y) for at, weight in samples]
            y = functools.reduce(xp.add, terms)
    return y.astype(x.dtype, copy=False)
