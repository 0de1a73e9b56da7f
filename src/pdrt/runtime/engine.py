"""One model on one backend: what `pdrt.load`, predictors and their clones all run on."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdrt import analysis, plugins
from pdrt.errors import Error, InputError, unexpected, wrapping_unexpected
from pdrt.formats import Program
from pdrt.ops.sizes import WrongGuess
from pdrt.runtime.executable import Executable
from pdrt.runtime.forking import COMPILING
from pdrt.runtime.inputs import LoD, check_array, check_lod
from pdrt.runtime.profiling import Profile

_VARIANTS_KEPT = 4
_BYTES_WORTH_A_COLLECTION = 4 << 20


@dataclass(frozen=True)
class Settings:
    options: plugins.Options = field(default_factory=plugins.Options)
    passes: tuple[str, ...] | None = None
    """The optional passes to run. None means the backend's own choice."""
    plans_kept: int = 64
    """For each stage."""
    debug_dir: Path | None = None
    skipped_passes: frozenset[str] = frozenset()
    """Optional passes to leave out, whoever chose them."""
    profile: Profile | None = None


class Variant(NamedTuple):
    """The model compiled for inputs with given numbers of LoD levels."""

    executable: Executable
    output_lod_levels: tuple[int, ...]
    wrong_guesses: frozenset[Any]


class Engine:
    """Safe from many threads: each run borrows a session, and nothing else that it touches changes."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings
        with COMPILING:
            self.backend = plugins.installed().open_backend(settings.options)
        self._sessions: list[plugins.Session] = []
        self._variants: dict[tuple[int, ...], Variant] = {}
        self._compile(tuple(value.lod_level for value in program.graph.inputs), frozenset())

    def __del__(self) -> None:
        """Graphs are cycles, and the collector counts objects, not bytes: left alone, it frees weights far too late."""
        if sys.is_finalizing():
            return
        held = sum(weight.constant.nbytes for weight in self.program.weights.values() if weight.constant is not None)
        if held >= _BYTES_WORTH_A_COLLECTION:
            vars(self).clear()
            gc.collect()

    def run(
        self, arrays: Sequence[Any], lods: Sequence[LoD] | None = None, to_host: bool = True
    ) -> tuple[list[Any], list[LoD]]:
        """Run on inputs in the model's order: NumPy arrays, or DLPack objects on the backend's device.

        Gives the outputs, which share memory with nothing else, and their LoDs.
        """
        try:
            session = self._sessions.pop()
        except IndexError:
            session = self.backend.new_session()
        try:
            with session:
                return self._run(session, arrays, lods or [[]] * len(arrays), to_host)
        except Error:
            raise
        except Exception as error:
            raise unexpected(f"Running {self.program.label}", error) from error
        finally:
            self._sessions.append(session)

    def profiled(self) -> tuple[Engine, Profile]:
        """The same model, with every run timed node by node."""
        profile = Profile()
        return Engine(self.program, replace(self.settings, profile=profile, debug_dir=None)), profile

    def shrink(self) -> int:
        """Give back the memory that recent runs did not need."""
        return sum(session.shrink() for session in list(self._sessions))

    def _run(
        self, session: plugins.Session, arrays: Sequence[Any], lods: Sequence[LoD], to_host: bool
    ) -> tuple[list[Any], list[LoD]]:
        backend, program = self.backend, self.program
        inputs, offsets = [], []
        for name, declared, array, lod in zip(program.input_names, program.graph.inputs, arrays, lods, strict=True):
            if isinstance(array, np.ndarray):
                array = check_array(name, declared, array)
                inputs.append(array if backend.on_host else backend.to_device(array))
            else:
                inputs.append(check_array(name, declared, backend.adopt(array)))
            if lod:
                offsets += check_lod(name, lod, inputs[-1].shape)
        variant, results = self._execute(session, tuple(map(len, lods)), inputs + offsets)
        count, outputs = len(program.output_names), list[Any]()
        for result, on_host in zip(results[:count], variant.executable.outputs_on_host):
            if on_host:
                outputs.append(_unshared(result, inputs, outputs))
            else:
                outputs.append(np.asarray(backend.to_host(result), order="C") if to_host else result.copy())
        levels = (each if isinstance(each, np.ndarray) else backend.to_host(each) for each in results[count:])
        return outputs, [[next(levels).tolist() for _ in range(n)] if n else [] for n in variant.output_lod_levels]

    def _execute(
        self, session: plugins.Session, levels: tuple[int, ...], inputs: list[Any]
    ) -> tuple[Variant, list[Any]]:
        variant = self._variants.get(levels) or self._compile_for_run(levels, frozenset())
        while True:
            try:
                return variant, variant.executable.run(session, inputs)
            except WrongGuess as wrong:
                variant = self._compile_for_run(levels, variant.wrong_guesses | {wrong.guess})
            except InputError as error:
                fed = ", ".join(f"{name!r} {list(x.shape)}" for name, x in zip(self.program.input_names, inputs))
                raise InputError(f"{self.program.label} cannot run on the inputs {fed}. {error}.") from error

    def _compile_for_run(self, levels: tuple[int, ...], wrong_guesses: frozenset[Any]) -> Variant:
        declared = tuple(value.lod_level for value in self.program.graph.inputs)
        try:
            return self._compile(levels, wrong_guesses)
        except ValueError as error:
            for name, given, wanted in zip(self.program.input_names, levels, declared):
                if given != wanted:
                    raise InputError(
                        f"The input {name!r} has {given} LoD levels, and the model needs {wanted}. Set its LoD."
                    ) from error
            raise

    def _compile(self, levels: tuple[int, ...], wrong_guesses: frozenset[Any]) -> Variant:
        with COMPILING, wrapping_unexpected(f"Compiling {self.program.label}"):
            if known := self._variants.get(levels):
                if known.wrong_guesses >= wrong_guesses:
                    return known
                wrong_guesses |= known.wrong_guesses
            settings, backend = self.settings, self.backend
            optional = backend.passes(analysis.default_passes()) if settings.passes is None else list(settings.passes)
            argument = analysis.Argument(
                program=self.program,
                passes=analysis.predictor_pipeline([name for name in optional if name not in settings.skipped_passes]),
                use_gpu=not backend.on_host,
                options=settings.options,
                lod_levels=levels,
                wrong_guesses=wrong_guesses,
                debug_dir=settings.debug_dir,
            )
            analysis.Analyzer().run(argument)
            with backend.new_session():
                executable = Executable(argument.graph, backend, settings.plans_kept, settings.profile)
            variant = Variant(executable, argument.output_lod_levels, wrong_guesses)
            self._variants = dict(list(self._variants.items())[1 - _VARIANTS_KEPT :]) | {levels: variant}
            return variant


def _unshared(array: np.ndarray, inputs: list[Any], outputs: list[Any]) -> np.ndarray:
    flags = array.flags
    if flags.owndata and flags.c_contiguous and not any(array is other for other in (*inputs, *outputs)):
        return array
    return np.array(array, order="C")
