"""Products on 16-bit integers, at twice float32's rate, with no calibration.

Each row of A and each column of B is scaled to a fixed Euclidean length. By Cauchy and Schwarz no partial sum can then
pass 2**31, so sums are exact. A row's scale depends on that row alone, so answers do not depend on the batch.
"""

import functools
import math
import operator
from collections.abc import Iterator

import numpy as np

from pdrt.graph.dims import Size
from pdrt.passes.core.fast_sums import inverse_sizes
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Count, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels import dot_products
from pdrt_backends.numpy.jit.kernels.im2col import Im2col
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, pack
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.jit.vector_math import ROUNDER, absolute
from pdrt_backends.numpy.native.target import Target

_LARGEST = 32767
_ROW_LENGTH = 32700
"""Short enough that no element of a row can pass `_LARGEST`, so one pass finds its scale. Columns take the rest."""
_MOST_TERMS, _MOST_TAPS = 1 << 16, 49
_TINY, _HUGE = 1e-30, 1e38
"""Outside these, a sum of squares may have underflowed or overflowed."""
_SIDE_BY_SIDE = 4
"""Vectors in one trip of a loop, each with its own sum."""
_ROWS_AT_ONCE = 8
"""Finding a step is a long chain, so several rows find theirs before any is quantised."""


def cycles(target: Target, taps: int, depth: int, columns: int) -> float:
    """For one row: converting it, and multiplying it. Infinite where there is no such kernel."""
    if not target.is_x86 or taps > _MOST_TAPS or taps * depth > _MOST_TERMS:
        return math.inf
    speed, vectors = 2 if dot_products.has_word_dot(target) else 1.7, math.ceil(columns / target.lanes)
    return _conversion_cycles(target, taps, depth) + vectors * (taps * depth / 2 / speed + 1)


def _conversion_cycles(target: Target, taps: int, depth: int) -> int:
    return 16 + taps * (2 * math.ceil(depth / target.lanes) + 4 * (taps > 1))


