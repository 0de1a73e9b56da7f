"""Ops whose namesakes in CuPy give other answers than NumPy's."""

import numpy as np
import pytest

from pdrt.ops import OPS

CASES = [
    ("remainder", np.float32, [1, 1e8, 5, -5, 3], [0.1, 7, np.inf, 3, 0], [0.1 - 1.4e-8, 2, 5, 1, np.nan]),
    ("floor_divide", np.float32, [1, 6, -1, -5, 3], [0.1, 0.1, np.inf, 3, 0], [9, 59, -1, -2, np.inf]),
    ("fmod", np.int64, [2**53 + 1, -7, 7, -6], [2, 3, -3, 3], [1, -1, 1, 0]),
]


@pytest.mark.parametrize(("op", "dtype", "a", "b", "expected"), CASES)
def test_divisions_are_exact(cupy, op, dtype, a, b, expected):
    got = OPS[op].kernel(cupy, *(cupy.asarray(np.array(each, dtype)) for each in (a, b))).get()
    assert got.dtype == dtype
    np.testing.assert_allclose(got, expected, 1e-6)


@pytest.mark.parametrize("op", ["remainder", "floor_divide", "fmod"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int8, np.int64])
def test_divisions_agree_with_numpy(cupy, op, dtype):
    draws = np.random.default_rng(0).integers(1, 100, (2, 400)) * np.resize([1, -1, -1], (2, 400))
    a, b = (draws / 10 if np.dtype(dtype).kind == "f" else draws).astype(dtype)
    np.testing.assert_array_equal(OPS[op].kernel(cupy, cupy.asarray(a), cupy.asarray(b)).get(), getattr(np, op)(a, b))


@pytest.mark.parametrize(
    ("mode", "expected"), [("wrap", [3, 1, 2, 3, 1, 2, 3, 1, 2]), ("reflect", [1, 2, 3, 2, 1, 2, 3, 2, 1])]
)
def test_a_padding_may_be_wider_than_its_axis(cupy, mode, expected):
    assert OPS["pad"].kernel(cupy, cupy.asarray(np.float32([1, 2, 3])), pads=((4, 2),), mode=mode).tolist() == expected
