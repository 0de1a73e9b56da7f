"""Arithmetic on boxes, which are (x1, y1, x2, y2) along their last axis."""

import math
from collections.abc import Sequence

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.op import Op
from pdrt.lowering.ops.vision.detection import images_of_boxes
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


@lowers("box_coder", "box_coder(PriorBox, PriorBoxVar, TargetBox) -> OutputBox")
def _box_coder(b: Builder, op: Op) -> dict[str, Value]:
    code = op.choice("code_type", of=("encode_center_size", "decode_center_size"), default="encode_center_size")
    encodes, target, extra = code == "encode_center_size", op.input("TargetBox"), _extra(op)
    if target.rank != (2 if encodes else 3):
        raise InputError(f"{code} cannot take boxes of shape {target.shape}")
    axis = 1 if encodes else 1 - op.choice("axis", of=(0, 1), default=0)
    low, high = _halves(b, _spread(b, op.input("PriorBox"), axis))
    sides = b.add(b.sub(high, low), extra)
    centres = b.add(low, b.mul(sides, 0.5))
    variance = op.optional("PriorBoxVar") or b.constant(op.numbers("variance", default=[]) or [1] * 4, target.dtype)
    variance = _spread(b, variance, axis)
    op.output_lods["OutputBox"] = op.lod("TargetBox")
    if encodes:
        low, high = _halves(b, _spread(b, target, 0))
        shift = b.div(b.sub(b.mul(b.add(low, high), 0.5), centres), sides)
        growth = b.log(b.abs(b.div(b.add(b.sub(high, low), extra), sides)))
        return {"OutputBox": b.div(_joined(b, shift, growth), variance)}
    shift, growth = _halves(b, b.mul(variance, target))
    centres, reach = b.add(b.mul(shift, sides), centres), b.mul(b.mul(b.exp(growth), sides), 0.5)
    return {"OutputBox": _joined(b, b.sub(centres, reach), b.sub(b.add(centres, reach), extra))}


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
