"""A model's inputs from .npy, .npz and picture files, for the commands that run one."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pdrt.compiled.records import Port
from pdrt.errors import ConfigError, InputError
from pdrt.model import LoDTensor
from pdrt.preprocessing import Description, Recipe, count_pages, find_description, read_pages, read_picture
from pdrt.preprocessing.pictures import CHANNELS
from pdrt.preprocessing.recipe import Geometry, Normalize, Resize, Step
from pdrt.preprocessing.transforms import number

_ARRAY_MAGICS = (np.lib.format.MAGIC_PREFIX, b"PK")
_INPUT_SUFFIXES = (".npy", ".npz", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_PICTURE_OPTIONS = ("size", "channels", "mean", "std")
_Page = tuple[np.ndarray, dict[str, np.ndarray]]
"""A batch of one, and those of its Geometry that the model takes."""


def lod_key(name: str, level: int) -> str:
    """The name of a level of a tensor's LoD in a .npz file."""
    return f"{name}.lod{level}"


def add_picture_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures", "These replace what the model's inference.yml says. With no such file, the first four are needed."
    )
    group.add_argument("--size", type=_size, metavar="HxW", help="height and width, such as 224x224; or 'keep'")
    group.add_argument("--channels", type=lambda text: text.lower().replace("gray", "grey"), choices=CHANNELS)
    group.add_argument("--mean", type=numbers, metavar="M[,M,M]", help="subtracted from the scaled pixels")
    group.add_argument("--std", type=numbers, metavar="S[,S,S]", help="divides the result")
    group.add_argument("--scale", type=lambda text: numbers(text)[0], help="multiplies pixels of 0 to 255 (1/255)")
    group.add_argument("--yml", type=Path, metavar="FILE", help="the inference.yml, if it is not beside the model")


def numbers(text: str) -> list[float]:
    try:
        return [number(part) for part in text.split(",")]
    except ZeroDivisionError as error:
        raise ValueError(text) from error


