"""Pooling: by sliding window, adaptive and global."""

import math

import numpy as np

from pdrt.compiled.size_functions import truncated_quotient
from pdrt.graph import Value, dims
from pdrt.graph.dims import Shape, Size
from pdrt.lowering import releases
from pdrt.lowering.formulas import reciprocal
from pdrt.lowering.helpers import column, reduced_away, without_axes
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.images import in_layout, read_image, window_pads
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import Pads, replaced
from pdrt.ops.linear import transposed_sizes
from pdrt.ops.registry import at_most


def _pooled_size(b: Builder, size: Size, span: Size, stride: int, slack: Size) -> Size:
    """`slack` is the padding and rounding. Paddle truncates toward zero, which matters if the window does not fit."""
    room = size + slack - span
    always_fits = dims.is_static((span, slack)) and dims.known(span) <= dims.known(slack) + 1
    if always_fits or stride == 1 or b.guess(at_most(0, room)):
        return room // stride + 1
    return dims.apply(truncated_quotient, room, stride) + 1


def _window(op: Op, x: Value) -> Shape:
    return tuple(op.sizes("ksize", "kernel_size", count=x.rank - 2))


def _sliding(b: Builder, op: Op, x: Value, window: Shape) -> tuple[Shape, list[int], Pads]:
    """The output sizes, strides and padding."""
    strides = op.integers("strides", default=[1] * len(window), count=len(window), least=1)
    pads = window_pads(op, x.shape[1:-1], window, strides)
    rounds_up = op.flag("ceil_mode", default=False)
    sizes = tuple(
        _pooled_size(b, size, span, stride, sum(pair) + (stride - 1 if rounds_up else 0))
        for size, span, stride, pair in zip(x.shape[1:-1], window, strides, pads, strict=True)
    )
    return sizes, strides, pads


def _whole_windows(pads: Pads, window: Shape, strides: list[int]) -> Pads:
    """Padding that no window runs past."""
    return tuple((before, after + span + stride) for (before, after), span, stride in zip(pads, window, strides))


def _pooled(b: Builder, op: Op, x: Value, kind: str, exclusive: bool = True) -> Value:
    is_global = op.flag("global_pooling", default=False)
    window = x.shape[1:-1] if is_global else _window(op, x)
    adaptive = op.flag("adaptive", default=False)
    if window == (1,) * (x.rank - 2) if adaptive else is_global:
        return b.reduce(x, kind=kind, axes=tuple(range(1, x.rank - 1)))
    if adaptive:
        return x if window == x.shape[1:-1] else b.adaptive_pool(x, kind=kind, sizes=window)
    sizes, strides, pads = _sliding(b, op, x, window)
    counts_padding = kind == "mean" and not exclusive
    if counts_padding and op.release < releases.POOL_DIVISOR_STOPS_AT_PADDING:
        pads = _whole_windows(pads, window, strides)
    elif counts_padding:
        # Paddle's divisor takes the leading padding for both sides.
        pads = tuple((before, before) for before, _ in pads)
    return b.pool(x, kind=kind, sizes=sizes, window=window, strides=strides, pads=pads, counts_padding=counts_padding)


@lowers("pool2d", "pool3d", "pool2d(X, ksize)", "pool3d(X)")
def _pool(b: Builder, op: Op) -> Value:
    kind = "max" if op.choice("pooling_type", of=("max", "avg")) == "max" else "mean"
    x = read_image(b, op)
    if kind == "max" and op.flag("adaptive", default=False) and not op.flag("global_pooling", default=False):
        # Here Paddle only takes the output size from `adaptive`. Its adaptive max layers use `max_pool*_with_index`.
        window, strides = _window(op, x), op.integers("strides")
        pads = [(0, 0)] * len(window)
        y = b.pool(x, kind=kind, sizes=window, window=window, strides=strides, pads=pads, counts_padding=False)
    else:
        y = _pooled(b, op, x, kind, op.flag("exclusive", default=True))
    return in_layout(b, op, y)


@lowers("max_pool2d_with_index", "max_pool3d_with_index")
@lowers("max_pool2d_with_index(X) -> Out, Mask", "max_pool3d_with_index(X) -> Out, Mask")
def _max_pool_with_index(b: Builder, op: Op) -> dict[str, Value]:
    x = read_image(b, op)
    y, windows = _pooled(b, op, x, "max"), []
    if not op.flag("adaptive", default=False) and not op.flag("global_pooling", default=False):
        window = _window(op, x)
        _, strides, pads = _sliding(b, op, x, window)
        windows = [(span, stride, before) for span, stride, (before, _) in zip(window, strides, pads)]
    places = b.arg_max_pool(x, sizes=y.shape[1:-1], windows=windows)
    return {"Out": b.channels_first(y), "Mask": b.channels_first(places)}


