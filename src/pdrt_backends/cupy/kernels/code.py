"""The source of one kernel, built line by line. Only integers and generated names enter it, never a model's text."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pdrt.compiler.buffers import Buffer
from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Dim, Shape, Size, ceil_divide, typical

TRITON_TYPES = {"float32": "fp32", "float16": "fp16", "int32": "i32", "int64": "i64", "bool": "u8", "uint8": "u8"}
ROWS, COLUMNS = "[:, None]", "[None, :]"
ALIGNMENT = 16
"""In bytes. Triton vectorises and pipelines only the accesses that it knows to be this aligned."""


class Kernel(NamedTuple):
    """All that compiling needs. Equal kernels are compiled once."""

    name: str
    source: str
    parameters: tuple[tuple[str, str], ...]
    """Names and Triton types."""
    aligned: tuple[int, ...]
    """The positions of the pointers that are multiples of `ALIGNMENT`."""
    warps: int


class Span(NamedTuple):
    """Flat positions within consecutive axes of a tensor, as names in the source."""

    at: str
    mask: str | None
    shape: Shape


def known_factor(size: Size) -> int:
    """The largest power of two, up to 16, that always divides `size`."""
    return math.gcd(16, *(size.terms.values() if isinstance(size, Dim) else [size]))


def tile_for(size: Size, most: int, least: int = 1) -> int:
    """The power of two that covers a typical `size`, within limits."""
    return max(least, min(most, 1 << (max(typical(size), 1) - 1).bit_length()))


def all_of(*masks: str | None) -> str:
    return " & ".join(f"({mask})" for mask in masks if mask) or "None"


class Code:
    """Sizes that are not constants become parameters, so one kernel serves every shape."""

    def __init__(self, precision: str, tier: int, rounded: Container[Buffer] = ()) -> None:
        """`tier` chooses among tile sizes, the largest first. What is stored in `rounded` is rounded to TF32."""
        self.precision, self.tier, self._rounded = precision, tier, rounded
        self.programs: Size = 1
        self.warps = 4
        self.arguments: list[Operand | Size | float] = []
        self._parameters: list[tuple[str, str]] = []
        self._lines: list[str] = []
        self._depth = 1

    def finish(self, name: str) -> Kernel:
        header = f"@triton.jit\ndef {name}({', '.join(each for each, _ in self._parameters)}):"
        aligned = tuple(
            position
            for position, each in enumerate(self.arguments)
            if isinstance(each, Operand) and known_factor(each.offset * each.dtype.itemsize) == ALIGNMENT
        )
        return Kernel(name, "\n".join([header, *self._lines, ""]), tuple(self._parameters), aligned, self.warps)

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def let(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def loop(self, count: Size | str, step: int = 1, unrolled: bool = False) -> Iterator[str]:
        name = f"i{len(self._lines)}"
        self.line(f"for {name} in {'tl.static_range' if unrolled else 'range'}(0, {self.size(count)}, {step}):")
        self._depth += 1
        yield name
        self._depth -= 1

    def parameter(self, argument: Operand | Size | float, type_: str) -> str:
        for known, (name, known_type) in zip(self.arguments, self._parameters):
            if known_type == type_ and known == argument:
                return name
        self.arguments.append(argument)
        self._parameters.append((f"p{len(self._parameters)}", type_))
        return self._parameters[-1][0]

    def size(self, size: Size | str) -> str:
        """A known factor stays in the source, where it lets Triton prove alignment."""
        if not isinstance(size, Dim):
            return size if isinstance(size, str) else str(int(size))
        factor = known_factor(size)
        name = self.parameter(size // factor, "i32")
        return name if factor == 1 else f"({name} * {factor})"

    def pointer(self, operand: Operand) -> str:
        return self.parameter(operand, "*" + TRITON_TYPES[operand.dtype.name])

    def grid(self, *counts: Size) -> list[str]:
        """Launch a program for each combination, the last varying fastest, and give this program's."""
        self.programs = math.prod(counts)
        return self.coordinates(self.let("tl.program_id(0)"), counts)

    def flat(self, shape: Shape, block: int) -> Span:
        """Launch a program for each `block` elements."""
        (program,) = self.grid(ceil_divide(math.prod(shape), block))
        return self.span(f"{program} * {block}", block, shape)

    def span(self, start: str, block: int, shape: Shape, along: str = "") -> Span:
        """`along` places the positions in a tile: it is ROWS or COLUMNS."""
        index = self.let(f"{start} + tl.arange(0, {block}){along}")
        return Span(index, self.let(f"{index} < {self.size(math.prod(shape))}"), shape)

    def _coordinate(self, index: str, shape: Shape, axis: int) -> str:
        inner = math.prod(shape[axis + 1 :])
        quotient = index if inner == 1 else f"{index} // {self.size(inner)}"
        return f"{quotient} % {self.size(shape[axis])}" if axis else quotient

    def coordinates(self, index: str, shape: Shape) -> list[str]:
        return [self.let(self._coordinate(index, shape, axis)) for axis in range(len(shape))]

    def offset(self, index: str, shape: Shape, strides: Shape) -> str | None:
        """Elements from the start to a flat position, or None if it is always 0."""
        sizes: list[Size] = []
        steps: list[Size] = []
        for size, stride in zip(shape, strides):
            if size == 1:
                continue
            if steps and steps[-1] == stride * size:  # contiguous axes need no division
                sizes[-1], steps[-1] = sizes[-1] * size, stride
            else:
                sizes, steps = [*sizes, size], [*steps, stride]
        terms = [
            f"{self._coordinate(index, tuple(sizes), axis)} * {self.size(stride)}"
            for axis, stride in enumerate(steps)
            if stride != 0
        ]
        return f"({' + '.join(terms)})" if terms else None

    def address(self, operand: Operand, spans: Sequence[Span], whole: bool = True) -> tuple[str, str]:
        """Pointers and their mask. Unless `whole`, they leave out the spans along which the operand is constant."""
        terms, masks, start = [self.pointer(operand)], [], 0
        operand = operand.stretched(tuple(size for span in spans for size in span.shape))
        for span in spans:
            axes = slice(start, start + len(span.shape))
            offset, start = self.offset(span.at, operand.shape[axes], operand.strides[axes]), axes.stop
            if offset or whole:
                terms.append(offset or f"{span.at} * 0")
                masks.append(span.mask)
        return " + ".join(terms), all_of(*masks)

    def read(self, operand: Operand, pointers: str, mask: str, fill: str = "0", widen: bool = True) -> str:
        loaded = f"tl.load({pointers})" if mask == "None" else f"tl.load({pointers}, {mask}, {fill})"
        if operand.dtype == "bool":
            return self.let(f"{loaded} != 0")
        return self.let(f"{loaded}.to(tl.float32)" if widen and operand.dtype == "float16" else loaded)

    def load(self, operand: Operand, *spans: Span, fill: str = "0", widen: bool = True) -> str:
        return self.read(operand, *self.address(operand, spans), fill, widen)

    def load_broadcast(self, operand: Operand, *spans: Span) -> str:
        """A value that broadcasts against the tile, such as a scalar or one row."""
        return self.read(operand, *self.address(operand, spans, whole=False))

    def store(self, operand: Operand, value: str, *spans: Span) -> None:
        pointers, mask = self.address(operand, spans)
        stored = {"float16": f"to_half({value})", "bool": f"({value}).to(tl.uint8)"}.get(operand.dtype.name, value)
        stored = f"to_tf32({value})" if operand.buffer in self._rounded else stored
        self.line(f"tl.store({pointers}, {stored}, {mask})")
