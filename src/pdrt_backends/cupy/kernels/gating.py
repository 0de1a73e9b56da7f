"""Squeeze-excite in two kernels, each spread over the images, stripes of their pixels, and blocks of channels.

The first layer is linear, so each program of the first kernel gives a part of its sums. Each of the second adds those
parts up for itself, and so needs no kernel between.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Size, ceil_divide, known, minimum
from pdrt.ops.fused import Expression
from pdrt_backends.cupy.kernels.code import COLUMNS, ROWS, Code, Span, tile_for
from pdrt_backends.cupy.kernels.expressions import finish

MOST_HIDDEN = 256
_CHANNELS, _PIXELS, _PARTS = 32, 128, 16
_SQUEEZING_PROGRAMS, _EXCITING_PROGRAMS = 64, 512
"""At most, for one image. So its sums do not depend on the batch."""


def _stripes_and_blocks(x: Operand, programs: int) -> tuple[Size, int]:
    blocks = known(ceil_divide(x.shape[-1], _CHANNELS))
    return minimum(ceil_divide(math.prod(x.shape[1:-1]), _PIXELS), max(programs // blocks, 1)), blocks


def parts_for(x: Operand) -> Size:
    return math.prod(_stripes_and_blocks(x, _SQUEEZING_PROGRAMS))


class _Patch:
    def __init__(self, code: Code, x: Operand, programs: int) -> None:
        code.warps = 8
        self._code, self._pixels, (self._stripes, blocks) = code, x.shape[1:-1], _stripes_and_blocks(x, programs)
        image, self._stripe, self.block = code.grid(x.shape[0], self._stripes, blocks)
        self.image, self.part = Span(image, None, x.shape[:1]), code.let(f"{self._stripe} * {blocks} + {self.block}")
        self.channels = code.span(f"{self.block} * {_CHANNELS}", _CHANNELS, x.shape[-1:], COLUMNS)

    @contextmanager
    def pixels(self) -> Iterator[Span]:
        code = self._code
        with code.loop(ceil_divide(math.prod(self._pixels), _PIXELS * self._stripes)) as turn:
            start = f"({turn} * {code.size(self._stripes)} + {self._stripe}) * {_PIXELS}"
            yield code.span(start, _PIXELS, self._pixels, ROWS)


def squeeze(code: Code, parts: Operand, x: Operand, w: Operand) -> None:
    """`parts` is (images, `parts_for(x)`, hidden)."""
    patch, hidden = _Patch(code, x, _SQUEEZING_PROGRAMS), w.shape[1]
    total = code.let(f"tl.zeros(({_PIXELS}, {_CHANNELS}), tl.float32)")
    with patch.pixels() as pixels:
        code.line(f"{total} += {code.load(x, patch.image, pixels, patch.channels)}")
    means = code.let(f"tl.sum({total}, 0){ROWS} / {code.parameter(math.prod(x.shape[1:-1]), 'fp32')}")
    channels = code.span(f"{patch.block} * {_CHANNELS}", _CHANNELS, w.shape[:1], ROWS)
    units = code.span("0", tile_for(hidden, MOST_HIDDEN), (hidden,), COLUMNS)
    sums = code.let(f"column_sum({means} * {code.load(w, channels, units)})")
    code.store(parts, sums, patch.image, Span(patch.part, None, parts.shape[1:2]), units)


def excite(
    code: Code,
    out: Operand,
    parts: Operand,
    hidden_bias: Operand | None,
    w: Operand,
    gate_bias: Operand | None,
    *extras: Operand,
    epilogues: Sequence[Expression],
    counts: Sequence[int],
    expression: Expression,
) -> None:
    patch, height = _Patch(code, out, _EXCITING_PROGRAMS), tile_for(w.shape[0], MOST_HIDDEN)
    units, pooled = code.span("0", height, w.shape[:1], ROWS), Span("0", None, (1,) * (len(out.shape) - 2))
    total = code.let(f"tl.zeros(({height}, {_PARTS}), tl.float32)")
    with code.loop(parts.shape[1], _PARTS) as start:
        some = code.span(start, _PARTS, parts.shape[1:2], COLUMNS)
        code.line(f"{total} += {code.load(parts, patch.image, some, units)}")
    first, second, sums = counts[0], sum(counts), code.let(f"row_sum({total})")
    hidden = finish(code, sums, hidden_bias, extras[:first], epilogues[0], patch.image, pooled, units)
    sums = code.let(f"column_sum(tl.where({units.mask}, {hidden}, 0.0) * {code.load(w, units, patch.channels)})")
    gate = finish(code, sums, gate_bias, extras[first:second], epilogues[1], patch.image, pooled, patch.channels)
    with patch.pixels() as pixels:
        spans = patch.image, pixels, patch.channels
        code.store(out, finish(code, gate, None, extras[second:], expression, *spans), *spans)
