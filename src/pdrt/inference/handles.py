"""Handles on a predictor's inputs, outputs and weights. They may be taken before the first run, and kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from pdrt.compiled.records import Port
from pdrt.errors import ArgumentTypeError, InputError, StateError, UnsupportedError
from pdrt.inference.arguments import integers
from pdrt.inference.enums import DataType, data_type_of
from pdrt.inference.hooks import Watcher
from pdrt.inference.slots import Slots
from pdrt.inference.uncopyable import Uncopyable
from pdrt.plugins import Backend
from pdrt.runtime.inputs import LoD, check_adopted, check_array
from pdrt.runtime.state import State

_WIDENED = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "float64"}
"""What Paddle does with the dtypes that its handles lack."""
_DLPACK_CPU = 1


class Tensor(Uncopyable):
    """A named tensor of one predictor. Only an input can be written."""

    _instead_of_copying = "Call copy_to_cpu() for its data, or take a handle from predictor.clone()."

    def __init__(self, name: str) -> None:
        self._name = name

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        """`[0]` until it has data."""
        array = self._array()
        return [0] if array is None else list(array.shape)

    def type(self) -> DataType:
        """FLOAT32 until it has data."""
        array = self._array()
        return DataType.FLOAT32 if array is None else data_type_of(array.dtype)

    def lod(self) -> LoD:
        return [list(level) for level in self._lod()]

    def copy_to_cpu(self) -> np.ndarray:
        """A new array, which later runs leave alone."""
        return self._array().copy()

    def reshape(self, shape: Sequence[int], /) -> None:
        """Never needed: `copy_from_cpu` takes the shape from its array."""
        self._refuse_writing()

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Feed a copy of `data`, which must have the input's dtype and rank."""
        self._refuse_writing()

    def share_external_data(self, data: Any) -> None:
        """Feed a tensor, a NumPy array or a DLPack object with no copy, so that later changes to it show."""
        self._refuse_writing()

    def share_external_data_by_ptr_name(self, data: Any, shape: Any, dtype: Any, place: Any) -> None:
        raise UnsupportedError(
            f"{self._name!r} cannot be fed by the name of its memory. Pass an array over it to share_external_data."
        )

    def set_lod(self, lod: Sequence[Sequence[int]], /) -> None:
        """Set the offsets of each level. They stay until they are set again."""
        self._refuse_writing()

    def _array(self) -> Any:
        raise NotImplementedError

    def _lod(self) -> LoD:
        return []

    def _refuse_writing(self) -> NoReturn:
        raise StateError(f"{self._name!r} is not an input, so it can only be read. See get_input_names().")


class InputTensor(Tensor):
    def __init__(self, declared: Port, slots: Slots, index: int, backend: Backend) -> None:
        super().__init__(declared.name)
        self._slots, self._index, self._declared, self._backend = slots, index, declared, backend

    def shape(self) -> list[int]:
        shape = self._slots.input_shape(self._index)
        return [0] if shape is None else list(shape)

    def type(self) -> DataType:
        array = self._array()
        if array is None or isinstance(array, np.ndarray):
            return super().type()
        return data_type_of(check_adopted(self._declared, array, self._backend))

    def reshape(self, shape: Sequence[int], /) -> None:
        self._slots.reshape(self._index, integers(shape, "A shape"))

    def copy_from_cpu(self, data: np.ndarray) -> None:
        if not isinstance(data, np.ndarray):
            raise ArgumentTypeError(
                f"The input {self._name!r} takes a NumPy array of {self._declared.dtype}, not {type(data).__name__}."
            )
        self._slots.copy_in(self._index, self._checked(data), self._backend.copy_on_host)

    def share_external_data(self, data: Any) -> None:
        if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] != _DLPACK_CPU:
            if self._backend.on_host:
                raise InputError(f"The input {self._name!r} is on a device, but the predictor is for the CPU. Copy it.")
            check_adopted(self._declared, array := self._backend.adopt(data), self._backend)
        elif hasattr(data, "__array__"):
            array = self._checked(np.asarray(data))
        elif hasattr(data, "__dlpack__"):
            array = self._checked(np.from_dlpack(data))
        else:
            raise ArgumentTypeError(f"The input {self._name!r} takes a tensor or an array, not {type(data).__name__}.")
        self._slots.share(self._index, array)

    def set_lod(self, lod: Sequence[Sequence[int]], /) -> None:
        if not hasattr(lod, "__iter__"):
            raise ArgumentTypeError(f"The LoD of {self._name!r} must be a list of levels, not {lod!r}.")
        self._slots.set_lod(self._index, [integers(level, f"Each LoD level of {self._name!r}") for level in lod])

    def copy_to_cpu(self) -> np.ndarray:
        array = self._slots.read_input(self._index)
        return array.copy() if isinstance(array, np.ndarray) else self._backend.to_host(array)

    def _checked(self, array: np.ndarray) -> np.ndarray:
        if array.dtype != self._declared.dtype:
            if array.dtype.kind not in "biufc":
                raise ArgumentTypeError(f"The input {self._name!r} must be {self._declared.dtype}, not {array.dtype}.")
            if (wider := _WIDENED.get(array.dtype.name)) and np.dtype(wider).kind == self._declared.dtype.kind:
                array = array.astype(wider)
        return check_array(self._declared, array)

    def _array(self) -> Any:
        return self._slots.input_array(self._index)

    def _lod(self) -> LoD:
        return self._slots.input_lod(self._index)


class OutputTensor(Tensor):
    def __init__(self, name: str, slots: Slots, index: int, backend: Backend) -> None:
        super().__init__(name)
        self._slots, self._index, self._backend = slots, index, backend

    def copy_to_cpu(self) -> np.ndarray:
        array = self._slots.read_output(self._index)
        self._backend.copy_on_host(copy := self._backend.empty_on_host(array.shape, array.dtype), array)
        return copy

    def _array(self) -> np.ndarray | None:
        return self._slots.output(self._index)[0]

    def _lod(self) -> LoD:
        return self._slots.output(self._index)[1]


class WeightTensor(Tensor):
    def __init__(self, name: str, loaded: np.ndarray, state: State) -> None:
        super().__init__(name)
        self._loaded, self._state = loaded, state

    def _array(self) -> np.ndarray:
        return self._state.arrays.get(self._name, self._loaded)


class InnerTensor(Tensor):
    def __init__(self, name: str, watcher: Watcher) -> None:
        super().__init__(name)
        self._watcher = watcher

    def copy_to_cpu(self) -> np.ndarray:
        if (array := self._array()) is None:
            raise StateError(f"{self._name!r} has no data. Take its handle before calling run().")
        return array.copy()

    def _array(self) -> np.ndarray | None:
        return (self._watcher.latest or {}).get(self._name)
