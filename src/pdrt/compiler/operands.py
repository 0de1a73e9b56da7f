"""Strided views: a tensor as a kernel sees it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdrt.compiled.size_functions import unless_one
from pdrt.compiler.buffers import Buffer
from pdrt.graph import Node
from pdrt.graph.dims import Shape, Size, apply
from pdrt.ops.layout import replaced

STRIDED_OPS = ("transpose", "slice", "broadcast_to")
"""These change nothing but the offset and the strides."""


@dataclass(frozen=True)
class Operand:
    """`offset` and `strides` count elements of `dtype`, the type in which it is stored."""

    buffer: Buffer
    dtype: np.dtype[Any]
    offset: Size
    shape: Shape
    strides: Shape

    def through(self, node: Node) -> Operand:
        """The result of a node in `STRIDED_OPS`, lying over this, its input."""
        if node.op == "transpose":
            return self.permuted(**node.attrs)
        return self.sliced(**node.attrs) if node.op == "slice" else self.broadcast_to(**node.attrs)

    def permuted(self, order: Sequence[int]) -> Operand:
        shape, strides = (tuple(sizes[axis] for axis in order) for sizes in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def sliced(self, axis: int, start: Size, count: Size, step: int = 1) -> Operand:
        stride = self.strides[axis]
        shape, strides = replaced(self.shape, axis, count), replaced(self.strides, axis, stride * step)
        return replace(self, offset=self.offset + start * stride, shape=shape, strides=strides)

    def stretched(self, shape: Shape) -> Operand:
        """Broadcast like NumPy. Its own sizes are kept, since they are what its strides are multiples of."""
        missing = len(shape) - len(self.shape)
        axes = zip((1,) * missing + self.shape, (0,) * missing + self.strides, shape)
        pairs = [(target, 0) if size == 1 else (size, stride) for size, stride, target in axes]
        return replace(self, shape=tuple(size for size, _ in pairs), strides=tuple(stride for _, stride in pairs))

    def broadcast_to(self, shape: Shape) -> Operand:
        """Unlike an elementwise op, this may stretch a size that turns out to be 1 only when the model runs."""
        source = self.stretched(shape)
        axes = zip(source.shape, source.strides, shape)
        strides = (stride if size == target else stride * apply(unless_one, size) for size, stride, target in axes)
        return replace(self, shape=shape, strides=tuple(strides))

    def with_unit_axes(self, shape: Shape) -> Operand:
        """Reshaped to a shape that differs only by axes of size 1."""
        strides = (stride for size, stride in zip(self.shape, self.strides) if size != 1)
        return replace(self, shape=shape, strides=tuple(0 if size == 1 else next(strides) for size in shape))


def row_strides(shape: Shape, pitch: Size) -> Shape:
    """The strides of rows that lie `pitch` elements apart."""
    return (*(pitch * math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)), 1) if shape else ()
