import io
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
import yaml
from model_files import DENSE_OF_X, Legacy, X, dense_legacy
from PIL import Image

from pdrt.cli import main

AS_IS = "--size keep --channels rgb --mean 0 --std 1 --scale 1"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dense_legacy().save(tmp_path / "dense")
    np.save("x.npy", X)
    Image.new("RGB", (4, 2), (255, 0, 51)).save("p.png")


@pytest.fixture
def echo(tmp_path):
    """Writes a model, `echo`, that gives back its inputs."""

    def write(description=None, **shapes):
        model = Legacy()
        for col, (name, shape) in enumerate(shapes.items()):
            model.feed(name, col, shape)
        model.fetch(*shapes).save(tmp_path / "echo")
        if description:
            (tmp_path / "echo" / "inference.yml").write_text(yaml.safe_dump(description))

    return write


def outputs(words):
    assert main(["run", *shlex.split(words), "--output", "out.npz"]) == 0
    with np.load("out.npz") as saved:
        return dict(saved)


@pytest.mark.parametrize("given", ["x.npy", "x=x.npy", "named.npz", "unnamed.npz", "--threads 1 x.npy"])
def test_arrays_are_read_summarised_and_saved(given, capsys):
    np.savez("named.npz", x=X)
    np.savez_compressed("unnamed.npz", X)
    np.testing.assert_array_equal(outputs(f"dense {given}")["y"], DENSE_OF_X)
    assert "y: float32 [2, 2]\n  [ 0. , 23. ,  9.5,  0. ]" in capsys.readouterr().out


def test_unnamed_files_fill_the_inputs_that_named_ones_leave(echo):
    echo(a=(-1, 3), file=(-1, 3))
    np.save("minus.npy", -X)
    saved = outputs("echo x.npy a=minus.npy")
    assert (saved["a"].tolist(), saved["file"].tolist()) == ((-X).tolist(), X.tolist())


def test_a_lod_goes_in_and_comes_out():
    np.savez("in.npz", **{"x": X, "x.lod0": [0, 1, 2]})
    assert outputs("dense in.npz")["y.lod0"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dense", "No file was given for 'x' (float32 [-1, 3])"),
        ("dense absent.npy", "absent.npy does not exist"),
        ("dense x.npy x.npy", "one file too many"),
        ("dense z=x.npy", "'z' is not one of the inputs ['x']"),
        ("dense typo.npz", "holds ['x', 'x.lod']"),
        ("dense pickled.npy", "pickled.npy cannot be read"),
        ("dense cut.npy", "cut.npy cannot be read"),
        ("dense p.png", "does not take a picture"),
        ("dense x.npy -o x.npy", "one of this run's own files"),
        ("dense x.npy -o absent/out.npz", "cannot be written"),
        ("echo p.png --size 8x8", "does not guess. Pass --channels, --mean, --std"),
        ("echo dense/inference.pdmodel", "cannot be read as a picture"),
        (f"echo p.png {AS_IS} --mean 1,2", "does not fit a picture with 3 channels"),
        (f"echo p.png {AS_IS} --size 99999x99999", "80,000,000 pixels"),
    ],
)
def test_a_mistake_is_named(echo, tmp_path, capsys, words, message):
    echo(image=(-1, 3, -1, -1))
    np.savez("typo.npz", **{"x": X, "x.lod": [0, 2]})
    np.save("pickled.npy", X.astype(object))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-4])
    assert main(["run", *shlex.split(words)]) == 1
    assert message in capsys.readouterr().err


def test_options_describe_a_picture(echo):
    echo(image=(-1, 3, -1, -1))
    image = outputs("echo p.png --size 3x5 --channels bgr --mean 0,0.5,0.5 --std 0.5")["image"]
    assert image.shape == (1, 3, 3, 5)
    np.testing.assert_allclose(image[0, :, 1, 1], [0.4, -1, 1], rtol=1e-6)


def test_a_channels_last_model_gets_its_layout(echo):
    echo(image=(-1, -1, -1, 3))
    assert outputs(f"echo p.png {AS_IS}")["image"].tolist() == [[[[255, 0, 51]] * 4] * 2]


def test_an_option_replaces_only_its_part_of_the_yml(echo):
    steps = [{"ResizeImage": {"size": 8}}, {"NormalizeImage": {"mean": [1] * 3, "std": [2] * 3}}, {"ToCHWImage": None}]
    echo({"PreProcess": {"transform_ops": steps}}, image=(-1, 3, -1, -1))
    image = outputs("echo p.png --size 1x1 --std 1")["image"]
    np.testing.assert_allclose(image.ravel(), [0, -1, -0.8], atol=1e-6)


