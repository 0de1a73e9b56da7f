"""Kernels that combine the elements along an axis. A program takes a few rows, and walks along them in blocks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import ceil_divide
from pdrt.ops.reductions import SOFTMAX_FLOOR
from pdrt_backends.cupy.kernels.code import Code, Span, tile_for

_INFINITY = 'float("inf")'
REDUCTIONS = {
    "sum": ("0.0", "{} + {}", "row_sum"),
    "mean": ("0.0", "{} + {}", "row_sum"),
    "max": (f"-{_INFINITY}", "maximum({}, {})", "row_max"),
    "min": (_INFINITY, "minimum({}, {})", "row_min"),
}
"""The neutral element, how two tiles combine, and how a tile's rows do."""


class _Rows:
    """`x` and `out` with `axes` moved to the end."""

    def __init__(self, code: Code, out: Operand, x: Operand, axes: Sequence[int]) -> None:
        order = [*(axis for axis in range(len(x.shape)) if axis not in axes), *sorted(axes)]
        self._code, self._x, self._out = code, x.permuted(order), out.permuted(order)
        leading, self._shape = self._x.shape[: -len(axes)], self._x.shape[-len(axes) :]
        width, contiguous = math.prod(self._shape), self._x.strides[-1] == 1
        self._block = tile_for(width, 2048 if contiguous else 512)
        height = max(1024 // self._block, 1 if contiguous else 8)
        (program,) = code.grid(ceil_divide(math.prod(leading), height))
        self._rows = code.span(f"{program} * {height}", height, leading, "[:, None]")
        self._tile, self.width = f"({height}, {self._block})", code.size(width)

    def full(self, fill: str, dtype: str = "float32") -> str:
        return self._code.let(f"tl.full({self._tile}, {fill}, tl.{dtype})")

    @contextmanager
    def blocks(self) -> Iterator[tuple[str, Span]]:
        """Loop over the row, giving each block's values and columns."""
        with self._code.loop(math.prod(self._shape), self._block) as start:
            columns = self._code.span(start, self._block, self._shape, "[None, :]")
            yield self._code.load(self._x, self._rows, columns), columns

    def fold(self, kind: str, term: str = "{}") -> str:
        """A reduction of `term`, a template for a function of each element."""
        neutral, combine, across = REDUCTIONS[kind]
        partial = self.full(neutral)
        with self.blocks() as (values, columns):
            terms = f"tl.where({columns.mask}, {term.format(values)}, {neutral})"
            self._code.line(f"{partial} = {combine.format(partial, terms)}")
        return self._code.let(f"{across}({partial})" + (f" / {self.width}" if kind == "mean" else ""))

    def store(self, value: str, columns: Span | None = None) -> None:
        """A block of the result, or its one element for each row."""
        self._code.store(self._out, value, self._rows, columns or Span("0", None, (1,) * len(self._shape)))


def reduce(code: Code, out: Operand, x: Operand, *, kind: str, axes: tuple[int, ...]) -> None:
    rows = _Rows(code, out, x, axes)
    rows.store(rows.fold(kind))


def arg_reduce(code: Code, out: Operand, x: Operand, *, kind: str, axis: int) -> None:
    """A NaN counts as the worst value."""
    rows = _Rows(code, out, x, [axis])
    best, where = rows.full(f"-{_INFINITY}"), rows.full("0", "int32")
    with rows.blocks() as (values, columns):
        key = code.let(f"tl.where({values} != {values}, -{_INFINITY}, {'-' * (kind == 'min')}{values})")
        better = code.let(f"{columns.mask} & ({key} > {best})")
        code.line(f"{where} = tl.where({better}, {columns.at}, {where})")
        code.line(f"{best} = tl.where({better}, {key}, {best})")
    rows.store(f"tl.min(tl.where({best} == row_max({best}), {where}, {rows.width}), 1)[:, None].to(tl.int64)")


def softmax(code: Code, out: Operand, x: Operand, *, axis: int) -> None:
    rows = _Rows(code, out, x, [axis % len(x.shape)])
    weight = f"tl.exp(maximum({{}} - {rows.fold('max')}, {SOFTMAX_FLOOR}))"
    total = rows.fold("sum", weight)
    with rows.blocks() as (values, columns):
        rows.store(f"{weight.format(values)} / {total}", columns)


def layer_norm(
    code: Code, out: Operand, x: Operand, scale: Operand | None, bias: Operand | None, *, epsilon: float
) -> None:
    rows = _Rows(code, out, x, [len(x.shape) - 1])
    centred = f"({{0}} - {rows.fold('mean')})"
    variance = rows.fold("mean", f"{centred} * {centred}")
    gain = code.let(f"1.0 / tl.sqrt_rn({variance} + {code.parameter(epsilon, 'fp32')})")
    with rows.blocks() as (values, columns):
        result = f"{centred.format(values)} * {gain}"
        for sign, vector in ("*", scale), ("+", bias):
            result += f" {sign} {code.load_broadcast(vector, columns)}" if vector else ""
        rows.store(result, columns)
