"""Launching a segment's kernels for a shape that has no graph yet, with little Python for each."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Size
from pdrt_backends.cupy import toolchain
from pdrt_backends.cupy.kernels.candidates import Call, Candidate, Gemm
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.session import GpuSession

_SLOT = 8
_IN_ARENA, _INTEGER, _FLOAT = range(3)
_Argument = tuple[int, Size | float]


class Function(NamedTuple):
    """A kernel that the driver has loaded."""

    handle: int
    threads: int
    shared: int
    owner: Any


class Arguments:
    """Every distinct argument, program count and scratch size of a segment, in one table of 8-byte slots.

    The driver is given the address of each argument, and reads the low half of a slot for one of 32 bits.
    """

    def __init__(self, candidates: Iterable[Candidate], offset_of: Callable[[Operand], Size]) -> None:
        self._offset_of = offset_of
        found: list[_Argument] = [(_INTEGER, 0)]
        for candidate in candidates:
            found.append((_INTEGER, candidate.scratch_bytes))
            for call in candidate.calls:
                found += (_INTEGER, call.programs), *(self._argument(*each) for each in call.arguments)
        ordered = sorted(dict.fromkeys(found), key=lambda each: each[0])
        self._slots = {each: slot for slot, each in enumerate(ordered)}
        self._addresses = sum(kind == _IN_ARENA for kind, _ in ordered)
        self._format = struct.Struct("<" + "".join("f4x" if kind == _FLOAT else "q" for kind, _ in ordered))
        self.sizes = tuple(size for _, size in ordered)

    def _argument(self, argument: Operand | Size | float, type_: str) -> _Argument:
        if not isinstance(argument, Operand):
            return _FLOAT if type_ == "fp32" else _INTEGER, argument
        if isinstance(argument.buffer, Weights):
            return _INTEGER, argument.buffer.array.data.ptr + self._offset_of(argument)
        return _IN_ARENA, self._offset_of(argument)

    def slot_of(self, size: Size) -> int:
        return self._slots[_INTEGER, size]

    def slots_of(self, call: Call) -> list[int]:
        return [self._slots[self._argument(*each)] for each in call.arguments]

    def table(self, values: Sequence[Any], arena: int) -> np.ndarray:
        """From the values of `sizes`, and the arena's address."""
        table = np.empty(len(values), np.int64)
        self._format.pack_into(table.data, 0, *values)
        table[: self._addresses] += arena
        return table


class LaunchList:
    """It holds only addresses. Its segment keeps the weights and the loaded kernels alive."""

    def __init__(self, cupy: Any, arguments: Arguments) -> None:
        self._launch, self._arguments = cupy.cuda.driver.launchKernel, arguments
        self._entries: list[tuple[Any, int, int, int, int]] = []
        self._offsets = np.zeros(0, np.int64)
        """In the table, of each argument of each kernel."""
        self.is_capturable = True

    def add_kernel(self, call: Call, function: Function) -> None:
        programs, first = self._arguments.slot_of(call.programs), self._offsets.nbytes
        self._entries.append((function.handle, programs, function.threads, function.shared, first))
        slots = self._arguments.slots_of(call) + [self._arguments.slot_of(0)] * toolchain.SCRATCH_POINTERS
        self._offsets = np.append(self._offsets, _SLOT * np.array(slots, np.int64))

    def add_gemm(self, call: Call, gemm: Gemm, weights: Any) -> None:
        slots = self._arguments.slots_of(call)

        def multiply(session: GpuSession, table: np.ndarray, plainly: object) -> None:
            session.cublas.multiply(gemm, weights.data.ptr, *table[slots].tolist())

        self._entries.append((multiply, 0, 0, 0, 0))

    def add_twin(self, index: int) -> None:
        """The step at `index` runs plainly."""
        self._entries.append((lambda session, table, plainly: plainly(index), 0, 0, 0, 0))
        self.is_capturable = False

    def run(
        self, session: GpuSession, values: Sequence[Any], arena: int, plainly: Callable[[int], None] | None = None
    ) -> None:
        table, launch, stream = self._arguments.table(values, arena), self._launch, session.stream.ptr
        pointers = self._offsets + table.ctypes.data
        start = pointers.ctypes.data
        for function, programs, threads, shared, first in self._entries:
            if threads:
                launch(function, values[programs], 1, 1, threads, 1, 1, shared, stream, start + first, 0)
            else:
                function(session, table, plainly)
