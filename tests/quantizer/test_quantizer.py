import shutil

import numpy as np
import pytest
from model_files import Legacy, Pir, dense_legacy, ops_of
from PIL import Image

import pdrt
from pdrt import analysis, inference
from pdrt.cli import main
from pdrt.formats import load_program, save_program
from pdrt.quantizer import quantize, split_batch
from pdrt.quantizer.error_metric import relative_error
from pdrt.quantizer.grids import _round_jointly
from pdrt.quantizer.samples import open_program

DEPTH = 64
SPREADS = np.geomspace(0.01, 100, DEPTH, dtype="float32")
"""Channels so unlike, and so far from zero, that one scale for the tensor would keep almost nothing."""


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def rows(count, seed=1):
    return (normal(count, 128, DEPTH, seed=seed) + 10) * SPREADS


W = normal(DEPTH, 32) / SPREADS[:, None]
W -= (SPREADS @ W / DEPTH) / SPREADS[:, None]  # the offsets cancel, so they cannot flatter a relative error
BIAS = normal(32, seed=2)


def error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def run(model, x):
    return next(iter(model(x).values()))


def quantized(model, x, **options):
    program = model.load()
    return quantize(program, split_batch(program, {"x": x}), **options)


def fused_ops(program):
    engine = open_program(program, "int8", 1).engine
    passes = analysis.predictor_pipeline(engine.backend.passes(analysis.default_passes()))
    argument = analysis.Argument(program=program, passes=passes, options=engine.settings.options)
    analysis.Analyzer().run(argument)
    return [op for op in ops_of(argument.graph) if op not in ("check", "transpose", "reshape")]


def product(kind="matmul_v2", w=W, **attrs):
    model = Legacy().feed("x", shape=(-1, -1, DEPTH))
    model.weight("w", w)
    model.var("y", (-1, -1, 32))
    model.op(kind, {"X": "x", "Y": "w"}, "y", **attrs)
    return model


def fc():
    model = Legacy().feed("x", shape=(-1, -1, DEPTH))
    model.weight("w", W)
    model.weight("b", BIAS)
    model.op("fc", {"Input": "x", "W": "w", "Bias": "b"}, "y", in_num_col_dims=2, activation_type="relu")
    return model.fetch("y")


def pir_product():
    model = Pir()
    w, x = model.weight("w", W), model.data("x", (-1, -1, DEPTH))
    return model.fetch(model.op("1.matmul", x, w, shape=(-1, -1, 32), transpose_x=False, transpose_y=False))


def convolutions(padding=0, size=1, layout="NCHW"):
    """The picture's 3 channels to 32, then the layer to quantise, with batch norm and relu."""
    model = Legacy().feed("x", shape=(-1, 3, -1, -1) if layout == "NCHW" else (-1, -1, -1, 3))
    model.weight("stem", normal(32, 3, 1, 1))
    model.weight("w", normal(32, 32, size, size, seed=1))
    norm = {"Scale": normal(32), "Bias": BIAS, "Mean": BIAS, "Variance": 1 + BIAS**2}
    for name, vector in norm.items():
        model.weight(name, vector)
    model.op("conv2d", {"Input": "x", "Filter": "stem"}, {"Output": "a"}, data_format=layout)
    model.op("relu", "a", "a")
    geometry = {"paddings": [padding] * 2, "strides": [1 + padding] * 2, "data_format": layout}
    model.op("conv2d", {"Input": "a", "Filter": "w"}, {"Output": "b"}, **geometry)
    model.op("batch_norm", {"X": "b", **{name: name for name in norm}}, {"Y": "c"}, epsilon=1e-5, data_layout=layout)
    model.op("relu", "c", "y")
    return model.fetch("y")


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (product().fetch("y"), lambda x: x @ W),
        (product(w=W.T.copy(), trans_y=True).fetch("y"), lambda x: x @ W),
        (product("mul", x_num_col_dims=2).fetch("y"), lambda x: x @ W),
        (fc(), lambda x: np.maximum(x @ W + BIAS, 0)),
        (pir_product(), lambda x: x @ W),
    ],
    ids=["matmul", "transposed", "mul", "fc", "pir"],
)
def test_a_saved_product_runs_on_integers_and_is_close_on_unseen_unlike_channels(tmp_path, model, formula):
    result, x = quantized(model, rows(8)), rows(2, seed=9)
    saved = save_program(result.program, tmp_path)
    assert saved.suffix == model.suffix
    assert "low_precision_matmul" in fused_ops(load_program(saved))
    for precision in "int8", "float32":
        assert 1e-3 < error(run(pdrt.load(saved, precision=precision), x), formula(x)) < 0.02
    assert error(run(open_program(result.original, "float32", 1), x), formula(x)) < 1e-4


