"""Tensor-core kernels: matrix product, convolution as an implicit matrix product, and attention."""

import math
from typing import Any

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size, ceil_divide
from pdrt.ops.fused import Expression
from pdrt_backends.cupy.kernels.code import Code, Span, all_of, tile_for
from pdrt_backends.cupy.kernels.expressions import finish
from pdrt_backends.cupy.kernels.maps import LOWEST
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.kernels.windows import Window

_TILES = {
    "float16": ((128, 128, 64), (64, 64, 64), (64, 32, 128)),
    "tf32": ((128, 128, 32), (64, 64, 32), (64, 32, 64)),
    "float32": ((128, 64, 32), (64, 64, 32), (64, 32, 32)),
}
"""Rows, columns and depth, for each tier. They fit the shared memory of every card from sm_80 on."""
TIERS = 3
_SMALLEST_TILE = 16
_ROWS, _COLUMNS = "[:, None]", "[None, :]"


def _factor(code: Code, tile: str, source: Operand | None = None) -> str:
    """A tile as the tensor cores take it. Weights were made ready when they were loaded."""
    if code.precision == "float16":
        return f"{tile}.to(tl.float16)"
    ready = code.precision == "float32" or (source is not None and isinstance(source.buffer, Weights))
    return tile if ready else f"to_tf32({tile})"


def _load_factor(code: Code, operand: Operand, *spans: Span) -> str:
    return _factor(code, code.load(operand, *spans, widen=code.precision != "float16"), operand)


def _dot(code: Code, a: str, b: str, total: str = "None") -> str:
    """Sums are float32. tf32x3 splits each float32 in two, and keeps nearly all its digits with three products."""
    mode = {"float32": ', input_precision="tf32x3"', "tf32": ', input_precision="tf32"', "float16": ""}
    return f"tl.dot({a}, {b}, {total}{mode[code.precision]})"


class _Tile:
    """This program's block of one of `count` matrix products."""

    def __init__(self, code: Code, count: Size, rows: Shape, columns: Size, depth: Size) -> None:
        height, width, step = _TILES[code.precision][code.tier]
        width, self.step = tile_for(columns, width, _SMALLEST_TILE), tile_for(depth, step, _SMALLEST_TILE)
        code.warps = 8 if height * width >= 128 * 64 else 4
        self.which, down, across = code.grid(count, ceil_divide(math.prod(rows), height), ceil_divide(columns, width))
        self.rows = code.span(f"{down} * {height}", height, rows, _ROWS)
        self.columns = code.span(f"{across} * {width}", width, (columns,), _COLUMNS)
        self.total = code.let(f"tl.zeros(({height}, {width}), tl.float32)")


def matmul(
    code: Code,
    out: Operand,
    a: Operand,
    b: Operand,
    bias: Operand | None = None,
    *extras: Operand,
    epilogue: Expression = (),
) -> None:
    split = len(b.shape) - 2
    depth = b.shape[-2]
    tile = _Tile(code, math.prod(out.shape[:split]), out.shape[split:-1], out.shape[-1], depth)
    batch = Span(tile.which, None, out.shape[:split])
    with code.loop(depth, tile.step) as start:
        left = _load_factor(code, a, batch, tile.rows, code.span(start, tile.step, (depth,), _COLUMNS))
        right = _load_factor(code, b, batch, code.span(start, tile.step, (depth,), _ROWS), tile.columns)
        code.line(f"{tile.total} = {_dot(code, left, right, tile.total)}")
    spans = batch, tile.rows, tile.columns
    code.store(out, finish(code, tile.total, bias, extras, epilogue, *spans), *spans)


def pointwise_conv(
    code: Code, out: Operand, x: Operand, w: Operand, *others: Any, epilogue: Expression = (), **geometry: Any
) -> None:
    matmul(code, out, x, w.with_unit_axes(w.shape[-2:]), *others, epilogue=epilogue)


def conv(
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
    *taps, channels, outputs = w.shape
    shape, depth = tuple(taps), math.prod(w.shape[:-1])
    tile = _Tile(code, groups, out.shape[:-1], outputs // groups, depth)
    group = tile.which if groups > 1 else "0"
    columns = Span(code.let(f"{group} * {outputs // groups} + {tile.columns.at}"), tile.columns.mask, (outputs,))
    window = Window(code, x, tile.rows.at, out.shape[:-1], **geometry)
    with code.loop(depth, tile.step) as start:
        if channels % tile.step:
            across = code.span(start, tile.step, (depth,), _COLUMNS)
            (tap, channel), in_filter = code.coordinates(across.at, (math.prod(taps), channels)), across.mask
        else:  # a step stays within one tap, so the bounds are tested once a row
            tap, first = code.coordinates(start, (math.prod(taps), channels))
            channel, in_filter = f"{first} + tl.arange(0, {tile.step}){_COLUMNS}", None
        pointers = window.pointers(tap, shape, f"{group} * {channels} + {channel}")
        mask = all_of(tile.rows.mask, in_filter, window.inside(tap, shape))
        left = _factor(code, code.read(x, pointers, mask, widen=code.precision != "float16"))
        right = _load_factor(code, w, code.span(start, tile.step, w.shape[:-1], _ROWS), columns)
        code.line(f"{tile.total} = {_dot(code, left, right, tile.total)}")
    code.store(out, finish(code, tile.total, bias, extras, epilogue, tile.rows, columns), tile.rows, columns)


def attention(
    code: Code, out: Operand, q: Operand, k: Operand, v: Operand, *extras: Operand, epilogue: Expression
) -> None:
    """The scores never reach memory: each block of keys updates a running softmax."""
    (*heads, queries, width), (depth, keys) = out.shape, k.shape[-2:]
    deep, wide = (tile_for(size, 128, _SMALLEST_TILE) for size in (depth, width))
    height, step = 64, 64 if code.precision == "float16" else 32 if max(deep, wide) <= 64 else 16
    which, down = code.grid(math.prod(heads), ceil_divide(queries, height))
    head, rows = Span(which, None, tuple(heads)), code.span(f"{down} * {height}", height, (queries,), _ROWS)
    columns = code.span("0", wide, (width,), _COLUMNS)
    query = code.let(_load_factor(code, q, head, rows, code.span("0", deep, (depth,), _COLUMNS)))
    # A finite start, so that a first block of keys that are all masked with -inf gives weights of 0 and not NaN.
    top, total = (code.let(f"tl.full(({height}, 1), {start}, tl.float32)") for start in (LOWEST, "0.0"))
    result = code.let(f"tl.zeros(({height}, {wide}), tl.float32)")
    with code.loop(keys, step) as start:
        block = code.span(start, step, (keys,), _COLUMNS)
        key = _load_factor(code, k, head, code.span("0", deep, (depth,), _ROWS), block)
        scores = finish(code, code.let(_dot(code, query, key)), None, extras, epilogue, head, rows, block)
        scores = code.let(f'tl.where({block.mask}, {scores}, float("-inf"))')
        code.line(f"weights, decay, {top}, {total} = softmax_step({scores}, {top}, {total})")
        value = _load_factor(code, v, head, code.span(start, step, (keys,), _ROWS), columns)
        code.line(f"{result} = {_dot(code, _factor(code, 'weights'), value, f'{result} * decay')}")
    code.store(out, f"{result} / {total}", head, rows, columns)
