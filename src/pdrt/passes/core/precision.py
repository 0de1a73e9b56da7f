"""Moves layers onto int16, bfloat16 or int8 kernels, where the backend says that they exist and pay."""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdrt.errors import ConfigError
from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import typical
from pdrt.ops.layers import LOW_PRECISION_LAYERS, Layer
from pdrt.ops.low_precision import to_bfloat16
from pdrt.ops.quantization import as_levels
from pdrt.passes.core.finite import finite_values
from pdrt.passes.core.linear import NOT_CONSTANT, Parameters, parameters_of
from pdrt.passes.core.rewriting import Rewriter, Rewritten, Rules, Skip
from pdrt.passes.core.simplify import merge_duplicates

Cost = Callable[[Layer, str], float]
"""As `Backend.cost`."""

_Convert = Callable[[Rewriter, Layer, Parameters], Rewritten]
_NO_GAIN = Skip("it would be no faster")


def is_chosen(node: Node, paddle_ops: frozenset[str]) -> bool:
    """Whether `Options.low_precision_ops` lets a node run in low precision."""
    return not paddle_ops or node.origin.paddle_op in paddle_ops


@dataclass(frozen=True)
class LowPrecision:
    precision: str
    cost: Cost
    paddle_ops: frozenset[str] = frozenset()
    only: Container[Node] | None = None

    def apply(self, graph: Graph, label: str) -> bool:
        """`label` names the model in messages."""
        uncalibrated: dict[str, _Convert] = {"int16": self._in_int16, "bfloat16": self._in_bfloat16}
        convert = uncalibrated.get(self.precision) or self._int8_method(graph, label)

        def lower_precision(g: Rewriter, node: Node) -> Rewritten:
            if not is_chosen(node, self.paddle_ops):
                return Skip("its Paddle op was not among those named")
            if self.only is not None and node not in self.only:
                return Skip("it might not compute the same")
            parameters = parameters_of(layer := Layer(node))
            if self.precision == "int16" and layer.weights.constant is None and layer.x.dtype == np.float32:
                node.tolerates_int16 = self._pays(layer)
                return None if node.tolerates_int16 else _NO_GAIN
            if not parameters or parameters.w.dtype != np.float32:
                return NOT_CONSTANT
            if not parameters.w.size or self.cost(layer, self.precision) == math.inf:
                return Skip(f"the backend has no {self.precision} kernel for it")
            return convert(g, layer, parameters)

        rules = Rules()
        rules.on(*LOW_PRECISION_LAYERS)(lower_precision)
        changed = rules(graph)
        return merge_duplicates(graph) or changed

    def _int8_method(self, graph: Graph, label: str) -> _Convert:
        layers = [Layer(node) for node in graph.walk() if node.op in LOW_PRECISION_LAYERS]
        if any(_quantized(layer.x) for layer in layers):
            return _with_stated_scales
        convolutions = [layer for layer in layers if layer.kind == "conv" and is_chosen(layer.node, self.paddle_ops)]
        if 2 * _products(convolutions) > _products(layers):
            raise ConfigError(
                f"{label} is a convolutional model with no int8 scales. Calibrate it first with "
                "`pdrt quantize MODEL --data SAMPLES --output DIR`, and load DIR."
            )
        return self._with_dynamic_scales

    def _pays(self, layer: Layer) -> bool:
        return self.cost(layer, self.precision) < self.cost(layer, "float32")

    def _in_int16(self, g: Rewriter, layer: Layer, parameters: Parameters) -> Skip | None:
        """The scales belong to the rows that the kernel multiplies, which for Winograd are not the layer's own."""
        if not self._pays(layer):
            return _NO_GAIN
        if not np.isfinite(parameters.w).all():
            return Skip("a weight is not finite")
        layer.node.tolerates_int16 = True
        return None

    def _in_bfloat16(self, g: Rewriter, layer: Layer, parameters: Parameters) -> Rewritten:
        """Winograd's convolution is too inexact in bfloat16, but in int16 it is closer than bfloat16's plain sum."""
        has_window = math.prod(layer.window) != 1 and layer.node.tolerates_fast_sums
        if has_window and self.cost(layer, "int16") < self.cost(layer, "bfloat16"):
            return replace(self, precision="int16")._in_int16(g, layer, parameters)
        if not self._pays(layer):
            return _NO_GAIN
        return _sums(g, layer, g.to_bfloat16(layer.x), to_bfloat16(np, parameters.w), g.constant(parameters.bias))

    def _with_dynamic_scales(self, g: Rewriter, layer: Layer, parameters: Parameters) -> Value | Skip:
        """Each row of the input gets its own scale as the model runs, so no sample affects another."""
        if layer.kind != "matmul":
            return Skip("a convolution needs calibrated scales")
        if not self._pays(layer):
            return _NO_GAIN
        x, (w, bias) = layer.x, parameters
        steps = np.maximum(np.abs(w).max(0), 1e-30) / np.float32(127)
        peaks = g.larger(1e-30, g.reduce(g.abs(x), kind="max", axes=(x.rank - 1,)))
        sums = _sums(g, layer, g.quantize_uint8(g.mul(x, g.div(127, peaks))), np.rint(w / steps).astype(np.int8))
        scaled = g.mul(g.mul(sums, _along_outputs(g, layer, steps / 127)), peaks)
        return g.add(scaled, _along_outputs(g, layer, bias))


