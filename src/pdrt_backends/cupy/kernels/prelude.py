# mypy: ignore-errors
"""Triton functions that generated kernels call. This text starts each kernel's file; pdrt never imports it."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def maximum(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def minimum(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def to_half(x):
    """Saturates, so that a mask of -1e9 stays finite."""
    return minimum(maximum(x, -65504.0), 65504.0).to(tl.float16)


@triton.jit
def to_tf32(x):
    """Tensor cores drop the low 13 bits, which would shrink every layer's output. Adding half of them first rounds."""
    rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return tl.where(tl.abs(x) < 3.4e38, rounded, x)


@triton.jit
def split_dot(a, high, low):
    """`a @ (high + low)` from three TF32 products. The caller adds it up, since tensor cores truncate their sums."""
    a_high = to_tf32(a)
    small = tl.dot(a - a_high, high, input_precision="tf32")
    small = tl.dot(a_high, low, small, input_precision="tf32")
    return tl.dot(a_high, high, tl.where(small == small, small, 0.0), input_precision="tf32")  # infinities make NaNs


@triton.jit
def truncated_remainder(a, b):
    """Of integers. As in NumPy, a divisor of 0 gives 0."""
    return a % tl.where(b == 0, 1, b)


@triton.jit
def floored_remainder(a, b):
    rest = truncated_remainder(a, b)
    return tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@triton.jit
def floored_quotient(a, b):
    is_rounded_up = floored_remainder(a, b) != truncated_remainder(a, b)
    return tl.where(b == 0, 0, a // tl.where(b == 0, 1, b) - is_rounded_up.to(a.dtype))


@triton.jit
def rounded_away(x):
    """C's `round`."""
    whole = libdevice.trunc(x)
    return whole + libdevice.trunc((x - whole) * 2)


@triton.jit
def column_sum(tile):
    return tl.sum(tile, 0)[None, :]


@triton.jit
def row_sum(tile):
    return tl.sum(tile, 1)[:, None]


@triton.jit
def row_max(tile):
    """tl.max skips NaNs; the sum puts them back."""
    return tl.max(tile, 1)[:, None] + row_sum(tl.where(tile != tile, tile, 0.0))


@triton.jit
def row_min(tile):
    return -row_max(-tile)


@triton.jit
def softmax_step(scores, top, total):
    """One block of a running softmax: its weights, the factor for all earlier ones, and the new maximum and sum."""
    new_top = tl.maximum(top, tl.max(scores, 1)[:, None])
    weights = tl.exp(scores - new_top)
    decay = tl.exp(top - new_top)
    return weights, decay, new_top, total * decay + row_sum(weights)
