"""Asks for the next band's data a little at a time, in step with the arithmetic on this band."""

from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer
from pdrt_backends.numpy.jit.launch import Streams, Work

NO_STREAMS = Streams(0, ())
_LINE_BITS, _FRACTION_BITS = 6, 12


class Prefetcher:
    """`effort` is that of one unit, in any measure that `advance` is then given."""

    def __init__(self, k: Emitter, streams: Streams, work: Work, effort: Int) -> None:
        self._k, self._used, self._cursors = k, streams.used, k.stack("i64", 2 * len(streams.each) + 1)
        for index, (start, pace) in enumerate(streams.each):
            self._cursors[2 * index] = (start.word + work.stop * pace) << _FRACTION_BITS
            self._cursors[2 * index + 1] = (k.integer(pace) << _FRACTION_BITS) // effort

    def advance(self, effort: Int) -> None:
        k, cursors = self._k, self._cursors
        for index in k.loop(0, self._used):
            start = cursors[2 * index]
            cursors[2 * index] = stop = start + effort * cursors[2 * index + 1]
            for line in k.loop(*(each >> (_FRACTION_BITS + _LINE_BITS) for each in (start, stop))):
                Pointer((k.integer(line) << _LINE_BITS).convert("inttoptr", "ptr"), "i8").prefetch()
