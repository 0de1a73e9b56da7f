"""How the rows of a convolution's product find their pixels."""

import itertools
from typing import NamedTuple

from pdrt.compiler.operands import row_strides
from pdrt_backends.numpy.jit.emitter import Int, Ints, Pointer, dot
from pdrt_backends.numpy.jit.launch import Rows, StagedPointer, StagedSize


class Im2col(NamedTuple):
    """Implicit im2col (indirect convolution): a row of A is read through a pointer for each tap of the window.

    Sizes and positions are spatial.
    """

    input_sizes: tuple[StagedSize, ...]
    output_sizes: tuple[StagedSize, ...]
    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[StagedSize, ...]
    padded: tuple[bool, ...]
    zeros: StagedPointer
    """A pixel for the taps that fall in the padding."""

    def corner(self, at: Ints) -> list[Int]:
        """Where the window of the output at `at` starts."""
        return [position * stride - before for position, stride, before in zip(at, self.strides, self.before)]

    def pixel_strides(self, x: Rows) -> list[StagedSize]:
        """For the image, then for each spatial axis."""
        return list(row_strides((0, *self.input_sizes, 0), x.pitch)[:-1])

    def pixels(self, x: Rows, output: Ints) -> list[Pointer]:
        """One for each tap of the output at (image, *position)."""
        k, corner, strides = x.start.k, self.corner(output[1:]), self.pixel_strides(x)
        origin, found = x.start + dot([output[0], *corner], strides), []
        for tap in itertools.product(*map(range, self.taps)):
            shift = [at * dilation for at, dilation in zip(tap, self.dilations)]
            pixel = origin + dot(shift, strides[1:])
            for first, step, size, padded in zip(corner, shift, self.input_sizes, self.padded):
                if padded:
                    pixel = k.select(k.within(first + step, size), pixel, self.zeros)
            found.append(pixel)
        return found
