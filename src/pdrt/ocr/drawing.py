"""A picture of what was read: the page with its boxes, and beside it the text in their places."""

import colorsys
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pdrt.errors import ConfigError, InputError
from pdrt.files.locate import StrPath
from pdrt.ocr.pages import Line, Page

_FONTS = (
    *("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf"),
    *("msyh.ttc", "simsun.ttc", "Arial Unicode.ttf", "Hiragino Sans GB.ttc", "DejaVuSans.ttf", "arial.ttf"),
)
"""Of Linux, Windows and macOS; those with Chinese first. Pillow looks in the system's folders."""
_FONT_SIZE = 48
_LONGEST_SIDE = 2400


def open_font(path: StrPath | None = None) -> ImageFont.FreeTypeFont:
    for name in _FONTS if path is None else [path]:
        try:
            return ImageFont.truetype(name, _FONT_SIZE)
        except OSError as error:
            if path is not None:
                raise ConfigError(f"{path} cannot be read as a font: {error}. Name a .ttf or .otf file.") from error
    return ImageFont.load_default(_FONT_SIZE)  # type: ignore[return-value]


def draw(page: Page, font: ImageFont.FreeTypeFont | None = None) -> Image.Image:
    if page.picture is None:
        raise InputError(f"Page {page.number} of {page.source} has no picture. Read it with keep_pictures=True.")
    font, picture = font or open_font(), Image.fromarray(page.picture[..., ::-1])
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE * 4))
    canvas = Image.new("RGB", (2 * picture.width, picture.height), "white")
    canvas.paste(picture)
    pen = ImageDraw.Draw(canvas, "RGBA")
    for index, line in enumerate(page.lines):
        box = np.multiply(line.box, (picture.width / page.width, picture.height / page.height))
        colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.8, 0.8))
        pen.polygon(box.ravel().tolist(), (*colour, 40), colour)
        box[:, 0] += picture.width
        pen.polygon(box.ravel().tolist(), None, colour)
        _write(canvas, line, box, font)
    return canvas


def _write(canvas: Image.Image, line: Line, box: np.ndarray, font: ImageFont.FreeTypeFont) -> None:
    """Stretched and turned to fill its box."""
    margin = _FONT_SIZE // 4
    ink = Image.new("L", (int(font.getlength(line.text)) + 2 * margin, _FONT_SIZE + margin))
    ImageDraw.Draw(ink).text((margin, ink.height / 2), line.text, 255, font, "lm")
    size = [max(round(math.dist(box[0], box[corner])), 1) for corner in (1, 3)]
    angle = -math.degrees(math.atan2(*(box[1] - box[0])[::-1]))
    ink = ink.resize((size[0], size[1])).rotate(angle, Image.Resampling.BICUBIC, expand=True)
    left, top = np.rint(box.mean(0) - np.divide(ink.size, 2)).astype(int).tolist()
    canvas.paste("black", (left, top, left + ink.width, top + ink.height), ink)
