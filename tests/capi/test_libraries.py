"""C and C++ programs, built with -I, -L and -l alone, and run elsewhere with no environment but a kernel cache."""

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from model_files import Legacy, dense_legacy

from pdrt.capi import current, legacy
from pdrt.cli import main

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"
SHARED = ROOT.parent / "shared"
LEGACY, CURRENT = "paddle_fluid_c", "paddle_inference_c"
ASAN = ("-fsanitize=address", "-g")
IMAGE = (1, 3, 318, 318)

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux and g++")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("capi") / 'odd, "näme"'
    assert main(["capi", "build", "--out", str(out)]) == 0
    return out


@pytest.fixture
def run(built, tmp_path):
    def compile_and_run(source, library, *arguments, flags=ASAN, out=built):
        compiler = "cc" if Path(source).suffix == ".c" else "c++"
        linking = [f"-I{out}/include", f"-L{out}/lib", f"-l{library}", "-pthread"]
        command = [compiler, "-Wall", "-Werror", *flags, PROGRAMS / source, *linking, "-o", tmp_path / "program"]
        subprocess.run(command, check=True)
        cache = {"PDRT_CACHE_DIR": os.environ.get("PDRT_CACHE_DIR", str(tmp_path))}
        done = subprocess.run(["./program", *arguments], cwd=tmp_path, env=cache, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr.decode()[-5000:]
        return done.stdout.decode()

    return compile_and_run


@pytest.fixture
def dense(tmp_path):
    return dense_legacy().save(tmp_path / "dense")


@pytest.fixture
def doubling(tmp_path):
    model = Legacy().feed("x")
    model.op("scale", "x", "y", scale=2.0, bias=0.0, bias_after_scale=True)
    return model.fetch("y").save(tmp_path / "doubling")


def test_zero_copy_run_gives_outputs_that_are_freed_by_paddles_rules(run, tmp_path):
    random = np.random.default_rng(0)
    image, weights = random.random(IMAGE, "float32"), random.random((3, 5), "float32")
    model = Legacy().feed("data", shape=(-1, *IMAGE[1:]))
    model.weight("w", weights)
    model.op("reduce_max", "data", "peaks", dim=[2, 3], keep_dim=False, reduce_all=False)
    model.op("mul", {"X": "peaks", "Y": "w"}, "scores", x_num_col_dims=1, y_num_col_dims=1)
    image *= np.float32([1, 2, 3]).reshape(3, 1, 1)
    image.tofile(tmp_path / "input.bin")
    assert run("zero_copy.cc", LEGACY, model.fetch("scores").save(tmp_path / "m", "model", "params")) == "scores"
    np.testing.assert_allclose(np.fromfile(tmp_path / "output.bin", "float32"), image[0].max((1, 2)) @ weights, 1e-5)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the model corpus")
def test_zero_copy_run_gives_paddles_answer_on_mobilenet(run, tmp_path):
    spec = importlib.util.spec_from_file_location("corpus", SHARED / "tools/corpus.py")
    spec.loader.exec_module(corpus := importlib.util.module_from_spec(spec))
    entry = SHARED / "models/zoo/mobilenet_fluid"
    case = next(case for _, case in corpus.cases(entry) if case["in:data"].shape == IMAGE)
    case["in:data"].tofile(tmp_path / "input.bin")
    run("zero_copy.cc", LEGACY, corpus.materialize(entry))
    expected = case["out:0"][0]
    np.testing.assert_allclose(np.fromfile(tmp_path / "output.bin", "float32"), expected, atol=1e-4 * expected.max())


def test_legacy_getters_echo_the_switches_and_ctrl_c_is_left_alone(run):
    run("switches.c", LEGACY)


def test_legacy_tensors_carry_data_and_lod_and_a_changed_config_runs_its_new_model(run, dense, doubling):
    run("legacy_tensors.c", LEGACY, dense, doubling)


def test_clones_on_four_threads_get_their_own_answers(run, dense):
    run("clones.cc", CURRENT, dense)


def test_calls_spread_over_threads_see_the_last_write(run, doubling):
    run("serial_threads.cc", CURRENT, doubling)


def test_failures_give_a_message_and_never_old_data(run, doubling):
    run("current_tensors.c", CURRENT, doubling)


def test_the_sanitizer_still_sees_the_hosts_own_leaks(run):
    with pytest.raises(AssertionError, match=r"Direct leak of[^=]*pdrt_allocate"):
        run("leak.c", LEGACY)


def test_both_libraries_share_a_process_when_loaded_with_local_symbols(run, built, dense):
    run("both.c", "dl", built / f"lib/lib{LEGACY}.so", built / f"lib/lib{CURRENT}.so", dense, flags=["-std=c11"])


def test_the_example_runs_on_the_systems_python(run, tmp_path):
    """Debian's Python is linked statically, and keeps its shared library in another package."""
    version = sysconfig.get_python_version()
    if not Path(f"/usr/include/python{version}/Python.h").exists():
        pytest.skip(f"needs the system's python{version}-dev")
    subprocess.run([f"/usr/bin/python{version}", "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    borrowing = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    (tmp_path / f"env/lib/python{version}/site-packages/borrowed.pth").write_text(borrowing)
    subprocess.run([tmp_path / "env/bin/python", "-m", "pdrt", "capi", "build", "--out", tmp_path], check=True)
    arguments = ROOT / "examples/digits", "1", "3", "16", "16"
    printed = run(ROOT / "examples/c/classify.c", CURRENT, *arguments, flags=(), out=tmp_path)
    assert re.fullmatch(r"class \d of 10: [\d.]+\n", printed)


def test_each_header_compiles_alone_as_c(built):
    headers = list((built / "include").iterdir())
    assert len(headers) == 8
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Wall", "-fsyntax-only", "-xc", *headers], check=True)


@pytest.mark.parametrize(("table", "create"), [(legacy, "PD_NewAnalysisConfig"), (current, "PD_ConfigCreate")])
def test_every_config_function_succeeds_but_those_for_absent_hardware(built, table, create):
    library = ctypes.CDLL(built / f"lib/lib{table.LIBRARY.name}.so")
    library.PDRT_GetLastError.restype = ctypes.c_char_p
    new_config = ctypes.CFUNCTYPE(ctypes.c_void_p)((create, library))
    failed = set()
    for function in table.LIBRARY.functions:
        parameters, name = function.parameters, function.result.name
        if parameters and parameters[0].pointee.endswith("Config") and "Predictor" not in name:
            arguments = [b"text" if each.type == "const char*" else each.ctype(0) for each in parameters[1:]]
            library[name](ctypes.c_void_p(new_config()), *arguments)
            failed |= {name} if library.PDRT_GetLastError() else set()
    assert failed == ({"PD_EnableXpu"} if table is legacy else {"PD_ConfigEnableXpu", "PD_ConfigEnableNpu"})


def test_a_python_with_no_shared_library_is_refused_with_the_remedy(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    assert main(["capi", "build", "--out", str(tmp_path / "out")]) == 1
    assert "--enable-shared" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_missing_compiler_is_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert main(["capi", "build", "--out", str(tmp_path)]) == 1
    assert "no-such-compiler" in capsys.readouterr().err
