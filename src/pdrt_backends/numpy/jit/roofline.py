"""Measures what the processor can do at best, for profiles to compare with."""

import timeit
from collections.abc import Callable
from typing import Any

from pdrt.alignment import aligned_empty
from pdrt.plugins import Peaks
from pdrt_backends.numpy.jit.emitter import Emitter
from pdrt_backends.numpy.jit.launch import Work
from pdrt_backends.numpy.jit.standalone import standalone_image
from pdrt_backends.numpy.native import target
from pdrt_backends.numpy.native.standalone import runner

_FLOATS = 1 << 26  # beyond any cache
_CHAINS, _ROUNDS = 12, 1 << 23


def multiply(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    for unit in k.loop(work.start, work.stop):
        start = pointers[0] + unit * (_FLOATS // units_in_all)
        factor, *sums = (start.load(index * k.lanes) for index in range(_CHAINS + 1))
        for _ in k.loop(0, _ROUNDS // units_in_all, carry=sums):
            sums[:] = [k.fma(factor, factor, total) for total in sums]
        start.store(sum(sums[1:], sums[0]))


def read(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    quarter = _FLOATS // units_in_all // 4
    for unit in k.loop(work.start, work.stop):
        start, sums = pointers[0] + unit * 4 * quarter, [k.constant(0)] * 4
        for offset in k.loop(0, quarter, k.lanes, sums):
            sums[:] = [total + start.load(offset + at * quarter) for at, total in enumerate(sums)]
        start.store(sum(sums[1:], sums[0]))


def measure(threads: int) -> Peaks:
    host, zeros = target.host(), aligned_empty(4 * _FLOATS)
    zeros[:] = 0

    def seconds(generator: Callable[..., None]) -> float:
        run = runner(standalone_image(generator, 1, host), host, threads)
        return min(timeit.repeat(lambda: run(zeros), number=1, repeat=4))

    return Peaks(2 * host.lanes * _CHAINS * _ROUNDS / seconds(multiply) / 1e9, zeros.nbytes / seconds(read) / 1e9)
