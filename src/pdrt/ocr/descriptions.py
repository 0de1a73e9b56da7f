"""What the files beside an OCR model say of it, and PaddleOCR's defaults where there are none."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from pdrt import Pixels, __version__, cache
from pdrt.errors import ConfigError
from pdrt.files.locate import StrPath, find_program, open_model_file
from pdrt.preprocessing.description import FILE_NAMES, MAX_BYTES, Description, find_description
from pdrt.preprocessing.recipe import Normalize

IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_KEYS_FILES = "*keys*.txt", "*dict*.txt"


class Thresholds(NamedTuple):
    """Of a detector, under PaddleOCR's names."""

    thresh: float = 0.3
    box_thresh: float = 0.6
    unclip_ratio: float = 1.5


def of_detector(model: StrPath) -> tuple[Pixels, Thresholds]:
    description = find_description(find_program(model))
    recipe = description and description.recipe()
    normalize = next((step for step in (recipe.steps if recipe else ()) if isinstance(step, Normalize)), IMAGENET)
    defaults = Thresholds._field_defaults.items()
    found = [description.number_at(default, "PostProcess", name) for name, default in defaults] if description else []
    return Pixels(normalize.mean, normalize.std, normalize.scale), Thresholds(*found)


def characters_of(model: StrPath, keys: StrPath | None) -> list[str]:
    """A recogniser's classes, but for the blank that comes first and the space that may come last."""
    if keys is not None:
        return _read_keys(Path(keys))
    program = find_program(model)
    described = next((path for name in FILE_NAMES if (path := program.with_name(name)).is_file()), None)
    if characters := described and _described_characters(described):
        return characters
    files = {path for pattern in _KEYS_FILES for path in program.parent.glob(pattern)}
    if len(files) != 1:
        raise ConfigError(
            f"{model} has no inference.yml that lists a recogniser's characters, and no one keys file beside it. "
            "Check that it is the recogniser, and name its dictionary with --keys, or keys=."
        )
    return _read_keys(files.pop())


def _described_characters(path: Path) -> list[str]:
    """They are cached, since parsing that much YAML takes longer than reading a page."""
    with open_model_file(path) as file:
        key = f"{__version__} {hashlib.sha256(file.read(MAX_BYTES + 1)).hexdigest()}"
    if (known := cache.load("dictionaries", key)) is not None:
        return list(json.loads(known.tobytes()))
    characters = Description(path).characters()
    cache.store("dictionaries", key, [json.dumps(characters).encode()])
    return characters


def _read_keys(path: Path) -> list[str]:
    try:
        # Not `splitlines`, since some of its separators are characters in a dictionary.
        return path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path} cannot be read as a keys file: {error}. Save one in UTF-8, a line each.") from error
