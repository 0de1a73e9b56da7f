"""What a kernel family uses to turn a node into launches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pdrt.alignment import aligned_empty
from pdrt.compiled.arrays import ArrayPool
from pdrt.compiler.buffers import Buffer, View, assign_views
from pdrt.graph import Node, Value, dims
from pdrt.graph.dims import Shape, Size
from pdrt.ops.narrow import BYTE_ZERO
from pdrt.plugins import Segment
from pdrt_backends.numpy.jit.launch import Access, Launch, Rows
from pdrt_backends.numpy.native.planning import unless_one
from pdrt_backends.numpy.native.target import Target

FLOAT32 = np.dtype(np.float32)


class Family(NamedTuple):
    accepts: Callable[[Node], bool]
    select: Callable[[Selection, Node], Iterable[Launch]]
    takes_pitch: Callable[[Node], bool]


FAMILIES: dict[str, list[Family]] = {}


def selects(
    *ops: str, when: Callable[[Node], bool], takes_pitch: Callable[[Node], bool] = lambda node: True
) -> Callable[[Any], Any]:
    """Register a function that yields the launches for a node. The first that accepts a node gets it."""

    def register(select: Any) -> Any:
        for op in ops:
            FAMILIES.setdefault(op, []).append(Family(when, select, takes_pitch))
        return select

    return register


def family_of(node: Node) -> Family | None:
    return next((family for family in FAMILIES.get(node.op, ()) if family.accepts(node)), None)


def all_float32(node: Node) -> bool:
    return all(value.dtype == FLOAT32 for value in (*node.operands, *node.outputs))


def row_count(value: Value) -> Size:
    return math.prod(value.shape[:-1])


def strides_of(shape: Shape, pitch: Size) -> Shape:
    """Element strides of rows that are `pitch` apart."""
    return (*(math.prod(shape[axis + 1 : -1]) * pitch for axis in range(len(shape) - 1)), 1)[: len(shape)]


class Strided(NamedTuple):
    start: Any
    strides: Shape


class Selection:
    """The memory of one segment, as its kernels see it."""

    def __init__(self, segment: Segment, target: Target) -> None:
        self.target = target
        self.views = assign_views(segment, lambda node: family_of(node).takes_pitch(node))  # type: ignore[union-attr]
        self.constants: dict[Buffer, np.ndarray] = {}
        self._pool, self._unshared = ArrayPool(), list[Buffer]()
        self._nodes = set(segment.nodes)

    def blank(self, shape: Shape, dtype: Any, buffer: Buffer | None = None) -> tuple[Access, np.ndarray]:
        """Memory for a constant, which the caller fills. It lives as long as the compiled segment."""
        buffer, dtype = buffer or Buffer(0), np.dtype(dtype)
        self.constants[buffer] = aligned_empty(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
        self._unshared.append(buffer)
        return Access(buffer, dtype), self.constants[buffer]

    def share_constants(self) -> None:
        """Once they are filled, so that weights which many layers use are not held once for each."""
        while self._unshared:
            buffer = self._unshared.pop()
            self.constants[buffer] = self._pool.intern(self.constants[buffer])

    def constant(self, array: Any, dtype: Any = FLOAT32, buffer: Buffer | None = None) -> Access:
        access, copy = self.blank(np.shape(array), dtype, buffer)
        copy[...] = array
        return access

    def zeros(self, count: int, dtype: Any = FLOAT32) -> Access:
        """What padding holds."""
        return self.constant(np.full(count, BYTE_ZERO * (dtype == np.uint8)), dtype)

    def temporary(self, rows: Size, pitch: Size, dtype: Any = FLOAT32) -> Rows:
        return Rows(Access(Buffer(rows * pitch * np.dtype(dtype).itemsize), np.dtype(dtype)), pitch)

    def view(self, value: Value) -> View:
        view = self.views[value]
        source = view.buffer.value
        if source is not None and source.constant is not None and view.buffer not in self.constants:
            self.constant(source.constant, source.dtype, view.buffer)
        return view

    def rows(self, value: Value) -> Rows:
        buffer, offset, pitch = self.view(value)
        return Rows(Access(buffer, value.dtype, offset), pitch)

    def result(self, node: Node, index: int = 0) -> Rows:
        return self.rows(node.outputs[index]).written()

    def stored(self, value: Value) -> Strided:
        start, pitch = self.rows(value)
        return Strided(start, strides_of(value.shape, pitch))

    def strided(self, value: Value) -> Strided:
        """Where the elements of `value` were before any transposes and slices, for a reader that takes strides."""
        node = value.producer
        if node is None or node not in self._nodes or node.op not in ("transpose", "slice", "broadcast_to"):
            return self.stored(value)
        return self.strided_through(node)

    def strided_through(self, node: Node) -> Strided:
        (x,), attrs = node.operands, node.attrs
        start, strides = self.strided(x)
        if node.op == "transpose":
            return Strided(start, tuple(strides[axis] for axis in attrs["order"]))
        if node.op == "slice":
            axis = attrs["axis"]
            stepped = (*strides[:axis], strides[axis] * attrs.get("step", 1), *strides[axis + 1 :])
            return Strided(start + attrs["start"] * strides[axis], stepped)
        kept = [_broadcast_stride(*each) for each in zip(strides, x.shape, attrs["shape"])]  # broadcast_to
        return Strided(start, tuple(kept) or (0,) * len(attrs["shape"]))


def _broadcast_stride(stride: Size, size: Size, target: Size) -> Size:
    return stride if size == target else dims.apply(unless_one, stride, size) if size != 1 else 0
