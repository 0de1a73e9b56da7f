"""Paddle 1.8's tensors: a typed, shaped view of untyped bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from pdrt.errors import ArgumentTypeError, InputError
from pdrt.inference.arguments import integer
from pdrt.inference.enums import DataType, data_type_of, numpy_dtype


class PaddleBuf:
    """Made from a number of bytes, a list of floats or an array."""

    def __init__(self, data: int | Sequence[float] | np.ndarray = 0) -> None:
        self.reset(np.zeros(data, np.uint8) if isinstance(data, int) else data)

    def reset(self, data: Sequence[float] | np.ndarray) -> None:
        array = np.array(data, data.dtype.newbyteorder("=") if isinstance(data, np.ndarray) else np.float32, order="C")
        self.memory = array.reshape(-1).view(np.uint8)

    def resize(self, length: int) -> None:
        """It never shrinks."""
        self.memory = np.pad(self.memory, (0, max(integer(length, "The length") - self.length(), 0)))

    def length(self) -> int:
        """In bytes."""
        return self.memory.size

    def empty(self) -> bool:
        return not self.length()

    def tolist(self, dtype: str) -> list[Any]:
        return np.frombuffer(self.memory, dtype, self.length() // np.dtype(dtype).itemsize).tolist()

    float_data = partialmethod(tolist, "float32")
    int32_data = partialmethod(tolist, "int32")
    int64_data = partialmethod(tolist, "int64")


class PaddleTensor:
    def __init__(
        self, data: np.ndarray | None = None, name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True
    ) -> None:
        self.name, self.lod, self.data = name, [list(level) for level in lod], PaddleBuf()
        self.shape: Sequence[int] = []
        self.dtype = DataType.FLOAT32
        if data is None:
            return
        if not isinstance(data, np.ndarray):
            raise ArgumentTypeError(f"A PaddleTensor is made from a NumPy array, not from {type(data).__name__}.")
        self.shape, self.dtype = list(data.shape), data_type_of(data.dtype)
        if copy or not (data.flags.c_contiguous and data.dtype.isnative):
            self.data.reset(data)
        else:
            self.data.memory = data.reshape(-1).view(np.uint8)

    def as_ndarray(self) -> np.ndarray:
        dtype, count = numpy_dtype(self.dtype), math.prod(self.shape)
        if min(self.shape, default=0) < 0 or count * dtype.itemsize > self.data.length():
            raise InputError(
                f"The PaddleTensor {self.name!r} has {self.data.length()} bytes of data, "
                f"which do not fill its shape {list(self.shape)} of {dtype}."
            )
        return np.frombuffer(self.data.memory, dtype, count).reshape(self.shape).copy()

    def copy(self) -> PaddleTensor:
        return PaddleTensor(self.as_ndarray(), self.name, self.lod, copy=False)

    @staticmethod
    def checked_list(tensors: Any) -> list[PaddleTensor]:
        if not isinstance(tensors, list | tuple) or not all(isinstance(each, PaddleTensor) for each in tensors):
            raise ArgumentTypeError("This takes a list of PaddleTensor. Wrap each array: [PaddleTensor(array), ...].")
        return list(tensors)
