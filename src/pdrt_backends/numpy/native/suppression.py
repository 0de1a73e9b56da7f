"""Greedy non-maximum suppression, compiled. The ops that choose boxes call it in place of the NumPy one."""

import functools
from collections.abc import Callable

import numpy as np

from pdrt.ops.suppression import Boxes, suppress
from pdrt_backends.numpy.native.builtins import built_in
from pdrt_backends.numpy.native.standalone import runner
from pdrt_backends.numpy.native.target import Target

FIELDS = 6
"""Of a box: its four corners, its area and its group."""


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
