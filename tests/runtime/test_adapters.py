"""`pixels` and `best_class` give what the model gives on inputs that are prepared by hand."""

import pickle

import numpy as np
import pytest
from digits import DIGITS, scores
from model_files import DENSE_OF_X, Legacy, X, dense_legacy, dense_pir

import pdrt
from pdrt.errors import ConfigError, InputError

PICTURES = np.random.default_rng(0).integers(0, 256, (3, 19, 23, 3), np.uint8)


@pytest.fixture(params=["compiled", "plain", "cupy-standin"])
def load(request):
    if request.param == "cupy-standin":
        request.getfixturevalue("cupy_standin")
    device = "gpu" if request.param == "cupy-standin" else "cpu"
    return lambda path, **options: pdrt.load(path, device=device, compiled=request.param == "compiled", **options)


@pytest.fixture
def identity(tmp_path):
    model = Legacy()
    model.var("x", (-1, -1, -1, -1))
    model.var("y", (-1, -1, -1, -1))
    model.feed("x").op("assign", "x", "y")
    return model.fetch("y").save(tmp_path)


def test_a_model_tells_its_inputs_and_outputs():
    model = pdrt.load(DIGITS, pixels=pdrt.Pixels(), best_class=True)
    own = pdrt.load(DIGITS)
    assert [(port.name, port.dtype, port.shape[-1]) for port in (*model.inputs, *own.outputs)] == [
        ("x", np.uint8, 3),
        ("fetch_name_0", np.float32, 10),
    ]
    assert [(port.name, port.dtype, port.shape) for port in model.outputs] == [
        ("fetch_name_0.class", np.int64, (-1,)),
        ("fetch_name_0.score", np.float32, (-1,)),
    ]
    assert model.class_counts == (10,)


@pytest.mark.parametrize("pixels", [pdrt.Pixels(), pdrt.Pixels(0.5, [1, 2, 4]), pdrt.Pixels([9, 8, 7], 60, scale=1)])
def test_pixels_are_normalised_and_put_channels_first(load, identity, pixels):
    wanted = ((PICTURES * pixels.scale - pixels.mean) / pixels.std).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(scores(load(identity, pixels=pixels), PICTURES), wanted, atol=1e-6)
    prepared = scores(pdrt.load(DIGITS), wanted.astype(np.float32))
    np.testing.assert_allclose(scores(load(DIGITS, pixels=pixels), PICTURES), prepared, atol=2e-5)


def test_the_best_class_is_that_of_the_whole_output(load):
    x = PICTURES.transpose(0, 3, 1, 2) / np.float32(255)
    whole, (classes, best) = scores(pdrt.load(DIGITS), x), load(DIGITS, best_class=True)(x).values()
    assert classes.tolist() == whole.argmax(1).tolist()
    np.testing.assert_allclose(best, whole.max(1), rtol=1e-5)


@pytest.mark.parametrize("dense", [dense_legacy, dense_pir])
def test_an_output_need_not_come_from_a_softmax(load, dense, tmp_path):
    classes, best = load(dense().save(tmp_path), best_class=True)(X).values()
    assert (classes.tolist(), best.tolist()) == ([1, 0], DENSE_OF_X.max(1).tolist())


def test_the_cache_and_a_pickle_keep_each_choice_apart(identity):
    for mean in 1, 2, 1:
        model = pdrt.load(identity, pixels=pdrt.Pixels(mean, scale=1))
        for each in model, pickle.loads(pickle.dumps(model)):
            assert scores(each, np.full((1, 1, 1, 2), 9, np.uint8)).ravel().tolist() == [9 - mean] * 2


def test_what_cannot_be_adapted_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="cannot take pixels"):
        pdrt.load(dense_legacy().save(tmp_path), pixels=pdrt.Pixels())
    for pixels, message in (pdrt.Pixels(std=0), "no std may be 0"), (pdrt.Pixels([1, 2]), "does not fit"):
        with pytest.raises(ConfigError, match=message):
            pdrt.load(DIGITS, pixels=pixels)
    with pytest.raises(TypeError, match="Pixels"):
        pdrt.load(DIGITS, pixels=(0.5, 0.5))
    model = pdrt.load(DIGITS, pixels=pdrt.Pixels())
    with pytest.raises(InputError, match="must be uint8"):
        model(PICTURES.astype(np.float32))
    with pytest.raises(InputError, match="have 4 channels"):
        model(np.zeros((1, 16, 16, 4), np.uint8))
