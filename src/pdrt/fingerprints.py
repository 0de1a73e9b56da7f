"""Tells whether code has changed, so that what it compiled is never taken for what it would compile now."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator

import xxhash

_CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd", ".dylib", ".dll", ".binpb")
_local_code: list[object] = []


def note_added(function: object) -> None:
    """A pass or lowering has joined one of pdrt's tables. One from outside may depend on anything in its program."""
    if not str(getattr(function, "__module__", "")).startswith("pdrt."):
        _local_code.append(function)


def note_removed(function: object) -> None:
    if function in _local_code:
        _local_code.remove(function)


def has_local_code() -> bool:
    return bool(_local_code)


@functools.cache
def of_package(name: str) -> str | None:
    """Of an imported top-level package or module. None if its code cannot be found."""
    module = sys.modules.get(name)
    checksum = xxhash.xxh3_128(str(getattr(module, "__version__", "")).encode())
    try:
        files = [file for place in _places(module) for file in _code_files(place)]
        for path, relative in files:
            with open(path, "rb", buffering=0) as file:
                checksum.update(os.fsencode(relative))
                while chunk := file.read(1 << 20):
                    checksum.update(chunk)
    except OSError:
        return None
    return checksum.hexdigest() if files else None


def _places(module: object) -> list[str]:
    """The folders or files that hold its code."""
    loader, file = getattr(module, "__loader__", None), getattr(module, "__file__", None)
    if archive := getattr(loader, "archive", None):
        return [archive]
    if file and os.path.isfile(file):
        return list(getattr(module, "__path__", [file]))
    # PyInstaller keeps modules inside the executable. Other freezers say nothing of where they do.
    return [sys.executable] if file and hasattr(sys, "_MEIPASS") else []


def _code_files(path: str, relative: str = "") -> Iterator[tuple[str, str]]:
    if not os.path.isdir(path):
        yield path, relative
        return
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if entry.name.endswith(_CODE_SUFFIXES):
            yield entry.path, f"{relative}/{entry.name}"
        elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _code_files(entry.path, f"{relative}/{entry.name}")
