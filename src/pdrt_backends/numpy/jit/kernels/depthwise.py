"""Depthwise convolution, with the channels in the vector lanes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from pdrt.graph import Node
from pdrt.graph.dims import Shape, Size, ceil_divide, typical
from pdrt.ops.layers import Layer
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue, epilogue_of, has_printable_epilogue
from pdrt_backends.numpy.jit.kernels.padding import PaddedReader
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection, selects

_SHORTEST_RUN, _LONGEST_RUN = 6, 10


def takes(layer: Layer) -> bool:
    """Other depthwise layers run as grouped ones."""
    return layer.is_depthwise and len(layer.window) == 2 and layer.outputs == layer.groups


def _is_supported(node: Node) -> bool:
    layer = Layer(node)
    return layer.weights.constant is not None and takes(layer) and has_printable_epilogue(layer)


@selects("conv", "low_precision_conv", when=_is_supported)
def _depthwise(memory: Selection, node: Node) -> Iterator[Launch]:
    (x, w), (images, height, width, channels) = node.operands[:2], node.outputs[0].shape
    epilogue, expected = epilogue_of(memory, Layer(node), True), max(typical(width), 1)
    (tall, wide), registers = w.shape[:2], memory.target.registers
    pairs = (
        node.attrs["dilations"][0] == 1 and tall > node.attrs["strides"][0] and registers - 2 * wide > 2 * _SHORTEST_RUN
    )
    longest = min(_LONGEST_RUN, (registers - 2 * wide - 1) // 2 if pairs else registers // 2)
    run = min(range(longest, longest * 2 // 3, -1), key=lambda pixels: ceil_divide(expected, pixels) * (pixels + 1))
    yield Launch(
        depthwise,
        images * height,
        width * ceil_divide(channels, memory.target.lanes) * (w.shape[0] * w.shape[1] // 2 + epilogue.cycles),
        grain=1 + pairs,
        x=memory.rows(x).swept(reach_below(node)),
        input_sizes=x.shape[1:3],
        output_sizes=(height, width),
        filters=memory.constant(w.constant),
        window=(*w.shape[:2], channels),
        strides=node.attrs["strides"],
        dilations=node.attrs["dilations"],
        before=[before for before, _ in node.attrs["pads"]],
        zeros=memory.zeros(memory.target.lanes, x.dtype),
        tile=(1 + pairs, run),
        epilogue=epilogue,
    )


def reach_below(node: Node) -> Size:
    """How many input pixels a convolution reads beyond those of its own line."""
    x, w = node.operands[:2]
    lines = (w.shape[0] - 1) * node.attrs["dilations"][0] + 1 - node.attrs["strides"][0] - node.attrs["pads"][0][0]
    return lines * math.prod(x.shape[2:-1])


def valid_taps(k: Emitter, start: Int, taps: Int, dilation: int, size: Int) -> tuple[Int, Int]:
    """The range of taps of a window at `start` that fall inside the image."""
    first, last = ((k.larger(edge - start, 0) + dilation - 1) // dilation for edge in (0, size))
    return first, k.smaller(last, taps)


def depthwise(
    k: Emitter,
    work: Work,
    x: Rows,
    input_sizes: Shape,
    output_sizes: Shape,
    filters: Any,
    window: tuple[int, int, int],
    strides: tuple[int, int],
    dilations: tuple[int, int],
    before: Shape,
    zeros: Any,
    tile: tuple[int, int],
    epilogue: Epilogue,
) -> None:
    """A unit is a line of the output. A tile of one or two lines by several pixels shares each vector it loads."""
    (height, width), (lines, pixels), (tall, wide, channels), (together, run) = input_sizes, output_sizes, window, tile
    uses: dict[int, list[tuple[int, int]]] = {}
    for pixel in range(run):
        for tap in range(wide):
            uses.setdefault(pixel * strides[1] + tap * dilations[1], []).append((pixel, tap))
    offsets = sorted(uses)

    def accumulate(sums: list[Reg], values: Iterator[Reg], filter_rows: dict[int, Pointer], count: Int) -> None:
        taps = {line: [row.load(tap * channels, count) for tap in range(wide)] for line, row in filter_rows.items()}
        for offset, value in zip(offsets, values):
            for line, (pixel, tap) in itertools.product(taps, uses[offset]):
                sums[line * run + pixel] = k.fma(value, taps[line][tap], sums[line * run + pixel])

    state = [work.start, *k.unravel(work.start, (None, lines))]
    with k.when(work.start < work.stop), k.repeat(state):
        line, image, y = state
        taken, top = k.smaller(k.smaller(work.stop - line, lines - y), together), y * strides[0] - before[0]
        low, high = valid_taps(k, top, tall + (taken - 1) * strides[0], dilations[0], height)
        # The input rows that serve the first line alone, both, and the second alone.
        edges = [
            low,
            *(k.smaller(k.larger(k.select(taken > 1, edge, high), low), high) for edge in (strides[0], tall)),
            high,
        ]
        phases = list(zip([(0,), (0, 1), (1,)], itertools.pairwise(edges))) if together > 1 else [((0,), (low, high))]
        for first in k.loop(0, pixels, run):
            reader = PaddedReader(x, zeros, k.integer(first) * strides[1] - before[1], offsets, width)
            for channel, count in k.overlapping_vectors(channels):
                sums = [k.constant(0) if epilogue.bias is None else epilogue.bias.load(channel, count)] * (
                    together * run
                )
                for served, rows in phases:
                    for row in k.loop(*rows, carry=sums):
                        values = reader.line((image * height + top + row * dilations[0]) * width, channel, count)
                        filter_rows = {
                            at: filters + ((row - at * strides[0]) * (wide * channels) + channel) for at in served
                        }
                        accumulate(sums, values, filter_rows, count)
                for at in range(together):
                    with k.when(at < taken):
                        finish = epilogue._replace(bias=None).at((line + at) * pixels + first, channel, count)
                        for pixel in range(run):
                            with k.when(pixel < pixels - first):
                                finish(sums[at * run + pixel], pixel)
        wraps = (y + taken).equals(lines)
        state[:] = [
            line + taken,
            k.select(wraps, image + 1, image),
            k.select(wraps, 0, y + taken),
            line + taken < work.stop,
        ]
