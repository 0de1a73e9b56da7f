"""Recorded cases, and the archives that hold them.

An archive is one xz stream, so that cases compress against each other. For each case it has a line of JSON, then the
program, the parameters, each run's inputs and outputs, and the refused inputs as raw bytes.
"""

import io
import json
import lzma
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdrt.errors import ConfigError

FOLDER = Path(__file__).parent / "cases"
_TEXT_FIELDS = ("name", "release", "digest", "ops", "shapes_only", "input_names", "output_names")


class Tensor(NamedTuple):
    array: np.ndarray
    lod: list[list[int]]


class Run(NamedTuple):
    """One set of inputs and what Paddle answered, both in the model's order."""

    inputs: list[Tensor]
    outputs: list[Tensor]


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """One program as one release of Paddle exported it."""

    family: str
    name: str
    release: str
    digest: str  # of the table row, so that the recorder can tell what changed
    ops: list[str]  # as spelt in the program
    shapes_only: bool  # the values are random or uninitialised
    input_names: list[str]
    output_names: list[str]
    program: bytes
    params: bytes
    runs: list[Run]
    refused: list[list[Tensor]] = field(default_factory=list)  # sets of inputs for which Paddle raises

    def __repr__(self) -> str:
        return f"{self.family}/{self.name}/{self.release}"

    def save(self, folder: Path) -> Path:
        """Write the model's files into `folder`, and return the program's path."""
        path = folder / ("model.json" if self.program.startswith(b"{") else "model.pdmodel")
        path.write_bytes(self.program)
        if self.params:
            path.with_suffix(".pdiparams").write_bytes(self.params)
        return path


def families() -> list[str]:
    """The names of the op families that have recorded cases."""
    return sorted(path.stem for path in FOLDER.glob("*.xz"))


def cases(*wanted: str) -> list[Case]:
    """The cases of the named families, or of all."""
    known = families()
    if unknown := sorted(set(wanted) - set(known)):
        raise ConfigError(f"No cases are recorded for {unknown}; the families are {known}.")
    return [case for family in wanted or known for case in read(FOLDER / f"{family}.xz")]


def read(path: Path) -> Iterator[Case]:
    stream = io.BytesIO(lzma.decompress(path.read_bytes()))

    def tensor(dtype: str, shape: list[int], lod: list[list[int]]) -> Tensor:
        data = stream.read(math.prod(shape) * np.dtype(dtype).itemsize)
        return Tensor(np.frombuffer(data, dtype).reshape(shape), lod)

    while line := stream.readline():
        header = json.loads(line)
        program, params = (stream.read(size) for size in header["sizes"])
        runs = [Run(*([tensor(*spec) for spec in side] for side in run)) for run in header["runs"]]
        refused = [[tensor(*spec) for spec in inputs] for inputs in header.get("refused", ())]
        texts = {key: header[key] for key in _TEXT_FIELDS}
        yield Case(path.stem, program=program, params=params, runs=runs, refused=refused, **texts)


def write(path: Path, recorded: Iterable[Case]) -> None:
    def specs(tensors: list[Tensor]) -> list[Any]:
        return [(array.dtype.str, array.shape, lod) for array, lod in tensors]

    parts = []
    for case in recorded:
        header: dict[str, Any] = {key: getattr(case, key) for key in _TEXT_FIELDS}
        header["sizes"] = [len(case.program), len(case.params)]
        header["runs"] = [[specs(side) for side in run] for run in case.runs]
        if case.refused:
            header["refused"] = [specs(inputs) for inputs in case.refused]
        parts += [json.dumps(header).encode(), b"\n", case.program, case.params]
        parts += [tensor.array.tobytes() for run in case.runs for side in run for tensor in side]
        parts += [tensor.array.tobytes() for inputs in case.refused for tensor in inputs]
    partial = path.with_suffix(".partial")
    partial.write_bytes(lzma.compress(b"".join(parts), preset=6 | lzma.PRESET_EXTREME))
    partial.replace(path)
