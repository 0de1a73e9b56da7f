"""The pipeline. Each page, and then each batch of lines, is a job for one of a pool of threads."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pdrt.environment import default_precision, default_threads
from pdrt.errors import ConfigError, InputError
from pdrt.files.locate import StrPath
from pdrt.ocr.detection import Detector
from pdrt.ocr.order import reading_order
from pdrt.ocr.orientation import Orientation
from pdrt.ocr.pages import Line, Page
from pdrt.ocr.recognition import Recognizer, batches
from pdrt.ocr.sources import Picture, decoded
from pdrt.plugins.threads import usable_cores

T = TypeVar("T")

SIZES = "tiny", "small", "medium"
_MOST_PAGES_AT_ONCE = 16
"""Each takes a detector's working memory."""
_FILES_FOR_EACH_THREAD = 4
"""They take no memory while they wait, and give the other threads work while one has a huge page."""
_PAGES_SHARING_BATCHES = 4
_VERTICAL = 1.5
"""A box's height over its width."""


class _Found(NamedTuple):
    """A page whose lines are cut out, and not yet read."""

    page: Page
    boxes: list[np.ndarray]
    lines: list[np.ndarray]


class Reader:
    """Reads text. Any number of threads may use one at once."""

    def __init__(
        self,
        detector: StrPath | None = None,
        recognizer: StrPath | None = None,
        *,
        size: str = "small",
        keys: StrPath | None = None,
        line_orientation: StrPath | None = None,
        page_orientation: StrPath | None = None,
        min_score: float = 0.5,
        precision: str | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        """Each model is anything that `pdrt.load` takes, and `options` such as `device` are that function's.

        :param size: Of the official PP-OCRv6 model that is fetched for one that is not named.
        :param keys: The recogniser's dictionary, if it has none beside it.
        :param min_score: A line with a lower score is left out. Those are mostly specks, or text that is upside down.
        :param precision: By default PDRT_PRECISION, or int16 where the device has it.
        """
        if size not in SIZES:
            raise ConfigError(f"The size {size!r} is not one of {', '.join(SIZES)}.")
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise ConfigError(f"threads must be a positive integer or None, not {threads!r}.")
        if not isinstance(min_score, int | float | np.floating) or not 0 <= min_score <= 1:
            raise ConfigError(f"min_score must be a number from 0 to 1, not {min_score!r}.")
        self._min_score = min_score
        self.threads = min(threads or default_threads() or usable_cores(), usable_cores())
        options["precision"] = precision or default_precision("int16")
        official = f"hf://PaddlePaddle/PP-OCRv6_{size}"
        self._detector = Detector(detector or f"{official}_det", threads=1, **options)
        self._lone_page_detector = self._detector
        self._on_cpu = options.get("device", "cpu") == "cpu"
        if self.threads > 1 and self._on_cpu and options.get("compiled", True):
            self._lone_page_detector = Detector(detector or f"{official}_det", threads=self.threads, **options)
        self._recognizer = Recognizer(recognizer or f"{official}_rec", keys, threads=1, **options)
        self._line_orientation = line_orientation and Orientation(line_orientation, 2, threads=1, **options)
        self._page_orientation = page_orientation and Orientation(page_orientation, 4, threads=1, **options)

    def read(
        self,
        sources: Any,
        *,
        password: str | None = None,
        on_error: Callable[[InputError], object] | None = None,
        keep_pictures: bool = False,
    ) -> Iterator[Page]:
        """Every page of one or many paths, folders, bytes, arrays or Pillow images, in order. It reads a few ahead.

        :param on_error: Is given the error of a source that cannot be read, which is otherwise raised in its turn.
        """
        pool = ThreadPoolExecutor(self.threads, "pdrt-ocr")
        try:
            found = self._find_all(pool, decoded(sources, password), keep_pictures)
            groups = iter(lambda: list(itertools.islice(found, _PAGES_SHARING_BATCHES)), [])
            for pages in _one_ahead(self._start_reading(pool, group) for group in groups):
                for page in pages:
                    if isinstance(page, Page):
                        yield page
                    elif on_error is None:
                        raise page
                    else:
                        on_error(page)
        finally:
            pool.shutdown(cancel_futures=True)

    def _find_all(
        self, pool: ThreadPoolExecutor, pictures: Iterator[Picture | InputError], keep_pictures: bool
    ) -> Iterator[_Found | InputError]:
        jobs = deque[Future[_Found | InputError]]()
        first_two = list(itertools.islice(pictures, 2))
        detector = self._lone_page_detector if len(first_two) == 1 else self._detector
        for each in itertools.chain(first_two, pictures):
            jobs.append(pool.submit(self._find, each, detector, keep_pictures))
            is_file = isinstance(each, Picture) and callable(each.content)
            while len(jobs) > min(self.threads * (_FILES_FOR_EACH_THREAD if is_file else 1), _MOST_PAGES_AT_ONCE):
                yield jobs.popleft().result()
        yield from map(Future.result, jobs)

    def _find(self, given: Picture | InputError, detector: Detector, keep_picture: bool) -> _Found | InputError:
        if isinstance(given, InputError):
            return given
        try:
            picture = given.pixels()
        except InputError as error:
            return error
        height, width = picture.shape[:2]
        turns = self._page_orientation.turns(picture) if self._page_orientation else 0
        upright = np.ascontiguousarray(np.rot90(picture, turns))
        boxes, lines = [], []
        for box in _turned_back(detector.boxes(upright), turns, upright.shape):
            if math.dist(box[0], box[3]) >= _VERTICAL * math.dist(box[0], box[1]):
                box = np.roll(box, -1, 0)
            line = self._recognizer.cut(picture, box)
            if self._line_orientation and self._line_orientation.turns(line):
                box, line = np.roll(box, 2, 0), line[::-1, ::-1]
            boxes.append(box)
            lines.append(line)
        return _Found(
            Page(given.source, given.number, width, height, [], picture if keep_picture else None), boxes, lines
        )

    def _start_reading(self, pool: ThreadPoolExecutor, group: list[_Found | InputError]) -> Iterator[Page | InputError]:
        """The jobs are queued at once, and awaited when the result is iterated."""
        lines = [line for each in group if isinstance(each, _Found) for line in each.lines]
        read, runs = self._recognizer.read, batches(lines, self._on_cpu)
        jobs = [(batch, pool.submit(read, [lines[at] for at in batch])) for batch in runs]

        def finished() -> Iterator[Page | InputError]:
            readings = {at: reading for batch, job in jobs for at, reading in zip(batch, job.result())}
            in_order = map(readings.__getitem__, range(len(readings)))
            for each in group:
                yield _assembled(each, in_order, self._min_score) if isinstance(each, _Found) else each

        return finished()


def _assembled(found: _Found, readings: Iterator[tuple[str, float]], min_score: float) -> Page:
    page = found.page
    read = [(box, text, score) for box, (text, score) in zip(found.boxes, readings) if text and score >= min_score]
    boxes = np.reshape([box for box, _, _ in read], (-1, 4, 2))
    corners = np.clip(np.rint(boxes), 0, (page.width, page.height)).astype(int).tolist()
    page.lines.extend(Line(*read[at][1:], tuple(map(tuple, corners[at]))) for at in reading_order(boxes))
    return page


def _turned_back(boxes: np.ndarray, turns: int, shape: tuple[int, ...]) -> np.ndarray:
    """From a picture of `shape` to the one that was turned anticlockwise to make it."""
    for turn in range(turns):
        boxes = np.stack([shape[turn % 2] - boxes[..., 1], boxes[..., 0]], -1)
    return boxes


def _one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Each item once the next has been drawn, so that its work is under way."""
    drawn: list[T] = []
    for item in items:
        yield from drawn
        drawn = [item]
    yield from drawn
