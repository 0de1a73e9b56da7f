"""Reading channels-last images at positions that data gives: grids and regions of interest."""

import itertools
import math
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import require_sizes
from pdrt.ops.linear import Ints
from pdrt.ops.operands import FLOAT, REAL_NUMBER
from pdrt.ops.registry import Array, Namespace, Type, accumulator, at_most, equal, op, require, require_same_dtype

MAX_SAMPLES_PER_BIN_SIDE = 4096


def _grid_sample(x: Value, grid: Value, **attrs: Any) -> Type:
    if x.rank != grid.rank or x.rank < 4:
        raise InputError(f"a grid of shape {grid.shape} does not fit an input of rank {x.rank}")
    require_same_dtype(x, grid)
    fits = equal((grid.shape[0], grid.shape[-1]), (x.shape[0], x.rank - 2))
    require(fits, "a grid of shape {} does not fit {} images of {}", grid.shape, x.shape[0], x.shape[1:-1])
    require(at_most(1, math.prod(x.shape[1:-1])), "cannot sample an empty map of {}", x.shape[1:-1])
    return Type(x.dtype, (x.shape[0], *grid.shape[1:-1], x.shape[-1]))


def rounded_away(xp: Namespace, x: Array) -> Array:
    """C's `round`."""
    whole = xp.trunc(x)
    return whole + xp.trunc((x - whole) * 2)


def _pixel_positions(xp: Namespace, unit: Array, size: int, padding: str, align_corners: bool) -> Array:
    span, margin = (size - 1, 0.0) if align_corners else (size, 0.5)
    position = (unit + 1) * (span * 0.5) - margin
    if padding == "reflection" and span:
        distance = xp.abs(position + margin)
        folded = distance - xp.floor(distance / (2 * span)) * (2 * span)
        position = xp.minimum(folded, 2 * span - folded) - margin
    return position if padding == "zeros" else xp.clip(position, 0, size - 1)


def _neighbours(xp: Namespace, position: Array, size: int, kind: str) -> list[tuple[Array, Array]]:
    """The (index, weight) pairs of one axis. A pixel outside the image weighs nothing."""
    if kind == "linear":
        low = xp.floor(position)
        pairs = [(low, 1 - (position - low)), (low + 1, position - low)]
    else:
        pairs = [(xp.rint(position) if kind == "nearest_even" else rounded_away(xp, position), xp.ones_like(position))]
    inside = [(at >= 0) & (at < size) for at, _ in pairs]
    return [(xp.where(ok, at, 0).astype(np.intp), weight * ok) for (at, weight), ok in zip(pairs, inside)]


@op(_grid_sample, takes=(FLOAT,))
def grid_sample(xp: Namespace, x: Array, grid: Array, *, kind: str, padding: str, align_corners: bool) -> Array:
    """Samples `x` at `grid`, which is (batch, *out, 2 or 3). Gives (batch, *out, channels).

    `grid` holds (x, y) or (x, y, z). -1 and 1 are the centres of the end pixels if `align_corners`, else their outer
    edges. `kind` is linear, nearest (halves go away from zero) or nearest_even. `padding` is zeros (pixels outside are
    0), border (positions are clamped) or reflection (they are mirrored at -1 and 1, then clamped).
    """
    sizes, grid = x.shape[1:-1], widened(grid)
    pixels = xp.ascontiguousarray(widened(x)).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    axes = [
        _neighbours(xp, _pixel_positions(xp, grid[..., -1 - axis], size, padding, align_corners), size, kind)
        for axis, size in enumerate(sizes)
    ]
    total = 0
    for corner in itertools.product(*axes):
        index = xp.arange(x.shape[0]).reshape(x.shape[0], *(1,) * len(sizes))
        for size, (at, _) in zip(sizes, corner):
            index = index * size + at
        total = total + xp.take(pixels, index, axis=0) * math.prod(weight[..., None] for _, weight in corner)
    return xp.asarray(total, dtype=x.dtype)


