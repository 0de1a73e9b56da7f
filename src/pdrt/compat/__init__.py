"""A stand-in for the `paddle` package, so that programs which only run inference need no change."""

import os
import sys
from pathlib import Path

from pdrt.compat.importing import Importer, StandInModule
from pdrt.errors import StateError

__all__ = ["environment", "install"]

_FOLDER = str(Path(__file__).with_name("path"))
"""It has a module `paddle`, and the metadata of a distribution `paddlepaddle`."""


def install() -> None:
    """Make `import paddle` give the stand-in, in this process and its workers. No file is written."""
    imported = sys.modules.get("paddle")
    if imported is not None and not isinstance(imported, StandInModule):
        raise StateError("Paddle itself is imported already. Call pdrt.compat.install() before anything imports it.")
    if not any(isinstance(finder, Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, Importer())
        sys.path.insert(0, _FOLDER)


def environment() -> dict[str, str]:
    """This process's environment variables, changed so that every Python started under them gets the stand-in."""
    folders = [_FOLDER, os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
