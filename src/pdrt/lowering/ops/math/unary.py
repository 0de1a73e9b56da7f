"""Maths on one tensor, element by element."""

import math
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering import releases
from pdrt.lowering.bfloat16 import interim
from pdrt.lowering.formulas import as_float, magnitude, power, round_half_away, to_integer
from pdrt.lowering.helpers import Formula, clamp, lowers_formula, lowers_unary
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.operands import INTEGER


def _primitive(name: str) -> Formula:
    return lambda b, x: b.emit(name, x)


def _asinh(b: Builder, x: Value) -> Value:
    size = b.abs(x)
    inverse = b.div(1, size)  # in terms of 1/x, so that no square overflows
    excess = b.div(size, b.add(inverse, b.sqrt(b.add(b.mul(inverse, inverse), 1))))
    return b.copysign(b.where(b.isinf(x), size, b.log1p(b.add(size, excess))), x)


_PRIMITIVES = (
    "acos", "asin", "atan", "cos", "cosh", "erf", "exp", "expm1", "log", "log10", "log1p", "log2", "sin", "sinh",
    "sqrt", "tan", "tanh",
)  # fmt: skip
_FORMULAS: dict[str, Formula] = {
    **{name: _primitive(name) for name in _PRIMITIVES},
    "reciprocal": lambda b, x: b.div(1, x),
    "rsqrt": lambda b, x: b.div(1, b.sqrt(x)),
    "asinh": _asinh,
    "acosh": lambda b, x: b.log(b.add(x, b.mul(b.sqrt(b.sub(x, 1)), b.sqrt(b.add(x, 1))))),
    "atanh": lambda b, x: b.mul(b.sub(b.log1p(x), b.log1p(b.neg(x))), 0.5),
}
for _name, _formula in _FORMULAS.items():
    lowers_formula(_formula, _name, f"{_name}(X)")


lowers_unary(lambda b, x: magnitude(b, x), "abs", "abs(X)")
lowers_unary(lambda b, x: b.mul(x, x), "square", "square(X)")


@lowers("sign", "sign(X)")
def _sign(b: Builder, op: Op) -> Value:
    x = op.input("X")
    if x.dtype.kind == "f" and op.release < releases.SIGN_OF_NAN_IS_NAN:
        return b.where(b.isnan(x), 0, b.sign(x))
    return b.sign(x)


@lowers("floor", "floor(X)", "ceil", "ceil(X)", "trunc", "trunc(X)")
def _whole(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.emit(op.name, x) if x.dtype.kind == "f" else x


@lowers("round", "round(X)", "rint(X)")
def _round(b: Builder, op: Op) -> Value:
    x, decimals = op.input("X"), op.integer("decimals", default=0)
    if x.dtype.kind != "f" and decimals >= 0:
        return x
    rounded = b.round_even if op.release >= releases.ROUND_TIES_TO_EVEN else lambda y: round_half_away(b, y)
    if not decimals:
        return rounded(x)
    there, back = (b.mul, b.div) if decimals > 0 else (b.div, b.mul)
    unit = np.float64(10) ** abs(decimals)
    return b.cast(back(rounded(there(as_float(b, x), unit)), unit), dtype=x.dtype)


def _classify(b: Builder, x: Value, test: str) -> Value:
    return b.emit(test, x) if x.dtype.kind in "fc" else b.full(x.shape, test == "isfinite", np.bool_)


@lowers("isfinite_v2", "isfinite(X)", "isinf_v2", "isinf(X)", "isnan_v2", "isnan(X)")
def _classify_each(b: Builder, op: Op) -> Value:
    return _classify(b, op.input("X"), op.name.removesuffix("_v2"))


@lowers("isfinite", "isinf", "isnan")
def _classify_whole(b: Builder, op: Op) -> Value:
    """One answer for the tensor: whether all is finite, or anything is infinite or NaN."""
    each = _classify(b, op.input("X"), op.name)
    whole = b.reduce(each, kind="all" if op.name == "isfinite" else "any", axes=tuple(range(each.rank)))
    return b.reshape(whole, shape=(1,))


@lowers("logit", "logit(X)")
def _logit(b: Builder, op: Op) -> Value:
    x, margin = op.input("X"), op.number("eps", default=1e-6)
    if margin:
        x = clamp(b, x, margin, 1 - margin)
    return b.log(b.div(x, b.sub(1, x)))


@lowers("pow", "pow(X)")
def _pow(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return power(b, x, b.scalar(op.scalar("FactorTensor", "factor", "y", default=1.0), x.dtype))


@lowers("scale", "scale(X, ScaleTensor)")
def _scale(b: Builder, op: Op) -> Value:
    """Factor and bias take the tensor's dtype first, so an integer tensor truncates them."""
    x = op.input("X")
    factor = interim(b, op, b.scalar(op.scalar("ScaleTensor", "scale", default=1.0), x.dtype))
    bias = interim(b, op, b.scalar(op.scalar("bias", default=0.0), x.dtype))
    steps = [(b.mul, factor, 1), (b.add, bias, 0)]
    for step, operand, neutral in steps if op.flag("bias_after_scale", default=True) else reversed(steps):
        if operand.constant is None or operand.constant.item() != neutral:
            x = interim(b, op, step(x, operand))
    return x


@lowers("increment", "increment(X)")
def _increment(b: Builder, op: Op) -> Value:
    return b.add(op.input("X"), op.number("step", "value", default=1.0))


def _bound(b: Builder, limit: Any, dtype: np.dtype[Any]) -> Value:
    """Exports spell "no bound" as a float that an integer tensor may not hold."""
    narrows = dtype.kind in INTEGER and not isinstance(limit, Value)
    return b.scalar(to_integer(limit.real, dtype) if narrows else limit, dtype)


@lowers("clip", "clip(X, Min, Max)")
def _clip(b: Builder, op: Op) -> Value:
    x = op.input("X")
    low = _bound(b, op.scalar("Min", "min", default=-math.inf), x.dtype)
    high = _bound(b, op.scalar("Max", "max", default=math.inf), x.dtype)
    if x.dtype.kind != "f":
        return b.minimum(b.maximum(x, low), high)
    return clamp(b, x, low, high)


@lowers("cast", "cast(X)")
def _cast(b: Builder, op: Op) -> Value:
    x, dtype = op.input("X"), op.dtype("out_dtype", "dtype")
    if dtype is None:
        raise InputError("it names no dtype to cast to")
    if dtype == np.float16 and x.dtype.kind == "f" and x.dtype != dtype and op.release < releases.FLOAT16_CAST_ROUNDS:
        return b.truncate_to_half(b.cast(x, dtype=np.dtype(np.float32)))
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = b.complex_parts(x)[0]
    return b.cast(x, dtype=dtype)
