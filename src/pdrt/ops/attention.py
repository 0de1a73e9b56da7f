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
    """`softmax(epilogue(q @ k, *extras)) @ v`, so `k` has a key in each column. The epilogue scales and masks."""
    return matmul(xp, softmax(xp, matmul(xp, q, k, None, *extras, epilogue=epilogue), axis=-1), v)
