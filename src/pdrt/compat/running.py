"""`paddle.jit.load` and `paddle.utils.run_check`, which run exported models without naming a predictor."""

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import pdrt
from pdrt import inference
from pdrt.errors import InternalError
from pdrt.files.locate import StrPath
from pdrt.formats import load_program
from pdrt.quantizer.samples import array_of


class LoadedModel:
    def __init__(self, path: StrPath) -> None:
        self._path, self._program = path, load_program(path)

    def program(self) -> SimpleNamespace:
        """Only the types of the ops, by which PaddleNLP tells a quantised model."""
        graph = self._program.graph
        graphs = [graph, *(region for node in graph.walk() for region in node.regions)]
        blocks = [SimpleNamespace(ops=[SimpleNamespace(type=node.op) for node in each.nodes]) for each in graphs]
        return SimpleNamespace(blocks=blocks)

    def eval(self) -> None:
        """It never trains."""

    def __call__(self, *inputs: Any) -> inference.EagerTensor | list[inference.EagerTensor]:
        given = self._model.run(dict(zip(self._model.input_names, map(np.asarray, inputs), strict=True)))
        outputs = [inference.EagerTensor(array_of(each)) for each in given.values()]
        return outputs[0] if len(outputs) == 1 else outputs

    @functools.cached_property
    def _model(self) -> pdrt.Model:
        return pdrt.load(self._path)


def run_check() -> None:
    """Compiles and runs a program that squares a matrix."""
    model = pdrt.load(Path(__file__).with_name("square.json"))
    (square,) = model.run({"x": np.array([[1, 2], [3, 4]], np.float32)}).values()
    if not np.array_equal(square, [[7, 10], [15, 22]]):
        raise InternalError(f"The square of [[1, 2], [3, 4]] came out as {square}. This is a fault in pdrt. Report it.")
    print(f"pdrt {pdrt.__version__} works on the CPU, and stands in for PaddlePaddle {inference.PADDLE_VERSION}.")
