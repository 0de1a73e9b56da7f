"""Where the values of a compiled segment live. Backends share this, and add only their own scratch buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pdrt.graph import Node, Value, dims
from pdrt.graph.dims import Size, typical
from pdrt.graph.ir import readers_among
from pdrt.plugins import Segment


@dataclass(eq=False)
class Buffer:
    """A block of memory. `value` is set for an input, output or constant of the segment; the rest go in the arena."""

    bytes: Size
    value: Value | None = None


class View(NamedTuple):
    """A value as rows along its last axis: row r starts `offset + r * pitch` elements into the buffer."""

    buffer: Buffer
    offset: Size
    pitch: Size


def width(value: Value) -> Size:
    return value.shape[-1] if value.rank else 1


def own_view(value: Value, external: bool = False) -> View:
    return View(Buffer(math.prod(value.shape) * value.dtype.itemsize, value if external else None), 0, width(value))


def assign_views(segment: Segment) -> dict[Value, View]:
    """A view for each value, such that most reshapes, and slices and concats on the last axis, need no copy.

    Such a node is free when its output's view already lies over its input's: see `coincide`. Every kernel must
    therefore take rows that lie apart.
    """
    views = {value: own_view(value, external=True) for value in (*segment.inputs, *segment.outputs)}
    readers = readers_among(segment.nodes)
    views |= {value: own_view(value, external=True) for value in readers if value.constant is not None}

    def pitch_allowed(value: Value) -> bool:
        touching = [*readers.get(value, ()), *filter(None, [value.producer])]
        return not any(map(_regroups, touching))

    for node in reversed(segment.nodes):  # Producers write straight to where their value is wanted.
        (result, *_) = node.outputs
        if node.op == "concat" and node.attrs["axis"] == result.rank - 1:
            whole = views.setdefault(result, own_view(result))
            start: Size = 0
            for part in node.operands:
                if part not in views and not _is_view(part.producer) and pitch_allowed(part):
                    views[part] = whole._replace(offset=whole.offset + start)
                start += width(part)
        elif node.op == "reshape" and result in views and views[result].pitch == width(result):
            views.setdefault(node.operands[0], views[result]._replace(pitch=width(node.operands[0])))
    for node in segment.nodes:
        for result in node.outputs:
            if result not in views:
                view = _view_over_input(node, views[node.operands[0]]) if _is_view(node) else None
                usable = view and (view.pitch == width(result) or pitch_allowed(result))
                views[result] = view if view and usable else own_view(result)
    return views


def _regroups(node: Node) -> bool:
    return node.op == "reshape" and width(node.operands[0]) != width(node.outputs[0])


def _is_view(node: Node | None) -> bool:
    if node is not None and node.op == "slice":
        return node.attrs["axis"] == node.outputs[0].rank - 1 and node.attrs["step"] == 1
    return node is not None and node.op == "reshape"


def _view_over_input(node: Node, source: View) -> View | None:
    if node.op == "slice":
        return source._replace(offset=source.offset + node.attrs["start"])
    if not _regroups(node):
        return source
    return source._replace(pitch=width(node.outputs[0])) if source.pitch == width(node.operands[0]) else None


def coincide(node: Node, views: dict[Value, View]) -> bool:
    """Whether a reshape or slice has nothing to do."""
    return _is_view(node) and _view_over_input(node, views[node.operands[0]]) == views[node.outputs[0]]


def pack(steps: Sequence[Iterable[Buffer]], alignment: int, start: Size = 0) -> tuple[dict[Buffer, Size], Size]:
    """Byte offsets in one arena for the buffers that each step touches, and where the arena ends.

    Largest first, each buffer takes the lowest gap among those that are live with it, at typical sizes. That fixes only
    which lies above which, so the offsets are right for every shape.
    """
    lives: dict[Buffer, list[int]] = {}
    for index, step in enumerate(steps):
        for buffer in step:
            if buffer.value is None:
                lives.setdefault(buffer, [index, index])[1] = index
    expected = {size: max(typical(size), 1) for size in {buffer.bytes for buffer in lives}}
    places: dict[Buffer, tuple[int, int]] = {}
    rivals: dict[Buffer, set[Buffer]] = {buffer: set() for buffer in lives}
    for buffer in sorted(lives, key=lambda buffer: -expected[buffer.bytes]):
        (first, last), low = lives[buffer], 0
        rivals[buffer] = {other for other in places if lives[other][0] <= last and first <= lives[other][1]}
        for other in sorted(rivals[buffer], key=places.__getitem__):
            rivals[other].add(buffer)
            if low + expected[buffer.bytes] > places[other][0]:
                low = max(low, places[other][1])
        places[buffer] = low, low + expected[buffer.bytes]
    padded = {size: dims.ceil_divide(size, alignment) * alignment for size in expected}
    offsets: dict[Buffer, Size] = {}
    ends: dict[Buffer, Size] = {}
    for buffer in sorted(places, key=places.__getitem__):
        offsets[buffer] = _largest_of([ends[other] for other in rivals[buffer] if other in ends] or [start])
        ends[buffer] = offsets[buffer] + padded[buffer.bytes]
    return offsets, _largest_of([start, *ends.values()])


def _largest_of(sizes: list[Size]) -> Size:
    distinct = list(dict.fromkeys(sizes))
    return distinct[0] if len(distinct) == 1 else dims.apply(max, *distinct)
