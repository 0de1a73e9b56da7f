"""Cuts lines out of a page, and reads them with a CTC recogniser."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

import pdrt
from pdrt.errors import ConfigError
from pdrt.files.locate import StrPath
from pdrt.ocr.descriptions import characters_of
from pdrt.ocr.detection import resized

_USUAL_HEIGHT = 48
_STEP, _NARROWEST, _WIDEST = 8, 16, 8192
_WIDTHS_IN_OCTAVE = 8
"""A line is stretched to the nearest of a few widths, so that lines can share a run with no padding."""
_COLUMNS_IN_BATCH, _COLUMNS_ON_DEVICE = 640, 16384
_END_MARGIN = 0.08
"""Of a line's height. A box can clip the first or last stroke, which turns b into o."""
_STROKE_PITCH, _MOST_NARROWED = 0.27, 0.75
"""Of a line's height, and of its width. Wider type reads no better, and takes longer."""
_BUSIEST_ROWS = 4
_JOINED_SCRIPTS, _FEW = re.compile("[\u0590-\u109f]"), 0.1
"""From Hebrew to Burmese, where strokes are a poor count of letters."""
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


class Recognizer:
    def __init__(self, path: StrPath, keys: StrPath | None, **options: Any) -> None:
        characters = characters_of(path, keys)
        self.model = pdrt.load(path, pixels=pdrt.Pixels(0.5, 0.5), best_class=True, **options)
        if [port.rank for port in self.model.outputs] != [2, 2]:
            raise ConfigError(f"{path} is no CTC text recogniser: it does not give one table of scores for each line.")
        if (classes := self.model.class_counts[0]) > 0 and classes - len(characters) not in (1, 2):
            raise ConfigError(
                f"{path} tells {classes - 2:,} characters apart, but its dictionary has {len(characters):,}. "
                "Name the one that it was trained with, with --keys, or keys=."
            )
        self._characters = ["", *characters, " "]
        self._may_narrow = len(_JOINED_SCRIPTS.findall("".join(characters))) < _FEW * len(characters)
        self._height = height if (height := self.model.inputs[0].shape[1]) > 0 else _USUAL_HEIGHT

    def cut(self, picture: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The line in `box`, upright, at the model's height and at its own width."""
        along, across = box[1] - box[0], box[3] - box[0]
        thickness = math.hypot(*across)
        margin = along * (_END_MARGIN * thickness / math.hypot(*along))
        box, along = box + np.array([-margin, margin, margin, -margin]), along + 2 * margin
        length = math.hypot(*along)
        width, finer = _width(self._height * length / thickness), max(int(thickness / self._height), 1)
        size = width * finer, self._height * finer
        steps = along / size[0], across / size[1]
        # OpenCV warps no picture with a side over 32,767, and pixel centres lie at halves.
        start = np.clip(box.min(0).astype(int) - 1, 0, np.array(picture.shape[1::-1]) - 1)
        stop = np.maximum(box.max(0).astype(int) + 2, start + 1)
        matrix = np.array([*steps, box[0] - start + (steps[0] + steps[1] - 1) / 2]).T
        flags, patch = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, picture[start[1] : stop[1], start[0] : stop[0]]
        line = cv2.warpAffine(patch, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        line = resized(line, width, self._height) if finer > 1 else line
        return _narrowed(line) if self._may_narrow else line

    def read(self, lines: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        """The text and score of lines that have one width."""
        classes, scores = self.model(np.stack(lines)).values()
        is_kept = classes != 0
        is_kept[:, 1:] &= classes[:, 1:] != classes[:, :-1]
        return [
            self._decoded(each[kept].tolist(), sure[kept].tolist())
            for each, sure, kept in zip(classes, scores, is_kept)
        ]

    def _decoded(self, classes: list[int], scores: list[float]) -> tuple[str, float]:
        text = "".join([self._characters[index] for index in classes]).strip(" ")
        return in_logical_order(text), sum(scores) / max(len(scores), 1)


def _narrowed(line: np.ndarray) -> np.ndarray:
    """By how often ink and ground alternate along its busiest rows, so that dense type keeps its width."""
    height, width = line.shape[:2]
    is_light = cv2.threshold(cv2.cvtColor(line[3::3], cv2.COLOR_BGR2GRAY), 0, 1, cv2.THRESH_OTSU)[1]
    strokes = np.sort(np.count_nonzero(is_light[:, 1:] != is_light[:, :-1], axis=1))[-_BUSIEST_ROWS:].mean() / 2
    needed = _width(max(strokes * _STROKE_PITCH * height, _MOST_NARROWED * width))
    return cv2.resize(line, (needed, height)) if needed < width else line


def _width(natural: float) -> int:
    step = max(_STEP, 2 ** int(math.log2(max(natural, 1))) // _WIDTHS_IN_OCTAVE)
    return min(max(round(natural / step) * step, _NARROWEST), _WIDEST)


def batches(lines: Sequence[np.ndarray], on_cpu: bool = True) -> Iterator[list[int]]:
    """The positions of lines that share a run, widest first.

    On the CPU they fit its caches, and their count is a power of two, so that few shapes occur. A GPU wants them all.
    """
    widest_first = sorted(range(len(lines)), key=lambda index: -lines[index].shape[1])
    for width, group in itertools.groupby(widest_first, lambda index: lines[index].shape[1]):
        waiting = list(group)
        while waiting:
            count = max(min(len(waiting), (_COLUMNS_IN_BATCH if on_cpu else _COLUMNS_ON_DEVICE) // width), 1)
            count = 1 << (count.bit_length() - 1) if on_cpu else count
            yield waiting[:count]
            del waiting[:count]


def in_logical_order(text: str) -> str:
    """A recogniser reads from the left, so Arabic and Hebrew come out backwards, but for numbers and Latin in them."""
    if not _RIGHT_TO_LEFT.search(text):
        return text
    return re.sub(r"[A-Za-z\d]+(?:[ .,:/-][A-Za-z\d]+)*", lambda run: run[0][::-1], text[::-1])
