"""Pooling, resizing and border padding of images. Unless a kernel says otherwise, a unit is a line of the output."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pdrt.graph import Node, dims
from pdrt.graph.dims import Size
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Emitter, Int, Ints, dot
from pdrt_backends.numpy.jit.kernels.reductions import KINDS, vector_groups
from pdrt_backends.numpy.jit.kernels.sampling import Samples, blend, clamped_samples, corners
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection, Strided, all_float32, row_count, selects
from pdrt_backends.numpy.native.planning import float_bits


def _is_image(node: Node) -> bool:
    return all_float32(node) and node.outputs[0].rank == 4


def _launch(memory: Selection, node: Node, generator: Callable[..., None], reads: Size, **parameters: Any) -> Launch:
    (x,), (images, height, width, channels) = node.operands, node.outputs[0].shape
    return Launch(
        generator,
        images * height,
        width * (4 + (reads + 1) * dims.ceil_divide(channels, memory.target.lanes)),
        x=memory.rows(x).swept(0),
        out=memory.result(node).locally(),
        input_sizes=x.shape[1:3],
        output_sizes=(height, width),
        channels=channels,
        kind=node.attrs["kind"],
        **parameters,
    )


@selects("pool", when=_is_image)
def _pool(memory: Selection, node: Node) -> Iterator[Launch]:
    windows = tuple(zip(*(node.attrs[name] for name in ("window", "strides", "pads"))))
    reads = math.prod(node.attrs["window"])
    yield _launch(memory, node, pool, reads, windows=windows, counts_padding=node.attrs["counts_padding"])


@selects("adaptive_pool", when=_is_image)
def _adaptive_pool(memory: Selection, node: Node) -> Iterator[Launch]:
    reads = math.prod(node.operands[0].shape[1:3]) // math.prod(node.attrs["sizes"])
    yield _launch(memory, node, pool, reads, windows=None, counts_padding=False)


def pool(
    k: Emitter,
    work: Work,
    x: Rows,
    out: Rows,
    input_sizes: Ints,
    output_sizes: Ints,
    channels: Int,
    kind: str,
    windows: Any,
    counts_padding: bool,
) -> None:
    """With no `windows`, the bins are adaptive."""

    def span(axis: int, position: Int) -> tuple[Int, Int, Int]:
        """The first and last input of a window on one axis, and what a mean divides by."""
        size, bins = input_sizes[axis], output_sizes[axis]
        if windows is None:
            first, last = position * size // bins, ((position + 1) * size + bins - 1) // bins
            return first, last, last - first
        window, stride, (before, after) = windows[axis]
        start = position * stride - before
        first, last = k.clamp(start, 0, size), k.clamp(start + window, 0, size)
        low, high = (start, size + after) if counts_padding else (k.larger(start, 0), size)
        return first, last, k.smaller(start + window, high) - low

    initial, combine = float(np.finfo(np.float32).min) if kind == "max" else 0, KINDS[kind][1]
    for line, (image, y) in k.grid(work.start, work.stop, (UNBOUNDED, output_sizes[0])):
        top, bottom, tall = span(0, y)
        for pixel in k.loop(0, output_sizes[1]):
            left, right, wide = span(1, pixel)
            for spans in vector_groups(k, channels):
                totals = [k.constant(initial)] * len(spans)
                for row in k.loop(top, bottom, carry=totals):
                    for column in k.loop(left, right, carry=totals):
                        source = x[(image * input_sizes[0] + row) * input_sizes[1] + column]
                        totals[:] = [combine(total, source.load(*each)) for total, each in zip(totals, spans)]
                share = 1 / k.as_float(tall * wide)
                for total, each in zip(totals, spans):
                    out[line * output_sizes[1] + pixel].store(total * share if kind == "mean" else total, *each)


@selects("resize", when=lambda node: _is_image(node) and node.attrs["kind"] != "cubic")
def _resize(memory: Selection, node: Node) -> Iterator[Launch]:
    ratios = [dims.apply(float_bits, ratio) for ratio in node.attrs["ratios"]]
    reads = 1 if node.attrs["kind"] == "nearest" else 4
    yield _launch(memory, node, resize, reads, ratios=ratios, centred=node.attrs["centred"])


def resize(
    k: Emitter,
    work: Work,
    x: Rows,
    out: Rows,
    input_sizes: Ints,
    output_sizes: Ints,
    channels: Int,
    kind: str,
    ratios: Ints,
    centred: bool,
) -> None:
    """`ratios` are the bits of float32 numbers. Positions round exactly as in the plain kernel."""

    def samples(axis: int, index: Int) -> Samples:
        ratio = k.integer(ratios[axis]).convert("trunc", "i32").convert("bitcast", "float")
        step, half = k.as_float(index), 0.5 * centred
        position = ratio * step + half if kind == "nearest" else ratio * (step + half) - half
        both = clamped_samples(k, position, input_sizes[axis])
        return both[:1] if kind == "nearest" else both

    for line, (image, y) in k.grid(work.start, work.stop, (UNBOUNDED, output_sizes[0])):
        rows = samples(0, y)
        for pixel in k.loop(0, output_sizes[1]):
            pixels = corners(k, x, image, input_sizes, rows, samples(1, pixel))
            for offset, count in k.overlapping_vectors(channels):
                value = pixels[0][0].load(offset, count) if kind == "nearest" else blend(k, pixels, offset, count)
                out[line * output_sizes[1] + pixel].store(value, offset, count)


def _pads_pixels(node: Node) -> bool:
    pads = node.attrs["pads"]
    return all_float32(node) and node.attrs["mode"] in ("reflect", "edge") and len(pads) > 1 and pads[-1] == (0, 0)


@selects("pad", when=_pads_pixels)
def _pad(memory: Selection, node: Node) -> Iterator[Launch]:
    (x,), (result,) = node.operands, node.outputs
    yield Launch(
        repeat_border,
        row_count(result),
        8 + 2 * dims.ceil_divide(x.shape[-1], memory.target.lanes),
        x=memory.stored(x),
        out=memory.result(node).locally(),
        shape=x.shape,
        pads=node.attrs["pads"][:-1],
        reflects=node.attrs["mode"] == "reflect",
    )


def repeat_border(
    k: Emitter, work: Work, x: Strided, out: Rows, shape: Ints, pads: Sequence[tuple[Int, Int]], reflects: bool
) -> None:
    """A unit is a pixel."""

    def source(position: Int, size: Int, pair: tuple[Int, Int]) -> Int:
        if pair == (0, 0):
            return position
        index = [k.integer(position - pair[0])]
        with k.when(~k.within(index[0], size), index):
            period = k.integer(k.larger(2 * size - 2, 1))
            phase = k.larger(index[0], -index[0]) % period
            index[0] = k.smaller(phase, period - phase) if reflects else k.clamp(index[0], 0, size - 1)
        return index[0]

    for pixel, at in k.grid(work.start, work.stop, [size + sum(pair) for size, pair in zip(shape, pads)]):
        start = x.start + dot([source(*each) for each in zip(at, shape, pads)], x.strides)
        for offset, count in k.overlapping_vectors(shape[-1]):
            out[pixel].store(start.load(offset, count), offset, count)
