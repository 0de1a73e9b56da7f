"""The plugin as a user meets it, over the stand-in."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cupy_standin import installed

import pdrt
from pdrt import inference
from pdrt.cli import main
from pdrt.errors import BackendUnavailableError, InputError, OutOfMemoryError
from pdrt.testing.checking import assert_matches
from pdrt_backends.cupy import library, tuning

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
IMAGES = np.random.default_rng(0).random((2, 3, 16, 16), np.float32)


def only(outputs):
    (output,) = outputs.values()
    return output


@pytest.fixture(scope="module")
def answers():
    return only(pdrt.load(DIGITS)(IMAGES))


class Foreign:
    """An array of another library, known only through DLPack."""

    def __init__(self, array):
        self._array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


@pytest.mark.parametrize(
    ("hardware", "device", "reason"),
    [
        ({"driver": 0}, "gpu", "No NVIDIA driver"),
        ({"driver": 12040}, "gpu", r"supports CUDA 12\.4, which is too old"),
        ({"devices": 0}, "gpu", "CUDA_VISIBLE_DEVICES"),
        ({"devices": 2}, "gpu:2", "no GPU 2: .* from 0 to 1"),
        ({"memory": 0}, "gpu", "GPU 0 cannot run a kernel"),
    ],
)
def test_an_unusable_gpu_is_refused_with_the_reason(hardware, device, reason):
    with installed(**hardware), pytest.raises(BackendUnavailableError, match=reason):
        pdrt.load(DIGITS, device=device)


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(BackendUnavailableError, match=r"pip install 'pdrt\[cuda13\]'"):
        pdrt.load(DIGITS, device="gpu")


def test_a_cpu_model_imports_nothing_of_the_gpu():
    script = "import sys, pdrt; pdrt.load(sys.argv[1]); print(*sorted(sys.modules))"
    modules = subprocess.run([sys.executable, "-c", script, DIGITS], capture_output=True, text=True, check=True).stdout
    assert [name for name in modules.split() if "cupy" in name or "triton" in name] == ["pdrt_backends.cupy"]


def test_a_forked_child_is_told_to_spawn(cupy_standin, monkeypatch):
    model = pdrt.load(DIGITS, device="gpu")
    model(IMAGES)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    for use in (lambda: model(IMAGES), lambda: pdrt.load(DIGITS, device="gpu")):
        with pytest.raises(BackendUnavailableError, match="spawn"):
            use()


def test_the_device_id_is_obeyed_and_the_callers_device_is_restored(cupy_standin, answers):
    import cupy

    model = pdrt.load(DIGITS, device="gpu:1")
    assert only(model(IMAGES, to_host=False)).device.id == 1
    assert_matches(only(model(IMAGES)), answers)
    assert (cupy.cuda.Device().id, cupy_standin.current.stream) == (0, None)
    with pytest.raises(InputError, match="on GPU 0, but the model is on GPU 1"):
        model(cupy.asarray(IMAGES))


def test_device_arrays_go_in_and_come_out(cupy, answers):
    model = pdrt.load(DIGITS, device="gpu")
    strided = cupy.asarray(IMAGES.transpose(0, 2, 3, 1).copy()).transpose(0, 3, 1, 2)
    outputs = [only(model(given, to_host=False)) for given in (strided, Foreign(strided), Foreign(IMAGES))]
    model(IMAGES * 0)
    for output in outputs:
        assert_matches(output.get(), answers)


def test_an_array_that_its_library_will_not_share_is_an_input_error(cupy):
    def refuse(**options):
        raise BufferError("it requires a gradient")

    foreign = Foreign(cupy.asarray(IMAGES))
    foreign.__dlpack__ = refuse
    with pytest.raises(InputError, match="it requires a gradient"):
        pdrt.load(DIGITS, device="gpu")(foreign)


def test_a_predictor_takes_half_precision_and_device_arrays(generated_kernels, answers):
    import cupy

    config = inference.Config(str(DIGITS / "inference.json"), str(DIGITS / "inference.pdiparams"))
    config.enable_use_gpu(256, 0, inference.PrecisionType.Half)
    predictor = inference.create_predictor(config).clone()
    predictor.get_input_handle("x").share_external_data(Foreign(cupy.asarray(IMAGES)))
    predictor.run()
    got = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    assert 1e-6 < np.abs(got - answers).max() < 1e-2


def test_a_device_output_is_copied_once(interpreter):
    import cupy

    model, given = pdrt.load(DIGITS, device="gpu"), cupy.asarray(IMAGES)
    kept = only(model(given, to_host=False))
    expected = kept.get()
    interpreter.machine.counts.clear()
    model(cupy.asarray(1 - IMAGES), to_host=False)
    assert interpreter.machine.counts["device copy"] == 2  # in and out
    np.testing.assert_array_equal(kept.get(), expected)


def test_device_arrays_never_cross_to_the_host(cupy_standin):
    import cupy

    model, given = pdrt.load(DIGITS, device="gpu"), cupy.asarray(IMAGES)
    cupy_standin.counts.clear()
    model(given, to_host=False)
    assert not cupy_standin.counts["download"]


def test_threads_run_one_model_at_once(cupy, answers):
    model = pdrt.load(DIGITS, device="gpu")
    with ThreadPoolExecutor(4) as threads:
        for index, outputs in enumerate(threads.map(lambda index: model(IMAGES[index % 2 :]), range(32))):
            assert_matches(only(outputs), answers[index % 2 :])


def test_a_model_outlives_running_out_of_memory(answers):
    with installed(memory=1 << 20):
        model = pdrt.load(DIGITS, device="gpu")
        for batch in (300, 400):  # in a layer, and in the upload
            with pytest.raises(OutOfMemoryError, match="smaller input"):
                model(np.zeros((batch, 3, 16, 16), np.float32))
        assert_matches(only(model(IMAGES)), answers)


def test_without_generated_kernels_the_precision_is_float32(cupy_standin):
    assert pdrt.load(DIGITS, device="gpu", precision="float16").precision == "float32"


def test_after_warm_a_request_compiles_and_checks_nothing(interpreter, monkeypatch, answers):
    assert main(["warm", str(DIGITS), "--device", "gpu", "--shape", "2x3x16x16"]) == 0
    interpreter.built.clear()
    monkeypatch.setattr(library, "agrees_with_twin", None)
    monkeypatch.setattr(tuning, "seconds_of", None)
    assert_matches(only(pdrt.load(DIGITS, device="gpu")(IMAGES)), answers)
    assert not interpreter.built


def test_warm_runs_a_gpu_model_without_being_given_a_shape(interpreter):
    assert main(["warm", str(DIGITS), "--device", "gpu"]) == 0
    assert interpreter.machine.counts["download"] > 0 < interpreter.machine.counts["launch"]


def test_memory_goes_with_the_model(interpreter, answers):
    model = pdrt.load(DIGITS, device="gpu")
    for _ in range(2):
        assert_matches(only(model(IMAGES)), answers)
    running = interpreter.machine.bytes_held
    assert model.engine.shrink() == running - interpreter.machine.bytes_held > 0
    assert_matches(only(model(IMAGES)), answers)
    gc.disable()  # it must not wait for a collection
    try:
        del model
        assert interpreter.machine.bytes_held == 0
    finally:
        gc.enable()


def test_a_device_output_outlives_its_model_and_then_frees_the_pool(cupy, answers):
    model = pdrt.load(DIGITS, device="gpu")
    pool, output = model.engine.backend._memory._pool, only(model(IMAGES, to_host=False))
    assert pool.total_bytes() > 0
    del model
    assert_matches(output.get(), answers)
    del output
    assert pool.total_bytes() == 0
