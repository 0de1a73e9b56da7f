"""Gives a program the inputs and outputs that its settings ask for, with two ops of pdrt's own."""

from dataclasses import replace

import numpy as np

from pdrt.compiled.records import Signature
from pdrt.errors import ConfigError
from pdrt.formats import Program
from pdrt.formats.ports import FEED_OPS
from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import all_known
from pdrt.settings import Pixels, Settings


def adapted(program: Program, settings: Settings) -> Program:
    if settings.pixels:
        program = _taking_pixels(program.copy(), settings.pixels)
    return _giving_best_classes(program) if settings.best_class else program


def signature_of(program: Program, settings: Settings) -> Signature:
    signature, own = adapted(program, settings).signature, program.signature.outputs
    return signature._replace(class_counts=tuple(port.shape[-1] for port in own if settings.best_class))


def _taking_pixels(program: Program, pixels: Pixels) -> Program:
    graph = program.graph
    images = [value for value in graph.inputs if value.rank == 4 and value.dtype.kind == "f"]
    if not images:
        raise ConfigError(f"{program.label} has no input of floats with 4 dimensions, so it cannot take pixels.")
    graph.nodes = [node for node in graph.nodes if node.op not in FEED_OPS or node.outputs[0] not in images]
    for image in images:
        batch, channels, height, width = all_known(image.shape)
        counts = {np.size(pixels.mean), np.size(pixels.std), channels} - {1, -1}
        if len(counts) > 1 or (counts and channels == 1):
            raise ConfigError(f"The input {image.name!r} is {list(image.shape)}, which {pixels} does not fit.")
        shape = batch, height, width, max(counts, default=channels)
        given = Value(image.name, np.dtype(np.uint8), shape, variable=f"{image.variable}.pixels")
        graph.inputs[graph.inputs.index(image)] = given
        attrs = {"gains": np.divide(pixels.scale, pixels.std), "shifts": -np.divide(pixels.mean, pixels.std)}
        graph.nodes.insert(0, Node("pdrt.pixels", [given], [image], attrs, input_slots=["X"], output_slots=["Out"]))
    return program


def _giving_best_classes(program: Program) -> Program:
    nodes = []
    for name, scores in zip(program.output_names, program.graph.outputs):
        if scores.dtype.kind != "f" or not scores.rank:
            raise ConfigError(f"The output {name!r} of {program.label} is not rows of scores, so it has no best class.")
        parts = (f"{name}.class", np.dtype(np.int64)), (f"{name}.score", scores.dtype)
        outputs = [Value(part, dtype, scores.shape[:-1], variable=part) for part, dtype in parts]
        nodes.append(Node("pdrt.best_class", [scores], outputs, input_slots=["X"], output_slots=["Class", "Score"]))
    outputs = [value for node in nodes for value in node.outputs]
    graph = Graph(program.graph.inputs, program.graph.nodes + nodes, outputs)
    return replace(program, graph=graph, output_names=[value.name for value in outputs])
