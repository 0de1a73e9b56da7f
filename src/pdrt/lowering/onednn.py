"""The steps that Paddle's oneDNN passes fold into the end of an op, and leave as attributes on it."""

from collections.abc import Callable
from typing import Any

from pdrt.compiled.size_functions import resolved_shape
from pdrt.graph import Value
from pdrt.lowering.helpers import clamp
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.activations import gelu, mish
from pdrt.lowering.ops.tensor.shapes import unsqueezed
from pdrt.ops.builder import Builder

_ACTIVATIONS: dict[str, Callable[[Builder, Value, float, float], Value]] = {
    "abs": lambda b, x, alpha, beta: b.abs(x),
    "clip": clamp,
    "gelu": lambda b, x, alpha, beta: gelu(b, x, approximate=False),
    "gelu_erf": lambda b, x, alpha, beta: gelu(b, x, approximate=False),
    "gelu_tanh": lambda b, x, alpha, beta: gelu(b, x, approximate=True),
    "hard_sigmoid": lambda b, x, alpha, beta: clamp(b, b.add(b.mul(x, alpha), beta), 0, 1),
    "hard_swish": lambda b, x, alpha, beta: b.mul(x, clamp(b, b.add(b.mul(x, 1 / 6), 0.5), 0, 1)),
    "leaky_relu": lambda b, x, alpha, beta: b.where(b.greater(x, 0), x, b.mul(x, alpha)),
    "mish": lambda b, x, alpha, beta: mish(b, x),
    "relu": lambda b, x, alpha, beta: b.larger(x, 0),
    "relu6": lambda b, x, alpha, beta: clamp(b, x, 0, beta or alpha or 6),  # the bound moved from alpha to beta
    "sigmoid": lambda b, x, alpha, beta: b.sigmoid(x),
    "sqrt": lambda b, x, alpha, beta: b.sqrt(x),
    "swish": lambda b, x, alpha, beta: b.mul(x, b.sigmoid(b.mul(x, alpha or 1))),
    "tanh": lambda b, x, alpha, beta: b.tanh(x),
}


def with_fused_steps(b: Builder, op: Op, results: dict[str, Any]) -> dict[str, Any]:
    slot = next((slot for slot in ("Out", "Output", "Y") if isinstance(results.get(slot), Value)), None)
    if slot is None or not any(name.startswith("fuse") for name in op.node.attrs):
        return results
    return results | {slot: _rearranged(b, op, _finished(b, op, results[slot]))}


def _finished(b: Builder, op: Op, y: Value) -> Value:
    if residual := op.optional("ResidualData"):
        y = b.add(y, residual)
    if name := op.choice("fuse_activation", of=("", *_ACTIVATIONS), default=""):
        y = _ACTIVATIONS[name](b, y, op.number("fuse_alpha", default=0.0), op.number("fuse_beta", default=0.0))
    elif op.flag("fuse_relu", "fuse_with_relu", default=False):
        y = b.larger(y, 0)
    elif op.flag("fuse_brelu", default=False):
        y = clamp(b, y, 0, op.number("fuse_brelu_threshold", default=6.0))
    scale = op.number("fused_output_scale", default=1.0)
    return y if scale == 1 else b.mul(y, scale)


def _rearranged(b: Builder, op: Op, y: Value) -> Value:
    if order := op.axes(y.rank, "fused_transpose_Out", "fused_transpose_out", default=[]):
        y = b.permute(y, order)
    if axes := op.integers("fused_unsqueeze2_axes", default=[]):
        y = unsqueezed(b, op, y, axes)
    if shape := op.integers("fused_reshape_Out", "fused_reshape_out", "fused_reshape2_shape", default=[]):
        y = b.reshape(y, shape=resolved_shape(y.shape, shape))
    return y
