"""Bad inputs are named, and odd ones work."""

import numpy as np
import pytest
from digits import DIGITS, pictures, scores
from model_files import Legacy

import pdrt
from pdrt.errors import InputError

X = pictures(0, 2)


@pytest.fixture(scope="module")
def model():
    return pdrt.load(DIGITS)


@pytest.fixture
def embedding(tmp_path):
    built = Legacy().feed("ids", 0, (-1,), "int64")
    built.weight("table", np.arange(12, dtype="float32").reshape(4, 3))
    built.op("lookup_table_v2", {"Ids": "ids", "W": "table"}, "y", padding_idx=-1)
    return pdrt.load(built.fetch("y").save(tmp_path))


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


ODD = {
    "strided": lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    "reversed": lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "fortran": np.asfortranarray,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f4"),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_array_gives_the_usual_answer_and_is_left_alone(model, kind):
    given = ODD[kind](X)
    np.testing.assert_array_equal(scores(model, given), scores(model, X))
    np.testing.assert_array_equal(given, X)


def test_an_empty_batch_gives_an_empty_answer(model):
    assert scores(model, X[:0]).shape == (0, 10)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X.astype("float64"), "'x' must be float32, not float64"),
        (X.astype(object), "'x' must be float32, not object"),
        ("seven.png", "'x' must be an array of float32"),
        (None, "'x' must be an array of float32"),
        (X[0], "'x' must have 4 dimensions"),
        (X[:, :2], r"'x' \[2, 2, 16, 16\].*\b3\b"),
        (X[:, :, :0], r"'x' \[2, 3, 0, 16\]"),
        (pdrt.LoDTensor(X, [[0, 3]]), "LoD of the input 'x'.*from 0 to 2"),
        (pdrt.LoDTensor(X, [[0, 2, 1, 2]]), "LoD of the input 'x'"),
        (pdrt.LoDTensor(X, [0, 2]), "LoD of the input 'x'"),
        (pdrt.LoDTensor(X, [[0, [1], 2]]), "LoD of the input 'x'"),
        (pdrt.LoDTensor(X, np.array([[0, 3]])), "LoD of the input 'x'"),
        (pdrt.LoDTensor(X, 2), "LoD of the input 'x'"),
    ],
)
def test_a_bad_input_is_named_and_the_model_stays_usable(model, given, message):
    want = scores(model, X)
    with pytest.raises(InputError, match=message):
        model(given)
    np.testing.assert_array_equal(scores(model, X), want)


def test_a_missing_input_is_named(model):
    with pytest.raises(InputError, match=r"\['x'\].*\['image'\]"):
        model.run({"image": X})


@pytest.mark.parametrize("bad", [4, -2, 2**40])
def test_an_id_out_of_range_is_named(embedding, bad):
    with pytest.raises(InputError, match=f"'ids'.*{bad}"):
        embedding(np.array([0, bad]))
    assert scores(embedding, np.array([3])).tolist() == [[9, 10, 11]]
