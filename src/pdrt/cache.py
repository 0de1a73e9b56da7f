"""The on-disk cache. It is disposable: a missing, damaged or read-only cache only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import os
import stat
from collections.abc import Iterable, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pdrt.alignment import ALIGNMENT, aligned_empty

MODELS = "models"
MAX_BYTES = 256 << 20
"""For each namespace of kernels. The entries that were used longest ago go first."""
MAX_MODEL_BYTES = 4 << 30
_STORES_BETWEEN_TRIMS = 256
_LARGE = 4 << 20
"""A large entry is mapped, so that processes share it. A mapping holds a file open, so a small one is read."""
_MAY_MAP = os.name != "nt"
"""Windows cannot replace a file that is mapped, so a model's entry could never gain a variant."""
_CHUNK = 256 << 10
_stores = 0


def directory() -> Path | None:
    """None for a user who has no home."""
    if chosen := os.environ.get("PDRT_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    with contextlib.suppress(RuntimeError):
        if (found := platformdirs.user_cache_path("pdrt")).is_absolute():
            return found
    return None


def largest_entry(namespace: str) -> int:
    return _capacity(namespace) // 2


def load(namespace: str, key: str) -> np.ndarray | None:
    """The bytes that `store` was given for `key`, aligned and read-only. The key must name all that they depend on."""
    if (path := _path(namespace, key)) is None:
        return None
    try:
        with FileIO(path, opener=_open_without_waiting) as file:
            status = os.fstat(file.fileno())
            data = _read(file, status.st_size, key) if _trusted(status) else None
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def store(namespace: str, key: str, parts: Sequence[Any], replace: bool = True) -> bool:
    """Keep the buffers `parts` as one entry. Readers see all of it or none, whichever process dies when.

    Without `replace`, an entry that another process has stored meanwhile stays, so that both can map the same file.
    """
    global _stores
    import shutil
    import tempfile

    path, size = _path(namespace, key), sum(memoryview(part).nbytes for part in parts)
    if path is None or size > largest_entry(namespace):
        return False
    try:
        path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        if namespace == MODELS or _stores % _STORES_BETWEEN_TRIMS == 0:
            trim(path.parent, _capacity(namespace) - size)
        _stores += 1
        if 2 * size > shutil.disk_usage(path.parent).free:
            return False
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.writelines([_seal(key, parts), *parts])
            if replace or load(namespace, key) is None:
                os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError:
        return False
    return True


def trim(folder: Path, capacity: int) -> None:
    """What a killed writer left is never used, so it ages out like any other entry."""
    entries = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            entries.append((entry.stat(), entry.path))
    for status, path in sorted(entries, key=lambda each: -each[0].st_mtime):
        capacity -= max(status.st_size, 4096)
        if capacity < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _capacity(namespace: str) -> int:
    return MAX_MODEL_BYTES if namespace == MODELS else MAX_BYTES


def _path(namespace: str, key: str) -> Path | None:
    folder = directory()
    return folder and folder / namespace / hashlib.sha256(key.encode()).hexdigest()[:40]


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _trusted(status: os.stat_result) -> bool:
    """Entries are machine code, so only this user or root may have been able to write one."""
    private = not hasattr(os, "geteuid") or (status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022)
    return private and stat.S_ISREG(status.st_mode) and status.st_size > ALIGNMENT


def _seal(key: str, parts: Iterable[Any]) -> bytes:
    """The start of an entry: which key it is for, and a checksum."""
    checksum = xxhash.xxh3_128()
    for part in parts:
        checksum.update(part)
    return (hashlib.sha256(key.encode()).digest() + checksum.digest()).ljust(ALIGNMENT, b"\0")


def _read(file: FileIO, size: int, key: str) -> np.ndarray | None:
    seal = file.read(ALIGNMENT)
    if size < _LARGE or not _MAY_MAP:
        data = aligned_empty(size - ALIGNMENT)
        parts: Iterable[Any] = [data[: file.readinto(data.data)]]
        data.flags.writeable = False
    else:
        data = np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), np.uint8)[ALIGNMENT:]
        parts = iter(lambda: file.read(_CHUNK), b"")  # Not through the mapping, where idle parts would stay resident.
    return data if seal == _seal(key, parts) else None
