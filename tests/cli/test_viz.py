import re
import shutil

import pytest
from model_files import Legacy, dense_legacy

from pdrt.cli import main

BY_FILES = ["--model_program_path", "m/inference.pdmodel", "--model_params_path", "m/inference.pdiparams"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    dense_legacy().save(tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("model", [["m"], ["--model_dir", "m"], BY_FILES])
def test_by_default_the_cleaned_graph_is_written(here, model):
    assert main(["viz", *model]) == 0
    dot = (here / "0_ir_origin.dot").read_text()
    assert dot.startswith("digraph G") and "<B>mul</B>" in dot and "<B>feed</B>" not in dot


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        (["--stage", "original"], "= feed(", "= fc("),
        (["--stage", "fc_fuse_pass"], "= fc(", "= mul("),
        (["--stage", "final"], "= matmul(", "elementwise_add"),
        (["--shape", "5x3"], "y: float32[5, 2]", "?"),
        (["--shape", "x=5,3", "--stage", "final"], "float32[5, 2]", "?"),
        (["--device", "gpu"], "on gpu:0", "elementwise_add"),
    ],
)
def test_any_stage_can_be_shown(capsys, options, present, absent):
    assert main(["viz", "m", "-o", "-", *options]) == 0
    text = capsys.readouterr().out
    assert present in text and absent not in text


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(("name", "start"), [("g.svg", b"<?xml"), ("g.png", b"\x89PNG")])
def test_pictures_are_made_by_suffix(here, name, start):
    assert main(["viz", "m", "-o", name]) == 0
    assert (here / name).read_bytes().startswith(start)


def test_a_model_that_cannot_run_is_drawn(here):
    model = Legacy().feed("x")
    model.op("no_such_op", "x", "y")
    assert main(["viz", str(model.fetch("y").save(here / "odd")), "--shape", "1x3"]) == 0
    assert "no_such_op" in (here / "0_ir_origin.dot").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--model_dir, or --model_program_path with --model_params_path"),
        (["m", "--stage", "nope"], "known passes are: infer_clean_graph_pass"),
        (["m", "--shape", "x=big"], "not a shape"),
        (["m", "--shape", "1x3", "--shape", "1x3"], "more shapes than"),
        (["m", "-o", "g.jpg"], "--format"),
        (["m", "-o", "g.svg"], "needs Graphviz"),
        (["m", "-o", "m/inference.pdiparams", "--format", "dot"], "a file of the model"),
    ],
)
def test_bad_arguments_say_what_to_do(capsys, monkeypatch, arguments, message):
    monkeypatch.setenv("PATH", "")
    assert main(["viz", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("op", "attrs", "shown"),
    [
        ("hard_swish", {}, ["expression [hard_swish]"]),
        ("hard_sigmoid", {"slope": 0.25}, ["expression [hard_sigmoid]", "with 0.25"]),
        ("gelu", {}, ["expression [gelu]"]),
        ("gelu", {"approximate": True}, ["expression [gelu]"]),
        ("mish", {}, ["expression [mish]"]),
        ("silu", {}, ["expression [swish]"]),
        ("softsign", {}, ["expression [softsign]"]),
        ("relu6", {}, ["expression [relu6]"]),
        ("elu", {"alpha": 2.0}, ["expression [elu]", "with 2"]),
        ("leaky_relu", {"alpha": 0.5}, ["expression [leaky_relu]", "with 0.5"]),
        ("brelu", {"t_max": 5.0}, ["expression [clip]", "with 0, 5"]),
        ("tanh_shrink", {}, ["expression [tanh, sub]"]),
    ],
)
def test_an_activation_is_named_with_only_its_own_numbers(here, capsys, op, attrs, shown):
    model = Legacy().feed("x")
    model.op(op, "x", "y", **attrs)
    assert main(["viz", str(model.fetch("y").save(here / "a")), "--stage=final", "--format=dot", "-o", "-"]) == 0
    assert re.findall(">((?:expression|with) [^<]*)", capsys.readouterr().out) == shown


def test_a_layers_activation_is_named(capsys):
    assert main(["viz", "m", "--stage=final", "-o", "-"]) == 0
    assert "epilogue=[relu]" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(
    ("options", "drawn"),
    [(["g.svg"], 1), (["g.svg", "--no-collapse"], 60), (["g.dot"], 60), (["g.dot", "--collapse"], 1)],
)
def test_a_large_picture_shows_one_of_each_run_of_blocks(here, options, drawn):
    model = Legacy().feed("x0")
    for block in range(60):
        model.op("abs", f"x{block}", f"y{block}")
        model.op("tanh", f"y{block}", f"x{block + 1}")
    assert main(["viz", str(model.fetch("x60").save(here / "deep")), "-o", *options]) == 0
    text = (here / options[0]).read_text()
    assert text.count(">tanh<") == drawn and ("59 more such blocks" in text) == (drawn == 1)