def _size(text: str) -> tuple[int, ...]:
    if text == "keep":
        return ()
    if not (match := re.fullmatch(r"(\d+)(?:[x,](\d+))?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224x224, or 'keep'")
    return int(match[1]), int(match[2] or match[1])


class InputReader:
    """Reads the inputs of one model. `args` has the options of `add_picture_arguments`."""

    def __init__(self, inputs: Sequence[Port], program_file: Path, args: argparse.Namespace) -> None:
        self._declared, self._program_file, self._args = {port.name: port for port in inputs}, program_file, args
        self.files_read: list[Path] = []

    @functools.cached_property
    def description(self) -> Description | None:
        return Description(self._args.yml) if self._args.yml else find_description(self._program_file)

    def read_runs(self, arguments: Sequence[str | Path]) -> Iterator[dict[str, Any]]:
        """Inputs for `Model.run`, once for each page. An argument is NAME=FILE, or a file for the next free input."""
        feed: dict[str, Any] = {}
        pictures: dict[str, Path] = {}
        for name, path in sorted(map(self._split, arguments), key=lambda each: each[0] is None):
            self.files_read.append(path)
            loaded = _read_arrays(path)
            if isinstance(loaded, dict):
                given = self._from_archive(loaded, path, name, feed)
            elif loaded is not None:
                given = {name or self._next_input(path, feed): loaded}
            else:
                name = name or self._next_input(path, {*feed, *Geometry._fields})
                pictures[name], given = path, {name: None}
            if twice := sorted(given.keys() & feed.keys()):
                raise InputError(f"{path} gives the input {twice[0]!r}, which another file gave already.")
            feed |= given
        for pages in self._pages_in_step(pictures):
            geometry = {key: value for _, told in pages for key, value in told.items()}
            yield self._complete(geometry | feed | {name: batch for name, (batch, _) in zip(pictures, pages)})

    def _complete(self, feed: dict[str, Any]) -> dict[str, Any]:
        if missing := [name for name in self._declared if name not in feed]:
            wanted = ", ".join(f"{n!r} ({self._declared[n].dtype} {list(self._declared[n].shape)})" for n in missing)
            raise InputError(f"No file was given for {wanted}. Pass NAME=FILE for each input, or one .npz with all.")
        return {name: feed[name] for name in self._declared}

    def _split(self, argument: str | Path) -> tuple[str | None, Path]:
        name, equals, path = str(argument).partition("=")
        if not equals or os.path.exists(argument):
            return None, Path(argument)
        if name not in self._declared:
            raise InputError(f"{argument} is no file, and {name!r} is not one of the inputs {list(self._declared)}.")
        return name, Path(path)

    def _next_input(self, path: Path, taken: Any) -> str:
        for name in self._declared:
            if name not in taken:
                return name
        raise InputError(f"{path} is one file too many: the model takes the inputs {list(self._declared)}.")

    def _from_archive(self, arrays: dict[str, Any], path: Path, name: str | None, taken: Any) -> dict[str, Any]:
        if len(arrays) == 1 and (name or arrays.keys() == {"arr_0"}):
            return {name or self._next_input(path, taken): arrays.popitem()[1]}
        held, given = list(arrays), {}
        for each in filter(arrays.__contains__, [name] if name else self._declared):
            keys = itertools.takewhile(arrays.__contains__, (lod_key(each, level) for level in itertools.count()))
            lod = [np.atleast_1d(arrays.pop(key)).tolist() for key in keys]
            given[each] = LoDTensor(arrays.pop(each), lod) if lod else arrays.pop(each)
        if not given or (arrays and not name):
            raise InputError(
                f"{path} holds {held}, but the model takes the inputs {list(self._declared)}. "
                "Name each array after its input, and its LoD levels NAME.lod0, NAME.lod1."
            )
        return given

    def _pages_in_step(self, pictures: dict[str, Path]) -> Iterator[list[_Page]]:
        """A page of each picture for each run. A picture with one page serves every run."""
        streams = [self._from_picture(path, name) for name, path in pictures.items()]
        pages = [next(stream) for stream in streams]
        counts = {str(path): count_pages(path) for path in pictures.values()}
        if len({*counts.values()} - {1}) > 1:
            raise InputError(f"The pictures' page counts differ: {counts}. Give each as many pages, or one.")
        yield pages
        for _ in range(1, max(counts.values(), default=1)):
            pages = [next(stream, page) for stream, page in zip(streams, pages)]
            yield pages

    def _from_picture(self, path: Path, name: str) -> Iterator[_Page]:
        declared = self._declared[name]
        if declared.rank != 4 or declared.dtype.kind != "f":
            raise InputError(
                f"{path} is no .npy or .npz file, and the input {name!r} ({declared.dtype} {list(declared.shape)}) "
                "does not take a picture."
            )
        recipe = self._recipe(path, declared.shape)
        wanted = {key: self._declared[key].dtype for key in Geometry._fields if key in self._declared}
        for batch, geometry in map(recipe.prepare, read_pages(path, recipe.channels)):
            told = {key: getattr(geometry, key)[None].astype(dtype) for key, dtype in wanted.items()}
            yield batch.astype(declared.dtype, copy=False), told

    def _recipe(self, path: Path, shape: Sequence[Any]) -> Recipe:
        args = self._args
        if missing := [f"--{option}" for option in _PICTURE_OPTIONS if getattr(args, option) is None]:
            recipe = self.description.recipe() if self.description else None
        else:
            count = 1 if args.channels == "grey" else 3
            recipe = Recipe(channels_first=shape[1] == count or shape[3] != count)
        if recipe is None:
            read_picture(path, "grey")  # If it is no picture, that is the thing to say.
            raise ConfigError(
                f"No inference.yml says how {self._program_file} wants its pictures, and pdrt does not guess. "
                f"Pass {', '.join(missing)} as the model was trained, or the input as a .npy file."
            )
        return replace(recipe, channels=args.channels or recipe.channels, steps=_overridden(recipe.steps, args))


def _overridden(steps: list[Step], args: argparse.Namespace) -> list[Step]:
    changes = {key: getattr(args, key) for key in ("mean", "std", "scale") if getattr(args, key) is not None}
    if changes and not any(isinstance(step, Normalize) for step in steps):
        steps = [*steps, Normalize([0], [1])]
    steps = [replace(step, **changes) if isinstance(step, Normalize) else step for step in steps]
    if args.size is None:
        return steps
    resize: list[Step] = [Resize(lambda height, width: args.size)] if args.size else []
    return resize + [step for step in steps if isinstance(step, Normalize)]


def is_input_file(path: Path) -> bool:
    """Whether it is named as arrays or a picture, or holds one. A damaged sample must be reported, not passed over."""
    if path.suffix.lower() in _INPUT_SUFFIXES:
        return True
    with contextlib.suppress(InputError):
        arrays = _read_arrays(path)
        if isinstance(arrays, dict):  # NumPy gives the bytes of any other archive's members.
            return any(each.dtype.kind != "S" for each in arrays.values())
        return arrays is not None or count_pages(path) > 0
    return False


def _read_arrays(path: Path) -> np.ndarray | dict[str, np.ndarray] | None:
    """The contents of a .npy or .npz file. None for a file of another kind."""
    if not os.path.isfile(path):
        raise InputError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}.")
    try:
        with path.open("rb") as file:
            if not file.read(8).startswith(_ARRAY_MAGICS):
                return None
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {key: np.asarray(loaded[key]) for key in loaded}
    except Exception as error:  # NumPy, zipfile and zlib each raise several types for a damaged file.
        raise InputError(f"{path} cannot be read: {error}. Save numbers with numpy.save or numpy.savez.") from error
