"""One step of a segment, and its plain twin on the same memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdrt.compiler.operands import Operand
from pdrt.errors import InputError
from pdrt.graph.dims import Shape, Size
from pdrt.ops.elementwise import widened
from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.candidates import Candidate
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.plain import plain_kernel

Place = tuple[Size, Shape, Shape]
"""An operand's byte offset in the arena or in its weights, its shape and its strides."""


@dataclass(frozen=True, eq=False)
class Step:
    op: str
    origin: str
    is_exact: bool
    """Whether its kernels must agree with the twin to float32's accuracy."""
    outs: list[Operand]
    inputs: list[Operand | None]
    attrs: dict[str, Any]
    candidates: list[Candidate]

    @property
    def operands(self) -> list[Operand]:
        return [*self.outs, *filter(None, self.inputs)]


def array_at(cupy: Any, arena: Array, operand: Operand, place: Place) -> Array:
    offset, shape, strides = place
    if 0 in shape:  # CuPy gives empty weights a null pointer, to which nothing may be added
        return cupy.empty(shape, operand.dtype)
    memory = operand.buffer.whole() if isinstance(operand.buffer, Weights) else arena
    itemsize = operand.dtype.itemsize
    return cupy.ndarray(shape, operand.dtype, memory.data + offset, [stride * itemsize for stride in strides])


class Twin(NamedTuple):
    """A step for one shape, by the op's `xp` kernel."""

    step: Step
    places: tuple[Place, ...]
    attrs: tuple[Any, ...]

    def arrays(self, cupy: Any, arena: Array) -> list[Array]:
        """One for each of the step's operands."""
        return [array_at(cupy, arena, *each) for each in zip(self.step.operands, self.places)]

    def results(self, cupy: Any, arena: Array) -> list[Array]:
        step, most = self.step, float(np.finfo(np.float16).max)
        arrays = iter(self.arrays(cupy, arena)[len(step.outs) :])
        inputs = [operand and widened(next(arrays)) for operand in step.inputs]
        try:
            results = plain_kernel(cupy, step.op)(*inputs, **dict(zip(step.attrs, self.attrs)))
        except InputError as error:
            raise InputError(f"{step.origin}: {error}") from error
        pairs = zip(step.outs, results if isinstance(results, list) else [results])
        return [cupy.clip(result, -most, most) if out.dtype == np.float16 else result for out, result in pairs]

    def run(self, cupy: Any, arena: Array) -> None:
        for out, place, result in zip(self.step.outs, self.places, self.results(cupy, arena)):
            array_at(cupy, arena, out, place)[...] = result
