"""The pixels that a sliding window meets, for any number of spatial axes."""

from collections.abc import Sequence

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import Shape
from pdrt.ops.layout import Pads
from pdrt_backends.cupy.kernels.code import Code, all_of


class Window:
    """Lies over `x` for each output pixel, given as a flat position among `pixels`: the batch and the spatial sizes."""

    def __init__(
        self, code: Code, x: Operand, pixel: str, pixels: Shape, strides: Shape, pads: Pads, dilations: Shape
    ) -> None:
        self._code, self._x, self._dilations = code, x, dilations
        image, *position = code.coordinates(pixel, pixels)
        self._corner = [
            code.let(f"{at} * {code.size(stride)} - {code.size(before)}")
            for at, stride, (before, _) in zip(position, strides, pads)
        ]
        self._start = code.let(f"{code.pointer(x)} + ({weighted(code, [image, *self._corner], x.strides)})")

    def _steps(self, tap: str, window: Shape) -> list[str]:
        coordinates = self._code.coordinates(tap, window)
        return [f"{at} * {dilation}" for at, dilation in zip(coordinates, self._dilations)]

    def pointers(self, tap: str, window: Shape, channel: str) -> str:
        return f"{self._start} + ({weighted(self._code, [*self._steps(tap, window), channel], self._x.strides[1:])})"

    def inside(self, tap: str, window: Shape) -> str:
        """Whether the tap falls on the image."""
        axes = zip(self._corner, self._steps(tap, window), self._x.shape[1:-1])
        tests = (f"({at} + {step} >= 0) & ({at} + {step} < {self._code.size(extent)})" for at, step, extent in axes)
        return self._code.let(all_of(*tests))

    def covered(self, window: Shape, margins: Pads) -> str:
        """What a mean divides by: the product of the window's overlaps with the image, grown by `margins`."""
        size = self._code.size
        return " * ".join(
            f"(tl.minimum({at} + {size(span)}, {size(extent + after)}) - tl.maximum({at}, {size(-before)}))"
            for at, span, extent, (before, after) in zip(self._corner, window, self._x.shape[1:-1], margins)
        )


def weighted(code: Code, coordinates: Sequence[str], strides: Shape) -> str:
    return " + ".join(f"({at}) * {code.size(stride)}" for at, stride in zip(coordinates, strides))
