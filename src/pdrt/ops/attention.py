"""Scaled dot-product attention."""

from pdrt.graph import Value
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.fused import Expression
from pdrt.ops.linear import matmul
from pdrt.ops.reductions import softmax
from pdrt.ops.registry import Array, Namespace, Type, op


def _attention(q: Value, k: Value, v: Value, *extras: Value, epilogue: Expression) -> Type:
    return Type(q.dtype, (*broadcast_shape(*(each.shape[:-2] for each in (q, k, v))), q.shape[-2], v.shape[-1]))


@op(_attention, blas=True)
def attention(xp: Namespace, q: Array, k: Array, v: Array, *extras: Array, epilogue: Expression) -> Array:
    """`softmax(epilogue(q @ k, *extras)) @ v`, with the `softmax` op on the last axis. The epilogue scales and masks.

    `q` is (..., queries, depth), `k` (..., depth, keys) and `v` (..., keys, width). Gives (..., queries, width).
    """
    return matmul(xp, softmax(xp, matmul(xp, q, k, None, *extras, epilogue=epilogue), axis=-1), v)
