"""Depthwise convolution, with the channels in the vector lanes."""

import itertools
import math
from collections.abc import Iterator

from pdrt.graph import Node, Value
from pdrt.graph.dims import Size, all_known, ceil_divide, is_static, typical
from pdrt.ops.layers import Layer
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Count, Emitter, Int, Ints, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue, epilogue_of, has_printable_epilogue
from pdrt_backends.numpy.jit.kernels.padding import PaddedReader
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection, selects

_SHORTEST_RUN, _LONGEST_RUN = 6, 10


def takes(layer: Layer) -> bool:
    """Other depthwise layers run as grouped ones."""
    return layer.is_depthwise and len(layer.window) == 2 and layer.outputs == layer.groups


def _is_float_or_constant(filters: Value) -> bool:
    return filters.constant is not None or filters.dtype == FLOAT32


def _is_supported(node: Node) -> bool:
    layer = Layer(node)
    return (
        takes(layer)
        and is_static(layer.weights.shape)
        and _is_float_or_constant(layer.weights)
        and has_printable_epilogue(layer)
    )


@selects("conv", "low_precision_conv", when=_is_supported)
def _depthwise(memory: Selection, node: Node) -> Iterator[Launch]:
    layer = Layer(node)
    filters = layer.weights
    images, height, width, channels = layer.result.shape
    tall, wide = all_known(layer.window)
    epilogue = epilogue_of(memory, layer, True)
    expected, registers = max(typical(width), 1), memory.target.registers
    lines_share_rows = layer.dilations[0] == 1 and tall > layer.strides[0]
    pairs = lines_share_rows and registers - 2 * wide > 2 * _SHORTEST_RUN
    longest = min(_LONGEST_RUN, (registers - 2 * wide - 1) // 2 if pairs else registers // 2)
    run = min(range(longest, longest * 2 // 3, -1), key=lambda each: math.ceil(expected / each) * (each + 1))
    yield Launch(
        depthwise,
        images * height,
        width * ceil_divide(channels, memory.target.lanes) * (tall * wide // 2 + epilogue.cycles),
        grain=1 + pairs,
        x=memory.rows(layer.x).swept(reach_below(layer)),
        input_sizes=layer.x.shape[1:3],
        output_sizes=(height, width),
        filters=memory.rows(filters) if filters.constant is None else Rows(memory.constant(filters.constant), channels),
        window=(tall, wide, channels),
        strides=layer.strides,
        dilations=layer.dilations,
        before=[before for before, _ in layer.pads],
        zeros=memory.zeros(memory.target.lanes, layer.x.dtype),
        tile=(1 + pairs, run),
        epilogue=epilogue,
    )


def reach_below(layer: Layer) -> Size:
    """How many input pixels a convolution reads beyond those of its own line."""
    lines = (layer.window[0] - 1) * layer.dilations[0] + 1 - layer.strides[0] - layer.pads[0][0]
    return lines * math.prod(layer.x.shape[2:-1])


def valid_taps(k: Emitter, start: Int, taps: Int, dilation: int, size: Int) -> tuple[Int, Int]:
    """The range of taps of a window at `start` that fall inside the image."""
    first, last = ((k.larger(edge - start, 0) + dilation - 1) // dilation for edge in (0, size))
    return first, k.smaller(last, taps)


def depthwise(
    k: Emitter,
    work: Work,
    x: Rows,
    input_sizes: Ints,
    output_sizes: Ints,
    filters: Rows,
    window: tuple[int, int, int],
    strides: tuple[int, int],
    dilations: tuple[int, int],
    before: Ints,
    zeros: Pointer,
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

    def accumulate(sums: list[Reg], values: Iterator[Reg], filter_rows: dict[int, Pointer], count: Count) -> None:
        taps = {
            line: [row.load(tap * filters.pitch, count) for tap in range(wide)] for line, row in filter_rows.items()
        }
        for offset, value in zip(offsets, values):
            for line, (pixel, tap) in itertools.product(taps, uses[offset]):
                sums[line * run + pixel] = k.fma(value, taps[line][tap], sums[line * run + pixel])

    state = [work.start, *k.unravel(work.start, (UNBOUNDED, lines))]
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
                        filter_rows = {at: filters[(row - at * strides[0]) * wide] + channel for at in served}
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
