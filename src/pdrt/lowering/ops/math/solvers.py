"""Inverses, determinants, factorisations and linear systems."""

import functools

import numpy as np

from pdrt.graph import Value, dims
from pdrt.lowering import releases
from pdrt.lowering.formulas import magnitude
from pdrt.lowering.helpers import (
    column,
    diagonal_of,
    positions,
    reduced_away,
    scalar_of_era,
    with_axis,
    without_axes,
)
from pdrt.lowering.op import Op
from pdrt.lowering.ops.math.fourier import conjugate
from pdrt.lowering.ops.math.products import matrix_product, transposed
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import at_most, equal


def _adjoint(b: Builder, x: Value) -> Value:
    return conjugate(b, transposed(b, x))


def _wide(b: Builder, x: Value) -> Value:
    return b.cast(x, dtype=np.result_type(x.dtype, np.float64))


def _inverse_times(b: Builder, x: Value, y: Value) -> Value:
    """Through the inverse, in float64, which leaves broadcasting to the matrix product."""
    return b.cast(matrix_product(b, b.matrix_function(_wide(b, x), kind="inv"), _wide(b, y)), dtype=x.dtype)


def _above_diagonal(b: Builder, x: Value) -> Value:
    """How far each element is to the right of the diagonal."""
    return b.sub(positions(b, x.shape, x.rank - 1), positions(b, x.shape, x.rank - 2))


def _triangle(b: Builder, x: Value, upper: bool, unit: bool = False) -> Value:
    """One triangle of `x`, with ones on the diagonal if `unit`."""
    x = b.where((b.greater_equal if upper else b.less_equal)(_above_diagonal(b, x), 0), x, 0)
    return b.where(b.equal(_above_diagonal(b, x), 0), 1, x) if unit else x


@lowers("inverse", "inverse(Input) -> Output")
def _inverse(b: Builder, op: Op) -> dict[str, Value]:
    return {"Output": b.matrix_function(op.input("Input"), kind="inv")}


@lowers("determinant", "det(Input)")
def _determinant(b: Builder, op: Op) -> Value:
    return scalar_of_era(b, op, b.matrix_function(op.input("Input"), kind="det"))


@lowers("slogdeterminant", "slogdet(Input)", "slogdet_v2(Input) -> Sign, Log")
def _log_determinant(b: Builder, op: Op) -> dict[str, Value]:
    sign, log = b.factorise(op.input("Input"), kind="slogdet")
    both = (with_axis(b, scalar_of_era(b, op, b.cast(each, dtype=sign.dtype)), 0) for each in (sign, log))
    return {"Out": b.concat(*both, axis=0), "Sign": sign, "Log": log}


@lowers("cholesky", "cholesky(X)")
def _cholesky(b: Builder, op: Op) -> Value:
    if op.flag("upper", default=False):
        return transposed(b, b.matrix_function(transposed(b, op.input("X")), kind="cholesky"))
    return b.matrix_function(op.input("X"), kind="cholesky")


@lowers("solve", "solve(X, Y)")
def _solve(b: Builder, op: Op) -> Value:
    x, y = op.input("X"), op.input("Y")
    if op.declared_outputs["Out"][0].rank < x.rank:  # a vector for each matrix
        columns = _inverse_times(b, x, column(b, y))
        return b.reshape(columns, shape=columns.shape[:-1])
    return _inverse_times(b, x, y)


@lowers("triangular_solve", "triangular_solve(X, Y)")
def _triangular_solve(b: Builder, op: Op) -> Value:
    upper, unit = op.flag("upper", default=True), op.flag("unitriangular", default=False)
    x = _triangle(b, op.input("X", min_rank=2), upper, unit)
    return _inverse_times(b, transposed(b, x) if op.flag("transpose", default=False) else x, op.input("Y"))


@lowers("cholesky_solve", "cholesky_solve(X, Y)")
def _cholesky_solve(b: Builder, op: Op) -> Value:
    upper = op.flag("upper", default=False)
    factor = _triangle(b, op.input("Y", min_rank=2), upper)
    lower = _adjoint(b, factor) if upper else factor
    return _inverse_times(b, _adjoint(b, lower), _inverse_times(b, lower, op.input("X")))


