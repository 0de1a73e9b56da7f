"""The inputs and outputs of a predictor. The handles of Python and of C are views of these."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pdrt.errors import InputError, StateError
from pdrt.inference.sharing import Caller, Sharing
from pdrt.runtime.inputs import LoD

Shape = tuple[int, ...]


class Slots:
    """An input is an array, a shape and a LoD, each written apart, and None until then."""

    def __init__(self, input_names: list[str], output_names: list[str], tell_threads_apart: bool = True) -> None:
        self._input_names, self._output_names = input_names, output_names
        self._first_shape, self._first_lod = len(input_names), 2 * len(input_names)
        """The keys are those of the arrays, then those of the shapes, then those of the LoDs."""
        self._sharing = Sharing(3 * input_names, tell_threads_apart)
        self._lock = self._sharing.lock

    def copy_in(self, index: int, array: np.ndarray, copy: Callable[[np.ndarray, np.ndarray], None]) -> None:
        with self._lock:
            copy(self._storage(self._sharing.enter(), index, array.shape, array.dtype), array)

    def storage(self, index: int, shape: Shape, dtype: np.dtype[Any]) -> np.ndarray:
        """The memory that the next run reads. It stays in place while the dtype and number of elements do."""
        with self._lock:
            return self._storage(self._sharing.enter(), index, shape, dtype)

    def share(self, index: int, array: Any) -> None:
        with self._lock:
            caller = self._sharing.enter()
            self._sharing.write(caller, index, array)
            self._sharing.write(caller, self._first_shape + index, tuple(array.shape))

    def empty(self, index: int) -> None:
        self._write(index, None)

    def reshape(self, index: int, shape: Sequence[int] | None) -> None:
        self._write(self._first_shape + index, None if shape is None else tuple(shape))

    def set_lod(self, index: int, lod: LoD) -> None:
        self._write(self._first_lod + index, lod)

    def input_array(self, index: int) -> Any:
        """As it was fed, or None."""
        return self._look(index)

    def input_shape(self, index: int) -> Shape | None:
        return self._look(self._first_shape + index)

    def input_lod(self, index: int) -> LoD:
        return self._look(self._first_lod + index) or []

    def read_input(self, index: int) -> Any:
        """As a run would see it."""
        with self.one_call():
            array, shape = self.input_array(index), self.input_shape(index)
        if array is None or shape is None:
            raise StateError(f"The input {self._input_names[index]!r} has no data. Feed it first.")
        return self._shaped(index, array, shape)

    def run(self, compute: Callable[[list[Any], list[LoD]], tuple[list[Any], list[LoD]]]) -> None:
        """A run that fails leaves no outputs, so that old data cannot pass for new."""
        sharing, outer = self._sharing, None
        try:
            with self._lock:
                caller = sharing.enter()
                outer, sharing.busy = sharing.busy, caller.author
                run, values = sharing.begin_run(caller)
            arrays, lods = [], []
            for index in range(self._first_shape):
                arrays.append(self._shaped(index, values[index], values[self._first_shape + index]))
                lods.append(values[self._first_lod + index] or [])
            arrays, run.lods = compute(arrays, lods)
            run.arrays = arrays
        finally:
            sharing.busy = outer

    def holds_inputs_of_latest_run(self) -> bool:
        """False for shared memory, which may have changed unseen."""
        with self._lock:
            caller = self._sharing.enter()
            are_copies = all(write and write.is_private for write in caller.writes[: self._first_shape])
            return bool(caller.run and caller.run.arrays and are_copies and not caller.has_fed())

    def output(self, index: int) -> tuple[np.ndarray | None, LoD]:
        """For its shape, dtype and LoD. This does not count as reading it."""
        with self._lock:
            run = self._sharing.run_to_read(self._sharing.enter(), index, takes_data=False)
        return (run.arrays[index], run.lods[index]) if run and run.arrays else (None, [])

    def read_output(self, index: int) -> np.ndarray:
        with self._lock:
            run = self._sharing.run_to_read(self._sharing.enter(), index, takes_data=True)
            if run is None or run.arrays is None:
                raise StateError(f"The output {self._output_names[index]!r} has no data: no run has succeeded.")
            return run.arrays[index]

    @contextmanager
    def one_call(self) -> Iterator[None]:
        """Any call that another thread makes meanwhile counts as overlapping."""
        sharing, outer = self._sharing, None
        try:
            with self._lock:
                caller = sharing.enter()
                outer, sharing.busy = sharing.busy, caller.author
            yield
        finally:
            sharing.busy = outer

    def _write(self, key: int, value: Any) -> None:
        with self._lock:
            self._sharing.write(self._sharing.enter(), key, value)

    def _look(self, key: int) -> Any:
        with self._lock:
            return self._sharing.look(self._sharing.enter(), key)

    def _storage(self, caller: Caller, index: int, shape: Shape, dtype: np.dtype[Any]) -> np.ndarray:
        old = caller.writes[index]
        fits = old and old.is_private and old.value.dtype == dtype and old.value.size == math.prod(shape)
        array = old.value.reshape(shape) if old and fits else np.zeros(shape, dtype)
        self._sharing.write(caller, index, array, is_private=True)
        self._sharing.write(caller, self._first_shape + index, shape)
        return array

    def _shaped(self, index: int, array: Any, shape: Shape | None) -> Any:
        if array is None or shape is None:
            raise InputError(f"The input {self._input_names[index]!r} was not fed. Copy data to its handle first.")
        try:
            return array if array.shape == shape else array.reshape(shape)
        except ValueError:
            raise InputError(
                f"The input {self._input_names[index]!r} was reshaped to {list(shape)}, but holds data of shape "
                f"{list(array.shape)}. Feed it after reshaping it."
            ) from None
