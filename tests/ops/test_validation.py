"""An op that cannot be right is refused on purpose, with what is wrong with it."""

import re

import numpy as np
import one_op
import pytest
from one_op import f32, i64

from pdrt.errors import InputError, ModelFormatError

MATRIX = f32([1, 2, 3], [4, 5, 6])
IMAGE = np.ones((1, 4, 2, 2), "float32")
CONV = {"Input": IMAGE, "Filter": IMAGE}


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("elu", {"X": MATRIX}, {"alpha": "big"}, "alpha='big' must be a real number"),
        ("gelu", {"X": MATRIX}, {"approximate": "yes"}, "approximate='yes' must be true or false"),
        ("einsum", {"Operands": MATRIX}, {"equation": 3}, "equation=3 must be text"),
        ("tril_triu", {"X": MATRIX}, {"diagonal": 0.5}, "diagonal=0.5 must be an integer"),
        ("pixel_shuffle", {"X": IMAGE}, {"upscale_factor": 0}, "upscale_factor=0 must be an integer of at least 1"),
        ("conv2d", CONV, {"strides": [1]}, "strides=[1] must have a length of 2"),
        ("conv2d", CONV, {"strides": [1, 0]}, "each element of strides=[1, 0] must be an integer of at least 1"),
        ("reshape2", {"X": MATRIX}, {"shape": 1.5}, "each element of shape=1.5 must be an integer"),
        ("slice", {"Input": MATRIX}, {"axes": [0], "starts": [0, 0], "ends": [1]}, "starts=[0, 0] must have a length"),
        ("maxout", {"X": IMAGE}, {}, "its attribute groups is missing"),
        ("space_to_depth", {"X": MATRIX}, {}, "its input X has rank 2, and must have rank 4"),
        ("concat", {"Y": MATRIX}, {}, "its input X has 0 tensors"),
        ("bitwise_not", {"X": MATRIX}, {}, "must be a tensor of integers or bools, not a tensor of float32"),
        ("lod_array_length", {"X": MATRIX}, {}, "must be a tensor array"),
        ("expand_v2", {"X": f32(1)}, {"shape": [2**30] * 3}, "is not a possible shape"),
    ],
)
def test_an_op_that_is_not_valid_is_refused_at_load(tmp_path, kind, inputs, attrs, message):
    with pytest.raises(ModelFormatError, match=f"{kind}.*{re.escape(message)}"):
        one_op.legacy(tmp_path, kind, inputs, **attrs)


@pytest.mark.parametrize(
    ("kind", "inputs", "message"),
    [
        ("repeat_interleave", {"X": f32(1, 2), "RepeatsTensor": i64(1, -3)}, "cannot repeat an element -3 times"),
        ("bincount", {"X": i64(2**62)}, "impossible shape"),
    ],
)
def test_a_kernel_refuses_data_that_it_cannot_use(tmp_path, kind, inputs, message):
    run = one_op.legacy(tmp_path, kind, inputs)
    with pytest.raises(InputError, match=message):
        run()


def test_a_size_in_a_tensor_of_floats_is_truncated(tmp_path):
    assert one_op.pir(tmp_path, "topk", f32(3, 1, 2), f32(2.5), results=2)()[:2].tolist() == [3, 2]
