"""Ops that join sizes and tensors."""

from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.ops.registry import Array, Namespace, Type, op, same_type


@op(lambda elements, shape, dtype: Type(dtype, shape), host=True)
def from_sizes(xp: Namespace, *, elements: tuple[int, ...], shape: tuple[int, ...], dtype: Any) -> Array:
    """A tensor of `shape` and `dtype` that holds `elements` in row-major order. Refuses integers beyond 64 bits."""
    if any(isinstance(each, int) and not -(2**63) <= each < 2**63 for each in elements):
        raise InputError(f"the sizes {elements} do not fit in 64 bits")
    return np.array(elements).astype(dtype).reshape(shape)


@op(same_type, host=True)
def read_sizes(xp: Namespace, x: Array) -> Array:
    """Gives `x`. The runtime then uses its elements as sizes, by binding the symbols in the result's `contents`."""
    return x


@op(lambda x, after: Type(x.dtype, (None,) * x.rank))
def with_new_sizes(xp: Namespace, x: Array, *, after: tuple[int, ...]) -> Array:
    """Gives `x`, with a new symbol for each size. It runs only once the sizes in `after` are known, and checked."""
    return x


@op(lambda **attrs: [], host=True)
def check(
    xp: Namespace, *, holds: bool, message: str, sizes: tuple[Any, ...], is_guard: bool = False, question: Any = None
) -> list[Array]:
    """Has no results. Unless `holds`, refuses the run with `message.format(*sizes)`.

    The runtime evaluates it while a shape is planned. If `is_guard`, a failure runs another variant of the graph
    instead, and `question` names the guess about data that failed.
    """
    if not holds:
        raise InputError(message.format(*sizes))
    return []
