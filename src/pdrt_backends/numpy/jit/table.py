"""Lays chains out as the executor's table, with every size, offset and band as an expression in the input sizes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdrt.alignment import ALIGNMENT
from pdrt.compiler.buffers import Buffer, pack
from pdrt.errors import UnsupportedError
from pdrt.graph import dims
from pdrt.graph.dims import Dim, Size, Symbol
from pdrt.graph.size_program import size_program
from pdrt_backends.numpy.jit.chains import Chain
from pdrt_backends.numpy.jit.launch import Access, Launch
from pdrt_backends.numpy.native import planning
from pdrt_backends.numpy.native.layout import (
    ABSOLUTE,
    ARENA,
    FIRST_ARRAY,
    LINE,
    Address,
    LaunchHeader,
    StepHeader,
    TableHeader,
)
from pdrt_backends.numpy.native.segment import SegmentImage
from pdrt_backends.numpy.native.target import Target

_ROWS_IN_SPLIT_BAND = 192
_ROWS_FOR_HEAVY_WEIGHTS = 36
"""Rows that must share each weight fetched from beyond L2, for the fetch to hide behind the arithmetic."""


def _aligned(size: Size) -> Size:
    return dims.ceil_divide(size, ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class _Relocated:
    """A word to which linking adds the address of a weight or a kernel."""

    item: Buffer | Launch
    offset: Size = 0

    def __add__(self, more: Size) -> _Relocated:
        return _Relocated(self.item, self.offset + more)


class Table:
    """The steps address `arrays` that each run passes, `constants`, and an arena of counters, buffers and scratch."""

    def __init__(
        self, chains: Sequence[Chain], arrays: Sequence[Buffer], constants: Mapping[Buffer, np.ndarray], target: Target
    ) -> None:
        self._constants, self._target, self._thread_count = constants, target, Symbol("threads")
        self._threads = threads = self._thread_count.size
        self._bases = bases = {buffer: Address(ABSOLUTE, _Relocated(buffer)) for buffer in constants}
        bases |= {buffer: Address(FIRST_ARRAY + index, 0) for index, buffer in enumerate(arrays)}
        self.launches = [launch for chain in chains for launch in chain.launches]
        self._timers = {launch: index * LINE for index, launch in enumerate(self.launches)}
        self._private = _private_buffers(chains, bases)
        for chain in chains:
            chain.fetch_ahead(self._private, target.l2_bytes, threads)
        self.functions = [launch.function(target) for launch in self.launches]
        most_steps = len(chains) + len(self.launches)
        shared = [[b for b in chain.buffers() if b not in self._private and b not in bases] for chain in chains]
        self._offsets, self._scratch = pack(shared, ALIGNMENT, most_steps * (threads + 1) * LINE * 8)
        self._steps: list[list[Size]] = []
        self._scratch_sizes: list[Size] = []
        self._task_counts: list[Size] = []
        for chain in chains:
            self._add_chain(chain)
        header = TableHeader(len(self._steps), dims.apply(planning.threads_for, threads, *self._task_counts))
        self._words = [*header, *(word for step in self._steps for word in step)]
        self._numbers = [word.offset if isinstance(word, _Relocated) else word for word in self._words]
        arena_bytes = self._scratch + dims.apply(planning.most, *self._scratch_sizes)
        if any(abs(number) >= 2**63 for number in self._numbers if isinstance(number, int)):
            raise UnsupportedError("The model has a step or an offset that does not fit in 64 bits.")
        self._varying = list(dict.fromkeys([arena_bytes, *(each for each in self._numbers if isinstance(each, Dim))]))
        self.symbols = list(dims.symbols_in(self._varying) - {self._thread_count})

    def image(self, object_codes: Sequence[np.ndarray]) -> SegmentImage:
        """`object_codes` are those of `functions`."""
        relocated = {at: word.item for at, word in enumerate(self._words) if isinstance(word, _Relocated)}
        used = set(relocated.values())
        weights = {buffer: array for buffer, array in self._constants.items() if buffer in used}
        varying = {at: number for at, number in enumerate(self._numbers) if isinstance(number, Dim)}
        return SegmentImage(
            template=np.array([0 if isinstance(number, Dim) else number for number in self._numbers], np.int64),
            sizes=size_program(self._varying, [self._thread_count, *self.symbols]),
            size_places=_places(varying, self._varying),
            weights=tuple(weights.values()),
            kernels=tuple(object_codes),
            address_places=_places(relocated, [*weights, *self.launches]),
        )

    def _add_chain(self, chain: Chain) -> None:
        """A chain runs in bands. Where it has too few units for that, each launch is a step, split by parts too."""
        members = list(zip(chain.launches, chain.factors))
        least = dims.apply(
            planning.most, *(dims.ceil_divide(self._least(launch), factor) for launch, factor in members)
        )
        split: Size = 0
        if any(launch.parts != 1 for launch in chain.launches):
            passed = sum(buffer.bytes for buffer in chain.buffers() if buffer in self._private)
            heavy = sum(launch.weights for launch in chain.launches if launch.weights > self._target.l2_bytes // 2)
            split = dims.apply(planning.splits, chain.units, least, passed, heavy, self._threads)
        self._add_banded(chain, chain.units * (1 - split), least)
        if split != 0:
            self._add_split(chain, split)

    def _least(self, launch: Launch) -> int:
        return _ROWS_FOR_HEAVY_WEIGHTS if launch.weights > self._target.l2_bytes // 2 else launch.least

    def _add_banded(self, chain: Chain, units: Size, least: Size) -> None:
        members = list(zip(chain.launches, chain.factors))
        cycles = sum(launch.cycles * factor for launch, factor in members)
        local = {access.buffer for access in chain.accesses() if access.local}
        per_unit = {buffer: buffer.bytes // chain.units for buffer in chain.buffers() if buffer in local}
        grain = math.lcm(*(launch.grain for launch, factor in members if factor == 1))
        count, usable_grain = self._bands(units, cycles, sum(per_unit.values()), least, grain)
        longest = dims.apply(planning.longest_band, units, usable_grain, count)
        private = [buffer for buffer in per_unit if buffer in self._private]
        lengths = [_aligned(longest * per_unit[buffer]) for buffer in private]
        places = {
            buffer: Address(ARENA, self._scratch + sum(lengths[:index]), sum(lengths), per_unit[buffer])
            for index, buffer in enumerate(private)
        }
        self._scratch_sizes.append(sum(lengths) * self._threads)
        launches = [self._launch(launch, factor, launch.parts, places) for launch, factor in members]
        self._add_step(launches, units, usable_grain, count, 1, 1)

    def _add_split(self, chain: Chain, enabled: Size) -> None:
        private = [buffer for buffer in chain.buffers() if buffer in self._private]
        lengths = [_aligned(buffer.bytes) for buffer in private]
        places = {buffer: Address(ARENA, self._scratch + sum(lengths[:at])) for at, buffer in enumerate(private)}
        self._scratch_sizes.append(sum(lengths) * enabled)
        for launch in chain.launches:
            units = launch.units * enabled
            least = 1 if launch.parts == 1 else _ROWS_IN_SPLIT_BAND
            count, grain = self._bands(units, launch.cycles, 0, least, launch.grain)
            slices = dims.apply(
                planning.slice_count, units, count, launch.parts, launch.cycles, launch.weights, self._threads
            )
            self._add_step([self._launch(launch, 1, 0, places)], units, grain, count, launch.parts, slices)

    def _bands(self, units: Size, cycles: Size, bytes_: Size, least: Size, grain: int) -> tuple[Size, Size]:
        budget = self._target.l2_bytes // 4
        count = dims.apply(planning.band_count, units, cycles, bytes_, least, self._threads, budget)
        return count, dims.apply(planning.usable_grain, units, grain, count, self._threads) if grain > 1 else 1

    def _add_step(self, launches: list[list[Size]], *division: Size) -> None:
        words = [word for launch in launches for word in launch]
        header = StepHeader(len(StepHeader._fields) + len(words), len(launches), *division)
        self._task_counts.append(header.bands * header.slices)
        self._steps.append([*header, *words])

    def _launch(self, launch: Launch, factor: Size, parts: Size, places: Mapping[Buffer, Address]) -> list[Any]:
        words = [*(word for access in launch.accesses for word in self._address(access, places)), *launch.sizes]
        length = len(LaunchHeader._fields) + len(words)
        header = LaunchHeader(length, _Relocated(launch), factor, parts, len(launch.accesses), self._timers[launch])
        return [*header, *words]

    def _address(self, access: Access, places: Mapping[Buffer, Address]) -> Address:
        buffer = access.buffer
        start = places.get(buffer) or self._bases.get(buffer) or Address(ARENA, self._offsets[buffer])
        return (
            start if access.offset == 0 else start._replace(offset=start.offset + access.offset * access.dtype.itemsize)
        )


def _places(words: Mapping[int, Any], items: Sequence[Any]) -> np.ndarray:
    indices = {item: index for index, item in enumerate(items)}
    return np.array([list(words), [indices[item] for item in words.values()]], np.intp)


def _private_buffers(chains: Sequence[Chain], bases: Collection[Buffer]) -> set[Buffer]:
    """Those that only one chain touches, and only locally: each thread needs room for just one band of them."""
    home: dict[Buffer, Chain | None] = {}
    for chain in chains:
        for access in chain.accesses():
            home[access.buffer] = chain if access.local and home.get(access.buffer, chain) is chain else None
    return {buffer for buffer, chain in home.items() if chain and buffer not in bases}
