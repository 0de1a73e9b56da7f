"""Moves convolutions and matrix products onto the bfloat16 or integer kernels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.compiler.buffers import typical
from pdrt.errors import ConfigError
from pdrt.graph import Graph, Node, Value
from pdrt.ops.narrow import to_bfloat16
from pdrt.passes.core.linear import weights_of
from pdrt.passes.core.rewriting import Rewriter, Rules
from pdrt.passes.core.simplify import merge_duplicates
from pdrt_backends.numpy.jit.kernels.depthwise import is_depthwise
from pdrt_backends.numpy.jit.kernels.winograd import best_tile_size
from pdrt_backends.numpy.native import target

_SHALLOWEST = 16
_FEWEST_PRODUCTS = 1 << 17
"""A layer below either of these would spend more on converting its input than it saves."""
_DEEPEST_INTEGER_SUM = 2**31 // (255 * 128)
_BFLOAT16_SPEED = 1.8

_FAMILIES = {
    "conv": {"conv2d", "conv3d", "depthwise_conv2d", "fused_conv2d"},
    "matmul": {"fc", "mul", "matmul", "matmul_v2", "fused_matmul"},
}
"""Paddle's fusions rename these among themselves, so naming one of a family selects it."""

Narrower = Callable[[Rewriter, Node, np.ndarray, np.ndarray], Value | None]


def narrow(graph: Graph, precision: str, paddle_ops: frozenset[str], label: str) -> bool:
    ops = [op for op, names in _FAMILIES.items() if not paddle_ops or names & paddle_ops]
    if precision == "bfloat16":
        changed = _sweep(graph, ops, _in_bfloat16)
    else:
        weights = {op: sum(_products(node) for node in graph.walk() if node.op == op) for op in _FAMILIES}
        calibrated = any(node.op in _FAMILIES and _quantised(node.operands[0]) for node in graph.walk())
        if not calibrated and "conv" in ops and weights["conv"] > weights["matmul"]:
            raise ConfigError(
                f"{label} is a convolutional model with no int8 scales. Calibrate it first with "
                "`pdrt quantize MODEL --data SAMPLES --output DIR`, and load DIR."
            )
        changed = _sweep(graph, ops, _with_own_scales if calibrated else _with_dynamic_scales)
    return merge_duplicates(graph) or changed


def _sweep(graph: Graph, ops: list[str], narrower: Narrower) -> bool:
    def rule(g: Rewriter, node: Node) -> Value | None:
        weights = weights_of(node)
        return narrower(g, node, *weights) if weights and weights[0].dtype == np.float32 and weights[0].size else None

    rules = Rules()
    rules.on(*ops)(rule)
    return rules(graph)


def _products(node: Node) -> int:
    return typical(
        math.prod(node.outputs[0].shape[:-1]) * math.prod(node.operands[1].shape[node.op == "matmul" and -2 :])
    )


def _is_worthwhile(node: Node, w: np.ndarray, per_word: int) -> bool:
    return w.shape[-2] % per_word == 0 and w.shape[-2] >= _SHALLOWEST and _products(node) >= _FEWEST_PRODUCTS


def _layer(g: Rewriter, node: Node, x: Value, w: np.ndarray, bias: Value | None = None) -> Value:
    return g.emit(f"narrow_{node.op}", x, g.constant(w, name=node.operands[1].name), bias, **node.attrs)


def _in_bfloat16(g: Rewriter, node: Node, w: np.ndarray, bias: np.ndarray) -> Value | None:
    """Winograd's products would be too inexact in bfloat16, and in float32 it is often the faster of the two."""
    if not _is_worthwhile(node, w, 2) or best_tile_size(target.host(), node, _BFLOAT16_SPEED):
        return None
    return _layer(g, node, g.to_bfloat16(node.operands[0]), to_bfloat16(np, w), g.constant(bias))


def _number(value: Value) -> Any:
    return value.constant.item() if value.constant is not None and value.constant.size == 1 else None


def _with_number(value: Value, op: str) -> tuple[Value, Any]:
    """(x, n) if `value` is `op` of x and the constant n, else (value, None)."""
    if value.producer and value.producer.op == op:
        for x, other in value.producer.operands, value.producer.operands[::-1]:
            if _number(other) is not None:
                return x, _number(other)
    return value, None


def _quantised(x: Value) -> tuple[Value, float] | None:
    """(y, step) if `x` is step * y rounded to an 8-bit integer, as a quantised model's activations are."""
    whole, step = _with_number(x, "mul")
    floored, top = _with_number(whole, "smaller")
    rounded, bottom = _with_number(floored, "larger")
    if not rounded.producer or rounded.producer.op not in ("round_even", "trunc") or None in (top, bottom):
        return None
    if (rounded.producer.op, bottom, top) == ("round_even", -128, 127):  # to_byte does all three itself
        whole = rounded.producer.operands[0]
    return (whole, 1.0 if step is None else step) if -128 <= bottom <= top <= 127 else None


def _own_grid(w: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Integers, and a step for each output, whose product is `w`. Folding batch norm in has kept it on a grid."""
    columns = w.reshape(-1, w.shape[-1])
    peaks, steps = np.abs(columns).max(0), np.ones(w.shape[-1], np.float32)
    left = np.flatnonzero(peaks)
    for top in 127, 128, *range(126, 0, -1):
        levels = columns[:, left] * (top / peaks[left].astype(np.float64))
        fits = np.abs(levels - np.rint(levels)).max(0) < 1e-3
        signs = np.where(levels.max(0) > 127.5, -1, 1)  # a negative gain turns -128 into 128
        fits &= (levels * signs).max(0) < 127.5
        steps[left[fits]] = (peaks[left] * signs / top)[fits]
        if not len(left := left[~fits]):
            return np.rint(w / steps).astype(np.int8), steps
    return None


def _along_outputs(g: Rewriter, node: Node, vector: np.ndarray) -> Value:
    return g.constant(vector.reshape((1,) * (node.outputs[0].rank - 1) + (-1,)), np.float32)


def _with_own_scales(g: Rewriter, node: Node, w: np.ndarray, bias: np.ndarray) -> Value | None:
    """Any other layer stays as the model has it, in float32."""
    source = _quantised(node.operands[0])
    fits = w.shape[-2] % 4 == 0 or (node.op == "conv" and is_depthwise(node))
    if not source or not fits or math.prod(w.shape[:-1]) > _DEEPEST_INTEGER_SUM or not (grid := _own_grid(w)):
        return None
    sums = _layer(g, node, g.to_byte(source[0]), grid[0])
    return g.add(g.mul(sums, _along_outputs(g, node, grid[1] * source[1])), _along_outputs(g, node, bias))


def _with_dynamic_scales(g: Rewriter, node: Node, w: np.ndarray, bias: np.ndarray) -> Value | None:
    """Each row of the input gets its own scale as the model runs, so no sample affects another."""
    if node.op != "matmul" or not _is_worthwhile(node, w, 4) or len(w) > _DEEPEST_INTEGER_SUM:
        return None
    x, steps = node.operands[0], np.maximum(np.abs(w).max(0), 1e-30) / np.float32(127)
    peaks = g.larger(1e-30, g.reduce(g.abs(x), kind="max", axes=(x.rank - 1,)))
    sums = _layer(g, node, g.to_byte(g.mul(x, g.div(127, peaks))), np.rint(w / steps).astype(np.int8))
    scaled = g.mul(g.mul(sums, _along_outputs(g, node, steps / 127)), peaks)
    return g.add(scaled, _along_outputs(g, node, bias))
