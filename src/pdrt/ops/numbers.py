"""Ops that make or take apart kinds of number: random, complex, half-precision and plain bits."""

import math
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, Size
from pdrt.ops.layout import require_sizes
from pdrt.ops.low_precision import to_bfloat16
from pdrt.ops.operands import COMPLEX, FLOAT, INEXACT, INTEGER, REAL
from pdrt.ops.registry import Array, Namespace, Type, op, require_same_dtype, same_type


def _random(*, kind: str, shape: Shape, dtype: np.dtype[Any], seed: int) -> Type:
    if dtype.kind not in INEXACT:
        raise InputError(f"it cannot draw numbers of {dtype}")
    require_sizes(shape)
    return Type(dtype, shape)


@op(_random, host=True, random=True)
def random(xp: Namespace, *, kind: str, shape: tuple[int, ...], dtype: np.dtype[Any], seed: int) -> Array:
    """`kind` is normal (standard) or uniform (from 0 up to but not including 1).

    As in Paddle, a `seed` other than 0 gives the same values in each run.
    """
    generator = np.random.default_rng(seed % 2**64 or None)
    if kind == "normal":
        return generator.standard_normal(shape).astype(dtype)
    below_one = dtype.type(1 - np.finfo(dtype).epsneg)  # narrowing may round up to 1
    return np.minimum(generator.random(shape).astype(dtype), below_one)


def _sample(weights: Value, *, count: Size, replacement: bool) -> Type:
    require_sizes((count,))
    return Type(np.int64, (*weights.shape[:-1], count))


@op(_sample, takes=(REAL,), host=True, random=True)
def sample(xp: Namespace, weights: Array, *, count: int, replacement: bool) -> Array:
    """Multinomial draws: (..., count) indices into the last axis, each as likely as its share of the weights.

    Refuses negative or non-finite weights, and a row with none above 0 or, without `replacement`, fewer than `count`.
    """
    rows = weights.reshape(math.prod(weights.shape[:-1]), weights.shape[-1]).astype(np.float64)
    needed = 1 if replacement else max(count, 1)
    if not (np.isfinite(rows) & (rows >= 0)).all() or (np.count_nonzero(rows, axis=1) < needed).any():
        raise InputError(f"weights must be finite and not negative, and each row needs {needed} above zero")
    generator = np.random.default_rng()
    picks = [generator.choice(len(row), count, replacement, row / row.sum()) for row in rows]
    return np.array(picks, np.int64).reshape(*weights.shape[:-1], count)


@op(same_type, takes=(INTEGER,))
def shift_bits(xp: Namespace, x: Array, places: Array, *, left: bool, signed: bool) -> Array:
    """Shifts `x` left or right by `places`, elementwise. A right shift is arithmetic if `signed`, else logical.

    Shifting by the width or more, or by less than 0, moves all bits out.
    """
    width = 8 * x.dtype.itemsize
    dtype = x.dtype if signed else np.dtype(f"u{x.dtype.itemsize}")
    within, one = (places >= 0) & (places < width), dtype.type(1)
    bits, places = x.astype(dtype), xp.where(within, places, width - 1).astype(dtype)
    shifted = bits << places if left else bits >> places
    return xp.where(within, shifted, shifted << one if left else shifted >> one).astype(x.dtype)


@op(lambda x: Type(np.float16, x.shape))
def truncate_to_half(xp: Namespace, x: Array) -> Array:
    """float32 to float16, rounding toward zero; but whatever is beyond the range of float16 becomes infinite."""
    nearest = x.astype(np.float16)
    overshot = (xp.abs(nearest.astype(np.float32)) > xp.abs(x)) & xp.isfinite(nearest)
    return (nearest.reshape(-1).view(np.int16) - overshot.reshape(-1)).view(np.float16).reshape(x.shape)


@op(same_type)
def as_bfloat16(xp: Namespace, x: Array, *, truncate: bool) -> Array:
    """float32 with only the digits of a bfloat16: rounded toward zero, or to the nearest with ties to even."""
    flat = xp.ascontiguousarray(x).reshape(-1)
    upper = flat.view(np.uint32) >> 16 if truncate else to_bfloat16(xp, flat).astype(np.uint32)
    return (upper << 16).view(np.float32).reshape(x.shape)


@op(lambda x: [Type(np.finfo(x.dtype).dtype, x.shape)] * 2, takes=(COMPLEX,))
def complex_parts(xp: Namespace, x: Array) -> list[Array]:
    """The real and the imaginary part, as floats in the shape of `x`."""
    return [xp.real(x), xp.imag(x)]


def _from_parts(real: Value, imaginary: Value) -> Type:
    require_same_dtype(real, imaginary)
    if real.dtype == np.float16:
        raise InputError("no complex type has parts of float16")
    return Type(np.result_type(real.dtype, np.complex64), real.shape)


@op(_from_parts, takes=(FLOAT,))
def complex_from_parts(xp: Namespace, real: Array, imaginary: Array) -> Array:
    """complex64 from float32 parts, or complex128 from float64. Both parts have the shape of the result."""
    pairs = xp.ascontiguousarray(xp.stack((real, imaginary), axis=-1))
    return pairs.view(np.result_type(real.dtype, np.complex64)).reshape(real.shape)
