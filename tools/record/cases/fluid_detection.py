"""The detection ops that only Fluid's models use."""

import numpy as np
from table import V1, V2, distinct, f32, feed, floats, i64, op

LEGACY = (V1, V2)


def boxes(*shape):
    corners = floats(*shape, 2, low=0, high=6, step=0.5)
    return np.concatenate([corners, corners + floats(*shape, 2, low=4, high=9, step=0.5)], -1)


def quadrilaterals(*shape):
    return boxes(*shape)[..., [0, 1, 2, 1, 2, 3, 0, 3]] + floats(*shape, 8, low=0, high=1)


def scores(*shape):
    return distinct(*shape, step=0.9 / np.prod(shape)) + np.float32(0.5)


def locality_aware(name, outlines, **attrs):
    attrs = {"score_threshold": 0.2, "nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.3, **attrs}
    inputs = {"BBoxes": feed(outlines, shape=[-1, -1, outlines.shape[2]]), "Scores": scores(2, 1, 9)}
    return op(f"locality_aware_nms.{name}", inputs, attrs, releases=LEGACY)


def retinanet(name, **attrs):
    inputs = {
        "BBoxes": [floats(2, cells, 4, low=-0.5, high=0.5) for cells in (6, 2)],
        "Scores": [scores(2, cells, 3) for cells in (6, 2)],
        "Anchors": [boxes(cells) for cells in (6, 2)],
        "ImInfo": f32([[12, 14, 1], [20, 15, 1.5]]),
    }
    return op(f"retinanet_detection_output.{name}", inputs, {"nms_eta": 1.0, **attrs}, releases=LEGACY)


def decode_and_assign(classes):
    inputs = {
        "PriorBox": feed(boxes(3), lod=[[0, 1, 3]]),
        "PriorBoxVar": f32([0.1, 0.1, 0.5, 0.25]),
        "TargetBox": floats(3, 4 * classes),
        "BoxScore": scores(3, classes),
    }
    return op(f"box_decoder_and_assign.{classes}", inputs, {"box_clip": 0.3}, "DecodeBox OutputAssignBox", LEGACY)


REGIONS = f32([[1, 0.5, 7, 6.25], [-3, 2, 4, 14], [2, 2, 2, 5]])
BINS = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5}

CASES = [
    locality_aware("boxes", boxes(2, 9)),
    locality_aware("pixels", boxes(2, 9), normalized=False, nms_top_k=4, keep_top_k=2, nms_threshold=0.6, nms_eta=0.8),
    locality_aware("quadrilaterals", quadrilaterals(2, 9)),
    locality_aware("nothing", boxes(2, 9), score_threshold=9.0),
    retinanet("all", score_threshold=0.5, nms_top_k=-1, keep_top_k=100, nms_threshold=0.3),
    retinanet("limited", score_threshold=0.1, nms_top_k=4, keep_top_k=5, nms_threshold=0.7, nms_eta=0.8),
    decode_and_assign(1),
    decode_and_assign(3),
    op("polygon_box_transform", {"Input": floats(2, 4, 2, 3)}, outputs="Output", releases=LEGACY),
    op("prroi_pool.lod", {"X": floats(2, 2, 5, 4), "ROIs": feed(REGIONS, lod=[[0, 1, 3]])}, BINS, releases=V1),
    op("prroi_pool.counts", {"X": floats(2, 2, 5, 4), "ROIs": REGIONS, "BatchRoINums": i64([2, 1])}, BINS, releases=V1),
]