def _fractional_windows(b: Builder, size: Size, bins: int, span: int, phase: Value) -> Value:
    """(bins, width): the pixels in each window of one axis. A window that is short repeats its last."""
    b.require(at_most(bins + max(span - 1, 0), size), "a size of {} cannot give {} windows", size, bins)
    step = b.div(b.scalar(size - span, np.float32), max(bins - bool(span), 1))
    if not span:  # keeps the last window inside
        widest, last = b.div(b.scalar(size // bins + 2, np.float32), step), b.div(size + 1 - size // bins, step)
        phase = b.mul(phase, b.minimum(b.sub(widest, 1), b.sub(last, bins - 1)))
    edges = b.trunc(b.mul(b.add(b.iota(count=bins + 1, dtype=step.dtype), phase), step))
    edges = b.cast(b.sub(edges, b.trunc(b.mul(phase, step))), dtype=np.dtype(np.int64))
    starts, stops = (column(b, b.slice(edges, axis=0, start=start, count=bins)) for start in (0, 1))
    pixels = b.add(starts, b.iota(count=span or size // bins + 2, dtype=edges.dtype))
    return b.minimum(pixels if span else b.minimum(pixels, b.sub(stops, 1)), size - 1)


@lowers("fractional_max_pool2d(X) -> Out, Mask", "fractional_max_pool3d(X) -> Out, Mask")
def _fractional_max_pool(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=3)
    rank = x.rank - 2
    sizes = op.integers("output_size", count=rank, least=1)
    spans = op.integers("kernel_size", default=[0] * rank, count=rank, least=0)
    phase = b.scalar(op.number("random_u", default=0.0), np.float32)
    if phase.constant == 0:
        phase = b.random(kind="uniform", shape=(), dtype=phase.dtype, seed=0)
    places = b.scalar(0, np.int64)  # becomes (*sizes, *window)
    for axis, (size, bins, span) in enumerate(zip(x.shape[2:], sizes, spans)):
        pixels, ones = _fractional_windows(b, size, bins, span, phase), (1,) * rank
        pixels = b.reshape(pixels, shape=replaced(ones, axis, bins) + replaced(ones, axis, pixels.shape[1]))
        places = b.add(b.mul(places, size), pixels)
    places = b.reshape(places, shape=(*sizes, math.prod(places.shape[rank:])))
    values = b.take(b.reshape(x, shape=(*x.shape[:2], math.prod(x.shape[2:]))), places, axis=2)
    best = b.reduce(values, kind="max", axes=(x.rank,))
    first = reduced_away(b, b.where(b.equal(values, best), places, math.prod(x.shape[2:])), "min", [x.rank])
    return {"Out": without_axes(b, best, [x.rank]), "Mask": b.cast(first, dtype=np.dtype(np.int32))}


@lowers("lp_pool2d(X)")
def _lp_pool(b: Builder, op: Op) -> Value:
    x, power = read_image(b, op), op.number("norm_type")
    window = _window(op, x)
    sizes, strides, pads = _sliding(b, op, x, window)
    pads = _whole_windows(pads, window, strides)
    mean = b.pool(
        b.pow(x, power), kind="mean", sizes=sizes, window=window, strides=strides, pads=pads, counts_padding=True
    )
    return in_layout(b, op, b.pow(b.mul(mean, math.prod(window)), reciprocal(power)))


@lowers("unpool", "unpool3d", "unpool(X, Indices, output_size)", "unpool3d(X, Indices)")
def _unpool(b: Builder, op: Op) -> Value:
    x, window = op.input("X", min_rank=3), op.integers("ksize")
    pads = op.integers("paddings", "padding", default=[0] * len(window))
    sizes = op.sizes("output_size", default=[])
    if not sizes or sizes[0] == 0:
        full = transposed_sizes(x.shape[2:], tuple(window), tuple(op.integers("strides")), (1,) * len(window))
        sizes = [size - 2 * pad for size, pad in zip(full, pads)]
    planes = (math.prod(x.shape[:2]), math.prod(x.shape[2:]))
    places = b.reshape(op.input("Indices"), shape=planes)
    y = b.place_in_rows(b.reshape(x, shape=planes), places, width=math.prod(sizes))
    return b.reshape(y, shape=(*x.shape[:2], *sizes))
