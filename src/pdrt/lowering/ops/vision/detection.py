"""The ops of detectors that choose boxes or pool the regions inside them."""

import math
from typing import Any

import numpy as np

from pdrt.graph import Value, dims
from pdrt.lowering import releases
from pdrt.lowering.helpers import flat
from pdrt.lowering.lod.bindings import lengths_of
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


def box_counts(b: Builder, op: Op, slot: str, index: int = 0, counts_slot: str = "RoisNum") -> Value:
    """How many rows of an input each image has. Without counts or a LoD, there is one image."""
    if op.inputs(counts_slot):
        return flat(b, op.inputs(counts_slot, least=index + 1)[index])
    if offsets := op.optional("RoisLod", rank=1):
        return lengths_of(b, offsets)
    boxes = op.inputs(slot, least=index + 1, min_rank=1)[index]
    if lod := op.lod(slot, index):
        return lengths_of(b, lod[-1])
    return b.tensor_of(boxes.shape[:1], np.int32)


def images_of_boxes(b: Builder, op: Op, slot: str, batch: Any) -> Value:
    counts = box_counts(b, op, slot, counts_slot="BatchRoINums" if op.name == "prroi_pool" else "RoisNum")
    message = "it has {} images but boxes for {}: give the number of boxes in each image, or their LoD"
    b.require(equal(batch, counts.shape[0]), message, batch, counts.shape[0])
    return b.box_images(counts, rows=op.input(slot, min_rank=1).shape[0])


def overlap_threshold(op: Op, name: str, default: float) -> float:
    threshold = op.number(name, default=default)
    if threshold < 0:
        raise op.unsupported(name, threshold)
    return threshold


def _selection(op: Op) -> dict[str, Any]:
    per_class, limit = op.integer("nms_top_k"), op.integer("keep_top_k")
    return {
        "score_threshold": op.number("score_threshold"),
        "background": op.integer("background_label", default=-1 if op.name == "locality_aware_nms" else 0),
        "per_class": per_class if per_class >= 0 else None,
        "limit": limit if limit >= 0 else None,
        "extra": int(not op.flag("normalized", default=True)),
    }


@lowers("multiclass_nms", "multiclass_nms2", "multiclass_nms3", "locality_aware_nms")
@lowers("multiclass_nms3(BBoxes, Scores, RoisNum) -> Out, Index, NmsRoisNum")
def _multiclass_nms(b: Builder, op: Op) -> dict[str, Value]:
    boxes, scores = op.input("BBoxes", rank=3), op.input("Scores")
    width = max(dims.all_known(op.declared_inputs["BBoxes"][0].shape[-1:]), default=0)
    if width > 4:  # polygons, which a symbolic size would hide
        boxes = b.reshape(boxes, shape=(*boxes.shape[:-1], width))
    threshold, selection = overlap_threshold(op, "nms_threshold", 0.3), _selection(op)
    if op.name == "locality_aware_nms":
        boxes, scores = b.merge_neighbours(boxes, scores, threshold=threshold, extra=selection["extra"])
    rows, index, counts, offsets = b.multiclass_nms(
        boxes,
        scores,
        box_counts(b, op, "BBoxes") if scores.rank == 2 else None,
        threshold=threshold,
        eta=op.number("nms_eta", default=1.0),
        marks_empty=op.name in ("multiclass_nms", "locality_aware_nms"),
        **selection,
    )
    if op.name != "multiclass_nms3" or op.release < releases.COUNTED_BOXES_HAVE_NO_LOD:
        op.output_lods.update(Out=(offsets,), Index=(offsets,))
    return {"Out": rows, "Index": index, "NmsRoisNum": counts}


@lowers("matrix_nms", "matrix_nms(BBoxes, Scores) -> Out, Index, RoisNum")
def _matrix_nms(b: Builder, op: Op) -> dict[str, Value]:
    rows, index, counts, offsets = b.matrix_nms(
        op.input("BBoxes"),
        op.input("Scores"),
        None,
        sigma=op.number("gaussian_sigma", default=2.0) if op.flag("use_gaussian", default=False) else None,
        floor=op.number("post_threshold", default=0.0),
        **_selection(op),
    )
    if op.release < releases.COUNTED_BOXES_HAVE_NO_LOD:
        op.output_lods.update(Out=(offsets,), Index=(offsets,))
    return {"Out": rows, "Index": index, "RoisNum": counts}


@lowers("nms", "nms(Boxes) -> KeepBoxesIdxs")
def _nms(b: Builder, op: Op) -> dict[str, Value]:
    threshold = overlap_threshold(op, "threshold" if op.is_pir else "iou_threshold", 1.0)
    return {"KeepBoxesIdxs": b.nms(op.input("Boxes"), threshold=threshold)}


