"""Chooses among a step's candidates by timing them on the card, once for each doubling of its size."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.candidates import Candidate, Gemm
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.launches import Arguments, LaunchList
from pdrt_backends.cupy.library import Library
from pdrt_backends.cupy.session import GpuSession
from pdrt_backends.cupy.steps import Twin

_REPEATS, _ROUNDS = 16, 4
_LONG_ENOUGH = 2e-3
"""Seconds. Beside this, the host's time to launch and to wait is nothing."""


def seconds_of(session: GpuSession, launch: Callable[[], None]) -> float:
    """A short launch is repeated in a graph, which leaves the host out."""

    def timed(start: Callable[[], None]) -> float:
        begun = time.perf_counter()
        start()
        session.wait()
        return time.perf_counter() - begun

    def repeatedly() -> None:
        for _ in range(_REPEATS):
            launch()

    if timed(launch) > _LONG_ENOUGH and (once := timed(launch)) > _LONG_ENOUGH:
        return once
    graph = session.captured(repeatedly)
    return min(timed(lambda: graph.launch(session.stream)) for _ in range(_ROUNDS)) / _REPEATS


class Tuner:
    """Hold `lock` while using it or the library."""

    def __init__(self, cupy: Any, library: Library) -> None:
        self._cupy, self.library, self.lock = cupy, library, threading.Lock()
        self._whole_weights: dict[Weights, Array] = {}

    def add(self, launches: LaunchList, candidate: Candidate) -> LaunchList:
        for call in candidate.calls:
            if isinstance(call.kernel, Gemm):
                launches.add_gemm(call, call.kernel, self._for_cublas(call.kernel))
            else:
                launches.add_kernel(call, self.library.function(call.kernel))
        return launches

    def _for_cublas(self, gemm: Gemm) -> Array:
        weights = gemm.weights.buffer
        assert isinstance(weights, Weights)
        if weights not in self._whole_weights:
            self._whole_weights[weights] = weights.whole()
            self._cupy.cuda.get_current_stream().synchronize()  # Other streams will read them.
        return self._whole_weights[weights]

    def choose(
        self,
        session: GpuSession,
        twin: Twin,
        size_class: int,
        arguments: Arguments,
        values: Sequence[Any],
        arena_bytes: int,
    ) -> Candidate | None:
        """The fastest that is right, for the shape that gave `values`. The arena's contents are lost."""
        candidates, library = twin.step.candidates, self.library
        programs = [values[arguments.slot_of(each.calls[0].programs)] for each in candidates]
        subject = f"{[each.identity for each in candidates]} {size_class}"

        def arena_for(candidate: Candidate) -> Array:
            return session.arena(arena_bytes + values[arguments.slot_of(candidate.scratch_bytes)])

        def launcher(candidate: Candidate) -> Callable[[], None]:
            launches, arena = self.add(LaunchList(self._cupy, arguments), candidate), arena_for(candidate).data.ptr
            return lambda: launches.run(session, values, arena)

        def is_admitted(candidate: Candidate) -> bool:
            def run() -> None:
                launcher(candidate)()
                session.wait()

            return library.admits(candidate, twin, arena_for(candidate), run)

        if (earlier := library.recall(subject)) and is_admitted(chosen := candidates[earlier[0]]):
            return chosen
        fills = np.divide(programs, library.multiprocessors)
        admitted = [each for each, fill in zip(candidates, fills) if each.suits(fill) and is_admitted(each)]
        if len(admitted) < 2:
            return next(iter(admitted), None)
        fastest = min(admitted, key=lambda each: seconds_of(session, launcher(each)))
        library.remember(subject, bytes([candidates.index(fastest)]))
        return fastest
