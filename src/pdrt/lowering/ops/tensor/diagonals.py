"""Ops that read or fill a diagonal."""

import math
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.lowering.helpers import diagonal_of, flat, positions, with_axis
from pdrt.lowering.op import Op
from pdrt.lowering.ops.tensor.indexing import put
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder


def _on_diagonal(b: Builder, x: Value, offset: int, fill: Any = 0) -> Value:
    """Square matrices, each with one of the vectors on the last axis of `x` as a diagonal."""
    x = b.pad(x, pads=[(0, 0)] * (x.rank - 1) + [(max(offset, 0), max(-offset, 0))])
    square = (x.shape[-1],) * 2
    chosen = b.equal(b.add(positions(b, square, 0), offset), positions(b, square, 1))
    return b.where(chosen, with_axis(b, x, x.rank - 1), fill)


@lowers("diag", "diag_v2", "diag(X)")
def _diag(b: Builder, op: Op) -> Value:
    x, offset = op.input("X", "Diagonal"), op.integer("offset", default=0)
    if x.rank == 2:
        return diagonal_of(b, x, offset, 0, 1)
    return _on_diagonal(b, x if x.rank else with_axis(b, x, 0), offset, op.number("padding_value", default=0))


@lowers("diagonal", "diagonal(Input)")
def _diagonal(b: Builder, op: Op) -> Value:
    x = op.input("Input")
    axes = op.axis(x.rank, "axis1", default=0), op.axis(x.rank, "axis2", default=1)
    return diagonal_of(b, x, op.integer("offset", default=0), *axes)


@lowers("diag_embed", "diag_embed(Input)")
def _diag_embed(b: Builder, op: Op) -> Value:
    matrices = _on_diagonal(b, op.input("Input", min_rank=1), op.integer("offset", default=0))
    axes = op.axis(matrices.rank, "dim1", default=-2), op.axis(matrices.rank, "dim2", default=-1)
    places = [*(axis for axis in range(matrices.rank) if axis not in axes), *axes]
    return b.permute(matrices, np.argsort(places).tolist())


@lowers("fill_diagonal_tensor", "fill_diagonal_tensor(X, Y)")
def _set_diagonal(b: Builder, op: Op) -> Value:
    x = op.input("X", min_rank=2)
    axes = op.axis(x.rank, "dim1", default=0), op.axis(x.rank, "dim2", default=1)
    numbered = b.reshape(b.iota(count=math.prod(x.shape), dtype=np.dtype(np.int64)), shape=x.shape)
    places = flat(b, diagonal_of(b, numbered, op.integer("offset", default=0), *axes))
    return b.reshape(put(b, flat(b, x), [places], flat(b, op.input("Y"))), shape=x.shape)


@lowers("fill_diagonal", "fill_diagonal(X)")
def _fill_diagonal(b: Builder, op: Op) -> Value:
    """Paddle steps through the flat tensor, and the offset moves each element within its row."""
    x, offset = op.input("X", min_rank=2), op.integer("offset", default=0)
    width, stride = x.shape[1], sum(math.prod(x.shape[axis + 1 :]) for axis in range(x.rank))
    numbered = b.reshape(b.iota(count=math.prod(x.shape), dtype=np.dtype(np.int64)), shape=x.shape)
    sources = b.sub(numbered, offset)
    chosen = b.equal(b.floor_divide(sources, width), b.floor_divide(numbered, width))
    chosen = b.logical_and(chosen, b.equal(b.remainder(sources, stride), 0))
    if not op.flag("wrap", default=False):
        chosen = b.logical_and(chosen, b.less(sources, width * width))
    return b.where(chosen, op.number("value", default=0.0), x)


@lowers("tril_indices", "triu_indices", "tril_indices() -> out", "triu_indices() -> out")
def _triangle_indices(b: Builder, op: Op) -> dict[str, Value]:
    shape = op.integer("rows", "row"), op.integer("cols", "col")
    keeps = b.less_equal if op.name == "tril_indices" else b.greater_equal
    inside = keeps(positions(b, shape, 1), b.add(positions(b, shape, 0), op.integer("offset", default=0)))
    return {"out": b.cast(b.permute(b.nonzero(inside), (1, 0)), dtype=op.dtype(default=np.int64))}
