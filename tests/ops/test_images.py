"""Ops on images and boxes: releases between the recorded ones, and refusals."""

import numpy as np
import one_op
import pytest
from one_op import f32

from pdrt.errors import InputError, UnsupportedError

IMAGE = np.arange(6, dtype="float32").reshape(1, 1, 2, 3)
SUPPRESSION = {"score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}


@pytest.mark.parametrize(("version", "pixel"), [(2, 1), (3, 0)])
def test_nearest_sampling_rounds_halves_to_even_from_3_2(tmp_path, version, pixel):
    grid = f32(-0.5, -1).reshape(1, 1, 1, 2)
    assert one_op.pir(tmp_path, "grid_sample", IMAGE, grid, version=version, mode="nearest")().item() == pixel


def test_a_window_past_the_padding_is_divided_by_its_covered_part_from_2_0(tmp_path):
    attrs = {"pooling_type": "avg", "ksize": [2, 2], "strides": [2, 2], "ceil_mode": True, "exclusive": False}
    assert one_op.legacy(tmp_path, "pool2d", {"X": IMAGE}, version=2000002, **attrs)().ravel().tolist() == [2, 3.5]


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("pool2d", {"X": IMAGE}, {"pooling_type": "median", "ksize": [1, 1]}, "pooling_type='median'"),
        ("pool2d", {"X": IMAGE}, {"pooling_type": "max", "data_format": "CHWN"}, "data_format='CHWN'"),
        ("bilinear_interp_v2", {"X": IMAGE}, {"interp_method": "lanczos"}, "interp_method='lanczos'"),
        ("pad2d", {"X": IMAGE}, {"mode": "mirror", "paddings": [0] * 4}, "mode='mirror'"),
        ("multiclass_nms3", {"BBoxes": IMAGE[0], "Scores": IMAGE[0]}, {"nms_threshold": -1.0}, "nms_threshold=-1.0"),
    ],
)
def test_an_unknown_attribute_value_is_refused_by_name_at_load(tmp_path, kind, inputs, attrs, message):
    with pytest.raises(UnsupportedError, match=message):
        one_op.legacy(tmp_path, kind, inputs, **attrs)


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("pool2d", {"X": IMAGE}, {"pooling_type": "max", "ksize": [5, 5], "strides": [2, 2]}, "cannot give"),
        ("pad2d", {"X": IMAGE}, {"mode": "reflect", "paddings": [2, 0, 0, 0]}, "cannot reflect"),
        ("pixel_shuffle", {"X": IMAGE}, {"upscale_factor": 2}, "cannot reshape"),
        ("nearest_interp_v2", {"X": IMAGE}, {"scale": 0.1}, "cannot give"),
        ("roi_align", {"X": IMAGE, "ROIs": f32([0, 0, 1, 1]), "RoisNum": np.int32([2])}, {}, "must add up to 1"),
        ("roi_align", {"X": IMAGE.reshape(2, 1, 1, 3), "ROIs": f32([0, 0, 1, 1])}, {}, "2 images but boxes for 1"),
        ("multiclass_nms3", {"BBoxes": f32([[0, 0, 1, 1]]), "Scores": IMAGE[0]}, SUPPRESSION, "do not fit scores"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_with_the_reason(tmp_path, kind, inputs, attrs, message):
    with pytest.raises(InputError, match=message):
        one_op.legacy(tmp_path, kind, inputs, **attrs)()


def test_no_boxes_give_no_regions(tmp_path):
    inputs = {"X": IMAGE, "ROIs": np.zeros((0, 4), "float32")}
    assert one_op.legacy(tmp_path, "roi_align", inputs, pooled_height=2, pooled_width=3)().shape == (0, 1, 2, 3)
