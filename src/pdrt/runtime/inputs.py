"""Checks on what a user feeds. Declared sizes are often false, so the ops check those."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.compiled.records import Port
from pdrt.compiled.size_functions import MAX_ELEMENTS
from pdrt.errors import InputError
from pdrt.plugins import Backend

LoD = list[list[int]]
"""Offsets for each level, outermost first."""
_IDS = frozenset({np.dtype(np.int32), np.dtype(np.int64)})
_NOT_SIZES = frozenset({bool, float, complex})
"""What a size can be when it is read from a tensor of the wrong dtype."""


def check_array(port: Port, array: np.ndarray) -> np.ndarray:
    """`array`, in this machine's byte order. As in Paddle, int32 and int64 may stand for each other."""
    if array.dtype != port.dtype:
        native = array.dtype.newbyteorder("=")
        if not _takes(port, native):
            raise wrong_dtype(port, array.dtype)
        array = array.astype(native, copy=False)
    if array.ndim != len(port.shape):
        raise _wrong_rank(port, array.shape)
    return array


def check_adopted(port: Port, array: Any, backend: Backend) -> np.dtype[Any]:
    """The dtype of an array of the backend's, which need not be like NumPy's."""
    dtype = backend.dtype_of(array)
    if dtype is None or not _takes(port, dtype):
        raise wrong_dtype(port, array.dtype)
    if len(array.shape) != len(port.shape):
        raise _wrong_rank(port, array.shape)
    return dtype


def _takes(port: Port, dtype: np.dtype[Any]) -> bool:
    return dtype == port.dtype or {dtype, port.dtype} <= _IDS


def _wrong_rank(port: Port, shape: Sequence[int]) -> InputError:
    return InputError(
        f"The input {port.name!r} must have {port.rank} dimensions, like {list(port.shape)} "
        f"(-1 is any size), but its shape is {list(shape)}."
    )


def wrong_dtype(port: Port, dtype: np.dtype[Any]) -> InputError:
    return InputError(
        f"The input {port.name!r} must be {port.dtype}, not {dtype}. Convert it with .astype('{port.dtype}')."
    )


def check_lod(name: str, lod: Sequence[Sequence[int]], shape: Sequence[int]) -> list[np.ndarray]:
    try:
        levels = [np.asarray(level) for level in lod]
    except ValueError as error:
        raise InputError(f"The LoD of the input {name!r} must have a flat list of offsets for each level.") from error
    ends = [level.size - 1 for level in levels[1:]] + [shape[0] if shape else -1]
    for level, end in zip(levels, ends):
        well_formed = level.ndim == 1 and level.size and level.dtype.kind in "iu"
        if not well_formed or level[0] != 0 or level[-1] != end or (level[1:] < level[:-1]).any():
            raise InputError(
                f"The LoD of the input {name!r} is not valid: a level must be offsets that rise from 0 to {end}, "
                f"not {np.array2string(level, separator=', ', threshold=20)}."
            )
    return [level.astype(np.int64) for level in levels]


def is_possible(shape: Sequence[int]) -> bool:
    """Whether native code can work out every offset into such a tensor, with no overflow."""
    whole = _NOT_SIZES.isdisjoint(map(type, shape))
    return whole and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) <= MAX_ELEMENTS
