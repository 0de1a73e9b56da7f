"""Samples, and running a program on them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdrt.formats import Program
from pdrt.graph import Graph, Value
from pdrt.graph.dims import all_known
from pdrt.model import LoDTensor, Model
from pdrt.passes.program.taps import with_taps
from pdrt.plugins import Options
from pdrt.runtime import Engine, Settings

Feed = Mapping[str, Any]
"""One run's inputs, as `Model.run` takes them."""


def array_of(given: np.ndarray | LoDTensor) -> np.ndarray:
    return given.data if isinstance(given, LoDTensor) else given


def split_batch(program: Program, feed: Feed, size: int = 1) -> list[Feed]:
    """Samples joined along axis 0, as runs of `size` or of the batch that the model declares.

    Sequences, and inputs that differ in length, stay one run.
    """
    lengths = {0 if isinstance(array, LoDTensor) or not array.ndim else len(array) for array in feed.values()}
    declared = [first for value in program.graph.inputs for first in all_known(value.shape[:1]) if first > 0]
    size = max(declared, default=max(size, 1))
    if len(lengths) != 1 or (length := lengths.pop()) <= size or (declared and length % size):
        return [feed]
    return [{name: array[at : at + size] for name, array in feed.items()} for at in range(0, length, size)]


def hold_out(feeds: Sequence[Feed], every: int) -> tuple[list[Feed], list[Feed]]:
    """The samples to work on, and one in `every` to check the work on."""
    return [feed for index, feed in enumerate(feeds) if index % every != 1], list(feeds[1::every])


def open_program(program: Program, precision: str, threads: int | None) -> Model:
    return Model(Engine(program, Settings(Options(threads=threads, precision=precision))))


class Probe:
    """Runs only as much of a program as `tensors` need, and gives those."""

    def __init__(self, program: Program, tensors: Collection[Value], precision: str, threads: int | None) -> None:
        twin, self.tensors = with_taps(program, tensors)
        count, graph = len(program.output_names), twin.graph
        graph = Graph(graph.inputs, graph.nodes, graph.outputs[count:])
        self._model = open_program(
            replace(twin, graph=graph, output_names=twin.output_names[count:]), precision, threads
        )

    def __call__(self, feed: Feed) -> Sequence[np.ndarray]:
        return list(map(array_of, self._model.run(feed).values()))
