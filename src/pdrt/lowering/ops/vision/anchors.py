"""The fixed boxes that a detector lays over each cell of a feature map."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering.attributes import check_count
from pdrt.lowering.formulas import reciprocal
from pdrt.lowering.op import Op
from pdrt.lowering.ops.vision.boxes import cell_positions
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder

MAX_DENSITY = 256


def _cells(b: Builder, op: Op) -> Value:
    """(height, width, 1, 4): the x, y, x and y of each cell."""
    x = op.input("Input", rank=4)
    height, width = x.shape[2:]
    positions = b.reshape(cell_positions(b, (height, width), x.dtype), shape=(height, width, 1, 2))
    return b.concat(positions, positions, axis=3)


def _around(b: Builder, centres: Value, sides: Sequence[tuple[float, float]]) -> Value:
    """A box of each width and height around each centre."""
    reach = np.reshape(sides, (-1, 2)) / 2
    return b.add(centres, b.constant(np.hstack([-reach, reach]), centres.dtype))


def _with_variances(b: Builder, op: Op, boxes: Value, slot: str) -> dict[str, Value]:
    if op.flag("clip", default=False):
        boxes = b.smaller(b.larger(boxes, 0), 1)
    variances = b.constant(np.reshape(op.numbers("variances", count=4), (1,) * (boxes.rank - 1) + (4,)), boxes.dtype)
    return {slot: boxes, "Variances": b.broadcast_to(variances, shape=boxes.shape)}


def _prior_grid(b: Builder, op: Op) -> tuple[Value, Value, Value]:
    """The centres of the cells in pixels, the steps between them, and the image's size: all as x, y, x, y."""
    x = op.input("Input", rank=4)
    extent, cells = (b.tensor_of(each.shape[:1:-1] * 2, x.dtype) for each in (op.input("Image", rank=4), x))
    given = [op.number("step_w", default=0), op.number("step_h", default=0)]
    steps = b.constant(given * 2, x.dtype) if all(given) else b.div(extent, cells)
    return b.mul(b.add(_cells(b, op), op.number("offset", default=0.5)), steps), steps, extent


def _stretched(size: float, ratio: float) -> tuple[float, float]:
    return size * np.sqrt(ratio), size / np.sqrt(ratio)


def _prior_sides(op: Op) -> list[tuple[float, float]]:
    ratios = [1.0]
    for ratio in op.numbers("aspect_ratios", default=[]):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, reciprocal(ratio)] if op.flag("flip", default=True) else [ratio]
    sides, min_sizes, max_sizes = [], op.numbers("min_sizes"), op.numbers("max_sizes", default=[])
    if max_sizes:
        check_count("max_sizes", max_sizes, len(min_sizes))
    for index, size in enumerate(min_sizes):
        square, *others = (_stretched(size, ratio) for ratio in ratios)
        large = [_stretched(np.sqrt(size * max_sizes[index]), 1)] if max_sizes else []
        large_first = op.flag("min_max_aspect_ratios_order", default=False)
        sides += [square, *large, *others] if large_first else [square, *others, *large]
    return sides


@lowers("prior_box", "prior_box(Input, Image) -> Boxes, Variances")
def _prior_box(b: Builder, op: Op) -> dict[str, Value]:
    centres, _, extent = _prior_grid(b, op)
    return _with_variances(b, op, b.div(_around(b, centres, _prior_sides(op)), extent), "Boxes")


@lowers("density_prior_box")
def _density_prior_box(b: Builder, op: Op) -> dict[str, Value]:
    centres, steps, extent = _prior_grid(b, op)
    sides: list[tuple[float, float]] = []
    densities, places = [], list[Any]()
    sizes = op.numbers("fixed_sizes")
    for size, density in zip(sizes, op.integers("densities", count=len(sizes))):
        if density > MAX_DENSITY:
            raise InputError(f"a density of {density} is above the limit of {MAX_DENSITY}")
        for ratio, row, column in itertools.product(op.numbers("fixed_ratios"), range(density), range(density)):
            sides.append(_stretched(size, ratio))
            densities.append([density])
            places.append([column + 0.5, row + 0.5] * 2)
    step = b.floor(b.reduce(steps, kind="mean", axes=(0,)))
    shifts = b.mul(b.floor(b.div(step, b.constant(densities, step.dtype))), b.constant(places, step.dtype))
    boxes = b.div(_around(b, b.add(b.sub(centres, b.mul(step, 0.5)), shifts), sides), extent)
    boxes = b.where(b.constant([True, True, False, False]), b.larger(boxes, 0), b.smaller(boxes, 1))
    if op.flag("flatten_to_2d", default=False):
        boxes = b.reshape(boxes, shape=(math.prod(boxes.shape[:-1]), 4))
    return _with_variances(b, op, boxes, "Boxes")


@lowers("anchor_generator", "anchor_generator(Input) -> Anchors, Variances")
def _anchor_generator(b: Builder, op: Op) -> dict[str, Value]:
    across, down = np.array(op.numbers("stride", count=2))
    sides = []
    for ratio, size in itertools.product(op.numbers("aspect_ratios"), op.numbers("anchor_sizes")):
        width = np.floor(np.sqrt(across * down / ratio) + 0.5)
        height = float(np.floor(np.float32(width * ratio) + 0.5))
        sides.append((size / across * width - 1, size / down * height - 1))
    cells = _cells(b, op)
    steps = b.constant([across, down] * 2, cells.dtype)
    centres = b.add(b.mul(cells, steps), b.mul(b.sub(steps, 1), op.number("offset", default=0.5)))
    return _with_variances(b, op, _around(b, centres, sides), "Anchors")
