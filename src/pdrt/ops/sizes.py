"""Ops that join sizes and tensors."""

from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.ops.registry import Array, Namespace, Type, op, same_type


@op(lambda elements, shape, dtype: Type(dtype, shape), host=True)
def from_sizes(xp: Namespace, *, elements: tuple[int, ...], shape: tuple[int, ...], dtype: Any) -> Array:
    if any(isinstance(each, int) and not -(2**63) <= each < 2**63 for each in elements):
        raise InputError(f"the sizes {elements} do not fit in 64 bits")
    return np.array(elements).astype(dtype).reshape(shape)


@op(same_type, host=True)
def read_sizes(xp: Namespace, x: Array) -> Array:
    """The runtime binds the symbols in the result's `contents` to its elements."""
    return x


@op(lambda **attrs: [], host=True)
def check(
    xp: Namespace, *, holds: bool, message: str, sizes: tuple[Any, ...], is_guard: bool = False, question: Any = None
) -> list[Array]:
    """The runtime evaluates it while a shape is planned. If a guard fails, another variant runs instead."""
    if not holds:
        raise InputError(message.format(*sizes))
    return []
