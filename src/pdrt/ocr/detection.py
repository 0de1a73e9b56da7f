"""Finds the lines of a page with a DB detector, which marks the core of each."""

import math
from typing import Any

import cv2
import numpy as np

import pdrt
from pdrt.errors import ConfigError
from pdrt.files.locate import StrPath
from pdrt.ocr.descriptions import of_detector

_MULTIPLE = 32
_SHORT_SIDE, _SHORT_SIDE_GROWTH = 736, 450
"""A first look has the first, or the geometric mean of the page's own and the second. Detectors need type of 8 pixels,
so that finds 6 points on A4 at 150 dpi and 3 at 600. A long side has no limit, so a receipt keeps its print."""
_FEWEST_PIXELS, _MOST_ENLARGED = 300_000, 2.0
_MOST_PIXELS = 16_000_000
_THINNEST_CORE, _SMALL_CORE, _EASY_CORE = 3, 5.25, 8
"""In the detector's pixels."""


class Detector:
    def __init__(self, path: StrPath, **options: Any) -> None:
        pixels, self._thresholds = of_detector(path)
        self.model = pdrt.load(path, pixels=pixels, **options)
        if [(port.rank, port.shape[1:2]) for port in self.model.outputs] not in ([(4, (1,))], [(4, (-1,))]):
            raise ConfigError(f"{path} is no text detector: it does not give one map. Is it the recogniser?")

    def boxes(self, picture: np.ndarray) -> np.ndarray:
        """[lines, 4, 2], clockwise from the top left. Where print proves small, it looks again more closely."""
        short, area = min(picture.shape[:2]), math.prod(picture.shape[:2])
        closest = min(_MOST_ENLARGED, math.sqrt(_MOST_PIXELS / area))
        scale = min(max(_SHORT_SIDE / short, math.sqrt(_SHORT_SIDE_GROWTH / short)), 1)
        scale = min(max(scale, math.sqrt(_FEWEST_PIXELS / area)), closest)
        boxes, core = self._look(picture, scale)
        closer = min(scale * _EASY_CORE / core, closest)
        return self._look(picture, closer)[0] if core < _SMALL_CORE and closer > 1.2 * scale else boxes

    def _look(self, picture: np.ndarray, scale: float) -> tuple[np.ndarray, float]:
        """The boxes, and how thick the cores of the smaller lines were."""
        size = np.array(picture.shape[1::-1])
        seen = np.maximum(np.rint(size * scale / _MULTIPLE), 1).astype(int) * _MULTIPLE
        (marks,) = self.model(resized(picture, *seen.tolist())[None]).values()
        boxes, cores = self._find(marks[0, 0])
        corners = (boxes + 0.5) * (size / marks.shape[:1:-1])
        return corners, float(np.quantile(cores, 0.1)) if cores else _THINNEST_CORE

    def _find(self, marks: np.ndarray) -> tuple[np.ndarray, list[float]]:
        threshold, least_score, growth = self._thresholds
        contours, nesting = cv2.findContours(
            (marks > threshold).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        boxes, cores = [], []
        for contour, (*_, parent) in zip(contours, nesting[0] if contours else ()):
            centre, (a, b), angle = core = cv2.minAreaRect(contour)
            if parent >= 0 or max(a, b) < _THINNEST_CORE:  # The rim of a hole has a parent.
                continue
            if max(a, b) > 4 * _THINNEST_CORE:
                cores.append(min(a, b) + 1)
            if min(a, b) >= _THINNEST_CORE and _mean_within(marks, cv2.boxPoints(core)) >= least_score:
                margins = growth * a * b / (a + b)
                boxes.append(_from_top_left(cv2.boxPoints((centre, (a + margins, b + margins), angle))))
        return np.reshape(boxes, (-1, 4, 2)), cores


def resized(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halving first averages every pixel, where a bilinear reduction alone would step over thin strokes."""
    while picture.shape[0] >= 2 * height and picture.shape[1] >= 2 * width:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, (width, height))


def _mean_within(marks: np.ndarray, corners: np.ndarray) -> float:
    points = corners.astype(np.int32)
    left, top, width, height = cv2.boundingRect(points)
    left, top, right, bottom = max(left, 0), max(top, 0), left + width, top + height
    mask = np.zeros((patch := marks[top:bottom, left:right]).shape, np.uint8)
    return cv2.mean(patch, cv2.fillPoly(mask, [points], (1,), offset=(-left, -top)))[0]


def _from_top_left(corners: np.ndarray) -> np.ndarray:
    """OpenCV's corners run clockwise. The first side becomes the one that points most nearly to the right."""
    sides = [(corners[(at + 1) % 4] - corners[at]).tolist() for at in range(4)]
    first = min(range(4), key=lambda at: abs(math.atan2(*sides[at][::-1])))
    return corners[[(first + at) % 4 for at in range(4)]]
