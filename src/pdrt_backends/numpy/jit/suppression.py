"""The kernel of greedy non-maximum suppression."""

import operator
from typing import Any

from pdrt_backends.numpy.jit.emitter import Emitter, Reg
from pdrt_backends.numpy.jit.launch import Work
from pdrt_backends.numpy.jit.standalone import standalone_image
from pdrt_backends.numpy.jit.vector_math import maximum, minimum
from pdrt_backends.numpy.native.segment import SegmentImage
from pdrt_backends.numpy.native.suppression import FIELDS
from pdrt_backends.numpy.native.target import Target


def greedy(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    """Each box meets a vector of the kept ones at a time. `counts` is (boxes, limit), and receives the number kept."""
    (boxes, kept, settings), counts, positions = pointers[:3], pointers[3].as_("i64"), pointers[4].as_("i64")
    count, limit, extra, eta = counts[0], counts[1], settings.broadcast(1), settings[2]

    def clashes(box: list[Reg], offset: Any, lanes: Any, threshold: Reg) -> Reg:
        other = [kept.load(field * limit + offset, lanes) for field in range(FIELDS)]
        apart = (other[0] > box[2]) | (other[2] < box[0]) | (other[1] > box[3]) | (other[3] < box[1])
        width, height = (minimum(other[at + 2], box[at + 2]) - maximum(other[at], box[at]) + extra for at in (0, 1))
        overlap = width * height / (other[4] + box[4] - width * height)
        found = ~(apart | other[5].differs(box[5]) | (overlap <= threshold))
        return found if lanes is None else found & k.mask(lanes)

    state: list[Any] = [0, 0, settings[0]]
    with k.when(work.start.equals(0) & (limit > 0)), k.repeat(state):
        index, *held = state
        box, hit = (
            [boxes.broadcast(field * count + index) for field in range(FIELDS)],
            [k.constant(0, f"<{k.lanes} x i32>")],
        )
        for offset, lanes in k.vectors(held[0], hit):
            hit[0] |= clashes(box, offset, lanes, held[1]).convert("zext", "i32")
        with k.when(k.lane(k.across(hit[0], operator.or_)).equals(0), held):
            for field, value in enumerate(box):
                kept[field * limit + held[0]] = k.lane(value)
            positions[held[0]] = index
            held[:] = [held[0] + 1, k.select((eta < 1) & (held[1] > 0.5), held[1] * eta, held[1])]
        counts[2] = held[0]
        state[:] = [index + 1, *held, (index + 1 < count) & (held[0] < limit)]


def greedy_image(target: Target) -> SegmentImage:
    return standalone_image(greedy, 5, target)