@lowers("matrix_power", "matrix_power(X)")
def _matrix_power(b: Builder, op: Op) -> Value:
    x, exponent = op.input("X", min_rank=2), op.integer("n")
    b.require(equal(*x.shape[-2:]), "{} is not the shape of square matrices", x.shape)
    if not exponent:
        return b.broadcast_to(b.cast(b.equal(_above_diagonal(b, x), 0), dtype=x.dtype), shape=x.shape)
    result = x = b.matrix_function(x, kind="inv") if exponent < 0 else x
    for bit in f"{abs(exponent):b}"[1:]:
        result = matrix_product(b, result, result)
        result = matrix_product(b, result, x) if bit == "1" else result
    return result


@lowers("svd", "svd(X) -> U, S, VH", "svdvals(X) -> S")
def _svd(b: Builder, op: Op) -> dict[str, Value]:
    factors = b.factorise(op.input("X"), kind="svd", full=op.flag("full_matrices", default=False))
    return dict(zip(("U", "S", "VH"), factors))


@lowers("qr", "qr(X) -> Q, R")
def _qr(b: Builder, op: Op) -> dict[str, Value]:
    full = op.choice("mode", of=("reduced", "complete", "r"), default="reduced") == "complete"
    return dict(zip("QR", b.factorise(op.input("X"), kind="qr", full=full)))


@lowers("eigh", "eigvalsh", "eigh(X) -> Eigenvalues, Eigenvectors", "eigvalsh(X) -> Eigenvalues, Eigenvectors")
def _hermitian_eigenvectors(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=2)
    x = _adjoint(b, x) if op.choice("UPLO", "uplo", of=("L", "U"), default="L") == "U" else x
    return dict(zip(("Eigenvalues", "Eigenvectors"), b.factorise(x, kind="eigh")))


@lowers("eig", "eig(X) -> Eigenvalues, Eigenvectors")
def _eigenvectors(b: Builder, op: Op) -> dict[str, Value]:
    return dict(zip(("Eigenvalues", "Eigenvectors"), b.factorise(op.input("X"), kind="eig")))


@lowers("eigvals", "eigvals(X)")
def _eigenvalues(b: Builder, op: Op) -> Value:
    """Paddle gives LAPACK the transpose here, which decides their order."""
    return b.factorise(transposed(b, op.input("X", min_rank=2)), kind="eig")[0]


@lowers("lu", "lu(X) -> Out, Pivots, Infos")
def _lu(b: Builder, op: Op) -> dict[str, Value]:
    op.choice("pivots", "pivot", of=(True,), default=True)
    packed, pivots = b.factorise(op.input("X"), kind="lu")
    last = pivots.rank - 1
    zeros = b.equal(diagonal_of(b, packed, 0, last, last + 1), 0)
    first_zero = b.add(b.arg_reduce(b.cast(zeros, dtype=pivots.dtype), kind="max", axis=last), 1)
    infos = b.cast(b.where(b.reduce(zeros, kind="any", axes=(last,)), first_zero, 0), dtype=pivots.dtype)
    keeps_axis = not last and any(declared.rank for declared in op.declared_outputs.get("Infos", ()))
    return {"Out": packed, "Pivots": pivots, "Infos": infos if keeps_axis else without_axes(b, infos, [last])}


def _unpacked(b: Builder, op: Op) -> list[Value]:
    """P, L and U, whose product is the matrix that `lu` was given."""
    x = op.input("X", min_rank=2)
    rows, least = x.shape[-2], dims.minimum(*x.shape[-2:])
    order = with_axis(b, b.pivoted_rows(op.input("Pivots", rank=x.rank - 1), rows=rows), x.rank - 2)
    return [
        b.cast(b.equal(order, positions(b, x.shape, x.rank - 2)), dtype=x.dtype),
        b.slice(_triangle(b, x, upper=False, unit=True), axis=x.rank - 1, start=0, count=least),
        b.slice(_triangle(b, x, upper=True), axis=x.rank - 2, start=0, count=least),
    ]


