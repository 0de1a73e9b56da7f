"""What no recording shows: releases between the recorded ones, refusals, and ops that Paddle cannot export."""

import numpy as np
import one_op
import pytest
from model_files import Legacy
from one_op import f32, i64

import pdrt
from pdrt.errors import InputError, ModelFormatError, UnsupportedError
from pdrt.formats.schema import AttrType
from pdrt.ops import OPS

MATRIX = f32([1, 2, 3], [4, 5, -8])


@pytest.mark.parametrize(("version", "rank"), [(2000002, 1), (2004002, 1), (2005002, 0)])
def test_a_full_reduction_has_the_rank_of_its_release(tmp_path, version, rank):
    total = one_op.legacy(tmp_path, "reduce_sum", {"X": MATRIX}, version=version, rank=rank, reduce_all=True)()
    np.testing.assert_array_equal(total, np.full((1,) * rank, 7, "float32"), strict=True)


def test_2_4_truncates_a_division_but_floors_a_remainder(tmp_path):
    inputs = {"X": i64(-7, 7), "Y": i64(2, -2)}
    assert one_op.legacy(tmp_path / "a", "elementwise_floordiv", inputs, version=2004002)().tolist() == [-3, -3]
    assert one_op.legacy(tmp_path / "b", "elementwise_mod", inputs, version=2004002)().tolist() == [1, -1]


def test_a_truncating_division_of_sizes_may_be_negative(tmp_path):
    model = Legacy(2004002).feed("x", shape=(-1,))
    model.weight("two", np.array([2], "int32"))
    model.op("shape", {"Input": "x"}, "size")
    model.op("scale", "size", "less", bias=-4.0)
    model.op("elementwise_floordiv", {"X": "less", "Y": "two"}, "half")
    loaded = pdrt.load(model.fetch("half").save(tmp_path))
    assert [loaded.run({"x": np.zeros(size, "float32")})["half"].item() for size in (9, 1, 7)] == [2, -1, 1]


@pytest.mark.parametrize(
    ("kind", "operands", "in_3_0", "in_3_1"),
    [
        ("round", [f32(0.5, 2.5)], [1, 3], [0, 2]),
        ("equal", [f32(1e-9, 1e-20), f32(0, 0)], [True, True], [False, True]),
        ("maximum", [f32(np.nan, 1), f32(1, np.nan)], [1, np.nan], [np.nan, np.nan]),
        ("hardshrink", [f32(0.5)], [0], [0.5]),
    ],
)
def test_3_1_changed_these_corners(tmp_path, kind, operands, in_3_0, in_3_1):
    """The expected values are those of Paddle 3.0.0 and 3.1.1."""
    for version, expected in (1, in_3_0), (2, in_3_1):
        result = one_op.pir(tmp_path / str(version), kind, *operands, version=version)()
        np.testing.assert_array_equal(result, expected)


def test_trailing_ones_may_overhang_in_fluid(tmp_path):
    inputs = {"X": f32([[1, 2], [3, 4]]), "Y": f32([[10]], [[20]])[..., 0]}
    assert one_op.legacy(tmp_path, "elementwise_add", inputs, version=None, axis=2)().tolist() == [[[11, 22], [13, 24]]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("kind", "count"), [("top_k_v2", 60), ("argsort", 300)])
