"""What the lowerings of ops on images share: layouts and the spellings of padding."""

from collections.abc import Sequence

from pdrt.graph import Value, dims
from pdrt.graph.dims import Shape, Size
from pdrt.lowering.helpers import has_channels_last, pairs
from pdrt.lowering.op import Op
from pdrt.ops.builder import Builder
from pdrt.ops.layout import Pads


def read_image(b: Builder, op: Op, slot: str = "X", rank: int | None = None) -> Value:
    """An input, with its channels last."""
    x = op.input(slot, rank=rank, min_rank=3)
    return x if has_channels_last(op) else b.channels_last(x)


def in_layout(b: Builder, op: Op, image: Value) -> Value:
    """A channels-last result, in the op's own layout."""
    return image if has_channels_last(op) else b.channels_first(image)


def padding_algorithm(op: Op) -> str:
    return op.choice("padding_algorithm", of=("EXPLICIT", "SAME", "VALID"), default="EXPLICIT")


def window_pads(op: Op, sizes: Shape, window: Shape, strides: Sequence[int]) -> Pads:
    algorithm = padding_algorithm(op)
    if algorithm == "EXPLICIT":
        return pairs(op.sizes("paddings", default=[0] * len(sizes)), len(sizes))
    if algorithm == "VALID":
        return ((0, 0),) * len(sizes)
    totals = map(_same_padding, sizes, window, strides)
    return tuple((total // 2, total - total // 2) for total in totals)


def _same_padding(size: Size, span: Size, stride: int) -> Size:
    total = (dims.ceil_divide(size, stride) - 1) * stride + span - size
    return total if isinstance(span, int) and span >= stride else dims.maximum(total, 0)
