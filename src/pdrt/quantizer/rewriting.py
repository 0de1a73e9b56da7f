"""Writes fitted layers into a program as Paddle ops, in either dialect."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pdrt.formats import Program
from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import all_known
from pdrt.passes.program.effects import mutates
from pdrt.quantizer.calibration import Source, source_of
from pdrt.quantizer.grids import TOP, InputGrid, WeightGrid
from pdrt.quantizer.layers import PaddleLayer

_PIR_NAMES = {"elementwise_add": "add", "elementwise_sub": "subtract", "elementwise_mul": "multiply"}


class Fit(NamedTuple):
    inputs: InputGrid
    weights: WeightGrid


def with_int8_layers(program: Program, fits: Mapping[PaddleLayer, Fit], switched: bool = False) -> Program:
    """A program that shares its other nodes with `program`.

    If `switched`, each layer keeps its float32 form too, and a further input of 0 or 1 chooses between them.
    """
    writer, layers = _Writer(program), {layer.node: layer for layer in fits}
    switches = {layer: writer.value(Value(), "switch") for layer in fits if switched}
    for node in program.graph.nodes:
        if layer := layers.get(node):
            writer.layer(layer, fits[layer], switches.get(layer))
        else:
            writer.keep(node)
    graph = Graph([*program.graph.inputs, *switches.values()], writer.nodes, program.graph.outputs)
    return replace(program, graph=graph, input_names=[*program.input_names, *(v.name for v in switches.values())])


class _Writer:
    def __init__(self, program: Program) -> None:
        self.nodes: list[Node] = []
        self._is_pir = program.dialect == "pir"
        self._taken = {*program.declarations, *program.weights, *program.input_names}
        self._numbers = itertools.count()
        self._rounded: dict[Source, Value] = {}

    def keep(self, node: Node) -> None:
        self.nodes.append(node)
        if mutates(node):
            self._rounded.clear()

    def layer(self, layer: PaddleLayer, fit: Fit, switch: Value | None) -> None:
        if source_of(layer) not in self._rounded:
            self._rounded[source_of(layer)] = self._input(layer, fit.inputs)
        y = self._again(layer, self._rounded[source_of(layer)], self._weights(layer, fit.weights))
        y = self._binary("elementwise_add", y, self._by_channel(layer, fit.weights.bias, "bias"))
        if switch:
            exact = self._again(layer, layer.x, layer.w)
            change = self._binary("elementwise_mul", self._binary("elementwise_sub", y, exact), switch)
            y = self._binary("elementwise_add", exact, change)
        if activation := layer.node.attrs.get("activation_type"):  # an fc's, which must follow the bias
            self._emit(activation, {"X": y}, y)
        self.nodes[-1].outputs[0] = layer.node.outputs[0]

    def value(self, like: Value, role: str) -> Value:
        names = (f"int8_{role}_{number}" for number in self._numbers)
        name = next(name for name in names if name not in self._taken)
        return Value(name, like.dtype, like.shape, variable=name, lod_level=like.lod_level)

    def _constant(self, array: Any, role: str, dtype: Any = np.float32) -> Value:
        array = np.ascontiguousarray(array, dtype)
        return replace(self.value(Value(dtype=array.dtype, shape=array.shape), role), constant=array)

    def _by_channel(self, layer: PaddleLayer, vector: np.ndarray, role: str) -> Value:
        return self._constant(vector.reshape(-1, *[1] * (-1 - layer.channel_axis)), role)

    def _input(self, layer: PaddleLayer, grid: InputGrid) -> Value:
        x = self._binary("elementwise_mul", layer.x, self._by_channel(layer, 1 / grid.steps, "gain"))
        if grid.offsets.any():
            x = self._binary("elementwise_add", x, self._by_channel(layer, grid.offsets, "offset"))
        for name in "quantize_linear", "dequantize_linear":
            x = self._linear(name, x, np.array([TOP]), -1)
        return x

    def _weights(self, layer: PaddleLayer, grid: WeightGrid) -> Value:
        levels = (grid.levels.swapaxes(0, 1) if layer.output_axis else grid.levels).reshape(all_known(layer.w.shape))
        stored = self._constant(levels, "weight", np.int8)
        if not self._is_pir:
            return self._linear("dequantize_linear", stored, grid.peaks, layer.output_axis)
        # Paddle 3.3 fails on a PIR dequantize_linear of int8, or gives NaN.
        steps = (grid.peaks / TOP).reshape(-1, *[1] * (layer.w.rank - 1 - layer.output_axis))
        whole = self._emit("cast", {"X": stored}, layer.w, dtype="float32")
        return self._binary("elementwise_mul", whole, self._constant(steps, "scale"))

    def _again(self, layer: PaddleLayer, x: Value, w: Value) -> Value:
        node = layer.node
        inputs = [x if value is layer.x else w if value is layer.w else value for value in node.inputs]
        attrs = node.attrs | ({"activation_type": ""} if "activation_type" in node.attrs else {})
        self.nodes.append(replace(node, inputs=inputs, outputs=[self.value(node.outputs[0], "tmp")], attrs=attrs))
        return self.nodes[-1].outputs[0]

    def _binary(self, name: str, x: Value, y: Value) -> Value:
        return self._emit(name, {"X": x, "Y": y}, x, "Out", **({} if self._is_pir else {"axis": -1}))

    def _linear(self, name: str, x: Value, scale: np.ndarray, axis: int) -> Value:
        zeros = self._constant(np.zeros_like(scale), "zero_point")
        inputs = {"X": x, "Scale": self._constant(scale, "scale"), "ZeroPoint": zeros}
        attrs = {"quant_axis": axis, "bit_length": 8, "qmin": -TOP - 1, "qmax": TOP, "round_type": 0}
        y = self._emit(name, inputs, Value(shape=x.shape), "Y", **attrs, is_test=True, only_observer=False)
        if self._is_pir:  # what training would read and update
            self.nodes[-1].inputs += [None, None]
            self.nodes[-1].outputs += [self.value(Value(shape=(1,)), "tmp") for _ in range(3)]
        return y

    def _emit(self, name: str, inputs: Mapping[str, Value], like: Value, slot: str = "Out", **attrs: Any) -> Value:
        node = Node(name, list(inputs.values()), [self.value(like, "tmp")], attrs)
        if self._is_pir:
            node.op = f"pd_op.{_PIR_NAMES.get(name, name)}"
        else:
            node.input_slots, node.output_slots = list(inputs), [slot]
        self.nodes.append(node)
        return node.outputs[0]
