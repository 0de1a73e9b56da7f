"""Ops that read a shape, or give the same elements another one."""

import math
from collections.abc import Sequence

import numpy as np

from pdrt.compiled.size_functions import are_literal, resolved_shape, resolved_size
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering.helpers import scalar_of_era, with_rank, without_axes
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


@lowers("shape", "shape(Input)", "shape64(Input)")
def _shape(b: Builder, op: Op) -> Value:
    return b.tensor_of(op.input("Input").shape, np.int64 if op.name == "shape64" else np.int32)


@lowers("size", "numel(Input)")
def _size(b: Builder, op: Op) -> Value:
    return scalar_of_era(b, op, b.scalar(math.prod(op.input("Input").shape), np.int64))


@lowers("is_empty", "is_empty(X)")
def _is_empty(b: Builder, op: Op) -> Value:
    return scalar_of_era(b, op, b.equal(b.scalar(math.prod(op.input("X").shape), np.int64), 0))


@lowers("reshape", "reshape2", "reshape(X, shape)")
def _reshape(b: Builder, op: Op) -> Value:
    x, wanted = op.input("X"), tuple(op.sizes("ShapeTensor", "Shape", "shape"))
    computed = [size for size in wanted if isinstance(size, Dim) and size not in x.shape]
    if not computed or b.guess(dims.apply(are_literal, math.prod(x.shape), *computed)):
        return b.reshape(x, shape=resolved_shape(x.shape, wanted))
    shape = [
        size if isinstance(size, int) and size > 0 else dims.apply(resolved_size, x.shape, wanted, axis)
        for axis, size in enumerate(wanted)
    ]
    return b.reshape(x, shape=shape)


@lowers("flatten", "flatten2")
def _flatten_to_matrix(b: Builder, op: Op) -> Value:
    x, axis = op.input("X"), op.integer("axis", default=1)
    if not 0 <= axis <= x.rank:
        raise InputError(f"axis={axis} is out of range for rank {x.rank}")
    return b.reshape(x, shape=(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@lowers("flatten_contiguous_range", "flatten(X)")
def _flatten(b: Builder, op: Op) -> Value:
    x = op.input("X")
    if not x.rank:
        return with_rank(b, x, 1)
    start, stop = op.axis(x.rank, "start_axis", default=1), op.axis(x.rank, "stop_axis", default=1) + 1
    return b.reshape(x, shape=(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@lowers("squeeze", "squeeze2", "squeeze(X, axes)")
def _squeeze(b: Builder, op: Op) -> Value:
    """Only axes of size 1 go, so the rank depends on the sizes. The declared rank says how many are likely to."""
    x = op.input("X")
    named = [axis for axis in sorted(set(op.axes(x.rank, "axes", default=[]))) or range(x.rank) if axis < x.rank]
    dropped = [axis for axis in named if x.shape[axis] == 1]
    unknown = [axis for axis in named if isinstance(x.shape[axis], Dim)]
    unknown.sort(key=lambda axis: {1: 0, None: 1}.get(dims.declared(x.shape[axis]), 2))
    expected = x.rank - len(dropped) - op.declared_outputs["Out"][0].rank
    dropped += [axis for place, axis in enumerate(unknown) if b.decide(equal(x.shape[axis], 1), place < expected)]
    return scalar_of_era(b, op, without_axes(b, x, dropped))


def unsqueezed(b: Builder, op: Op, x: Value, axes: Sequence[Size]) -> Value:
    shape = list(x.shape)
    for axis in axes:
        shape.insert(op.settled_axis(axis, len(shape) + 1), 1)
    return b.reshape(x, shape=shape)


@lowers("unsqueeze", "unsqueeze2", "unsqueeze(X, axes)")
def _unsqueeze(b: Builder, op: Op) -> Value:
    axes = op.integers("axes", default=[]) or op.sizes("AxesTensorList", "AxesTensor", "axes")
    return unsqueezed(b, op, op.input("X"), axes)


@lowers("transpose", "transpose2", "transpose(X)", "fused_transpose", "fused_transpose(X)")
def _transpose(b: Builder, op: Op) -> Value:
    x = op.input("X")
    x = without_axes(b, x, op.axes(x.rank, "fused_squeeze2_axes", default=[]))
    return b.permute(x, op.axes(x.rank, "perm", "axis"))
