"""Resize pixels as OpenCV or Pillow does."""

import numpy as np
from PIL import Image

from pdrt.preprocessing.pictures import check_size

_RADII = {"linear": 1, "cubic": 2, "lanczos4": 4}
INTERPOLATIONS = ("nearest", "area", *_RADII)


def resize(pixels: np.ndarray, height: int, width: int, interpolation: str, factor: float | None = None) -> np.ndarray:
    """As OpenCV does, since Paddle's models were trained on that. Pillow's filters blur when they shrink.

    With a `factor`, samples lie 1 / factor apart, even if the size was rounded.
    """
    check_size(height, width, "The resized picture")
    if (height, width) == pixels.shape[:2]:
        return pixels
    resized = pixels
    factors = (factor, factor) if factor else (height / pixels.shape[0], width / pixels.shape[1])
    if interpolation == "area" and max(factors) > 1:
        interpolation = "area of two"  # OpenCV's rule for both axes, if either grows
    # The axis that shrinks most goes first, so that the half-done picture is no larger than either end.
    for axis, size in sorted(enumerate((height, width)), key=lambda each: factors[each[0]]):
        sources, weights = _taps(pixels.shape[axis], size, factors[axis], interpolation)
        spread = (-1, 1, 1) if axis == 0 else (1, -1, 1)
        terms = (resized.take(source, axis) * weight.reshape(spread) for source, weight in zip(sources.T, weights.T))
        resized = sum(terms, np.zeros((), np.float32))
    return np.rint(resized).clip(0, 255).astype(np.uint8) if pixels.dtype == np.uint8 else resized


def resize_with_pillow(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    check_size(height, width, "The resized picture")
    name = {"linear": "bilinear", "cubic": "bicubic", "area": "box", "lanczos4": "lanczos"}.get(interpolation)
    resample = Image.Resampling[(name or interpolation).upper()]
    planes = [Image.fromarray(plane).resize((width, height), resample) for plane in pixels.transpose(2, 0, 1)]
    return np.stack([np.asarray(plane) for plane in planes], axis=-1)


def _taps(old: int, new: int, factor: float, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the old ones that it mixes and their weights."""
    step = 1 / factor
    starts = np.arange(new)[:, None] * step
    if interpolation == "nearest":
        sources, weights = np.floor(starts), np.ones((new, 1))
    elif interpolation == "area":
        sources = np.floor(starts) + np.arange(np.ceil(step) + 1)
        weights = (np.minimum(sources + 1, starts + step) - np.maximum(sources, starts)).clip(0) * (sources < old)
    elif interpolation == "area of two":
        second = (np.arange(1, new + 1)[:, None] - (np.floor(starts) + 1) * factor).astype(np.float32).clip(0) % 1
        sources, weights = np.floor(starts) + np.arange(2), np.hstack([1 - second, second])
    else:
        radius, centres = _RADII[interpolation], starts + step / 2 - 0.5
        sources = np.floor(centres) + np.arange(1 - radius, radius + 1)
        weights = _filter(np.abs(sources - centres), interpolation)
    return sources.clip(0, old - 1).astype(np.intp), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _filter(distance: np.ndarray, interpolation: str) -> np.ndarray:
    if interpolation == "linear":
        return 1 - distance
    if interpolation == "lanczos4":
        return np.sinc(distance) * np.sinc(distance / 4)
    near, far = (1.25 * distance - 2.25) * distance**2 + 1, -0.75 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far)  # Keys' cubic with a = -0.75
