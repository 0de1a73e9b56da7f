"""What stands for `paddle.Tensor` where the inference interface takes or gives one."""

from typing import Any

import numpy as np


class EagerTensor:
    """An array, with the part of `paddle.Tensor` that reads it. It does no arithmetic: take `numpy()` for that."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def numpy(self) -> np.ndarray:
        return self._array.copy()

    def tolist(self) -> Any:
        return self._array.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype},\n{self._array})"
