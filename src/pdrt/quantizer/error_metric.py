"""Where and how a quantised model's error is measured.

A choice, such as an arg-max or the boxes that survive suppression, either stays or jumps. So the tensors that the first
choices are made from stand in for the outputs that follow them, and no layer after a choice is quantised.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pdrt.graph import Graph, Node, Value
from pdrt.graph.ir import reads
from pdrt.quantizer.layers import PaddleLayer

_SIZE_OPS = {"shape", "shape64", "size", "numel", "fill_constant_batch_size_like", "full_batch_size_like"}
_SELECTING = re.compile("nms|proposals|masked_select")


def find_judged(graph: Graph, layers: Sequence[PaddleLayer]) -> tuple[list[PaddleLayer], list[Value]]:
    """The layers whose effect can be measured, and the tensors to measure it on."""
    used = {*graph.outputs, *(value for node in graph.nodes for value in reads(node))}
    layer_nodes = {layer.node for layer in layers}
    inexact: set[Value] = set()
    chosen: set[Value] = set()
    judged = list(graph.outputs)
    for node in graph.nodes:
        read = reads(node)
        if chosen.intersection(read):
            chosen.update(node.outputs)
            judged += read
        elif inexact.intersection(read) and node.paddle_op in _SIZE_OPS:
            continue
        elif inexact.intersection(read) and _chooses(node, used):
            chosen.update(node.outputs)
            judged += read
        elif inexact.intersection(read) or node in layer_nodes:
            inexact.update(node.outputs)
    tensors = [tensor for value in judged if value in inexact for tensor in _tensors(value) if tensor in inexact]
    return [layer for layer in layers if layer.node.outputs[0] in inexact], list(dict.fromkeys(tensors))


def _chooses(node: Node, used: set[Value]) -> bool:
    results = (value for value in node.outputs if value in used)
    is_discrete = any(
        value.kind == "array" or (value.kind == "tensor" and value.dtype.kind != "f") for value in results
    )
    return is_discrete or bool(node.regions or _SELECTING.search(node.op))


def _tensors(value: Value) -> list[Value]:
    if value.kind == "tuple" and value.producer:
        return [tensor for operand in value.producer.operands for tensor in _tensors(operand)]
    return [value] if value.kind == "tensor" else []


def relative_error(runs: Iterable[tuple[Sequence[np.ndarray], Sequence[np.ndarray]]]) -> float:
    """For the worst tensor, the mean length of its error over its own mean length. A run is (got, wanted).

    Squaring across the samples too would let the one that sits on a near tie decide.
    """
    errors, lengths = np.sum([list(map(_lengths, got, wanted)) for got, wanted in runs], axis=0).T
    return float((errors / np.maximum(lengths, np.finfo(np.float32).tiny)).max())


def _lengths(got: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
    if got.shape != wanted.shape:
        return np.inf, 0
    if not (finite := np.isfinite(wanted)).all():  # such as scores that a mask has set to minus infinity
        got, wanted = got[finite], wanted[finite]
    error, length = (np.sqrt(np.square(each, dtype=np.float64).sum()) for each in (got - wanted, wanted))
    return np.inf if np.isnan(error) else error, length
