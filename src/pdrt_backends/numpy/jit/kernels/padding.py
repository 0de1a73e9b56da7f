"""Reads pixels that may lie in the padding, with no branch and no padded copy of the image."""

from collections.abc import Iterator, Sequence

from pdrt.ops.low_precision import ZERO_POINT
from pdrt_backends.numpy.jit.emitter import Count, Int, Pointer, Reg
from pdrt_backends.numpy.jit.launch import Rows


class PaddedReader:
    """Reads the columns `left + offsets` of any line.

    Addresses are taken relative to a vector of zeros, so masking one to 0 reads those zeros instead. Bytes come out
    as the floats that they stand for.
    """

    def __init__(self, x: Rows, zeros: Pointer, left: Int, offsets: Sequence[int], width: Int) -> None:
        k = zeros.k
        self._element, self._item_bytes = zeros.element, zeros.item_bytes
        self._zeros, self._offsets, self._pitch = zeros.as_("i8"), offsets, x.pitch * self._item_bytes
        self._origin = x[left].word - zeros.word
        self._masks = k.stack("i64", 2 * len(offsets))  # in memory, since there are too many for registers
        for index, offset in enumerate(offsets):
            self._masks[index] = k.within(left + offset, width).convert("sext", "i64")
            self._masks[len(offsets) + index] = 0

    def line(self, first_pixel: Int, channel: Int, count: Count, inside: Reg | bool = True) -> Iterator[Reg]:
        k = self._zeros.k
        start = self._origin + first_pixel * self._pitch + channel * self._item_bytes
        masks = self._masks + k.select(inside, 0, len(self._offsets))
        for index, offset in enumerate(self._offsets):
            value = (self._zeros + ((start + offset * self._pitch) & masks[index])).as_(self._element).load(0, count)
            yield (value ^ -ZERO_POINT).convert("sitofp", "float") if value.element == "i8" else value
