"""Kernels that are bound by memory, and compute each element of the result by itself."""

import math
from typing import Any

import numpy as np

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size, ceil_divide, is_static, known
from pdrt.ops.fused import Expression
from pdrt.ops.layout import Pads
from pdrt_backends.cupy.kernels.code import Code, Span, all_of
from pdrt_backends.cupy.kernels.expressions import evaluate, finish
from pdrt_backends.cupy.kernels.rows import REDUCTIONS
from pdrt_backends.cupy.kernels.windows import Window, weighted

LOWEST = repr(float(np.finfo(np.float32).min))

_MOST_UNROLLED_TAPS = 25


def elements(code: Code, out: Operand) -> Span:
    """Each thread writes 16 bytes of floats."""
    return code.flat(out.shape, 1024 if out.dtype == "float16" else 512)


def _pixel_and_channel(code: Code, span: Span) -> list[str]:
    return code.coordinates(span.at, (math.prod(span.shape[:-1]), span.shape[-1]))


def _unrolls(window: Shape) -> bool:
    return is_static(window) and known(math.prod(window)) <= _MOST_UNROLLED_TAPS


def pointwise(code: Code, out: Operand, *operands: Operand, expression: Expression) -> None:
    """With no instructions, it copies."""
    span = elements(code, out)
    code.store(out, evaluate(code, expression, [code.load_broadcast(each, span) for each in operands]), span)


def sum_parts(
    code: Code, out: Operand, parts: Operand, bias: Operand | None = None, *extras: Operand, epilogue: Expression
) -> None:
    """Finishes a product from the sums along the first axis of `parts`, which it adds in order."""
    span, count = elements(code, out), parts.shape[0]
    total = code.let(f"tl.zeros({span.at}.shape, tl.float32)")
    with code.loop(code.parameter(count, "i32")) as part:
        start = f"{code.pointer(parts)} + {part} * {code.size(math.prod(out.shape))}"
        code.line(f"{total} += {code.read(parts, f'{start} + {span.at}', all_of(span.mask))}")
    code.store(out, finish(code, total, bias, extras, epilogue, span), span)


def iota(code: Code, out: Operand, *, count: Size, dtype: Any) -> None:
    span = elements(code, out)
    code.store(out, f"{span.at}.to(tl.{np.dtype(dtype).name})", span)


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
    span, shape = elements(code, out), w.shape[:-2]
    pixel, channel = _pixel_and_channel(code, span)
    window = Window(code, x, pixel, out.shape[:-1], **geometry)
    source = channel if w.shape[-1] == groups else code.let(f"{channel} // {w.shape[-1] // groups}")
    total = code.let(f"tl.zeros({span.at}.shape, tl.float32)")
    with code.loop(math.prod(shape), unrolled=_unrolls(shape)) as tap:
        value = code.read(x, window.pointers(tap, shape, source), all_of(span.mask, window.inside(tap, shape)))
        weight = code.load(w, Span(tap, None, w.shape[:-1]), Span(channel, None, w.shape[-1:]))
        code.line(f"{total} = tl.fma({value}, {weight}, {total})")
    code.store(out, finish(code, total, bias, extras, epilogue, span), span)


def adaptive_pool(code: Code, out: Operand, x: Operand, *, kind: str, sizes: Shape) -> None:
    """Every element walks a window as large as the largest bin, and skips what lies outside its own."""
    span, extents = elements(code, out), x.shape[1:-1]
    image, *position, channel = code.coordinates(span.at, out.shape)
    axes = [(at, code.size(extent), code.size(bins)) for at, extent, bins in zip(position, extents, sizes)]
    firsts = [code.let(f"{at} * {extent} // {bins}") for at, extent, bins in axes]
    ends = [code.let(f"(({at} + 1) * {extent} + {bins} - 1) // {bins}") for at, extent, bins in axes]
    window = tuple(ceil_divide(extent, bins) + 1 for extent, bins in zip(extents, sizes))
    neutral, combine, _ = REDUCTIONS[kind]
    total = code.let(f"tl.full({span.at}.shape, {neutral}, tl.float32)")
    with code.loop(math.prod(window)) as tap:
        source = [code.let(f"{first} + {step}") for first, step in zip(firsts, code.coordinates(tap, window))]
        inside = all_of(span.mask, *(f"{at} < {end}" for at, end in zip(source, ends)))
        pointers = f"{code.pointer(x)} + ({weighted(code, [image, *source, channel], x.strides)})"
        code.line(f"{total} = {combine.format(total, code.read(x, pointers, inside, neutral))}")
    count = " * ".join(f"({end} - {first})" for first, end in zip(firsts, ends))
    code.store(out, total if kind == "max" else f"{total} / ({count}).to(tl.float32)", span)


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
    span = elements(code, out)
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
