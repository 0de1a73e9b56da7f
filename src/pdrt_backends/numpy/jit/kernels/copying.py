"""Strided copies: transposes, slices, concats, broadcasts and constant padding."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdrt.compiler.buffers import width
from pdrt.compiler.operands import STRIDED_OPS, row_strides
from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape, typical
from pdrt.ops.layout import Pads, replaced
from pdrt_backends.numpy.jit.emitter import ELEMENTS, Count, Emitter, Int, Pointer, Reg, dot
from pdrt_backends.numpy.jit.launch import Launch, Rows, StagedSize, Work
from pdrt_backends.numpy.jit.selection import Selection, Strided, row_count, selects

_ENOUGH_UNITS = 8
_MAX_PARTS = 32


class StridedAxis(NamedTuple):
    size: StagedSize
    strides: tuple[StagedSize, ...]
    """For each tensor."""


def merged(axes: Sequence[StridedAxis]) -> list[StridedAxis]:
    """Without unit axes, and with neighbours joined where every tensor steps through them evenly."""
    result: list[StridedAxis] = []
    for axis in (axis for axis in axes if axis.size != 1):
        if result and result[-1].strides == tuple(stride * axis.size for stride in axis.strides):
            axis = StridedAxis(result.pop().size * axis.size, axis.strides)
        result.append(axis)
    return result


def _is_storable(node: Node) -> bool:
    return node.outputs[0].dtype.name in ELEMENTS and len(node.inputs) <= _MAX_PARTS


@selects(*STRIDED_OPS, when=_is_storable)
def _rearrange(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), (result,) = node.operands, node.outputs
    source, in_order = memory.strided(result), 0
    if node.op == "transpose" and source.start == memory.stored(x).start:
        stored, order = memory.stored(x).strides, node.attrs["order"]
        if source.strides == tuple(stored[axis] for axis in order):
            in_order = next((axis for axis, old in enumerate(order) if axis != old), 0)
    yield copy(memory, source, memory.stored(result), result.shape, in_order, whole=True)


@selects("reshape", when=_is_storable)
def _reshape(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), (start, pitch) = node.operands, memory.result(node)
    shape, source = (row_count(x), width(x)), memory.rows(x)
    target = Strided(start, (pitch if width(x) == width(node.outputs[0]) else width(x), 1))
    yield copy(memory, Strided(source.start, (source.pitch, 1)), target, shape, in_order=1, whole=True)


@selects("concat", when=_is_storable)
def _concat(memory: Selection, node: Node) -> Iterator[Launch]:
    (start, strides), axis = memory.stored(node.outputs[0]), node.attrs["axis"]
    for part in node.operands:
        if axis < part.rank - 1 or memory.rows(part) != (start, memory.rows(node.outputs[0]).pitch):
            yield copy(memory, memory.strided(part), Strided(start, strides), part.shape, whole=axis == part.rank - 1)
        start += part.shape[axis] * strides[axis]


@selects("pad", when=lambda node: _is_storable(node) and node.attrs["mode"] == "constant")
def _pad(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), fill = node.operands, node.attrs["fill"]
    return pad_into(memory, x, x.shape, node.attrs["pads"], fill, memory.result(node))


def pad_into(memory: Selection, x: Value, shape: Shape, pads: Pads, fill: Any, out: Rows) -> Iterator[Launch]:
    full = tuple(size + sum(pair) for size, pair in zip(shape, pads))
    filler = Strided(memory.constant([fill], out.start.dtype), (0,) * len(shape))
    start, strides = out.start, row_strides(full, out.pitch)
    for axis, (before, after) in enumerate(pads):
        for at, count in (0, before), (before + shape[axis], after):
            if count != 0:
                yield copy(memory, filler, Strided(start + at * strides[axis], strides), replaced(full, axis, count))
        start, full = start + before * strides[axis], replaced(full, axis, shape[axis])
    source = memory.strided(x)
    lines = max(len(shape) - 2, 0) if source == memory.stored(x) else 0
    yield copy(memory, source, Strided(start, strides), shape, in_order=lines)


def copy(
    memory: Selection, source: Strided, target: Strided, shape: Shape, in_order: int = 0, whole: bool = False
) -> Launch:
    """
    :param in_order: How many leading axes are also the leading axes of the source's buffer.
    :param whole: Whether the target has every row of its buffer.
    """
    axes = [StridedAxis(size, pair) for size, pair in zip(shape, zip(source.strides, target.strides))]
    split = len(axes) - 1
    if axes and source.strides[-1] not in (0, 1) and 1 in source.strides:
        split = source.strides.index(1)  # a block transpose needs this axis too
        while split and merged(axes[split - 1 : split + 1])[1:] == [] and typical(math.prod(shape[: split - 1])) >= 64:
            split -= 1
    reads_locally = 0 < in_order <= split and typical(math.prod(shape[:in_order])) >= _ENOUGH_UNITS
    split = in_order if reads_locally else max(split, 0)
    inner = merged(axes[split:])
    return Launch(
        strided_copy,
        math.prod(shape[:split]),
        4 + math.prod(shape[split:]) // 4,
        source=source.start.locally(reads_locally),
        target=target.start.written().locally(whole),
        outer=merged(axes[:split]),
        inner=inner or [StridedAxis(1, (1, 1))],
    )


def _nest(
    k: Emitter, axes: Sequence[StridedAxis], source: Pointer, target: Pointer
) -> Iterator[tuple[Pointer, Pointer]]:
    if not axes:
        yield source, target
        return
    for index in k.loop(0, axes[0].size):
        yield from _nest(k, axes[1:], source + index * axes[0].strides[0], target + index * axes[0].strides[1])


def strided_copy(
    k: Emitter, work: Work, source: Pointer, target: Pointer, outer: Sequence[StridedAxis], inner: Sequence[StridedAxis]
) -> None:
    for _, at in k.grid(work.start, work.stop, [axis.size for axis in outer]):
        a, b = (each + dot(at, [axis.strides[side] for axis in outer]) for side, each in enumerate((source, target)))
        copy_block(k, a, b, inner)


def copy_block(k: Emitter, source: Pointer, target: Pointer, axes: Sequence[StridedAxis]) -> None:
    *middle, last = axes
    across = next((axis for axis in middle if axis.strides[0] == 1), None)
    transposes = across is not None and last.strides[0] not in (0, 1) and last.strides[1] == 1
    for a, b in _nest(k, [axis for axis in middle if not (transposes and axis is across)], source, target):
        if across is not None and transposes:
            _transpose(k, a, b, across, last)
        elif last.strides in ((1, 1), (0, 1)):
            _run(k, a, b, last)
        else:
            for index in k.loop(0, last.size):
                b[index * last.strides[1]] = a[index * last.strides[0]]


def _run(k: Emitter, source: Pointer, target: Pointer, axis: StridedAxis) -> None:
    if isinstance(axis.size, int) and axis.size < k.lanes and axis.strides[0]:
        target.store(source.load(lanes=axis.size))
        return
    for offset, count in k.overlapping_vectors(axis.size):
        target.store(source.load(offset, count) if axis.strides[0] else source.broadcast(), offset, count)


def _transpose(k: Emitter, source: Pointer, target: Pointer, across: StridedAxis, last: StridedAxis) -> None:
    """The source is contiguous along `across`, and the target along `last`."""
    lanes, source_pitch, target_pitch = k.lanes, last.strides[0], across.strides[1]
    if last.size in (2, 3, 4) and target_pitch == last.size:  # the planes of an image
        for offset, count in k.vectors(across.size):
            planes = [source.load(plane * source_pitch + offset, count) for plane in range(last.size)]
            for index, vector in enumerate(_interleaved(k, planes)):
                left = None if count is None else count * last.size - index * lanes
                target.store(vector, offset * last.size + index * lanes, left)
        return
    for row in k.loop(0, across.size, lanes):
        for column in k.loop(0, last.size, lanes):
            rows, columns = across.size - row, last.size - column
            block = [
                source.load(
                    k.smaller(column + index, last.size - 1) * source_pitch + row, _unless_whole(k, across, rows)
                )
                for index in range(lanes)
            ]
            for index, vector in enumerate(_zipped(k, block)):
                with k.when(index < rows):
                    target.store(vector, (row + index) * target_pitch + column, _unless_whole(k, last, columns))


def _unless_whole(k: Emitter, axis: StridedAxis, remaining: Int) -> Count:
    return None if isinstance(axis.size, int) and axis.size % k.lanes == 0 else remaining


def _interleaved(k: Emitter, planes: list[Reg]) -> list[Reg]:
    low, high = (k.shuffle(a, b, range(2 * k.lanes)) for a, b in (planes[:2], [*planes[2:], *planes][:2]))
    picks = [index % len(planes) * k.lanes + index // len(planes) for index in range(len(planes) * k.lanes)]
    return [k.shuffle(low, high, picks[at : at + k.lanes]) for at in range(0, len(picks), k.lanes)]


def _zipped(k: Emitter, block: list[Reg]) -> list[Reg]:
    """A square block transposed: zipping its two halves, log2(lanes) times over, does that."""
    half = k.lanes // 2
    patterns = [[start + index // 2 + index % 2 * k.lanes for index in range(k.lanes)] for start in (0, half)]
    for _ in range(half.bit_length()):
        block = [k.shuffle(a, b, picks) for a, b in zip(block[:half], block[half:]) for picks in patterns]
    return block
