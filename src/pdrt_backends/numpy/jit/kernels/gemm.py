"""The one matrix-product kernel. It serves fully connected layers, attention, and convolutions of every kind but
depthwise: a row of the left matrix is a pixel, read through a pointer for each tap of the window."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pdrt.compiler.operands import row_strides
from pdrt.graph import Node
from pdrt.graph.dims import Shape, Size, ceil_divide, typical
from pdrt.ops.layers import Layer
from pdrt.passes.core.fast_sums import may_sum_fast
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg, dot
from pdrt_backends.numpy.jit.kernels import dot_products, winograd_inner_product
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue
from pdrt_backends.numpy.jit.kernels.panels import Right, pack
from pdrt_backends.numpy.jit.launch import Launch, Passed, Rows, Streams, Work
from pdrt_backends.numpy.jit.selection import Selection, row_count
from pdrt_backends.numpy.native.target import Target

_TILES_IN_BLOCK = 32
_FLOATS_IN_LINE = 16
_FRACTION_BITS = 12
_NO_STREAMS = Streams(0, ())
_SHALLOW, _MANY_ROWS = 64, 16
"""Up to this many steps, a light epilogue is unrolled over the sums in their registers. Past it, or with few rows,
the time that this saves is not worth the code."""


class Window(NamedTuple):
    """How the rows of a convolution find their pixels. Sizes and positions are spatial."""

    input_sizes: Shape
    output_sizes: Shape
    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    padded: tuple[bool, ...]
    zeros: Any
    """A pixel for the taps that fall in the padding."""


class Loops(NamedTuple):
    """How a product's loops are cut."""

    block_taps: int
    block_steps: Any
    is_blocked: bool
    """Whether the depth is done in several blocks, between which the sums are kept in memory."""
    is_inline: bool
    """Whether the epilogue is unrolled over the sums in their registers."""
    has_whole_panels: bool
    last_columns: Size
    """Of the last panel, if it is narrower than the others."""


