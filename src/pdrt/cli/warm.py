"""Compile a model into the cache, so that later processes start warm.

The cache is $PDRT_CACHE_DIR, or else the user's cache folder. Give the options that the model will run with;
the number of threads does not matter. With --shape, and always on a GPU, the model also runs once
on made-up inputs, since a GPU's kernels are checked and timed at their first use.
"""

import argparse
import os

from pdrt import cache
from pdrt.cli._made_up import add_shape_argument, made_up_inputs
from pdrt.cli._models import add_device_arguments, add_model_argument, open_model
from pdrt.cli._text import printable
from pdrt.errors import ConfigError, InputError

_OPEN_SIZE = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_shape_argument(parser)
    add_device_arguments(parser)


def run(args: argparse.Namespace) -> int:
    model = open_model(args)
    if args.shape or not model.engine.backend.on_host:
        try:
            model.run(made_up_inputs(model, args.shape, _OPEN_SIZE))
        except InputError as error:
            if args.shape:
                raise
            print(printable(f"{error} Give a --shape that it takes, so that its first run is warm too."))
    is_cached, folder = model.engine.is_cached, cache.directory()
    if not (is_cached or (folder and folder.is_dir() and os.access(folder, os.W_OK))):
        raise ConfigError(f"Nothing could be written to {folder}. Set PDRT_CACHE_DIR to a writable folder.")
    print(f"The compiled model is in {folder}." if is_cached else f"The kernels are in {folder}, but not the model.")
    return 0
