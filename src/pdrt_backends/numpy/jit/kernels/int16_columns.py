"""Quantises and packs a B that is known only at run time, such as attention's keys and values. See `int16`."""

import math
from dataclasses import replace

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Size, ceil_divide, is_static, maximum
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels import dot_products, int16
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, Signs, Tile, choose_tile
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.jit.vector_math import ROUNDER, absolute

CYCLES = 4
"""For one vector of B."""


def prepare(memory: Selection, b: Value, batch_rows: Size | None) -> tuple[Launch, MatrixB]:
    """Each B becomes its panels, a row of steps, and a row of pairing compensations."""
    (depth, columns), lanes = b.shape[-2:], memory.target.lanes
    tile = choose_tile(memory.target, columns if is_static(columns) else None, np.int16)
    together = 1 if is_static(columns) else tile.vectors
    vectors, steps = ceil_divide(columns, together * lanes) * together, maximum(ceil_divide(depth, 2 * tile.words), 1)
    words, width = steps * tile.words, vectors * lanes
    start, pitch = memory.temporary(math.prod(b.shape[:-2]), (words + 2) * width)
    launch = Launch(
        quantize_columns, math.prod(b.shape[:-2]), depth * vectors * CYCLES, parts=vectors, x=memory.rows(b).locally()
    )
    launch.add(out=start.written(), depth=depth, columns=columns, steps=steps, vectors=vectors, tile=tile)
    gains = start + words * width
    compensation = replace(gains + width, dtype=np.dtype(np.int32)) if tile.paired else None
    signs = Signs(memory.rows(b), depth * memory.rows(b).pitch)
    return launch, MatrixB(start, steps, columns, tile, 1, None, batch_rows, pitch, compensation, gains, "int16", signs)


def quantize_columns(
    k: Emitter, work: Work, x: Rows, out: Pointer, depth: Int, columns: Int, steps: Int, vectors: Int, tile: Tile
) -> None:
    """A unit is one B, and a part is a vector of its columns. A column with infinity or NaN has NaN for a step."""
    words, width, slack = steps * tile.words, vectors * k.lanes, k.call("float", "llvm.sqrt", k.as_float(depth))
    length = (2**31 - 2**20) / (slack + int16.LENGTH) - slack  # What rounding adds has no limit here.
    for batch in k.loop(work.start, work.stop):
        for vector in k.loop(work.first_part, work.last_part):
            source, count = Rows(x[batch * depth] + vector * k.lanes, x.pitch), columns - vector * k.lanes
            step = _step(source, count, depth, length, tile)
            first, start = vector // tile.vectors * tile.vectors, out + batch * (words + 2) * width
            target = Rows(
                start + (first * (words - 1) + vector) * k.lanes, k.smaller(vectors - first, tile.vectors) * k.lanes
            )
            crossed, factor = [k.constant(0)], 1 / step
            for line in k.loop(0, words, tile.words, crossed):
                rows = [2 * line + at for at in range(2 * tile.words)]
                levels = [
                    k.fma(source[row].load(0, k.select(row < depth, count, 0)), factor, ROUNDER).convert(
                        "bitcast", "i32"
                    )
                    for row in rows
                ]
                pairs = [
                    (low & 0xFFFF | high << 16).convert("bitcast", "float")
                    for low, high in zip(levels[::2], levels[1::2])
                ]
                for at, pair in enumerate(pairs):
                    target[line + at].store(pair)
                if tile.paired:
                    crossed[0] = dot_products.accumulate(crossed[0], pairs[0], pairs[1], "int16")
            for at, row in enumerate([step, crossed[0]]):
                start.store(row, (words + at) * width + vector * k.lanes)


def _step(source: Rows, count: Int, depth: Int, length: Reg, tile: Tile) -> Reg:
    k = length.k
    held = [k.constant(0), k.constant(int16.TINY)]
    for row in k.loop(0, depth, carry=held):
        value = source[row].load(0, count)
        held[:] = k.fma(value, value, held[0]), k.larger(absolute(value), held[1])
    squares, peak = held
    exact = k.larger(k.call(peak.type, "llvm.sqrt", squares) / length, peak / int16.largest_level(tile))
    step = k.select((squares > int16.TINY) & (squares < int16.HUGE), exact, int16.safe_step(peak, depth, length, tile))
    return k.select(squares.equals(squares) & (peak < math.inf), step, math.nan)