def require_boxes(boxes: Value, rank: int = 2) -> None:
    require(equal((boxes.rank, boxes.shape[-1:]), (rank, (4,))), "{} is not a shape for boxes", boxes.shape)


def _regions(x: Value, boxes: Value, images: Value, *, sizes: Ints, kind: str = "", **attrs: Any) -> Type:
    require_boxes(boxes)
    if x.rank != 4 or min(sizes) < 1:
        raise InputError(f"cannot pool regions of a rank-{x.rank} input to {sizes}")
    require(at_most(1, math.prod(x.shape[1:-1])), "cannot sample an empty map of {}", x.shape[1:-1])
    require_sizes(sizes)
    bins = math.prod(sizes) if kind == "position_sensitive" else 1
    require(equal(x.shape[-1] % bins, 0), "{} channels do not divide among {} bins", x.shape[-1], bins)
    return Type(x.dtype, (boxes.shape[0], *sizes, x.shape[-1] // bins))


def _bin_weights(xp: Namespace, start: Array, length: Array, bins: int, size: int, samples: int) -> Array:
    """(boxes, bins, size): the share of each pixel of one axis in the mean of each bin's samples."""
    start, step = start[:, None, None], (length / bins)[:, None, None]
    counts = xp.full_like(step, samples) if samples > 0 else xp.ceil(step)
    most = float(counts.max())
    if not most <= MAX_SAMPLES_PER_BIN_SIDE:
        raise InputError(f"a box needs {most} samples along a bin, above the limit of {MAX_SAMPLES_PER_BIN_SIDE}")
    edges, pixels = start + xp.arange(bins, dtype=step.dtype)[:, None] * step, xp.arange(size, dtype=step.dtype)
    weights = xp.zeros((len(start), bins, size), step.dtype)
    for sample in range(int(max(most, 0))):
        position = edges + (sample + 0.5) * step / xp.maximum(counts, 1)
        counted = (sample < counts) & (position >= -1) & (position <= size)
        weights += xp.maximum(1 - xp.abs(xp.clip(position, 0, size - 1) - pixels), 0) * counted
    return weights / counts


def _support(xp: Namespace, weights: Array) -> list[slice]:
    used = xp.any(weights > 0, axis=1)
    firsts, lasts = xp.argmax(used, axis=1).tolist(), xp.argmax(used[:, ::-1], axis=1).tolist()
    return [slice(first, used.shape[1] - last) for first, last in zip(firsts, lasts)]


@op(_regions, takes=(REAL_NUMBER,), blas=True)
def roi_align(
    xp: Namespace, x: Array, boxes: Array, images: Array, *, sizes: Ints, scale: float, samples: int, aligned: bool
) -> Array:
    """RoIAlign to (boxes, *sizes, channels). `images` gives each box's index into the batch, which is not checked.

    `boxes` are (x1, y1, x2, y2) before `scale`. If `aligned` they then move by -0.5; otherwise each side is at least 1.
    A bin is the mean of `samples` squared bilinear samples or, if that is not positive, of ceil(its side) a side. A
    sample outside -1 to size counts as 0, and others are clamped into the image. As in Paddle, a mean of no samples is
    NaN. Refuses over 4,096 samples a side.
    """
    if not len(boxes):
        return xp.zeros((0, *sizes, x.shape[-1]), x.dtype)
    corners = boxes.astype(accumulator(x.dtype)) * scale - (0.5 if aligned else 0)
    lengths = corners[:, 2:] - corners[:, :2]
    lengths = lengths if aligned else xp.maximum(lengths, 1)
    down = _bin_weights(xp, corners[:, 1], lengths[:, 1], sizes[0], x.shape[1], samples)
    across = _bin_weights(xp, corners[:, 0], lengths[:, 0], sizes[1], x.shape[2], samples)
    return _weighted_bins(xp, x, images, down, across)


def _weighted_bins(xp: Namespace, x: Array, images: Array, down: Array, across: Array) -> Array:
    """`down` and `across` are (boxes, bins, size): the weight of each row and each column in each bin."""
    pixels, sizes = xp.ascontiguousarray(widened(x)), (down.shape[1], across.shape[1])
    result = xp.zeros((len(images), *sizes, x.shape[-1]), x.dtype)
    for box, (image, rows, columns) in enumerate(zip(images.tolist(), _support(xp, down), _support(xp, across))):
        narrowed = xp.matmul(across[box, :, columns], pixels[image, rows, columns])
        flat = narrowed.reshape(len(narrowed), sizes[1] * x.shape[-1])
        result[box] = xp.matmul(down[box, :, rows], flat).reshape(result.shape[1:])
    return result


def _integral_weights(start: np.ndarray, end: np.ndarray, bins: int, size: int) -> np.ndarray:
    """(boxes, bins, size): the mean, over each bin of one axis, of each pixel's share in a linear interpolation."""
    step = (np.maximum(end - start, 0) / bins)[:, None, None]
    reach = np.clip(start[:, None, None] + np.arange(bins + 1)[:, None] * step - np.arange(size), -1, 1)
    return np.diff(reach - reach * np.abs(reach) / 2, axis=1) / np.where(step > 0, step, 1)


@op(_regions, takes=(REAL_NUMBER,), host=True, blas=True)
def precise_roi_pool(xp: Namespace, x: Array, boxes: Array, images: Array, *, sizes: Ints, scale: float) -> Array:
    """The exact mean of the bilinear interpolation over each bin. Inputs are as for `roi_align`.

    Pixels outside the image are 0, and so are the bins of a box with no area.
    """
    x1, y1, x2, y2 = boxes.T * scale
    down, across = _integral_weights(y1, y2, sizes[0], x.shape[1]), _integral_weights(x1, x2, sizes[1], x.shape[2])
    return _weighted_bins(np, x, images, down, across)


def _whole_bins(box: np.ndarray, bins: int, size: int, scale: float, kind: str) -> list[slice]:
    """The pixels of each bin on one axis, given the box's two ends there."""
    steps = np.arange(bins + 1, dtype=box.dtype)
    if kind == "max":
        start, end = rounded_away(np, box * scale)
        edges = steps * (np.maximum(end - start + 1, 1) / bins)
        lows, highs = np.floor(edges) + start, np.ceil(edges) + start
    else:
        start, end = (rounded_away(np, box) + np.arange(2, dtype=box.dtype)) * scale
        edges = steps * (np.maximum(end - start, 0.1) / bins) + start
        lows, highs = np.floor(edges), np.ceil(edges)
    return list(map(slice, *(np.clip(each, 0, size).astype(np.intp) for each in (lows[:-1], highs[1:]))))


@op(_regions, takes=(REAL_NUMBER,), host=True)
def roi_pool(xp: Namespace, x: Array, boxes: Array, images: Array, *, sizes: Ints, scale: float, kind: str) -> Array:
    """Pools bins of whole pixels. Inputs are as for `roi_align`. Rounding takes halves away from zero.

    With the `kind` max, a box has the pixels from round(x1 * scale) to round(x2 * scale) inclusive, and at least one.
    With position_sensitive, it spans round(x1) * scale to (round(x2) + 1) * scale, at least 0.1, and channel c of bin b
    is the mean of input channel c * bins + b. Bin edges are rounded outward and clipped to the image. An empty bin is
    0.
    """
    bins = 1 if kind == "max" else math.prod(sizes)
    result = np.zeros((len(boxes), *sizes, x.shape[-1] // bins), x.dtype)
    for pooled, box, image in zip(result, boxes, images):
        down = _whole_bins(box[1::2], sizes[0], x.shape[1], scale, kind)
        across = _whole_bins(box[::2], sizes[1], x.shape[2], scale, kind)
        for i, j in np.ndindex(*sizes):
            part = x[image, down[i], across[j]]
            if part.size:
                pooled[i, j] = part.max((0, 1)) if kind == "max" else part[..., i * sizes[1] + j :: bins].mean((0, 1))
    return result
