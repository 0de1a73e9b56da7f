"""Inputs made up from --shape and the sizes that a model declares."""

import argparse
import re
from typing import Any

import numpy as np

from pdrt.errors import ConfigError
from pdrt.model import LoDTensor, Model


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"\d+([x,]\d+)*", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1x3x640x640 or image=1x3x640x640")
    return name, tuple(map(int, re.split("[x,]", sizes)))


def add_shape_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="[NAME=]1x3x640x640",
        help="without a name, it serves every input of its rank",
    )


def made_up_inputs(model: Model, shapes: list[tuple[str, tuple[int, ...]]], open_size: int = -1) -> dict[str, Any]:
    """`open_size` serves where neither the model nor `shapes` gives a size, the batch aside."""
    declared = dict(zip(model.input_names, model.engine.signature.inputs))
    for name, shape in shapes:
        if name not in declared and (name or all(value.rank != len(shape) for value in declared.values())):
            raise ConfigError(f"--shape fits no input. They are { {key: v.shape for key, v in declared.items()} }.")
    random, feed = np.random.default_rng(0), {}
    for name, value in declared.items():
        unnamed = [shape for key, shape in shapes if not key and len(shape) == value.rank]
        default = tuple(size if size >= 0 else open_size if axis else 1 for axis, size in enumerate(value.shape))
        shape = dict(shapes).get(name, unnamed[-1] if unnamed else default)
        if min(shape, default=0) < 0:
            raise ConfigError(f"The input {name!r} is declared {list(value.shape)}. Give its size with --shape.")
        is_image = value.dtype.kind == "f" and value.rank > 2
        array = random.random(shape, np.float32).astype(value.dtype) if is_image else np.ones(shape, value.dtype)
        lod = [[0, 1]] * (value.lod_level - 1) + [[0, len(array)]] if value.lod_level else []
        feed[name] = LoDTensor(array, lod) if lod else array
    return feed
