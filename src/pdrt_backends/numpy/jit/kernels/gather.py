"""Gathers along one axis, such as an embedding's lookup."""

import math
from collections.abc import Iterator, Sequence

from pdrt.graph import Node
from pdrt_backends.numpy.jit.emitter import ELEMENTS, Emitter, Int, Pointer, dot
from pdrt_backends.numpy.jit.kernels.copying import StridedAxis, copy_block, merged
from pdrt_backends.numpy.jit.launch import Launch, Work
from pdrt_backends.numpy.jit.selection import Selection, selects
from pdrt_backends.numpy.native.layout import BadIndex


def _is_supported(node: Node) -> bool:
    x, indices = node.operands
    return x.dtype.name in ELEMENTS and indices.dtype.name in ("int32", "int64")


@selects("take", when=_is_supported)
def _take(memory: Selection, node: Node) -> Iterator[Launch]:
    (x, indices), (result,), axis = node.operands, node.outputs, node.attrs["axis"]
    memory.read_in_place(x)
    source, picks, target = map(memory.stored, (x, indices, result))
    rank = axis + indices.rank
    strides = (*source.strides[:axis], *[0] * indices.rank), (*[0] * axis, *picks.strides), target.strides
    inner = map(StridedAxis, x.shape[axis + 1 :], zip(source.strides[axis + 1 :], target.strides[rank:]))
    yield Launch(
        gather,
        math.prod(result.shape[:rank]),
        6 + math.prod(result.shape[rank:]) // 4,
        source=source.start,
        indices=picks.start,
        target=target.start.written().locally(rank < result.rank),
        outer=merged(list(map(StridedAxis, result.shape[:rank], zip(*strides)))),
        indexed=StridedAxis(x.shape[axis], (source.strides[axis],)),
        inner=merged(list(inner)) or [StridedAxis(1, (1, 1))],
        from_end=node.attrs["from_end"],
        report=memory.index_report(node),
    )


def gather(
    k: Emitter,
    work: Work,
    source: Pointer,
    indices: Pointer,
    target: Pointer,
    outer: Sequence[StridedAxis],
    indexed: StridedAxis,
    inner: Sequence[StridedAxis],
    from_end: bool,
    report: Pointer,
) -> None:
    """A unit is what one index fetches. A bad index fetches nothing, and the run then ends in an error."""
    for _, at in k.grid(work.start, work.stop, [axis.size for axis in outer]):
        offsets: list[Int] = [dot(at, [axis.strides[side] for axis in outer]) for side in range(3)]
        index = indices[offsets[1]]
        index = index.convert("sext", "i64") if index.element == "i32" else index
        position = k.select(index < 0, index + indexed.size, index) if from_end else index
        with k.when(is_valid := k.within(position, indexed.size)):
            copy_block(k, source + (offsets[0] + position * indexed.strides[0]), target + offsets[2], inner)
        with k.when(~is_valid):
            for field, word in enumerate(BadIndex(1, index, indexed.size, int(from_end))):
                report[field] = word
