"""Small formulas that the families of maths ops share."""

import math
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.ops.builder import Builder
from pdrt.ops.operands import FLOAT, TENSOR, check_operand
from pdrt.ops.quantization import just_under_half
from pdrt.ops.registry import at_most


def as_float(b: Builder, x: Value) -> Value:
    return x if x.dtype.kind in "fc" else b.cast(x, dtype=np.dtype(np.float32))


def promoted(b: Builder, *values: Value) -> list[Value]:
    """`values` in one dtype. Unlike in NumPy, an integer never widens a float."""
    for value in values:
        check_operand("an operand", value, TENSOR)
    inexact = [value.dtype for value in values if value.dtype.kind in "fc"]
    dtype = np.result_type(*(inexact or [value.dtype for value in values]))
    return [b.cast(value, dtype=dtype) for value in values]


def to_integer(number: float, dtype: np.dtype[Any]) -> int:
    """`number` truncated, and held to the range of `dtype`."""
    limits = np.iinfo(dtype)
    return 0 if math.isnan(number) else math.trunc(min(max(number, limits.min), limits.max))


def held_as(number: complex, dtype: np.dtype[Any]) -> Any:
    """`number` as a tensor of `dtype` would hold it."""
    return np.asarray(number).astype(dtype).item()


def reciprocal(number: float) -> float:
    """Infinite for zero, as in Paddle's kernels."""
    return 1 / number if number else math.copysign(math.inf, number)


def magnitude(b: Builder, x: Value) -> Value:
    if x.dtype.kind != "c":
        return b.abs(x)
    real, imaginary = b.complex_parts(x)
    return b.sqrt(b.add(b.mul(real, real), b.mul(imaginary, imaginary)))


def round_half_away(b: Builder, x: Value) -> Value:
    check_operand("what is rounded", x, FLOAT)
    return b.trunc(b.add(x, b.copysign(just_under_half(x.dtype), x)))


def power(b: Builder, x: Value, exponent: Value) -> Value:
    """`x ** exponent`. Common constant exponents become products and roots, and integers go through float64."""
    match exponent.constant.item() if exponent.constant is not None and not exponent.rank else None:
        case 1:
            return x
        case 2:
            return b.mul(x, x)
        case 3:
            return b.mul(b.mul(x, x), x)
        case 0.5:
            return b.sqrt(x)
        case -0.5:
            return b.div(1, b.sqrt(x))
    if x.dtype.kind in "fc":
        return b.pow(x, exponent)
    return b.cast(b.pow(*(b.cast(each, dtype=np.dtype(np.float64)) for each in (x, exponent))), dtype=x.dtype)


def are_sizes(b: Builder, *values: Value) -> bool:
    """Whether these are sizes that are not negative. Then flooring is truncating, and the result stays symbolic."""
    if any(value.constant is None and value.contents is None for value in values):
        return False
    if all(value.contents is None for value in values):
        return False
    return all(b.guess(at_most(0, size)) for value in values for size in b.sizes_of(value))


def truncating_divide(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return b.trunc(b.div(x, y))
    return b.floor_divide(x if are_sizes(b, x, y) else b.sub(x, b.fmod(x, y)), y)
