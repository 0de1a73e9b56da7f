"""Kernels that read each element of the result from a place that they work out: by indices, padding or sampling."""

import itertools
import math
from typing import Any

import numpy as np

from pdrt.compiler.buffers import Buffer
from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size, ceil_divide
from pdrt.ops.layout import Pads
from pdrt.ops.sampling import MAX_SAMPLES_PER_BIN_SIDE
from pdrt_backends.cupy.kernels.code import Code, Span, all_of, tile_for
from pdrt_backends.cupy.kernels.maps import elements
from pdrt_backends.cupy.kernels.windows import weighted

BAD_INDEX = Operand(Buffer(4), np.dtype(np.int32), 0, (), ())
"""A flag at the start of the arena, set by a kernel that meets an index out of range, or a box that is too large."""
FLAGGING_OPS = ("take", "take_nd", "roi_align")

_Samples = list[tuple[str, str]]
"""The source indices on one axis, with their weights."""


def _chosen(code: Code, span: Span, indices: Operand, which: Span, size: Size, from_end: bool) -> Span:
    """Positions on an axis of `size`. One that is out of range is masked, and sets the flag."""
    index, end = code.load(indices, which), code.size(size)
    if from_end:
        index = code.let(f"tl.where({index} < 0, {index} + {end}, {index})")
    valid = code.let(f"({index} >= 0) & ({index} < {end})")
    code.line(f"tl.store({code.pointer(BAD_INDEX)} + {span.at} * 0, 1, {span.mask} & ~{valid})")
    return Span(code.let(f"{index}.to(tl.int32)"), valid, (size,))


def take(code: Code, out: Operand, x: Operand, indices: Operand, *, axis: int, from_end: bool = False) -> None:
    span, before, after = elements(code, out), x.shape[:axis], x.shape[axis + 1 :]
    outer, which, inner = code.coordinates(span.at, tuple(map(math.prod, (before, indices.shape, after))))
    chosen = _chosen(code, span, indices, Span(which, span.mask, indices.shape), x.shape[axis], from_end)
    code.store(out, code.load(x, Span(outer, span.mask, before), chosen, Span(inner, None, after)), span)


def take_nd(code: Code, out: Operand, x: Operand, *indices: Operand) -> None:
    span, after = elements(code, out), x.shape[len(indices) :]
    leading = out.shape[: len(out.shape) - len(after)]
    which, inner = code.coordinates(span.at, (math.prod(leading), math.prod(after)))
    chosen = [_chosen(code, span, each, Span(which, span.mask, leading), n, True) for each, n in zip(indices, x.shape)]
    code.store(out, code.load(x, *chosen, Span(inner, span.mask, after)), span)


def _padded_from(code: Code, at: str, size: str, mode: str) -> str:
    """The element that position `at`, which may be off the axis, repeats."""
    if mode == "reflect":
        period = code.let(f"tl.maximum(2 * {size} - 2, 1)")
        return code.let(f"tl.minimum(tl.abs({at}) % {period}, {period} - tl.abs({at}) % {period})")
    wrapped = f"({at} % {size} + {size}) % {size}"
    return code.let(wrapped if mode == "wrap" else f"tl.minimum(tl.maximum({at}, 0), {size} - 1)")


def pad(code: Code, out: Operand, x: Operand, *, pads: Pads, mode: str = "constant", fill: float = 0) -> None:
    span, inside = elements(code, out), []
    position = code.coordinates(span.at, out.shape)
    for axis, (before, after) in enumerate(pads):
        if (before, after) != (0, 0):
            at, size = code.let(f"{position[axis]} - {code.size(before)}"), code.size(x.shape[axis])
            position[axis] = at if mode == "constant" else _padded_from(code, at, size, mode)
            inside += [f"({at} >= 0) & ({at} < {size})"] * (mode == "constant")
    mask = code.let(all_of(span.mask, *inside))
    value = code.read(x, f"{code.pointer(x)} + ({weighted(code, position, x.strides)})", mask)
    code.store(out, code.let(f"tl.where({mask}, {value}, {code.parameter(fill, 'fp32')})"), span)


def _interpolated(code: Code, x: Operand, span: Span, image: str, axes: list[_Samples], channel: str) -> str:
    terms = []
    for corner in itertools.product(*axes):
        offset = weighted(code, [image, *(index for index, _ in corner), channel], x.strides)
        value = code.read(x, f"{code.pointer(x)} + ({offset})", all_of(span.mask))
        terms.append(" * ".join([value, *(weight for _, weight in corner)]))
    return code.let(" + ".join(terms))


def _resized_from(code: Code, at: str, size: Size, ratio: Any, kind: str, centred: bool) -> _Samples:
    scale, half, last = code.parameter(ratio, "fp32"), 0.5 if centred else 0.0, code.size(size - 1)
    if kind == "nearest":
        return [(code.let(f"tl.minimum(({scale} * {at}.to(tl.float32) + {half}).to(tl.int32), {last})"), "1.0")]
    position = code.let(f"tl.maximum({scale} * ({at}.to(tl.float32) + {half}) - {half}, 0.0)")
    base = code.let(f"{position}.to(tl.int32)")
    fraction = code.let(f"{position} - {base}.to(tl.float32)")
    return [(f"tl.minimum({base}, {last})", f"(1.0 - {fraction})"), (f"tl.minimum({base} + 1, {last})", fraction)]


def resize(
    code: Code, out: Operand, x: Operand, *, kind: str, sizes: Shape, ratios: tuple[Any, ...], centred: bool
) -> None:
    span = elements(code, out)
    image, *position, channel = code.coordinates(span.at, out.shape)
    axes = [_resized_from(code, *each, kind, centred) for each in zip(position, x.shape[1:-1], ratios)]
    code.store(out, _interpolated(code, x, span, image, axes, channel), span)


