"""Resizing. The older ops and their `_v2` successors, which PIR continues, differ in how they treat a scale."""

from typing import Any

from pdrt.compiled.size_functions import resize_ratio, scaled_size
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Dim, Shape, Size
from pdrt.lowering import releases
from pdrt.lowering.helpers import positions
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.images import in_layout, read_image
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import accumulator

_KINDS = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
_METHODS = {f"{method}_interp{form}": method for method in _KINDS for form in ("", "_v2")}
_SECOND_VERSIONS = frozenset(f"{method}_interp_v2" for method in _KINDS)
_EXACT_FRACTION = 64
"""A scale that is a multiple of one part in this many gives a size without rounding error, and so as plain algebra."""


def _scaled_size(op: Op, size: Size, scale: Any) -> Size:
    if dims.is_static(scale) and (scale * _EXACT_FRACTION) % 1 == 0:
        return size * int(scale * _EXACT_FRACTION) // _EXACT_FRACTION
    return dims.apply(scaled_size, size, scale, op.release >= releases.RESIZE_SCALES_IN_FLOAT64)


def _step(sizes: Shape, outs: Shape, axis: int, scale: Any, align_corners: bool) -> Any:
    """The distance between the positions that neighbouring outputs read: a number, where that can be proved."""
    factor = dims.exact_quotient(outs[axis], sizes[axis])
    if isinstance(factor, int) and factor > 1 and not align_corners and scale in (0, factor):
        return 1 / factor
    return dims.apply(resize_ratio, sizes, outs, axis, scale, align_corners)


def _scales(op: Op, axes: int) -> list[float | Dim]:
    """A factor for each axis, or none at all."""
    scales = list(op.reals("Scale", "scale", default=[]))
    numbers = [scale for scale in scales if not isinstance(scale, Dim)]
    if len(numbers) == len(scales) and not all(scale > 0 for scale in numbers):
        return []
    return scales * axes if len(scales) == 1 else scales[:axes]


def _antialiased(b: Builder, x: Value, axis: int, out: Size, ratio: Any, cubic: bool) -> Value:
    """A product with the weight of every pixel in every output. The filter widens by as much as the axis shrinks."""
    shape, step = (x.shape[axis], out), b.scalar(ratio, accumulator(x.dtype))
    pixels, outputs = (b.add(b.cast(positions(b, shape, each), dtype=step.dtype), 0.5) for each in (0, 1))
    distance = b.div(b.abs(b.sub(pixels, b.mul(outputs, step))), b.larger(step, 1))
    weights = b.larger(b.sub(1, distance), 0)
    if cubic:  # Keys' filter with a = -0.5
        near = b.mul(weights, b.add(b.mul(b.sub(1, b.mul(distance, 1.5)), distance), 1))
        rest = b.larger(b.sub(2, distance), 0)
        weights = b.where(b.less(distance, 1), near, b.mul(b.mul(rest, rest), b.mul(b.sub(1, distance), 0.5)))
    weights = b.div(weights, b.reduce(weights, kind="sum", axes=(0,)))
    order = [*range(axis), x.rank - 1, *range(axis + 1, x.rank - 1), axis]
    return b.permute(b.matmul(b.permute(x, order), b.cast(weights, dtype=x.dtype)), order)


@lowers("interp_antialias(X, OutSize, SizeTensor, Scale)")
@lowers(*_METHODS, *(f"{method}_interp(X, OutSize, SizeTensor, Scale)" for method in _KINDS))
def _interpolate(b: Builder, op: Op) -> Value:
    x = read_image(b, op)
    sizes = x.shape[1:-1]
    kind = _KINDS[op.choice("interp_method", of=_KINDS, default=_METHODS.get(op.name, "bilinear"))]
    listed = op.sizes("SizeTensor", default=[])
    scales = [] if listed else _scales(op, len(sizes))
    outs = tuple(
        listed
        or op.sizes("OutSize", default=[])
        or [_scaled_size(op, size, scale) for size, scale in zip(sizes, scales)]
        or [op.integer(name) for name in ("out_d", "out_h", "out_w")[-len(sizes) :]]
    )
    if len(outs) != len(sizes):
        raise InputError(f"the output size {outs} does not fit an input of rank {x.rank}")
    if outs == sizes:
        return op.input("X")
    if not scales or not (op.is_pir or op.name in _SECOND_VERSIONS):
        scales = [0] * len(sizes)
    align_corners = op.flag("align_corners", default=True)
    if kind == "nearest":
        centred = align_corners
    else:
        centred = not align_corners and (kind == "cubic" or op.integer("align_mode", default=1) == 0)
    ratios = [_step(sizes, outs, axis, scale, align_corners) for axis, scale in enumerate(scales)]
    if op.name == "interp_antialias":
        for axis, (out, ratio) in enumerate(zip(outs, ratios), 1):
            x = _antialiased(b, x, axis, out, ratio if out != 1 or align_corners else sizes[axis - 1], kind == "cubic")
        return in_layout(b, op, x)
    return in_layout(b, op, b.resize(x, kind=kind, sizes=outs, ratios=ratios, centred=centred))
