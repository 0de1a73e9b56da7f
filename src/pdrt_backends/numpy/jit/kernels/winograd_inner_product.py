"""Winograd's inner product, for processors whose adders would otherwise idle beside their multipliers.

    x0*w0 + x1*w1 == (x0 + w1) * (x1 + w0) - x0*x1 - w0*w1

The last two terms are summed once for each row and for each column (the pairing compensation), so two additions
replace one multiplication. Pairing two thirds of the depth fills both kinds of unit.

Adding an activation to a weight loses digits unless they are of a size. So the weights are balanced along both axes at
load, and each row of activations is scaled to match as it arrives. `pdrt.passes.core.fast_sums` says when
that is enough.
"""

import functools
import math

import numpy as np

from pdrt.graph.dims import Size, ceil_divide, known, typical
from pdrt.passes.core.fast_sums import LOUDEST_INPUT, inverse_sizes, row_blocks
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, Tile, lay_out
from pdrt_backends.numpy.jit.kernels.row_blocks import Partials, RowBlocks
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.jit.vector_math import absolute

_TILE = Tile(8, 2, paired=True)
_FEWEST_ROWS = 40
"""With fewer, fetching the weights takes longer than multiplying by them."""
_MARGIN = 1.6
_SHARE_SAVED = 0.24
_PANELS_AT_ONCE = 8


def pays(memory: Selection, rows: Size, weights: np.ndarray) -> bool:
    """Whether the products saved clearly outweigh balancing each row."""
    if not memory.target.has_spare_adders or weights.dtype != np.float32 or typical(rows) < _FEWEST_ROWS:
        return False
    depth, vectors = len(weights), weights.shape[1] / memory.target.lanes
    saved = depth * (vectors - 4 * (math.ceil(vectors) - vectors)) / 2 * _SHARE_SAVED
    return saved > _MARGIN * (_balancing_cycles(depth) + 2 * vectors)


def _balancing_cycles(depth: int) -> int:
    return 24 + depth // 5


def prepare(memory: Selection, rows: Size, left: Rows, weights: np.ndarray) -> tuple[Launch, Rows, MatrixB]:
    """The launch that balances the rows of `left`, its result, and the weights to multiply that by."""
    (depth, columns), lanes = weights.shape, memory.target.lanes
    steps = known(ceil_divide(depth, 3))
    index, width = np.arange(depth), _TILE.vectors * lanes
    by_column = functools.reduce(np.add, (np.abs(block).sum(0) for block in row_blocks(weights))) / depth
    shares = inverse_sizes(by_column) / columns
    by_input = np.concatenate([np.einsum("kn,n->k", np.abs(block), shares) for block in row_blocks(weights)])
    # Activations are often all positive. Mixed signs keep the sum of x0*x1, and so the rounding, small.
    by_input[index * 0.6180339887 % 1 < 0.5] *= -1
    start, packed = memory.blank((1, 3 * steps * ceil_divide(columns, lanes) * lanes), np.float32)
    compensation = np.empty(columns, np.float32)
    for first in range(0, columns, _PANELS_AT_ONCE * width):
        some = slice(first, first + _PANELS_AT_ONCE * width)
        balanced = np.zeros((3 * steps, len(compensation[some])), np.float32)
        np.multiply(weights[:, some], inverse_sizes(by_column[some]), out=balanced[:depth])
        balanced[:depth] *= inverse_sizes(by_input)[:, None]
        compensation[some] = np.einsum("kn,kn->n", balanced[0::3], balanced[1::3], dtype=np.float64)
        lay_out(packed[:, 3 * steps * first :], balanced.reshape(1, steps, 3, -1, 1), width, lanes)
    right = MatrixB(
        start, steps, columns, _TILE, compensation=memory.constant(compensation), gains=memory.constant(by_column)
    )
    out = memory.padded_rows(rows, 3 * steps + 2)
    gains, partners = memory.constant(by_input), memory.constant(np.roll(by_input, -1) * (index % 3 == 0))
    parameters = {"x": left, "out": out.written(), "gains": gains, "partners": partners, "depth": depth}
    return Launch(balance, rows, _balancing_cycles(depth), **parameters), out, right


def balance(k: Emitter, work: Work, x: Rows, out: Rows, gains: Pointer, partners: Pointer, depth: int) -> None:
    """A row becomes its scaled elements, zeros up to a multiple of three, the sum of x0*x1, and the scale.

    A row that must be summed plainly is not scaled, and has a negative scale to say so.
    `partners` has the gain of the next element where an element starts a pair, and zero elsewhere.
    """
    blocks = RowBlocks(k, depth)
    totals, peaks = Partials(k, blocks), Partials(k, blocks)
    scales, inverses, crossed = (k.stack("float", blocks.size) for _ in range(3))
    for first, rows in blocks.over(work.start, work.stop):
        for slot in k.loop(0, rows):
            sizes = [k.constant(0)] * 2
            for offset, count in k.vectors(depth, sizes):
                size = absolute(x[first + slot].load(offset, count) * gains.load(offset, count))
                sizes[:] = [sizes[0] + size, k.larger(size, sizes[1])]
            totals[slot], peaks[slot] = sizes
        for slot in k.loop(0, rows, k.lanes):
            total, peak = totals.combined(slot), peaks.combined(slot, k.larger)
            # Near the root mean square, with no square that could overflow.
            scale = math.prod(k.call(peak.type, "llvm.sqrt", each) for each in (total * (0.4 / depth), peak))
            is_even = (peak <= total * LOUDEST_INPUT) & (total < math.inf)
            inverses.store(k.select(is_even, 1 / k.larger(1e-37, scale), 1), slot)
            scales.store(k.select(is_even, scale, -1), slot)
        for slot in k.loop(0, rows):
            source, target, inverse, sums = (
                x[first + slot],
                out[first + slot],
                inverses.broadcast(slot),
                [k.constant(0)],
            )
            for offset, count in k.vectors(depth - 1, sums):
                value = source.load(offset, count) * gains.load(offset, count) * inverse
                target.store(value, offset, count)
                partner = source.load(offset + 1, count) * partners.load(offset, count) * inverse
                sums[0] = k.fma(value, partner, sums[0])
            target[depth - 1], totals[slot] = source[depth - 1] * gains[depth - 1] * inverses[slot], sums[0]
        for slot in k.loop(0, rows, k.lanes):
            crossed.store(totals.combined(slot), slot)
        for slot in k.loop(0, rows):
            for index, value in enumerate([*[0] * (-depth % 3), crossed[slot], scales[slot]]):
                out[first + slot][depth + index] = value


def unpaired(row: Pointer, panel: Pointer, steps: Int, sums: list[Reg], compensations: list[Reg]) -> list[Reg]:
    """The products of a balanced row and a panel, from their paired `sums` or, where those will not do, anew."""
    k, tail, vectors = row.k, row + 3 * steps, len(sums)
    pairs = zip(sums, compensations)
    products = [(total - compensation - tail.broadcast(0)) * tail.broadcast(1) for total, compensation in pairs]
    with k.when(tail[1] < 0, products):
        plain = [k.constant(0)] * (3 * vectors)
        for step in k.loop(0, steps, carry=plain):
            inputs, weights = row + 3 * step, panel + step * (3 * vectors * k.lanes)
            plain[:] = [
                k.fma(inputs.broadcast(index // vectors), weights.load(index * k.lanes), total)
                for index, total in enumerate(plain)
            ]
        products[:] = [first + second + third for first, second, third in (plain[at::vectors] for at in range(vectors))]
    return products
