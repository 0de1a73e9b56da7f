"""Optional classifiers that tell which way up a page or a line is."""

from typing import Any

import numpy as np

import pdrt
from pdrt.errors import ConfigError
from pdrt.files.locate import StrPath, find_program
from pdrt.ocr.descriptions import IMAGENET
from pdrt.preprocessing import Recipe, find_description
from pdrt.preprocessing.recipe import CropCentre, Normalize, Pad, Resize, scaled

_FOR_PAGES = Recipe("rgb", [Resize(lambda h, w: scaled(h, w, 256 / min(h, w))), CropCentre(224, 224), IMAGENET], True)
_FOR_LINES = Recipe("bgr", [Resize(lambda h, w: (48, min(48 * w // h, 192))), Normalize([0.5], [0.5])], True)
_FOR_LINES.steps.append(Pad(lambda h, w: (48, 192)))
"""These serve models with no inference.yml."""


class Orientation:
    """A page model has four classes, and a line model two."""

    def __init__(self, path: StrPath, classes: int, **options: Any) -> None:
        description = find_description(find_program(path))
        self._recipe = (description and description.recipe()) or (_FOR_PAGES if classes == 4 else _FOR_LINES)
        self._model, self._classes = pdrt.load(path, **options), classes
        if [port.shape[1:] for port in self._model.outputs] != [(classes,)]:
            raise ConfigError(
                f"{path} is no {'page' if classes == 4 else 'line'} orientation model, with {classes} classes."
            )

    def turns(self, picture: np.ndarray) -> int:
        """The quarter turns anticlockwise that make it upright."""
        pixels = picture[..., ::-1] if self._recipe.channels == "rgb" else picture
        (scores,) = self._model(self._recipe.prepare(pixels).batch).values()
        return int(scores.argmax()) * 4 // self._classes
