"""Decode pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pdrt.errors import InputError

MAX_PIXELS = 80_000_000
CHANNELS = ("rgb", "bgr", "grey")


def check_size(height: int, width: int, what: str) -> None:
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise InputError(f"{what} is {height}x{width}. A picture must have from 1 to {MAX_PIXELS:,} pixels.")


def read_picture(path: Path, channels: str) -> np.ndarray:
    """uint8 [height, width, channels], as a viewer shows it: upright, and white where it is transparent."""
    try:
        with Image.open(path) as opened:
            check_size(opened.height, opened.width, str(path))
            picture = _eight_bit(ImageOps.exif_transpose(opened), path).convert("RGBA")
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture, a .npy or a .npz file: {error}.") from error
    picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    pixels = np.atleast_3d(np.asarray(picture.convert("L" if channels == "grey" else "RGB")))
    return pixels[..., ::-1] if channels == "bgr" else pixels


def _eight_bit(picture: Image.Image, path: Path) -> Image.Image:
    """Pillow's own conversion clips 16-bit grey where it should scale it."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    pixels = np.asarray(picture)
    if picture.mode == "F" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        raise InputError(f"{path} has 32-bit pixels, whose range is unknown. Save it in 8 or 16 bits, or as a .npy.")
    return Image.fromarray(np.rint(pixels / 257).astype(np.uint8))
