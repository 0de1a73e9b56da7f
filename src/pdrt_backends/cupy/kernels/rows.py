"""Kernels that combine the elements along an axis. A program takes a few rows, and walks along them in blocks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import ceil_divide
from pdrt.ops.reductions import SOFTMAX_FLOOR
from pdrt_backends.cupy.kernels.code import COLUMNS, ROWS, Code, Span, tile_for

_INFINITY = 'float("inf")'
REDUCTIONS = {
    "sum": ("0.0", "{} + {}", "row_sum"),
    "mean": ("0.0", "{} + {}", "row_sum"),
    "max": (f"-{_INFINITY}", "maximum({}, {})", "row_max"),
    "min": (_INFINITY, "minimum({}, {})", "row_min"),
}
"""The neutral element, how two tiles combine, and how a tile's rows do."""
TESTS = {"any": "max", "all": "min"}


class _Rows:
    """`x`, and each result, with `axes` moved to the end."""

    def __init__(self, code: Code, x: Operand, axes: Sequence[int]) -> None:
        self._order = [*(axis for axis in range(len(x.shape)) if axis not in axes), *sorted(axes)]
        self._code, self._x = code, x.permuted(self._order)
        leading, self._shape = self._x.shape[: -len(axes)], self._x.shape[-len(axes) :]
        width, contiguous = math.prod(self._shape), self._x.strides[-1] == 1
        self._block = tile_for(width, 2048 if contiguous else 512)
        height = max(1024 // self._block, 1 if contiguous else 8)
        (program,) = code.grid(ceil_divide(math.prod(leading), height))
        self._rows = code.span(f"{program} * {height}", height, leading, ROWS)
        self._tile, self.width = f"({height}, {self._block})", code.size(width)

    def full(self, fill: str, dtype: str = "float32") -> str:
        return self._code.let(f"tl.full({self._tile}, {fill}, tl.{dtype})")

    def load(self, columns: Span, fill: str = "0") -> str:
        return self._code.load(self._x, self._rows, columns, fill=fill)

    @contextmanager
    def columns(self) -> Iterator[Span]:
        """Loop over the row, a block at a time."""
        with self._code.loop(math.prod(self._shape), self._block) as start:
            yield self._code.span(start, self._block, self._shape, COLUMNS)

    @contextmanager
    def blocks(self) -> Iterator[tuple[str, Span]]:
        with self.columns() as columns:
            yield self.load(columns), columns

    def fold(self, kind: str, term: str = "{}") -> str:
        """A reduction of `term`, a template for a function of each element."""
        neutral, combine, across = REDUCTIONS[kind]
        partial = self.full(neutral)
        with self.blocks() as (values, columns):
            terms = f"tl.where({columns.mask}, {term.format(values)}, {neutral})"
            self._code.line(f"{partial} = {combine.format(partial, terms)}")
        return self._code.let(f"{across}({partial})" + (f" / {self.width}" if kind == "mean" else ""))

    def store(self, out: Operand, value: str, columns: Span | None = None) -> None:
        """A block of the result, or its one element for each row."""
        columns = columns or Span("0", None, (1,) * len(self._shape))
        self._code.store(out.permuted(self._order), value, self._rows, columns)

    def first_best(self, kind: str) -> str:
        """The position of the first max or min. A NaN counts as the worst value."""
        code, best, where = self._code, self.full(f"-{_INFINITY}"), self.full("0", "int32")
        with self.blocks() as (values, columns):
            key = code.let(f"tl.where({values} != {values}, -{_INFINITY}, {'-' * (kind == 'min')}{values})")
            better = code.let(f"{columns.mask} & ({key} > {best})")
            code.line(f"{where} = tl.where({better}, {columns.at}, {where})")
            code.line(f"{best} = tl.where({better}, {key}, {best})")
        return f"tl.min(tl.where({best} == row_max({best}), {where}, {self.width}), 1)[:, None].to(tl.int64)"

    def softmax_weight(self) -> str:
        """A template for an element's share, before it is divided by the sum."""
        return f"tl.exp(maximum({{}} - {self.fold('max')}, {SOFTMAX_FLOOR}))"


def reduce(code: Code, out: Operand, x: Operand, *, kind: str, axes: tuple[int, ...]) -> None:
    rows = _Rows(code, x, axes)
    if kind in TESTS:
        rows.store(out, f"{rows.fold(TESTS[kind], '({} != 0).to(tl.float32)')} > 0")
    else:
        rows.store(out, rows.fold(kind))


def arg_reduce(code: Code, out: Operand, x: Operand, *, kind: str, axis: int) -> None:
    rows = _Rows(code, x, [axis])
    rows.store(out, rows.first_best(kind))


def softmax(code: Code, out: Operand, x: Operand, *, axis: int) -> None:
    rows = _Rows(code, x, [axis % len(x.shape)])
    total = rows.fold("sum", weight := rows.softmax_weight())
    with rows.blocks() as (values, columns):
        rows.store(out, f"{weight.format(values)} / {total}", columns)


def softmax_top(code: Code, index: Operand, score: Operand, x: Operand) -> None:
    rows = _Rows(code, x, [len(x.shape) - 1])
    rows.store(index, rows.first_best("max"))
    rows.store(score, f"1.0 / {rows.fold('sum', rows.softmax_weight())}")


def accumulate(code: Code, out: Operand, x: Operand, *, kind: str, axis: int, exclusive: bool, reverse: bool) -> None:
    """A block's own totals, joined to the last of the block before. With `exclusive` it reads one element behind."""
    rows, (neutral, sign) = _Rows(code, x, [axis % len(x.shape)]), (0, "+") if kind == "sum" else (1, "*")
    carried = rows.full(str(neutral), "float32" if x.dtype.kind == "f" else x.dtype.name)

    def placed(columns: Span, behind: bool) -> Span:
        at = code.let(f"{columns.at} - {int(behind)}")
        return Span(
            code.let(f"{rows.width} - 1 - {at}") if reverse else at, f"{columns.mask} & ({at} >= 0)", columns.shape
        )

    with rows.columns() as columns:
        values = rows.load(placed(columns, exclusive), fill=str(neutral))
        totals = code.let(f"{carried} {sign} tl.cum{kind}({values}, 1).to({carried}.dtype)")
        rows.store(out, totals, placed(columns, False))
        last = f"row_sum(tl.where(({columns.at} + 1) % {totals}.shape[1] == 0, {totals}, 0))"
        code.line(f"{carried} = tl.broadcast_to({last}.to({carried}.dtype), {carried}.shape)")


def layer_norm(
    code: Code, out: Operand, x: Operand, scale: Operand | None, bias: Operand | None, *, epsilon: float
) -> None:
    rows = _Rows(code, x, [len(x.shape) - 1])
    centred = f"({{0}} - {rows.fold('mean')})"
    variance = rows.fold("mean", f"{centred} * {centred}")
    gain = code.let(f"1.0 / tl.sqrt_rn({variance} + {code.parameter(epsilon, 'fp32')})")
    with rows.blocks() as (values, columns):
        result = f"{centred.format(values)} * {gain}"
        for sign, vector in ("*", scale), ("+", bias):
            result += f" {sign} {code.load_broadcast(vector, columns)}" if vector else ""
        rows.store(out, result, columns)
