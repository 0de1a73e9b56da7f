"""Elementwise primitives. Activations are built from them, so a backend that prints these has them all.

Operands have one dtype (but for the condition of `where`). Each has rank 0 or the result's rank, and each of its sizes
is a literal 1 or the result's: `Builder` arranges both, so no kernel meets a broadcast that it could not foresee.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Shape
from pdrt.ops.operands import BITS, BOOL, FLOAT, INEXACT, NUMBER, REAL, REAL_NUMBER, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, accumulator, op, require_same_dtype


def broadcast_shape(*shapes: Shape) -> Shape:
    distinct = dict.fromkeys(filter(None, shapes))
    if len(distinct) == 1:
        return next(iter(distinct))
    columns = zip(*distinct)
    sizes = ([size for size in column if size != 1] or [1] for column in columns)
    return tuple(next((size for size in choices if isinstance(size, int)), choices[0]) for choices in sizes)


def arithmetic(*values: Value) -> Type:
    """The shape rule of ops whose operands and result have one dtype."""
    require_same_dtype(*values)
    return Type(values[0].dtype, broadcast_shape(*(value.shape for value in values)))


def _predicate(*values: Value) -> Type:
    return Type(np.bool_, arithmetic(*values).shape)


def _as_in_numpy(function: str) -> Callable[..., Array]:
    def unary(xp: Namespace, x: Array) -> Array:
        return getattr(xp, function)(x)

    def binary(xp: Namespace, a: Array, b: Array) -> Array:
        return getattr(xp, function)(a, b)

    kernel = unary if getattr(np, function).nin == 1 else binary
    kernel.__doc__ = f"As `numpy.{function}`."
    return kernel


_RENAMED = {
    "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative", "pow": "power", "round_even": "rint",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "bitwise_not": "invert",
}  # fmt: skip
_ARITHMETIC = (
    "add", "maximum", "minimum", "abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos",
    "tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "copysign", "bitwise_and", "bitwise_or", "bitwise_xor",
)  # fmt: skip
_PREDICATES = (
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite",
    "logical_and", "logical_or", "logical_xor", "logical_not",
)  # fmt: skip
_CLASSES = {
    NUMBER: "sub neg sign",
    REAL: "floor ceil trunc",
    INEXACT: "div pow round_even sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan",
    FLOAT: "atan2 copysign",
    BITS: "bitwise_and bitwise_or bitwise_xor bitwise_not",
}
_TAKES = {name: operands for operands, names in _CLASSES.items() for name in names.split()}

for _name in (*_RENAMED, *_ARITHMETIC, *_PREDICATES):
    _rule = _predicate if _name in _PREDICATES else arithmetic
    op(_rule, _name, (_TAKES.get(_name, TENSOR),), elementwise=True)(_as_in_numpy(_RENAMED.get(_name, _name)))


def _opposes(rest: Array, b: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (b < 0))


# CuPy's fmod is exact only for floats, and its remainder and floor_divide only for integers.
@op(arithmetic, takes=(REAL_NUMBER,), elementwise=True)
def fmod(xp: Namespace, a: Array, b: Array) -> Array:
    """As `numpy.fmod`: the remainder with the sign of `a`."""
    if a.dtype.kind == "f":
        return xp.fmod(a, b)
    rest = xp.remainder(a, b)
    return xp.where(_opposes(rest, a), rest - b, rest)


@op(arithmetic, takes=(REAL_NUMBER,), elementwise=True)
def remainder(xp: Namespace, a: Array, b: Array) -> Array:
    """As `numpy.remainder`: the remainder with the sign of `b`."""
    if a.dtype.kind != "f":
        return xp.remainder(a, b)
    rest = xp.fmod(a, b)
    return xp.copysign(xp.where(_opposes(rest, b), rest + b, rest), b)


@op(arithmetic, takes=(REAL_NUMBER,), elementwise=True)
def floor_divide(xp: Namespace, a: Array, b: Array) -> Array:
    """As `numpy.floor_divide`: the floor of the exact quotient, so 1 by 0.1 gives 9."""
    if a.dtype.kind != "f":
        return xp.floor_divide(a, b)
    wide, divisor = widened(a), widened(b)
    rest, quotient = xp.fmod(wide, divisor), wide / divisor
    whole = xp.rint((wide - rest) / divisor) - _opposes(rest, divisor)
    return xp.where(divisor == 0, quotient, xp.copysign(whole, quotient)).astype(a.dtype, copy=False)


@op(arithmetic, elementwise=True)
def larger(xp: Namespace, a: Array, b: Array) -> Array:
    """`a` if `a > b`, else `b`. So a NaN passes through `b` only, while `maximum` passes both."""
    return xp.where(a > b, a, b)


@op(arithmetic, elementwise=True)
def smaller(xp: Namespace, a: Array, b: Array) -> Array:
    """`a` if `a < b`, else `b`. So a NaN passes through `b` only, while `minimum` passes both."""
    return xp.where(a < b, a, b)


@op(arithmetic, takes=(INEXACT,), elementwise=True)
def sigmoid(xp: Namespace, x: Array) -> Array:
    """`1 / (1 + exp(-x))`."""
    return (1 / (1 + xp.exp(-x))).astype(x.dtype, copy=False)  # NumPy 1 widens rank 0 beside a Python number


@functools.cache
def erfc_coefficients(degree: int) -> tuple[float, ...]:
    """P, highest power first, such that erfc(x) is about exp(-x*x) * P(4 / (2 + x) - 1.25) for x from 0 to 6."""
    points = 0.75 * np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
    targets = [math.erfc(x) * math.exp(x * x) for x in 4 / (points + 1.25) - 2]
    return tuple(np.linalg.solve(np.vander(points), targets).tolist())


@op(arithmetic, takes=(FLOAT,), elementwise=True)
def erf(xp: Namespace, x: Array) -> Array:
    """The error function. NumPy has none; this one computes in float64, since 1 - erfc cancels near zero."""
    size = xp.minimum(xp.abs(x.astype(np.float64)), 6.0)
    t = 4 / (2 + size) - 1.25
    first, *rest = erfc_coefficients(19 if x.dtype == np.float64 else 13)
    series = functools.reduce(lambda total, coefficient: total * t + coefficient, rest, first)
    near_zero = size * (1 - size * size / 3) * (2 / math.sqrt(math.pi))
    return (xp.sign(x) * xp.where(size < 1e-3, near_zero, 1 - series * xp.exp(-size * size))).astype(x.dtype)


def _where(condition: Value, a: Value, b: Value) -> Type:
    require_same_dtype(a, b)
    return Type(a.dtype, broadcast_shape(condition.shape, a.shape, b.shape))


@op(_where, takes=(BOOL, TENSOR), elementwise=True)
def where(xp: Namespace, condition: Array, a: Array, b: Array) -> Array:
    """`a` where `condition` holds, else `b`, in their dtype."""
    return xp.where(condition, a, b)


@op(lambda x, dtype: Type(dtype, x.shape), elementwise=True)
def cast(xp: Namespace, x: Array, *, dtype: Any) -> Array:
    """As NumPy's `astype`: floats truncate toward zero, integers wrap, and all but 0 is true.

    A NaN or a float out of range gives an unspecified integer.
    """
    return x.astype(dtype)


def widened(x: Array) -> Array:
    """`x` in the dtype to compute in."""
    return x.astype(accumulator(x.dtype), copy=False)
