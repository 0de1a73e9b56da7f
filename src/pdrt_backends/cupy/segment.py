"""Plans and runs a compiled segment: copy in, launch or replay, copy out."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pdrt.compiler.buffers import pack
from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape, Size
from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.maps import BAD_INDEX
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.library import Library
from pdrt_backends.cupy.session import GpuSession
from pdrt_backends.cupy.steps import Launch, Place, Step, array_at

_SLOT_ALIGNMENT = 256
MOST_ELEMENTS = 2**31 - 2**20
"""Kernels index with 32 bits, and their last tile may run past the end. A step on more runs plainly."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Through its launches it holds the weights, and so keeps them alive for any graph that is captured from it."""

    arena_bytes: int
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]
    launches: list[Launch]
    capturable: bool


class GpuSegment:
    def __init__(
        self, cupy: Any, library: Library, steps: list[Step], inputs: list[Operand], outputs: list[Operand]
    ) -> None:
        self._cupy, self._library = cupy, library
        self._steps, self._inputs, self._outputs = steps, inputs, outputs
        self._takes_indices = any(step.op.name == "take" for step in steps)
        # The inputs last to the end, so that a run that met a bad index can be repeated to find it.
        touched = [inputs, *(step.operands for step in steps), outputs + inputs * self._takes_indices]
        buffers = [[each.buffer for each in step if not isinstance(each.buffer, Weights)] for step in touched]
        self._offsets, end = pack(buffers, _SLOT_ALIGNMENT, start=_SLOT_ALIGNMENT)
        self._offsets[BAD_INDEX.buffer] = 0
        self._in_arena = [[tuple(map(_in_arena, variant.arguments)) for variant in step.variants] for step in steps]
        self.sizes = (end, self._places(inputs), self._places(outputs), tuple(map(self._step_sizes, steps)))

    def _offset(self, operand: Operand) -> Size:
        return self._offsets.get(operand.buffer, 0) + operand.offset * operand.dtype.itemsize

    def _places(self, operands: list[Operand]) -> tuple[tuple[Size, Shape, Shape], ...]:
        return tuple((self._offset(each), each.shape, each.strides) for each in operands)

    def _argument(self, argument: Operand | Size | float) -> Size | float:
        if not isinstance(argument, Operand):
            return argument
        start = argument.buffer.array.data.ptr if isinstance(argument.buffer, Weights) else 0
        return start + self._offset(argument)

    def _step_sizes(self, step: Step) -> tuple[Any, ...]:
        counts = {math.prod(each.shape) for each in step.operands}
        counts |= {each.buffer.bytes // each.dtype.itemsize for each in step.operands}
        variants = tuple((each.programs, tuple(map(self._argument, each.arguments))) for each in step.variants)
        return self._places(step.operands), tuple(step.attrs.values()), tuple(counts), variants

    def plan(self, sizes: Any) -> Plan:
        arena_bytes, inputs, outputs, steps = sizes
        launches = []
        for step, in_arena, (places, attrs, counts, variants) in zip(self._steps, self._in_arena, steps):
            filling = (at for at, (programs, _) in enumerate(variants) if programs >= self._library.multiprocessors)
            tier = next(filling, len(variants) - 1)
            kernel = step.variants[tier].kernel if min(counts) > 0 and max(counts) <= MOST_ELEMENTS else None
            programs, arguments = variants[tier]
            launches.append(Launch(step, places, attrs, kernel, programs, arguments, in_arena[tier]))
        launches = self._library.prepare(launches, arena_bytes)
        return Plan(arena_bytes, inputs, outputs, launches, all(launch.kernel for launch in launches))

    def run(self, session: GpuSession, plan: Plan, inputs: Sequence[Array]) -> list[Array]:
        cupy, arena = self._cupy, session.arena(plan.arena_bytes)
        for operand, place, given in zip(self._inputs, plan.inputs, inputs):
            cupy.copyto(array_at(cupy, arena, operand, place), given)
        if self._takes_indices:
            bad_index = array_at(cupy, arena, BAD_INDEX, (0, (1,), (1,)))
            bad_index.fill(0)
        if plan.capturable and plan.launches:
            session.replay(plan, functools.partial(self._launch, plan, arena))
        else:
            self._launch(plan, arena)
        if self._takes_indices and bad_index.item():
            for launch in plan.launches:  # The plain kernel raises the error that the CPU would.
                launch.run_plainly(cupy, arena)
        return [array_at(cupy, arena, *each).copy() for each in zip(self._outputs, plan.outputs)]

    def _launch(self, plan: Plan, arena: Array) -> None:
        for launch in plan.launches:
            if launch.kernel:
                self._library.launch(launch, arena)
            else:
                launch.run_plainly(self._cupy, arena)


def _in_arena(argument: Operand | Size | float) -> bool:
    return isinstance(argument, Operand) and not isinstance(argument.buffer, Weights)
