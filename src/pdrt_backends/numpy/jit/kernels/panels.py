"""The B matrix of a product A @ B: the register tile that suits it, and the layout of packed weights."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from pdrt.graph.dims import ceil_divide, known
from pdrt.ops.low_precision import ZERO_POINT
from pdrt_backends.numpy.jit.emitter import Int
from pdrt_backends.numpy.jit.kernels import dot_products
from pdrt_backends.numpy.jit.launch import Rows, StagedPointer, StagedSize
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection
from pdrt_backends.numpy.native.target import Target

_MAX_TILE_ROWS = 8
"""Each row of a tile takes a general register."""
_MANY_VECTORS = 24


class Tile(NamedTuple):
    """The sums held in registers."""

    rows: int
    vectors: int
    fold: int = 1
    """Neighbouring lanes that share one column, each with its own steps of depth. So few columns still fill vectors."""
    paired: bool = False
    """Whether a step takes three elements, two of them as a pair: see `winograd_inner_product`."""

    @property
    def words(self) -> int:
        """The 32-bit words that one step takes from each row of A."""
        return self.fold * (3 if self.paired else 1)


class Signs(NamedTuple):
    """Of an int16 B's elements before rounding: floats, or bytes that each hold two bits of four rows."""

    rows: Rows
    matrix_pitch: StagedSize
    """From one group, or one B of a batch, to the next."""

    def of_matrix(self, index: Int) -> "Signs":
        return self._replace(rows=Rows(self.rows.start + index * self.matrix_pitch, self.rows.pitch))


class MatrixB(NamedTuple):
    """Packed panels, or else rows `pitch` apart. Every `batch_rows` rows of A may have a B of their own."""

    start: StagedPointer
    depth: StagedSize
    """For each tap, in steps."""
    columns: StagedSize
    """For each group."""
    tile: Tile
    groups: int = 1
    pitch: StagedSize = None
    batch_rows: StagedSize = None
    batch_pitch: StagedSize = None
    """Words from one B to the next, and from its `compensation` and `gains` to the next's. None for a constant."""
    compensation: StagedPointer = None
    """For each column: what the zero point of unsigned activations, or the pairing of weights, adds to its sum."""
    gains: StagedPointer = None
    """For each column: the scale that pairing, or rounding to int16, took out of its weights."""
    precision: str = "float32"
    signs: Signs | None = None

    @property
    def lines(self) -> int:
        """The rows of weights that one step takes."""
        return 3 if self.tile.paired else 1

    def of_batch(self, batch: Int) -> "MatrixB":
        pointers = {name: getattr(self, name) for name in ("start", "compensation", "gains")}
        moved = {name: each + batch * self.batch_pitch for name, each in pointers.items() if each}
        return self._replace(signs=self.signs and self.signs.of_matrix(batch), **moved)

    def vectors(self, lanes: int) -> StagedSize:
        return ceil_divide(self.columns * self.tile.fold, lanes)

    def panels(self, lanes: int) -> StagedSize:
        return ceil_divide(self.columns * self.tile.fold, self.tile.vectors * lanes)


@functools.lru_cache(1024)
def choose_tile(target: Target, columns: int | None, dtype: Any = FLOAT32, depth: int = 0, taps: int = 1) -> Tile:
    """The tile with the fewest arithmetic and load slots for each row, counting the narrower last panel.

    `depth` is in words. Without it, for a B that is not constant, columns are not folded.
    """
    paired = dtype == np.int16 and target.has_spare_adders
    lines, held = (3, 2) if paired else (1, 1)
    spare = dot_products.spare_registers(target, dtype) + 3 * paired

    def cost(tile: Tile) -> float:
        rows, vectors, fold, _ = tile
        total = known(ceil_divide(columns * fold, target.lanes)) if columns else _MANY_VECTORS
        panels = [vectors] * (total // vectors) + [total % vectors] * bool(total % vectors)
        slots = (max(held * rows * each, lines * (rows + each), 8 * held) + 0.3 * rows + 0.6 * each for each in panels)
        steps = math.ceil(depth / tile.words) * taps or 1
        return sum(slots) / rows * steps * (1.05 if fold > 1 else 1) + 6 * total * (fold.bit_length() - 1)

    # The quantiser of int16 rows pads them to whole steps.
    folds = [fold for fold in (1, 2, 4, 8, 16) if target.lanes % fold == 0 and (depth or fold == 1)]
    folds = [fold for fold in folds if fold == 1 or dtype == np.int16 or (dtype == FLOAT32 and depth % fold == 0)]
    return min(
        (
            Tile(min(_MAX_TILE_ROWS, (target.registers - spare - held * vectors) // vectors), vectors, fold, paired)
            for fold in folds
            for vectors in range(1, target.registers // 6 + 1)
        ),
        key=cost,
    )


def lay_out(packed: np.ndarray, weights: np.ndarray, width: int, across: int) -> None:
    """(groups, *steps, columns, lanes of a column) panel by panel, the last padded to whole vectors of `across`."""
    groups, *steps, columns, each = weights.shape
    whole = columns // width * width
    padded = ceil_divide(columns, across) * across
    rows = math.prod(steps) * each
    panels = packed[:, : rows * whole].reshape(groups, whole // width, *steps, width, each)
    panels[...] = np.moveaxis(weights[..., :whole, :].reshape(groups, *steps, whole // width, width, each), -3, 1)
    last = packed[:, rows * whole : rows * padded].reshape(groups, *steps, padded - whole, each)
    last[..., : columns - whole, :], last[..., columns - whole :, :] = weights[..., whole:, :], 0


def pack(memory: Selection, weights: np.ndarray, taps: int = 1, tile: Tile | None = None) -> MatrixB:
    """Constant weights of shape (groups, taps * depth, columns), as the kernel reads them."""
    groups, depth, columns = weights.shape
    tile = tile or choose_tile(memory.target, columns, weights.dtype, depth // taps * weights.itemsize // 4, taps)
    each, across = tile.fold * 4 // weights.itemsize, memory.target.lanes // tile.fold
    by_step = weights.reshape(groups, depth // each, each, columns).swapaxes(2, 3)
    has_zero_point = weights.dtype == np.int8 and memory.target.is_x86
    compensation = memory.constant(weights.sum(1, np.int32) * ZERO_POINT, np.int32) if has_zero_point else None
    start, packed = memory.blank((groups, depth * ceil_divide(columns, across) * across), weights.dtype)
    lay_out(packed, by_step, tile.vectors * across, across)
    precision = "bfloat16" if weights.dtype == np.uint16 else weights.dtype.name
    steps = depth // taps * weights.itemsize // 4 // tile.words
    return MatrixB(start, steps, columns, tile, groups, compensation=compensation, precision=precision)
