"""The variants of one model: taken from the cache or compiled, linked, and chosen for each run by their guards."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.compile_lock import COMPILING
from pdrt.compiled import encoding
from pdrt.compiled.arrays import ArrayPool
from pdrt.compiled.assumptions import Assumptions, InputForm, Question
from pdrt.compiled.records import CompiledModel, Source, Variant
from pdrt.errors import InputError, InternalError, UnsupportedError, wrapping_unexpected
from pdrt.files.locate import ModelPath, find_program, find_weights
from pdrt.plugins import Backend, Session
from pdrt.runtime.linker import Executable, GuardFailed
from pdrt.runtime.model_cache import ModelCache, digest_of
from pdrt.settings import Settings

if TYPE_CHECKING:
    from pdrt.formats import Program

MOST_VARIANTS = 32
Forms = tuple[tuple[np.dtype[Any], int, int], ...]
"""The fields of an InputForm for each input, which are quicker to gather for every run."""


class Linked:
    """A variant, which is linked when it is first tried."""

    def __init__(self, variant: Variant, backend: Backend, settings: Settings) -> None:
        self.variant, self.assumptions, self.answers = variant, variant.assumptions, dict(variant.assumptions.answers)
        self._backend, self._settings = backend, settings
        self.executable: Executable | None = None

    def link(self) -> Executable:
        with COMPILING, self._backend.new_session():
            plans_kept, profile = self._settings.plans_kept, self._settings.profile
            self.executable = self.executable or Executable(self.variant.executable, self._backend, plans_kept, profile)
            return self.executable


class Variants:
    """Safe from many threads. Only a model that was named by its path is cached: one in memory may be a secret."""

    def __init__(self, model: Program | ModelPath, backend: Backend, settings: Settings) -> None:
        self._backend, self._settings = backend, settings
        self._cache = ModelCache.of(backend, settings) if isinstance(model, ModelPath) else None
        self._program: Program | None = None
        """Kept only if the cache does not hold the model."""
        self._linked: list[Linked] = []
        self.files: list[Path]
        self._digest: str | None
        if not (self._cache and isinstance(model, ModelPath) and self._find(model)):
            self._read(model)
        first = self._linked[0]
        with wrapping_unexpected(f"Linking {self.label}"):
            first.link()
        self.signature, self.precision = self._model.signature, first.variant.precision
        self.state_names = first.assumptions.state

    @property
    def is_cached(self) -> bool:
        return self._program is None

    def program(self) -> Program:
        """The model as it was loaded, whatever has become of its files."""
        if self._program is not None:
            return self._program
        from pdrt.formats import program_of_source

        return program_of_source(self._model.source, self.label, self.files)

    def weight(self, name: str) -> np.ndarray | None:
        """As it was loaded."""
        return self._model.source.weights.get(name)

    def run(self, session: Session, forms: Forms, inputs: Sequence[Any]) -> tuple[Variant, list[Any]]:
        """By the first variant whose guards hold. A guard on data fails midway, and the run then starts again."""
        failed: list[Assumptions] = []
        learnt: dict[Question, bool] = {}
        while True:
            candidates = self._linked
            for each in candidates:
                if each.assumptions.forms != forms or (failed and not _may_serve(each, failed, learnt)):
                    continue
                try:
                    return each.variant, (each.executable or each.link()).run(session, inputs)
                except GuardFailed as error:
                    failed.append(each.assumptions)
                    self._learn(each, error, learnt)
            self._extend(candidates, self._next_assumptions(forms, inputs, failed, learnt))

    def _learn(self, failed: Linked, error: GuardFailed, learnt: dict[Question, bool]) -> None:
        origin, _, _, question = error.guard
        if question is None:
            return
        if question in learnt:
            raise InputError(f"{origin}: the rank of its result changes from one trip of a loop to another")
        learnt[question] = not failed.answers[question]
        if COMPILING.acquire(blocking=False):  # The next run's data is most likely like this one's.
            try:
                self._linked = sorted(self._linked, key=lambda each: each is failed)
            finally:
                COMPILING.release()

    def _next_assumptions(
        self, forms: Forms, inputs: Sequence[Any], failed: list[Assumptions], learnt: dict[Question, bool]
    ) -> Assumptions:
        shapes = tuple(tuple(each.shape) for each in inputs)
        earlier = dict.fromkeys(example for each in failed for example in each.examples if example != shapes)
        answers = {question: answer for each in failed for question, answer in each.answers} | learnt
        return Assumptions(
            tuple(InputForm(*form) for form in forms),
            self.state_names,
            (*earlier, shapes)[-MOST_VARIANTS:],
            tuple(answers.items()),
        )

    def _find(self, model: ModelPath) -> bool:
        """With no parsing, so only if the weights are in one file."""
        program = find_program(model.path)
        self.label, self.files = str(program), [program, *find_weights(program, model.params, ())]
        self._digest = digest_of(program, self.files[1:])
        return self._adopt_cached()

    def _read(self, model: Program | ModelPath) -> None:
        from pdrt.compiler.adapters import signature_of
        from pdrt.formats import load_program

        program = load_program(*model) if isinstance(model, ModelPath) else model
        self.label, self.files, self._digest = program.label, program.files, program.digest
        if not self._adopt_cached():
            weights = {name: value.constant for name, value in program.weights.items() if value.constant is not None}
            self._program, signature = program, signature_of(program, self._settings)
            self._model = CompiledModel(signature, Source(np.frombuffer(program.data, np.uint8), weights), ())
            self._extend(self._linked, Assumptions())

    def _adopt_cached(self) -> bool:
        """Whether the cache had a variant that is new here, as it does when another process has met other inputs."""
        cached = self._cache.load(self._digest) if self._cache and self._digest else None
        known = {each.assumptions for each in self._linked}
        if cached is None or all(variant.assumptions in known for variant in cached.variants):
            return False
        self._adopt(cached, keeps_own=True)
        return True

    def _extend(self, tried: list[Linked], assumptions: Assumptions) -> None:
        with COMPILING, wrapping_unexpected(f"Compiling {self.label}"):
            if set(self._linked) != set(tried) or (tried and self._adopt_cached()):
                return
            from pdrt.compiler.pipeline import compile_variant

            variant = compile_variant(self.program(), assumptions, self._backend, self._settings)
            if tried and variant.assumptions.state != self.state_names:
                raise UnsupportedError(f"{self.label} writes other weights for some inputs than for others.")
            kept = [each.variant for each in self._linked]
            if any(each.assumptions == variant.assumptions for each in kept):
                raise InternalError(f"{self.label} fails a guard on the run that it was compiled for. Report this.")
            if kept:
                variant = _sharing_arrays(variant, kept)
            del kept[1 : max(len(kept) + 2 - MOST_VARIANTS, 1)]
            model = self._model._replace(variants=(*kept, variant))
            stored = (
                self._cache.store(self._digest, model, replace=bool(kept)) if self._cache and self._digest else None
            )
            if stored is None:
                known = {each.assumptions: each for each in self._linked}
                new = Linked(variant, self._backend, self._settings)
                self._model, self._linked = model, [*(known[each.assumptions] for each in kept), new]
            else:
                self._adopt(stored, keeps_own=False)

    def _adopt(self, cached: CompiledModel, keeps_own: bool) -> None:
        """From now on the weights are the cache's, which every process that runs the model shares."""
        theirs = {variant.assumptions for variant in cached.variants}
        only_here = [each for each in self._linked if each.assumptions not in theirs and keeps_own]
        self._model, self._program = cached, None
        self._linked = [*(Linked(variant, self._backend, self._settings) for variant in cached.variants), *only_here]


def _may_serve(candidate: Linked, failed: list[Assumptions], learnt: dict[Question, bool]) -> bool:
    agrees = all(candidate.answers.get(question, answer) == answer for question, answer in learnt.items())
    return agrees and candidate.assumptions not in failed


def _sharing_arrays(variant: Variant, others: list[Variant]) -> Variant:
    pool = ArrayPool()
    encoding.map_arrays(tuple(others), pool.intern)
    return encoding.map_arrays(variant, pool.intern)
