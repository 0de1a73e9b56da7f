"""Makes a compiled variant ready to run on a backend. The result never changes: a run has a frame of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.compiled import records
from pdrt.errors import InputError
from pdrt.plugins import Backend, Session
from pdrt.plugins.backend import numpy_kernel
from pdrt.runtime.checked_step import CheckedStep
from pdrt.runtime.steps import Frame, IfStep, KernelStep, SegmentStep, Step, WhileStep

if TYPE_CHECKING:
    from pdrt.runtime.profiling import Profile


class GuardFailed(Exception):
    """This variant does not serve this run."""

    def __init__(self, guard: records.Check) -> None:
        self.guard = guard


class Executable:
    def __init__(
        self, record: records.Executable, backend: Backend, plans_kept: int, profile: Profile | None = None
    ) -> None:
        linker = _Linker(record, backend, plans_kept, profile)
        self._body, self._calls_kernels = linker.block(record.body), linker.calls_kernels
        self._frame: Frame = [None] * record.slots
        for slot, array, on_host in record.constants:
            shared = array.view()
            shared.flags.writeable = False
            self._frame[slot] = shared if on_host or backend.on_host else backend.to_device(shared)

    def run(self, session: Session, inputs: Sequence[Any]) -> list[Any]:
        if not self._calls_kernels:
            return self._body.run(self._frame.copy(), session, inputs)
        with np.errstate(all="ignore"):
            return self._body.run(self._frame.copy(), session, inputs)


class Block:
    def __init__(self, record: records.Block, planners: Sequence[Callable[..., Any]]) -> None:
        self._inputs, self._outputs = record.inputs, record.outputs
        self._stages = [(stage.symbol_slots, planner) for stage, planner in zip(record.stages, planners)]

    def run(self, frame: Frame, session: Session, inputs: Sequence[Any]) -> list[Any]:
        _store(frame, self._inputs, inputs)
        for symbol_slots, planner in self._stages:
            plans = planner(*[frame[slot] for slot in symbol_slots])
            if type(plans) is records.Check:
                raise GuardFailed(plans)
            for run, plan, targets, released in plans:
                _store(frame, targets, run(frame, session, plan))
                for slot in released:
                    frame[slot] = None
        return [frame[slot] for slot in self._outputs]


def _store(frame: Frame, targets: records.Targets, results: Sequence[Any]) -> None:
    slots, sizes, elements = targets
    for slot, result in zip(slots, results):
        frame[slot] = result
    for slot, source, axis in sizes:
        frame[slot] = frame[source].shape[axis]
    for slot, source, index in elements:
        frame[slot] = frame[source].item(index)


class _Planner:
    """From the values of a stage's symbols to a plan for each step, or to the guard that they fail."""

    def __init__(self, stage: records.Stage, steps: Sequence[Step]) -> None:
        self._stage, self._steps = stage, steps
        self._conditions, self._sizes = stage.conditions.evaluator(), stage.sizes.evaluator()

    def plan(self, *values: Any) -> Any:
        try:
            return self._plan(values)
        except OverflowError as error:  # Data can give any number as a size.
            raise InputError(f"Its sizes are too large to work out: {error}") from error

    def _plan(self, values: Sequence[Any]) -> Any:
        for check, (holds, shown) in zip(self._stage.checks, self._conditions(*values)):
            if not holds:
                if check.is_guard:
                    return check
                raise InputError(f"{check.origin}: {check.message.format(*shown)}")
        steps = zip(self._steps, self._stage.steps, self._sizes(*values))
        return [(step.run, step.plan(sizes), record.targets, record.released) for step, record, sizes in steps]


class _Linker:
    def __init__(self, record: records.Executable, backend: Backend, plans_kept: int, profile: Profile | None) -> None:
        self._backend, self._plans_kept, self._profile = backend, plans_kept, profile
        self._segments = backend.restore_segments(record.segments)
        self.calls_kernels = False

    def block(self, record: records.Block) -> Block:
        planners = (_Planner(stage, list(map(self._checked, stage.steps))) for stage in record.stages)
        return Block(record, [functools.lru_cache(self._plans_kept)(planner.plan) for planner in planners])

    def _checked(self, record: records.Step) -> Step:
        step = self._timed(record)
        return CheckedStep(step, record.checked, self._backend) if record.checked else step

    def _timed(self, record: records.Step) -> Step:
        step, work = self._step(record), record.work
        if self._profile is None or not record.timed:
            return step
        code = self._segments[work.number] if isinstance(work, records.Segment) else None
        on_host = isinstance(work, records.Kernel) and work.on_host
        return self._profile.timed(step, record, code, "numpy" if on_host else self._backend.name)

    def _step(self, record: records.Step) -> Step:
        work = record.work
        if isinstance(work, records.Segment):
            return SegmentStep(record, work, self._segments[work.number])
        if isinstance(work, records.Control):
            return (IfStep if work.op == "if" else WhileStep)(record, list(map(self.block, work.blocks)))
        self.calls_kernels = True
        xp = np if work.on_host or work.op == "to_host" else self._backend.xp
        return KernelStep(record, work, work.override or self._kernel(work), xp)

    def _kernel(self, work: records.Kernel) -> Callable[..., Any]:
        if work.op in ("to_host", "to_device"):
            move = getattr(self._backend, work.op)
            return move if work.gives_tensor else lambda array: tuple(map(move, array))
        if work.on_host:
            return numpy_kernel(work.op, self._backend.blas_threads)
        return self._backend.default_kernel(work.op)
