"""Ranges and running totals, such as a transformer's positions, which would otherwise cut a segment in two."""

import math
import operator
from collections.abc import Iterator

from pdrt.graph import Node
from pdrt_backends.numpy.jit.emitter import Emitter, Pointer, dot
from pdrt_backends.numpy.jit.kernels.copying import StridedAxis
from pdrt_backends.numpy.jit.launch import Launch, Work
from pdrt_backends.numpy.jit.selection import Selection, selects


def _gives_numbers(node: Node) -> bool:
    return node.outputs[0].dtype.name in ("float32", "int32", "int64") and node.outputs[0].rank > 0


@selects("iota", when=_gives_numbers)
def _iota(memory: Selection, node: Node) -> Iterator[Launch]:
    yield Launch(iota, node.attrs["count"], 1, out=memory.stored(node.outputs[0]).start.written())


def iota(k: Emitter, work: Work, out: Pointer) -> None:
    for index in map(k.integer, k.loop(work.start, work.stop)):
        conversion = "sitofp" if out.element == "float" else "trunc"
        out[index] = index if out.element == "i64" else index.convert(conversion, out.element)


@selects("accumulate", when=_gives_numbers)
def _accumulate(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), (result,), attrs = node.operands, node.outputs, dict(node.attrs)
    source, target = memory.stored(x), memory.stored(result)
    axes = list(map(StridedAxis, x.shape, zip(source.strides, target.strides)))
    along = axes.pop(attrs.pop("axis"))
    units, out = math.prod(axis.size for axis in axes), target.start.written()
    yield Launch(accumulate, units, 4 + 3 * along.size, x=source.start, out=out, others=axes, along=along, **attrs)


def accumulate(
    k: Emitter,
    work: Work,
    x: Pointer,
    out: Pointer,
    others: list[StridedAxis],
    along: StridedAxis,
    kind: str,
    exclusive: bool,
    reverse: bool,
) -> None:
    """A unit is one line of totals, summed in order."""
    combine = operator.add if kind == "sum" else operator.mul
    for _, at in k.grid(work.start, work.stop, [axis.size for axis in others]):
        source, target = (each + dot(at, [axis.strides[side] for axis in others]) for side, each in enumerate((x, out)))
        total = [k.constant(int(kind == "prod"), x.element)]
        for step in k.loop(0, along.size, carry=total):
            index = along.size - 1 - step if reverse else step
            following = combine(total[0], source[index * along.strides[0]])
            target[index * along.strides[1]] = total[0] if exclusive else following
            total[0] = following
