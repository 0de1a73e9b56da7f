"""Matrix products."""

import functools
import math

from pdrt.compiled.size_functions import resolved_shape
from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering import releases
from pdrt.lowering.formulas import promoted
from pdrt.lowering.helpers import column, diagonal_of, flat, reduced_away, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.activations import gelu
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


def transposed(b: Builder, x: Value) -> Value:
    return b.permute(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def matrix_product(b: Builder, x: Value, y: Value) -> Value:
    """`x @ y` as in NumPy: batch axes broadcast, and a vector is a matrix whose extra axis is dropped again."""
    if not x.rank or not y.rank:
        raise InputError("a matrix product needs operands of rank 1 or more")
    left, right = promoted(b, x, y)
    left = left if x.rank > 1 else b.reshape(left, shape=(1, *x.shape))
    right = right if y.rank > 1 else column(b, right)
    result = b.matmul(*((left, right) if right.rank == 2 else b.broadcast(left, right, keep=2)))
    *batch, rows, columns = result.shape
    return b.reshape(result, shape=(*batch, *[rows] * (x.rank > 1), *[columns] * (y.rank > 1)))


def _scaled(b: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.mul(x, factor)


def _factor(b: Builder, op: Op, *slots: str) -> Value:
    """An input, after the reshape and the transpose that Paddle's oneDNN passes may have moved into attributes."""
    x, side = op.input(*slots), slots[0]
    if shape := op.integers(f"fused_reshape_{side}", f"fused_reshape_{side.lower()}", default=[]):
        x = b.reshape(x, shape=resolved_shape(x.shape, shape))
    order = op.axes(x.rank, f"fused_transpose_{side}", f"fused_transpose_{side.lower()}", default=[])
    return b.permute(x, order) if order else x


@lowers("fused_matmul", "fused_matmul(X, Y, ResidualData)")
@lowers("matmul_v2", "matmul(X, Y)", "bmm", "bmm(X, Y)", "mv", "mv(X, Vec)")
def _matmul(b: Builder, op: Op) -> Value:
    x, y = _factor(b, op, "X"), _factor(b, op, "Y", "Vec")
    x = transposed(b, x) if x.rank > 1 and op.flag("trans_x", "transpose_x", default=False) else x
    y = transposed(b, y) if y.rank > 1 and op.flag("trans_y", "transpose_y", default=False) else y
    return scalar_of_era(b, op, _scaled(b, matrix_product(b, x, y), op.number("matmul_alpha", default=1.0)))


@lowers("matmul", "legacy_matmul(X, Y)")
def _fluid_matmul(b: Builder, op: Op) -> Value:
    """A vector becomes a matrix before it is transposed, so that two of them can make an outer product."""
    op.choice("head_number", of=(1,), default=1)
    x, y = _factor(b, op, "X"), _factor(b, op, "Y")
    flip_x, flip_y = (op.flag(f"transpose_{side}", f"transpose_{side.lower()}", default=False) for side in "XY")
    if flip_x:
        x = transposed(b, x) if x.rank > 1 else column(b, x)
    if flip_y:
        y = transposed(b, y) if y.rank > 1 else b.reshape(y, shape=(1, *y.shape))
    batches = (math.prod(value.shape[:-2]) for value in (x, y))
    if not op.is_pir and 2 < x.rank != y.rank > 2 and b.decide(equal(*batches), True):
        y = b.reshape(y, shape=(*x.shape[:-2], *y.shape[-2:]))  # batches pair up in order, under the shape of X
    return scalar_of_era(b, op, _scaled(b, matrix_product(b, x, y), op.number("alpha", default=1.0)))


def _as_matrix(b: Builder, x: Value, split: int) -> Value:
    return b.reshape(x, shape=(math.prod(x.shape[:split]), math.prod(x.shape[split:])))


def _rows_times(b: Builder, x: Value, split: int, matrix: Value) -> Value:
    """The axes of `x` from `split` on, flattened, times `matrix`."""
    if not 0 < split < x.rank:
        raise InputError(f"a tensor of rank {x.rank} cannot be flattened to a matrix at axis {split}")
    return b.matmul(b.reshape(x, shape=(*x.shape[:split], math.prod(x.shape[split:]))), matrix)


@lowers("mul", "matmul_with_flatten(X, Y)")
def _flattening_product(b: Builder, op: Op) -> Value:
    x, y = op.input("X"), op.input("Y")
    x_split, y_split = op.integer("x_num_col_dims", default=1), op.integer("y_num_col_dims", default=1)
    result = _rows_times(b, x, x_split, _as_matrix(b, y, y_split))
    return b.reshape(result, shape=(*x.shape[:x_split], *y.shape[y_split:]))


def _with_bias(b: Builder, op: Op, x: Value) -> Value:
    bias = op.optional("Bias")
    return x if bias is None else b.add(x, flat(b, bias))


@lowers("fc", "fc(Input, W, Bias)")
def _fully_connected(b: Builder, op: Op) -> Value:
    w = op.input("W", rank=2)
    if op.flag("padding_weights", default=False):  # Paddle's fusion pass adds four rows and four columns
        for axis in range(2):
            w = b.slice(w, axis=axis, start=0, count=w.shape[axis] - 4)
    y = _with_bias(b, op, _rows_times(b, op.input("Input"), op.integer("in_num_col_dims", default=1), w))
    return b.larger(y, 0) if op.choice("activation_type", of=("", "relu"), default="") else y


@lowers("fusion_repeated_fc_relu", "fusion_repeated_fc_relu(X, W, Bias) -> ReluOut, Out")
def _repeated_fully_connected(b: Builder, op: Op) -> Value:
    x, weights = op.input("X", rank=2), op.inputs("W", rank=2)
    for w, bias in zip(weights, op.inputs("Bias", least=len(weights))):
        x = b.larger(b.add(b.matmul(x, w), flat(b, bias)), 0)
    return x


@lowers("fusion_squared_mat_sub", "fusion_squared_mat_sub(X, Y) -> SquaredX, SquaredY, SquaredXY, Out")
def _squared_product_less_product_of_squares(b: Builder, op: Op) -> Value:
    x, y = op.input("X", rank=2), op.input("Y", rank=2)
    product = b.matmul(x, y)
    return b.mul(b.sub(b.mul(product, product), b.matmul(b.mul(x, x), b.mul(y, y))), op.number("scalar", default=1.0))


@lowers("fused_gemm_epilogue", "fused_gemm_epilogue(X, Y, Bias) -> Out, ReserveSpace")
def _product_with_epilogue(b: Builder, op: Op) -> Value:
    x, y = op.input("X", min_rank=2), op.input("Y", rank=2)
    x = b.permute(x, (*range(1, x.rank), 0)) if op.flag("trans_x", default=False) else x
    product = b.matmul(x, transposed(b, y) if op.flag("trans_y", default=False) else y)
    result, activation = (
        _with_bias(b, op, product),
        op.choice("activation", of=("none", "relu", "gelu"), default="none"),
    )
    if activation == "gelu":  # cuBLASLt's, which is the approximation
        return gelu(b, result, approximate=True)
    return b.larger(result, 0) if activation == "relu" else result


@lowers("linear_v2(Input, W, Bias)")
def _linear(b: Builder, op: Op) -> Value:
    w = transposed(b, op.input("W")) if op.flag("transpose_weight", default=False) else op.input("W")
    return _with_bias(b, op, matrix_product(b, op.input("Input"), w))


@lowers("addmm", "addmm(Input, X, Y)", "baddbmm(Input, X, Y)")
def _add_product(b: Builder, op: Op) -> Value:
    product = _scaled(b, matrix_product(b, op.input("X"), op.input("Y")), op.number("Alpha", "alpha", default=1.0))
    return b.add(product, _scaled(b, op.input("Input"), op.number("Beta", "beta", default=1.0)))


@lowers("multi_dot", "multi_dot(X)")
def _chain_product(b: Builder, op: Op) -> Value:
    return scalar_of_era(b, op, functools.reduce(functools.partial(matrix_product, b), op.inputs("X", least=1)))


@lowers("dot", "dot(X, Y)")
def _dot(b: Builder, op: Op) -> Value:
    x, y = op.input("X"), op.input("Y")
    b.require(equal(x.shape, y.shape), "its operands must have one shape, not {} and {}", x.shape, y.shape)
    total = b.reduce(b.mul(x, y), kind="sum", axes=(x.rank - 1,))
    return total if op.release < releases.DOT_DROPS_ITS_AXIS else b.reshape(total, shape=x.shape[:-1])


@lowers("bilinear_tensor_product", "bilinear(X, Y, Weight, Bias)")
def _bilinear(b: Builder, op: Op) -> Value:
    x, y, w = op.input("X", rank=2), op.input("Y", rank=2), op.input("Weight", rank=3)
    outputs, _, width = w.shape
    mixed = b.matmul(x, _as_matrix(b, b.permute(w, (1, 0, 2)), 1))
    result = matrix_product(b, b.reshape(mixed, shape=(x.shape[0], outputs, width)), column(b, y))
    return _with_bias(b, op, b.reshape(result, shape=result.shape[:2]))


@lowers("kron", "kron(X, Y)")
def _kronecker(b: Builder, op: Op) -> Value:
    x, y = op.input("X"), op.input("Y")
    rank = max(x.rank, y.rank)
    outer, inner = ((1,) * (rank - each.rank) + each.shape for each in (x, y))
    blocks = b.mul(
        b.reshape(x, shape=[each for size in outer for each in (size, 1)]),
        b.reshape(y, shape=[each for size in inner for each in (1, size)]),
    )
    return b.reshape(blocks, shape=[m * n for m, n in zip(outer, inner)])


@lowers("cross", "cross(X, Y)")
def _cross(b: Builder, op: Op) -> Value:
    x = op.input("X", min_rank=1)
    y = op.input("Y", rank=x.rank)
    if op.integer("dim", "axis", default=9) == 9:  # Paddle's mark for "the first axis of size 3"
        declared = op.declared_inputs["X"][0].shape[: x.rank]
        axis = declared.index(3) if 3 in declared else x.rank - 1
    else:
        axis = op.axis(x.rank, "dim", "axis")
    b.require(equal((x.shape[axis], y.shape[axis]), (3, 3)), "axis {} of {} must have size 3", axis, x.shape)

    def turned(vectors: Value, by: int) -> Value:
        return b.take(vectors, b.constant([(index + by) % 3 for index in range(3)]), axis=axis)

    return b.sub(b.mul(turned(x, 1), turned(y, 2)), b.mul(turned(x, 2), turned(y, 1)))


@lowers("trace", "trace(Input)")
def _trace(b: Builder, op: Op) -> Value:
    x = op.input("Input")
    axes = op.axis(x.rank, "axis1", default=0), op.axis(x.rank, "axis2", default=1)
    if op.release < releases.TRACE_KEEPS_AXIS_ORDER:
        axes = min(axes), max(axes)
    elements = diagonal_of(b, x, op.integer("offset", default=0), *axes)
    return scalar_of_era(b, op, reduced_away(b, elements, "sum", [elements.rank - 1]))
