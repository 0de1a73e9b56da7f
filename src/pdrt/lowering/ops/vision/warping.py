"""Ops that sample an image at computed positions."""

import math

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.helpers import pairs, unstacked
from pdrt.lowering.op import Op
from pdrt.lowering.ops.vision.boxes import cell_positions
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced
from pdrt.ops.linear import convolved

_PADDINGS = {"zeros": "zeros", "border": "border", "reflection": "reflection", "reflect": "reflection"}


@lowers("grid_sampler", "grid_sample(X, Grid) -> Output")
def _grid_sample(b: Builder, op: Op) -> dict[str, Value]:
    nearest = "nearest_even" if op.release >= releases.GRID_SAMPLE_TIES_TO_EVEN else "nearest"
    y = b.grid_sample(
        b.channels_last(op.input("X", min_rank=4)),
        op.input("Grid"),
        kind=nearest if op.choice("mode", of=("bilinear", "nearest"), default="bilinear") == "nearest" else "linear",
        padding=_PADDINGS[op.choice("padding_mode", of=_PADDINGS, default="zeros")],
        align_corners=op.flag("align_corners", default=True),
    )
    return {"Output": b.channels_first(y)}


@lowers("affine_grid", "affine_grid(Theta, OutputShape) -> Output")
def _affine_grid(b: Builder, op: Op) -> dict[str, Value]:
    sizes, theta = op.sizes("OutputShape", "output_shape")[2:], op.input("Theta", rank=3)
    rank, dtype = len(sizes), theta.dtype
    theta = b.reshape(theta, shape=(theta.shape[0], *(1,) * rank, rank, rank + 1))
    *slopes, grid = unstacked(b, theta, rank + 1, rank + 2)
    for axis, size in enumerate(sizes):
        steps = b.reshape(b.iota(count=size, dtype=dtype), shape=replaced((1,) * (rank + 1), axis, size))
        span = size - 1 if op.flag("align_corners", default=True) else size
        positions = b.div(b.sub(b.mul(steps, 2), size - 1), span)
        grid = b.add(grid, b.mul(positions, slopes[rank - 1 - axis]))
    return {"Output": grid}


@lowers("deformable_conv", "deformable_conv_v1", "deformable_conv(Input, Offset, Filter, Mask) -> Output")
def _deformable_conv(b: Builder, op: Op) -> dict[str, Value]:
    """Samples what each tap meets, then mixes the samples with a pointwise convolution."""
    x, w = b.channels_last(op.input("Input", rank=4)), op.input("Filter", rank=4)
    (images, height, width, _), (outputs, depth, *window) = x.shape, w.shape
    groups, fields = (op.integer(name, default=1, least=1) for name in ("groups", "deformable_groups"))
    strides, dilations = (op.integers(name, default=[1, 1], count=2, least=1) for name in ("strides", "dilations"))
    pads = pairs(op.integers("paddings", default=[0, 0]), 2)
    sizes = convolved((height, width), tuple(window), tuple(strides), pads, tuple(dilations))
    taps, cells, share = math.prod(window), math.prod(sizes), depth * groups // fields

    def by_field(image: Value, *tail: Size) -> Value:
        """Each deformable group of a channels-last image becomes an image of its own."""
        split = b.reshape(image, shape=(images, math.prod(image.shape[1:3]), fields, math.prod(tail)))
        return b.reshape(b.permute(split, (0, 2, 1, 3)), shape=(images * fields, split.shape[1], *tail))

    offsets = by_field(b.channels_last(op.input("Offset")), taps, 2)
    offsets = b.concat(*(b.slice(offsets, axis=3, start=start, count=1) for start in (1, 0)), axis=3)
    corners = b.mul(cell_positions(b, sizes, x.dtype), b.constant(strides[::-1], x.dtype))
    within = b.mul(cell_positions(b, window, x.dtype), b.constant(dilations[::-1], x.dtype))
    within = b.add(within, b.constant(0.5 - np.array(pads)[::-1, 0], x.dtype))
    positions = b.add(b.add(b.reshape(corners, shape=(cells, 1, 2)), b.reshape(within, shape=(taps, 2))), offsets)
    grid = b.sub(b.div(b.mul(positions, 2), b.tensor_of([width, height], x.dtype)), 1)
    pixels = b.reshape(by_field(x, share), shape=(images * fields, height, width, share))
    samples = b.grid_sample(pixels, grid, kind="linear", padding="zeros", align_corners=False)
    if mask := op.optional("Mask"):
        samples = b.mul(samples, by_field(b.channels_last(mask), taps, 1))

    samples = b.permute(b.reshape(samples, shape=(images, fields, cells, taps, share)), (0, 2, 3, 1, 4))
    samples = b.permute(b.reshape(samples, shape=(images, cells, taps, groups, depth)), (0, 1, 3, 2, 4))
    y = b.conv(
        b.reshape(samples, shape=(images, *sizes, groups * taps * depth)),
        b.reshape(b.permute(w, (2, 3, 1, 0)), shape=(1, 1, taps * depth, outputs)),
        strides=(1, 1),
        pads=((0, 0), (0, 0)),
        dilations=(1, 1),
        groups=groups,
    )
    return {"Output": b.channels_first(y)}
