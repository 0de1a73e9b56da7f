"""Plans and runs a compiled segment: copy in, launch or replay, copy out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from pdrt.compiler.buffers import Buffer, pack
from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Dim, Size, is_static, symbols_in
from pdrt.graph.size_program import size_program
from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.candidates import SCRATCH
from pdrt_backends.cupy.kernels.code import Kernel
from pdrt_backends.cupy.kernels.gathers import BAD_INDEX, FLAGGING_OPS
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.launches import Arguments, LaunchList
from pdrt_backends.cupy.session import GpuSession
from pdrt_backends.cupy.steps import Place, Step, Twin, array_at
from pdrt_backends.cupy.tuning import Tuner

_SLOT_ALIGNMENT = 256
MOST_ELEMENTS = 2**31 - 2**20
"""Kernels index with 32 bits, and their last tile may run past the end. A step on more runs plainly."""


class Plan(NamedTuple):
    symbols: tuple[int, ...]
    arena_bytes: int
    """Without the scratch buffer."""
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]
    arguments: tuple[Any, ...]
    kind: tuple[tuple[int, ...], frozenset[Size]]
    """Size classes, and the counts that are too large or 0. Plans of one kind launch the same kernels."""


class _Choice(NamedTuple):
    launches: LaunchList
    scratch_slots: set[int]


def _offset(offsets: dict[Buffer, Size], operand: Operand) -> Size:
    """In bytes, from the start of the arena or of its weights."""
    return offsets.get(operand.buffer, 0) + operand.offset * operand.dtype.itemsize


def _extent(step: Step) -> Size:
    """A choice is made anew when this doubles. It omits a constant width, so the layers on one map double together."""
    shape = step.outs[0].shape
    return math.prod(shape[:-1] if is_static(shape[-1:]) else shape) if len(step.candidates) > 1 else 0


def _counts(step: Step) -> Iterator[Size]:
    for each in step.operands:
        yield from (math.prod(each.shape), each.buffer.bytes // each.dtype.itemsize)


class GpuSegment:
    def __init__(
        self, cupy: Any, tuner: Tuner, steps: list[Step], inputs: list[Operand], outputs: list[Operand]
    ) -> None:
        self._cupy, self._tuner = cupy, tuner
        self._steps, self._inputs, self._outputs = steps, inputs, outputs
        self._takes_indices = any(step.op in FLAGGING_OPS for step in steps)
        # The inputs last to the end, so that a run that met a bad index can be repeated to find it.
        touched = [inputs, *(step.operands for step in steps), outputs + inputs * self._takes_indices]
        buffers = [[each.buffer for each in step if not isinstance(each.buffer, Weights)] for step in touched]
        offsets, end = pack(buffers, _SLOT_ALIGNMENT, start=_SLOT_ALIGNMENT)
        self._offset = functools.partial(_offset, offsets | {BAD_INDEX.buffer: 0, SCRATCH: end})
        self._arguments = Arguments((each for step in steps for each in step.candidates), self._offset)
        self._twin_sizes = [(self._places(step.operands), tuple(step.attrs.values())) for step in steps]
        self._counts = tuple(dict.fromkeys(count for step in steps for count in _counts(step)))
        self._extents = tuple(dict.fromkeys(map(_extent, steps)))
        sizes = end, self._places(inputs), self._places(outputs), self._arguments.sizes, self._extents, self._counts
        self._symbols = list(symbols_in([sizes, self._twin_sizes]))
        self.sizes = tuple(Dim({(each,): 1}) for each in self._symbols), *sizes
        self._choices: dict[Hashable, _Choice] = {}

    def kernels(self) -> Iterator[Kernel]:
        calls = (call for step in self._steps for candidate in step.candidates for call in candidate.calls)
        return (call.kernel for call in calls if isinstance(call.kernel, Kernel))

    def _places(self, operands: list[Operand]) -> tuple[Place, ...]:
        return tuple((self._offset(each), each.shape, each.strides) for each in operands)

    @functools.cached_property
    def _evaluate_twins(self) -> Callable[..., Any]:
        """Most shapes never need their twins, so a plan leaves them out."""
        return size_program(self._twin_sizes, self._symbols).evaluator()

    def _twins(self, plan: Plan) -> list[Twin]:
        return [Twin(step, *sizes) for step, sizes in zip(self._steps, self._evaluate_twins(*plan.symbols))]

    def plan(self, sizes: Any) -> Plan:
        *fields, extents, counts = sizes
        misfits: frozenset[Size] = frozenset()
        if counts and not 0 < min(counts) <= max(counts) <= MOST_ELEMENTS:
            misfits = frozenset(each for each, count in zip(self._counts, counts) if not 0 < count <= MOST_ELEMENTS)
        return Plan._make([*fields, (tuple(map(int.bit_length, extents)), misfits)])

    def run(self, session: GpuSession, plan: Plan, inputs: Sequence[Array]) -> list[Array]:
        launches, scratch_slots = self._choices.get(plan.kind) or self._choose(session, plan)
        cupy, arena = self._cupy, session.arena(plan.arena_bytes + max([plan.arguments[at] for at in scratch_slots]))
        for operand, place, given in zip(self._inputs, plan.inputs, inputs):
            cupy.copyto(array_at(cupy, arena, operand, place), given)
        if self._takes_indices:
            bad_index = array_at(cupy, arena, BAD_INDEX, (0, (1,), (1,)))
            bad_index.fill(0)
        if not launches.is_capturable:
            twins = self._twins(plan)
            launches.run(session, plan.arguments, arena.data.ptr, lambda index: twins[index].run(cupy, arena))
        elif self._steps:
            session.replay(self, plan.symbols, lambda: launches.run(session, plan.arguments, arena.data.ptr))
        if self._takes_indices and bad_index.item():
            for twin in self._twins(plan):  # The plain kernel raises the error that the CPU would.
                twin.run(cupy, arena)
        return [session.result(array_at(cupy, arena, *each)) for each in zip(self._outputs, plan.outputs)]

    def _choose(self, session: GpuSession, plan: Plan) -> _Choice:
        tuner, arguments, (classes, misfits) = self._tuner, self._arguments, plan.kind
        launches, scratch_slots = LaunchList(self._cupy, arguments), {arguments.slot_of(0)}
        with tuner.lock:
            for index, twin in enumerate(self._twins(plan)):
                size_class, chosen = classes[self._extents.index(_extent(twin.step))], None
                if misfits.isdisjoint(_counts(twin.step)):
                    chosen = tuner.choose(session, twin, size_class, arguments, plan.arguments, plan.arena_bytes)
                if chosen:
                    tuner.add(launches, chosen)
                    scratch_slots.add(arguments.slot_of(chosen.scratch_bytes))
                else:
                    launches.add_twin(index)
            choice = self._choices.setdefault(plan.kind, _Choice(launches, scratch_slots))
            tuner.library.report_problems()
        return choice
