"""The kernels of greedy non-maximum suppression."""

import math
import operator
from typing import Any

from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.launch import Work
from pdrt_backends.numpy.jit.standalone import standalone_image
from pdrt_backends.numpy.jit.vector_math import maximum, minimum
from pdrt_backends.numpy.native.segment import SegmentImage
from pdrt_backends.numpy.native.suppression import BLOCK, FIELDS, MOST_CANDIDATES
from pdrt_backends.numpy.native.target import Target


class _Kept:
    """Each field has room for `limit` boxes. A box meets a vector of them at a time."""

    def __init__(self, fields: Pointer, limit: Reg, extra: Reg) -> None:
        self._fields, self._limit, self._extra = fields, limit, extra

    def spare(self, box: list[Reg], count: Int, threshold: Reg) -> Reg:
        """Whether none of the first `count` suppresses `box`."""
        k = self._fields.k
        hit = [k.constant(0, f"<{k.lanes} x i32>")]
        for offset, lanes in k.vectors(count, hit):
            other = [self._fields.load(field * self._limit + offset, lanes) for field in range(FIELDS)]
            apart = (other[0] > box[2]) | (other[2] < box[0]) | (other[1] > box[3]) | (other[3] < box[1])
            sides = (minimum(other[at + 2], box[at + 2]) - maximum(other[at], box[at]) + self._extra for at in (0, 1))
            shared = operator.mul(*sides)
            clashes = ~(apart | other[5].differs(box[5]) | (shared / (other[4] + box[4] - shared) <= threshold))
            hit[0] |= (clashes if lanes is None else clashes & k.mask(lanes)).convert("zext", "i32")
        return k.lane(k.across(hit[0], operator.or_)).equals(0)

    def put(self, box: list[Reg], place: Int) -> None:
        for field, value in enumerate(box):
            self._fields[field * self._limit + place] = value.k.lane(value)


