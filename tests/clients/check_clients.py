"""The clients of PyPI, unmodified and with no Paddle, answer as they do on real Paddle.

These install packages, so the file's name keeps it out of `make test`. Run `make test-clients`.
"""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
clients = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "clients" / "prepare.py")))


def letters(lines):
    """The recogniser, trained mostly on Chinese, drops some spaces on Paddle too."""
    return ["".join(line.split()) for line in lines]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = clients.write_models(tmp_path_factory.mktemp("models"))
    clients.run("toolkits+paddle", "export.py", folder)
    return folder


@pytest.fixture
def page(tmp_path):
    return SimpleNamespace(path=tmp_path / "page.png", lines=clients.write_page(tmp_path / "page.png", 8))


@pytest.mark.parametrize("name", clients.NAMES)
def test_the_client_reads_the_page(name, models, page):
    ours, paddles = (clients.read_page(each, models, page.path)["lines"] for each in (name, f"{name}+paddle"))
    assert ours == paddles and letters(ours) == letters(page.lines)
    assert not list((clients.CLIENTS / name).glob("lib/*/site-packages/paddle"))


def leaves(answer, path=""):
    """Each number and text, by where it is."""
    if not isinstance(answer, dict | list):
        return {path: answer}
    items = answer.items() if isinstance(answer, dict) else enumerate(answer)
    return {where: leaf for key, each in items for where, leaf in leaves(each, f"{path}/{key}").items()}


@pytest.mark.parametrize(
    ("name", "path", "present"),
    [
        ("paddleocr3", "structure", "/boxes/1/score"),
        ("paddleocr3", "serve", "/rec_texts/7"),
        ("toolkits", "paddleclas", "/0/0/scores/4"),
        ("toolkits", "paddleseg", "/scores/0/3/29/45"),
        ("toolkits", "taskflow", "/spans/2/probability"),
        ("toolkits", "paddlespeech", "/script/0/0/75"),
    ],
)
def test_the_toolkit_answers_as_on_paddle(name, path, present, models, page):
    paddle = "paddle-3.2.2" if path == "paddleclas" else "paddle"  # It names a model in a way that 2.6 cannot read.
    ours, paddles = (clients.answer(each, path, models, page.path) for each in (name, f"{name}+{paddle}"))
    assert ours["is_stand_in"] and not paddles["is_stand_in"]
    expected = {
        where: pytest.approx(leaf, rel=1e-4, abs=2e-5) if isinstance(leaf, float) else leaf
        for where, leaf in leaves(paddles["answer"]).items()
    }
    assert present in expected and leaves(ours["answer"]) == expected


def test_lac_answers_as_on_paddle_1(models, page):
    """Recorded from Paddle 1.8.5, which needs Python 3.7. lac cannot run on 2.6 or later."""
    recorded = json.loads(Path(__file__).with_name("lac.json").read_bytes())
    assert clients.answer("toolkits", "lac", models, page.path)["answer"] == recorded


def test_pdrt_run_prepares_a_picture_as_paddleseg_does(models, page, tmp_path):
    command = [sys.executable, "-m", "pdrt", "run", models / "segmenter", page.path, "--output", tmp_path / "out.npz"]
    subprocess.run(command, check=True)
    expected = clients.answer("toolkits+paddle", "paddleseg", models, page.path)["answer"]["scores"]
    with np.load(tmp_path / "out.npz") as saved:  # PaddleSeg does not round the resized pixels.
        np.testing.assert_allclose(saved[saved.files[0]], expected, atol=0.02)


def test_pdrt_run_reads_a_line_by_the_models_yml(models, page, tmp_path):
    with Image.open(page.path) as picture:
        picture.crop((30, 30, 600, 70)).save(tmp_path / "line.png")
    command = [sys.executable, "-m", "pdrt", "run", models / "rec", tmp_path / "line.png"]
    assert letters(subprocess.check_output(command, text=True).splitlines())[1] == letters(page.lines)[0]
