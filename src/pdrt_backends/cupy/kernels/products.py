"""Tensor-core kernels: matrix product, convolution as an implicit matrix product, and attention."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size, ceil_divide, known
from pdrt.ops.fused import Expression
from pdrt_backends.cupy.kernels.code import COLUMNS, ROWS, Code, Span, all_of, tile_for
from pdrt_backends.cupy.kernels.expressions import finish
from pdrt_backends.cupy.kernels.maps import LOWEST
from pdrt_backends.cupy.kernels.weights import SplitWeights
from pdrt_backends.cupy.kernels.windows import Window

_TILES = {
    "float16": ((128, 128, 64), (64, 64, 64), (64, 32, 128)),
    "tf32": ((128, 128, 32), (64, 64, 32), (64, 32, 64)),
    "float32": ((128, 64, 32), (64, 64, 32), (64, 32, 32)),
}
"""Rows, columns and depth, for each tier. They fit the shared memory of every card from sm_80 on."""
TIERS = 3
_SMALLEST_TILE = 16


def _dot(code: Code, a: str, b: str, total: str = "None") -> str:
    """Sums are float32. tf32x3 splits each float32 in two, and keeps nearly all its digits with three products."""
    mode = {"float32": ', input_precision="tf32x3"', "tf32": ', input_precision="tf32"', "float16": ""}
    return f"tl.dot({a}, {b}, {total}{mode[code.precision]})"


class _Tile:
    """This program's block of one of `count` matrix products, over one of `splits` parts of the depth.

    Factors are stored in the precision that they are multiplied in. One that is converted on its way to the tensor
    cores passes through registers, which Triton before 3.9 refills while they are still being read.
    """

    def __init__(self, code: Code, count: Size, rows: Shape, columns: Size, depth: Size, splits: int) -> None:
        height, width, step = _TILES[code.precision][code.tier]
        width, self.step = tile_for(columns, width, _SMALLEST_TILE), tile_for(depth, step, _SMALLEST_TILE)
        code.warps = 8 if height * width >= 128 * 64 else 4
        blocks = count, ceil_divide(math.prod(rows), height), ceil_divide(columns, width)
        *split, self.which, down, across = code.grid(*[splits] * (splits > 1), *blocks)
        self._code, self._depth, self._split = code, depth, [Span(each, None, (splits,)) for each in split]
        self.rows = code.span(f"{down} * {height}", height, rows, ROWS)
        self.columns = code.span(f"{across} * {width}", width, (columns,), COLUMNS)
        self.total = code.let(f"tl.zeros(({height}, {width}), tl.float32)")

    @contextmanager
    def steps(self) -> Iterator[str]:
        """Loop over this program's part of the depth. Its length is a parameter, so one kernel serves any `splits`."""
        code, first, count = self._code, "0", self._code.size(self._depth)
        for at, _, (splits,) in self._split:
            share = code.let(f"{code.parameter(ceil_divide(self._depth, splits * self.step), 'i32')} * {self.step}")
            first, count = code.let(f"{at} * {share}"), f"tl.minimum({share}, {count} - {at} * {share})"
        with code.loop(count, self.step) as offset:
            yield code.let(f"{first} + {offset}")

    def add_product(self, left: str, w: Operand, *spans: Span) -> None:
        code = self._code
        right = code.load(w, *spans, widen=code.precision != "float16")
        if isinstance(w.buffer, SplitWeights):
            low = code.load(replace(w, offset=w.offset + known(math.prod(w.shape))), *spans)
            code.line(f"{self.total} += split_dot({left}, {right}, {low})")
        else:
            code.line(f"{self.total} = {_dot(code, left, right, self.total)}")

    def store(self, out: Operand, result: str, *spans: Span) -> None:
        self._code.store(out, result, *self._split, *spans)


def _load_factor(code: Code, operand: Operand, *spans: Span) -> str:
    return code.load(operand, *spans, widen=code.precision != "float16")


