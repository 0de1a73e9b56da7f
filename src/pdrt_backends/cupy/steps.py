"""One launch of a segment, and its plain twin on the same memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdrt.compiler.operands import Operand
from pdrt.errors import InputError
from pdrt.graph.dims import Shape, Size
from pdrt.ops import OpDef
from pdrt.ops.elementwise import widened
from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.code import Kernel
from pdrt_backends.cupy.kernels.weights import Weights

Place = tuple[int, Shape, Shape]
"""An operand for one shape: its byte offset in the arena or in its weights, its shape and its strides."""


class Variant(NamedTuple):
    kernel: Kernel
    programs: Size
    arguments: tuple[Operand | Size | float, ...]


@dataclass(frozen=True, eq=False)
class Step:
    op: OpDef
    origin: str
    precision: str
    out: Operand
    inputs: list[Operand | None]
    attrs: dict[str, Any]
    variants: list[Variant]
    """The largest tile first."""

    @property
    def operands(self) -> list[Operand]:
        return [self.out, *filter(None, self.inputs)]


def array_at(cupy: Any, arena: Array, operand: Operand, place: Place) -> Array:
    offset, shape, strides = place
    memory = operand.buffer.array if isinstance(operand.buffer, Weights) else arena
    if 0 in shape:  # CuPy gives empty weights a null pointer, to which nothing may be added
        return cupy.empty(shape, operand.dtype)
    in_bytes = tuple(stride * operand.dtype.itemsize for stride in strides)
    return cupy.ndarray(shape, operand.dtype, memory.data + offset, in_bytes)


_SCALARS = {"i32": np.int32, "fp32": np.float32}


class Launch(NamedTuple):
    """A step for one shape. `kernel` is None if it has to run plainly."""

    step: Step
    places: tuple[Place, ...]
    attrs: tuple[Any, ...]
    kernel: Kernel | None
    programs: int
    arguments: tuple[Any, ...]
    in_arena: tuple[bool, ...]

    def typed_arguments(self, arena: Array) -> list[np.generic]:
        """CuPy passes each scalar in its own type, and checks none against the kernel."""
        assert self.kernel is not None
        base = arena.data.ptr
        return [
            _SCALARS.get(type_, np.uint64)(argument + base if in_arena else argument)
            for argument, in_arena, (_, type_) in zip(self.arguments, self.in_arena, self.kernel.parameters)
        ]

    def arrays(self, cupy: Any, arena: Array) -> list[Array]:
        """One for each of the step's operands."""
        return [array_at(cupy, arena, *each) for each in zip(self.step.operands, self.places)]

    def plain_result(self, cupy: Any, arena: Array) -> Array:
        step, arrays = self.step, iter(self.arrays(cupy, arena)[1:])
        inputs = [operand and widened(next(arrays)) for operand in step.inputs]
        try:
            result = step.op.kernel(cupy, *inputs, **dict(zip(step.attrs, self.attrs)))
        except InputError as error:
            raise InputError(f"{step.origin}: {error}") from error
        most = float(np.finfo(np.float16).max)
        return cupy.clip(result, -most, most) if step.out.dtype == np.float16 else result

    def run_plainly(self, cupy: Any, arena: Array) -> None:
        array_at(cupy, arena, self.step.out, self.places[0])[...] = self.plain_result(cupy, arena)
