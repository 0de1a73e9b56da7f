"""Processes that are not a plain script: patched, interrupted, confined, frozen, or past their main thread."""

import compileall
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from digits import DIGITS, output_of, pictures, scores, script

import pdrt
import pdrt_backends
from pdrt.errors import ConfigError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
ANSWER = "print(scores(pdrt.load(DIGITS, threads=2), pictures(0, 16, 48, 48)).round(3).tobytes().hex())"


def right_answer():
    return scores(pdrt.load(DIGITS), pictures(0, 16, 48, 48)).round(3).tobytes().hex()


def cold(folder, **more):
    return {"env": os.environ | {"PDRT_CACHE_DIR": str(folder / "cache")} | more}


@pytest.mark.parametrize(
    "patch", ["import gevent.monkey; gevent.monkey.patch_all()", "import eventlet; eventlet.monkey_patch()"]
)
@pytest.mark.parametrize("first", [True, False])
def test_a_process_whose_threads_are_coroutines_runs_on_two_cores(tmp_path, patch, first):
    pytest.importorskip(patch.split()[1].partition(".")[0].rstrip(";"))
    python, flag, source = script(f"{'' if first else patch}\n{ANSWER}")
    assert (
        output_of([python, "-Wignore", flag, f"{patch if first else ''}\n{source}"], **cold(tmp_path)).split()[0]
        == right_answer()
    )


def test_a_thread_can_compile_after_the_main_thread_has_returned(tmp_path):
    source = f"""
        import threading
        def serve():
            threading.main_thread().join()
            {ANSWER}
        threading.Thread(target=serve).start()
    """
    assert output_of(script(source), **cold(tmp_path)).strip() == right_answer()


@on_linux
def test_ctrl_c_anywhere_in_a_first_load_breaks_no_later_one(tmp_path):
    """Each child is interrupted as one of pdrt's own functions or modules starts or ends."""
    source = """
        import os, pdrt_backends, google.protobuf.message_factory, llvmlite.binding
        pdrt.load(DIGITS) if sys.argv[1] == "fill" else None
        import shutil
        ours = tuple(package.__path__[0] for package in (pdrt, pdrt_backends))
        points = [] if sys.argv[1] == "fill" else [
            ("link", 2), ("link", 5), ("address_of", 1), ("store", 1), ("register", 40), ("register", 300),
            ("register", 500), ("<module>", 8), ("<module>", 30), ("<module>", 90), ("encode", 9), ("_adopt", 1),
        ]
        for name, count in points:
            shutil.rmtree(pdrt.cache.directory() / "models", ignore_errors=True)
            if os.fork():
                assert os.wait()[1] == 0, name
                continue
            def interrupt(frame, event, argument):
                global count
                is_ours = frame.f_code.co_filename.startswith(ours) or name == "link"
                if event == "return" and frame.f_code.co_name == name and is_ours and not (count := count - 1):
                    raise KeyboardInterrupt
            sys.setprofile(interrupt)
            try:
                pdrt.load(DIGITS)
            except KeyboardInterrupt:
                print(scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex(), flush=True)
            os._exit(0)
    """
    output_of(script(source, "fill"), **cold(tmp_path))
    answers = output_of(script(source, "interrupt"), **cold(tmp_path)).split()
    assert answers == [scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex()] * 12


@on_linux
def test_a_user_with_no_home_needs_no_cache(tmp_path):
    source = f"import pwd\npwd.getpwuid = {{}}.__getitem__\n{ANSWER}"
    assert output_of(script(source), env={}, cwd=tmp_path).strip() == right_answer()
    assert not list(tmp_path.iterdir())


@on_linux
def test_a_full_disk_leaves_no_files(tmp_path):
    source = f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n{ANSWER}"
    assert output_of(script(source), **cold(tmp_path, PYTHONDONTWRITEBYTECODE="1")).strip() == right_answer()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@on_linux
