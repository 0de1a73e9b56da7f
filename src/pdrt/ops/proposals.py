"""The regions that a two-stage detector proposes, and their way through a feature pyramid."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.detections import box_images
from pdrt.ops.operands import FLOAT, INDEX
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require
from pdrt.ops.sampling import require_boxes
from pdrt.ops.suppression import Boxes, areas, best_first, suppress

_MAX_LOG_GROWTH = math.log(1000 / 16)
MAX_LEVELS = 64


def _proposals(
    scores: Value, deltas: Value, extents: Value, anchors: Value, variances: Value, **attrs: Any
) -> list[Type]:
    images, count = scores.shape
    shapes = (deltas.shape, extents.shape, anchors.shape, variances.shape)
    expected = ((images, count, 4), (images, 3 if attrs["rescales"] else extents.shape[-1]), (count, 4), (count, 4))
    require(at_most(2, extents.shape[-1]), "image sizes of shape {} lack a height or a width", extents.shape)
    require(equal(shapes, expected), "deltas, image sizes, anchors and variances are {}, not {}", shapes, expected)
    return [Type(scores.dtype, (None, 4)), Type(scores.dtype, (None, 1)), Type(np.int32, (images,))]


def _decoded(anchors: np.ndarray, deltas: np.ndarray, extra: int) -> np.ndarray:
    sides = anchors[:, 2:] - anchors[:, :2] + extra
    centres = deltas[:, :2] * sides + (anchors[:, :2] + 0.5 * sides)
    halves = np.exp(np.minimum(deltas[:, 2:], _MAX_LOG_GROWTH)) * sides / 2
    return np.concatenate([centres - halves, centres + halves - extra], axis=1)


@op(_proposals, takes=(FLOAT,), host=True)
def proposals(
    xp: Namespace,
    scores: Array,
    deltas: Array,
    extents: Array,
    anchors: Array,
    variances: Array,
    *,
    candidates: int | None,
    limit: int | None,
    threshold: float,
    eta: float,
    min_size: float,
    extra: int,
    rescales: bool,
    suppress: Callable[..., np.ndarray] = suppress,
) -> list[Array]:
    """RPN proposals: boxes (rows, 4), scores (rows, 1) and int32 counts, by image and best first.

    `scores` is (images, anchors), `deltas` (images, anchors, 4), and `anchors` and `variances` (anchors, 4). `extents`
    has each image's height and width and, if `rescales`, the scale it had. `extra` is added to widths and heights.

    The `candidates` best (None for all) are decoded from (dx, dy, dw, dh) = deltas * variances, with dw and dh capped
    at log(1000 / 16), and clipped to the image. Those with a side below max(`min_size`, 1), before scaling if
    `rescales`, go. If `threshold` is positive, NMS as in `multiclass_nms` keeps up to `limit`. An image left with no
    box gets one of zeros.
    """
    found, found_scores = [np.empty((0, 4), scores.dtype)], [np.empty(0, scores.dtype)]
    for image_scores, image_deltas, extent in zip(scores, deltas, extents):
        order, size = best_first(image_scores, candidates), extent[1::-1]
        boxes = _decoded(anchors[order], variances[order] * image_deltas[order], extra)
        boxes = np.maximum(np.minimum(boxes, np.tile(size, 2) - extra), 0)
        sides = boxes[:, 2:] - boxes[:, :2]
        large = (sides / extent[2] if rescales else sides) + extra >= max(min_size, 1)
        kept = np.flatnonzero(large.all(axis=1))
        if threshold > 0:
            kept = kept[suppress(Boxes(boxes[kept], extra), threshold, limit, eta)]
        found.append(boxes[kept] if len(kept) else np.zeros((1, 4), scores.dtype))
        found_scores.append(image_scores[order[kept]] if len(kept) else np.zeros(1, scores.dtype))
    counts = np.array([len(each) for each in found[1:]], np.int32)
    return [np.concatenate(found, dtype=scores.dtype), np.concatenate(found_scores)[:, None], counts]


def _distribute(boxes: Value, counts: Value, *, levels: int, **attrs: Any) -> list[Type]:
    require_boxes(boxes)
    if not 0 < levels <= MAX_LEVELS:
        raise InputError(f"a pyramid has from 1 to {MAX_LEVELS} levels, not {levels}")
    places = Type(np.int32, (boxes.shape[0], 1))
    return [places, *[Type(boxes.dtype, (None, 4)), Type(np.int32, counts.shape)] * levels]


@op(_distribute, takes=(FLOAT, INDEX), host=True)
def distribute_proposals(
    xp: Namespace, boxes: Array, counts: Array, *, levels: int, home_level: int, home_size: int, extra: int
) -> list[Array]:
    """Assigns boxes to FPN levels: int32 (boxes, 1) places in the levels joined, then each level's boxes and counts.

    A box's level is floor(log2(sqrt(area) / home_size + 1e-6) + home_level), clamped to 0 to `levels` - 1, and 0 for
    NaN. `extra` is added to widths and heights. Boxes keep their order within a level.
    """
    images = box_images(np, counts, rows=len(boxes))
    wanted = np.floor(np.log2(np.sqrt(areas(boxes.T, extra)) / home_size + 1e-6) + home_level)
    chosen = np.fmin(np.fmax(wanted, 0), levels - 1)
    results = [np.argsort(np.argsort(chosen, kind="stable")).astype(np.int32)[:, None]]
    for level in range(levels):
        here = chosen == level
        results += [boxes[here], np.bincount(images[here], minlength=len(counts)).astype(np.int32)]
    return results


def _collect(boxes: Value, scores: Value, images: Value, *, limit: Size, batch: Size) -> list[Type]:
    require_boxes(boxes)
    require(equal(scores.shape, boxes.shape[:1]), "{} scores do not fit boxes of shape {}", scores.shape, boxes.shape)
    return [Type(boxes.dtype, (None, 4)), Type(np.int32, (batch,))]


@op(_collect, takes=(FLOAT, FLOAT, INDEX), host=True)
def collect_proposals(
    xp: Namespace, boxes: Array, scores: Array, images: Array, *, limit: int, batch: int
) -> list[Array]:
    """The `limit` best of (boxes, 4), by image and then best first; and int32 counts for `batch` images.

    `scores` and `images` have one element for each box. Ties keep their order.
    """
    best = best_first(scores, limit)
    best = best[np.argsort(images[best], kind="stable")]
    return [boxes[best], np.bincount(images[best], minlength=batch).astype(np.int32)]
