"""Decode pictures."""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps, TiffImagePlugin

from pdrt.errors import InputError

MAX_PIXELS = 80_000_000
CHANNELS = ("rgb", "bgr", "grey")

_ONE_PAGE_FORMATS = ("MPO", "PSD")
"""Their other frames are previews, depth maps or layers."""
_TIFF_THUMBNAIL_OR_MASK = 0b101
_JPEG_END = b"\xff\xd9"
_JPEG_FILLER = b"".join(b"\xaa" * 64 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) + b"\xaa" * 64
"""Stray data around each restart marker. A decoder skips it unless it still lacks pixels."""
_NOTABLE_SHARE = 0.02
_PIXELS_IN_STRIP = 1 << 16
"""Converting a whole picture would make two more copies of it."""


def check_size(height: int, width: int, what: str) -> None:
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise InputError(f"{what} is {height}x{width}. A picture must have from 1 to {MAX_PIXELS:,} pixels.")


def read_pages(source: Path | bytes, channels: str, label: str = "") -> Iterator[np.ndarray]:
    """Each is uint8 [height, width, channels], upright and opaque. `label` names the source in messages."""
    label = label or str(source)
    with _opened(source, label) as opened:
        for page in _pages(opened):
            check_size(page.height, page.width, label)
            yield as_pixels(_decoded(page, source), channels, label)


def as_pixels(picture: Image.Image, channels: str, label: str) -> np.ndarray:
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    picture = _opaque(_eight_bit(picture, label))
    mode, layout = ("L", "L") if channels == "grey" else ("RGB", channels.upper())
    pixels = np.empty((picture.height, picture.width, len(layout)), np.uint8)
    lines = -(-_PIXELS_IN_STRIP // picture.width)
    for top in range(0, picture.height, lines):
        strip, target = (
            picture.crop((0, top, picture.width, min(top + lines, picture.height))),
            pixels[top : top + lines],
        )
        target.ravel()[:] = np.frombuffer(
            (strip if strip.mode == mode else strip.convert(mode)).tobytes("raw", layout), np.uint8
        )
    return pixels


def read_picture(path: Path, channels: str) -> np.ndarray:
    """The first page."""
    return next(read_pages(path, channels))


def count_pages(source: Path | bytes) -> int:
    with _opened(source, str(source) if isinstance(source, Path) else "The picture") as opened:
        return sum(1 for _ in _pages(opened))


def is_one_picture(source: Path | bytes, label: str) -> bool:
    """From its header alone."""
    with _opened(source, label) as opened:
        return opened.format in _ONE_PAGE_FORMATS or not getattr(opened, "is_animated", False)


@contextmanager
def _opened(source: Path | bytes, label: str) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as opened:
            yield opened
    except InputError:
        raise
    except Exception as error:  # Pillow's formats raise many types for a damaged file.
        raise InputError(
            f"{label} cannot be read as a picture: {error}. Check that it is one, and that it is whole."
        ) from error


def _pages(picture: Image.Image) -> Iterator[Image.Image]:
    yield picture
    if picture.format in _ONE_PAGE_FORMATS:
        return
    for frame in itertools.count(1):
        try:
            picture.seek(frame)
        except EOFError:
            return
        except SyntaxError:  # Pillow has no mode for a TIFF's mask.
            if _is_page(picture):
                raise
        if _is_page(picture):
            yield picture


def _is_page(frame: Image.Image) -> bool:
    tags = frame.tag_v2 if isinstance(frame, TiffImagePlugin.TiffImageFile) else {}
    return not tags.get(ExifTags.Base.NewSubfileType, 0) & _TIFF_THUMBNAIL_OR_MASK


def _decoded(page: Image.Image, source: Path | bytes) -> Image.Image:
    """Takes a JPEG that lacks only its end marker. Given the marker, libjpeg would also make up any missing pixels."""
    try:
        page.load()
    except OSError:
        if page.format not in ("JPEG", "MPO"):
            raise
        data = (source if isinstance(source, bytes) else source.read_bytes()).rstrip(b"\xff")
        page, filled = (Image.open(io.BytesIO(data + filler + _JPEG_END)) for filler in (b"", _JPEG_FILLER))
        if page.tobytes() != filled.tobytes():
            raise
    return page


def _eight_bit(picture: Image.Image, label: str) -> Image.Image:
    """Pillow's own conversion clips 16-bit grey where it should scale it."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    pixels = np.asarray(picture)
    if picture.mode == "F" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        raise InputError(f"{label} has 32-bit pixels, whose range is unknown. Save it in 8 or 16 bits, or as a .npy.")
    grey = Image.fromarray(np.rint(pixels / 257).astype(np.uint8))
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(pixels != picture.info["transparency"]))
    return grey


def _opaque(picture: Image.Image) -> Image.Image:
    """Lays it on a ground that shows whatever borders on transparency: white if that does, else black, else grey."""
    if picture.mode in ("1", "L", "RGB", "CMYK") and "transparency" not in picture.info:
        return picture
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return picture
    borders = np.asarray(alpha.filter(ImageFilter.MinFilter(3))) < 255
    brightness, weights = np.asarray(picture.convert("L"))[borders], np.asarray(alpha)[borders]
    has_light, has_dark = (
        weights[tone].sum() > _NOTABLE_SHARE * weights.sum() for tone in (brightness > 170, brightness < 85)
    )
    ground = "white" if not has_light else "grey" if has_dark else "black"
    return Image.alpha_composite(Image.new("RGBA", picture.size, ground), picture)
