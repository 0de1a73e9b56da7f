"""Kernels that are bound by memory, and compute each element of the result by itself."""

import itertools
import math
from typing import Any

import numpy as np

from pdrt.compiler.buffers import Buffer
from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size, is_static, known
from pdrt.ops.fused import Expression
from pdrt.ops.layout import Pads
from pdrt_backends.cupy.kernels.code import Code, Span, all_of
from pdrt_backends.cupy.kernels.expressions import evaluate, finish
from pdrt_backends.cupy.kernels.windows import Window, weighted

LOWEST = repr(float(np.finfo(np.float32).min))
BAD_INDEX = Operand(Buffer(4), np.dtype(np.int32), 0, (), ())
"""A flag at the start of the arena, set by a kernel that meets an index out of range."""

_MOST_UNROLLED_TAPS = 25


def _elements(code: Code, out: Operand) -> Span:
    """Each thread writes 16 bytes of floats."""
    return code.flat(out.shape, 1024 if out.dtype == "float16" else 512)


def _pixel_and_channel(code: Code, span: Span) -> list[str]:
    return code.coordinates(span.at, (math.prod(span.shape[:-1]), span.shape[-1]))


def _unrolls(window: Shape) -> bool:
    return is_static(window) and known(math.prod(window)) <= _MOST_UNROLLED_TAPS


def pointwise(code: Code, out: Operand, *operands: Operand, expression: Expression) -> None:
    """With no instructions, it copies."""
    span = _elements(code, out)
    code.store(out, evaluate(code, expression, [code.load_broadcast(each, span) for each in operands]), span)


def take(code: Code, out: Operand, x: Operand, indices: Operand, *, axis: int, from_end: bool = False) -> None:
    span, size = _elements(code, out), code.size(x.shape[axis])
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    outer, which, inner = code.coordinates(span.at, tuple(map(math.prod, (before, indices.shape, after))))
    index = code.load(indices, Span(which, span.mask, indices.shape))
    if from_end:
        index = code.let(f"tl.where({index} < 0, {index} + {size}, {index})")
    valid = code.let(f"({index} >= 0) & ({index} < {size})")
    code.line(f"tl.store({code.pointer(BAD_INDEX)} + {span.at} * 0, 1, {span.mask} & ~{valid})")
    chosen = Span(code.let(f"{index}.to(tl.int32)"), valid, (x.shape[axis],))
    code.store(out, code.load(x, Span(outer, span.mask, before), chosen, Span(inner, None, after)), span)


def depthwise(
    code: Code,
    out: Operand,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *extras: Operand,
    groups: int,
    epilogue: Expression = (),
    **geometry: Any,
) -> None:
    span, shape = _elements(code, out), w.shape[:-2]
    pixel, channel = _pixel_and_channel(code, span)
    window = Window(code, x, pixel, out.shape[:-1], **geometry)
    source = channel if w.shape[-1] == groups else code.let(f"{channel} // {w.shape[-1] // groups}")
    total = code.let(f"tl.zeros({span.at}.shape, tl.float32)")
    with code.loop(math.prod(shape), unrolled=_unrolls(shape)) as tap:
        value = code.read(x, window.pointers(tap, shape, source), all_of(span.mask, window.inside(tap, shape)))
        weight = code.load(w, Span(tap, None, w.shape[:-1]), Span(channel, None, w.shape[-1:]))
        code.line(f"{total} = tl.fma({value}, {weight}, {total})")
    code.store(out, finish(code, total, bias, extras, epilogue, span), span)


def pool(
    code: Code,
    out: Operand,
    x: Operand,
    *,
    kind: str,
    sizes: Shape,
    window: Shape,
    strides: Shape,
    pads: Pads,
    counts_padding: bool = False,
) -> None:
    span = _elements(code, out)
    pixel, channel = _pixel_and_channel(code, span)
    sliding = Window(code, x, pixel, out.shape[:-1], strides, pads, (1,) * len(sizes))
    start = 'float("-inf")' if kind == "max" else "0.0"
    total = code.let(f"tl.full({span.at}.shape, {start}, tl.float32)")
    with code.loop(math.prod(window), unrolled=_unrolls(window)) as tap:
        inside = sliding.inside(tap, window)
        value = code.read(x, sliding.pointers(tap, window, channel), all_of(span.mask, inside))
        if kind == "max":
            code.line(f"{total} = maximum({total}, tl.where({inside}, {value}, {LOWEST}))")
        else:
            code.line(f"{total} += {value}")
    count = sliding.covered(window, pads if counts_padding else ((0, 0),) * len(pads))
    code.store(out, total if kind == "max" else f"{total} / ({count}).to(tl.float32)", span)


def _samples(code: Code, at: str, size: Size, ratio: Any, kind: str, centred: bool) -> list[tuple[str, str]]:
    """The source indices on one axis, with their weights."""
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
    span = _elements(code, out)
    image, *position, channel = code.coordinates(span.at, out.shape)
    axes = [_samples(code, *each, kind, centred) for each in zip(position, x.shape[1:-1], ratios)]
    terms = []
    for corner in itertools.product(*axes):
        offset = weighted(code, [image, *(index for index, _ in corner), channel], x.strides)
        value = code.read(x, f"{code.pointer(x)} + ({offset})", all_of(span.mask))
        terms.append(" * ".join([value, *(weight for _, weight in corner)]))
    code.store(out, code.let(" + ".join(terms)), span)
