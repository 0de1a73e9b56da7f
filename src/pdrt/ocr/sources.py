"""From paths, bytes and arrays to the pixels of their pages."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pdrt.errors import ArgumentTypeError, InputError
from pdrt.preprocessing import pictures

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pdf", ".pgm", ".png"}
    | {".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
"""Of the files that are read from a folder."""
_BYTES = bytes, bytearray, memoryview
_PDF_START = re.compile(rb"(?!\xff\xd8|\x89PNG|II|MM).{0,1024}?%PDF-\d", re.DOTALL)
"""A PDF may have other bytes before its header, and a picture may mention one."""

Pixels = np.ndarray | Callable[[], np.ndarray]


class Picture(NamedTuple):
    source: str
    number: int
    content: Pixels
    """A file that is one picture waits to be decoded, so that any thread can do that."""

    def pixels(self) -> np.ndarray:
        """Blue, green and red. Call it once."""
        return self.content() if callable(self.content) else self.content


def each_source(sources: Any) -> Iterator[Any]:
    """One or many, with the files of a folder in its place."""
    is_one = isinstance(sources, (str, os.PathLike, *_BYTES)) or not isinstance(sources, Iterable)
    for source in [sources] if is_one or 0 <= getattr(sources, "ndim", -1) < 4 else sources:
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        yield from (list(_files_in(Path(source))) or [source]) if is_folder else [source]


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth, with page2 before page10. A folder that cannot be listed is given itself, so that it is named."""
    try:
        entries = sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_natural_order)
    except OSError:
        yield folder
        return
    for entry in entries:
        if os.path.isdir(entry):
            yield from () if entry.is_symlink() or entry.name == "__MACOSX" else _files_in(entry)
        elif entry.suffix.lower() in SUFFIXES:
            yield entry


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name


def decoded(sources: Any, password: str | None) -> Iterator[Picture | InputError]:
    """An error takes the place of what is left of its source."""
    for position, source in enumerate(each_source(sources), 1):
        kind = "bytes" if isinstance(source, _BYTES) else "array"
        label = os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{kind} {position}>"
        try:
            for number, pixels in enumerate(_pages(source, label, password), 1):
                yield Picture(label, number, pixels)
        except InputError as error:
            yield error


def count_pages(source: str | Path | bytes, password: str | None) -> int:
    """For a progress bar, so a bad file counts as one page."""
    file = source if isinstance(source, bytes) else Path(source)
    try:
        if _is_pdf(file):
            from pdrt.ocr import pdf

            return pdf.count_pages(file, password)
        return pictures.count_pages(file)
    except InputError:
        return 1


def _pages(source: Any, label: str, password: str | None) -> Iterable[Pixels]:
    if isinstance(source, np.ndarray):
        return [_from_array(source, label)]
    if isinstance(source, Image.Image):
        pictures.check_size(source.height, source.width, label)
        return [pictures.as_pixels(source, "bgr", label)]
    if not isinstance(source, (str, os.PathLike, *_BYTES)):
        raise ArgumentTypeError(f"A source is a path, bytes, an array or a Pillow image, not {type(source).__name__}.")
    file = bytes(source) if isinstance(source, _BYTES) else Path(source)
    if _is_pdf(file):
        from pdrt.ocr import pdf

        return pdf.read_pages(file, label, password)
    pages = pictures.read_pages(file, "bgr", label)
    return [functools.partial(next, pages)] if pictures.is_one_picture(file, label) else pages


def _is_pdf(file: Path | bytes) -> bool:
    if isinstance(file, bytes):
        return bool(_PDF_START.match(file))
    if os.path.isdir(file):
        raise InputError(f"{file} has no picture or PDF that can be listed. Check the folder and its permissions.")
    if not os.path.isfile(file):
        raise InputError(f"{file} {'is not a regular file' if os.path.exists(file) else 'does not exist'}.")
    try:
        with file.open("rb") as opened:
            return _is_pdf(opened.read(2048))
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error


def _from_array(array: np.ndarray, label: str) -> np.ndarray:
    """It is copied, since a camera's loop may fill the same array again before this page is read."""
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype not in (np.uint8, np.uint16) or array.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise InputError(
            f"{label} is {array.dtype} {list(array.shape)}. A picture must be uint8 or uint16, and [height, width] or "
            "[height, width, channels] with 1, 3 (blue, green, red) or 4 channels."
        )
    pictures.check_size(array.shape[0], array.shape[1], label)
    array = np.atleast_3d(array if array.dtype == np.uint8 else (array >> 8).astype(np.uint8))
    if channels == 4:
        return pictures.as_pixels(Image.fromarray(np.ascontiguousarray(array[..., [2, 1, 0, 3]])), "bgr", label)
    return np.broadcast_to(array, (*array.shape[:2], 3)).copy()
