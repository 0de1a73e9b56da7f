"""What the environment chooses for a program that does not."""

import subprocess
import sys
from unittest import mock

import pytest
from digits import DIGITS

import pdrt
from pdrt.errors import ConfigError
from pdrt.inference import Config, NativeConfig, create_paddle_predictor, create_predictor

OPENERS = {
    "load": lambda: pdrt.load(DIGITS),
    "Config": lambda: create_predictor(Config(DIGITS)),
    "NativeConfig": lambda: create_paddle_predictor(NativeConfig(str(DIGITS))),
}


@pytest.fixture(autouse=True)
def six_cores():
    with mock.patch("pdrt_backends.numpy.backend.usable_cores", lambda: 6):
        yield


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(
    ("own", "openmp", "used"),
    [
        ("", "", 6),
        ("3", "", 3),
        ("", "4", 4),
        ("3", "4", 3),
        ("", " 2,1", 2),
        ("", "many", 6),
        ("", "0", 6),
        ("9", "", 6),
    ],
)
def test_threads_come_from_pdrts_variable_then_openmps_then_the_cores(monkeypatch, opener, own, openmp, used):
    monkeypatch.setenv("PDRT_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert OPENERS[opener]().engine.backend.threads == used


@pytest.mark.parametrize("opener", OPENERS)
def test_the_precision_comes_from_the_environment(monkeypatch, opener):
    assert OPENERS[opener]().engine.settings.options.precision == "float32"
    monkeypatch.setenv("PDRT_PRECISION", "int16")
    assert OPENERS[opener]().engine.settings.options.precision == "int16"


def test_a_programs_own_choices_win(monkeypatch):
    monkeypatch.setenv("PDRT_THREADS", "3")
    monkeypatch.setenv("PDRT_PRECISION", "int16")
    config = Config(DIGITS)
    config.set_cpu_math_library_num_threads(1)
    config.enable_mkldnn_bfloat16()
    engines = create_predictor(config).engine, pdrt.load(DIGITS, threads=5, precision="float32").engine
    chosen = [(engine.backend.threads, engine.settings.options.precision) for engine in engines]
    assert chosen == [(1, "bfloat16"), (5, "float32")]


@pytest.mark.parametrize(
    ("name", "value"), [("PDRT_THREADS", "0"), ("PDRT_THREADS", "two"), ("PDRT_PRECISION", "int4")]
)
def test_a_bad_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=f"{name} is '{value}'"):
        pdrt.load(DIGITS)


def test_exec_passes_its_options_on_as_defaults():
    script = (
        "import paddle.inference as p, sys; engine = p.create_predictor(p.Config(sys.argv[1])).engine;"
        "print(engine.backend.threads, engine.settings.options.precision, sys.argv[2:])"
    )
    options = "--threads", "1", "--precision", "int16"
    command = [sys.executable, "-m", "pdrt", "exec", *options, sys.executable, "-c", script, DIGITS, "--threads", "7"]
    assert subprocess.check_output(command, text=True).strip() == "1 int16 ['--threads', '7']"
