"""C and C++ programs, built with -I, -L and -l alone, and run elsewhere with no environment but a kernel cache."""

import ctypes
import gc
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

from pdrt.capi import cpp, cpp_config, current, legacy
from pdrt.cli import main
from pdrt.formats.dtypes import element_type

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"
SHARED = ROOT.parent / "shared"
LEGACY, CURRENT, CPP = "paddle_fluid_c", "paddle_inference_c", "paddle_inference"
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
    headers = [*built.glob("include/pd_*.h"), built / "include/paddle_c_api.h"]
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


def test_cpp_tensors_are_copied_or_shared_with_lod_and_failures_throw(run, doubling):
    run("cpp_tensors.cc", CPP, doubling)


def test_cpp_tensors_take_each_of_paddles_element_types(run, tmp_path):
    model, names = Legacy(), ["int64", "int32", "uint8", "int8", "float16", "bool", "float64"]
    for column, name in enumerate(names):
        for variable in name, f"{name}_out":
            model.var(variable, (1,)).type.lod_tensor.tensor.data_type = element_type(np.dtype(name)).code
        model.op("feed", "feed", name, col=column)
        model.op("assign", name, f"{name}_out")
    run("cpp_types.cc", CPP, model.fetch(*(f"{name}_out" for name in names)).save(tmp_path / "types"))


def test_cpp_clones_and_pools_on_four_threads_get_their_own_answers_and_errors(run, dense):
    run("cpp_clones.cc", CPP, dense)


def test_cpp_hooks_see_each_tensor_and_may_throw(run, dense):
    run("cpp_hooks.cc", CPP, dense)


def test_every_call_of_the_toolkits_works_or_names_the_absent_hardware(run, built, doubling):
    files = next(doubling.glob("*.pdmodel")), doubling / "no weights"
    flags = [*ASAN, "-std=c++11", "-Wextra", "-pedantic", f"-I{built}"]
    run("cpp_toolkit_calls.cc", CPP, doubling, *files, flags=flags)


def test_every_cpp_config_method_succeeds_but_those_for_absent_hardware(run, tmp_path):
    lines = ["#include <iostream>", '#include "paddle_inference_api.h"', "int main() {"]
    for receiver, methods in ("", cpp_config.CONFIG), ("pass_builder()->", cpp_config.PASS_BUILDER):
        for method in methods:
            types = [each.cpp for each in method.parameters.values()]
            arguments = ('"text"' if each == "std::string" else f"std::decay<{each}>::type()" for each in types)
            call = f"paddle::AnalysisConfig().{receiver}{method.name}({', '.join(arguments)})"
            lines.append(f'try {{ {call}; }} catch (const std::exception&) {{ std::cout << "{method.name} "; }}')
    (tmp_path / "every.cc").write_text("\n".join([*lines, "}"]))
    absent = "EnableXpu SetXpuDeviceId SetXpuConfig EnableNpu EnableIpu SetIpuConfig SetIpuCustomInfo LoadIpuConfig"
    assert run(tmp_path / "every.cc", CPP).split() == [*absent.split(), "EnableOpenCL"]


def test_cpp_objects_are_released_when_they_are_destroyed(built, dense, tmp_path):
    """The sanitizer cannot see Python's objects, so the program runs inside a Python that counts them."""
    linking = [f"-I{built}/include", f"-L{built}/lib", f"-l{CPP}", "-o", tmp_path / "hooks.so"]
    subprocess.run(["c++", "-shared", "-fPIC", PROGRAMS / "cpp_hooks.cc", *linking], check=True)

    def count():
        return sum(isinstance(each, cpp.Predictor | cpp.Config | cpp.Slot) for each in gc.get_objects())

    gc.collect()
    before = count()
    assert ctypes.CDLL(tmp_path / "hooks.so").main(2, (ctypes.c_char_p * 2)(b"", bytes(dense))) == 0
    gc.collect()
    assert count() == before


def test_the_paths_and_libraries_that_the_toolkits_cmake_files_name_all_link(run, built, doubling):
    by_path = [built / "paddle/lib" / name for name in ("libpaddle_inference.a", "libphi.so", "libcommon.so")]
    by_path.append(built / "third_party/install/openblas/lib/libopenblas.a")
    by_name = ("protobuf", "xxhash", "cryptopp")
    flags = [*(f"-L{built}/third_party/install/{name}/lib" for name in by_name), *(f"-l{name}" for name in by_name)]
    run("cpp_tensors.cc", CPP, doubling, flags=[*flags, *by_path], out=built / "paddle")


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_example_agrees_with_the_c_example(run, tmp_path):
    for _ in range(2):  # The second build finds the first one's links.
        assert main(["capi", "build", "--out", str(tmp_path / "pdrt")]) == 0
    subprocess.run(["cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, f"-DPADDLE_LIB={tmp_path}/pdrt"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    arguments = ROOT / "examples/digits", "1", "3", "16", "16"
    printed = subprocess.run([tmp_path / "classify", *arguments], check=True, capture_output=True, text=True).stdout
    assert printed == run(ROOT / "examples/c/classify.c", CURRENT, *arguments, flags=())
    failed = subprocess.run([tmp_path / "classify", "nowhere", "1"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)


def test_a_python_with_no_shared_library_is_refused_with_the_remedy(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    assert main(["capi", "build", "--out", str(tmp_path / "out")]) == 1
    assert "--enable-shared" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_folder_where_a_link_belongs_is_named(tmp_path, capsys):
    (tmp_path / "paddle/include").mkdir(parents=True)
    assert main(["capi", "build", "--out", str(tmp_path)]) == 1
    assert f"{tmp_path}/paddle/include cannot be written" in capsys.readouterr().err


def test_a_missing_compiler_is_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert main(["capi", "build", "--out", str(tmp_path)]) == 1
    assert "no-such-compiler" in capsys.readouterr().err
