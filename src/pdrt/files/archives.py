"""Opens a tar of a model's files, as PaddleOCR ships them."""

import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from pdrt.errors import ModelFormatError
from pdrt.files import limits

_unpacked: dict[tuple[object, ...], tempfile.TemporaryDirectory[str]] = {}
"""They last until the process ends, since a caller may go on to read the files beside the program."""


def unpacked(archive: Path) -> Path:
    """A private folder with the archive's name and its regular files."""
    status = archive.stat()
    key = archive.name, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if key not in _unpacked or not os.path.isdir(_unpacked[key].name):
        try:
            home = tempfile.TemporaryDirectory(prefix="pdrt-")
            _unpack(archive, Path(home.name, archive.name), status.st_size)
        except (tarfile.TarError, EOFError, OSError, ValueError, zlib.error) as error:
            if isinstance(error, ModelFormatError):
                raise
            raise ModelFormatError(
                f"{archive} cannot be unpacked as a tar: {error}. Download it again, or unpack it and pass the folder."
            ) from error
        _unpacked[key] = home
    return Path(_unpacked[key].name, archive.name)


def _unpack(archive: Path, folder: Path, size: int) -> None:
    folder.mkdir()
    with tarfile.open(archive) as tar:
        for member in _files(tar, str(archive), size):
            target = folder / member.name
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[arg-type]


def _files(tar: tarfile.TarFile, label: str, size: int) -> Iterator[tarfile.TarInfo]:
    total = 0
    for count, member in enumerate(tar, 1):
        total += member.size
        limits.check_limit(label, "the number of its entries", count, limits.ARCHIVE_ENTRIES)
        limits.check_limit(label, "its size when unpacked", total, limits.ARCHIVE_GROWTH * max(size, 1 << 20))
        name = PureWindowsPath(member.name)  # Windows rules know both separators, and drives.
        if name.anchor or ".." in name.parts:
            raise ModelFormatError(f"{label}: its entry {member.name!r} would lie outside the model's folder.")
        if member.isfile():
            yield member
