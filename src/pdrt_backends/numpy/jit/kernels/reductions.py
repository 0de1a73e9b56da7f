"""Sums, means and extremes, one axis at a time. The innermost goes first, in the same band as its producer."""

import math
import operator
from collections.abc import Callable, Iterator

from pdrt.graph import Node
from pdrt.graph.dims import typical
from pdrt_backends.numpy.jit import vector_math
from pdrt_backends.numpy.jit.emitter import Count, Emitter, Int, Pointer, Reg, dot
from pdrt_backends.numpy.jit.kernels.copying import StridedAxis
from pdrt_backends.numpy.jit.kernels.rowwise import fold
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection, all_float32, selects

KINDS: dict[str, tuple[float, Callable[[Reg, Reg], Reg]]] = {
    "sum": (0, operator.add),
    "mean": (0, operator.add),
    "max": (-math.inf, vector_math.maximum),
    "min": (math.inf, vector_math.minimum),
}
_MOST_WHOLE_NUMBERS = 1 << 14
"""They are taken one at a time, so NumPy is faster on more."""


def _is_supported(node: Node) -> bool:
    return (
        all_float32(node) and node.attrs["kind"] in KINDS and len(node.attrs["axes"]) > 0 and node.outputs[0].rank > 0
    )


@selects("reduce", when=_is_supported)
def _reduce(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), kind = node.operands, node.attrs["kind"]
    shape, source = list(x.shape), memory.rows(x)
    axes = sorted((axis for axis in node.attrs["axes"] if shape[axis] != 1), reverse=True) or [
        x.rank - 1 if shape[-1] == 1 else node.attrs["axes"][0]
    ]
    for axis in axes:
        length, shape[axis] = shape[axis], 1
        out = memory.rows(node.outputs[0]) if axis == axes[-1] else memory.temporary(math.prod(shape[:-1]), shape[-1])
        common = {"x": source.locally(), "out": out.written().locally(), "length": length, "kind": kind}
        units, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 : -1])
        if axis == x.rank - 1:
            yield Launch(reduce_rows, units, 20 + length // memory.target.lanes, **common)
        else:
            cycles = 10 + length * inner * (1 + shape[-1] // memory.target.lanes)
            yield Launch(reduce_columns, units, cycles, inner=inner, columns=shape[-1], **common)
        source = out


def _finished(k: Emitter, total: Reg, kind: str, length: Int) -> Reg:
    return total / k.as_float(length) if kind == "mean" else total


def reduce_rows(k: Emitter, work: Work, x: Rows, out: Rows, length: Int, kind: str) -> None:
    for row in k.loop(work.start, work.stop):
        out[row][0] = _finished(k, k.lane(fold(k, length, *KINDS[kind], x[row].load)), kind, length)


def reduce_columns(
    k: Emitter, work: Work, x: Rows, out: Rows, length: Int, kind: str, inner: Int, columns: Int
) -> None:
    """Reduces the axis `length` of (units, length, inner, columns)."""
    initial, combine = KINDS[kind]

    def sweep(unit: Int, middle: Int, spans: list[tuple[Int, Count]]) -> None:
        totals = [k.constant(initial)] * len(spans)
        for index in k.loop(0, length, carry=totals):
            source = x[(unit * length + index) * inner + middle]
            totals[:] = [combine(total, source.load(*span)) for total, span in zip(totals, spans)]
        for total, span in zip(totals, spans):
            out[unit * inner + middle].store(_finished(k, total, kind, length), *span)

    for unit in k.loop(work.start, work.stop):
        for middle in k.loop(0, inner):
            for spans in vector_groups(k, columns):
                sweep(unit, middle, spans)


def _is_small_and_exact(node: Node) -> bool:
    (x,), kind = node.operands, node.attrs["kind"]
    kinds = {"bool": ("all", "any"), "int32": ("sum", "max", "min"), "int64": ("sum", "max", "min")}
    return kind in kinds.get(x.dtype.name, ()) and typical(math.prod(x.shape)) <= _MOST_WHOLE_NUMBERS


@selects("reduce", when=_is_small_and_exact)
def _reduce_whole_numbers(memory: Selection, node: Node) -> Iterator[Launch]:
    """Such as a decoder's test of whether it has ended, which would otherwise cut its loop in two."""
    (x,), (result,), reduced = node.operands, node.outputs, node.attrs["axes"]
    source, target = memory.stored(x), memory.stored(result)
    axes = list(map(StridedAxis, x.shape, zip(source.strides, target.strides)))
    kept, summed = ([axis for at, axis in enumerate(axes) if (at in reduced) == wanted] for wanted in (False, True))
    yield Launch(
        reduce_whole_numbers,
        math.prod(result.shape),
        4 + math.prod(axis.size for axis in summed),
        x=source.start,
        out=target.start.written(),
        kept=kept,
        summed=summed,
        kind=node.attrs["kind"],
    )


def reduce_whole_numbers(
    k: Emitter, work: Work, x: Pointer, out: Pointer, kept: list[StridedAxis], summed: list[StridedAxis], kind: str
) -> None:
    combine = {"sum": operator.add, "max": k.larger, "min": k.smaller, "all": operator.and_, "any": operator.or_}[kind]
    for _, at in k.grid(work.start, work.stop, [axis.size for axis in kept]):
        source, target = (each + dot(at, [axis.strides[side] for axis in kept]) for side, each in enumerate((x, out)))
        target[0] = source[0] if kind in ("max", "min") else int(kind == "all")
        for _, inner in k.grid(0, math.prod(axis.size for axis in summed), [axis.size for axis in summed]):
            value = source[dot(inner, [axis.strides[0] for axis in summed])]
            target[0] = combine(target[0], value.differs(0).convert("zext", "i8") if value.element == "i8" else value)


def vector_groups(k: Emitter, size: Int, most: int = 4) -> Iterator[list[tuple[Int, Count]]]:
    """Cover `size` elements with groups of (offset, count), so that several running totals overlap in time."""
    if not isinstance(size, int) or size < k.lanes:
        yield from ([span] for span in k.vectors(size))
        return
    vectors = -(-size // k.lanes)
    together = -(-vectors // -(-vectors // most))
    for start in k.loop(0, size, together * k.lanes):
        yield [(k.smaller(start + index * k.lanes, size - k.lanes), None) for index in range(together)]
