"""What pdrt promises a backend, and what it holds one to."""

import importlib

import numpy as np
import pytest
from model_files import DENSE_OF_X, X, dense_legacy

import pdrt
from pdrt.errors import InternalError
from pdrt.plugins import Backend, EvaluatedSegment, threads

OPENS_ANY = """
from pdrt.plugins import hookimpl
from pdrt_backends.numpy import NumpyBackend
PDRT_SPEC_VERSION = 1

@hookimpl
def pdrt_open_backend(options):
    return make(options)

def zeros(x, *others, **attrs):
    return 0 * x[:, :2]

class Zeroing(NumpyBackend):
    def kernel(self, node, default):
        return zeros if node.op == "matmul" else default
"""


@pytest.fixture
def load(install, tmp_path):
    """Loads a dense layer on the backend that `make` gives."""
    install(any=OPENS_ANY)
    folder = dense_legacy().save(tmp_path / "model")

    def load(make, **options):
        importlib.import_module("pdrt_any").make = make
        return pdrt.load(folder, backend="any", **options)

    return load


class Compiling(Backend):
    name = "mine"

    def __init__(self, transform=None):
        self.compiler, self.transform = self, transform

    def accepts(self, node):
        return True

    def compile(self, segment):
        return EvaluatedSegment(segment, Backend(), self.transform)


def test_the_compiler_chooses_before_kernel_by_default(load):
    class Both(Compiling):
        def kernel(self, node, default):
            return lambda *arrays, **attrs: 1 / 0

    np.testing.assert_array_equal(load(lambda options: Both())(X)["y"], DENSE_OF_X)


def test_a_subclass_never_gets_the_cached_model_of_another_class(load):
    plugin = importlib.import_module("pdrt_any")
    for make, expected in [(plugin.NumpyBackend, DENSE_OF_X), (plugin.Zeroing, np.zeros((2, 2)))] * 2:
        model = load(make)
        assert model.engine.is_cached
        np.testing.assert_array_equal(model(X)["y"], expected)


SPOILERS = {
    r"float64 \[2, 2\], not float32 \[2, 2\]": lambda y: [y.astype(np.float64)],
    r"float32 \[1, 2\], not float32 \[2, 2\]": lambda y: [y[:1]],
    r"float32 \[4\], not": lambda y: [y.ravel()],
    "NoneType, not": lambda y: [None],
    "0 results, not 1": lambda y: [],
    "2 results, not 1": lambda y: [y, y],
}


@pytest.mark.parametrize("by_segment", [True, False])
@pytest.mark.parametrize(("message", "spoil"), SPOILERS.items(), ids=range(len(SPOILERS)))
def test_a_wrong_result_is_blamed_on_the_backend_in_any_run(load, by_segment, message, spoil):
    runs = iter([lambda y: [y], spoil])

    class Overriding(Backend):
        name = "mine"

        def kernel(self, node, default):
            return lambda *arrays, **attrs: next(runs)(default(*arrays, **attrs))

    compiling = Compiling(lambda function: lambda *arrays: next(runs)(*function(*arrays)))
    model = load(lambda options: compiling if by_segment else Overriding())
    np.testing.assert_array_equal(model(X)["y"], DENSE_OF_X)
    with pytest.raises(InternalError, match=f"'mine' gave {message}.* the matmul of .*mul"):
        model(X)


def test_a_device_may_hold_results_in_another_dtype(load):
    class Wide(Backend):
        on_host = False

        def to_device(self, array):
            return array.astype(np.float64)

        def to_host(self, array):
            return array.astype(np.float32)

        def kernel(self, node, default):
            return self.through_numpy(node.op)

    np.testing.assert_array_equal(load(lambda options: Wide())(X)["y"], DENSE_OF_X)


@pytest.mark.parametrize(("asked", "limits"), [(1, [1]), (9, [4]), (None, [])])
def test_default_kernels_obey_the_thread_limit(load, monkeypatch, asked, limits):
    seen = []

    def call(limit, kernel, *arrays, **attrs):
        seen.append(limit)
        return kernel(*arrays, **attrs)

    monkeypatch.setattr("pdrt.plugins.manager.usable_cores", lambda: 4)
    monkeypatch.setattr(threads.blas_limit, "call", call)
    load(lambda options: Backend(), threads=asked)(X)
    assert seen == limits
