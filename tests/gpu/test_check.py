"""`make gpu-check` and its bundle, rehearsed on the CPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pdrt
from pdrt.formats import load_program

ROOT = Path(__file__).parents[2]
SCRIPTS, DIGITS = ROOT / "benchmarks" / "gpu", ROOT / "examples" / "digits"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the generated GPU kernels are for Linux")


def checked(*arguments):
    command = [sys.executable, SCRIPTS / "check.py", *arguments, "--rehearse"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_stage_that_fails_stops_no_later_one(tmp_path):
    (tmp_path / "resnet50").mkdir()
    done = checked("answers-tf32", "smoke", "--models", tmp_path)
    assert done.returncode == 1 and "FAILED resnet50 tf32" in done.stdout
    assert done.stdout.count("ok     digits") == 3 and done.stdout.endswith("target: answers-tf32\n")


def test_a_thinned_model_grows_again_with_only_those_tensors_changed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    import seeds

    before = {name: each.constant for name, each in load_program(DIGITS).weights.items()}
    largest = max(before, key=lambda name: before[name].size)
    seeds.thin(shutil.copytree(DIGITS, tmp_path / "thin"), "inference.pdiparams", [before[largest]])
    seeds.grow(tmp_path / "thin", tmp_path / "grown")
    after = {name: each.constant for name, each in load_program(tmp_path / "grown").weights.items()}
    assert [name for name in before if not np.array_equal(before[name], after[name])] == [largest]
    assert after[largest].std() == pytest.approx(before[largest].std(), 0.1)
    assert pdrt.load(tmp_path / "grown").output_names


def test_pytorchs_networks_take_the_models_inputs(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(SCRIPTS)
    from inputs import SHAPES, inputs_for
    from networks import Deployed

    expected = [(1, 1, 640, 640), (1, 40, 18710), (1, 1000), (1, 128, 768), (1, 1000), (1, 1, 640, 640), (1, 40, 6625)]
    with torch.inference_mode():
        outputs = [Deployed(name, torch.float32)(*map(torch.from_numpy, inputs_for(name, 1))) for name in SHAPES]
    assert [tuple(first.shape) for first, *_ in outputs] == expected
