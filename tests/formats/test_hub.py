import subprocess
import sys

import pytest
from digits import DIGITS
from hub_server import serving

import pdrt
from pdrt.errors import ModelFormatError


@pytest.fixture
def hub(tmp_path):
    with serving({"PaddlePaddle/digits": DIGITS}, tmp_path) as server:
        yield server


def run(hub, name):
    command = [sys.executable, "-m", "pdrt", "run", name, DIGITS / "seven.png"]
    return subprocess.run(command, env=hub.environment, capture_output=True, text=True)


def test_a_model_is_fetched_once_and_without_its_pictures(hub):
    assert "seven 1.0000" in run(hub, "hf://PaddlePaddle/digits").stdout
    assert hub.requests and not [path for path in hub.requests if path.endswith(".png")]
    hub.requests.clear()
    assert "seven 1.0000" in run(hub, "hf://PaddlePaddle/digits/inference.json").stdout
    assert hub.requests == []


def test_a_download_that_broke_off_is_finished_later(hub):
    hub.withheld.add("inference.pdiparams")
    failed = run(hub, "hf://PaddlePaddle/digits@v1")
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "hf://PaddlePaddle/digits cannot be fetched" in failed.stderr
    hub.withheld.clear()
    assert "seven 1.0000" in run(hub, "hf://PaddlePaddle/digits@v1").stdout


def test_a_wrong_name_is_named(hub):
    assert "hf://PaddlePaddle/absent cannot be fetched" in run(hub, "hf://PaddlePaddle/absent").stderr
    with pytest.raises(ModelFormatError, match="hf://OWNER/NAME"):
        pdrt.load("hf://digits")
