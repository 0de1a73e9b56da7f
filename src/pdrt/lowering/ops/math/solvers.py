"""Inverses, determinants and linear systems."""

import numpy as np

from pdrt.graph import Value
from pdrt.lowering.helpers import scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.ops.math.products import matrix_product, transposed
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder


@lowers("inverse", "inverse(Input) -> Output")
def _inverse(b: Builder, op: Op) -> dict[str, Value]:
    return {"Output": b.matrix_function(op.input("Input"), kind="inv")}


@lowers("determinant", "det(Input)")
def _determinant(b: Builder, op: Op) -> Value:
    return scalar_of_era(b, op, b.matrix_function(op.input("Input"), kind="det"))


@lowers("cholesky", "cholesky(X)")
def _cholesky(b: Builder, op: Op) -> Value:
    if op.flag("upper", default=False):
        return transposed(b, b.matrix_function(transposed(b, op.input("X")), kind="cholesky"))
    return b.matrix_function(op.input("X"), kind="cholesky")


@lowers("solve", "solve(X, Y)")
def _solve(b: Builder, op: Op) -> Value:
    """Through the inverse, in float64, which leaves broadcasting to the matrix product."""
    x, y = (b.cast(op.input(slot), dtype=np.result_type(op.input(slot).dtype, np.float64)) for slot in "XY")
    inverse = b.matrix_function(x, kind="inv")
    if op.declared_outputs["Out"][0].rank < x.rank:  # a vector for each matrix
        columns = matrix_product(b, inverse, b.reshape(y, shape=(*y.shape, 1)))
        return b.cast(b.reshape(columns, shape=columns.shape[:-1]), dtype=op.input("X").dtype)
    return b.cast(matrix_product(b, inverse, y), dtype=op.input("X").dtype)
