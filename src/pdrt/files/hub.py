"""Fetches `hf://OWNER/NAME` from the Hugging Face Hub, once."""

import logging
import os
import re
from pathlib import Path

from pdrt import cache
from pdrt.errors import ModelFormatError, UnsupportedError

_NAME = re.compile(r"hf:[/\\]+([\w.-]+)[/\\]([\w.-]+)(?:@([\w.-]+))?((?:[/\\][^/\\]+)*)[/\\]?")
"""A Path has made one slash of the two, and on Windows turned them."""
_NOT_FOR_PADDLE = ["*.onnx", "*.safetensors", "*.bin", "*.pdparams", "*.pdopt", "*.md", "*.png", "*.jpg"]

_log = logging.getLogger("pdrt.hub")


def is_on_hub(path: str) -> bool:
    return path.startswith(("hf:/", "hf:\\"))


def fetched(name: str) -> Path:
    """Where its files are, in huggingface_hub's own cache."""
    if not (match := _NAME.fullmatch(name)):
        raise ModelFormatError(f"{name!r} is not a model's name on the hub. Write hf://OWNER/NAME[@REVISION][/PATH].")
    repository, revision = f"{match[1]}/{match[2]}", match[3]
    # Only a download that finished is noted, so a later start needs neither the hub nor its client.
    key = repr((repository, revision, *map(os.environ.get, ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE"))))
    noted = cache.load("hub", key)
    if noted is None or not os.path.isdir(folder := os.fsdecode(noted.tobytes())):
        folder = _download(repository, revision)
        cache.store("hub", key, [os.fsencode(folder)])
    return Path(folder + match[4])


def _download(repository: str, revision: str | None) -> str:
    try:
        from huggingface_hub import constants, snapshot_download
    except ImportError as error:
        raise UnsupportedError(
            f"hf://{repository} needs huggingface_hub. Install pdrt with its extra `hub`."
        ) from error
    _log.info("Fetching hf://%s into %s", repository, constants.HF_HUB_CACHE)
    try:
        folder = snapshot_download(repository, revision=revision, ignore_patterns=_NOT_FOR_PADDLE)
    except Exception as error:  # Its errors and its HTTP library's share no base.
        raise ModelFormatError(
            f"hf://{repository} cannot be fetched: {' '.join(str(error).split())} "
            "Check the name and the network, set HF_ENDPOINT to a mirror, or download it and pass the folder."
        ) from error
    return os.path.abspath(str(folder))
