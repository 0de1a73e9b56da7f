"""Ops that no CPU release of Paddle can both export and run. Their answers are worked out by hand."""

import dataclasses

import numpy as np
import one_op
import pytest
from model_files import Legacy, Pir, pir_attr, pir_type
from one_op import f32, i64

import pdrt
import pdrt.testing
from pdrt.errors import InputError
from pdrt.formats.schema import ProgramDesc

MATRIX = f32([1, 2, 3], [4, 5, -8])


def typed_data(model, name, shape, dtype):
    value = model.op("1.data", name=name, dtype={"#": "1.a_dtype", "D": dtype})
    model.ops[-1]["O"][0]["TT"] = pir_type(shape, {"int64": "i64", "bool": "bool"}[dtype])
    return value


def listed(*numbers):
    return {"#": "0.a_array", "D": [pir_attr(number) for number in numbers]}


def array_of(model, *elements):
    array = model.op("1.create_array", dtype={"#": "1.a_dtype", "D": "float32"})
    for index, element in enumerate(elements):
        model.op("1.array_write_", array, element, model.weight(f"at{model.count}", [index]))
    return array


def answers(model, folder, *arrays):
    return list(pdrt.load(model.save(folder))(*arrays).values())


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("batch_norm", "sync_batch_norm"),
        ("conditional_block", "conditional_block_infer"),
        ("merge_lod_tensor", "merge_lod_tensor_infer"),
        ("1.batch_norm_", "1.sync_batch_norm_"),
        ("1.array_length", "1.lod_array_length"),
    ],
)
def test_another_name_for_an_op_gives_its_recorded_answers(usual, other):
    case = next(case for case in pdrt.testing.cases() if usual in case.ops)
    if usual.startswith("1."):
        program = case.program.replace(f'"{usual}"'.encode(), f'"{other}"'.encode())
    else:
        desc = ProgramDesc.FromString(case.program)
        for op in (op for block in desc.blocks for op in block.ops if op.type == usual):
            op.type = other
        program = desc.SerializeToString()
    assert other.encode() in program
    pdrt.testing.check(dataclasses.replace(case, program=program))


@pytest.mark.parametrize(
    ("kind", "operands", "attrs", "expected"),
    [
        ("soft_relu", [f32(-9, 0, 9)], {"threshold": float(np.log(3))}, np.log([4 / 3, 2, 4])),
        ("legacy_matmul", [MATRIX, MATRIX], {"transpose_y": True, "alpha": 2.0}, [[28, -20], [-20, 210]]),
        ("lookup_table", [MATRIX, f32([1], [0])], {"padding_idx": 0}, [[4, 5, -8], [0, 0, 0]]),
        (
            "fake_channel_wise_quantize_abs_max",
            [MATRIX],
            {"results": 2, "quant_axis": 1},
            [[32, 51, 48], [127, 127, -127]],
        ),
        ("conv2d_transpose_bias", [f32([[[1, 2]]]), f32([[[1, 10]]]), f32(100)], {}, [[[[101, 112, 120]]]]),
        ("depthwise_conv2d_bias", [f32([[[1, 2]]]), f32([[[1, 10]]]), f32(100)], {}, [[[[121]]]]),
        ("depthwise_conv3d_bias", [f32([[[[1, 2]]]]), f32([[[[1, 10]]]]), f32(100)], {}, [[[[[121]]]]]),
    ],
)
def test_a_pir_op_gives_the_answer_worked_out_by_hand(tmp_path, kind, operands, attrs, expected):
    model = Pir()
    inputs = [
        model.data("x", (-1,) * operands[0].ndim),
        *(model.weight(f"w{i}", w) for i, w in enumerate(operands[1:])),
    ]
    first = model.op(f"1.{kind}", *inputs, **attrs) - attrs.get("results", 1) + 1
    (result,) = answers(model.fetch(first), tmp_path, operands[0])
    assert (result.dtype, result.shape) == (np.float32, np.shape(expected))
    np.testing.assert_allclose(result, np.array(expected, "float32"), rtol=1e-6)


def test_nanmedian_skips_nans(tmp_path):
    result = one_op.legacy(tmp_path, "nanmedian", {"X": f32([4, np.nan, 1], [4, 5, -8])}, axis=[1], keepdim=False)()
    assert result.tolist() == [2.5, 4]


def test_shadow_output_leaves_a_value_as_it_is(tmp_path):
    model = Pir()
    x = model.data("x")
    model.op("0.shadow_output", x, results=0, output_name="seen")
    np.testing.assert_array_equal(answers(model.fetch(x), tmp_path, MATRIX), [MATRIX])


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
def test_a_false_assertion_stops_the_run(tmp_path, dialect):
    if dialect == "legacy":
        model = Legacy().feed("holds", shape=(1,), dtype="bool")
        model.op("assert", {"Cond": "holds"}, {})
        model.fetch("holds")
    else:
        model = Pir()
        holds = typed_data(model, "holds", (1,), "bool")
        model.op("1.assert", holds, 0, results=0)
        model.fetch(holds)
    assert answers(model, tmp_path, np.array([True])) == [True]
    with pytest.raises(InputError, match="assertion"):
        answers(model, tmp_path, np.array([False]))


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
@pytest.mark.parametrize("mask", [0, 1])
def test_select_input_finds_what_select_output_routed(tmp_path, dialect, mask):
    if dialect == "legacy":
        model = Legacy().feed("mask", 0, (1,), "int64").feed("x", 1)
        model.op("select_output", {"Mask": "mask", "X": "x"}, {"Out": ["left", "right"]})
        model.op("select_input", {"Mask": "mask", "X": ["left", "right"]}, "y")
        model.fetch("y")
    else:
        model = Pir()
        which = typed_data(model, "mask", (1,), "int64")
        right = model.op("1.select_output", which, model.data("x"), results=2)
        model.fetch(model.op("1.select_input", which, right - 1, right))
    np.testing.assert_array_equal(answers(model, tmp_path, i64(mask), MATRIX), [MATRIX])