def test_where_memory_may_not_execute_the_plain_kernels_run_after_one_warning():
    source = """
        import ctypes, warnings
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, as systemd's MemoryDenyWriteExecute does
            sys.exit(print("unavailable"))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            answers = [scores(pdrt.load(DIGITS), pictures(0)) for _ in range(2)]
        print(len(caught), "PDRT_COMPILED=0" in str(caught[0].message), answers[1].tobytes().hex())
    """
    if (printed := output_of(script(source)).split()) == ["unavailable"]:
        pytest.skip("needs Linux 6.3")
    assert printed == ["1", "True", scores(pdrt.load(DIGITS, compiled=False), pictures(0)).tobytes().hex()]


def test_each_switch_selects_the_plain_kernels(monkeypatch, capsys):
    from pdrt.cli import main
    from pdrt.inference import Config, create_predictor

    assert pdrt.load(DIGITS).engine.backend.compiler
    assert not pdrt.load(DIGITS, compiled=False).engine.backend.compiler
    assert main(["bench", str(DIGITS), "--plain", "--shape", "1x3x16x16", "--runs", "1", "--profile"]) == 0
    assert "conv: plain numpy" in capsys.readouterr().out
    monkeypatch.setenv("PDRT_COMPILED", "0")
    assert not pdrt.load(DIGITS).engine.backend.compiler
    assert not create_predictor(Config(str(DIGITS))).engine.backend.compiler
    monkeypatch.setenv("PDRT_COMPILED", "no")
    with pytest.raises(ConfigError, match="PDRT_COMPILED"):
        pdrt.load(DIGITS)


def test_llvmlite_is_left_as_its_other_users_expect_it(tmp_path):
    source = """
        import llvmlite.binding as llvm
        emit = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory
        before = emit._lock
        pdrt.load(DIGITS)
        print(emit._lock is before)
    """
    assert output_of(script(source), **cold(tmp_path)).strip() == "True"


@pytest.mark.parametrize("form", ["sources", "bytecode", "archive"])
def test_two_builds_of_one_version_share_no_code(tmp_path, form):
    def build(name, change):
        for package in pdrt, pdrt_backends:
            shutil.copytree(
                package.__path__[0],
                tmp_path / name / package.__name__,
                ignore=shutil.ignore_patterns("__pycache__", "cases"),
            )
        with open(tmp_path / name / "pdrt_backends/numpy/jit/emitter.py", "a") as emitter:
            emitter.write(change)
        if form == "bytecode":
            compileall.compile_dir(tmp_path / name, legacy=True, quiet=1)
            for source in list((tmp_path / name).rglob("*.py")):
                source.unlink()
        return (
            Path(shutil.make_archive(tmp_path / name, "zip", tmp_path / name)) if form == "archive" else tmp_path / name
        )

    faulty, sound = build("faulty", "Emitter.fma = lambda k, a, b, c: a * b * 0.5 + c\n"), build("sound", "")
    answers = [output_of(script(ANSWER), **cold(tmp_path, PYTHONPATH=str(path))).strip() for path in (faulty, sound)]
    assert answers[0] != answers[1] == right_answer()


def test_ops_that_fall_back_on_blas_give_the_same_bits_on_any_number_of_threads(tmp_path):
    from model_files import Legacy

    random, built = np.random.default_rng(0), Legacy().feed("x", shape=(-1, 32, -1, -1))
    built.weight("w", random.standard_normal((32, 32, 5, 2), "float32"))
    attrs = {"strides": [2, 2], "paddings": [0, 0], "dilations": [1, 1], "groups": 1, "padding_algorithm": "SAME"}
    built.op("conv2d_transpose", {"Input": "x", "Filter": "w"}, {"Output": "y"}, **attrs)
    folder, x = built.fetch("y").save(tmp_path), random.standard_normal((1, 32, 37, 22), "float32")
    np.testing.assert_array_equal(*(scores(pdrt.load(folder, threads=threads), x) for threads in (1, 2)))
