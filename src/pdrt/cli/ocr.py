"""Read the text of pictures, TIFFs and PDFs.

    pdrt ocr page.png
    pdrt ocr scans/ report.pdf --output lines.jsonl --draw checked/

With no model named, the official PP-OCRv6 models are fetched from the Hugging Face Hub, once. A file that cannot be
read is named, the others are still read, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pdrt.cli._models import add_device_arguments, device_options
from pdrt.cli._output import replacing
from pdrt.cli._text import printable
from pdrt.errors import ConfigError, InputError

if TYPE_CHECKING:
    from pdrt.ocr import Page

_SECONDS_BEFORE_PROGRESS = 1
_READER_OPTIONS = "detector", "recognizer", "size", "keys", "line_orientation", "page_orientation", "min_score"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a picture, a PDF, a folder of those, or - for standard input")
    add("-o", "--output", type=Path, metavar="FILE", help="by default, standard output")
    add("--format", choices=("text", "jsonl"), help="by default text, unless the output's name ends in .jsonl or .json")
    add("--draw", type=Path, metavar="DIR", help="also write a picture of each page with its boxes and text")
    add("--font", metavar="FILE", help="for --draw; by default one of the system's")
    add("--password", help="for locked PDFs")
    add("--size", choices=("tiny", "small", "medium"), default="small", help="of the official models; small by default")
    add("--detector", "--det", metavar="MODEL", help="in place of the official one")
    add("--recognizer", "--rec", metavar="MODEL", help="likewise")
    add("--keys", metavar="FILE", help="the recogniser's dictionary, if it has none beside it")
    add("--line-orientation", metavar="MODEL", help="turns lines that are upside down")
    add("--page-orientation", metavar="MODEL", help="turns pages that lie on their sides or heads")
    add("--min-score", type=float, default=0.5, metavar="S", help="leave out less certain lines (default: 0.5)")
    add_device_arguments(parser, precision="int16")


def run(args: argparse.Namespace) -> int:
    from pdrt.ocr import Reader
    from pdrt.ocr.sources import each_source

    sources = list(each_source(sys.stdin.buffer.read() if each == "-" else each for each in args.sources))
    inputs = {_identity(each) for each in (*sources, args.keys, args.font) if isinstance(each, str | Path)} - {None}
    _refuse_overwriting(args.output, inputs)
    save_drawing = args.draw and _drawer(args.draw, args.font, inputs)
    _announce_downloads()
    reader = Reader(**{name: getattr(args, name) for name in _READER_OPTIONS}, **device_options(args))
    as_json = args.format == "jsonl" or (not args.format and args.output and args.output.suffix in (".json", ".jsonl"))
    failures = []

    def report(error: InputError) -> None:
        failures.append(error)
        print("\r\x1b[K" * sys.stderr.isatty() + f"pdrt ocr: {printable(str(error))}", file=sys.stderr)

    pages = reader.read(sources, password=args.password, on_error=report, keep_pictures=bool(args.draw))
    with contextlib.suppress(_NothingRead), _opened(args.output) as output:
        count = 0
        for count, page in enumerate(_with_progress(pages, sources, args.password, output), 1):
            output.write(_formatted(page, as_json, count, output))
            output.flush()
            if save_drawing:
                save_drawing(page)
        if not count:
            raise _NothingRead
    return int(bool(failures))


class _NothingRead(Exception):
    """It leaves an earlier result in place."""


def _formatted(page: Page, as_json: bool, count: int, output: IO[str]) -> str:
    if as_json:
        return page.json_lines(ascii_only=output.isatty())
    shown = printable if output.isatty() else str
    return "\f" * (count > 1) + "".join(shown(line.text) + "\n" for line in page.lines)


def _opened(path: Path | None) -> contextlib.AbstractContextManager[IO[str]]:
    """All but a terminal gets UTF-8, so that no character is lost to the system's encoding."""
    if path is not None:
        return replacing(path, "w", encoding="utf-8", errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    return contextlib.nullcontext(sys.stdout)


def _with_progress(pages: Iterable[Page], sources: list[Any], password: str | None, output: IO[str]) -> Iterator[Page]:
    if not sys.stderr.isatty():
        yield from pages
        return
    from tqdm import tqdm

    from pdrt.ocr.sources import count_pages

    total = sum(count_pages(source, password) for source in sources)
    with tqdm(total=total, unit="page", delay=_SECONDS_BEFORE_PROGRESS, leave=False) as bar:
        for page in pages:
            if output.isatty():
                bar.clear()
            yield page
            bar.update()


def _drawer(folder: Path, font_file: str | None, inputs: set[Any]) -> Callable[[Page], None]:
    from pdrt.ocr.drawing import draw, open_font

    font, taken = open_font(font_file), set[str]()

    def save(page: Page) -> None:
        stem = f"{'stdin' if page.source.startswith('<') else Path(page.source).stem}.page{page.number}"
        names = (f"{stem}{f'.{copy}' * (copy > 1)}.png" for copy in range(1, len(taken) + len(inputs) + 2))
        name = next(name for name in names if name.casefold() not in taken and _identity(folder / name) not in inputs)
        taken.add(name.casefold())
        with replacing(folder / name, "wb") as file:
            draw(page, font).save(file, "PNG", compress_level=1)

    return save


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The same for every name that a file has."""
    with contextlib.suppress(OSError, ValueError):
        return (status := os.stat(path)).st_dev, status.st_ino
    return None


def _refuse_overwriting(output: Path | None, inputs: set[Any]) -> None:
    from pdrt.ocr.sources import SUFFIXES

    if output is not None and _identity(output) in inputs:
        raise ConfigError(f"{output} is one of the inputs. Name another file for --output.")
    if output is not None and output.suffix.lower() in SUFFIXES:  # As `-o *.png` would have it.
        raise ConfigError(f"--output is for text, so it cannot be {output}. For pictures, use --draw DIR.")


def _announce_downloads() -> None:
    log = logging.getLogger("pdrt.hub")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
