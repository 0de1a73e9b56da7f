"""Activations, as short chains of elementwise primitives that fuse into whatever makes their input."""

import math

import numpy as np

from pdrt.graph import Value
from pdrt.lowering import releases
from pdrt.lowering.formulas import reciprocal
from pdrt.lowering.helpers import along, clamp, equal_parts, lowers_formula, reduced_away
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced
from pdrt.ops.reductions import SOFTMAX_FLOOR

lowers_formula(lambda b, x: b.sigmoid(x), "sigmoid", "sigmoid(X)")
lowers_formula(lambda b, x: b.mul(x, b.sigmoid(x)), "silu", "silu(X)")
lowers_formula(lambda b, x: b.div(x, b.add(b.abs(x), 1)), "softsign", "softsign(X)")
lowers_formula(lambda b, x: b.sub(x, b.tanh(x)), "tanh_shrink", "tanh_shrink(X)")
lowers_formula(lambda b, x: b.sub(b.smaller(0, x), log1p_exp_tail(b, x)), "logsigmoid", "logsigmoid(X)")


def log1p_exp_tail(b: Builder, x: Value) -> Value:
    """log(1 + exp(x)) - max(x, 0), which cannot overflow."""
    return b.log1p(b.exp(b.neg(b.abs(x))))


def _retired(op: Op, name: str, fixed: float) -> float:
    """An attribute that later releases still write but no longer read."""
    return op.number(name, default=fixed) if op.release < releases.ACTIVATION_ATTRIBUTES_ARE_IGNORED else fixed


@lowers("relu", "relu(X)")
def _relu(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.larger(0, x) if op.release < releases.RELU_OF_NAN_IS_ZERO else b.larger(x, 0)


@lowers("relu6", "relu6(X)")
def _relu6(b: Builder, op: Op) -> Value:
    return clamp(b, op.input("X"), 0, _retired(op, "threshold", 6.0))


@lowers("brelu", "hardtanh(X)")
def _hardtanh(b: Builder, op: Op) -> Value:
    return clamp(b, op.input("X"), op.number("t_min", default=0.0), op.number("t_max", default=24.0))


@lowers("leaky_relu", "leaky_relu(X)")
def _leaky_relu(b: Builder, op: Op) -> Value:
    x, slope = op.input("X"), op.number("alpha", "negative_slope", default=0.02)
    pick = b.larger if slope <= 1 or op.release < releases.LEAKY_RELU_GOES_BY_SIGN else b.smaller
    return pick(b.mul(x, slope), x)


@lowers("prelu", "prelu(X, Alpha)")
def _prelu(b: Builder, op: Op) -> Value:
    x, slope = op.input("X"), op.input("Alpha")
    mode = op.choice("mode", of=("all", "channel", "element"), default="all")
    if mode == "all":
        slope = b.reshape(slope, shape=())
    elif mode == "channel":
        channels_first = op.text("data_format", default="NCHW").startswith("NC")
        slope = along(b, slope, 1 if channels_first else x.rank - 1, x.rank)
    elif slope.rank != x.rank:
        slope = b.reshape(slope, shape=(1, *x.shape[1:]))
    return b.where(b.greater(x, 0), x, b.mul(x, slope))


@lowers("rrelu(X) -> Out, Noise")
def _rrelu(b: Builder, op: Op) -> Value:
    op.choice("is_test", of=(True,), default=True)
    x, slope = op.input("X"), (op.number("lower", default=1 / 8) + op.number("upper", default=1 / 3)) / 2
    return b.larger(b.mul(x, slope), x)


def _exponential_unit(b: Builder, x: Value, exponent: Value, alpha: float) -> Value:
    return b.where(b.greater(x, 0), x, b.mul(b.sub(b.exp(exponent), 1), alpha))


@lowers("elu", "elu(X)")
def _elu(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return _exponential_unit(b, x, x, op.number("alpha", default=1.0))


@lowers("celu", "celu(X)")
def _celu(b: Builder, op: Op) -> Value:
    x, alpha = op.input("X"), op.number("alpha", default=1.0)
    return _exponential_unit(b, x, b.mul(x, reciprocal(alpha)), alpha)


@lowers("selu", "selu(X)")
def _selu(b: Builder, op: Op) -> Value:
    x = op.input("X")
    unit = _exponential_unit(b, x, x, op.number("alpha", default=1.6732632423543772))
    return b.mul(unit, op.number("scale", default=1.0507009873554805))


@lowers("gelu", "gelu(X)")
def _gelu(b: Builder, op: Op) -> Value:
    return gelu(b, op.input("X"), op.flag("approximate", default=False))


def gelu(b: Builder, x: Value, approximate: bool) -> Value:
    if approximate:
        gain = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2u)
        return b.mul(x, b.sigmoid(b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715 * gain), gain))))
    return b.mul(x, b.add(b.mul(b.erf(b.mul(x, math.sqrt(0.5))), 0.5), 0.5))


@lowers("hard_sigmoid", "hardsigmoid(X)")
def _hard_sigmoid(b: Builder, op: Op) -> Value:
    line = b.add(b.mul(op.input("X"), op.number("slope", default=0.2)), op.number("offset", default=0.5))
    return clamp(b, line, 0, 1)


@lowers("hard_swish", "hardswish(X)")
def _hard_swish(b: Builder, op: Op) -> Value:
    x, scale = op.input("X"), np.float64(_retired(op, "scale", 6.0))  # Paddle divides by zero too
    line = b.add(b.mul(x, 1 / scale), _retired(op, "offset", 3.0) / scale)
    return b.mul(x, clamp(b, line, *sorted((0, _retired(op, "threshold", 6.0) / scale))))


