import numpy as np
import pytest

from pdrt.preprocessing.resizing import resize


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("nearest", [[0, 200, 120], [0, 0, 200, 40, 40, 120, 255]]),
        ("linear", [[67, 40, 210], [0, 114, 154, 40, 97, 178, 255]]),
        ("cubic", [[72, 40, 217], [0, 133, 176, 40, 77, 185, 255]]),
        ("area", [[80, 88, 201], [0, 120, 168, 40, 104, 174, 255]]),
        ("lanczos4", [[77, 40, 227], [0, 139, 181, 40, 65, 197, 255]]),
    ],
)
def test_resizing_gives_what_opencv_gave(interpolation, expected):
    row = np.uint8([0, 200, 40, 120, 255])
    for wanted in expected:
        assert resize(row.reshape(1, 5, 1), 1, len(wanted), interpolation).ravel().tolist() == wanted
        assert resize(row.reshape(5, 1, 1), len(wanted), 1, interpolation).ravel().tolist() == wanted


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("nearest", [0, 200, 40, 255]),
        ("linear", [39, 106, 118, 255]),
        ("cubic", [38, 112, 116, 255]),
        ("area", [56, 110, 123, 255]),
        ("lanczos4", [42, 122, 115, 255]),
    ],
)
def test_resizing_by_a_factor_gives_what_opencv_gave(interpolation, expected):
    pixels = np.uint8([[0, 200, 40, 120, 255]] * 5)[..., None]
    np.testing.assert_allclose(resize(pixels, 4, 4, interpolation, factor=0.72)[0, :, 0], expected, atol=1)