def matmul(
    code: Code,
    out: Operand,
    a: Operand,
    b: Operand,
    bias: Operand | None = None,
    *extras: Operand,
    epilogue: Expression = (),
    splits: int = 1,
) -> None:
    """With `splits`, `out` has a leading axis for the sum over each part of the depth."""
    shape, batch_axes, depth = out.shape[splits > 1 :], len(b.shape) - 2, b.shape[-2]
    tile = _Tile(code, math.prod(shape[:batch_axes]), shape[batch_axes:-1], shape[-1], depth, splits)
    batch = Span(tile.which, None, shape[:batch_axes])
    with tile.steps() as start:
        left = _load_factor(code, a, batch, tile.rows, code.span(start, tile.step, (depth,), COLUMNS))
        tile.add_product(left, b, batch, code.span(start, tile.step, (depth,), ROWS), tile.columns)
    spans = batch, tile.rows, tile.columns
    tile.store(out, finish(code, tile.total, bias, extras, epilogue, *spans), *spans)


def conv(
    code: Code,
    out: Operand,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *extras: Operand,
    groups: int,
    epilogue: Expression = (),
    splits: int = 1,
    **geometry: Any,
) -> None:
    *taps, channels, outputs = w.shape
    shape, depth, pixels = tuple(taps), math.prod(w.shape[:-1]), out.shape[splits > 1 : -1]
    tile = _Tile(code, groups, pixels, outputs // groups, depth, splits)
    group = tile.which if groups > 1 else "0"
    columns = Span(code.let(f"{group} * {outputs // groups} + {tile.columns.at}"), tile.columns.mask, (outputs,))
    window = Window(code, x, tile.rows.at, pixels, **geometry)
    with tile.steps() as start:
        if channels % tile.step:
            across = code.span(start, tile.step, (depth,), COLUMNS)
            (tap, channel), in_filter = code.coordinates(across.at, (math.prod(taps), channels)), across.mask
        else:  # a step stays within one tap, so the bounds are tested once a row
            tap, first = code.coordinates(start, (math.prod(taps), channels))
            first = f"tl.multiple_of({first}, {tile.step})"  # Triton before 3.9 cannot tell, and loads one by one
            channel, in_filter = f"{first} + tl.arange(0, {tile.step}){COLUMNS}", None
        pointers = window.pointers(tap, shape, f"{group} * {channels} + {channel}")
        mask = all_of(tile.rows.mask, in_filter, window.inside(tap, shape))
        left = code.read(x, pointers, mask, widen=code.precision != "float16")
        tile.add_product(left, w, code.span(start, tile.step, w.shape[:-1], ROWS), columns)
    tile.store(out, finish(code, tile.total, bias, extras, epilogue, tile.rows, columns), tile.rows, columns)


def attention(
    code: Code, out: Operand, q: Operand, k: Operand, v: Operand, *extras: Operand, epilogue: Expression
) -> None:
    """The scores never reach memory: each block of keys updates a running softmax."""
    (*heads, queries, width), (depth, keys) = out.shape, k.shape[-2:]
    deep, wide = (tile_for(size, 128, _SMALLEST_TILE) for size in (depth, width))
    height, step = 64, 64 if code.precision == "float16" else 32 if max(deep, wide) <= 64 else 16
    which, down = code.grid(math.prod(heads), ceil_divide(queries, height))
    head, rows = Span(which, None, tuple(heads)), code.span(f"{down} * {height}", height, (queries,), ROWS)
    columns = code.span("0", wide, (width,), COLUMNS)
    query = _load_factor(code, q, head, rows, code.span("0", deep, (depth,), COLUMNS))
    # A finite start, so that a first block of keys that are all masked with -inf gives weights of 0 and not NaN.
    top, total = (code.let(f"tl.full(({height}, 1), {start}, tl.float32)") for start in (LOWEST, "0.0"))
    result = code.let(f"tl.zeros(({height}, {wide}), tl.float32)")
    with code.loop(keys, step) as start:
        block = code.span(start, step, (keys,), COLUMNS)
        key = _load_factor(code, k, head, code.span("0", deep, (depth,), ROWS), block)
        scores = finish(code, code.let(_dot(code, query, key)), None, extras, epilogue, head, rows, block)
        scores = code.let(f'tl.where({block.mask}, {scores}, float("-inf"))')
        code.line(f"weights, decay, {top}, {total} = softmax_step({scores}, {top}, {total})")
        value = _load_factor(code, v, head, code.span(start, step, (keys,), ROWS), columns)
        weights = {"float16": "weights.to(tl.float16)", "tf32": "to_tf32(weights)"}.get(code.precision, "weights")
        code.line(f"{result} = {_dot(code, weights, value, f'{result} * decay')}")
    code.store(out, f"{result} / {total}", head, rows, columns)
