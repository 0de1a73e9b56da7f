"""Arithmetic on boxes, which are (x1, y1, x2, y2) along their last axis."""

import math
from collections.abc import Sequence

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.helpers import flat, positions, with_axis
from pdrt.lowering.op import Op
from pdrt.lowering.ops.vision.detection import images_of_boxes, overlap_threshold
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder


def _last(b: Builder, x: Value, start: int, count: Size) -> Value:
    return b.slice(x, axis=x.rank - 1, start=start, count=count)


def _halves(b: Builder, boxes: Value) -> tuple[Value, Value]:
    boxes = b.reshape(boxes, shape=(*boxes.shape[:-1], 4))
    return _last(b, boxes, 0, 2), _last(b, boxes, 2, 2)


def _joined(b: Builder, first: Value, second: Value) -> Value:
    return b.concat(first, second, axis=first.rank - 1)


def _spread(b: Builder, boxes: Value, axis: int) -> Value:
    """A matrix of boxes that lies along one axis of a (rows, columns, 4) tensor."""
    count = math.prod(boxes.shape[:-1])
    return b.reshape(boxes, shape=(1, count, 4) if axis else (count, 1, 4))


def _extra(op: Op) -> int:
    return int(not op.flag("box_normalized", default=True))


def _centres_and_sides(b: Builder, boxes: Value, extra: int) -> tuple[Value, Value]:
    low, high = _halves(b, boxes)
    sides = b.add(b.sub(high, low), extra)
    return b.add(low, b.mul(sides, 0.5)), sides


def _decoded(b: Builder, priors: Value, deltas: Value, extra: int) -> Value:
    (centres, sides), (shift, growth) = _centres_and_sides(b, priors, extra), _halves(b, deltas)
    centres, reach = b.add(b.mul(shift, sides), centres), b.mul(b.mul(b.exp(growth), sides), 0.5)
    return _joined(b, b.sub(centres, reach), b.sub(b.add(centres, reach), extra))


@lowers("box_coder", "box_coder(PriorBox, PriorBoxVar, TargetBox) -> OutputBox")
def _box_coder(b: Builder, op: Op) -> dict[str, Value]:
    code = op.choice("code_type", of=("encode_center_size", "decode_center_size"), default="encode_center_size")
    encodes, target, extra = code == "encode_center_size", op.input("TargetBox"), _extra(op)
    if target.rank != (2 if encodes else 3):
        raise InputError(f"{code} cannot take boxes of shape {target.shape}")
    axis = 1 if encodes else 1 - op.choice("axis", of=(0, 1), default=0)
    priors = _spread(b, op.input("PriorBox"), axis)
    variance = op.optional("PriorBoxVar") or b.constant(op.numbers("variance", default=[]) or [1] * 4, target.dtype)
    variance = _spread(b, variance, axis)
    op.output_lods["OutputBox"] = op.lod("TargetBox")
    if encodes:
        centres, sides = _centres_and_sides(b, priors, extra)
        low, high = _halves(b, _spread(b, target, 0))
        shift = b.div(b.sub(b.mul(b.add(low, high), 0.5), centres), sides)
        growth = b.log(b.abs(b.div(b.add(b.sub(high, low), extra), sides)))
        return {"OutputBox": b.div(_joined(b, shift, growth), variance)}
    return {"OutputBox": _decoded(b, priors, b.mul(variance, target), extra)}


@lowers("box_decoder_and_assign")
def _decode_and_assign(b: Builder, op: Op) -> dict[str, Value]:
    """Decodes a box for each class, and picks that of the best one but the background; failing that, the prior."""
    priors, scores = op.input("PriorBox", rank=2), op.input("BoxScore", rank=2)
    variance = b.slice(flat(b, op.input("PriorBoxVar")), axis=0, start=0, count=4)
    shift, growth = _halves(b, b.mul(b.reshape(op.input("TargetBox"), shape=(*scores.shape, 4)), variance))
    deltas = _joined(b, shift, b.smaller(growth, op.number("box_clip", default=4.135)))
    boxes = _decoded(b, _spread(b, priors, 0), deltas, 1)
    best = b.arg_reduce(b.where(b.equal(positions(b, scores.shape, 1), 0), -1, scores), kind="max", axis=1)
    chosen = b.take_nd(boxes, positions(b, scores.shape[:1], 0), flat(b, best))
    op.output_lods |= dict.fromkeys(("DecodeBox", "OutputAssignBox"), op.lod("PriorBox"))
    return {
        "DecodeBox": b.reshape(boxes, shape=(scores.shape[0], 4 * scores.shape[1])),
        "OutputAssignBox": b.where(b.greater(best, 0), chosen, priors),
    }


