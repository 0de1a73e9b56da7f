"""Backends whose arrays are not like NumPy's: the JAX example on a stand-in, and one written as version 1 first was."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from model_files import DENSE_OF_X, Legacy, X, dense_legacy

import pdrt
import pdrt.testing
from pdrt import inference
from pdrt.errors import InputError
from pdrt.ops import OPS

EXAMPLE = Path(__file__).parents[2] / "examples/pdrt-jax/src/pdrt_jax/backend.py"
OPENS = """
from pdrt.plugins import hookimpl
PDRT_SPEC_VERSION = 1
@hookimpl
def pdrt_open_backend(options):
    return {}()
"""
WITHOUT_HELPERS = """
import functools
import jax.numpy as jnp
import numpy as np
from pdrt.ops import OPS
from pdrt.plugins import Backend

def each(convert, held):
    if isinstance(held, list | tuple):
        return type(held)(each(convert, item) for item in held)
    return None if held is None else convert(held)

class Old(Backend):
    name, xp, on_host = "old", jnp, False

    def to_host(self, array):
        return np.array(array)

    def kernel(self, node, default):
        return functools.partial(self._through_numpy, OPS[node.op].kernel)

    def _through_numpy(self, kernel, /, *arrays, **attrs):
        return each(self.to_device, kernel(np, *each(np.array, arrays), **attrs))
"""


class Immutable:
    """It has no operator, method or item assignment, and its dtype is not NumPy's."""

    def __init__(self, array):
        self._array = np.array(array)
        self.shape, self.dtype = self._array.shape, f"standin.{self._array.dtype}"

    def __array__(self, dtype=None, copy=None):
        return self._array.copy()

    def __dlpack__(self, **options):
        raise BufferError("it is on a device")

    def __dlpack_device__(self):
        return 12, 0


def lifted(function):
    return lambda *given: Immutable(function(*(np.array(x) if isinstance(x, Immutable) else x for x in given)))


def convolve(x, w, strides, pads, _, dilations, layouts, groups):
    return OPS["conv"].kernel(np, x, w, strides=strides, pads=pads, dilations=dilations, groups=groups)


class Namespace:
    from_dlpack = Immutable

    def __getattr__(self, name):
        return lifted(getattr(np, name))


@pytest.fixture
def jax(install, monkeypatch):
    standin = mock.Mock(numpy=Namespace(), lax=SimpleNamespace(conv_general_dilated=lifted(convolve)))
    standin.jit.side_effect = lambda function: function
    monkeypatch.setitem(sys.modules, "jax", standin)
    monkeypatch.setitem(sys.modules, "jax.numpy", standin.numpy)
    install(new=EXAMPLE.read_text() + OPENS.format("JaxBackend"), old=WITHOUT_HELPERS + OPENS.format("Old"))
    return standin


@pytest.fixture(params=["new", "old"])
def backend(request, jax):
    return request.param


def test_it_agrees_with_paddle(backend):
    for family in pdrt.testing.families():
        for case in pdrt.testing.cases(family)[::25]:
            pdrt.testing.check(case, backend=backend)


def test_a_segment_is_transformed_once_for_each_shape(jax, tmp_path):
    model = pdrt.load(dense_legacy().save(tmp_path / "model"), backend="new")
    for rows in 2, 1, 2:
        np.testing.assert_array_equal(model(X[:rows])["y"], DENSE_OF_X[:rows])
    assert jax.jit.call_count == 2


def test_device_arrays_go_in_and_come_out(backend, tmp_path):
    model = pdrt.load(dense_legacy().save(tmp_path / "model"), backend=backend)
    y = model(Immutable(X), to_host=False)["y"]
    assert isinstance(y, Immutable)
    np.testing.assert_array_equal(y, DENSE_OF_X)
    with pytest.raises(InputError, match=r"must be float32, not standin\.float64"):
        model(Immutable(X.astype(np.float64)))
    with pytest.raises(InputError, match="must have 2 dimensions"):
        model(Immutable(X[0]))


def test_a_handle_takes_a_device_array(backend, tmp_path):
    config = inference.Config(dense_legacy().save(tmp_path / "model"))
    config.enable_custom_device(backend)
    predictor = inference.create_predictor(config)
    (x := predictor.get_input_handle("x")).share_external_data(Immutable(X))
    assert (x.type(), x.shape(), x.copy_to_cpu().tolist()) == (inference.DataType.FLOAT32, [2, 3], X.tolist())
    predictor.run()
    np.testing.assert_array_equal(predictor.get_output_handle("y").copy_to_cpu(), DENSE_OF_X)


@pytest.mark.parametrize("form", [np.array, Immutable])
def test_int32_ids_are_widened(backend, tmp_path, form):
    model = Legacy().feed("x", dtype="int64")
    model.weight("w", np.ones((1, 3), np.int64))
    model.op("concat", {"X": ["x", "w"]}, "y", axis=0)
    y = pdrt.load(model.fetch("y").save(tmp_path / "model"), backend=backend)(form(np.int32([[4, 5, 6]])))["y"]
    assert (y.dtype, y.tolist()) == (np.int64, [[4, 5, 6], [1, 1, 1]])
