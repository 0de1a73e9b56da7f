"""Sizes, guesses, plans and ownership, through `pdrt.load`."""

import json

import numpy as np
import pytest
from model_files import Legacy

import pdrt
from pdrt.cli import main
from pdrt.inference import Config, create_predictor
from pdrt_backends.numpy.native import loader


def sum_of_two(folder, x_shape=(-1, -1), y_shape=(-1, -1)):
    model = Legacy()
    model.var("x", x_shape), model.var("y", y_shape)
    model.op("feed", "feed", "x", col=0), model.op("feed", "feed", "y", col=1)
    model.op("elementwise_add", {"X": "x", "Y": "y"}, "sum", axis=-1)
    for column, name in enumerate(["sum", "x"]):
        model.op("fetch", name, "fetch", col=column)
    return model.save(folder)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("declared", [(-1, -1), (1, 7)])
def test_sizes_that_were_guessed_equal_still_broadcast(tmp_path, declared):
    model = pdrt.load(sum_of_two(tmp_path, y_shape=declared))
    for left, right in [((2, 3), (2, 3)), ((2, 3), (1, 3)), ((2, 1), (2, 3)), ((1, 4), (5, 1)), ((0, 3), (1, 3))]:
        x, y = counting(*left), counting(*right)
        np.testing.assert_array_equal(model(x, y)["sum"], x + y, strict=True)


def test_shapes_that_do_not_fit_name_the_op_and_the_inputs_and_leave_the_model_usable(tmp_path):
    model = pdrt.load(sum_of_two(tmp_path))
    with pytest.raises(pdrt.Error, match=r"'x' \[2, 3\], 'y' \[2, 4\].*elementwise_add.*do not broadcast"):
        model(counting(2, 3), counting(2, 4))
    assert model(counting(1, 2), counting(1, 2))["sum"].tolist() == [[0, 2]]


def test_outputs_belong_to_the_caller(tmp_path):
    model, x = pdrt.load(sum_of_two(tmp_path)), counting(2, 2)
    first = model(x, x)
    model(x + 1, x + 1)
    assert first["sum"].tolist() == [[0, 2], [4, 6]]
    assert first["x"].flags.writeable and not np.shares_memory(first["x"], x)


def test_a_new_shape_compiles_nothing(tmp_path):
    model = pdrt.load(sum_of_two(tmp_path))
    model(counting(2, 2), counting(2, 2))
    linked = len(loader._addresses)
    for size in 1, 17, 300:
        model(counting(size, size + 1), counting(size, size + 1))
    assert len(loader._addresses) == linked


def test_bench_reports_latency_and_a_profile(tmp_path, capsys):
    trace = tmp_path / "trace.json"
    arguments = ["bench", str(sum_of_two(tmp_path)), "--shape", "4x8", "--runs", "5", "--json", "--trace", str(trace)]
    assert main(arguments) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["runs"] == 5 and report["latency_ms"]["min"] <= report["latency_ms"]["p99"]
    assert report["peaks"]["gigaflops"] > 0
    (node,) = report["profile"]
    assert (node["kernel"], node["calls"], node["bytes"]) == ("pointwise", 5, 5 * 3 * 4 * 8 * 4)
    assert [event["args"]["kernel"] for event in json.loads(trace.read_text())["traceEvents"]] == ["pointwise"] * 5


def test_bench_asks_for_sizes_that_the_model_leaves_open(tmp_path, capsys):
    assert main(["bench", str(sum_of_two(tmp_path))]) != 0
    assert "--shape" in capsys.readouterr().err


def test_a_profiled_predictor_reports_when_it_is_dropped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = Config(str(sum_of_two(tmp_path)))
    config.enable_profile()
    predictor = create_predictor(config)
    predictor.run([counting(2, 2), counting(2, 2)])
    del predictor
    assert "elementwise_add" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "pdrt_profile.json").read_text())["traceEvents"]) == 1
