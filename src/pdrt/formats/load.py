"""Load a model of any era, from files or from memory."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pdrt.compiled.records import Source
from pdrt.errors import ArgumentTypeError, ModelFormatError, OutOfMemoryError
from pdrt.files import sniff
from pdrt.files.locate import (
    StrPath,
    check_program,
    find_program,
    find_weights,
    new_digest,
    open_model_file,
    read_program_file,
)
from pdrt.formats.legacy_reader import parse_program_desc, read_legacy
from pdrt.formats.pir_reader import read_pir
from pdrt.formats.program import Program
from pdrt.formats.records import read_weights, set_weight

MEMORY_LABEL = "<memory>"


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise OutOfMemoryError("There is not enough memory to load the model. Free some, or raise the cap.") from None


@_within_memory()
def load_program(path: StrPath, params: StrPath | None = None) -> Program:
    """Read the model at `path`: a folder, a prefix or a program file.

    `params` names the combined parameter file; by default it is looked for beside the program.
    A model without parameters needs none, and then `params` need not exist.
    """
    program_file = find_program(path)
    program = parse_program(read_program_file(program_file), str(program_file))
    program.files.append(program_file)
    digest = new_digest(program.data)
    for file, names in find_weights(program_file, params, sorted(program.weights)).items():
        with open_model_file(file) as stream:
            read_weights(stream, str(file), {name: program.weights[name] for name in names}, digest.update)
        program.files.append(file)
    program.digest = digest.hexdigest()
    return program


@_within_memory()
def load_program_from_memory(program: bytes, params: bytes) -> Program:
    """Read a model from the contents of its program file and its combined parameter file."""
    for buffer in (program, params):
        if not isinstance(buffer, bytes | bytearray | memoryview):
            raise ArgumentTypeError(f"A model in memory must be bytes, not {type(buffer).__name__}.")
    check_program(bytes(program[: sniff.HEAD_BYTES]), len(program), MEMORY_LABEL)
    loaded = parse_program(bytes(program), MEMORY_LABEL)
    read_weights(io.BytesIO(params), f"{MEMORY_LABEL} (parameters)", loaded.weights)
    return loaded


def program_of_source(source: Source, label: str, files: list[Path]) -> Program:
    program = parse_program(source.program.tobytes(), label)
    program.files = list(files)
    for name, weight in program.weights.items():
        set_weight(weight, source.weights[name])
    return program


def load_program_desc(path: StrPath) -> Any:
    """The ProgramDesc message of the Paddle 1.x or 2.x model at `path`. Its weights are not read."""
    file = find_program(path)
    data = read_program_file(file)
    if sniff.sniff(data) is sniff.PIR:
        raise ModelFormatError(f"{file} is a PIR program, which has no ProgramDesc. Use load_program.")
    return parse_program_desc(data, str(file))


def parse_program(data: bytes, label: str) -> Program:
    """Its weights have no constants yet."""
    is_pir = sniff.sniff(data) is sniff.PIR
    program = read_pir(data, label) if is_pir else read_legacy(parse_program_desc(data, label), label)
    program.data = data
    written = {value.variable for node in program.graph.walk() for value in node.outputs}
    for weight in program.weights.values():
        if weight.variable in written:  # It is declared as a run leaves it, which may be larger.
            weight.shape = (-1,) * weight.rank
    return program