def _retinanet_candidates(b: Builder, op: Op, level: int, threshold: float) -> tuple[Value, Value]:
    """The best boxes of one level, and their scores as (images, 1 + classes, boxes), with -inf for other classes."""
    deltas, scores = (op.inputs(slot, least=level + 1, rank=3)[level] for slot in ("BBoxes", "Scores"))
    anchors = op.inputs("Anchors", least=level + 1, rank=2)[level]
    (images, cells, classes), limit = scores.shape, op.integer("nms_top_k")
    count = cells * classes if limit < 0 else dims.minimum(cells * classes, limit)
    best, places = b.top_k(b.reshape(scores, shape=(images, cells * classes)), axis=1, count=count, descending=True)
    at = b.floor_divide(places, classes)
    boxes = _decoded(b, b.take(anchors, at, axis=0), b.take_nd(deltas, positions(b, at.shape, 0), at), 1)
    labels = b.where(b.greater(best, threshold), b.add(b.remainder(places, classes), 1), 0)
    is_own = b.equal(with_axis(b, labels, 1), positions(b, (images, classes + 1, count), 1))
    return boxes, b.where(is_own, with_axis(b, best, 1), -math.inf)


@lowers("retinanet_detection_output")
def _retinanet_detections(b: Builder, op: Op) -> Value:
    thresholds = [op.number("score_threshold")] * (len(op.inputs("Scores", least=1)) - 1) + [0.0]
    boxes, scores = zip(*(_retinanet_candidates(b, op, *level) for level in enumerate(thresholds)))
    info = with_axis(b, op.input("ImInfo", rank=2), 1)
    scale, extents = _last(b, info, 2, 1), b.take(info, b.constant([1, 0, 1, 0], np.int64), axis=2)
    limits = b.sub(b.floor(b.add(b.div(extents, scale), 0.5)), 1)
    rows, _, counts, offsets = b.multiclass_nms(
        b.larger(b.smaller(b.div(b.concat(*boxes, axis=1), scale), limits), 0),
        b.concat(*scores, axis=2),
        None,
        threshold=overlap_threshold(op, "nms_threshold", 0.3),
        eta=op.number("nms_eta", default=1.0),
        marks_empty=False,
        score_threshold=-math.inf,
        background=0,
        per_class=None,
        limit=op.integer("keep_top_k", least=0),
        extra=1,
    )
    _, order = b.top_k(flat(b, _last(b, rows, 1, 1)), axis=0, count=rows.shape[0], descending=True)
    images = b.take(b.box_images(counts, rows=rows.shape[0]), order, axis=0)
    op.output_lods["Out"] = (offsets,)
    return b.take(rows, b.take(order, b.longest_first(b.neg(images)), axis=0), axis=0)