def greedy(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    """The boxes come best first. `counts` is (boxes, limit), and receives the number kept."""
    (boxes, fields, settings), counts, positions = pointers[:3], pointers[3].as_("i64"), pointers[4].as_("i64")
    count, limit, eta = counts[0], counts[1], settings[2]
    kept = _Kept(fields, limit, settings.broadcast(1))
    state: list[Any] = [0, 0, settings[0]]
    with k.when(work.start.equals(0) & (limit > 0)), k.repeat(state):
        index, *held = state
        box = [boxes.broadcast(field * count + index) for field in range(FIELDS)]
        with k.when(kept.spare(box, *held), held):
            kept.put(box, held[0])
            positions[held[0]] = index
            held[:] = [held[0] + 1, k.select((eta < 1) & (held[1] > 0.5), held[1] * eta, held[1])]
        counts[2] = held[0]
        state[:] = [index + 1, *held, (index + 1 < count) & (held[0] < limit)]


class _Ranking:
    """Gives scores from the best down, and equal ones in order. It sorts nothing, but knows each block's best."""

    def __init__(self, scores: Pointer, size: Reg, tops: Pointer, floor: Reg, skipped: tuple[Reg, Reg]) -> None:
        """A score must pass `floor`, and lie outside the span `skipped`."""
        self._k = k = scores.k
        self._scores, self._size, self._tops, self._floor = scores, size, tops, floor
        self._skipped, self._blocks = [each.convert("trunc", "i32") for each in skipped], (size + BLOCK - 1) // BLOCK
        self._last = k.constant(math.inf, "float"), k.constant(-1, "i32")
        for block in k.loop(0, self._blocks):
            self._refresh(block)

    def _positions(self, offset: Int) -> Reg:
        k = self._k
        return k.vector("i32", range(k.lanes)) + k.integer(offset).convert("trunc", "i32")

    def _left(self, offset: Int) -> Reg:
        """A vector of scores, with -inf for those that have been given or do not count."""
        k, at, (score, position) = self._k, self._positions(offset), self._last
        scores = self._scores.load(offset, self._size - offset, fill=-math.inf)
        is_later = (scores < score) | (scores.equals(score) & (at > position))
        counts = (scores > self._floor) & ((at < self._skipped[0]) | (at >= self._skipped[1]))
        return k.select(is_later & counts, scores, -math.inf)

    def _span(self, block: Int) -> tuple[Int, Int]:
        return block * BLOCK, self._k.smaller((block + 1) * BLOCK, self._size)

    def _best(self, read: Any, start: Int, stop: Int) -> Reg:
        k, top = self._k, [self._k.constant(-math.inf)]
        for offset in k.loop(start, stop, k.lanes, top):
            top[0] = k.larger(read(offset), top[0])
        return k.lane(k.across(top[0], k.larger))

    def _first(self, score: Reg, read: Any, start: Int, stop: Int) -> Reg:
        k, first = self._k, [self._k.constant(2**31 - 1, f"<{self._k.lanes} x i32>")]
        for offset in k.loop(start, stop, k.lanes, first):
            first[0] = k.smaller(first[0], k.select(read(offset).equals(score), self._positions(offset), first[0]))
        return k.lane(k.across(first[0], k.smaller))

    def _refresh(self, block: Int) -> None:
        self._tops[block] = self._best(self._left, *self._span(block))

    def _read_tops(self, offset: Int) -> Reg:
        return self._tops.load(offset, self._blocks - offset, fill=-math.inf)

    def best(self) -> Reg:
        """-inf if none is left."""
        return self._best(self._read_tops, 0, self._blocks)

    def take(self, score: Reg, last: list[Reg]) -> Reg:
        """The position of the `best` score. `last` holds the score and position taken before, and receives these."""
        block = self._first(score, self._read_tops, 0, self._blocks).convert("zext", "i64")
        self._last = last[0], last[1]
        last[:] = self._last = score, self._first(score, self._left, *self._span(block))
        self._refresh(block)
        return last[1].convert("zext", "i64")


def search(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    """All the classes of one image at once, from the best score down. `native.suppression` lays out the arguments."""
    boxes, scores, tops, fields, settings = pointers[:5]
    numbers, seen, positions = (each.as_("i64") for each in pointers[5:])
    classes, width, background, per_class, limit = (numbers[at] for at in range(5))
    kept = _Kept(fields, limit, extra := settings.broadcast(1))
    with k.when(work.start.equals(0)):
        ranking = _Ranking(scores, classes * width, tops, settings[2], (background * width, (background + 1) * width))
        state: list[Any] = [0, 0, k.constant(math.inf, "float"), k.constant(-1, "i32")]
        with k.repeat(state):
            taken, *held = state
            with k.when(has_more := (score := ranking.best()) > -math.inf, held):
                count, last = held[:1], held[1:]
                label, index = k.unravel(position := ranking.take(score, last), (classes, width))
                seen[label] = rank = seen[label] + 1
                box = [boxes.broadcast(4 * index + at) for at in range(4)]
                across, down = box[2] - box[0], box[3] - box[1]
                area = k.select((across < 0) | (down < 0), 0, (across + extra) * (down + extra))
                box += area, k.splat(k.as_float(label))
                with k.when((rank <= per_class) & kept.spare(box, count[0], settings[0]), count):
                    kept.put(box, count[0])
                    positions[count[0]] = position
                    count[0] += 1
                held[:] = *count, *last
            is_unsettled = has_more & (held[0] < limit)
            numbers[5] = k.select(is_unsettled, -1, held[0])
            state[:] = [taken + 1, *held, is_unsettled & (taken < MOST_CANDIDATES)]


def greedy_image(target: Target) -> SegmentImage:
    return standalone_image(greedy, 5, target)


def search_image(target: Target) -> SegmentImage:
    return standalone_image(search, 8, target)
