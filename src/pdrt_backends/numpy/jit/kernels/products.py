"""Makes launches of the matrix kernel: how its loops are blocked, and which sizes are compiled in."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pdrt.graph.dims import Size, ceil_divide, known, typical
from pdrt.ops.layers import Layer
from pdrt.passes.core.fast_sums import may_sum_fast
from pdrt_backends.numpy.jit.kernels import int16, winograd_inner_product
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue
from pdrt_backends.numpy.jit.kernels.gemm import Loops, gemm
from pdrt_backends.numpy.jit.kernels.im2col import Im2col
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, pack
from pdrt_backends.numpy.jit.launch import Launch, Passed, Rows
from pdrt_backends.numpy.jit.selection import Selection
from pdrt_backends.numpy.native.target import Target

_SHALLOW, _MANY_ROWS = 64, 16
"""Up to this many steps, a light epilogue is unrolled over the sums in their registers. Past it, or with few rows,
the time that this saves is not worth the code."""
_WORTH_ROUNDING = 0.9


def unblocked_loops(target: Target, right: MatrixB, taps: int = 1) -> Loops:
    columns = right.tile.vectors * target.lanes // right.tile.fold
    return Loops(taps, right.depth, False, False, right.columns // columns != 0, right.columns % columns)


def _loops(target: Target, rows: Size, right: MatrixB, taps: int, epilogue: Epilogue) -> Loops:
    tile, depth, width = right.tile, right.depth, right.tile.vectors * target.lanes
    loops = unblocked_loops(target, right, taps)
    if not isinstance(depth, int):
        return loops
    most_steps = target.l2_bytes // (2 if tile.paired else 8) // (width * 4 * right.lines)
    most_taps = max(1, most_steps // depth)
    block_taps = known(ceil_divide(taps, ceil_divide(taps, most_taps)))
    block_steps = ceil_divide(depth, ceil_divide(depth, most_steps))
    is_blocked = (block_taps, block_steps) != (taps, depth)
    is_light = depth * taps <= _SHALLOW and epilogue.cycles < 8
    is_inline = is_light and typical(rows) >= _MANY_ROWS and not is_blocked and right.gains is None
    return loops._replace(block_taps=block_taps, block_steps=block_steps, is_blocked=is_blocked, is_inline=is_inline)


def product(
    memory: Selection, rows: Size, left: Rows, right: MatrixB, epilogue: Epilogue, window: Im2col | None = None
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
        weights=vectors * lanes * steps * right.lines * 4 if right.batch_pitch is None else 0,
    )
    loops = _loops(memory.target, rows, right, taps, epilogue)
    if not loops.is_inline:  # Its time is all in the innermost loop, which needs none of these sizes.
        left, epilogue = left.with_passed_pitch(), epilogue.with_passed_pitches()
        right = right._replace(depth=Passed(right.depth), columns=Passed(right.columns))
        loops = loops._replace(block_steps=Passed(loops.block_steps))
    launch.add(left=left, right=right, epilogue=epilogue, window=window, loops=loops)
    launch.hides_fetches = right.batch_pitch is None
    variant = "paired" if tile.paired and right.precision == "float32" else right.precision
    launch.name = "gemm" if variant == "float32" else f"gemm_{variant}"
    return launch


def row_cycles(target: Target, taps: int, depth: int, columns: int, may_round: bool = False) -> float:
    """The time for one row of a product: in float32 or, if it `may_round` and that is clearly faster, in int16."""
    exact = taps * depth * math.ceil(columns / target.lanes) / 2
    rounded = int16.cycles(target, taps, depth, columns) if may_round else math.inf
    return rounded if rounded < _WORTH_ROUNDING * exact else exact


def products_with(
    memory: Selection,
    layer: Layer,
    rows: Size,
    left: Rows,
    weights: np.ndarray,
    epilogue: Epilogue,
    window: Im2col | None = None,
) -> Iterator[Launch]:
    """`left` times constant weights of shape (groups, taps * depth, columns), by whichever way is faster here."""
    taps = math.prod(window.taps) if window else 1
    sizes = memory.target, taps, weights.shape[1] // taps, weights.shape[2]
    if row_cycles(*sizes, layer.node.tolerates_int16) < row_cycles(*sizes):
        right = int16.packed(memory, weights)
        left = yield from int16.quantized_rows(memory, rows, left, weights.shape[1] // taps, right, window)
        window = None
    elif layer.is_pointwise and winograd_inner_product.pays(memory, rows, weights[0]) and may_sum_fast(layer):
        balancing, left, right = winograd_inner_product.prepare(memory, rows, left, weights[0])
        yield balancing
    else:
        right = pack(memory, weights, taps)
    yield product(memory, rows, left, right, epilogue, window)
