"""The bias and the elementwise expression that a layer applies to its results before storing them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from pdrt.ops.fused import Expression
from pdrt.ops.layers import Layer
from pdrt_backends.numpy.jit import vector_math
from pdrt_backends.numpy.jit.emitter import Count, Int, Reg
from pdrt_backends.numpy.jit.launch import Rows, StagedPointer
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection


class Epilogue(NamedTuple):
    out: Rows
    bias: StagedPointer = None
    expression: Expression = ()
    operands: tuple[tuple[str, Any], ...] = ()
    """Each is ("number", an index in `numbers`), ("scalar", pointer), ("vector", pointer) or ("whole", rows)."""
    numbers: StagedPointer = None

    def at(self, first_row: Int, column: Int, count: Count = None) -> Callable[..., None]:
        """Load what all rows share, and give `finish`, which stores `value * gain` at `first_row + row`."""
        bias = None if self.bias is None else self.bias.load(column, count)
        shared = [self._shared(*operand, first_row, column, count) for operand in self.operands]
        out = self._shared("whole", self.out, first_row, column, count)

        def finish(value: Reg, row: Int, gain: Reg | None = None) -> None:
            if gain is not None:
                value = value * gain if bias is None else value.k.fma(value, gain, bias)
            elif bias is not None:
                value += bias
            operands = [each[row].load(0, count) if isinstance(each, Rows) else each for each in shared]
            result = vector_math.evaluate(self.expression, [value, *operands])
            out[row].store(result, 0, count)

        return finish

    def _shared(self, kind: str, source: Any, first_row: Int, column: Int, count: Count) -> Any:
        if kind == "number":
            return self.numbers.broadcast(source)
        if kind == "scalar":
            return source.broadcast()
        return source.load(column, count) if kind == "vector" else Rows(source[first_row] + column, source.pitch)

    def with_passed_pitches(self) -> Epilogue:
        operands = ((kind, each.with_passed_pitch() if kind == "whole" else each) for kind, each in self.operands)
        return self._replace(out=self.out.with_passed_pitch(), operands=tuple(operands))

    @property
    def cycles(self) -> int:
        """For one vector."""
        return 2 + vector_math.cycles(self.expression)


def has_printable_epilogue(layer: Layer) -> bool:
    sums_floats = layer.is_low_precision or layer.x.dtype == FLOAT32
    return sums_floats and vector_math.can_print(layer.epilogue, ["float32"] * (1 + len(layer.extras)))


def epilogue_of(memory: Selection, layer: Layer, local: bool) -> Epilogue:
    """`local` says that each unit of the launch makes its own share of the rows."""
    numbers: list[float] = []
    operands: list[tuple[str, Any]] = []
    for value in layer.extras:
        if value.constant is not None and value.constant.size == 1:
            operands.append(("number", len(numbers)))
            numbers.append(value.constant.item())
        elif math.prod(value.shape[:-1]) != 1:
            operands.append(("whole", memory.rows(value).locally(local)))
        else:
            operands.append(("scalar" if math.prod(value.shape) == 1 else "vector", memory.rows(value).start))
    return Epilogue(
        memory.result(layer.node).locally(local),
        layer.bias and memory.rows(layer.bias).start,
        vector_math.with_gelu(layer.epilogue, [None, *layer.extras]),
        tuple(operands),
        memory.constant(numbers) if numbers else None,
    )
