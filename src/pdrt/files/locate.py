"""Find a model's files from a folder, a prefix, a program file, a tar or a name on the hub."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, NamedTuple

from pdrt.errors import ArgumentTypeError, ModelFormatError
from pdrt.files import hub, limits, sniff

StrPath = str | os.PathLike[str]

_PROGRAM_SUFFIXES = (".json", ".pdmodel")
"""In order of preference, where one export was saved in both formats."""
_PROGRAM_NAMES = ("__model__", "model")
_PROGRAM_KINDS = (sniff.PIR, sniff.PROGRAM_DESC)


class ModelPath(NamedTuple):
    """A model as a user names it: a folder, prefix or program file, and the parameter file if it is elsewhere."""

    path: StrPath
    params: StrPath | None = None


def as_path(path: StrPath) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"A model path must be a str or a Path, not {type(path).__name__}.")
    return Path(os.fsdecode(path))


@contextmanager
def open_model_file(path: Path) -> Iterator[BinaryIO]:
    """Open a regular file (a pipe would block for ever), and report any failure to read it as ours."""
    if not os.path.exists(path):
        raise ModelFormatError(f"{path} does not exist.")
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ModelFormatError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise ModelFormatError(f"{path} cannot be read: {error.strerror}.") from error


def find_program(path: StrPath) -> Path:
    """The program file that `path` stands for."""
    given = as_path(path)
    if hub.is_on_hub(str(given)):
        given = hub.fetched(str(given))
    if os.path.isfile(given):
        if _kind_of(given) not in (sniff.TAR, sniff.GZIP):
            return given
        from pdrt.files.archives import unpacked

        given = unpacked(given)
    for suffix in _PROGRAM_SUFFIXES:
        if os.path.isfile(prefixed := f"{given}{suffix}") and not _is_other_json(Path(prefixed)):
            return Path(prefixed)
    if os.path.isdir(given) and os.fspath(path):
        return _program_in(given, may_descend=True)
    if os.path.exists(given) and os.fspath(path):
        raise ModelFormatError(f"{given} is not a regular file or a folder.")
    raise ModelFormatError(
        f"{os.fspath(path)!r} does not exist. Pass a model's folder, its program file "
        "(.pdmodel, .json or __model__), or that file's path without the suffix."
    )


def read_program_file(path: Path) -> bytes:
    with open_model_file(path) as file:
        check_program(file.read(sniff.HEAD_BYTES), os.fstat(file.fileno()).st_size, str(path))
        file.seek(0)
        return file.read()


def check_program(head: bytes, size: int, label: str) -> None:
    kind = sniff.sniff(head)
    if kind not in _PROGRAM_KINDS:
        raise ModelFormatError(sniff.describe(label, kind))
    limits.check_limit(label, "the program's size in bytes", size, limits.PROGRAM_BYTES)


def find_weights(program: Path, params: StrPath | None, names: Collection[str]) -> dict[Path, list[str]]:
    """The files that hold the weights `names`, each with its share of them."""
    candidates = [as_path(params)] if params else _params_candidates(program)
    # In a folder with a file for each weight, one of those may be named like a combined file.
    if combined := next((f for f in candidates if os.path.isfile(f) and (params or f.name not in names)), None):
        return {combined: list(names)}
    separate = {} if params else _weight_files(program, names)
    if names and not any(map(os.path.exists, separate.values())):
        raise ModelFormatError(
            f"{program} has {len(names)} weights, but their file {candidates[0]} "
            f"{'is not a regular file' if os.path.exists(candidates[0]) else 'does not exist'}. "
            "Copy it from the same export as the program, or name it if it is elsewhere."
        )
    if len(set(separate.values())) < len(separate):
        raise ModelFormatError(f"{program}: two of its weights have the same file. Export the model again.")
    return {file: [name] for name, file in separate.items()}


def new_digest(program: bytes) -> "hashlib._Hash":
    """Update it with each weight file in turn, and it tells one model from any other."""
    return hashlib.sha256(hashlib.sha256(program).digest())


def _params_candidates(program: Path) -> list[Path]:
    """Where exporters put the combined parameter file of `program`, the most usual first."""
    names = [f"{program.stem}.pdiparams"]
    if program.suffix not in _PROGRAM_SUFFIXES or program.stem in _PROGRAM_NAMES:
        names += ["__params__", "params", f"{program.stem}.params"]
        names.insert(0 if program.name in _PROGRAM_NAMES else len(names), program.name.replace("model", "params"))
    return [program.with_name(name) for name in dict.fromkeys(names) if name != program.name]


def _weight_files(program: Path, names: Iterable[str]) -> dict[str, Path]:
    """The files of the layout that has one for each weight. A name cannot lead out of the folder."""
    folder = program.parent
    # Download caches link every file of a model into one store, the program included.
    homes = (os.path.realpath(folder), os.path.dirname(os.path.realpath(program)))
    files = {name: folder / os.fsdecode(name.encode()) for name in names}
    for name, file in files.items():
        if not _stays_inside(name, file, homes):
            raise ModelFormatError(f"{program}: the file of weight {name!r} would be outside the model's folder.")
    return files


def _stays_inside(name: str, file: Path, homes: tuple[str, ...]) -> bool:
    as_written = PureWindowsPath(name)  # Windows rules know both separators, and drives.
    if "\0" in name or as_written.anchor or ".." in as_written.parts:
        return False
    if len(as_written.parts) == 1 and "/" not in name and not os.path.islink(file):
        return True
    return any(Path(os.path.realpath(file)).is_relative_to(home) for home in homes)


def _kind_of(path: Path) -> sniff.FileKind:
    with open_model_file(path) as file:
        return sniff.sniff(file.read(sniff.HEAD_BYTES))


def _is_other_json(path: Path) -> bool:
    """Folders hold JSON of all sorts: a tokenizer, a config. One beside its own .pdiparams is meant as a program."""
    if path.suffix != ".json":
        return False
    kind = _kind_of(path)
    return kind is sniff.JSON or (kind is not sniff.PIR and not os.path.isfile(path.with_suffix(".pdiparams")))


def _program_in(folder: Path, may_descend: bool) -> Path:
    try:
        # Archives made on macOS carry a "._name" twin of each file, and a __MACOSX folder.
        entries = sorted(e for e in folder.iterdir() if not e.name.startswith(".") and e.name != "__MACOSX")
    except OSError as error:
        raise ModelFormatError(f"{folder} cannot be read: {error.strerror}.") from error
    files = [entry for entry in entries if os.path.isfile(entry)]
    folders = [entry for entry in entries if os.path.isdir(entry)]
    programs = _programs_among(files)
    if len(programs) == 1:
        return programs[0]
    if programs:
        raise ModelFormatError(f"{folder} holds several models: {_listed(programs)}. Pass the one you mean.")
    if may_descend and len(folders) == 1:
        try:
            return _program_in(folders[0], may_descend=False)
        except ModelFormatError as error:
            if not files:
                raise
            raise ModelFormatError(f"{_no_program(folder, files, [])} {error}") from None
    raise ModelFormatError(_no_program(folder, files, folders))


def _programs_among(files: list[Path]) -> list[Path]:
    named = [file for file in files if file.suffix in _PROGRAM_SUFFIXES or file.name in _PROGRAM_NAMES]
    programs = [file for file in named if not _is_other_json(file)]
    programs = programs or [file for file in files if os.access(file, os.R_OK) and _kind_of(file) in _PROGRAM_KINDS]
    # Paddle leaves its optimised copy of a model beside the original.
    programs = [file for file in programs if file.stem != "_optimized"] or programs
    return [file for file in programs if file.suffix != ".pdmodel" or file.with_suffix(".json") not in programs]


def _no_program(folder: Path, files: list[Path], folders: list[Path]) -> str:
    message = f"{folder} holds no Paddle program (.pdmodel, .json or __model__)."
    first_of_kind = {_kind_of(file): file for file in reversed(files) if os.access(file, os.R_OK)}
    for kind, file in first_of_kind.items():
        if kind not in (sniff.UNKNOWN, sniff.JSON, sniff.EMPTY):
            message += f" {sniff.describe(file.name, kind)}"
    if folders:
        message += f" If the model is in one of its folders ({_listed(folders)}), pass that."
    return message


def _listed(paths: list[Path], most: int = 20) -> str:
    return ", ".join(path.name for path in paths[:most]) + (", ..." if len(paths) > most else "")
