"""A softmax joined to what follows it, so that its result need never be stored."""

from pdrt.graph import Value
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.fused import Expression
from pdrt.ops.linear import matmul
from pdrt.ops.operands import FLOAT
from pdrt.ops.reductions import arg_reduce, softmax
from pdrt.ops.registry import OPS, Array, Namespace, Type, op


def _attention(q: Value, k: Value, v: Value, *extras: Value, epilogue: Expression) -> Type:
    return Type(q.dtype, (*broadcast_shape(*(each.shape[:-2] for each in (q, k, v))), q.shape[-2], v.shape[-1]))


@op(_attention, blas=True)
def attention(xp: Namespace, q: Array, k: Array, v: Array, *extras: Array, epilogue: Expression) -> Array:
    """`softmax(epilogue(q @ k, *extras)) @ v`, with the `softmax` op on the last axis. The epilogue scales and masks.

    `q` is (..., queries, depth), `k` (..., depth, keys) and `v` (..., keys, width). Gives (..., queries, width).
    """
    return matmul(xp, softmax(xp, matmul(xp, q, k, None, *extras, epilogue=epilogue), axis=-1), v)


def _softmax_top(x: Value) -> list[Type]:
    index = OPS["arg_reduce"].rule(x, kind="max", axis=x.rank - 1)
    return [index, Type(x.dtype, index.shape)]


@op(_softmax_top, takes=(FLOAT,))
def softmax_top(xp: Namespace, x: Array) -> list[Array]:
    """Along the last axis, which stays with size 1: the `arg_reduce` max of `x`, and the largest of its `softmax`."""
    return [arg_reduce(xp, x, kind="max", axis=-1), xp.max(softmax(xp, x, axis=-1), axis=-1, keepdims=True)]
