"""A compiled segment: as data, and linked so that it runs in one native call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pdrt.errors import InputError
from pdrt.graph.size_program import SizeProgram
from pdrt_backends.numpy.native import loader
from pdrt_backends.numpy.native.arena import ArenaSession
from pdrt_backends.numpy.native.layout import LINE, BadIndex, TableHeader
from pdrt_backends.numpy.native.pool import POOL
from pdrt_backends.numpy.native.target import Target


class SegmentImage(NamedTuple):
    """A table for any sizes, any number of threads and any place in memory."""

    template: np.ndarray
    sizes: SizeProgram
    """From the thread count and the segment's symbols to the bytes of the arena, and then each word that varies."""
    size_places: np.ndarray
    """Two rows: positions in the table, and the index of the result that is added to each."""
    weights: tuple[np.ndarray, ...]
    kernels: tuple[np.ndarray, ...]
    """Object code."""
    address_places: np.ndarray
    """Likewise, for the addresses of the weights and then of the kernels."""
    output_dtypes: tuple[np.dtype[Any], ...] = ()
    reporters: tuple[str, ...] = ()
    """The origin of each node that may report a `BadIndex`."""
    nodes: int = 0
    launches: tuple[tuple[int, str], ...] = ()
    """For a profile: the index of the node that each belongs to, and its kernel's name."""


class SizedTable(NamedTuple):
    table: np.ndarray
    threads: int
    arena_bytes: int
    outputs: list[tuple[tuple[int, ...], np.dtype[Any]]]


class NativeSegment:
    def __init__(self, image: SegmentImage, target: Target, threads: int) -> None:
        self._image, self._target, self._threads = image, target, threads
        self._sizes, self._template = image.sizes.evaluator(), image.template.copy()
        addresses = [*(weight.ctypes.data for weight in image.weights), *map(loader.address_of, image.kernels)]
        positions, indices = image.address_places
        self._template[positions] += np.array(addresses, np.int64)[indices]

    def plan(self, sizes: Any) -> SizedTable:
        (symbols, shapes), (positions, indices) = sizes, self._image.size_places
        results, table = self._sizes(self._threads, *symbols), self._template.copy()
        table[positions] += np.array(results, np.int64)[indices]
        return SizedTable(
            table, int(TableHeader(*table[:2]).threads), results[0], list(zip(shapes, self._image.output_dtypes))
        )

    def run(
        self, session: ArenaSession, plan: SizedTable, inputs: Sequence[np.ndarray], timers: int = 0
    ) -> list[np.ndarray]:
        table, threads, arena_bytes, wanted = plan
        outputs = [session.empty(shape, dtype) for shape, dtype in wanted]
        arrays = [session.reserve(arena_bytes), *map(np.ascontiguousarray, inputs), *outputs]
        if self._image.reporters:
            arrays.append(np.zeros((len(self._image.reporters), len(BadIndex._fields)), np.int64))
        POOL.walk(table, threads, arrays, self._target, timers)
        if self._image.reporters and np.count_nonzero(arrays[-1]):
            self._refuse(arrays[-1].tolist())
        return outputs

    def _refuse(self, reports: list[list[int]]) -> None:
        """The first is the cause, since later nodes may have read what it left unwritten."""
        from pdrt.ops.layout import out_of_range

        for origin, (occurred, *details) in zip(self._image.reporters, reports):
            if occurred:
                raise InputError(f"{origin}: {out_of_range(*details)}")

    def timed_run(
        self, session: ArenaSession, plan: SizedTable, inputs: Sequence[np.ndarray]
    ) -> tuple[list[np.ndarray], list[tuple[str, float]]]:
        launches, nodes = self._image.launches, self._image.nodes
        ticks = np.zeros((len(launches), LINE), np.int64)
        outputs = self.run(session, plan, inputs, ticks.ctypes.data)
        names: list[dict[str, None]] = [{} for _ in range(nodes)]
        shares = [0.0] * nodes
        for (node, name), share in zip(launches, (ticks[:, 0] / max(ticks.sum(), 1)).tolist()):
            names[node][name] = None
            shares[node] += share
        return outputs, [("+".join(each), share) for each, share in zip(names, shares)]