@pytest.mark.parametrize(("padding", "size", "layout"), [(0, 1, "NCHW"), (1, 3, "NCHW"), (0, 1, "NHWC")])
def test_a_convolution_keeps_its_answer_and_everything_around_it_fuses(padding, size, layout):
    x = normal(9, 3, 16, 16) if layout == "NCHW" else normal(9, 16, 16, 3)
    result = quantized(convolutions(padding, size, layout), x[1:])
    assert fused_ops(result.program) == ["conv", "low_precision_conv"]
    got, wanted = (
        run(open_program(result.program, "int8", 1), x[:1]),
        run(open_program(result.original, "float32", 1), x[:1]),
    )
    assert error(got, wanted) < 0.02
    assert result.error_on([{"x": x[:1]}]) == pytest.approx(error(got, wanted), rel=1e-3)


def with_a_touchy_layer():
    model = product()
    model.weight("touchy", 20 * W)
    model.op("matmul_v2", {"X": "x", "Y": "touchy"}, "angle")
    model.op("sin", "angle", "z")
    return model.fetch("y", "z")


@pytest.mark.parametrize(("budget", "chosen"), [(1e-5, []), (0.03, ["w"]), (10, ["w", "touchy"])])
def test_layers_that_would_break_the_budget_stay_in_float32(budget, chosen):
    result = quantized(with_a_touchy_layer(), rows(4), budget=budget)
    assert [effect.layer.name for effect in result.effects if effect.chosen] == chosen
    assert result.error <= budget
    assert ops_of(result.program.graph).count("quantize_linear") == bool(chosen)  # the two share their input


def test_layers_that_fit_the_budget_alone_but_not_together_are_not_all_taken():
    model = product()
    model.weight("v", np.roll(W, 1, axis=1) + 0.3 * np.roll(W, 2, axis=1))
    model.op("scale", "x", "other", scale=-0.7, bias=0.0)
    model.op("matmul_v2", {"X": "other", "Y": "v"}, "z")
    model.op("elementwise_add", {"X": "y", "Y": "z"}, "sum")
    both = quantized(model.fetch("sum"), rows(4), budget=1)
    budget = (max(effect.error for effect in both.effects) + both.error) / 2
    result = quantized(model, rows(4), budget=budget)
    assert sorted(effect.chosen for effect in result.effects) == [False, True]
    assert result.error <= budget < both.error


def test_error_is_measured_before_a_choice_and_no_layer_after_one_is_touched():
    model = product()
    model.var("best", (-1, -1, 1), "int64")
    model.weight("table", normal(32, DEPTH))
    model.weight("late", W)
    model.op("arg_max", "y", "best", axis=2, keepdims=False, dtype=3)
    model.op("lookup_table_v2", {"W": "table", "Ids": "best"}, "found")
    model.op("matmul_v2", {"X": "found", "Y": "late"}, "z")
    result = quantized(model.fetch("z"), rows(4))
    assert [value.name for value in result.judged] == ["y"]
    assert [(effect.layer.name, effect.chosen) for effect in result.effects] == [("w", True)]


def test_a_channel_that_was_silent_in_calibration_still_counts():
    x, w = normal(5, 128, DEPTH), normal(DEPTH, 32, seed=1)
    x[1:, :, 0], x[0, :, 0] = 0, 0.2
    model = open_program(quantized(product(w=w).fetch("y"), x[1:]).program, "int8", 1)
    assert error((run(model, x[:1]) - run(model, x[:1] * (np.arange(DEPTH) > 0).astype("f"))).mean(1), 0.2 * w[0]) < 0.2


def test_joint_rounding_beats_plain_rounding_on_correlated_inputs():
    inputs = 10 * normal(4096, 8) @ normal(8, DEPTH, seed=1) + normal(4096, DEPTH, seed=2)
    exact = 20 * normal(16, DEPTH, 1, seed=3)
    joint, plain = (
        np.std(inputs @ (each - exact)[..., 0].T) for each in (_round_jointly(exact, inputs), np.rint(exact))
    )
    assert joint < 0.6 * plain


@pytest.mark.parametrize(
    ("got", "expected"), [([3, 5, -np.inf], 0.2), ([3, np.nan, -np.inf], np.inf), ([3, 4], np.inf)]
)
def test_the_error_is_relative_and_nothing_broken_passes(got, expected):
    assert relative_error([([np.array(got)], [np.array([3, 4, -np.inf])])]) == pytest.approx(expected)


def command(tmp_path, model, data, *options):
    folder = model.save(tmp_path / "in")
    (folder / "inference.yml").write_text("Global: {}")
    if isinstance(data, np.ndarray):
        np.savez(tmp_path / "samples.npz", x=data)
        data = tmp_path / "samples.npz"
    return main(["quantize", str(folder), "--data", str(data), "--output", str(tmp_path / "out"), *options])


