"""Ops that combine the elements along axes. Reduced axes are kept, with size 1."""

import math

import numpy as np

from pdrt.graph import Value
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import check_axis, replaced
from pdrt.ops.operands import FLOAT
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require, require_same_dtype, same_type

SOFTMAX_FLOOR = -64.0
"""Paddle clips x - max(x) here, so a masked logit gives exp(-64) and not 0."""


def _reduce(x: Value, *, kind: str, axes: tuple[int, ...]) -> Type:
    for axis in axes:
        check_axis(x, axis)
    if kind in ("max", "min"):
        require(at_most(1, math.prod(x.shape[axis] for axis in axes)), "axes {} of {} are empty", axes, x.shape)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return Type(np.bool_ if kind in ("all", "any") else x.dtype, shape)


@op(_reduce)
def reduce(xp: Namespace, x: Array, *, kind: str, axes: tuple[int, ...]) -> Array:
    """`kind` is sum, mean, prod, max or min, which keep the dtype, or all or any, which give bools.

    Floats accumulate in float64, an integer mean truncates, and max and min pass NaN on. Over no elements, sum is 0,
    prod 1, a float mean NaN, all true and any false; max and min never meet that case.
    """
    if kind in ("all", "any", "max", "min"):
        return getattr(xp, kind)(x, axis=axes, keepdims=True)
    # NumPy sums pairwise only along the fastest axis, so a large map would lose digits in float32.
    wide = np.float64 if x.dtype.kind == "f" else None
    total = getattr(xp, "prod" if kind == "prod" else "sum")(x, axis=axes, keepdims=True, dtype=wide)
    return (total / math.prod(x.shape[axis] for axis in axes) if kind == "mean" else total).astype(x.dtype)


def _arg_reduce(x: Value, *, kind: str, axis: int) -> Type:
    require(at_most(1, x.shape[axis]), "axis {} of {} is empty", axis, x.shape)
    return Type(np.int64, replaced(x.shape, axis, 1))


@op(_arg_reduce)
def arg_reduce(xp: Namespace, x: Array, *, kind: str, axis: int) -> Array:
    """The index of the first max or min, as `kind` says, along an `axis` that is not empty.

    As in Paddle, a NaN is passed over: it counts as -inf for max and inf for min.
    """
    if x.dtype.kind == "f":
        x = xp.fmax(x, -np.inf) if kind == "max" else xp.fmin(x, np.inf)
    return getattr(xp, "arg" + kind)(x, axis=axis, keepdims=True).astype(np.int64, copy=False)


@op(same_type, takes=(FLOAT,))
def softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    """`e / sum(e)` along `axis`, where `e = exp(maximum(x - max(x), -64))`, so as in Paddle none is exactly 0.

    A NaN, an inf, or nothing but -inf makes the whole row NaN. float16 is computed in float32.
    """
    if not math.prod(x.shape):
        return x
    wide = widened(x)
    weights = xp.exp(xp.maximum(wide - xp.max(wide, axis=axis, keepdims=True), SOFTMAX_FLOOR))
    return (weights / xp.sum(weights, axis=axis, keepdims=True)).astype(x.dtype, copy=False)


def _layer_norm(x: Value, scale: Value | None, bias: Value | None, *, epsilon: float) -> Type:
    require_same_dtype(x, scale, bias)
    for vector in filter(None, (scale, bias)):
        require(equal(vector.shape, x.shape[-1:]), "weights of shape {} do not fit {}", vector.shape, x.shape)
    return Type(x.dtype, x.shape)


@op(_layer_norm, takes=(FLOAT,))
def layer_norm(xp: Namespace, x: Array, scale: Array | None, bias: Array | None, *, epsilon: float) -> Array:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` over the last axis, with the biased variance.

    `scale` and `bias` are vectors. float16 is computed in float32.
    """
    wide = widened(x)
    centred = wide - xp.sum(wide, axis=-1, keepdims=True) / x.shape[-1]
    y = centred / xp.sqrt(xp.sum(centred * centred, axis=-1, keepdims=True) / x.shape[-1] + epsilon)
    y = y if scale is None else y * scale
    return (y if bias is None else y + bias).astype(x.dtype, copy=False)
