import numpy as np
import pytest
from PIL import ExifTags, Image

from pdrt.errors import InputError
from pdrt.preprocessing.pictures import read_picture

GREYS = np.uint8([[0, 51, 102], [153, 204, 255]])


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Viewers turn it clockwise.
    return Image.fromarray(np.rot90(GREYS)), {"exif": exif}


def ink_on_glass():
    pixels = np.zeros((*GREYS.shape, 4), np.uint8)
    pixels[..., 3] = 255 - GREYS
    return Image.fromarray(pixels), {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: (Image.fromarray(GREYS), {}),
        lambda: (Image.fromarray(GREYS).convert("RGB").quantize(6), {}),
        lambda: (Image.fromarray(GREYS * np.uint16(257)), {}),
        turned,
        ink_on_glass,
    ],
    ids=["grey", "palette", "16-bit", "exif", "rgba"],
)
def test_every_kind_of_picture_reads_as_a_viewer_shows_it(tmp_path, make):
    picture, options = make()
    picture.save(tmp_path / "p.png", **options)
    np.testing.assert_array_equal(read_picture(tmp_path / "p.png", "rgb"), np.dstack([GREYS] * 3))
    np.testing.assert_array_equal(read_picture(tmp_path / "p.png", "grey"), GREYS[..., None])


def test_pixels_of_unknown_range_are_refused(tmp_path):
    Image.fromarray(np.float32([[0.5]])).save(tmp_path / "p.tiff")
    with pytest.raises(InputError, match="32-bit"):
        read_picture(tmp_path / "p.tiff", "rgb")
