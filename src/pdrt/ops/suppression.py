"""The algorithms behind non-maximum suppression, on the host. Boxes are rows of (x1, y1, x2, y2).

`extra` is added to widths and heights: 1 where corners name pixels, 0 where they are normalised.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_BLOCK = 192
"""Boxes compared at once: enough to spread NumPy's cost per call, few enough that stopping early saves work."""


class Selection(NamedTuple):
    """The attributes that `multiclass_nms` and `matrix_nms` share."""

    score_threshold: float
    background: int
    per_class: int | None
    limit: int | None
    extra: int


def areas(corners: np.ndarray, extra: int) -> np.ndarray:
    """`corners` has the four coordinates on its first axis. A box that is inside out has no area."""
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    return np.where((width < 0) | (height < 0), 0, (width + extra) * (height + extra))


class Boxes:
    """Boxes, best first, that compete only within their group."""

    def __init__(self, boxes: np.ndarray, extra: int, groups: np.ndarray | None = None) -> None:
        self.count, self.extra, self.groups = len(boxes), extra, groups
        self.corners = np.ascontiguousarray(boxes.T)
        self.areas = areas(self.corners, extra)

    def overlaps(self, better: np.ndarray, worse: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs that touch, as positions in `better` and in `worse`, and each one's intersection over union."""
        a, b = self.corners.take(better, axis=1), self.corners.take(worse, axis=1)
        apart = a[0, :, None] > b[2]
        apart |= a[2, :, None] < b[0]
        apart |= a[1, :, None] > b[3]
        apart |= a[3, :, None] < b[1]
        if self.groups is not None:
            apart |= self.groups[better, None] != self.groups[worse]
        rows, columns = np.divmod(np.flatnonzero(~apart), max(len(worse), 1))
        ordered = better[rows] < worse[columns]
        rows, columns = rows[ordered], columns[ordered]
        return rows, columns, self._overlap(better[rows], worse[columns])

    def _overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        a, b = self.corners.take(first, axis=1), self.corners.take(second, axis=1)
        sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + self.extra
        shared = sides[0] * sides[1]
        return shared / (self.areas[first] + self.areas[second] - shared)

    def clashes(self, better: np.ndarray, worse: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        rows, columns, overlap = self.overlaps(better, worse)
        clash = ~(overlap <= threshold)  # as in Paddle, 0/0 suppresses
        return rows[clash], columns[clash]

    def blocks(self) -> Iterator[np.ndarray]:
        return (np.arange(start, min(start + _BLOCK, self.count)) for start in range(0, self.count, _BLOCK))


class Polygons(Boxes):
    """Rows of (x1, y1, x2, y2, x3, y3, ...), such as rotated boxes. No `extra` applies to them."""

    def __init__(self, boxes: np.ndarray, extra: int, groups: np.ndarray | None = None) -> None:
        points = boxes.reshape(len(boxes), boxes.shape[1] // 2, 2).astype(np.float64)
        super().__init__(np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1), 0, groups)
        self._edges = np.concatenate([points, np.roll(points, -1, axis=1)], axis=2).transpose(2, 0, 1)
        x1, y1, x2, y2 = self._edges
        self.areas = np.abs((x1 * y2 - x2 * y1).sum(axis=1)) / 2

    def _overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A polygon is the signed sum of the regions below its edges. So two of them share half the signed sum, over
        all pairs of edges, of the area between the two edges."""
        a, b = self._edges[:, first, :, None], self._edges[:, second, None, :]
        left = np.maximum(a[::2].min(axis=0), b[::2].min(axis=0))
        right = np.minimum(a[::2].max(axis=0), b[::2].max(axis=0))
        p, q = (_height(a, x) - _height(b, x) for x in (left, right))
        span = np.abs(p) + np.abs(q)
        between = np.where(p * q < 0, (p * p + q * q) / span, span) * (right - left) / 2
        signed = np.where(left < right, between * np.sign(a[2] - a[0]) * np.sign(b[2] - b[0]), 0)
        shared, one, other = np.abs(signed.sum(axis=(1, 2))) / 2, self.areas[first], self.areas[second]
        return np.where(one * other > 0, shared / (one + other - shared), 0)


def _height(edges: np.ndarray, x: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = edges
    return y1 + (y2 - y1) * (x - x1) / (x2 - x1)


def _settle(count: int, winners: np.ndarray, losers: np.ndarray) -> np.ndarray:
    """Which boxes no survivor beats. Each round settles at least one more link of every chain."""
    alive = np.ones(count, bool)
    while True:
        unbeaten = np.ones(count, bool)
        unbeaten[losers[alive[winners]]] = False
        if np.array_equal(alive, unbeaten):
            return alive
        alive = unbeaten


def suppress(boxes: Boxes, threshold: float, limit: int | None = None, eta: float = 1.0) -> np.ndarray:
    """Greedy suppression: the positions of the first `limit` boxes that no kept box overlaps by more than `threshold`.

    With `eta` below 1, each kept box multiplies a threshold above 0.5 by it.
    """
    kept = np.empty(0, np.intp)
    for block in boxes.blocks():
        while len(block) and (limit is None or len(kept) < limit):
            if len(kept):
                block = np.delete(block, boxes.clashes(kept, block, threshold)[1])
            if eta < 1 and threshold > 0.5 and len(block):
                winners, block, threshold = block[:1], block[1:], float(np.float32(threshold) * np.float32(eta))
            else:
                winners, block = block[_settle(len(block), *boxes.clashes(block, block, threshold))], block[:0]
            kept = np.concatenate([kept, winners])
        if len(block):
            break
    return kept[:limit]


def decay(boxes: Boxes, sigma: float | None) -> np.ndarray:
    """Matrix NMS: the factor for each box's score. It is Gaussian with a `sigma`, else linear."""
    worst, factors = np.zeros(boxes.count), np.ones(boxes.count)
    for block in boxes.blocks():
        rows, columns, overlap = boxes.overlaps(np.arange(block[-1]), block)
        np.fmax.at(worst, block[columns], overlap.astype(np.float64))
        excused = worst[rows]
        each = (1 - overlap) / (1 - excused) if sigma is None else np.exp((excused**2 - overlap**2) * sigma)
        np.fmin.at(factors, block[columns], each)
    return factors


def best_first(scores: np.ndarray, count: int | None = None) -> np.ndarray:
    """The positions of the `count` highest scores. Ties keep their order."""
    if count is None or not 0 < count < len(scores):
        return np.argsort(-scores, kind="stable")[:count]
    lowered = -scores
    chosen = np.flatnonzero(~(lowered > np.partition(lowered, count - 1)[count - 1]))
    return chosen[np.argsort(lowered[chosen], kind="stable")[:count]]


def ranks_in_groups(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same group."""
    order = np.argsort(groups, kind="stable")
    ranks, grouped = np.empty(len(groups), np.intp), groups[order]
    ranks[order] = np.arange(len(groups)) - np.searchsorted(grouped, grouped)
    return ranks
