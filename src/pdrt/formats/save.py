"""Write a program as a Paddle model, in the dialect that it was read from."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pdrt.errors import ConfigError
from pdrt.files.locate import StrPath, as_path
from pdrt.formats.legacy_writer import LegacyWriter
from pdrt.formats.naming import Record
from pdrt.formats.pir_writer import PirWriter
from pdrt.formats.program import Program
from pdrt.formats.records import write_record

_SUFFIXES = {"legacy": ".pdmodel", "pir": ".json"}
_SIDE_FILE_SUFFIXES = (".yml", ".yaml")
"""Clients read their pre- and post-processing from such files beside the program."""


def to_program_desc(program: Program) -> Any:
    """The ProgramDesc message of `program` as it stands, with feed and fetch ops restored."""
    if program.dialect != "legacy":
        raise ConfigError(f"{program.label} is a PIR program, which has no ProgramDesc. Use save_program.")
    return LegacyWriter(program).desc


def save_program(program: Program, folder: StrPath) -> Path:
    """Write `program`, its weights and its YAML side files into `folder`, and return the program file.

    A new folder appears whole or not at all. In an existing one, a reader never finds a half-written file,
    or a program beside another's weights. The model's own files are never touched.
    """
    target = as_path(folder)
    source = program.files[0] if program.files else None
    stem = source.stem if source and source.suffix in _SUFFIXES.values() and source.stem != "__model__" else "inference"
    program_file = target / f"{stem}{_SUFFIXES[program.dialect]}"
    params_file = target / f"{stem}.pdiparams"
    try:
        _check_target(program, program_file, params_file)
        data, records = serialize(program)
        with _staging_folder(target) as staging:
            with _durable(staging / program_file.name) as file:
                file.write(data)
            if records:
                with _durable(staging / params_file.name) as file:
                    write_params(file, records)
            for side_file in _side_files(source):
                if not os.path.lexists(target / side_file.name):
                    shutil.copyfile(side_file, staging / side_file.name)
            _publish(staging, program_file, params_file)
    except OSError as error:
        raise ConfigError(
            f"The model cannot be written to {target}: {error.strerror}. Choose another folder."
        ) from error
    return program_file


def serialize(program: Program) -> tuple[bytes, dict[str, Record]]:
    if program.dialect == "legacy":
        legacy = LegacyWriter(program)
        return legacy.desc.SerializeToString(), legacy.records
    pir = PirWriter(program)
    return json.dumps(pir.document, separators=(",", ":")).encode(), pir.records


def write_params(file: BinaryIO, records: dict[str, Record]) -> None:
    for name in sorted(records):
        write_record(file, *records[name])


def _check_target(program: Program, program_file: Path, params_file: Path) -> None:
    folder = program_file.parent
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. Choose a folder to write the model to.")
    sources = [*program.files, *(file.parent for file in program.files[:1])]
    for target in filter(Path.exists, (folder, program_file, params_file)):
        if any(target.samefile(source) for source in sources if source.exists()):
            raise ConfigError(f"{folder} holds the source model, which is never overwritten. Choose another folder.")
    for sibling in (program_file.with_suffix(suffix) for suffix in _SUFFIXES.values()):
        if sibling != program_file and sibling.exists():
            raise ConfigError(f"{sibling} would lose its {params_file.name}. Remove it, or choose another folder.")


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """A folder on the file system of `target`. Not from tempfile, whose folders only their owner may read."""
    staging = (target if target.is_dir() else target.parent) / f".pdrt-{os.urandom(8).hex()}"
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _side_files(source: Path | None) -> list[Path]:
    if source is None or not source.parent.is_dir():
        return []
    return [file for file in source.parent.iterdir() if file.suffix in _SIDE_FILE_SUFFIXES and file.is_file()]


def _publish(staging: Path, program_file: Path, params_file: Path) -> None:
    target = program_file.parent
    if not target.is_dir():
        staging.rename(target)
        return
    # The program goes first and comes last, so that it is never beside the wrong weights.
    program_file.unlink(missing_ok=True)
    params_file.unlink(missing_ok=True)
    for file in sorted(staging.iterdir(), key=lambda file: file.name == program_file.name):
        file.replace(target / file.name)