def exact_in_int8(graph: Graph) -> set[Node]:
    """The layers that the model quantises, and that no NaN reaches if the inputs are finite."""
    sources = {node: _quantized(Layer(node).x) for node in graph.nodes if node.op in LOW_PRECISION_LAYERS}
    finite = finite_values(graph) if any(sources.values()) else set()
    return {node for node, source in sources.items() if source and source.quantize.outputs[0] in finite}


def _products(layers: list[Layer]) -> int:
    return sum(typical(layer.products) for layer in layers)


def _sums(g: Rewriter, layer: Layer, x: Value, w: np.ndarray, bias: Value | None = None) -> Value:
    weights = g.constant(w, name=layer.weights.name)
    return g.emit(LOW_PRECISION_LAYERS[layer.kind], x, weights, bias, **layer.node.attrs)


def _along_outputs(g: Rewriter, layer: Layer, vector: np.ndarray) -> Value:
    return g.constant(vector.reshape((1,) * (layer.result.rank - 1) + (-1,)), np.float32)


class _Quantized(NamedTuple):
    """An activation that is `quantize`, times `step`, and then rearranged by `moves`."""

    quantize: Node
    step: float
    moves: tuple[Node, ...]


def _quantized(x: Value) -> _Quantized | None:
    moves: tuple[Node, ...] = ()
    maker, step = x.producer, 1.0
    while maker and maker.op in ("transpose", "reshape"):
        moves, maker = (maker, *moves), maker.operands[0].producer
    if maker and maker.op == "dequantize":
        levels, steps = maker.operands
        if steps.constant is None or steps.constant.size != 1:
            return None
        maker, step = levels.producer, steps.constant.item()
    if maker and maker.op == "quantize" and -128 <= maker.attrs["low"] <= maker.attrs["high"] <= 127:
        return _Quantized(maker, step, moves)
    return None


def _as_uint8(g: Rewriter, source: _Quantized) -> Value:
    rounds_alike = source.quantize.attrs == {"low": -128, "high": 127, "ties_to_even": True}
    x = source.quantize.operands[0] if rounds_alike else source.quantize.outputs[0]
    for move in source.moves:
        x = g.again(move, x)
    return g.quantize_uint8(x)


def _steps_of_outputs(w: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """The step by which `levels` give `w`, for each output. Folding a batch norm in has scaled it."""
    w, levels = (each.reshape(-1, w.shape[-1]) for each in (w, levels.astype(np.float32)))
    largest = np.abs(levels).argmax(0), np.arange(w.shape[1])
    steps = w[largest] / np.where(levels[largest], levels[largest], 1)
    return steps if np.allclose(levels * steps, w, rtol=1e-5, atol=0) else None


def _with_stated_scales(g: Rewriter, layer: Layer, parameters: Parameters) -> Value | Skip:
    """The model rounds this layer's input anyway, so int8 is taken wherever a kernel exists."""
    if not (source := _quantized(layer.x)):
        return Skip("its input is not quantised to 8 bits with one constant scale")
    levels = as_levels(parameters.w) if layer.weights.levels is None else layer.weights.levels
    if levels is None or (steps := _steps_of_outputs(parameters.w, levels)) is None:
        return Skip("its weights are not quantised to 8 bits with one scale for each output")
    scaled = g.mul(_sums(g, layer, _as_uint8(g, source), levels), _along_outputs(g, layer, steps * source.step))
    return g.add(scaled, _along_outputs(g, layer, parameters.bias))
