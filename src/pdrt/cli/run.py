"""Run a model once, and summarise its outputs.

An input is a .npy file, a picture, or a .npz file whose arrays are named after the inputs (a LoD as NAME.lod0,
NAME.lod1). Files go to the inputs in order, unless written NAME=FILE. A picture with several pages gets a run for each.
"""

import argparse
import itertools
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pdrt.cli._inputs import InputReader, add_picture_arguments, lod_key
from pdrt.cli._models import add_device_arguments, add_model_argument, open_model
from pdrt.cli._summary import summarise
from pdrt.errors import ConfigError
from pdrt.model import LoDTensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    # With nargs="*", argparse would refuse files that come after an option.
    parser.add_argument("inputs", nargs="+", default=[], metavar="[NAME=]FILE").required = False
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the outputs as a .npz file")
    add_device_arguments(parser)
    add_picture_arguments(parser)


def run(args: argparse.Namespace) -> int:
    model = open_model(args)
    reader = InputReader(model.engine.signature.inputs, model.engine.files[0], args)
    feeds = reader.read_runs(args.inputs)
    first_two = list(itertools.islice(feeds, 2))
    sources = [*reader.files_read, *model.engine.files]
    if args.output and os.path.exists(args.output) and any(map(args.output.samefile, sources)):
        raise ConfigError(f"{args.output} is one of this run's own files. Choose another --output.")
    try:
        description = reader.description
    except ConfigError as error:  # The inputs did not need it, so only the labels are lost.
        description = None
        print(f"No labels are shown. {error}")
    kept = {}
    for page, feed in enumerate(itertools.chain(first_two, feeds), 1):
        if len(first_two) > 1:
            print(f"Page {page}")
        for name, result in model.run(feed).items():
            output = result if isinstance(result, LoDTensor) else LoDTensor(result, [])
            print(*summarise(name, *output, description), sep="\n")
            if args.output:
                kept[name if page == 1 else f"{name}.page{page}"] = output
    if args.output:
        _save(kept, args.output)
        print(f"Wrote {args.output}")
    return 0


def _save(outputs: dict[str, LoDTensor], path: Path) -> None:
    """Not with numpy.savez, whose own parameters take the place of outputs that have their names."""
    arrays: dict[str, Any] = {name: output.data for name, output in outputs.items()}
    arrays |= {lod_key(name, level): each for name, (_, lod) in outputs.items() for level, each in enumerate(lod)}
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    except OSError as error:
        raise ConfigError(f"The outputs cannot be written to {path}: {error.strerror}.") from error