def prepare(
    memory: Selection, rows: Size, left: Rows, weights: np.ndarray, window: Im2col | None
) -> tuple[Launch, Rows, MatrixB]:
    """The launch that quantises the rows of `left`, its result, and the weights to multiply that by."""
    (groups, terms, _), lanes = weights.shape, memory.target.lanes
    taps, words = math.prod(window.taps) if window else 1, -(-terms // 2)
    levels, steps = _quantize_columns(weights)
    right = pack(memory, np.pad(levels, [(0, 0), (0, terms % 2), (0, 0)]))._replace(gains=memory.constant(steps))
    # An odd number of vectors keeps the rows of a tile from falling in one cache set.
    out = memory.temporary(rows, (-(-groups * (words + 1) // lanes) | 1) * lanes).locally()
    time = groups * _conversion_cycles(memory.target, taps, terms // taps)
    launch = Launch(quantize_rows, rows, time, x=left, out=out.written(), groups=groups, depth=terms // taps)
    launch.add(window=window)
    return launch, out, right


def _quantize_columns(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels, and the step of each column. Only a zero becomes 0, since infinity times 0 is NaN."""
    slack = math.sqrt(weights.shape[1])  # What rounding can add to a length.
    length = (2**31 - 1) / (_LARGEST + slack) - slack - 1
    peaks = np.maximum(weights.max(1), -weights.min(1))
    scaled = weights * inverse_sizes(peaks)[:, None]
    norms = np.sqrt(np.einsum("gkn,gkn->gn", scaled, scaled, dtype=np.float64))
    tops = np.minimum(_LARGEST, length / np.maximum(norms, 1)).astype(np.float32)
    scaled *= tops[:, None]
    levels = np.rint(scaled, out=scaled).astype(np.int16)
    lost = (levels == 0) & (weights != 0)
    levels[lost] = np.sign(weights[lost])
    return levels, peaks / tops


class _Row:
    """The elements that one sum takes: `depth` of them at each tap."""

    def __init__(self, starts: Pointer, depth: int, taps: int) -> None:
        self.k, self.starts, self.depth, self.taps = starts.k, starts, depth, taps

    def pieces(self, shift: Int, carry: list[Reg] | None = None) -> Iterator[tuple[Reg, Int, Count]]:
        """Each vector, with its position in the row and its number of lanes."""
        k, stride = self.k, _SIDE_BY_SIDE * self.k.lanes
        whole = self.depth // stride * stride
        for tap in k.loop(0, self.taps, carry=carry):
            source, before = Pointer(self.starts[tap], "float") + shift, tap * self.depth
            for start in k.loop(0, whole, stride, carry):
                for offset in range(0, stride, k.lanes):
                    yield (source + start).load(offset), before + start + offset, None
            for offset in range(whole, self.depth, k.lanes):
                yield source.load(offset, self.depth - offset), before + offset, self.depth - offset


def quantize_rows(k: Emitter, work: Work, x: Rows, out: Rows, groups: int, depth: int, window: Im2col | None) -> None:
    """A row becomes each group's levels, in whole words, and then each group's step. With a window it is im2col's."""
    taps = math.prod(window.taps) if window else 1
    words, pointers = -(-taps * depth // 2), k.stack("ptr", _ROWS_AT_ONCE * taps)
    for first in k.loop(work.start, work.stop, _ROWS_AT_ONCE):
        stop = k.smaller(first + _ROWS_AT_ONCE, work.stop)
        for index, at in k.grid(first, stop, (UNBOUNDED, *(window.output_sizes if window else ()))):
            row = _Row(pointers + (index - first) * taps, depth, taps)
            for tap, source in enumerate(window.pixels(x, at) if window else [x[index]]):
                row.starts[tap] = source.address
            for group in k.loop(0, groups):
                out[index][groups * words + group] = _step(row, group * depth)
        for index in k.loop(first, stop):
            row = _Row(pointers + (index - first) * taps, depth, taps)
            for group in k.loop(0, groups):
                levels = (out[index] + group * words).as_("i16")
                _store_levels(row, group * depth, out[index][groups * words + group], levels)


def _store_levels(row: _Row, shift: Int, step: Reg, levels: Pointer) -> None:
    k, factor = row.k, row.k.splat(1 / step)
    if row.taps * row.depth % 2:
        levels[row.taps * row.depth] = 0
    for value, position, count in row.pieces(shift):
        levels.store(_level(value, factor), position, count)
    with k.when(step.equals(math.inf)):  # Only its infinities count, and only by their signs.
        for value, position, count in row.pieces(shift):
            signs = k.select(absolute(value).equals(math.inf), k.clamp(value, -1, 1), 0)
            levels.store(_level(signs, 1), position, count)


def _level(value: Reg, factor: Reg | int) -> Reg:
    return value.k.fma(value, factor, ROUNDER).convert("bitcast", "i32").convert("trunc", "i16")


def _step(row: _Row, shift: Int) -> Reg:
    """NaN or infinite if the row is."""
    k = row.k
    sums = [k.constant(0)] * min(_SIDE_BY_SIDE, math.ceil(row.depth / k.lanes))
    for index, (value, _, _) in enumerate(row.pieces(shift, sums)):
        sums[index % len(sums)] = k.fma(value, value, sums[index % len(sums)])
    squares = k.lane(k.across(functools.reduce(operator.add, sums), operator.add))
    step = [k.call("float", "llvm.sqrt", squares) * (1 / _ROW_LENGTH)]
    with k.when((squares < _TINY) | (squares > _HUGE), step):
        peaks = [k.constant(_TINY)]
        for value, _, _ in row.pieces(shift, peaks):
            peaks[0] = k.larger(absolute(value), peaks[0])
        step[0] = k.lane(k.across(peaks[0], k.larger)) * (math.sqrt(row.taps * row.depth) / _ROW_LENGTH)
    return step[0]


def in_steps(row: Pointer, step: Reg, panel: Pointer, right: MatrixB, sums: list[Reg]) -> list[Reg]:
    """The integer `sums` of a row and a panel as floats. For a row with infinities they are worked out as floats."""
    k, fold = row.k, right.tile.fold
    totals = [k.as_float(each.convert("bitcast", "i32")) for each in sums]
    with k.when(step.equals(math.inf), totals):
        plain = [k.constant(0)] * len(sums)
        for at in k.loop(0, right.depth, carry=plain):
            inputs = [
                k.select(sign.equals(0), sign, sign * math.inf) for sign in _halves(row.repeated(at * fold, fold))
            ]
            for index in range(len(sums)):
                for value, weight in zip(inputs, _halves(panel.load((at * len(sums) + index) * k.lanes))):
                    plain[index] = k.fma(value, weight, plain[index])
        totals[:] = plain
    return totals


def _halves(words: Reg) -> list[Reg]:
    bits = words.convert("bitcast", "i32")
    return [words.k.as_float(half) for half in ((bits << 16) >> 16, bits >> 16)]