@lowers("polygon_box_transform")
def _polygon_corners(b: Builder, op: Op) -> dict[str, Value]:
    """Channels alternate between x and y offsets, on a map that is a quarter of the image's size."""
    x = op.input("Input", rank=4)
    pairs = b.reshape(x, shape=(math.prod(x.shape[:2]) // 2, 2, *x.shape[2:]))
    pixels = b.mul(b.permute(cell_positions(b, x.shape[2:], x.dtype), (2, 0, 1)), 4)
    return {"Output": b.reshape(b.sub(pixels, pairs), shape=x.shape)}


@lowers("box_clip", "box_clip(Input, ImInfo) -> Output")
def _box_clip(b: Builder, op: Op) -> dict[str, Value]:
    boxes, info = op.input("Input", min_rank=1), op.input("ImInfo", rank=2)
    extents = b.div(b.take(info, b.constant([1, 0], np.int64), axis=1), _last(b, info, 2, 1))
    limits = b.take(b.sub(b.floor(b.add(extents, 0.5)), 1), images_of_boxes(b, op, "Input", info.shape[0]), axis=0)
    rows = boxes.shape[0]
    points = b.reshape(boxes, shape=(rows, math.prod(boxes.shape[1:]) // 2, 2))
    clipped = b.larger(0, b.smaller(b.reshape(limits, shape=(rows, 1, 2)), points))
    return {"Output": b.reshape(clipped, shape=boxes.shape)}


@lowers("iou_similarity")
def _iou_similarity(b: Builder, op: Op) -> Value:
    def area(low: Value, high: Value, clamped: bool = False) -> Value:
        sides = b.add(b.sub(high, low), _extra(op))
        sides = b.larger(sides, 0) if clamped else sides
        return b.mul(_last(b, sides, 0, 1), _last(b, sides, 1, 1))

    x, y = _halves(b, _spread(b, op.input("X"), 0)), _halves(b, _spread(b, op.input("Y"), 1))
    shared = area(b.larger(x[0], y[0]), b.smaller(x[1], y[1]), clamped=True)
    overlap = b.div(shared, b.add(b.sub(b.add(area(*x), area(*y)), shared), 1e-10))
    return b.reshape(overlap, shape=overlap.shape[:2])


def cell_positions(b: Builder, sizes: Sequence[Size], dtype: np.dtype) -> Value:
    """(height, width, 2): the x and y of each cell of a map."""
    height, width = sizes
    columns = b.reshape(b.iota(count=width, dtype=dtype), shape=(1, width, 1))
    rows = b.reshape(b.iota(count=height, dtype=dtype), shape=(height, 1, 1))
    return b.where(b.constant([True, False]), columns, rows)


def _yolo_predictions(b: Builder, op: Op, anchors: int) -> tuple[Value, Value]:
    """(images, anchors, height, width, 5 + classes), and the confidence in each."""
    x = b.channels_last(op.input("X", rank=4))

    def by_anchor(part: Value, depth: int) -> Value:
        return b.permute(b.reshape(part, shape=(*x.shape[:3], anchors, depth)), (0, 3, 1, 2, 4))

    skipped = anchors if op.flag("iou_aware", default=False) else 0
    predictions = by_anchor(_last(b, x, skipped, x.shape[3] - skipped), 5 + op.integer("class_num"))
    confidence = b.sigmoid(_last(b, predictions, 4, 1))
    if skipped:
        share, overlap = op.number("iou_aware_factor", default=0.5), b.sigmoid(by_anchor(_last(b, x, 0, skipped), 1))
        confidence = b.mul(b.pow(confidence, 1 - share), b.pow(overlap, share))
    return predictions, confidence


@lowers("yolo_box", "yolo_box(X, ImgSize) -> Boxes, Scores")
def _yolo_box(b: Builder, op: Op) -> dict[str, Value]:
    sides = op.integers("anchors")
    if len(sides) % 2:
        raise InputError(f"anchors={sides} must have a width and a height for each")
    anchors = np.reshape(sides, (-1, 1, 1, 2))
    predictions, confidence = _yolo_predictions(b, op, len(anchors))
    (images, _, height, width, depth), dtype = predictions.shape, predictions.dtype
    extent = b.reshape(b.cast(op.input("ImgSize"), dtype=dtype), shape=(images, 1, 1, 1, 2))
    extent = _joined(b, _last(b, extent, 1, 1), _last(b, extent, 0, 1))
    cell = b.div(extent, b.tensor_of([height if op.release < releases.YOLO_BOX_USES_WIDTH else width, height], dtype))

    stretch = op.number("scale_x_y", default=1.0)
    within = b.add(b.mul(b.sigmoid(_last(b, predictions, 0, 2)), stretch), (1 - stretch) / 2)
    centres = b.mul(b.add(cell_positions(b, (height, width), dtype), within), cell)
    priors = b.constant(anchors / (2.0 * op.integer("downsample_ratio", default=32)), dtype)
    reach = b.mul(b.mul(b.exp(_last(b, predictions, 2, 2)), priors), cell)
    low, high = b.sub(centres, reach), b.add(centres, reach)
    if op.flag("clip_bbox", default=True):
        low, high = b.larger(low, 0), b.smaller(high, b.sub(extent, 1))

    doubtful = b.less(confidence, op.number("conf_thresh", default=0.01))
    scores = b.mul(b.sigmoid(_last(b, predictions, 5, depth - 5)), confidence)
    return {
        slot: b.reshape(b.where(doubtful, 0, each), shape=(images, len(anchors) * height * width, each.shape[-1]))
        for slot, each in (("Boxes", _joined(b, low, high)), ("Scores", scores))
    }