def test_ties_in_a_sort_stay_in_index_order(tmp_path, kind, count, dtype, largest):
    x = np.random.default_rng(0).integers(-3, 4, (3, 300)).astype(dtype)
    attrs = {"descending": largest} if kind == "argsort" else {"k": count, "largest": largest}
    values, indices = one_op.legacy(tmp_path, kind, {"X": x}, ("Out", "Indices"), **attrs)()
    np.testing.assert_array_equal(indices, np.argsort(-x if largest else x, kind="stable")[:, :count])
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("prelu", {"X": MATRIX, "Alpha": f32(1)}, {"mode": "row"}, "mode='row' is not supported"),
        ("fc", {"Input": MATRIX, "W": MATRIX.T}, {"activation_type": "gelu"}, "activation_type='gelu'"),
        ("fake_quantize_abs_max", {"X": MATRIX}, {"round_type": 2}, "round_type=2"),
        ("matmul", {"X": MATRIX, "Y": MATRIX.T}, {"fuse_activation": "elu"}, "fuse_activation='elu'"),
        ("reduce_sum", {"X": MATRIX}, {"dim": [2]}, "do not fit rank 2"),
        ("top_k_v2", {"X": MATRIX}, {"k": 4}, "cannot take 4 elements"),
        ("matmul_v2", {"X": MATRIX, "Y": MATRIX}, {}, "cannot multiply"),
        ("elementwise_add", {"X": MATRIX, "Y": f32(1, 2)}, {}, "do not broadcast"),
    ],
)
def test_what_cannot_run_is_refused_by_name(tmp_path, kind, inputs, attrs, message):
    with pytest.raises((InputError, ModelFormatError, UnsupportedError), match=message):
        one_op.legacy(tmp_path, kind, inputs, **attrs)()


def test_a_singular_matrix_has_no_inverse(tmp_path):
    with pytest.raises(InputError, match="no inverse"):
        one_op.legacy(tmp_path, "inverse", {"Input": f32([1, 2], [2, 4])}, ("Output",))()


def test_a_label_must_be_a_class(tmp_path):
    with pytest.raises(InputError, match="index 3 is out of range"):
        one_op.legacy(tmp_path, "cross_entropy", {"X": MATRIX, "Label": i64([0], [3])}, ("Y",))()


def test_einsum_takes_a_diagonal_before_it_multiplies(tmp_path):
    model = Legacy().feed("x", 0, (-1, -1)).feed("y", 1, (-1, -1))
    model.op("einsum", {"Operands": ["x", "y"]}, "z", equation="ii,ij->j")
    result = pdrt.load(model.fetch("z").save(tmp_path)).run({"x": f32([1, 9], [9, 2]), "y": MATRIX})
    assert result["z"].tolist() == [9, 12, -13]


def test_pir_dequantises_once(tmp_path):
    result = one_op.pir(tmp_path, "dequantize_linear", f32(127, -254), f32(2), f32(0), results=4, quant_axis=-1)()
    np.testing.assert_allclose(result, [2, -4], rtol=1e-6)


@pytest.mark.parametrize(
    ("style", "steps", "expected"),
    [("post_weight_abs_max", [0.5], [7, -1]), ("post_weight_channel_wise_abs_max", [0.5, 4], [7, -8])],
)
@pytest.mark.parametrize("kind", ["mul", "conv2d"])
def test_integer_weights_take_their_steps_from_the_op_that_reads_them(tmp_path, kind, style, steps, expected):
    whole, x = np.array([[1, 0], [2, -1], [3, 0]], "int8"), f32([1, 2, 3])
    model = Legacy().feed("x", shape=(-1, 3) if kind == "mul" else (-1, 3, 1, 1))
    model.weight("w", whole if kind == "mul" else whole.T.reshape(2, 3, 1, 1))
    if kind == "mul":
        node = model.op(kind, {"X": "x", "Y": "w"}, "y", quantization_type=style)
    else:
        x, window = x.reshape(1, 3, 1, 1), {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1]}
        node = model.op(kind, {"Input": "x", "Filter": "w"}, {"Output": "y"}, quantization_type=style, **window)
    node.attrs.add(name="w_quant_scale", type=AttrType.FLOATS, floats=steps)
    assert pdrt.load(model.fetch("y").save(tmp_path)).run({"x": x})["y"].ravel().tolist() == expected


def test_a_logical_shift_takes_rank_0():
    shifted = OPS["shift_bits"].kernel(np, np.array(-1, "int64"), np.array(60, "int64"), left=False, signed=False)
    assert (shifted.dtype, shifted) == (np.int64, 15)
