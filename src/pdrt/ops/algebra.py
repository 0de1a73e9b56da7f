"""Matrix factorisations and Fourier transforms."""

from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, minimum
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import check_indices, require_sizes
from pdrt.ops.operands import FLOAT, INDEX, INEXACT, check_operand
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


def _factorise(x: Value, *, kind: str, full: bool = False) -> list[Type]:
    if x.rank < 2 or x.dtype == np.float16:
        raise InputError(f"it needs matrices of 32 bits or more, not {x.shape} of {x.dtype}")
    *batch, rows, columns = x.shape
    require(kind in ("svd", "qr", "lu") or equal(rows, columns), "{} is not the shape of square matrices", x.shape)
    real, spectrum = np.finfo(x.dtype).dtype, np.result_type(x.dtype, np.complex64)
    least = rows if rows == columns else minimum(rows, columns)
    left, right = (rows, columns) if full else (least, least)
    factors: dict[str, list[tuple[Any, ...]]] = {
        "svd": [(x.dtype, rows, left), (real, least), (x.dtype, right, columns)],
        "qr": [(x.dtype, rows, left), (x.dtype, left, columns)],
        "lu": [(x.dtype, rows, columns), (np.int32, least)],
        "eig": [(spectrum, rows), (spectrum, rows, rows)],
        "eigh": [(real, rows), (x.dtype, rows, rows)],
        "slogdet": [(x.dtype,), (real,)],
    }
    return [Type(dtype, (*batch, *sizes)) for dtype, *sizes in factors[kind]]


@op(_factorise, takes=(INEXACT,), host=True, blas=True)
def factorise(xp: Namespace, x: Array, *, kind: str, full: bool = False) -> list[Array]:
    """The results of `numpy.linalg`'s svd, qr, eig (always complex), eigh or slogdet, as `kind` says.

    With `full`, the orthogonal factors of svd and qr are square. The kind lu gives what LAPACK's getrf does: both
    factors in one matrix, and int32 pivots counted from 1. Refuses an input on which the method does not converge.
    """
    options: dict[str, Any] = {"svd": {"full_matrices": full}, "qr": {"mode": "complete" if full else "reduced"}}
    try:
        factors = (_lu if kind == "lu" else getattr(np.linalg, kind))(x, **options.get(kind, {}))
    except np.linalg.LinAlgError as error:
        raise InputError(f"its input has no factorisation: {error}") from error
    return [np.asarray(each, np.result_type(x.dtype, np.complex64) if kind == "eig" else None) for each in factors]


def _lu(x: Array) -> tuple[Array, Array]:
    packed, pivots = x.copy(), np.zeros((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    for *batch, step in np.ndindex(pivots.shape):
        matrix = packed[tuple(batch)]
        best = step + np.argmax(np.abs(matrix[step:, step].real) + np.abs(matrix[step:, step].imag))
        pivots[(*batch, step)], matrix[[step, best]] = best + 1, matrix[[best, step]]
        matrix[step + 1 :, step] /= matrix[step, step] or 1
        matrix[step + 1 :, step + 1 :] -= np.outer(matrix[step + 1 :, step], matrix[step, step + 1 :])
    return packed, pivots


@op(lambda pivots, rows: Type(np.int64, (*pivots.shape[:-1], rows)), takes=(INDEX,), host=True)
def pivoted_rows(xp: Namespace, pivots: Array, *, rows: int) -> Array:
    """The order of `rows` rows once each row i has been swapped with row `pivots[..., i] - 1`, in turn.

    Refuses a pivot out of range, and more pivots than rows.
    """
    check_indices(np.append(pivots, np.arange(pivots.shape[-1]) + 1) - 1, rows, from_end=False)
    order = np.tile(np.arange(rows, dtype=np.int64), (*pivots.shape[:-1], 1))
    for (*batch, step), pivot in np.ndenumerate(pivots - 1):
        order[(*batch, [step, pivot])] = order[(*batch, [pivot, step])]
    return order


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