@lowers("swish", "swish(X)")
def _swish(b: Builder, op: Op) -> Value:
    x, beta = op.input("X"), _retired(op, "beta", 1.0)
    return b.mul(x, b.sigmoid(x if beta == 1 else b.mul(x, beta)))


@lowers("swiglu(X, Y)")
def _swiglu(b: Builder, op: Op) -> Value:
    x, y = op.input("X", min_rank=1), op.optional("Y")
    if y is None:
        x, y = equal_parts(b, x, 2, x.rank - 1)
    return b.mul(b.mul(x, b.sigmoid(x)), y)


@lowers("hard_shrink", "hardshrink(X)")
def _hard_shrink(b: Builder, op: Op) -> Value:
    x = op.input("X")
    within = b.less_equal if op.release < releases.HARDSHRINK_KEEPS_THRESHOLD else b.less
    return b.where(within(b.abs(x), op.number("threshold", default=0.5)), 0, x)


@lowers("softshrink", "softshrink(X)")
def _softshrink(b: Builder, op: Op) -> Value:
    x, margin = op.input("X"), op.number("lambda", "threshold", default=0.5)
    return b.sub(x, clamp(b, x, -margin, margin))


@lowers("thresholded_relu", "thresholded_relu(X)")
def _thresholded_relu(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.where(b.greater(x, op.number("threshold", default=1.0)), x, op.number("value", default=0.0))


@lowers("softplus", "softplus(X)", "fused_softplus", "fused_softplus(X)")
def _softplus(b: Builder, op: Op) -> Value:
    x, beta = op.input("X"), op.number("beta", default=1.0)
    scaled = x if beta == 1 else b.mul(x, beta)
    smooth = b.add(b.larger(0, scaled), log1p_exp_tail(b, scaled))
    linear = b.greater(scaled, op.number("threshold", default=20.0))
    return b.where(linear, x, smooth if beta == 1 else b.mul(smooth, reciprocal(beta)))


@lowers("soft_relu", "soft_relu(X)")
def _soft_relu(b: Builder, op: Op) -> Value:
    limit = op.number("threshold", default=40.0)
    return b.log1p(b.exp(clamp(b, op.input("X"), -limit, limit)))


@lowers("mish", "mish(X)")
def _mish(b: Builder, op: Op) -> Value:
    return mish(b, op.input("X"), op.number("threshold", "lambda", default=20.0))


def mish(b: Builder, x: Value, threshold: float = 20.0) -> Value:
    if threshold < 10 or x.dtype != np.float32:
        return b.mul(x, b.tanh(b.where(b.greater(x, threshold), x, b.log1p(b.exp(x)))))
    # One exp: tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2), and is 1 in float32 from x = 10 on.
    e = b.exp(b.smaller(20, x))
    n = b.mul(e, b.add(e, 2))
    return b.mul(x, b.div(n, b.add(n, 2)))


@lowers("stanh", "stanh(X)")
def _stanh(b: Builder, op: Op) -> Value:
    inner = b.mul(op.input("X"), op.number("scale_a", default=0.67))
    return b.mul(b.tanh(inner), op.number("scale_b", default=1.7159))


@lowers("maxout", "maxout(X)")
def _maxout(b: Builder, op: Op) -> Value:
    x, groups = op.input("X", min_rank=1), op.integer("groups", least=1)
    axis = op.axis(x.rank, default=1)
    grouped = b.reshape(x, shape=replaced(x.shape, axis, x.shape[axis] // groups, groups))
    return reduced_away(b, grouped, "max", [axis + 1])


@lowers("softmax", "softmax(X)")
def _softmax(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.softmax(x, axis=op.axis(x.rank, default=-1)) if x.rank else b.scalar(1, x.dtype)


def log_softmax(b: Builder, x: Value, axis: int) -> Value:
    shifted = b.larger(SOFTMAX_FLOOR, b.sub(x, b.reduce(x, kind="max", axes=(axis,))))
    return b.sub(shifted, b.log(b.reduce(b.exp(shifted), kind="sum", axes=(axis,))))


@lowers("log_softmax", "log_softmax(X)")
def _log_softmax(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return log_softmax(b, x, op.axis(x.rank, default=-1)) if x.rank else b.scalar(0, x.dtype)


@lowers("dropout", "dropout(X, Seed, dropout_prob) -> Out, Mask")
def _dropout(b: Builder, op: Op) -> Value:
    """Paddle's predictor forces `is_test` on a ProgramDesc. A PIR program may ask for noise, as Tacotron does."""
    x = op.input("X")
    modes = ("downgrade_in_infer", "downscale_in_infer", "upscale_in_train")
    upscales = op.choice("dropout_implementation", "mode", of=modes, default=modes[0]) == "upscale_in_train"
    kept = b.sub(1, b.scalar(op.scalar("dropout_prob", "p", default=0.5), x.dtype))
    if not op.is_pir or op.flag("is_test", default=True):
        return x if upscales else b.mul(x, kept)
    seed = op.integer("seed", default=0) if op.flag("fix_seed", default=False) else 0
    draws = b.random(kind="uniform", shape=x.shape, dtype=x.dtype, seed=seed)
    return b.where(b.less(draws, kept), b.div(x, kept) if upscales else x, 0)