@lowers("lu_unpack", "lu_unpack(X, Pivots) -> Pmat, L, U")
def _lu_unpack(b: Builder, op: Op) -> dict[str, Value]:
    return dict(zip(("Pmat", "L", "U"), _unpacked(b, op)))


@lowers("lu_solve(B, X, Pivots)")
def _lu_solve(b: Builder, op: Op) -> Value:
    x = functools.reduce(functools.partial(matrix_product, b), _unpacked(b, op))
    form = op.choice("trans", of=("N", "T", "C"), default="N")
    return _inverse_times(b, x if form == "N" else (transposed if form == "T" else _adjoint)(b, x), op.input("B"))


def _largest(b: Builder, values: Value) -> Value:
    return b.reduce(values, kind="max", axes=(values.rank - 1,))


def _count(b: Builder, holds: Value, dtype: type) -> Value:
    return reduced_away(b, b.cast(holds, dtype=np.dtype(dtype)), "sum", [holds.rank - 1])


@lowers("matrix_rank", "matrix_rank(X)", "matrix_rank_tol(X, TolTensor)", "matrix_rank_atol_rtol(X, Atol, Rtol)")
def _matrix_rank(b: Builder, op: Op) -> Value:
    x, hermitian = op.input("X"), op.flag("hermitian", default=False)
    values = b.abs(b.factorise(x, kind="eigh")[0]) if hermitian else b.factorise(x, kind="svd")[1]
    absolute, relative = (
        (given := op.optional(*slots)) and column(b, b.cast(given, dtype=values.dtype))
        for slots in (("TolTensor", "Atol"), ("Rtol",))
    )
    rounding = b.mul(b.scalar(dims.maximum(*x.shape[-2:]), values.dtype), float(np.finfo(values.dtype).eps))
    if absolute and op.name == "matrix_rank_atol_rtol":
        relative = relative or b.where(b.greater(absolute, 0), 0, rounding)
        bar = b.larger(absolute, b.mul(relative, _largest(b, values)))
    elif op.flag("use_default_tol", default=True):
        bar = b.mul(rounding, _largest(b, values))
    else:
        bar = absolute or b.scalar(op.number("tol"), values.dtype)
    dtype = np.int64 if op.release >= releases.MATRIX_RANK_IS_INT64 else np.int32
    return scalar_of_era(b, op, _count(b, b.greater(values, bar), dtype))


@lowers("lstsq", "lstsq(X, Y, rcond) -> Solution, Residuals, Rank, SingularValues")
def _least_squares(b: Builder, op: Op) -> dict[str, Value]:
    """Every driver gives the solution of least norm, so the singular values serve for all."""
    x, y = op.input("X"), op.input("Y", min_rank=2)
    driver = op.choice("driver", of=("gels", "gelsy", "gelsd", "gelss"), default="gels")
    u, values, vh = b.factorise(x, kind="svd")
    cutoff = b.scalar(0 if driver == "gels" else op.scalar("rcond", default=0.0), values.dtype)
    kept = b.greater(values, b.mul(_largest(b, values), cutoff))
    gains = column(b, b.cast(b.where(kept, b.div(1, values), 0), dtype=x.dtype))
    solution = matrix_product(b, _adjoint(b, vh), b.mul(gains, matrix_product(b, _adjoint(b, u), y)))
    residuals = b.full((0,), 0, values.dtype)
    if op.wanted("Residuals") and driver != "gelsy" and b.decide(at_most(x.shape[-1] + 1, x.shape[-2]), likely=True):
        (has_full_rank,) = b.sizes_of(reduced_away(b, kept, "all", range(kept.rank)))
        if driver == "gels" or b.decide(has_full_rank, likely=True):
            errors = magnitude(b, b.sub(matrix_product(b, x, solution), y))
            residuals = reduced_away(b, b.mul(errors, errors), "sum", [errors.rank - 2])
    rank = scalar_of_era(b, op, _count(b, kept, np.int32), "Rank")
    return {"Solution": solution, "Residuals": residuals, "Rank": rank, "SingularValues": values}
