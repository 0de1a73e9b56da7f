"""The one matrix-product kernel: `left` (A) times `right` (B, which is packed weights if it is constant).

It serves fully connected layers, attention, and convolutions of every kind but depthwise.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pdrt.graph.dims import ceil_divide, known
from pdrt_backends.numpy.jit.emitter import Count, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels import dot_products, int16, winograd_inner_product
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue
from pdrt_backends.numpy.jit.kernels.im2col import Im2col, RowTable
from pdrt_backends.numpy.jit.kernels.panels import MatrixB
from pdrt_backends.numpy.jit.kernels.prefetching import NO_STREAMS, Prefetcher
from pdrt_backends.numpy.jit.launch import Rows, StagedSize, Streams, Work

_TILES_IN_BLOCK = 32
_FLOATS_IN_LINE = 16


class Loops(NamedTuple):
    """How a product's loops are cut."""

    block_taps: int
    block_steps: StagedSize
    is_blocked: bool
    """Whether the depth is done in several blocks, between which the sums are kept in memory."""
    is_inline: bool
    """Whether the epilogue is unrolled over the sums in their registers."""
    has_whole_panels: bool
    last_columns: StagedSize
    """Of the last panel, if it is narrower than the others."""


def gemm(k: Emitter, work: Work, **parameters: Any) -> None:
    """A unit is a row, and a part is a panel of columns."""
    _Gemm(k, **parameters).emit(work)


class _Panel(NamedTuple):
    start: Pointer
    pitch: Int
    counts: Sequence[Count]
    """For each vector of a row: how many of its lanes may be read."""
    group: Int
    column: Int
    columns: Int


class _Block(NamedTuple):
    """The part of a panel that stays in cache while every tile of rows passes over it."""

    taps: tuple[Int, Int]
    steps: tuple[Int, Int]

    def tap_count(self) -> Int:
        return self.taps[1] - self.taps[0]

    def step_count(self) -> Int:
        return self.steps[1] - self.steps[0]