def _grid_position(code: Code, unit: str, size: Size, padding: str, align_corners: bool) -> str:
    """In pixels, from a coordinate that runs from -1 to 1."""
    extent, margin = code.parameter(size - 1 if align_corners else size, "fp32"), 0.0 if align_corners else 0.5
    position = code.let(f"({unit} + 1.0) * ({extent} * 0.5) - {margin}")
    if padding == "reflection":
        distance, period = code.let(f"tl.abs({position} + {margin})"), code.let(f"tl.maximum(2.0 * {extent}, 1.0)")
        folded = code.let(f"{distance} - tl.floor(tl.div_rn({distance}, {period})) * {period}")
        position = code.let(f"minimum({folded}, {period} - {folded}) - {margin}")
    clamped = f"minimum(maximum({position}, 0.0), {code.parameter(size - 1, 'fp32')})"
    return position if padding == "zeros" else code.let(clamped)


def _neighbours(code: Code, position: str, size: Size, kind: str) -> _Samples:
    """A pixel outside the image weighs nothing."""
    rounding = {"linear": "tl.floor", "nearest": "rounded_away", "nearest_even": "libdevice.rint"}[kind]
    low = code.let(f"{rounding}({position})")
    fraction = code.let(f"{position} - {low}")
    pairs = [(low, f"(1.0 - {fraction})"), (f"({low} + 1.0)", fraction)] if kind == "linear" else [(low, "1.0")]
    inside = [code.let(f"({at} >= 0) & ({at} < {code.parameter(size, 'fp32')})") for at, _ in pairs]
    return [
        (code.let(f"tl.where({ok}, {at}, 0.0).to(tl.int32)"), code.let(f"{weight} * {ok}.to(tl.float32)"))
        for (at, weight), ok in zip(pairs, inside)
    ]


def grid_sample(
    code: Code, out: Operand, x: Operand, grid: Operand, *, kind: str, padding: str, align_corners: bool
) -> None:
    span, sizes, axes = elements(code, out), x.shape[1:-1], []
    image, pixel, channel = code.coordinates(span.at, (out.shape[0], math.prod(out.shape[1:-1]), out.shape[-1]))
    point = Span(image, span.mask, grid.shape[:1]), Span(pixel, None, grid.shape[1:-1])
    for axis, size in enumerate(sizes):
        unit = code.load(grid, *point, Span(str(len(sizes) - 1 - axis), None, (len(sizes),)))
        axes.append(_neighbours(code, _grid_position(code, unit, size, padding, align_corners), size, kind))
    code.store(out, _interpolated(code, x, span, image, axes, channel), span)


def _bin_samples(code: Code, position: str, size: Size) -> _Samples:
    """A sample over a pixel outside the image weighs nothing, and a nearer one moves onto it."""
    extent = code.parameter(size, "fp32")
    counts = code.let(f"(({position} >= -1.0) & ({position} <= {extent})).to(tl.float32)")
    clamped = code.let(f"tl.minimum(tl.maximum({position}, 0.0), {extent} - 1.0)")
    return [(at, f"{weight} * {counts}") for at, weight in _neighbours(code, clamped, size, "linear")]


def roi_align(
    code: Code,
    out: Operand,
    x: Operand,
    boxes: Operand,
    images: Operand,
    *,
    sizes: Shape,
    scale: float,
    samples: int,
    aligned: bool,
) -> None:
    """A program takes one bin, since the number of samples differs from box to box."""
    block = tile_for(x.shape[-1], 256)
    *position, part = code.grid(*out.shape[:-1], ceil_divide(x.shape[-1], block))
    box, *bins = (Span(at, None, (size,)) for at, size in zip(position, out.shape))
    channels, image = code.span(f"{part} * {block}", block, x.shape[-1:]), code.load(images, box)
    corners = [code.load(boxes, box, Span(str(at), None, (4,))) for at in range(4)]
    x1, y1, x2, y2 = (code.let(f"{each} * {code.parameter(scale, 'fp32')} - {0.5 * aligned}") for each in corners)
    sides = [f"{end} - {start}" if aligned else f"maximum({end} - {start}, 1.0)" for start, end in ((y1, y2), (x1, x2))]
    steps = [code.let(f"tl.div_rn({side}, {code.parameter(size, 'fp32')})") for side, size in zip(sides, sizes)]
    counts = [code.parameter(samples, "fp32") if samples > 0 else code.let(f"tl.ceil({step})") for step in steps]
    fits = code.let(all_of(*(f"{each} <= {MAX_SAMPLES_PER_BIN_SIDE}" for each in counts)))
    code.line(f"tl.store({code.pointer(BAD_INDEX)}, 1, ~{fits})")
    total = code.let(f"tl.zeros(({block},), tl.float32)")
    trips = [f"tl.where({fits}, tl.maximum({each}, 0.0), 0.0).to(tl.int32)" for each in counts]
    with code.loop(trips[0]) as down, code.loop(trips[1]) as across:
        axes = [
            _bin_samples(code, code.let(f"{start} + {at.at} * {step} + ({sample} + 0.5) * {step} / {count}"), size)
            for start, at, step, sample, count, size in zip((y1, x1), bins, steps, (down, across), counts, x.shape[1:])
        ]
        code.line(f"{total} += {_interpolated(code, x, channels, image, axes, channels.at)}")
    code.store(out, f"{total} / ({counts[0]} * {counts[1]})", box, *bins, channels)
