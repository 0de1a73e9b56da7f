"""Greedy non-maximum suppression, compiled. The ops that choose boxes call these in place of the NumPy ones."""

import functools
from collections.abc import Callable

import numpy as np

from pdrt.ops.suppression import Boxes, Selection, suppress
from pdrt_backends.numpy.native.builtins import built_in
from pdrt_backends.numpy.native.standalone import runner
from pdrt_backends.numpy.native.target import Target

FIELDS = 6
"""Of a box: its four corners, its area and its group."""
BLOCK, MOST_CANDIDATES = 256, 8192
_MOST_SCORES, _MOST_RESULTS = 1 << 22, 1024


@functools.cache
def compiled_suppress(target: Target) -> Callable[..., np.ndarray]:
    run = runner(built_in("suppression", "greedy_image", target), target, 1)

    def suppress_natively(boxes: Boxes, threshold: float, limit: int | None = None, eta: float = 1.0) -> np.ndarray:
        if type(boxes) is not Boxes or boxes.corners.dtype != np.float32 or boxes.count > 1 << 24:
            return suppress(boxes, threshold, limit, eta)
        limit = boxes.count if limit is None else max(0, min(limit, boxes.count))
        table, positions = np.empty((FIELDS, boxes.count), np.float32), np.empty(limit, np.int64)
        table[:4], table[4], table[5] = boxes.corners, boxes.areas, 0 if boxes.groups is None else boxes.groups
        settings, counts = (
            np.array([threshold, boxes.extra, eta], np.float32),
            np.array([boxes.count, limit, 0], np.int64),
        )
        run(table, np.empty((FIELDS, limit), np.float32), settings, counts, positions)
        return positions[: counts[2]]

    return suppress_natively


@functools.cache
def compiled_search(target: Target) -> Callable[..., np.ndarray | None]:
    run = runner(built_in("suppression", "search_image", target), target, 1)

    def search_natively(boxes: np.ndarray, scores: np.ndarray, threshold: float, rules: Selection) -> np.ndarray | None:
        (classes, width), (floor, background, per_class, limit, extra) = scores.shape, rules
        if boxes.shape[1] != 4 or not boxes.dtype == scores.dtype == np.float32:
            return None
        if not (0 < scores.size <= _MOST_SCORES and limit and 0 < limit <= _MOST_RESULTS):
            return None
        skipped = background if 0 <= background < classes else classes
        numbers = np.array([classes, width, skipped, width if per_class is None else per_class, limit, 0], np.int64)
        tops, kept = np.empty(scores.size // BLOCK + 1, np.float32), np.empty((FIELDS, limit), np.float32)
        settings, seen = np.array([threshold, extra, floor], np.float32), np.zeros(classes, np.int64)
        positions = np.empty(limit, np.int64)
        run(*map(np.ascontiguousarray, (boxes, scores)), tops, kept, settings, numbers, seen, positions)
        return positions[: numbers[5]] if numbers[5] >= 0 else None

    return search_natively
