"""A squeeze-excite block as one op."""

from typing import Any

from pdrt.graph import Value
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.fused import Expression, pointwise
from pdrt.ops.linear import matmul
from pdrt.ops.operands import FLOAT
from pdrt.ops.reductions import reduce
from pdrt.ops.registry import Array, Namespace, Type, op


def _squeeze_excite(
    x: Value, w1: Value, b1: Value | None, w2: Value, b2: Value | None, *extras: Value, **attrs: Any
) -> Type:
    gate = (x.shape[0], *(1,) * (x.rank - 2), w2.shape[-1])
    return Type(x.dtype, broadcast_shape(*(each.shape for each in extras[sum(attrs["counts"]) :]), gate))


@op(_squeeze_excite, takes=(FLOAT,), blas=True)
def squeeze_excite(
    xp: Namespace,
    x: Array,
    w1: Array,
    b1: Array | None,
    w2: Array,
    b2: Array | None,
    *extras: Array,
    epilogues: tuple[Expression, Expression],
    counts: tuple[int, int],
    expression: Expression,
) -> Array:
    """The mean over each channels-last image in `x`, through two `matmul`s, is a gate: operand 0 of `expression`.

    Each product has its own of `epilogues`, which takes as many `extras` as `counts` says. `expression` takes the rest.
    """
    first, second = counts[0], sum(counts)
    means = reduce(xp, x, kind="mean", axes=tuple(range(1, x.ndim - 1)))
    hidden = matmul(xp, means, w1, b1, *extras[:first], epilogue=epilogues[0])
    gate = matmul(xp, hidden, w2, b2, *extras[first:second], epilogue=epilogues[1])
    return pointwise(xp, gate, *extras[second:], expression=expression)
