"""The ops' `xp` kernels on CuPy."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.ops import OPS
from pdrt.ops.registry import Array


class _ExactProducts:
    """CuPy, for a process whose CUPY_TF32 has it multiply float32 with 11 bits. That leaves float64 alone."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._cupy, name)
        return functools.partial(_in_float64, found) if name in ("matmul", "einsum", "tensordot") else found


def _in_float64(product: Callable[..., Array], *operands: Any) -> Array:
    are_single = [getattr(each, "dtype", None) == np.float32 for each in operands]
    result = product(*(each.astype(np.float64) if single else each for each, single in zip(operands, are_single)))
    return result.astype(np.float32) if any(are_single) else result


def plain_kernel(cupy: Any, op: str) -> Callable[..., Any]:
    is_loosened = OPS[op].blas and os.environ.get("CUPY_TF32", "0") != "0"
    return functools.partial(OPS[op].kernel, _ExactProducts(cupy) if is_loosened else cupy)
