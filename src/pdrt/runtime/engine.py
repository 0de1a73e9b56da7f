"""One model on one backend: what `pdrt.load`, predictors and their clones all run on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt import plugins
from pdrt.compile_lock import COMPILING
from pdrt.compiled.records import Variant
from pdrt.environment import with_environment
from pdrt.errors import Error, InputError, ModelFormatError, UnsupportedError, unexpected
from pdrt.files.locate import ModelPath
from pdrt.plugins.recycling import Lease
from pdrt.runtime.inputs import LoD, check_adopted, check_array, check_lod, wrong_dtype
from pdrt.runtime.state import State
from pdrt.runtime.variants import Forms, Variants
from pdrt.settings import Settings

if TYPE_CHECKING:
    from pdrt.formats import Program
    from pdrt.runtime.profiling import Profile

__all__ = ["Engine", "Settings"]  # Pickles of format version 1 look for Settings here.


class Engine:
    """Safe from many threads: each run borrows a session."""

    def __init__(self, model: Program | ModelPath, settings: Settings) -> None:
        self.settings = settings
        settings = replace(settings, options=with_environment(settings.options))
        with COMPILING:
            self.backend = plugins.installed().open_backend(settings.options)
        self._variants = variants = Variants(model, self.backend, settings)
        self.label, self.signature, self.precision = variants.label, variants.signature, variants.precision
        self.files, self.program, self.weight = variants.files, variants.program, variants.weight
        self.input_names, self.output_names = ([port.name for port in ports] for ports in self.signature[:2])
        self.state = self.new_state()
        self._sessions: list[plugins.Session] = []
        self._widened: set[Forms] = set()

    @property
    def is_cached(self) -> bool:
        return self._variants.is_cached

    def new_state(self) -> State:
        return State({name: np.asarray(self.weight(name)) for name in self._variants.state_names})

    def run(
        self, arrays: Sequence[Any], lods: Sequence[LoD] | None = None, to_host: bool = True, state: State | None = None
    ) -> tuple[list[Any], list[LoD]]:
        """Run on inputs in the model's order: NumPy arrays, or DLPack objects on the backend's device.

        Gives the outputs, which share memory with nothing else, and their LoDs.
        """
        lods, state = lods or [[]] * len(arrays), state or self.state
        try:
            session = self._sessions.pop()
        except IndexError:
            session = self.backend.new_session()
        try:
            with session:
                if not state.arrays:
                    return self._run(session, arrays, lods, to_host, state)
                with state.lock:
                    return self._run(session, arrays, lods, to_host, state)
        except Error:
            raise
        except Exception as error:
            raise unexpected(f"Running {self.label}", error) from error
        finally:
            self._sessions.append(session)

    def profiled(self) -> tuple[Engine, Profile]:
        """The same model, with every run timed node by node."""
        from pdrt.runtime.profiling import Profile

        profile = Profile()
        return Engine(self.program(), replace(self.settings, profile=profile, debug_dir=None)), profile

    def shrink(self) -> int:
        """Give back the memory that recent runs did not need."""
        return sum(session.shrink() for session in list(self._sessions))

    def _run(
        self, session: plugins.Session, arrays: Sequence[Any], lods: Sequence[LoD], to_host: bool, state: State
    ) -> tuple[list[Any], list[LoD]]:
        backend = self.backend
        inputs, offsets, forms = [], [], []
        for port, array, lod in zip(self.signature.inputs, arrays, lods, strict=True):
            if isinstance(array, np.ndarray):
                array = check_array(port, array)
                inputs.append(array if backend.on_host else backend.to_device(array))
                forms.append((array.dtype, array.ndim, len(lod)))
            else:
                inputs.append(array := backend.adopt(array))
                forms.append((check_adopted(port, array, backend), port.rank, len(lod)))
            if lod:
                offsets += check_lod(port.name, lod, array.shape)
        for array in state.arrays.values():
            forms.append((array.dtype, array.ndim, 0))
        inputs += *offsets, *state.arrays.values()
        variant, results = self._execute(session, tuple(forms), inputs)
        count, on_host, outputs = len(self.output_names), variant.executable.outputs_on_host, list[Any]()
        for index, result in enumerate(results):
            if on_host[index]:
                outputs.append(_unshared(result, inputs, outputs))
            elif to_host or index >= count:
                outputs.append(np.asarray(backend.to_host(result), order="C"))
            else:
                outputs.append(backend.copy_on_device(result))
        rest = iter(outputs[count:])
        lods = [[next(rest).tolist() for _ in range(levels)] if levels else [] for levels in variant.output_lod_levels]
        if state.arrays:
            state.arrays = dict(zip(state.arrays, rest))
        return outputs[:count], lods

    def _execute(self, session: plugins.Session, forms: Forms, inputs: list[Any]) -> tuple[Variant, list[Any]]:
        if self._widened and forms in self._widened:
            return self._execute_widened(session, forms, inputs)
        try:
            return self._variants.run(session, forms, inputs)
        except (ModelFormatError, UnsupportedError) as error:
            if any(port.dtype != dtype for port, (dtype, _, _) in zip(self.signature.inputs, forms)):
                self._widened.add(forms)
                return self._execute_widened(session, forms, inputs)
            if isinstance(error, UnsupportedError):
                raise
            raise self._refusal(forms, inputs, error) from error
        except InputError as error:
            raise self._refusal(forms, inputs, error) from error

    def _execute_widened(self, session: plugins.Session, forms: Forms, inputs: list[Any]) -> tuple[Variant, list[Any]]:
        """Like Paddle, pdrt computes in the integer type that it is fed. Where the ops do not, int32 becomes int64."""
        changed_forms, changed_inputs = list(forms), list(inputs)
        for index, (port, (dtype, rank, levels)) in enumerate(zip(self.signature.inputs, forms)):
            if not np.can_cast(dtype, port.dtype):
                raise wrong_dtype(port, dtype)
            if dtype != port.dtype:
                changed_forms[index] = port.dtype, rank, levels
                changed_inputs[index] = self.backend.cast_on_device(inputs[index], port.dtype)
        return self._execute(session, tuple(changed_forms), changed_inputs)

    def _refusal(self, forms: Forms, inputs: list[Any], cause: Error) -> InputError:
        for port, (_, _, levels) in zip(self.signature.inputs, forms):
            if isinstance(cause, ModelFormatError) and levels != port.lod_level:
                return InputError(
                    f"The input {port.name!r} has {levels} LoD levels, and the model needs {port.lod_level}. "
                    "Set its LoD."
                )
        fed = ", ".join(f"{name!r} {list(array.shape)}" for name, array in zip(self.input_names, inputs))
        return InputError(f"{self.label} cannot run on the inputs {fed}. {str(cause).rstrip('.')}.")


def _unshared(array: np.ndarray, inputs: list[Any], outputs: list[Any]) -> np.ndarray:
    is_own = array.flags.owndata or type(array.base) is Lease
    if is_own and array.flags.c_contiguous and not any(array is other for other in (*inputs, *outputs)):
        return array
    return np.array(array, order="C")
