"""Ops that trade an image's pixels for channels, or reorder its channels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.compiled.size_functions import channel_share
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Shape
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.images import in_layout, read_image
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.linear import convolved, transposed_sizes


def _rearranged(b: Builder, x: Value, split: Shape, order: Sequence[int], shape: Shape) -> Value:
    return b.reshape(b.permute(b.reshape(x, shape=split), order), shape=shape)


@lowers("pixel_shuffle", "pixel_shuffle(X)")
def _pixel_shuffle(b: Builder, op: Op) -> Value:
    x, factor = read_image(b, op, rank=4), op.integer("upscale_factor", default=1, least=1)
    images, height, width, channels = x.shape
    depth = channels // factor**2
    split, shape = (images, height, width, depth, factor, factor), (images, height * factor, width * factor, depth)
    return in_layout(b, op, _rearranged(b, x, split, (0, 1, 4, 2, 5, 3), shape))


@lowers("pixel_unshuffle", "pixel_unshuffle(X)")
def _pixel_unshuffle(b: Builder, op: Op) -> Value:
    x, factor = read_image(b, op, rank=4), op.integer("downscale_factor", default=1, least=1)
    images, height, width, channels = x.shape[0], x.shape[1] // factor, x.shape[2] // factor, x.shape[3]
    split, shape = (images, height, factor, width, factor, channels), (images, height, width, channels * factor**2)
    return in_layout(b, op, _rearranged(b, x, split, (0, 1, 3, 5, 2, 4), shape))


@lowers("shuffle_channel", "channel_shuffle", "shuffle_channel(X)", "channel_shuffle(X)")
def _shuffle_channels(b: Builder, op: Op) -> Value:
    x, groups = read_image(b, op, rank=4), op.integer("group", "groups", default=1, least=1)
    split = (*x.shape[:3], groups, x.shape[3] // groups)
    return in_layout(b, op, _rearranged(b, x, split, (0, 1, 2, 4, 3), x.shape))


@lowers("space_to_depth")
def _space_to_depth(b: Builder, op: Op) -> Value:
    """Darknet's `reorg`: it moves depth to space, then reads the result under the opposite shape."""
    x, block = op.input("X", rank=4), op.integer("blocksize", default=2, least=1)
    images, channels, height, width = x.shape
    split = (images, block, block, channels // block**2, height, width)
    return _rearranged(b, x, split, (0, 3, 4, 1, 5, 2), (images, channels * block**2, height // block, width // block))


@lowers("temporal_shift", "temporal_shift(X)")
def _temporal_shift(b: Builder, op: Op) -> Value:
    x, frames = read_image(b, op, rank=4), op.integer("seg_num", least=1)
    ratio = op.number("shift_ratio", default=0.25)
    if not 0 <= ratio <= 1:
        raise InputError(f"shift_ratio={ratio} must be from 0 to 1")
    channels = x.shape[-1]
    clips = b.reshape(x, shape=(x.shape[0] // frames, frames, *x.shape[1:]))
    delayed, moved = (dims.apply(channel_share, channels * times, ratio) for times in (1, 2))
    parts = []
    for start, stop, shift in (0, delayed, (1, 0)), (delayed, moved, (0, 1)), (moved, channels, (0, 0)):
        part = b.slice(clips, axis=4, start=start, count=stop - start)
        part = b.slice(part, axis=1, start=shift[1], count=frames - sum(shift))
        parts.append(b.pad(part, pads=[(0, 0), shift, (0, 0), (0, 0), (0, 0)]) if any(shift) else part)
    return in_layout(b, op, b.reshape(b.concat(*parts, axis=4), shape=x.shape))


def _sliding(op: Op) -> dict[str, Any]:
    paddings = op.integers("paddings")
    if len(paddings) not in (2, 4):
        raise InputError(f"paddings={paddings} must have a length of 2 or 4")
    pads = tuple(zip(paddings[:2], paddings[-2:]))
    return {
        "window": op.integers("kernel_sizes", count=2, least=1),
        "strides": op.integers("strides", count=2, least=1),
        "pads": pads,
        "dilations": op.integers("dilations", count=2, least=1),
    }


@lowers("unfold", "unfold(X) -> Y")
def _unfold(b: Builder, op: Op) -> dict[str, Value]:
    y = b.unfold(b.channels_last(op.input("X", rank=4)), **_sliding(op))
    return {"Y": b.channels_first(b.reshape(y, shape=(y.shape[0], math.prod(y.shape[1:-1]), y.shape[-1])))}


@lowers("fold", "fold(X) -> Y")
def _fold(b: Builder, op: Op) -> dict[str, Value]:
    """A transposed convolution of each channel, whose filter sends each position in a window to its own tap."""
    x, sizes, sliding = op.input("X", rank=3), op.integers("output_sizes", count=2), _sliding(op)
    cells = convolved(tuple(sizes), **sliding)
    window = sliding.pop("window")
    taps = math.prod(window)
    images, channels = x.shape[0], x.shape[1] // taps
    index = b.iota(count=taps, dtype=np.dtype(np.int64))
    identity = b.equal(b.reshape(index, shape=(*window, 1, 1)), b.reshape(index, shape=(taps, 1)))
    full = transposed_sizes(cells, window, sliding["strides"], sliding["dilations"])
    sliding["pads"] = [
        (before, whole - before - size) for (before, _), whole, size in zip(sliding["pads"], full, sizes)
    ]
    planes = b.channels_last(b.reshape(x, shape=(images * channels, taps, *cells)))
    y = b.conv_transpose(planes, b.cast(identity, dtype=x.dtype), groups=1, **sliding)
    return {"Y": b.reshape(y, shape=(images, channels, *sizes))}
