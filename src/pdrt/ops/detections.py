"""Ops that choose a detector's final boxes. A `counts` tensor says how many rows belong to each image.

A box is (x1, y1, x2, y2), and has no area if it is inside out. `extra` is added to widths and heights: 1 where corners
name pixels, 0 where they are normalised.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.ops.operands import FLOAT, INDEX
from pdrt.ops.registry import Array, Namespace, Type, equal, op, require
from pdrt.ops.sampling import require_boxes
from pdrt.ops.sequences import accumulated
from pdrt.ops.suppression import Boxes, Polygons, Selection, best_first, decay, ranks_in_groups, suppress

_MAX_POOLED_RESULTS = 1024
"""Up to this many results, all classes are searched at once from the top. Beyond it, one class at a time is quicker."""
_SAMPLE_STEP = 31
_POLYGON_WIDTHS = (8, 16, 24, 32)


def image_spans(counts: np.ndarray, rows: int) -> list[slice]:
    if counts.ndim != 1 or (counts < 0).any() or counts.sum() != rows:
        raise InputError(f"the numbers of boxes in each image, {counts.tolist()}, must add up to {rows}")
    return list(itertools.starmap(slice, itertools.pairwise([0, *np.cumsum(counts).tolist()])))


@op(lambda counts, rows: Type(np.int64, (rows,)), takes=(INDEX,), host=True)
def box_images(xp: Namespace, counts: Array, *, rows: int) -> Array:
    """The image of each of `rows` boxes. Refuses `counts` that are negative or do not add up to `rows`."""
    image_spans(counts, rows)
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)


@op(lambda counts: Type(np.int64, (counts.shape[0] + 1,)), host=True)
def box_offsets(xp: Namespace, counts: Array) -> Array:
    """`counts` as offsets: 0, then their running sum."""
    return accumulated(counts)


class _Found(NamedTuple):
    labels: np.ndarray
    indices: np.ndarray
    scores: np.ndarray

    def at(self, positions: Any) -> "_Found":
        return _Found(*(column[positions] for column in self))


_Judge = Callable[[Boxes, _Found], _Found]


def _candidates(scores: np.ndarray, threshold: float, background: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions in (classes, boxes) of the scores that pass, and those scores."""
    passes = scores > threshold
    if 0 <= background < len(scores):
        passes[background] = False
    flat = np.flatnonzero(passes)
    return flat, scores.take(flat) if scores.flags.c_contiguous else scores[np.unravel_index(flat, scores.shape)]


def _bar(scores: np.ndarray, threshold: float, background: int, count: int) -> float:
    """A score, no lower than `threshold`, that over `count` candidates are likely to pass, going by a sample."""
    _, sample = _candidates(scores[:, ::_SAMPLE_STEP], threshold, background)
    rank = 2 * count // _SAMPLE_STEP + 4
    if len(sample) <= rank:
        return threshold
    return max(threshold, float(np.nextafter(np.partition(sample, -rank)[-rank], scores.dtype.type(-np.inf))))


def _search(boxes: np.ndarray, scores: np.ndarray, judge: _Judge, pooled: bool, selection: Selection) -> _Found:
    """The best results of one image, best first. `boxes` is (classes, boxes, 4), and `scores` (classes, boxes).

    A box's fate depends only on better ones, and `judge` never raises a score. So the best candidates of all classes
    settle the answer, as soon as `limit` of them end no lower than the worst of them began.
    """
    score_threshold, background, per_class, limit, extra = selection
    width = max(scores.shape[1], 1)

    def judged(flat: np.ndarray) -> _Found:
        labels, indices = np.divmod(flat, width)
        found = _Found(labels, indices, scores[labels, indices])
        if per_class is not None and len(flat) > per_class:
            found = found.at(ranks_in_groups(labels) < per_class)
        outlines = Boxes if boxes.shape[2] == 4 else Polygons
        return judge(outlines(boxes[found.labels, found.indices], extra, found.labels.astype(np.int32)), found)

    if pooled and limit and limit <= _MAX_POOLED_RESULTS:
        for count in _growing(4 * limit, 8 * _MAX_POOLED_RESULTS):
            bar = _bar(scores, score_threshold, background, count)
            flat, passed = _candidates(scores, bar, background)
            order = best_first(passed, count)
            found = judged(flat[order])
            saw_all = not bar > score_threshold and count >= len(passed)
            if saw_all or np.count_nonzero(found.scores >= passed[order[-1]]) >= limit:
                return found.at(best_first(found.scores, limit))
    flat, passed = _candidates(scores, score_threshold, background)
    bounds = np.unique(np.searchsorted(flat, np.arange(len(scores) + 1) * width))
    classes = [flat[start + best_first(passed[start:stop], per_class)] for start, stop in itertools.pairwise(bounds)]
    found = _Found(*map(np.concatenate, zip(*map(judged, classes or [flat]))))
    return found.at(best_first(found.scores, limit))


