"""The YAML file that Paddle's toolkits export beside a model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from pdrt.errors import ConfigError
from pdrt.preprocessing.recipe import Normalize, Recipe
from pdrt.preprocessing.transforms import TRANSFORMS, number, paddlex_transforms, segmenter_transforms

FILE_NAMES = ("inference.yml", "inference.yaml", "infer_cfg.yml", "deploy.yaml")
MAX_BYTES = 4 << 20
MAX_TRANSFORMS = 64


def find_description(program_file: Path) -> Description | None:
    paths = (program_file.with_name(name) for name in FILE_NAMES)
    return next((Description(path) for path in paths if path.is_file()), None)


def _is_flat(values: list[Any]) -> bool:
    """With YAML's aliases, a few nested lines can stand for more text than memory holds."""
    return not any(isinstance(each, list | tuple | dict) for each in values)


class Description:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading("it"), path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
            self._document = yaml.safe_load(file) or {}
            if not isinstance(self._document, dict):
                raise ValueError("it is not a YAML mapping")

    def recipe(self) -> Recipe | None:
        """None if the file says nothing of pictures."""
        with self._reading("its list of transforms"):
            transforms = self._transforms()
        model_name = self._at("Global", "model_name")  # PaddleX loads only files that have one.
        model_name = model_name if isinstance(model_name, str) else None
        if model_name == "UVDoc":  # Its steps are in PaddleX's code, and not in the file.
            return Recipe("bgr", [Normalize([0], [1])], channels_first=True)
        is_segmenter = self._at("Deploy", "transforms") is not None
        if is_segmenter:
            known = segmenter_transforms(model_name)
        else:
            known = TRANSFORMS if model_name is None else paddlex_transforms(model_name)
        recipe = Recipe(channels_first=is_segmenter)  # The toolkits read RGB unless a DecodeImage says otherwise.
        for name, keys in transforms:
            if name == "KeepKeys" or name.endswith("Encode"):  # These are for training labels.
                continue
            with self._reading(f"its transform {name!r}"):
                if name not in known:
                    raise ValueError("pdrt does not have it")
                if not all(_is_flat(value if isinstance(value, list) else [value]) for value in keys.values()):
                    raise ValueError("a value is nested")
                known[name](recipe, **keys)
        return recipe if transforms or is_segmenter else None

    def class_labels(self) -> list[str]:
        """Of a classifier, by index."""
        return self._strings("PostProcess", "Topk", "label_list") or self._strings("PostProcess", "label_list")

    def top_count(self) -> int:
        count = int(self.number_at(5, "PostProcess", "Topk", "topk"))
        return count if count > 0 else 5

    def box_labels(self) -> list[str]:
        """Of a detector, by index."""
        return self._strings("label_list")

    def box_threshold(self) -> float:
        return self.number_at(0.5, "draw_threshold")

    def characters(self) -> list[str]:
        """Of a CTC text recogniser, without the blank that comes first and the space that may come last."""
        is_ctc = self._at("PostProcess", "name") == "CTCLabelDecode"
        return self._strings("PostProcess", "character_dict") if is_ctc else []

    def _transforms(self) -> list[tuple[str, dict[str, Any]]]:
        with_types = self._at("Preprocess") or self._at("Deploy", "transforms") or []
        listed = self._at("PreProcess", "transform_ops") or []
        if len(with_types) + len(listed) > MAX_TRANSFORMS:
            raise ValueError(f"it has more than {MAX_TRANSFORMS}")
        if not _is_flat([each["type"] for each in with_types]):
            raise ValueError("a type is not a name")
        typed = [(each["type"], {key: each[key] for key in each if key != "type"}) for each in with_types]
        return [(str(name), keys or {}) for name, keys in typed or [item for each in listed for item in each.items()]]

    def _at(self, *keys: str) -> Any:
        found = self._document
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def number_at(self, default: float, *keys: str) -> float:
        """YAML reads both `'3'` and `3e-1` as text."""
        found = self._at(*keys)
        try:
            return number(found) if _is_flat([found]) else default
        except (ValueError, ZeroDivisionError):
            return default

    def _strings(self, *keys: str) -> list[str]:
        found = self._at(*keys)
        return list(map(str, found)) if isinstance(found, list) and _is_flat(found) else []

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Any key of the file may hold any type.
            raise ConfigError(
                f"{self.path}: {part} cannot be used: {error}. Mend the file, pass the input as a .npy file, "
                "or describe the picture with --size, --channels, --mean and --std."
            ) from error
