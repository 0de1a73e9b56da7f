"""A constant's own memory on the device, in the form that its kernel reads. Every other buffer is in the arena."""

from dataclasses import dataclass

import numpy as np

from pdrt.compiler.buffers import Buffer
from pdrt.ops.registry import Array


@dataclass(eq=False)
class Weights(Buffer):
    array: Array = None

    def whole(self) -> Array:
        """The elements, as an operand's offset and strides address them."""
        return self.array


@dataclass(eq=False)
class SplitWeights(Weights):
    """Float32 weights rounded to TF32, and after them what that left out. An operand addresses the first half."""

    def whole(self) -> Array:
        return self.array[0] + self.array[1]


def _rounded_to_tf32(array: np.ndarray) -> np.ndarray:
    rounded = ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return np.where(np.isfinite(array) & np.isfinite(rounded), rounded, array)


def packed(weights: np.ndarray, precision: str) -> np.ndarray:
    """As tensor cores multiply by them: with each column contiguous, and rounded, or for float32 split."""
    columns = np.moveaxis(weights, -1, 0)
    if precision == "float16":
        return columns.astype(np.float16)
    high = _rounded_to_tf32(columns)
    if precision == "tf32":
        return high
    return np.stack([high, np.subtract(columns, high, out=np.zeros_like(high), where=np.isfinite(columns))])
