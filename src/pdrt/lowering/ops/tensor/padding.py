"""Padding and cropping."""

from typing import Any

from pdrt.compiled.size_functions import cropped_size
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering.attributes import check_count
from pdrt.lowering.formulas import held_as
from pdrt.lowering.helpers import has_channels_last, pairs
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import Pads
from pdrt.ops.registry import at_most

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "edge", "replicate": "edge", "circular": "wrap"}


def _padded(b: Builder, x: Value, pads: Pads, fill: Any, mode: str = "constant") -> Value:
    """Negative padding crops."""

    def growth(side: Size) -> Size:
        return side if b.guess(at_most(0, side)) else dims.maximum(side, 0)

    grown = [(growth(before), growth(after)) for before, after in pads]
    if not any(side != 0 for pair in grown for side in pair):
        y = x
    elif isinstance(fill, Value):
        inside = b.pad(b.full(x.shape, True, bool), pads=grown)
        y = b.where(inside, b.pad(x, pads=grown), b.scalar(fill, x.dtype))
    else:
        y = b.pad(x, pads=grown, mode=mode, fill=held_as(fill, x.dtype))
    for axis, (size, (before, after), (added, _)) in enumerate(zip(x.shape, pads, grown)):
        y = b.slice(y, axis=axis, start=added - before, count=size + before + after)
    return y


@lowers("pad", "pad(X, pad_value)")
def _pad(b: Builder, op: Op) -> Value:
    x = op.input("X")
    paddings = op.sizes("paddings", count=2 * x.rank)
    return _padded(b, x, pairs(paddings, x.rank), op.scalar("pad_value", default=0.0))


@lowers("pad2d", "pad3d", "pad3d(X, Paddings)")
def _pad_image(b: Builder, op: Op) -> Value:
    x, mode = op.input("X", min_rank=3), _MODES[op.choice("mode", of=_MODES, default="constant")]
    spatial = pairs(op.sizes("Paddings", "paddings"), x.rank - 2)[:: 1 if op.name == "pad2d" else -1]
    pads = ((0, 0), *spatial, (0, 0)) if has_channels_last(op) else ((0, 0), (0, 0), *spatial)
    if mode == "reflect":
        for size, pair in zip(x.shape, pads):
            if pair != (0, 0):
                b.require(at_most(dims.maximum(*pair) + 1, size), "a size of {} cannot reflect {}", size, pair)
    return _padded(b, x, pads, op.scalar("pad_value", "value", default=0.0), mode)


@lowers("pad_constant_like")
def _pad_like(b: Builder, op: Op) -> Value:
    y = op.input("Y")
    pads = [(0, wanted - size) for wanted, size in zip(op.input("X", rank=y.rank).shape, y.shape)]
    return b.pad(y, pads=pads, fill=held_as(op.number("pad_value", default=0.0), y.dtype))


@lowers("crop", "crop_tensor", "crop(X, Shape, Offsets)")
def _crop(b: Builder, op: Op) -> Value:
    x, like = op.input("X"), op.optional("Y")
    shape = like.shape if like else op.sizes("ShapeTensor", "Shape", "shape", default=[]) or x.shape
    offsets = op.sizes("OffsetsTensor", "Offsets", "offsets", default=[]) or [0] * x.rank
    check_count("shape", shape, x.rank)
    check_count("offsets", offsets, x.rank)
    for axis, (size, wanted, start) in enumerate(zip(x.shape, shape, offsets)):
        count = size - start if wanted == -1 else wanted
        if isinstance(wanted, dims.Dim) and not b.guess(at_most(0, wanted)):
            count = dims.apply(cropped_size, wanted, size - start)
        x = b.slice(x, axis=axis, start=start, count=count)
    return x
