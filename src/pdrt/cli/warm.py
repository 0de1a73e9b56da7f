"""Compile a model into the cache, so that later processes start warm.

The cache is $PDRT_CACHE_DIR, or else the user's cache folder. Give the options that the model will run with;
the number of threads does not matter.
"""

import argparse
import os

from pdrt import cache
from pdrt.cli._models import add_device_arguments, add_model_argument, open_model
from pdrt.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_device_arguments(parser)


def run(args: argparse.Namespace) -> int:
    is_cached, folder = open_model(args).engine.is_cached, cache.directory()
    if not (is_cached or (folder and folder.is_dir() and os.access(folder, os.W_OK))):
        raise ConfigError(f"Nothing could be written to {folder}. Set PDRT_CACHE_DIR to a writable folder.")
    print(f"The compiled model is in {folder}." if is_cached else f"The kernels are in {folder}, but not the model.")
    return 0
