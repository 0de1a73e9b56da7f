"""Draws the pages of a PDF. Its text layer is not consulted."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pdrt.errors import InputError, UnsupportedError
from pdrt.preprocessing.pictures import MAX_PIXELS, check_size

try:
    import pypdfium2 as pdfium
except ImportError as missing:
    raise UnsupportedError("Reading a PDF needs pypdfium2. Install pdrt with its extra `ocr`.") from missing

_PIXELS_PER_POINT = 200 / 72
_ENOUGH_OVER_A_SCAN = 4_000_000
"""Pixels. Some scanners make a point of each pixel, and such a page is large already."""
_PAGES_PER_OPENING = 32
"""PDFium keeps what it has parsed until the document is closed."""
_PDFIUM = threading.RLock()
"""It allows one call at a time in a process, whichever document that is on."""


def count_pages(file: Path | bytes, password: str | None) -> int:
    with _opened(file, "It", password) as document, _PDFIUM:
        return len(document)


def read_pages(file: Path | bytes, label: str, password: str | None) -> Iterator[np.ndarray]:
    for first in itertools.count(0, _PAGES_PER_OPENING):
        with _opened(file, label, password) as document:
            for index in range(first, first + _PAGES_PER_OPENING):
                with _PDFIUM:
                    if index >= len(document):
                        return
                    with contextlib.closing(document[index]) as page:
                        pixels = _drawn(page, f"Page {index + 1} of {label}")
                yield pixels


@contextlib.contextmanager
def _opened(file: Path | bytes, label: str, password: str | None) -> Iterator[Any]:
    try:
        with _PDFIUM:
            document = pdfium.PdfDocument(file, password)
        try:
            with _PDFIUM:
                document.init_forms()  # What was typed into a form is drawn only then.
            yield document
        finally:
            with _PDFIUM:
                document.close()
    except (pdfium.PdfiumError, OSError) as error:
        if "password" in str(error):
            raise InputError(f"{label} is locked. Give its password with --password, or password=.") from error
        raise InputError(f"{label} cannot be read as a PDF: {error} Check that it is whole.") from error


def _drawn(page: Any, label: str) -> np.ndarray:
    width, height = page.get_size()
    check_size(math.ceil(height), math.ceil(width), f"{label}, at 72 dpi,")
    area, scale = (width + 1) * (height + 1), _PIXELS_PER_POINT
    if scanned := _scale_of_scan(page, area):
        scale = max(scanned, min(scale, math.sqrt(_ENOUGH_OVER_A_SCAN / area)))
    with contextlib.closing(page.render(min(scale, math.sqrt(MAX_PIXELS / area)))) as bitmap:
        return np.array(bitmap.to_numpy()[..., :3])


def _scale_of_scan(page: Any, area: float) -> float:
    """The most pixels to a point among the pictures that cover much of the page, or 0."""
    scales = [0.0]
    for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE], max_depth=1):
        left, bottom, right, top = picture.get_bounds()
        if (covered := (right - left) * (top - bottom)) > area / 4:
            scales.append(math.sqrt(math.prod(picture.get_px_size()) / covered))
    return max(scales)
