"""Predictors run the same pipeline."""

from pathlib import Path

import numpy as np
import pytest
from model_files import DENSE_OF_X, X, dense_legacy

import pdrt
from pdrt import analysis, inference
from pdrt.passes.core import OPTIMISATIONS
from pdrt.plugins.pass_names import OWN_PASSES


def predict(config):
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(X)
    predictor.run()
    return predictor.get_output_handle("y").copy_to_cpu()


def config_of(folder):
    return inference.Config(str(folder / "inference.pdmodel"), str(folder / "inference.pdiparams"))


def test_a_registered_pass_changes_what_a_predictor_computes(tmp_path):
    def relu_to_abs(argument):
        argument.graph.outputs[0].producer.op = "abs"

    config = config_of(dense_legacy().save(tmp_path))
    config.pass_builder().append_pass("relu_to_abs")
    analysis.register_pass("relu_to_abs", relu_to_abs)
    try:
        assert predict(config).tolist() == [[7.5, 23], [9.5, 5]]
    finally:
        analysis.PASSES.unregister("relu_to_abs")


def test_switch_ir_debug_writes_numbered_pictures(tmp_path, monkeypatch):
    config = config_of(dense_legacy().save(tmp_path / "model"))
    config.switch_ir_debug(True)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(predict(config), DENSE_OF_X)
    written = {path.name for path in tmp_path.glob("*.dot")}
    assert {"0_ir_origin.dot", "1_ir_infer_clean_graph_pass.dot", "2_ir_lower_pass.dot"} <= written


def test_an_unsupported_op_that_no_output_needs_is_no_obstacle(tmp_path):
    model = dense_legacy()
    model.op("no_such_op", "y", "loss")
    np.testing.assert_array_equal(pdrt.load(model.save(tmp_path)).run({"x": X})["y"], DENSE_OF_X)


@pytest.mark.parametrize(
    ("edit", "precision"),
    [
        (lambda config: None, "int8"),
        (lambda config: config.pass_builder().append_pass("simplify_pass"), "int8"),
        (lambda config: config.pass_builder().set_passes(["sink_transposes_pass", "simplify_pass"]), "int8"),
        (lambda config: config.delete_pass("low_precision_pass"), "float32"),
        (lambda config: config.switch_ir_optim(False), "float32"),
    ],
)
def test_the_backends_passes_survive_an_edited_list_and_the_precision_is_what_was_compiled(edit, precision):
    config = inference.Config(str(Path(__file__).parents[1] / "released/version1/quantized"))
    config.enable_mkldnn_int8()
    edit(config)
    engine, profile = inference.create_predictor(config).engine.profiled()
    engine.run([np.ones((1, 3, 8, 8), "float32")])
    assert (engine.precision, any("int8" in each.kernel for each in profile.records)) == (
        precision,
        precision == "int8",
    )


def test_the_default_passes_are_every_optimisation_in_order():
    assert analysis.default_passes()[1:] == list(OPTIMISATIONS)
    assert set(analysis.PASSES) == OWN_PASSES
