"""Every op that pdrt must run is registered, and every registered op is tested in each format."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import pdrt.testing
from pdrt.lowering.registry import LEGACY, PIR, find

HERE = Path(__file__).parent
REQUIRED = [line.split() for line in (HERE / "required_ops.txt").read_text().splitlines() if line[0] != "#"]
PAGE = runpy.run_path(str(HERE.parents[1] / "tools" / "ops_page.py"))
recorded = PAGE["recorded"]

RANDOM = {
    "test_gaussian_draws_are_normal": "gaussian_random gaussian_random_batch_size_like",
    "test_uniform_draws_fill_their_range_evenly": "uniform_random uniform_random_batch_size_like",
    "test_random_integers_leave_out_the_upper_bound": "randint",
    "test_a_random_permutation_has_each_number_once_in_no_order": "randperm",
    "test_bernoulli_draws_follow_their_chances": "bernoulli",
    "test_multinomial_draws_follow_their_weights": "multinomial",
}
"""Recordings of these show only shapes. Each shares its lowering with its PIR form."""

UNINITIALISED = {"empty", "pd_op.empty", "pd_op.empty_like"}

HAND_COMPUTED = {
    "test_another_name_for_an_op_gives_its_recorded_answers": (
        "sync_batch_norm conditional_block_infer merge_lod_tensor_infer pd_op.sync_batch_norm pd_op.lod_array_length"
    ),
    "test_a_pir_op_gives_the_answer_worked_out_by_hand": (
        "pd_op.soft_relu pd_op.legacy_matmul pd_op.lookup_table pd_op.fake_channel_wise_quantize_abs_max "
        "pd_op.conv2d_transpose_bias pd_op.depthwise_conv2d_bias pd_op.depthwise_conv3d_bias"
    ),
    "test_nanmedian_skips_nans": "nanmedian",
    "test_a_fused_transpose_squeezes_first_and_unsqueezes_last": "fused_transpose",
    "test_shadow_output_leaves_a_value_as_it_is": "builtin.shadow_output",
    "test_a_false_assertion_stops_the_run": "assert pd_op.assert",
    "test_select_input_finds_what_select_output_routed": "select_output pd_op.select_output pd_op.select_input",
    "test_a_copy_of_an_array_holds_its_elements": "pd_op.assign_array pd_op.memcpy_d2h_multi_io",
    "test_gru_runs_over_the_sequences_that_lod_reset_marks": "pd_op.gru pd_op.lod_reset",
    "test_beam_search_decode_traces_each_candidate_back_to_its_prefix": "pd_op.beam_search_decode",
}
"""No release that the recorder has can both export and run these."""

GPU_ONLY = {
    "test_flash_attention_follows_its_definition": "flash_attn pd_op.flash_attn",
    "test_rms_norm_adds_the_residual_and_bias_first": "rms_norm pd_op.rms_norm pd_op.fused_rms_norm_quant",
    "test_rotary_embedding_turns_each_pair": "fused_rotary_position_embedding pd_op.fused_rotary_position_embedding",
    "test_a_product_with_an_epilogue": "fused_gemm_epilogue pd_op.fused_gemm_epilogue",
    "test_cudnn_lstm_follows_its_definition": "cudnn_lstm pd_op.cudnn_lstm",
    "test_deformable_attention_sums_samples_of_each_level": "ms_deformable_attn custom_op.ms_deformable_attn",
}


def names_in(table):
    return {name for names in table.values() for name in names.split()}


def test_every_required_op_is_registered_under_each_of_its_names():
    assert len({legacy for legacy, *_ in REQUIRED}) == 312
    missing = [legacy for legacy, *_ in REQUIRED if legacy not in LEGACY]
    missing += [f"pd_op.{name}" for _, *names in REQUIRED for name in names if not find("pir", f"pd_op.{name}")]
    assert missing == []


def test_every_registered_op_is_recorded_or_computed_by_hand():
    assert (
        sorted(
            {*LEGACY, *PIR} - PAGE["PDRTS_OWN"] - recorded(pdrt.testing.cases()) - names_in(HAND_COMPUTED | GPU_ONLY)
        )
        == []
    )


def test_an_op_whose_values_are_not_recorded_has_a_distribution_test():
    cases = pdrt.testing.cases()
    shapes_only = recorded(cases) - recorded([case for case in cases if not case.shapes_only])
    registry, tested = LEGACY | PIR, {LEGACY[name].function for name in names_in(RANDOM)}
    assert sorted(name for name in shapes_only - UNINITIALISED if registry[name].function not in tested) == []


@pytest.mark.parametrize(
    ("file", "tests"),
    [("test_random.py", RANDOM), ("test_unrecorded.py", HAND_COMPUTED), ("test_gpu_exports.py", GPU_ONLY)],
)
def test_the_named_tests_exist_and_name_their_ops(file, tests):
    sources = {
        block.partition("def ")[2].partition("(")[0]: block for block in (HERE / file).read_text().split("\n\n\n")
    }
    for test, names in tests.items():
        assert [name for name in names.split() if name.rpartition(".")[2] not in sources[test]] == []


@pytest.mark.parametrize("generator", ["ops_page.py", "core_ops.py"])
def test_generated_files_are_up_to_date(generator):
    script = HERE.parents[1] / "tools" / generator
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
