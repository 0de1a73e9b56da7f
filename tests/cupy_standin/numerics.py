"""Where CuPy and the card compute otherwise than NumPy does."""

import os

import numpy as np


def truncated_to_tf32(array):
    """What tensor cores make of a float32."""
    return (np.array(array).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def _is_float(*operands):
    return np.result_type(*operands).kind == "f"


def floor_divide(a, b):
    return np.floor(np.divide(a, b)) if _is_float(a, b) else np.floor_divide(a, b)


def remainder(a, b):
    return np.subtract(a, floor_divide(a, b) * b) if _is_float(a, b) else np.remainder(a, b)


def fmod(a, b):
    if _is_float(a, b):
        return np.fmod(a, b)
    return np.nan_to_num(np.fmod(a, b, dtype=np.float64)).astype(np.result_type(a, b))


def power(a, b):
    """A negative integer power gives a number, where NumPy raises."""
    return np.power(a, b) if _is_float(a, b) else np.power(a, b, dtype=np.float64).astype(np.result_type(a, b))


def astype(array, dtype, **options):
    """A float that is out of an integer type's range saturates, and NaN becomes 0."""
    if array.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return array.astype(dtype, **options)
    limits, wide = np.iinfo(dtype), np.nan_to_num(array.astype(np.float64))
    inside = np.where(wide <= limits.min, np.array(limits.min, dtype), wide.astype(dtype))
    return np.where(wide >= limits.max, np.array(limits.max, dtype), inside)


def pad(array, pad_width, mode="constant", **options):
    if mode == "wrap" and any(max(pair) > size for pair, size in zip(pad_width, array.shape)):
        raise ValueError("CuPy wraps wrongly where the padding is wider than the axis")
    return np.pad(array, pad_width, mode, **options)


def matmul(a, b):
    is_loosened = os.environ.get("CUPY_TF32") == "1" and a.dtype == b.dtype == np.float32 and max(a.ndim, b.ndim) < 3
    return np.matmul(*map(truncated_to_tf32, (a, b))) if is_loosened else np.matmul(a, b)


IN_PLACE_OF = {
    **{getattr(np, each.__name__): each for each in (floor_divide, remainder, fmod, power, pad, matmul)},
    np.ndarray.__floordiv__: floor_divide,
    np.ndarray.__mod__: remainder,
    np.ndarray.__pow__: power,
    np.ndarray.__matmul__: matmul,
    np.ndarray.astype: astype,
}