@pytest.mark.parametrize("kind", ["assign_array", "memcpy_d2h_multi_io"])
def test_a_copy_of_an_array_holds_its_elements(tmp_path, kind):
    model = Pir()
    x = model.data("x")
    copy = model.op(f"1.{kind}", array_of(model, x, model.op("1.abs", x)))
    model.fetch(model.op("1.array_read", copy, model.weight("second", [1])))
    np.testing.assert_array_equal(answers(model, tmp_path, MATRIX), [np.abs(MATRIX)])


def test_gru_runs_over_the_sequences_that_lod_reset_marks(tmp_path):
    """With no input or weights the update gate is a half, so each step goes halfway to the candidate, 0.5."""
    model = Pir()
    steps = model.op("1.lod_reset", model.data("x"), 0, target_lod=listed(0, 2, 3))
    weights = {"first": [[1], [0]], "weight": [[0, 0, 0]], "bias": [[0, 0, np.arctanh(0.5)]]}
    model.fetch(model.op("1.gru", steps, *(model.weight(*each) for each in weights.items()), results=4))
    (hidden,) = answers(model, tmp_path, np.zeros((3, 3), "float32"))
    np.testing.assert_allclose(hidden.data, [[0.75], [0.625], [0.25]], rtol=1e-5)
    assert hidden.lod == [[0, 2, 3]]


def test_beam_search_decode_traces_each_candidate_back_to_its_prefix(tmp_path):
    """One sentence has two prefixes, and both candidates of the last step continue the second."""
    model = Pir()

    def steps(*values):
        sentences = [model.op("1.lod_reset", rows, 0, target_lod=listed(0, 2)) for rows in values]
        prefixes = zip(sentences, [listed(0, 1, 2), listed(0, 0, 2)])
        return array_of(model, *(model.op("1.lod_reset", x, 0, target_lod=lod, append=True) for x, lod in prefixes))

    ids = steps(*(typed_data(model, f"ids{step}", (-1, 1), "int64") for step in range(2)))
    scores = steps(*(model.data(f"scores{step}", (-1, 1)) for step in range(2)))
    model.fetch(model.op("1.beam_search_decode", ids, scores, results=2, beam_size=2, end_id=0) - 1)
    (sentences,) = answers(model, tmp_path, i64([1], [2]), i64([3], [4]), f32([0], [0]), f32([-2], [-1]))
    assert (sentences.data.tolist(), sentences.lod) == ([2, 4, 2, 3], [[0, 2], [0, 2, 4]])


def test_scatter_nd_add_takes_an_index_whose_depth_is_not_declared(tmp_path):
    inputs = {"X": MATRIX, "Index": i64([1], [1]), "Updates": f32([1, 1, 1], [0, 0, 9])}
    assert one_op.legacy(tmp_path / "rows", "scatter_nd_add", inputs)().tolist() == [[1, 2, 3], [5, 6, 2]]
    inputs = {"X": MATRIX, "Index": i64([1, 2], [0, 0]), "Updates": f32(10, 20)}
    assert one_op.legacy(tmp_path / "cells", "scatter_nd_add", inputs)().tolist() == [[21, 2, 3], [4, 5, 2]]


@pytest.mark.parametrize("axis", [2, -3])
def test_an_axis_given_at_run_time_must_be_in_range(tmp_path, axis):
    with pytest.raises(InputError, match=f"axis {axis} is out of range for rank 2"):
        one_op.legacy(tmp_path, "gather", {"X": MATRIX, "Index": i64(0), "Axis": i64(axis)})()


def test_fractional_pooling_without_a_phase_draws_one(tmp_path):
    run = one_op.pir(tmp_path, "fractional_max_pool2d", f32([[range(7)]]), results=2, output_size=listed(1, 3))
    lasts = {tuple(run().ravel().tolist()) for _ in range(100)}
    assert len(lasts) > 1
    assert all(set(np.diff([-1, *each])) <= {2, 3} for each in lasts)


def test_a_fused_transpose_squeezes_first_and_unsqueezes_last(tmp_path):
    attrs = {"axis": [1, 0], "fused_squeeze2_axes": [1], "fused_unsqueeze2_axes": [0]}
    result = one_op.legacy(tmp_path, "fused_transpose", {"X": MATRIX[:, None]}, **attrs)()
    assert result.tolist() == [[[1, 4], [2, 5], [3, -8]]]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"fuse_relu": True}, [0, 3, 12]),
        ({"fuse_brelu": True, "fuse_brelu_threshold": 5.0}, [0, 3, 5]),
        ({"fuse_activation": "relu6", "fuse_alpha": 4.0}, [0, 3, 4]),
    ],
)
def test_a_convolution_that_an_early_release_fused_adds_its_residual_and_activates(tmp_path, attrs, expected):
    inputs = {"Input": f32([[[-1, 1, 5]]]), "Filter": f32([[[2]]]), "ResidualData": f32([[[1, 1, 2]]])}
    run = one_op.legacy(tmp_path, "conv2d", inputs, ("Output",), fuse_residual_connection=True, **attrs)
    assert run().ravel().tolist() == expected
