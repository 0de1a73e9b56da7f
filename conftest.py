"""Fixtures that run a test on every backend."""

import functools
import os

import pytest


def pytest_configure(config):
    for default in "PDRT_THREADS", "PDRT_PRECISION", "OMP_NUM_THREADS":
        os.environ.pop(default, None)
    os.environ["PDRT_VERIFY_PASSES"] = "1"
    # Kept between runs, since compiling is most of a first run's time, but apart from the user's own cache.
    if hasattr(config, "cache"):
        os.environ["PDRT_CACHE_DIR"] = str(config.cache.mkdir("pdrt-kernels"))


@functools.cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs CuPy and an NVIDIA GPU"))


@pytest.fixture
def cupy_standin():
    """`import cupy` gives a strict NumPy-backed stand-in, which catches host and device mix-ups with no GPU."""
    from cupy_standin import installed

    with installed() as standin:
        yield standin


@pytest.fixture(params=["numpy-plain", "numpy-compiled", pytest.param("cupy", marks=pytest.mark.gpu), "cupy-standin"])
def configure(request):
    """A function that points a `pdrt.inference.Config` at each backend in turn."""
    if request.param == "cupy-standin":
        request.getfixturevalue("cupy_standin")

    def apply(config):
        if request.param.startswith("cupy"):
            config.enable_use_gpu(256, 0)
        if request.param == "numpy-plain":
            config.disable_compiled_kernels()

    return apply
