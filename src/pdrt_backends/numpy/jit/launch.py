"""A launch: one kernel with its arguments, over independent units of work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pdrt.compiler.buffers import Buffer
from pdrt.graph import Node
from pdrt.graph.dims import Dim, Size
from pdrt_backends.numpy.jit import library
from pdrt_backends.numpy.jit.emitter import ELEMENTS, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.native.target import Target

MAX_POINTERS = 64

# A record such as `Rows` is filled while selecting and read by a generator. `Launch.source` swaps its fields between
# the two, which no static type can follow.
StagedSize: TypeAlias = Any
"""A `Size` or `Passed` while selecting, and an `Int` in the generator."""
StagedPointer: TypeAlias = Any
"""An `Access` while selecting, and a `Pointer` in the generator."""


@dataclass(frozen=True)
class Access:
    """A pointer argument, `offset` elements into a buffer. The kernel gets a `Pointer` in its place.

    `local` promises that each unit touches only its own equal share of the buffer, in order. Launches that pass a
    buffer between them locally run one after the other on each band of units, while that band is in cache.
    """

    buffer: Buffer
    dtype: np.dtype[Any]
    offset: Size = 0
    writes: bool = False
    local: bool = False
    lead: Size | None = None
    """If the units sweep the buffer in order, but not locally: how many elements past their share they read."""

    def __add__(self, elements: Size) -> Access:
        return replace(self, offset=self.offset + elements)

    def locally(self, local: bool = True) -> Access:
        return replace(self, local=local)

    def written(self) -> Access:
        return replace(self, writes=True)


@dataclass(frozen=True)
class Passed:
    """A size that the kernel takes as an argument even if it is known, so that more layers can share the kernel."""

    size: Size


class Rows(NamedTuple):
    """Rows that are `pitch` elements apart."""

    start: StagedPointer
    pitch: StagedSize

    def locally(self, local: bool = True) -> Rows:
        return self._replace(start=self.start.locally(local))

    def swept(self, rows_ahead: Size) -> Rows:
        return self._replace(start=replace(self.start, lead=rows_ahead * self.pitch))

    def written(self) -> Rows:
        return self._replace(start=self.start.written())

    def with_passed_pitch(self) -> Rows:
        return self._replace(pitch=Passed(self.pitch))

    def __getitem__(self, row: Int) -> Pointer:  # type: ignore[override]
        start: Pointer = self.start
        return start + row * self.pitch


class Stream(NamedTuple):
    """Memory that a chain sweeps through, `pace` bytes for each unit of the launch that fetches it ahead."""

    start: StagedPointer
    pace: StagedSize


class Streams(NamedTuple):
    """Always the same number, of which the first few are used, so that kernels do not differ in this alone."""

    used: StagedSize
    each: tuple[Stream, ...]


class Work(NamedTuple):
    """What one call of a kernel does: a range of units, and a range of parts of each."""

    start: Reg
    stop: Reg
    first_part: Reg
    last_part: Reg


class _Argument(NamedTuple):
    """Stands for a run-time argument in a kernel's description."""

    position: int
    element: str | None = None


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(item, tuple | list) and not isinstance(item, _Argument):
        parts = [_mapped(part, change) for part in item]
        return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
    return change(item)


class Launch:
    """`generator(k, work, **parameters)` emits the kernel.

    A parameter that is a Dim, an Access or Passed, at any depth of tuples, is an argument. All else is compiled in.
    """

    def __init__(
        self,
        generator: Callable[..., None],
        units: Size,
        cycles: Size,
        *,
        grain: int = 1,
        least: int = 1,
        parts: Size = 1,
        weights: int = 0,
        **parameters: Any,
    ) -> None:
        """
        :param cycles: Roughly the time of one unit.
        :param grain: Units that are best done together.
        :param least: The fewest units that a call does efficiently.
        :param parts: Pieces that every unit can be split into, when there are too few units to share out.
        :param weights: Bytes that every call reads, however few its units.
        """
        self.generator, self.units, self.cycles = generator, units, cycles
        self.grain, self.least, self.parts, self.weights = grain, least, parts, weights
        self.name = generator.__name__
        self.node: Node | None = None
        self.accesses: list[Access] = []
        self.sizes: list[Size] = []
        self.hides_fetches = False
        """Whether the generator takes `streams`, and has arithmetic enough to hide their fetching behind."""
        self._parameters: dict[str, Any] = {}
        self.add(**parameters)

    def add(self, **parameters: Any) -> None:
        self._parameters |= {name: _mapped(item, self._abstract) for name, item in parameters.items()}

    def buffers(self, writes: bool) -> list[Buffer]:
        return list(dict.fromkeys(access.buffer for access in self.accesses if access.writes == writes))

    def _abstract(self, item: Any) -> Any:
        if isinstance(item, Access):
            self.accesses.append(item)
            return _Argument(len(self.accesses) - 1, ELEMENTS[item.dtype.name])
        if isinstance(item, Dim | Passed):
            self.sizes.append(item.size if isinstance(item, Passed) else item)
            return _Argument(len(self.sizes) - 1)
        return item

    def source(self, target: Target) -> str:
        k = Emitter(target)
        pointers, sizes = (Pointer(Reg(k, "ptr", f"%{name}"), type_) for name, type_ in (("p", "ptr"), ("n", "i64")))
        work = Work(*(Reg(k, "i64", f"%{name}") for name in Work._fields))

        def concrete(item: Any) -> Any:
            if not isinstance(item, _Argument):
                return item
            return Pointer(pointers[item.position], item.element) if item.element else sizes[item.position]

        self.generator(k, work, **{name: _mapped(item, concrete) for name, item in self._parameters.items()})
        return k.module(library.ENTRY, [pointers.address, sizes.address, *work])

    def function(self, target: Target) -> library.KernelSource:
        description = f"{self.generator.__module__}.{self.generator.__name__}{self._parameters}"
        return library.KernelSource(description, lambda: self.source(target))
