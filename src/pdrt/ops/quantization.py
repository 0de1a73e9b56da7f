"""Quantisation as a model states it (QDQ form), simulated in floats. The zero point is always 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.ops.elementwise import arithmetic, larger, smaller
from pdrt.ops.operands import FLOAT
from pdrt.ops.registry import OPS, Array, Namespace, op, same_type

_MOVES = frozenset({"reshape", "transpose", "slice"})


def just_under_half(dtype: np.dtype[Any]) -> Any:
    """What to add before truncating, to round. A whole half would carry the largest number below 0.5 up to 1."""
    return np.nextafter(dtype.type(0.5), dtype.type(0))


@op(same_type, takes=(FLOAT,), elementwise=True)
def quantize(xp: Namespace, x: Array, *, low: int, high: int, ties_to_even: bool) -> Array:
    """The whole number from `low` to `high` that is nearest to `x`, as a float. Other ties go away from zero.

    `x` counts steps: the division by the step is a `mul` of its own, which can fold into the layer before it.
    """
    rounded = xp.rint(x) if ties_to_even else xp.trunc(x + xp.copysign(just_under_half(x.dtype), x))
    return smaller(xp, x.dtype.type(high), larger(xp, x.dtype.type(low), rounded))


@op(arithmetic, elementwise=True)
def dequantize(xp: Namespace, levels: Array, step: Array) -> Array:
    """`levels * step`, where `levels` are whole numbers."""
    return levels * step


def as_levels(array: np.ndarray) -> np.ndarray | None:
    """`array` as int8, if that changes no element."""
    with np.errstate(invalid="ignore"):
        levels = array.astype(np.int8)
    return levels if np.array_equal(levels, array) else None


def levels_after(op: str, operands: Sequence[Value], attrs: dict[str, Any], result: np.ndarray) -> np.ndarray | None:
    """The levels of a constant that was folded from `operands`. They follow a weight as it is scaled and laid out."""
    if not operands or operands[0].constant is None or result.dtype.kind != "f":
        return None
    source, levels = operands[0].constant, operands[0].levels
    if op == "quantize":
        return as_levels(result)
    if op in _MOVES:
        return None if levels is None else OPS[op].kernel(np, levels, **attrs)
    if op not in ("cast", "dequantize", "mul", "div") or source.shape != result.shape:
        return None
    return as_levels(source) if levels is None and (op == "dequantize" or source.dtype == np.int8) else levels