def test_a_detector_is_told_how_its_picture_was_resized(echo):
    steps = [{"type": "Resize", "target_size": [6, 6], "keep_ratio": False}, {"type": "PadStride", "stride": 4}]
    echo({"Preprocess": [*steps, {"type": "Permute"}]}, im_shape=(-1, 2), image=(-1, 3, -1, -1), scale_factor=(-1, 2))
    saved = outputs("echo p.png")
    assert saved["image"].shape == (1, 3, 8, 8)
    assert (saved["im_shape"].tolist(), saved["scale_factor"].tolist()) == ([[6, 6]], [[3, 1.5]])


@pytest.mark.parametrize(
    ("description", "output", "shown"),
    [
        (
            {"PostProcess": {"Topk": {"topk": 2, "label_list": ["cat", "dog", "eel\a"]}}},
            [[0.1, 0.2, 0.7]],
            "  eel\\x07 0.7000, dog 0.2000\n",
        ),
        (
            {"label_list": ["cat", "dog"], "draw_threshold": 0.3},
            [[0, 0.2, 0, 0, 9, 9], [1, 0.4, 1, 2, 3, 4], [-1, 1, 0, 0, 0, 0]],
            "  1 boxes score 0.3 or more\n  dog  0.4000  (1, 2) to (3, 4)\n",
        ),
        (
            {"PostProcess": {"name": "CTCLabelDecode", "character_dict": ["a", "b"]}},
            np.eye(4)[[[1, 1, 0, 1, 3, 2]]],
            "  aa b\n",
        ),
    ],
)
def test_labels_come_from_the_yml(echo, capsys, description, output, shown):
    echo(description, y=np.shape(output))
    np.save("y.npy", np.float32(output))
    assert main(["run", "echo", "y.npy"]) == 0
    assert capsys.readouterr().out.endswith(shown)


def save_pages(path, *greys):
    first, *rest = (Image.new("L", (width, 1), grey) for width, grey in enumerate(greys, 1))
    first.save(path, save_all=True, append_images=rest)


def test_each_page_gets_a_run_and_other_inputs_serve_them_all(echo, capsys):
    echo(scan=(-1, 3, -1, -1), im_shape=(-1, 2), stamp=(-1, 3, -1, -1), x=(-1, 3))
    save_pages("scan.tiff", 10, 20, 30)
    saved = outputs(f"echo stamp=p.png scan.tiff x=x.npy {AS_IS}")
    assert [saved[key].max() for key in ("scan", "scan.page2", "scan.page3")] == [10, 20, 30]
    assert saved["im_shape.page3"].tolist() == [[1, 3]]
    assert (saved["stamp.page3"].shape, saved["x.page3"].tolist()) == ((1, 3, 2, 4), X.tolist())
    assert "\nPage 3\nscan: float32 [1, 3, 1, 3]" in capsys.readouterr().out


def test_pictures_with_different_page_counts_are_refused(echo, capsys):
    echo(a=(-1, 3, -1, -1), b=(-1, 3, -1, -1))
    save_pages("a.tiff", 1, 2)
    save_pages("b.tiff", 1, 2, 3)
    assert main(shlex.split(f"run echo a.tiff b.tiff {AS_IS}")) == 1
    assert "{'a.tiff': 2, 'b.tiff': 3}" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["run echo x.npy", "info echo", "optimize dense -o 七", "viz dense -o 七.dot"])
def test_text_that_the_output_cannot_encode_is_escaped(echo, monkeypatch, words):
    echo({"PostProcess": {"label_list": ["七", "八", "九"]}}, **{"七": (-1, 3)})
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True))
    assert main(words.split()) == 0
    assert rb"\u4e03" in written.getvalue()


@pytest.mark.parametrize(
    ("description", "pixel"),
    [
        ({"Global": {"model_name": "UVDoc"}}, [0.2, 0, 1]),
        ({"Deploy": {"transforms": [{"type": "Normalize"}]}}, [1, -1, -0.6]),
    ],
)
def test_the_files_of_unwarpers_and_segmenters_are_read(echo, description, pixel):
    echo(description, x=[-1, 3, -1, -1])
    np.testing.assert_allclose(outputs("echo p.png")["x"][0, :, 1, 3], pixel, atol=1e-6)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_the_command_quietly(unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command, variables = [sys.executable, "-m", "pdrt", "run", "dense", "x.npy"], {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=os.environ | variables)
    assert (done.returncode, done.stderr) == (141, b"")