class _Gemm:
    """Loops, outermost first: blocks of rows, panels, blocks of depth, tiles, taps, steps."""

    def __init__(
        self,
        k: Emitter,
        left: Rows,
        right: MatrixB,
        epilogue: Epilogue,
        window: Im2col | None,
        loops: Loops,
        streams: Streams = NO_STREAMS,
    ) -> None:
        self.k, self.left, self.right = k, left, right
        self.epilogue, self.streams = epilogue, streams
        self.tile = right.tile
        self.taps = math.prod(window.taps) if window else 1
        self.width = self.tile.vectors * k.lanes
        self.block_rows = self.tile.rows * _TILES_IN_BLOCK
        self.block_taps, self.block_steps, self.blocked, self.inline, self.has_whole, self.last_columns = loops
        self.sums = k.stack("float", (self.block_rows * self.blocked + self.tile.rows) * self.width)
        self.row_table = RowTable(left, window, self.block_rows)

    def emit(self, work: Work) -> None:
        k, right, columns = self.k, self.right, self.width // self.tile.fold
        panels, whole = right.panels(k.lanes), right.columns // columns
        products = right.groups * right.vectors(k.lanes) * self.taps * right.depth
        self.prefetcher = Prefetcher(k, self.streams, work, products)
        state = [work.start]
        with k.when(work.start < work.stop), k.repeat(state):
            self.first = state[0]
            stop = k.smaller(self.first + self.block_rows, work.stop)
            if right.batch_rows is not None:
                batch = self.first // right.batch_rows
                stop = k.smaller(stop, (batch + 1) * right.batch_rows)
                self.right = right.of_batch(batch)
            self.count = stop - self.first
            self.row_table.fill(self.first, stop)
            for part in k.loop(work.first_part, work.last_part):
                group, panel = (part // panels, part % panels) if right.groups > 1 else (0, part)
                widths = (panel < whole, columns * self.has_whole), (panel >= whole, self.last_columns)
                for applies, count in widths:
                    if count != 0:
                        with k.when(applies):
                            self._multiply_panel(self._panel(group, panel * columns, count))
            state[:] = [stop, stop < work.stop]

    def _panel(self, group: Int, column: Int, columns: Int) -> _Panel:
        right, lanes, weights = self.right, self.k.lanes, self.right.start.as_("float")
        vectors = known(ceil_divide(columns * self.tile.fold, lanes)) if isinstance(columns, int) else self.tile.vectors
        if right.pitch is not None:
            counts = [columns - index * lanes for index in range(vectors)]
            return _Panel(weights + (group * right.columns + column), right.pitch, counts, group, column, columns)
        lanes_before = group * (right.vectors(lanes) * lanes) + column * self.tile.fold
        before = lanes_before * (self.taps * right.depth * right.lines)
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
        k, vectors, tall = self.k, len(panel.counts), self.tile.rows
        short = min(math.ceil(8 / vectors), tall // 2)
        # Each step asks for a little of the next block, so that it is in cache by the time it is needed.
        ahead = panel.start + ((block.taps[1] - 1) * self.right.depth + block.steps[1]) * panel.pitch
        pace = 0
        if self.right.batch_pitch is None and vectors > 1:
            pace = k.smaller(panel.pitch * tall // self.count + 1, _FLOATS_IN_LINE)
        state: list[Any] = [0, 0]
        with k.repeat(state):
            row, fetched = state
            is_tall = self.count - row > tall - short
            sums = self.sums + row * self.width if self.blocked else self.sums
            self.prefetcher.advance(vectors * block.tap_count() * block.step_count() * k.select(is_tall, tall, short))
            for height, applies in (tall, is_tall), (short, ~is_tall):
                with k.when(applies):
                    rows = [row + index for index in range(height)]
                    held = self._multiply_tile(panel, block, rows, sums, ahead + fetched, pace)
                    if self.inline:
                        self._finish_registers(panel, row, held)
                    else:
                        self._spill(held, sums)
            stop = k.smaller(row + k.select(is_tall, tall, short), self.count)
            if not self.inline:
                with k.when(self._is_last(block)):
                    self._finish_spilled(panel, row, stop, sums)
            fetched += block.tap_count() * block.step_count() * pace
            state[:] = [stop, fetched, stop < self.count]

    def _is_last(self, block: _Block) -> Reg | bool:
        if not self.blocked:
            return True
        return self.k.integer(block.taps[1] + block.steps[1]).equals(self.taps + self.right.depth)

    def _spill(self, held: list[list[Reg]], sums: Pointer) -> None:
        for row, totals in enumerate(held):
            for index, total in enumerate(totals):
                sums.store(total, row * self.width + index * self.k.lanes)

    def _finish_registers(self, panel: _Panel, row: Int, held: list[list[Reg]]) -> None:
        finish = self._finisher(panel, self.first + row)
        for index, totals in enumerate(held):
            with self.k.when(index == 0 or index < self.count - row):
                finish(totals, index)

    def _finish_spilled(self, panel: _Panel, row: Int, stop: Int, sums: Pointer) -> None:
        finish = self._finisher(panel, self.first + row)
        for index in self.k.loop(0, stop - row):
            totals = [sums.load(index * self.width + at * self.k.lanes) for at in range(len(panel.counts))]
            finish(totals, index)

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
        start = self.left.start.as_("float") + panel.group * (self.right.depth * self.tile.words)
        for tap in k.loop(*block.taps, carry=held):
            pointers = self.row_table.pointers(start, rows, tap)
            weights = panel.start + tap * self.right.depth * panel.pitch
            # With a way round the loop, LLVM copies the sums on every trip.
            for step in k.loop(*block.steps, carry=held, never_empty=self.right.pitch is None):
                self._step(held, pointers, step, weights + step * panel.pitch, panel.counts)
                if pace != 0:
                    Pointer(held[-1], "float").prefetch()
                    held[-1] = (Pointer(held[-1], "float") + pace).address
        return [held[row * vectors : (row + 1) * vectors] for row in range(len(rows))]

    def _step(
        self, held: list[Reg], pointers: list[Pointer], step: Int, line: Pointer, counts: Sequence[Count]
    ) -> None:
        k, fold, vectors, precision = self.k, self.tile.fold, len(counts), self.right.precision
        words = [pointer.as_("float") + step * self.tile.words for pointer in pointers]
        # All the pairs come first, so that only their weights need registers.
        for lines in ((0, 1), (2,)) if self.tile.paired else ((0,),):
            starts = [line + at * vectors * k.lanes for at in lines]
            right = [[start.load(index * k.lanes, count) for start in starts] for index, count in enumerate(counts)]
            for row, start in enumerate(words):
                left = [start.repeated(at * fold, fold) for at in lines]
                for index, weights in enumerate(right, row * vectors):
                    a, b = dot_products.paired(left, weights, precision) if len(lines) > 1 else (left[0], weights[0])
                    held[index] = dot_products.accumulate(held[index], a, b, precision)

    def _finisher(self, panel: _Panel, first_row: Int) -> Callable[[list[Reg], Int], None]:
        """A function that takes the sums of one row through the epilogue and into the result."""
        k, fold, right = self.k, self.tile.fold, self.right
        column = panel.group * self.right.columns + panel.column
        offsets = range(0, math.ceil(len(panel.counts) / fold) * k.lanes, k.lanes)
        spans = [(column + offset, panel.columns - offset) for offset in offsets]
        stores = [self.epilogue.at(first_row, *span) for span in spans]
        compensations = [right.compensation and right.compensation.load(*span) for span in spans]
        gains = [right.gains and right.gains.load(*span) for span in spans]

        def products(row: Int, sums: list[Reg]) -> list[Reg]:
            left = self.left[first_row + row]
            if right.precision == "int16":
                levels = int16.Levels(left, right.groups, right.depth * self.tile.words, panel.group)
                in_group = [(panel.column + offset, panel.columns - offset) for offset in offsets]
                return int16.unscaled(levels, right, in_group, sums, compensations)
            if self.tile.paired:
                return winograd_inner_product.unpaired(left, panel.start, right.depth, sums, compensations)
            if right.precision == "int8":  # The compensation is for the activations' zero point.
                integers = (total.convert("bitcast", "i32") for total in sums)
                return [k.as_float(each if by is None else each - by) for each, by in zip(integers, compensations)]
            return k.fold_neighbours(sums, fold)

        def finish(sums: list[Reg], row: Int) -> None:
            for store, total, gain in zip(stores, products(row, sums), gains):
                store(total, row, gain)

        return finish
