"""What the opaque pointers of every interface stand for."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdrt import inference
from pdrt.capi.memory import shape_at, view
from pdrt.compiled.records import Port
from pdrt.errors import ConfigError, InputError, StateError, UnsupportedError
from pdrt.inference.config_state import Choices
from pdrt.inference.slots import Slots
from pdrt.runtime.inputs import LoD, check_array

DTYPES = tuple(map(np.dtype, ("float32", "int32", "int64", "uint8", "int8")))
"""By their numbers in C, which are not those of Python's DataType. The legacy interface has the first four."""


class Config(inference.Config):
    """With the switches that only C has."""

    valid = True
    _cached: tuple[Choices, inference.Predictor] | None = None

    def set_buffers(self, program: int, program_size: int, params: int, params_size: int) -> None:
        self.choices.buffers = (
            view(program, np.uint8, [program_size]).tobytes(),
            view(params, np.uint8, [params_size]).tobytes(),
        )

    def invalidate(self) -> None:
        self.valid = False

    def new_predictor(self) -> inference.Predictor:
        if not self.valid:
            raise ConfigError("The config was marked invalid. Make a new one.")
        return inference.create_predictor(self)

    def shared_predictor(self) -> inference.Predictor:
        """For the functions that run a config. It is made again if the config has changed."""
        cached = self._cached
        if cached is None or cached[0] != self.choices or not self.valid:
            cached = self._cached = copy.deepcopy(self.choices), self.new_predictor()
        return cached[1]


def record(hint: str) -> Callable[..., None]:
    """The setter of a switch that changes nothing here."""

    def setter(config: Config, *arguments: Any) -> None:
        config.choices.hints[hint] = {}

    return setter


def recorded(hint: str) -> Callable[[Config], bool]:
    return lambda config: hint in config.choices.hints


def choice(name: str) -> Callable[[Config], bool]:
    return lambda config: bool(getattr(config.choices, name))


def precision(number: int) -> inference.PrecisionType:
    """Binaries from before a function had this argument pass anything, so an unknown number means float32."""
    return inference.PrecisionType(number if 0 <= number <= 2 else 0)


def enable_tensorrt(config: Config, workspace: int, batch: int, subgraph: int, mode: int, *switches: int) -> None:
    config.enable_tensorrt_engine(workspace, batch, subgraph, precision(mode), *map(bool, switches))


def _require_host(place: int) -> None:
    if place != inference.PlaceType.CPU:
        raise UnsupportedError("Tensors are in host memory whatever the device. Ask for PD_PLACE_CPU, or kCPU in C++.")


@dataclass
class Slot:
    """A view of one input or output. It keeps the data alive, so it may outlive its predictor."""

    slots: Slots
    index: int
    declared: Port
    is_input: bool
    destinations: dict[int, np.ndarray]
    """The host's memory that each run fills, by the index of the output. A predictor's slots all have the same one."""

    @property
    def name(self) -> str:
        return self.declared.name

    def dtype(self) -> np.dtype[Any]:
        array = self.slots.input_array(self.index) if self.is_input else self.slots.output(self.index)[0]
        return (self.declared if array is None else array).dtype

    def shape(self) -> Sequence[int]:
        """`[0]` until it has one."""
        if self.is_input:
            return [0] if (shape := self.slots.input_shape(self.index)) is None else shape
        return [0] if (array := self.slots.output(self.index)[0]) is None else array.shape

    def lod(self) -> LoD:
        return self.slots.input_lod(self.index) if self.is_input else self.slots.output(self.index)[1]

    def contents(self, dtype: np.dtype[Any] | None = None) -> np.ndarray:
        array = self.slots.read_input(self.index) if self.is_input else self.slots.read_output(self.index)
        if dtype is not None and dtype != array.dtype:
            raise UnsupportedError(f"{self.name!r} holds {array.dtype}, so it cannot be read as {dtype}.")
        return array

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A failure empties the input, so that old data cannot pass for new."""
        self._require_input()
        try:
            yield
        except BaseException:
            self.slots.empty(self.index)
            raise

    def reshape(self, address: int | None, rank: int) -> None:
        self._require_input()
        try:
            self.slots.reshape(self.index, shape_at(address, rank))
        except BaseException:
            self.slots.reshape(self.index, None)
            raise

    def set_lod(self, lod: LoD) -> None:
        self._require_input()
        self.slots.set_lod(self.index, lod)

    def storage(self, dtype: np.dtype[Any]) -> np.ndarray:
        if (shape := self.slots.input_shape(self.index)) is None:
            raise StateError(f"The input {self.name!r} has no shape. Reshape it first.")
        check_array(self.declared, storage := self.slots.storage(self.index, shape, dtype))
        return storage

    def copy_from(self, address: int | None, dtype: np.dtype[Any]) -> None:
        with self.writing():
            storage = self.storage(dtype)
            storage[...] = view(address, dtype, storage.shape)

    def copy_to(self, address: int | None, dtype: np.dtype[Any]) -> None:
        array = self.contents(dtype)
        view(address, dtype, array.shape)[...] = array

    def writable_address(self, place: int, dtype: np.dtype[Any]) -> int:
        _require_host(place)
        if not self.is_input:
            return self.contents(dtype).ctypes.data
        with self.writing():
            return self.storage(dtype).ctypes.data

    def share(self, address: int | None, dtype: np.dtype[Any], sizes: int | None, rank: int, place: int) -> None:
        """Have each run read this input from the host's memory, or write this output to it."""

        def shared() -> np.ndarray:
            _require_host(place)
            return view(address, dtype, shape_at(sizes, rank))

        if self.is_input:
            with self.writing():
                self.slots.share(self.index, check_array(self.declared, shared()))
        else:
            self.destinations.pop(self.index, None)
            self.destinations[self.index] = shared().reshape(-1)

    def _require_input(self) -> None:
        if not self.is_input:
            raise StateError(f"{self.name!r} is an output, so it can only be read.")


class Predictor:
    def __init__(self, runner: inference.Predictor) -> None:
        self.runner, engine = runner, runner.engine
        # The host calls from one thread at a time, and a goroutine may change threads between any two calls.
        self._slots = Slots(engine.input_names, engine.output_names, tell_threads_apart=False)
        self._destinations: dict[int, np.ndarray] = {}
        self.inputs, self.outputs = (
            [Slot(self._slots, index, port, is_input, self._destinations) for index, port in enumerate(ports)]
            for ports, is_input in ((engine.signature.inputs, True), (engine.signature.outputs, False))
        )

    def run(self) -> bool:
        self._slots.run(self.compute)
        return True

    def compute(self, arrays: list[Any], lods: list[LoD]) -> tuple[list[Any], list[LoD]]:
        results, lods = self.runner.run_arrays(arrays, lods)
        for index, destination in self._destinations.items():
            result = results[index]
            if result.dtype != destination.dtype or result.size > destination.size:
                raise InputError(
                    f"The output {self.outputs[index].name!r} is {result.dtype}{list(result.shape)}, but the memory "
                    f"shared with it holds {destination.size} of {destination.dtype}. Share memory that fits."
                )
            destination[: result.size] = result.reshape(-1)
        return results, lods


def named(slots: Sequence[Slot], name: str) -> Slot:
    """A new view, since each handle is destroyed by itself."""
    for slot in slots:
        if slot.name == name:
            return copy.copy(slot)
    raise StateError(f"{name!r} is not one of {[slot.name for slot in slots]}.")