def _decline(*given: Any) -> None:
    return None


def _growing(count: int, last: int) -> Iterator[int]:
    while count < last:
        yield count
        count *= 4
    yield last


def _detections(
    boxes: Value, scores: Value, counts: Value | None, *, marks_empty: bool = False, **attrs: Any
) -> list[Type]:
    width = boxes.shape[2] if boxes.rank == 3 and boxes.shape[2] in _POLYGON_WIDTHS else 4
    if width == 4:
        require_boxes(boxes, 3)
    if scores.rank != (2 if counts else 3):
        raise InputError(f"scores of shape {scores.shape} need {'no' if counts else 'the'} numbers of boxes")
    fits = equal(boxes.shape[:2], scores.shape if counts else scores.shape[::2])
    require(fits, "boxes of shape {} do not fit scores of shape {}", boxes.shape, scores.shape)
    rows = Type(scores.dtype, (None, None if marks_empty else 2 + width))
    return [rows, Type(np.int32, (None, 1)), Type(np.int32, (counts or scores).shape[:1]), Type(np.int64, (None,))]


def _detect(
    boxes: np.ndarray,
    scores: np.ndarray,
    counts: np.ndarray | None,
    search: Callable[[np.ndarray, np.ndarray], _Found],
) -> list[np.ndarray]:
    classes = scores.shape[1]
    if counts is None:
        shared = np.broadcast_to(boxes[:, None], (*scores.shape, boxes.shape[2]))
        images = [(shared[image], scores[image], image * scores.shape[2]) for image in range(len(scores))]
    else:
        images = [(boxes[at].swapaxes(0, 1), scores[at].T, at.start) for at in image_spans(counts, len(boxes))]
    rows, indices = [np.empty((0, 2 + boxes.shape[2]), scores.dtype)], [np.empty(0, np.int32)]
    for image_boxes, image_scores, first in images:
        with np.errstate(all="ignore"):
            found = search(image_boxes, image_scores)
        rows.append(np.column_stack([found.labels, found.scores, image_boxes[found.labels, found.indices]]))
        indices.append(first + found.indices if counts is None else (first + found.indices) * classes + found.labels)
    lengths = np.array([len(each) for each in rows], np.int64)
    index = np.concatenate(indices, dtype=np.int32)[:, None]
    return [np.concatenate(rows, dtype=scores.dtype), index, lengths[1:].astype(np.int32), np.cumsum(lengths)]


@op(_detections, takes=(FLOAT, FLOAT, INDEX), host=True)
def multiclass_nms(
    xp: Namespace,
    boxes: Array,
    scores: Array,
    counts: Array | None,
    *,
    threshold: float,
    eta: float,
    marks_empty: bool,
    suppress: Callable[..., np.ndarray] = suppress,
    shortcut: Callable[..., np.ndarray | None] = _decline,
    score_threshold: float,
    background: int,
    per_class: int | None,
    limit: int | None,
    extra: int,
) -> list[Array]:
    """Greedy NMS in each class. Gives rows of (label, score, *box), int32 indices (rows, 1), int32 counts and offsets.

    Boxes are (images, boxes, 4) with scores (images, classes, boxes), and an index is image * boxes + box. With
    `counts` they are (boxes, classes, 4) with scores (boxes, classes), and an index is box * classes + label. Polygons
    of 8, 16, 24 or 32 coordinates may stand for boxes.

    In each class but `background`, the `per_class` best scores above `score_threshold` compete, and ties keep their
    order. A box goes if its IoU with a kept one is above `threshold` or NaN. With `eta` below 1, each kept box
    multiplies a threshold above 0.5 by it. Each image keeps its `limit` best. For either count, None means all.

    Rows are by image, label, then score, or with `counts` by image, label, then box. With `marks_empty`, finding
    nothing gives the rows [[-1]] and the offsets [0, 1].

    A backend may give `shortcut(boxes, scores, threshold, selection)` for one image whose classes share their boxes. It
    gives the results' flat positions in `scores`, best first, or None to decline.
    """
    selection = Selection(score_threshold, background, per_class, limit, extra)

    def judge(candidates: Boxes, found: _Found) -> _Found:
        return found.at(suppress(candidates, threshold, limit, eta))

    def search(boxes: np.ndarray, scores: np.ndarray) -> _Found:
        may_cut_short = counts is None and eta >= 1 and len(boxes)
        if may_cut_short and (flat := shortcut(boxes[0], scores, threshold, selection)) is not None:
            found = _Found(*np.divmod(flat, scores.shape[1]), scores.take(flat))
        else:
            found = _search(boxes, scores, judge, eta >= 1, selection)
        return found.at(np.lexsort((found.labels,) if counts is None else (found.indices, found.labels)))

    results = _detect(boxes, scores, counts, search)
    if marks_empty and not len(results[0]):
        return [np.full((1, 1), -1, scores.dtype), results[1], results[2], np.arange(2, dtype=np.int64)]
    return results


