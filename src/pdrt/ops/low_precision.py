"""Layers on 8-bit integers or bfloat16, and the two elementwise ops that feed them.

NumPy has no bfloat16, so one is a uint16 with a float32's upper bits. An integer activation is a uint8 with a zero
point of 128, since x86's dot instruction wants one side unsigned; integer weights are int8. Sums are exact for
integers, and in float32 for bfloat16. Either way, the bias and the epilogue then see a float32.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.ops.fused import Expression, finish
from pdrt.ops.layout import IntPads
from pdrt.ops.linear import Ints, conv, matmul
from pdrt.ops.registry import OPS, Array, Namespace, Type, op

TO_LOW_PRECISION = ("quantize_uint8", "to_bfloat16")
ZERO_POINT = 128


@op(lambda x: Type(np.uint8, x.shape), elementwise=True)
def quantize_uint8(xp: Namespace, x: Array) -> Array:
    """Rounds ties to even, saturates at -128 and 127, and adds the zero point, 128."""
    return (xp.rint(xp.fmin(xp.fmax(x, -128), 127)) + ZERO_POINT).astype(np.uint8)


@op(lambda x: Type(np.uint16, x.shape), elementwise=True)
def to_bfloat16(xp: Namespace, x: Array) -> Array:
    """The upper half of a float32, with ties rounded to even."""
    bits = xp.asarray(x, order="C").view(np.uint32)
    return xp.where(xp.isnan(x), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def _decoded(array: Array) -> Array:
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64) - ZERO_POINT * (array.dtype == np.uint8)


def _rule_of(name: str) -> Callable[..., Type]:
    def rule(x: Value, w: Value, *others: Value | None, **attrs: Any) -> Type:
        return OPS[name].rule(*(replace(each, dtype=np.dtype(np.float32)) for each in (x, w)), *others, **attrs)

    return rule


@op(_rule_of("matmul"), blas=True)
def low_precision_matmul(
    xp: Namespace, a: Array, b: Array, bias: Array | None = None, *extras: Array, epilogue: Expression = ()
) -> Array:
    """`matmul` of uint8 (zero point 128) by int8, or of bfloat16 held as uint16. The result is float32."""
    return finish(xp, matmul(xp, _decoded(a), _decoded(b)).astype(np.float32), bias, extras, epilogue)


@op(_rule_of("conv"), blas=True)
def low_precision_conv(
    xp: Namespace,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *extras: Array,
    strides: Ints,
    pads: IntPads,
    dilations: Ints,
    groups: int,
    epilogue: Expression = (),
) -> Array:
    """`conv` on the operands of `low_precision_matmul`. Padding holds the zero point."""
    sums = conv(xp, _decoded(x), _decoded(w), strides=strides, pads=pads, dilations=dilations, groups=groups)
    return finish(xp, sums.astype(np.float32), bias, extras, epilogue)
