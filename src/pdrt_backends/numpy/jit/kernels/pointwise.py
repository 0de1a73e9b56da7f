"""Elementwise expressions, with broadcasting."""

import math
from collections.abc import Iterator, Sequence

from pdrt.compiler.buffers import width
from pdrt.graph import Node
from pdrt.ops import OPS
from pdrt.ops.fused import Expression, Instruction
from pdrt_backends.numpy.jit import vector_math
from pdrt_backends.numpy.jit.emitter import Count, Emitter, Int, Ints, Pointer, Reg, dot
from pdrt_backends.numpy.jit.kernels.copying import StridedAxis, merged
from pdrt_backends.numpy.jit.launch import MAX_POINTERS, Launch, Work
from pdrt_backends.numpy.jit.selection import Selection, row_count, selects


def _expression(node: Node) -> Expression:
    alone = Instruction(node.op, tuple(range(len(node.inputs))), node.outputs[0].dtype.name)
    return node.attrs.get("expression", (alone,))


def _is_printable(node: Node) -> bool:
    dtypes = [value.dtype.name for value in node.operands]
    return len(dtypes) < MAX_POINTERS and vector_math.can_print(_expression(node), dtypes)


@selects("pointwise", *(name for name, op in OPS.items() if op.elementwise), when=_is_printable)
def _pointwise(memory: Selection, node: Node) -> Iterator[Launch]:
    (result,), pointers, strides = node.outputs, [], []
    for value in (*node.operands, result):
        start, own = memory.stored(value)
        strides.append([0 if size == 1 else step for size, step in zip(value.shape, own)] or [0] * result.rank)
        pointers.append(start.locally([size == 1 for size in value.shape] == [size == 1 for size in result.shape]))
    *outer, inner = merged([StridedAxis(size, steps) for size, steps in zip(result.shape, zip(*strides))]) or [
        StridedAxis(1, (0,) * len(node.operands) + (1,))
    ]
    if any(step not in (0, 1) for step in inner.strides):  # one column of rows that lie apart
        outer, inner = [*outer, inner], StridedAxis(1, (1,) * len(pointers))
    units, length = (
        (math.prod(axis.size for axis in outer), inner.size) if outer else (row_count(result), width(result))
    )
    yield Launch(
        pointwise,
        units,
        2 + length * (len(pointers) + vector_math.cycles(_expression(node))) // memory.target.lanes,
        pointers=[*pointers[:-1], pointers[-1].written()],
        outer=outer,
        steps=inner.strides,
        length=length,
        expression=vector_math.with_gelu(_expression(node), node.operands),
        dtypes=[value.dtype.name for value in node.operands],
    )


def _load(pointer: Pointer, dtype: str, step: int, offset: Int = 0, count: Count = None) -> Reg:
    value = pointer.load(offset, count) if step else pointer.broadcast()
    return value.differs(0) if dtype == "bool" else value.convert("zext", "i32") if dtype == "uint8" else value


def pointwise(
    k: Emitter,
    work: Work,
    pointers: Sequence[Pointer],
    outer: Sequence[StridedAxis],
    steps: Sequence[int],
    length: Int,
    expression: Expression,
    dtypes: Sequence[str],
) -> None:
    """A unit is `length` elements. With no outer axes, the units of a call are one run."""

    def run(starts: Ints, size: Int) -> None:
        *sources, out = (pointer + start for pointer, start in zip(pointers, starts))
        reads = list(zip(sources, dtypes, steps))
        fixed = [None if step else _load(source, dtype, step) for source, dtype, step in reads]
        for offset, count in k.overlapping_vectors(size):
            operands = [_load(*read, offset, count) if held is None else held for read, held in zip(reads, fixed)]
            value = vector_math.evaluate(expression, operands)
            out.store(value.convert("zext", "i8") if value.element == "i1" else value, offset, count)

    with k.when(k.integer(length) > 0):
        if not outer:
            run([work.start * length * step for step in steps], (work.stop - work.start) * length)
            return
        for _, at in k.grid(work.start, work.stop, [axis.size for axis in outer]):
            run([dot(at, column) for column in zip(*(axis.strides for axis in outer))], length)
