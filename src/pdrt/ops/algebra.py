"""Matrix factorisations and Fourier transforms."""

from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import require_sizes
from pdrt.ops.operands import FLOAT, INEXACT, check_operand
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require


def _matrix_function(x: Value, *, kind: str) -> Type:
    require(x.rank >= 2 and equal(*x.shape[-2:]), "{} is not the shape of square matrices", x.shape)
    return Type(x.dtype, x.shape[:-2] if kind == "det" else x.shape)


@op(_matrix_function, takes=(INEXACT,), host=True, blas=True)  # device libraries accept singular matrices
def matrix_function(xp: Namespace, x: Array, *, kind: str) -> Array:
    """`kind` is inv, det or cholesky (the lower factor) of (..., n, n). det gives (...).

    inv refuses a singular matrix, and cholesky one that is not positive definite.
    """
    try:
        return np.asarray(getattr(np.linalg, kind)(widened(x)), x.dtype)
    except np.linalg.LinAlgError as error:
        raise InputError(f"its input has no {'inverse' if kind == 'inv' else 'factorisation'}: {error}") from error


def _fft(x: Value, *, kind: str, axes: tuple[int, ...], sizes: Shape, norm: str) -> Type:
    if kind == "rfftn":
        check_operand("the input of a real transform", x, FLOAT)
    require_sizes(sizes, *x.shape)
    shape = list(x.shape)
    for axis, size in zip(axes, sizes, strict=True):
        require(at_most(1, size), "cannot transform axis {} of {}", axis, x.shape)
        shape[axis] = size // 2 + 1 if kind == "rfftn" and axis == axes[-1] else size
    return Type(_spectrum_dtype(x.dtype, kind), tuple(shape))


def _spectrum_dtype(dtype: np.dtype[Any], kind: str) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if kind == "irfftn" else np.result_type(dtype, np.complex64)


@op(_fft, takes=(INEXACT,))
def fft(xp: Namespace, x: Array, *, kind: str, axes: tuple[int, ...], sizes: tuple[int, ...], norm: str) -> Array:
    """NumPy's fftn, rfftn or irfftn, as `kind` says, in the precision of `x` but at least complex64 for a spectrum.

    `sizes` are the signal's on `axes`, each at least 1: NumPy's `s`. `norm` is backward, ortho or forward.
    """
    return getattr(xp.fft, kind)(x, s=sizes, axes=axes, norm=norm).astype(_spectrum_dtype(x.dtype, kind), copy=False)


def _overlap_add(x: Value, *, hop: int) -> Type:
    *batch, frames, length = x.shape
    require(hop > 0 and at_most(1, frames), "cannot join frames {} with a hop of {}", x.shape, hop)
    require_sizes((frames * hop,))
    return Type(x.dtype, (*batch, (frames - 1) * hop + length))


@op(_overlap_add)
def overlap_add(xp: Namespace, x: Array, *, hop: int) -> Array:
    """Sums (..., frames, length) into (..., (frames - 1) * hop + length). Frame i starts at i * hop; gaps are 0."""
    *batch, frames, length = x.shape
    starts = range(0, length, hop)
    hops = xp.zeros((*batch, frames + len(starts), hop), x.dtype)
    for index, start in enumerate(starts):
        part = x[..., start : start + hop]
        hops[..., index : index + frames, : part.shape[-1]] += part
    return hops.reshape(*batch, hops.shape[-2] * hop)[..., : (frames - 1) * hop + length]
