import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from pdrt.errors import InputError
from pdrt.preprocessing.pictures import count_pages, read_pages, read_picture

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


def paletted(pixels):
    picture = Image.fromarray(np.uint8(pixels))
    picture.putpalette([250] * 3 + [255] * 3)
    return picture


@pytest.mark.parametrize(
    ("suffix", "picture", "transparency"),
    [
        ("png", Image.fromarray(np.uint8([[[255, 255, 255, 0], [255] * 4]])), None),
        ("tiff", Image.fromarray(np.uint8([[[255, 0], [255, 255]]])), None),
        ("gif", paletted([[0, 1]]), 0),
        ("png", paletted([[0, 1]]), b"\x00\xff"),
        ("png", Image.fromarray(np.uint8([[250, 255]])), 250),
        ("png", Image.fromarray(np.uint8([[[250] * 3, [255] * 3]])), (250, 250, 250)),
        ("png", Image.fromarray(np.uint16([[65000, 65535]])), 65000),
    ],
    ids=["rgba", "la", "palette", "palette alphas", "grey key", "rgb key", "16-bit key"],
)
def test_white_ink_on_glass_is_laid_on_black(tmp_path, suffix, picture, transparency):
    picture.save(tmp_path / f"p.{suffix}", transparency=transparency)
    assert read_picture(tmp_path / f"p.{suffix}", "grey").ravel().tolist() == [0, 255]


@pytest.mark.parametrize(
    ("greys", "alphas", "expected"),
    [([0, 0, 255], [255, 0, 255], [0, 128, 255]), ([0, 0, 255, 255], [0, 255, 255, 255], [255, 0, 255, 255])],
    ids=["both inks", "white inside an outline"],
)
def test_the_ground_hides_nothing_that_borders_on_it(tmp_path, greys, alphas, expected):
    Image.fromarray(np.uint8(np.dstack([greys, alphas]))).save(tmp_path / "p.png")
    assert read_picture(tmp_path / "p.png", "grey").ravel().tolist() == expected


@pytest.mark.parametrize(
    ("suffix", "expected"), [("tiff", [0, 128, 255]), ("gif", [0, 128, 255]), ("png", [0, 128, 255]), ("mpo", [0])]
)
def test_frames_are_pages_except_in_a_phones_jpeg(tmp_path, suffix, expected):
    first, *rest = (Image.new("L", (8, 8), grey) for grey in (0, 128, 255))
    rest = rest[:1] if suffix == "mpo" else rest  # Pillow 10 writes a third frame wrongly.
    first.save(path := tmp_path / f"p.{suffix}", save_all=True, append_images=rest)
    assert [page[0, 0, 0] for page in read_pages(path, "grey")] == expected
    assert count_pages(path) == len(expected)


def test_a_tiffs_thumbnails_and_masks_are_not_pages(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(path := tmp_path / "p.tiff", new=True) as file:
        for mode, grey, kind in ("L", 10, 0), ("L", 20, 1), ("1", 1, 4), ("L", 30, 2):
            Image.new(mode, (8, 8), grey).save(file, "TIFF", tiffinfo={254: kind, 262: 4 if kind == 4 else 1})
            file.newFrame()
    assert [page[0, 0, 0] for page in read_pages(path, "grey")] == [10, 30]


def noise(kind, **options):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("cut", [1, 2])
def test_a_jpeg_needs_no_end_marker(tmp_path, progressive, cut):
    whole = noise("JPEG", progressive=progressive)
    (tmp_path / "p.jpg").write_bytes(whole[:-cut])
    np.testing.assert_array_equal(read_picture(tmp_path / "p.jpg", "rgb"), Image.open(io.BytesIO(whole)))
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize(
    "data",
    [
        noise("JPEG")[:-20],
        noise("JPEG", progressive=True)[:-200],
        noise("JPEG", restart_marker_rows=1).rsplit(b"\xff\xd1", 1)[0],
        noise("PNG")[:-200],
    ],
    ids=["jpeg", "progressive", "at a restart", "png"],
)
def test_a_picture_that_lacks_pixels_is_refused(tmp_path, data):
    (tmp_path / "p").write_bytes(data)
    with pytest.raises(InputError, match="truncated"):
        read_picture(tmp_path / "p", "rgb")