def unblocked_loops(target: Target, right: Right, taps: int = 1) -> Loops:
    columns = right.tile.vectors * target.lanes // right.tile.fold
    return Loops(taps, right.depth, False, False, right.columns // columns != 0, right.columns % columns)


def _loops(target: Target, rows: Size, right: Right, taps: int, epilogue: Epilogue) -> Loops:
    tile, depth, width = right.tile, right.depth, right.tile.vectors * target.lanes
    loops = unblocked_loops(target, right, taps)
    if not isinstance(depth, int):
        return loops
    most_steps = target.l2_bytes // (2 if tile.paired else 8) // (width * 4 * right.lines)
    block_taps = ceil_divide(taps, ceil_divide(taps, max(1, most_steps // depth)))
    block_steps = ceil_divide(depth, ceil_divide(depth, most_steps))
    is_blocked = (block_taps, block_steps) != (taps, depth)
    is_light = depth * taps <= _SHALLOW and epilogue.cycles < 8
    is_inline = is_light and typical(rows) >= _MANY_ROWS and not (is_blocked or tile.paired)
    return loops._replace(block_taps=block_taps, block_steps=block_steps, is_blocked=is_blocked, is_inline=is_inline)


def product(
    memory: Selection, rows: Size, left: Rows, right: Right, epilogue: Epilogue, window: Window | None = None
) -> Launch:
    lanes, tile, taps = memory.target.lanes, right.tile, math.prod(window.taps) if window else 1
    steps, vectors = right.depth * taps, right.groups * right.vectors(lanes)
    launch = Launch(
        gemm,
        rows,
        vectors * (steps * (1 + tile.paired) // 2 + epilogue.cycles),
        grain=tile.rows,
        least=2 * tile.rows,
        parts=right.groups * right.panels(lanes),
        weights=vectors * lanes * steps * right.lines * 4 if right.pitch is None else 0,
    )
    loops = _loops(memory.target, rows, right, taps, epilogue)
    if not loops.is_inline:  # Its time is all in the innermost loop, which needs none of these sizes.
        left, epilogue = left.with_passed_pitch(), epilogue.with_passed_pitches()
        right = right._replace(depth=Passed(right.depth), columns=Passed(right.columns))
        loops = loops._replace(block_steps=Passed(loops.block_steps))
    launch.add(left=left, right=right, epilogue=epilogue, window=window, loops=loops)
    launch.hides_fetches = right.pitch is None
    launch.name = {"int8": "gemm_int8", "uint16": "gemm_bfloat16"}.get(
        right.start.dtype.name, "gemm_paired" if tile.paired else "gemm"
    )
    return launch


def products_with(
    memory: Selection, layer: Node, left: Rows, weights: np.ndarray, epilogue: Epilogue
) -> Iterator[Launch]:
    """`left` times constant weights of shape (depth, columns), by whichever way is faster here."""
    rows = row_count(layer.outputs[0])
    if winograd_inner_product.pays(memory, rows, weights) and may_sum_fast(Layer(layer)):
        balancing, left, right = winograd_inner_product.prepare(memory, rows, left, weights)
        yield balancing
    else:
        right = pack(memory, weights[None])
    yield product(memory, rows, left, right, epilogue)


def gemm(k: Emitter, work: Work, **parameters: Any) -> None:
    """A unit is a row, and a part is a panel of columns."""
    _Gemm(k, **parameters).emit(work)


class _Panel(NamedTuple):
    start: Pointer
    pitch: Int
    counts: list[Int]
    """For each vector of a row: how many of its lanes may be read."""
    group: Int
    column: Int
    columns: Int


class _Block(NamedTuple):
    """The part of a panel that stays in cache while every tile of rows passes over it."""

    taps: tuple[Int, Int]
    steps: tuple[Int, Int]


class _Gemm:
    """Loops, outermost first: blocks of rows, panels, blocks of depth, tiles, taps, steps."""

    def __init__(
        self,
        k: Emitter,
        left: Rows,
        right: Right,
        epilogue: Epilogue,
        window: Window | None,
        loops: Loops,
        streams: Streams = _NO_STREAMS,
    ) -> None:
        self.streams, self.cursors = streams, k.stack("i64", 2 * len(streams.each) + 1)
        self.k, self.left, self.right, self.epilogue, self.window = k, left, right, epilogue, window
        self.tile, self.taps = right.tile, math.prod(window.taps) if window else 1
        self.width, self.block_rows = self.tile.vectors * k.lanes, self.tile.rows * _TILES_IN_BLOCK
        self.block_taps, self.block_steps, self.blocked, self.inline, self.has_whole, self.last_columns = loops
        self.sums = k.stack("float", (self.block_rows * self.blocked + self.tile.rows) * self.width)
        self.pixels = [k.stack("i64", self.block_rows) for _ in range(len(window.taps) + 1 if window else 0)]

    def emit(self, work: Work) -> None:
        k, right, columns = self.k, self.right, self.width // self.tile.fold
        panels, whole = right.panels(k.lanes), right.columns // columns
        for index, (start, pace) in enumerate(self.streams.each):
            self.cursors[2 * index] = (start.address.convert("ptrtoint", "i64") + work.stop * pace) << _FRACTION_BITS
            products = right.groups * right.vectors(k.lanes) * self.taps * right.depth
            self.cursors[2 * index + 1] = (k.integer(pace) << _FRACTION_BITS) // products
        state = [work.start]
        with k.when(work.start < work.stop), k.repeat(state):
            self.first, weights = state[0], right.start.as_("float")
            stop = k.smaller(self.first + self.block_rows, work.stop)
            if right.batch_rows is not None:
                batch = self.first // right.batch_rows
                stop = k.smaller(stop, (batch + 1) * right.batch_rows)
                weights += batch * right.depth * right.pitch
            self.count = stop - self.first
            if self.window:
                self._locate_pixels(self.window, stop)
            for part in k.loop(work.first_part, work.last_part):
                group, panel = (part // panels, part % panels) if right.groups > 1 else (0, part)
                for applies, count in (panel < whole, columns * self.has_whole), (panel >= whole, self.last_columns):
                    if count != 0:
                        with k.when(applies):
                            self._multiply_panel(self._panel(weights, group, panel * columns, count))
            state[:] = [stop, stop < work.stop]

    def _locate_pixels(self, window: Window, stop: Reg) -> None:
        """For each row of the block: where its window starts, as an offset and as a position on each axis."""
        self.pixel_strides = row_strides((0, *window.input_sizes, 0), self.left.pitch)[:-1]
        for row, (image, *at) in self.k.grid(self.first, stop, (None, *window.output_sizes)):
            corner = [position * stride - before for position, stride, before in zip(at, window.strides, window.before)]
            entries = [dot([image, *corner], self.pixel_strides), *corner]
            for table, entry, used in zip(self.pixels, entries, (True, *window.padded)):
                if used:
                    table[row - self.first] = entry

    def _row_pointers(self, rows: list[Int], tap: Int, group: Int) -> list[Pointer]:
        k, window, element = self.k, self.window, self.left.start.element
        start = (self.left.start.as_("float") + group * (self.right.depth * self.tile.fold)).as_(element)
        if window is None:
            return [start + (self.first + row) * self.left.pitch for row in rows]
        shift = [at * dilation for at, dilation in zip(k.unravel(tap, window.taps), window.dilations)]
        start += dot(shift, self.pixel_strides[1:])
        pointers = [start + self.pixels[0][row] for row in rows]
        for table, step, size, padded in zip(self.pixels[1:], shift, window.input_sizes, window.padded):
            if padded:
                inside = [k.within(table[row] + step, size) for row in rows]
                pointers = [k.select(ok, pointer, window.zeros) for ok, pointer in zip(inside, pointers)]
        return pointers

    def _panel(self, weights: Pointer, group: Int, column: Int, columns: Int) -> _Panel:
        right, lanes = self.right, self.k.lanes
        vectors = ceil_divide(columns * self.tile.fold, lanes) if isinstance(columns, int) else self.tile.vectors
        if right.pitch is not None:
            counts = [columns - index * lanes for index in range(vectors)]
            return _Panel(weights + column, right.pitch, counts, group, column, columns)
        before = (group * (right.vectors(lanes) * lanes) + column * self.tile.fold) * (
            self.taps * right.depth * right.lines
        )
        return _Panel(weights + before, vectors * lanes * right.lines, [None] * vectors, group, column, columns)

    def _multiply_panel(self, panel: _Panel) -> None:
        k, depth = self.k, self.right.depth
        if not self.blocked:
            self._multiply_block(panel, _Block((0, self.taps), (0, depth)))
            return
        for tap in k.loop(0, self.taps, self.block_taps):
            for step in k.loop(0, depth, self.block_steps):
                taps = tap, k.smaller(tap + self.block_taps, self.taps)
                self._multiply_block(panel, _Block(taps, (step, k.smaller(step + self.block_steps, depth))))

    def _multiply_block(self, panel: _Panel, block: _Block) -> None:
        k, tall, (taps, steps) = self.k, self.tile.rows, block
        short = min(ceil_divide(8, len(panel.counts)), tall // 2)
        # Each step asks for a little of the next block, so that it is in cache by the time it is needed.
        ahead, pace = panel.start + ((taps[1] - 1) * self.right.depth + steps[1]) * panel.pitch, 0
        if self.right.pitch is None and len(panel.counts) > 1:
            pace = k.smaller(panel.pitch * tall // self.count + 1, _FLOATS_IN_LINE)
        state: list[Any] = [0, 0]
        with k.repeat(state):
            row, fetched = state
            is_tall = self.count - row > tall - short
            sums = self.sums + row * self.width if self.blocked else self.sums
            self._fetch_next_band(
                len(panel.counts) * (taps[1] - taps[0]) * (steps[1] - steps[0]) * k.select(is_tall, tall, short)
            )
            for height, applies in (tall, is_tall), (short, ~is_tall):
                with k.when(applies):
                    rows = [row, *(k.smaller(row + index, self.count - 1) for index in range(1, height))]
                    held = self._multiply_tile(panel, block, rows, sums, ahead + fetched, pace)
                    if self.inline:
                        finish = self._finisher(panel, self.first + row)
                        for index, totals in enumerate(held):
                            with k.when(index == 0 or index < self.count - row):
                                finish(totals, index)
                    else:
                        for index, totals in enumerate(held):
                            for at, total in enumerate(totals):
                                sums.store(total, index * self.width + at * k.lanes)
            stop = k.smaller(row + k.select(is_tall, tall, short), self.count)
            if not self.inline:
                with k.when(
                    k.integer(taps[1] + steps[1]).equals(self.taps + self.right.depth) if self.blocked else True
                ):
                    finish = self._finisher(panel, self.first + row)
                    for index in k.loop(0, stop - row):
                        finish([sums.load(index * self.width + at * k.lanes) for at in range(len(panel.counts))], index)
            state[:] = [stop, fetched + (taps[1] - taps[0]) * (steps[1] - steps[0]) * pace, stop < self.count]

    def _fetch_next_band(self, products: Int) -> None:
        """Ask for the share of the next band's data that matches this share of the call's arithmetic."""
        k = self.k
        for index in k.loop(0, self.streams.used):
            start = self.cursors[2 * index]
            self.cursors[2 * index] = stop = start + products * self.cursors[2 * index + 1]
            for line in k.loop(*(each >> _FRACTION_BITS + 6 for each in (start, stop))):
                Pointer((line << 6).convert("inttoptr", "ptr"), "i8").prefetch()

    def _multiply_tile(
        self, panel: _Panel, block: _Block, rows: list[Int], sums: Pointer, ahead: Pointer, pace: Int
    ) -> list[list[Reg]]:
        k, vectors = self.k, len(panel.counts)
        slots = [row * self.width + index * k.lanes for row in range(len(rows)) for index in range(vectors)]
        held: list[Any] = [k.constant(0)] * len(slots)
        if self.blocked:
            with k.when(k.integer(block.taps[0] + block.steps[0]) > 0, held):
                held[:] = map(sums.load, slots)
        held.append(ahead.address)
        for tap in k.loop(*block.taps, carry=held):
            pointers = self._row_pointers(rows, tap, panel.group)
            weights = panel.start + tap * self.right.depth * panel.pitch
            # With a way round the loop, LLVM copies the sums on every trip.
            for step in k.loop(*block.steps, carry=held, never_empty=self.right.pitch is None):
                self._step(held, pointers, step, weights + step * panel.pitch, panel.counts)
                if pace != 0:
                    Pointer(held[-1], "float").prefetch()
                    held[-1] = (Pointer(held[-1], "float") + pace).address
        return [held[row * vectors : (row + 1) * vectors] for row in range(len(rows))]

    def _step(self, held: list[Reg], pointers: list[Pointer], step: Int, line: Pointer, counts: list[Int]) -> None:
        k, fold, vectors = self.k, self.tile.fold, len(counts)
        right = [line.load(index * k.lanes, count) for index, count in enumerate(counts * self.right.lines)]
        for row, pointer in enumerate(pointers):
            words = pointer.as_("float") + step * (fold * self.right.lines)
            left = [words.repeated(index, fold) for index in range(self.right.lines)]
            for index in range(vectors):
                total, weights = held[row * vectors + index], right[index::vectors]
                if self.tile.paired:
                    total = k.fma(left[0] + weights[1], left[1] + weights[0], total)
                held[row * vectors + index] = dot_products.accumulate(total, left[-1], weights[-1], pointer.element)

    def _finisher(self, panel: _Panel, first_row: Int) -> Callable[[list[Reg], Int], None]:
        """A function that takes the sums of one row through the epilogue and into the result."""
        k, fold, excess = self.k, self.tile.fold, self.right.excess
        column = panel.group * self.right.columns + panel.column
        offsets = range(0, ceil_divide(len(panel.counts), fold) * k.lanes, k.lanes)
        spans = [(column + offset, panel.columns - offset) for offset in offsets]
        stores = [self.epilogue.at(first_row, *span) for span in spans]
        excesses = [excess and excess.load(*span) for span in spans]
        gains = [self.right.gains and self.right.gains.load(*span) for span in spans]

        def finish(totals: list[Reg], row: Int) -> None:
            totals = k.sum_neighbours(totals, fold)
            if self.tile.paired:
                sums = winograd_inner_product.unpaired(
                    self.left[first_row + row], panel.start, self.right.depth, totals, excesses
                )
                totals = [total * gain for total, gain in zip(sums, gains)]
            for store, total, surplus in zip(stores, totals, excesses):
                if self.left.start.element == "i8":
                    total = (total.convert("bitcast", "i32") - (0 if surplus is None else surplus)).convert(
                        "sitofp", "float"
                    )
                store(total, row)

        return finish
