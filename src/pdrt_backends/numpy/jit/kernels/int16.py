"""Products on 16-bit integers, at twice float32's rate, with no calibration.

Each row of A and each column of B is scaled to a fixed Euclidean length. By Cauchy and Schwarz no sum can then pass
2**31, so sums are exact. A row's scale depends on that row alone, so answers do not depend on the batch.

Where the processor has spare adders, words are paired as in `winograd_inner_product`. On integers that is exact too:
the terms that cancel may wrap around, and only the sum of two levels has to fit in 16 bits.
"""

import functools
import math
import operator
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from pdrt.graph.dims import Size, typical
from pdrt.passes.core.fast_sums import inverse_sizes
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Count, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels import dot_products
from pdrt_backends.numpy.jit.kernels.im2col import Im2col
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, Signs, Tile, choose_tile, pack
from pdrt_backends.numpy.jit.kernels.row_blocks import Partials, RowBlocks
from pdrt_backends.numpy.jit.launch import Launch, Passed, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.jit.vector_math import ROUNDER, absolute
from pdrt_backends.numpy.native.target import Target

LENGTH = 46000
"""The root of 2**31, less what rounding can add to the length of `_MOST_TERMS` levels."""
_MOST_TERMS, _MOST_TAPS = 1 << 16, 49
TINY, HUGE = 1e-30, 1e37
"""Outside these, a sum of squares may have underflowed or overflowed."""
_SIDE_BY_SIDE = 4
"""Vectors in one trip of a loop."""


def cycles(target: Target, taps: int, depth: int, columns: int) -> float:
    """For one row: converting it, and multiplying it. Infinite where there is no such kernel."""
    if not target.is_x86 or taps > _MOST_TAPS or taps * depth > _MOST_TERMS:
        return math.inf
    speed = 2.7 if target.has_spare_adders else 2 if dot_products.has_word_dot(target) else 1.7
    return _conversion_cycles(target, taps, depth) + math.ceil(columns / target.lanes) * (taps * depth / 2 / speed + 1)


def _conversion_cycles(target: Target, taps: int, depth: int) -> int:
    return 16 + taps * (2 * math.ceil(depth / target.lanes) + 4 * (taps > 1))


def largest_level(tile: Tile) -> int:
    return 16380 if tile.paired else 32760


class Levels(NamedTuple):
    """A quantised row: each group's levels in `words` words, then each group's step, then its pairing compensation."""

    row: Pointer
    groups: int
    words: Int
    group: Int

    @property
    def start(self) -> Pointer:
        return self.row + self.group * self.words

    @property
    def step(self) -> Pointer:
        return self.row + (self.groups * self.words + self.group)

    @property
    def compensation(self) -> Pointer:
        return (self.step + self.groups).as_("i32")


