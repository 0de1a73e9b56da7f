"""`Predictor`: named input and output slots over an Engine, which its clones share."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from pdrt.errors import ArgumentTypeError, ConfigError, InputError, StateError
from pdrt.inference.arguments import integer
from pdrt.inference.config import Config
from pdrt.inference.eager import EagerTensor
from pdrt.inference.handles import InnerTensor, InputTensor, OutputTensor, Tensor, WeightTensor
from pdrt.inference.hooks import Hook, ShapeRanges, Watcher
from pdrt.inference.slots import Slots
from pdrt.inference.uncopyable import Uncopyable
from pdrt.plugins import Backend
from pdrt.runtime.profiling import Profile

if TYPE_CHECKING:
    from typing_extensions import Self

_TRACE_FILE = "pdrt_profile.json"


def _report(profile: Profile, backend: Backend, trace: Path) -> None:
    """As in Paddle, a profile appears when the predictor and its clones are gone, or the process ends."""
    if profile.slowest_first():
        print(profile.table(backend.measure_peaks()))
        try:
            profile.write_trace(trace)
        except OSError as error:
            print(f"The trace cannot be written to {trace}: {error.strerror}.")


class Predictor(Uncopyable):
    _instead_of_copying = "Call clone() for another in this process, or send the Config and create one from it."

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise ArgumentTypeError(f"A predictor is made from a Config, not from {type(config).__name__}.")
        choices = config.choices
        self.engine = choices.open_engine()
        self._shape_ranges = ShapeRanges(choices.shape_range_path) if choices.collects_shape_ranges else None
        self._start_empty()
        if profile := self.engine.settings.profile:
            weakref.finalize(self.engine, _report, profile, self.engine.backend, Path(_TRACE_FILE).absolute())

    def _start_empty(self) -> None:
        engine, backend = self.engine, self.engine.backend
        slots = self._slots = Slots(engine.input_names, engine.output_names)
        self._inputs = {
            port.name: InputTensor(port, slots, index, backend) for index, port in enumerate(engine.signature.inputs)
        }
        self._outputs = {
            name: OutputTensor(name, slots, index, backend) for index, name in enumerate(engine.output_names)
        }
        # Paddle's clones share the persistable variables of a ProgramDesc, and load those of a PIR program anew.
        self._state = engine.new_state() if engine.signature.dialect == "pir" else engine.state
        self._watcher = self._shape_ranges and Watcher(self.engine, self._shape_ranges)

    def clone(self) -> Self:
        """A predictor with the same weights and compiled code, and no inputs, outputs or hooks."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._start_empty()
        return twin

    def get_input_names(self) -> list[str]:
        return list(self.engine.input_names)

    def get_output_names(self) -> list[str]:
        return list(self.engine.output_names)

    def get_input_handle(self, name: str, /) -> Tensor:
        return self._inputs.get(name) or self._other_handle(name, self._outputs)

    def get_output_handle(self, name: str, /) -> Tensor:
        return self._outputs.get(name) or self._other_handle(name, self._inputs)

    @overload
    def run(self) -> None: ...
    @overload
    def run(self, inputs: Sequence[Any]) -> list[EagerTensor]: ...
    def run(self, inputs: Sequence[Any] | None = None) -> list[EagerTensor] | None:
        """Run on what the handles were fed; or on tensors or arrays in the model's order, and give the outputs."""
        if inputs is not None:
            with self._slots.one_call():
                return self._run_list(inputs)
        self._slots.run(self.run_arrays)
        return None

    def run_arrays(self, arrays: list[Any], lods: list[Any]) -> tuple[list[Any], list[Any]]:
        """Not in Paddle. Give the outputs and their LoDs with no copy, and leave the handles alone."""
        return (self._watcher or self.engine).run(arrays, lods, state=self._state)

    def try_shrink_memory(self) -> int:
        """Give back the memory that recent runs did not need, and return the number of bytes. Outputs stay readable."""
        return self.engine.shrink()

    def clear_intermediate_tensor(self) -> None:
        self.engine.shrink()

    def register_input_hook(self, hook: Hook, /) -> None:
        """Have each run call `hook(op_type, name, tensor)` for every input of the exported ops. This is slow."""
        self._watched(hook).input_hooks.append(hook)

    def register_output_hook(self, hook: Hook, /) -> None:
        """As `register_input_hook`, for every output."""
        self._watched(hook).output_hooks.append(hook)

    def _run_list(self, inputs: Sequence[Any]) -> list[EagerTensor]:
        if not isinstance(inputs, list | tuple):
            raise ArgumentTypeError(f"run takes a list with a tensor for each input, not {type(inputs).__name__}.")
        self._check_count(inputs)
        for handle, given in zip(self._inputs.values(), inputs):
            handle.share_external_data(given)
        self._slots.run(self.run_arrays)
        return [EagerTensor(self._outputs[name].copy_to_cpu()) for name in self.get_output_names()]

    def _check_count(self, inputs: Sequence[Any]) -> None:
        if len(inputs) != len(self._inputs):
            raise InputError(f"The model takes the inputs {self.get_input_names()}, but was given {len(inputs)}.")

    def _watched(self, hook: Hook) -> Watcher:
        if not callable(hook):
            raise ArgumentTypeError(f"A hook must be a function of (op_type, name, tensor), not {hook!r}.")
        self._watcher = self._watcher or Watcher(self.engine, None)
        return self._watcher

    def _other_handle(self, name: str, handles: Mapping[str, Tensor]) -> Tensor:
        if name in handles:
            return handles[name]
        if (loaded := self.engine.weight(name)) is not None:
            return WeightTensor(name, loaded, self._state)
        if not self.engine.settings.optimizes:
            watcher = self._watcher or Watcher(self.engine, None)
            if name in watcher.names:
                return self._inner_handle(name, watcher)
        raise StateError(
            f"The model has no input, output or weight named {name!r}. "
            f"Its inputs are {self.get_input_names()}, and its outputs {self.get_output_names()}. "
            "A tensor between its ops has a handle only after switch_ir_optim(False)."
        )

    def _inner_handle(self, name: str, watcher: Watcher) -> Tensor:
        """Paddle's also shows the run before it was taken. That run is done again, if nothing has changed since."""
        self._watcher = watcher
        if watcher.latest is None:
            watcher.latest = {}
            if self._slots.holds_inputs_of_latest_run() and not self._state.arrays:
                self.run()
        return InnerTensor(name, watcher)


def create_predictor(config: Config, /) -> Predictor:
    return Predictor(config)


class PredictorPool(Uncopyable):
    """A predictor and its clones, one for each thread."""

    _instead_of_copying = "Copy or send the Config, and make another pool from it."

    def __init__(self, config: Config, size: int, /) -> None:
        if integer(size, "The size of a pool") < 1:
            raise ConfigError(f"A pool needs at least one predictor, not {size}.")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int, /) -> Predictor:
        if not 0 <= integer(index, "The index") < len(self._predictors):
            raise ConfigError(f"The pool has {len(self._predictors)} predictors, so there is none at {index}.")
        return self._predictors[index]

    retrive = retrieve  # as Paddle 2.6 spells it
