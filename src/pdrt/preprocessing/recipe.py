"""The steps from a decoded picture to a model's input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pdrt.errors import InputError
from pdrt.preprocessing import pictures, resizing

SizeRule = Callable[[int, int], tuple[int, int]]
"""The new height and width, from the old."""


def scaled(height: int, width: int, factor: float, whole: Callable[[float], int] = round) -> tuple[int, int]:
    return max(whole(height * factor), 1), max(whole(width * factor), 1)


@dataclass
class Resize:
    size: SizeRule
    interpolation: str = "linear"
    with_pillow: bool = False

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        resize = resizing.resize_with_pillow if self.with_pillow else resizing.resize
        return resize(pixels, *self.size(*pixels.shape[:2]), self.interpolation)


@dataclass
class Rescale:
    """Resizes both sides by one factor, which comes from the old height and width."""

    factor: Callable[[int, int], float]
    interpolation: str

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        height, width = pixels.shape[:2]
        factor = self.factor(height, width)
        return resizing.resize(pixels, *scaled(height, width, factor), self.interpolation, factor)


@dataclass
class CropCentre:
    height: int
    width: int

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        top, left = (pixels.shape[0] - self.height) // 2, (pixels.shape[1] - self.width) // 2
        if min(top, left) < 0:
            raise InputError(f"The picture is smaller than the {self.height}x{self.width} to be cropped from it.")
        return pixels[top : top + self.height, left : left + self.width]


@dataclass
class Pad:
    """Grows the picture downwards and to the right."""

    size: SizeRule
    fill: Sequence[float] = (0.0,)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        height, width, channels = pixels.shape
        size = tuple(map(max, self.size(height, width), (height, width)))
        if size == (height, width):
            return pixels
        pictures.check_size(size[0], size[1], "The padded picture")
        padded = np.full((*size, channels), _per_channel(self.fill, pixels, "fill"), np.float32)
        padded[:height, :width] = pixels
        return padded


@dataclass
class Normalize:
    mean: Sequence[float]
    std: Sequence[float]
    scale: float = 1 / 255

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        mean, std = _per_channel(self.mean, pixels, "mean"), _per_channel(self.std, pixels, "std")
        if not std.all():
            raise InputError(f"The std {list(self.std)} has a zero, which nothing can be divided by.")
        return (pixels * np.float32(self.scale) - mean) / std


Step = Resize | Rescale | CropCentre | Pad | Normalize


class Geometry(NamedTuple):
    """What a detector is told of the resizing, under PaddleDetection's names for those inputs."""

    im_shape: np.ndarray
    """The height and width before any padding."""
    scale_factor: np.ndarray
    """How much the height and the width were enlarged."""


class Prepared(NamedTuple):
    batch: np.ndarray
    """float32, with one picture."""
    geometry: Geometry


@dataclass
class Recipe:
    channels: str = "rgb"
    steps: list[Step] = field(default_factory=list)
    channels_first: bool = False

    def prepare(self, pixels: np.ndarray) -> Prepared:
        size, factors = np.array(pixels.shape[:2]), np.ones(2)
        for step in self.steps:
            old = pixels.shape[:2]
            pixels = step(pixels)
            if isinstance(step, Resize | Rescale):
                size = np.array(pixels.shape[:2])
                factors *= step.factor(*old) if isinstance(step, Rescale) else size / old
        arranged = pixels.transpose(2, 0, 1) if self.channels_first else pixels
        return Prepared(np.ascontiguousarray(arranged[None], np.float32), Geometry(size, factors))


def _per_channel(values: Sequence[float], pixels: np.ndarray, what: str) -> np.ndarray:
    if len(values) not in (1, pixels.shape[2]):
        raise InputError(f"The {what} {list(values)} does not fit a picture with {pixels.shape[2]} channels.")
    return np.array(values, np.float32)