def packed(memory: Selection, weights: np.ndarray) -> MatrixB:
    """Of shape (groups, terms, columns)."""
    groups, terms, columns = weights.shape
    tile = choose_tile(memory.target, columns, np.int16, -(-terms // 2))
    words = -(-terms // (2 * tile.words)) * tile.words
    levels, steps = _quantize_columns(weights, largest_level(tile))
    levels = np.pad(levels, [(0, 0), (0, 2 * words - terms), (0, 0)])
    right = pack(memory, levels, tile=tile)._replace(gains=memory.constant(steps), signs=_signs(memory, weights))
    if tile.paired:
        first, second, _ = np.moveaxis(levels.reshape(groups, -1, 3, 2 * tile.fold, columns), 2, 0)
        crossed = np.einsum("gsfn,gsfn->gn", first, second, dtype=np.int32)
        right = right._replace(compensation=memory.constant(crossed, np.int32))
    return right


def quantized_rows(
    memory: Selection, rows: Size, left: Rows, depth: Size, right: MatrixB, window: Im2col | None = None
) -> Generator[Launch, None, Rows]:
    """Layers that read the same rows, as attention's queries, keys and values do, share one launch."""
    taps, groups, words = math.prod(window.taps) if window else 1, right.groups, right.depth * right.tile.words
    tile = right.tile._replace(rows=1, vectors=1)
    parameters = {"x": left, "groups": groups, "depth": depth, "words": words, "tile": tile, "window": window}
    if (key := (quantize_rows, rows, *parameters.values())) not in memory.made:
        memory.made[key] = out = memory.padded_rows(rows, groups * (words + 2))
        time = groups * _conversion_cycles(memory.target, taps, typical(depth))
        launch = Launch(quantize_rows, rows, time, out=out.written())
        launch.add(**parameters)
        yield launch
    return memory.made[key]


def _quantize_columns(weights: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """The levels, and the step of each column."""
    peaks = np.maximum(weights.max(1), -weights.min(1))
    scaled = weights * inverse_sizes(peaks)[:, None]
    norms = np.sqrt(np.einsum("gkn,gkn->gn", scaled, scaled, dtype=np.float64))
    tops = np.minimum(largest, LENGTH / np.maximum(norms, 1)).astype(np.float32)
    scaled *= tops[:, None]
    return np.rint(scaled, out=scaled).astype(np.int16), peaks / tops


def _signs(memory: Selection, weights: np.ndarray) -> Signs:
    """A weight that rounds to 0 still gives infinity its sign."""
    groups, terms, columns = weights.shape
    start, packed = memory.blank((groups, -(-terms // 4), columns), np.uint8)
    packed[...] = 0
    for place in range(4):
        some = weights[:, place::4]
        packed[:, : some.shape[1]] |= ((some != 0).view(np.uint8) + 2 * (some < 0).view(np.uint8)) << 2 * place
    return Signs(Rows(start, Passed(columns)), Passed(packed[0].size))


class _Row:
    """The elements that one sum takes: `depth` of them at each tap."""

    def __init__(self, starts: Pointer, depth: Int, taps: int) -> None:
        self.k, self.starts, self.depth, self.taps = starts.k, starts, depth, taps

    def pieces(self, carry: list[Reg] | None = None, vectors: int = 1) -> Iterator[tuple[list[Reg], Int, Count]]:
        """Up to so many `vectors` at a time, with their position in the row and their number of elements."""
        k, stride, longest = self.k, _SIDE_BY_SIDE * self.k.lanes, vectors * self.k.lanes
        whole = self.depth // stride * stride
        for tap in k.loop(0, self.taps, carry=carry):
            source, before = Pointer(self.starts[tap], "float"), tap * self.depth
            for start in k.loop(0, whole, stride, carry):
                for offset in range(0, stride, longest):
                    values = [(source + start).load(offset + at) for at in range(0, longest, k.lanes)]
                    yield values, before + start + offset, None
            if isinstance(self.depth, Reg):
                for start, count in k.vectors(self.depth - whole, carry):
                    yield [source.load(whole + start, count)], before + whole + start, count
                continue
            for offset in range(whole, self.depth, longest):
                count = min(self.depth - offset, longest)
                yield [source.load(offset + at, count - at) for at in range(0, count, k.lanes)], before + offset, count

    def squares(self) -> Reg:
        """Summed in each lane."""
        chains = 2 if isinstance(self.depth, Reg) else math.ceil(self.depth / 2 / self.k.lanes)
        sums = [self.k.constant(0)] * min(_SIDE_BY_SIDE, chains)
        for index, ((value,), _, _) in enumerate(self.pieces(sums)):
            sums[index % len(sums)] = self.k.fma(value, value, sums[index % len(sums)])
        return functools.reduce(operator.add, sums)

    def peak(self) -> Reg:
        peaks = [self.k.constant(TINY)]
        for (value,), _, _ in self.pieces(peaks):
            peaks[0] = self.k.larger(absolute(value), peaks[0])
        return self.k.lane(self.k.across(peaks[0], self.k.larger))


def quantize_rows(
    k: Emitter, work: Work, x: Rows, out: Rows, groups: int, depth: Int, words: Int, tile: Tile, window: Im2col | None
) -> None:
    """Each group of a row, which with a window is im2col's, becomes `Levels`."""
    taps = math.prod(window.taps) if window else 1
    blocks = RowBlocks(k, taps * depth)
    sources, (rows, row_groups) = k.stack("ptr", blocks.size * taps), (k.stack("i64", blocks.size) for _ in range(2))
    steps, factors, totals = (k.stack("float", blocks.size) for _ in range(3))
    squares, crossed = Partials(k, blocks), Partials(k, blocks, "i32")

    def row(slot: Int) -> _Row:
        return _Row(sources + slot * taps, depth, taps)

    def levels(slot: Int) -> Levels:
        return Levels(out[rows[slot]], groups, words, row_groups[slot] if groups > 1 else 0)

    for first, count in blocks.over(work.start * groups, work.stop * groups):
        sizes = (UNBOUNDED, *(window.output_sizes if window else ()), *[groups] * (groups > 1))
        for index, at in k.grid(first, first + count, sizes):
            slot, group = index - first, at.pop() if groups > 1 else 0
            rows[slot], row_groups[slot] = index // groups, group
            for tap, source in enumerate(window.pixels(x, at) if window else [x[at[0]]]):
                row(slot).starts[tap] = (source + group * depth).address
            squares[slot] = row(slot).squares()
        for slot in k.loop(0, count, k.lanes):
            # No element is larger than the root of its lane's sum.
            total, loudest = squares.combined(slot), squares.combined(slot, k.larger)
            squared = k.larger(loudest * (LENGTH / largest_level(tile)) ** 2, total)
            step = k.call(total.type, "llvm.sqrt", squared) * (1 / LENGTH)
            for pointer, value in (steps, step), (factors, 1 / step), (totals, total):
                pointer.store(value, slot)
        for slot in k.loop(0, count):
            _store_row(row(slot), levels(slot), steps[slot], factors.broadcast(slot), totals[slot], tile)
        if tile.paired:
            for slot in k.loop(0, count):
                crossed[slot] = _crossed(levels(slot).start, words, tile.fold)
            for slot in k.loop(0, count, k.lanes):
                totals.store(crossed.combined(slot), slot)
            for slot in k.loop(0, count):
                levels(slot).compensation[0] = totals.as_("i32")[slot]


def _store_row(row: _Row, levels: Levels, step: Reg, factor: Reg, squares: Reg, tile: Tile) -> None:
    """The step of a row that is NaN or infinite is so too."""
    k, terms, halves, scale = row.k, row.taps * row.depth, levels.start.as_("i16"), [step, factor]
    with k.when((squares < TINY) | (squares > HUGE), scale):
        step = safe_step(row.peak(), terms, LENGTH, tile)
        scale[:] = step, k.splat(1 / step)
    levels.step[0] = scale[0]
    for position in k.loop(terms, 2 * levels.words, k.lanes):
        halves.store(k.constant(0, factor.of("i16")), position, 2 * levels.words - position)
    for values, position, count in row.pieces(vectors=2):
        halves.store(_rounded(values, scale[1]), position, count)
    with k.when(scale[0].equals(math.inf)):  # Only its infinities count, and only by their signs.
        for (value,), position, count in row.pieces():
            signs = k.select(absolute(value).equals(math.inf), k.clamp(value, -1, 1), 0)
            halves.store(_rounded([signs], 1), position, count)


def safe_step(peak: Reg, terms: Int, length: Reg | int, tile: Tile) -> Reg:
    """One that needs no sum of squares."""
    k = peak.k
    return peak * k.larger(k.call("float", "llvm.sqrt", k.as_float(terms)) / length, 1 / largest_level(tile))


def _rounded(values: list[Reg], factor: Reg | int) -> Reg:
    """One or two vectors as one of 16-bit levels."""
    k = values[0].k
    halves = [k.fma(value, factor, ROUNDER).reinterpret(f"<{2 * k.lanes} x i16>") for value in values]
    return k.shuffle(halves[0], halves[-1], range(0, 2 * k.lanes * len(values), 2))


def _crossed(levels: Pointer, words: Int, fold: int) -> Reg:
    """In each lane, a part of the sum of x0*x1."""
    k, sums, period = levels.k, [levels.k.constant(0)] * 2, 3 * levels.k.lanes

    def add(start: Int, length: Int) -> None:
        for index, offset in enumerate(range(0, period if isinstance(length, Reg) else length - 2 * fold, k.lanes)):
            firsts = k.vector("i1", [int(at // fold % 3 == 0) for at in range(offset, offset + k.lanes)])
            first, second = (levels.load(start + offset + shift, length - offset - shift) for shift in (0, fold))
            sums[index % 2] = dot_products.accumulate(sums[index % 2], k.select(firsts, first, 0), second, "int16")

    for start in k.loop(0, words // period * period, period, sums):
        add(start, period)
    add(words // period * period, words % period)
    return _integers(sums[0]) + _integers(sums[1])


def _integers(sums: Reg) -> Reg:
    return sums.convert("bitcast", "i32")


def unscaled(
    levels: Levels, right: MatrixB, spans: list[tuple[Int, Int]], sums: list[Reg], compensations: list[Reg]
) -> list[Reg]:
    """The `sums` of a row and a panel, times the row's step. A span is a column in the group, and a count."""
    k = levels.row.k
    integers = k.fold_neighbours([_integers(each) for each in sums], right.tile.fold)
    if right.tile.paired:
        integers = [each - column - levels.compensation.broadcast() for each, column in zip(integers, compensations)]
    totals = [k.as_float(each) for each in integers]
    with k.when(levels.step[0].equals(math.inf), totals):
        assert right.signs
        totals[:] = _sums_of_infinities(levels, right.signs.of_matrix(levels.group).rows, spans)
    return [total * levels.step[0] for total in totals]


def _sums_of_infinities(levels: Levels, signs: Rows, spans: list[tuple[Int, Int]]) -> list[Reg]:
    k = levels.row.k
    sums = [k.constant(0)] * len(spans)
    for term in k.loop(0, 2 * levels.words, carry=sums):
        level = levels.start.as_("i16")[term]
        with k.when(level.differs(0), sums):
            if signs.start.element == "float":
                weights = [signs[term].load(*span) for span in spans]
            else:
                above = k.integer(6 - term % 4 * 2).convert("trunc", "i8")
                weights = [k.as_float(signs[term // 4].load(*span) << above >> 6) for span in spans]
            sums[:] = [k.fma(weight, k.as_float(level) * math.inf, total) for weight, total in zip(weights, sums)]
    return sums