@op(_detections, takes=(FLOAT,), host=True)
def matrix_nms(
    xp: Namespace,
    boxes: Array,
    scores: Array,
    counts: None,
    *,
    sigma: float | None,
    floor: float,
    score_threshold: float,
    background: int,
    per_class: int | None,
    limit: int | None,
    extra: int,
) -> list[Array]:
    """Matrix NMS, with the layouts and candidates of `multiclass_nms` without `counts`. Rows are by image and score.

    A score is multiplied by the least, over the better boxes of its class, of (1 - iou) / (1 - m), or with a `sigma` of
    exp((m * m - iou * iou) * sigma), and by at most 1. Here m is the better box's own largest IoU with one better
    still. Of the scores that stay above `floor`, the `limit` best are kept.
    """

    def judge(candidates: Boxes, found: _Found) -> _Found:
        lowered = (found.scores * decay(candidates, sigma)).astype(scores.dtype)
        return found._replace(scores=lowered).at(lowered > floor)

    selection = Selection(score_threshold, background, per_class, limit, extra)
    return _detect(boxes, scores, counts, functools.partial(_search, judge=judge, pooled=True, selection=selection))


def _merged(boxes: Value, scores: Value, **attrs: Any) -> list[Type]:
    _detections(boxes, scores, None)
    require(equal(scores.shape[1], 1), "it merges the boxes of one class, not of {}", scores.shape[1])
    return [Type(boxes.dtype, boxes.shape), Type(scores.dtype, scores.shape)]


@op(_merged, takes=(FLOAT,), host=True)
def merge_neighbours(xp: Namespace, boxes: Array, scores: Array, *, threshold: float, extra: int) -> list[Array]:
    """The first step of locality-aware NMS. Takes and gives the boxes and scores of `multiclass_nms`, for one class.

    In order, a box whose IoU with the last one kept is above `threshold` is merged into that: the coordinates are
    averaged by score, and the scores added. Its own score becomes -inf.
    """
    boxes, scores = boxes.copy(), scores.copy()
    outlines = Boxes if boxes.shape[2] == 4 else Polygons
    for rows, (weights,) in zip(boxes, scores):
        kept = 0
        for index in range(1, len(rows)):
            pair = [kept, index]
            if (outlines(rows[pair], extra).overlaps(np.array([0]), np.array([1]))[2] > threshold).any():
                rows[kept] = weights[pair] @ rows[pair] / weights[pair].sum()
                weights[pair] = weights[pair].sum(), -np.inf
            else:
                kept = index
    return [boxes, scores]


def _nms(boxes: Value, *, threshold: float) -> Type:
    require_boxes(boxes)
    return Type(np.int64, (None,))


@op(_nms, takes=(FLOAT,), host=True)
def nms(xp: Namespace, boxes: Array, *, threshold: float, suppress: Callable[..., np.ndarray] = suppress) -> Array:
    """Greedy NMS of (boxes, 4), which come best first: the indices kept, in rising order.

    A box goes if its IoU with a kept one is above `threshold`. A box without area competes with none.
    """
    groups = np.where((boxes[:, 2:] > boxes[:, :2]).all(axis=1), -1, np.arange(len(boxes)))
    return suppress(Boxes(boxes, 0, groups), threshold).astype(np.int64)