@lowers("roi_align", "roi_pool", "psroi_pool", "prroi_pool")
@lowers("roi_align(X, ROIs, RoisNum)", "roi_pool(X, ROIs, RoisNum)", "psroi_pool(X, ROIs, RoisNum)")
def _pool_regions(b: Builder, op: Op) -> Value:
    x = op.input("X", rank=4)
    inputs = b.channels_last(x), op.input("ROIs"), images_of_boxes(b, op, "ROIs", x.shape[0])
    sizes = op.integer("pooled_height", default=1), op.integer("pooled_width", default=1)
    scale = op.number("spatial_scale", default=1.0)
    if op.name == "roi_align":
        samples, aligned = op.integer("sampling_ratio", default=-1), op.flag("aligned", default=False)
        return b.channels_first(b.roi_align(*inputs, sizes=sizes, scale=scale, samples=samples, aligned=aligned))
    if op.name == "prroi_pool":
        return b.channels_first(b.precise_roi_pool(*inputs, sizes=sizes, scale=scale))
    kind = "max" if op.name == "roi_pool" else "position_sensitive"
    return b.channels_first(b.roi_pool(*inputs, sizes=sizes, scale=scale, kind=kind))


@lowers("generate_proposals", "generate_proposals_v2")
@lowers("generate_proposals(Scores, BboxDeltas, ImShape, Anchors, Variances) -> RpnRois, RpnRoiProbs, RpnRoisNum")
def _generate_proposals(b: Builder, op: Op) -> dict[str, Value]:
    scores = op.input("Scores", rank=4)
    images, count = scores.shape[0], math.prod(scores.shape[1:])
    candidates = op.integer("pre_nms_topN", "pre_nms_top_n", default=6000)
    limit = op.integer("post_nms_topN", "post_nms_top_n", default=1000)
    boxes, probabilities, counts = b.proposals(
        b.reshape(b.channels_last(scores), shape=(images, count)),
        b.reshape(b.channels_last(op.input("BboxDeltas", rank=4)), shape=(images, count, 4)),
        op.input("ImShape", "ImInfo", rank=2),
        *(b.reshape(op.input(slot), shape=(count, 4)) for slot in ("Anchors", "Variances")),
        candidates=candidates if candidates > 0 else None,
        limit=limit if limit > 0 else None,
        threshold=op.number("nms_thresh", default=0.5),
        eta=op.number("eta", default=1.0),
        min_size=op.number("min_size", default=0.1),
        extra=int(op.flag("pixel_offset", default=True)),
        rescales="ImInfo" in op.declared_inputs,
    )
    offsets = b.box_offsets(counts)
    if "ImInfo" in op.declared_inputs or op.release < releases.COUNTED_BOXES_HAVE_NO_LOD:
        op.output_lods.update(RpnRois=(offsets,), RpnRoiProbs=(offsets,))
    ends = b.slice(offsets, axis=0, start=1, count=images)
    return {"RpnRois": boxes, "RpnRoiProbs": probabilities, "RpnRoisNum": counts, "RpnRoisLod": ends}


@lowers("distribute_fpn_proposals")
@lowers("distribute_fpn_proposals(FpnRois, RoisNum) -> MultiFpnRois, MultiLevelRoIsNum, RestoreIndex")
def _distribute_proposals(b: Builder, op: Op) -> dict[str, Any]:
    lowest = op.integer("min_level")
    places, *levels = b.distribute_proposals(
        op.input("FpnRois"),
        box_counts(b, op, "FpnRois"),
        levels=op.integer("max_level") - lowest + 1,
        home_level=op.integer("refer_level") - lowest,
        home_size=op.integer("refer_scale"),
        extra=int(op.flag("pixel_offset", default=True)),
    )
    op.output_lods["MultiFpnRois"] = [(b.box_offsets(counts),) for counts in levels[1::2]]
    return {"MultiFpnRois": levels[::2], "MultiLevelRoIsNum": levels[1::2], "RestoreIndex": places}


@lowers("collect_fpn_proposals")
@lowers("collect_fpn_proposals(MultiLevelRois, MultiLevelScores, MultiLevelRoIsNum) -> FpnRois, RoisNum")
def _collect_proposals(b: Builder, op: Op) -> dict[str, Value]:
    levels = op.inputs("MultiLevelRois", least=1, rank=2)
    scores = b.concat(*op.inputs("MultiLevelScores", least=1), axis=0)
    limit = op.integer("post_nms_topN", "post_nms_topn", least=0)
    counts = [box_counts(b, op, "MultiLevelScores", level, "MultiLevelRoIsNum") for level in range(len(levels))]
    images = [b.box_images(each, rows=level.shape[0]) for each, level in zip(counts, levels)]
    boxes, kept = b.collect_proposals(
        b.concat(*levels, axis=0),
        b.reshape(scores, shape=scores.shape[:1]),
        b.concat(*images, axis=0),
        limit=limit,
        batch=counts[0].shape[0],
    )
    op.output_lods["FpnRois"] = (b.box_offsets(kept),)
    return {"FpnRois": boxes, "RoisNum": kept}