def test_the_command_reports_each_layer_and_copies_side_files(tmp_path, capsys):
    assert command(tmp_path, with_a_touchy_layer(), rows(8)) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert lines["w"].endswith("int8") and lines["touchy"].endswith("float32")
    assert "on 2 of the 8 samples" in lines["held"] and "ms in int8" in lines["speed"]
    assert (tmp_path / "out" / "inference.yml").read_text() == "Global: {}"
    with pytest.raises(pdrt.Error, match="quantised already"):
        quantize(load_program(tmp_path / "out"), [{"x": rows(1)}])


def test_the_command_takes_a_folder_of_arrays_and_pictures_of_any_size(tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    np.save(data / "a.npy", normal(2, 3, 16, 24))
    np.savez(data / "b.npz", x=normal(1, 3, 20, 20))
    Image.fromarray((normal(18, 30, 3) * 30 + 128).astype("uint8")).save(data / "c.png")
    picture = ["--size", "keep", "--channels", "rgb", "--mean", "0.5", "--std", "0.25"]
    assert command(tmp_path, convolutions(), data, *picture) == 0
    assert "on 1 of the 4 samples" in capsys.readouterr().out


def test_the_command_skips_what_is_no_sample_but_not_a_damaged_one(tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    with open(data / "unnamed", "wb") as file:
        np.save(file, rows(8))
    (data / "labels.txt").write_text("a.png 1")
    shutil.make_archive(data / "notes", "zip", data, "labels.txt")
    (data / "old").mkdir()
    assert command(tmp_path, fc(), data) == 0
    printed = capsys.readouterr().out
    assert "no picture or array: labels.txt, notes.zip, old\n" in printed and "of the 8 samples" in printed
    (data / "cut.npy").write_bytes((data / "unnamed").read_bytes()[:200])
    assert command(tmp_path, fc(), data) == 1
    assert "cut.npy cannot be read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "data", "options", "words"),
    [
        (fc(), rows(1), [], "one to calibrate on and one to check"),
        (fc(), rows(4) * np.nan, [], "NaN"),
        (fc(), rows(4), ["--budget", "0"], "positive"),
        (fc(), rows(4), ["--budget", "1e-6"], "No layer fits"),
        (fc(), rows(4)[..., :8], [], "cannot run"),
        (dense_legacy(), normal(4, 3), [], "no layer that int8 would speed up"),
    ],
)
def test_the_command_says_what_is_wrong_and_writes_nothing(tmp_path, capsys, model, data, options, words):
    assert command(tmp_path, model, data, *options) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def warmed_up(tmp_path, model, *tensors):
    config = inference.Config(str(model.save(tmp_path) / "inference.pdmodel"), str(tmp_path / "inference.pdiparams"))
    config.enable_quantizer()
    config.quantizer_config().set_quant_data(list(tensors))
    return config


@pytest.mark.parametrize(("op_types", "least", "most"), [([], 1e-3, 0.02), (["fc"], 1e-3, 0.02), (["conv2d"], 0, 1e-4)])
def test_a_predictor_is_quantised_on_its_warm_up_data(tmp_path, op_types, least, most):
    config, x = warmed_up(tmp_path, product().fetch("y"), inference.PaddleTensor(rows(8))), rows(1, seed=9)
    config.quantizer_config().set_enabled_op_types(op_types)
    (result,) = inference.create_predictor(config).run([x])
    assert least <= error(result.numpy(), x @ W) < most


def test_warm_up_data_for_another_input_is_refused(tmp_path):
    with pytest.raises(pdrt.Error, match=r"\['image'\].*\['x'\]"):
        inference.create_predictor(warmed_up(tmp_path, fc(), inference.PaddleTensor(rows(2), "image")))


@pytest.mark.parametrize("position", [0, 2, 3])
def test_a_sample_with_a_wrong_name_is_refused_wherever_it_stands(position):
    feeds = [{"x": rows(1, seed)} for seed in range(4)]
    feeds[position] = {"other": rows(1)}
    with pytest.raises(pdrt.errors.InputError, match="other"):
        quantize(product().fetch("y").load(), feeds)


def test_a_quantised_file_runs_in_int8_unasked_and_a_nan_still_reaches_only_its_own_row(tmp_path):
    saved, x = save_program(quantized(product().fetch("y"), rows(8)).program, tmp_path), rows(2, seed=9)
    unasked, simulated = pdrt.load(saved), pdrt.load(saved, precision="float32")
    assert (unasked.precision, simulated.precision) == ("int8", "float32")
    spoilt = x.copy()
    spoilt[1, 5, 7] = np.nan
    for each in x, spoilt, x, spoilt:
        got = run(unasked, each)
        assert np.isnan(got).any(-1).tolist() == np.isnan(each).any(-1).tolist()
        np.testing.assert_allclose(got, run(simulated, each), atol=1e-4 * np.abs(x @ W).max())
