"""What a kernel family uses to turn a node into launches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pdrt.alignment import aligned_empty
from pdrt.compiled.arrays import ArrayPool
from pdrt.compiler.buffers import Buffer, View, assign_views
from pdrt.compiler.kernel_table import KernelTable
from pdrt.compiler.operands import STRIDED_OPS, Operand, row_strides
from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape, Size, ceil_divide
from pdrt.ops.low_precision import ZERO_POINT
from pdrt.plugins import Segment
from pdrt_backends.numpy.jit.launch import Access, Launch, Rows, StagedPointer, StagedSize
from pdrt_backends.numpy.native.layout import BadIndex
from pdrt_backends.numpy.native.target import Target

FLOAT32 = np.dtype(np.float32)


KERNELS = KernelTable[Callable[["Selection", Node], Iterable[Launch]]]()
"""Each gives the launches for a node."""
selects = KERNELS.register


def all_float32(node: Node) -> bool:
    return all(value.dtype == FLOAT32 for value in (*node.operands, *node.outputs))


def row_count(value: Value) -> Size:
    return math.prod(value.shape[:-1])


class Strided(NamedTuple):
    start: StagedPointer
    strides: tuple[StagedSize, ...]


class Selection:
    """The memory of one segment, as its kernels see it."""

    def __init__(self, segment: Segment, target: Target) -> None:
        self.target = target
        self.views = assign_views(segment)
        self.constants: dict[Buffer, np.ndarray] = {}
        self._pool, self._unshared = ArrayPool(), list[Buffer]()
        self._nodes = set(segment.nodes)
        self.made: dict[Hashable, Rows] = {}
        """Temporaries that a later node may use again."""
        self.reports, self.reporters = Buffer(0), list[str]()
        """A `BadIndex` for each node that takes indices, and where each node came from."""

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
        return self.constant(np.full(count, ZERO_POINT * (dtype == np.uint8)), dtype)

    def temporary(self, rows: Size, pitch: Size, dtype: Any = FLOAT32) -> Rows:
        return Rows(Access(Buffer(rows * pitch * np.dtype(dtype).itemsize), np.dtype(dtype)), pitch)

    def padded_rows(self, rows: Size, length: Size) -> Rows:
        """A local temporary of whole vectors, whose pitch does not put the rows of a tile in one cache set."""
        vectors = ceil_divide(length, self.target.lanes)
        vectors = vectors + (vectors % 8 == 0) if isinstance(vectors, int) else vectors // 2 * 2 + 1
        return self.temporary(rows, vectors * self.target.lanes).locally()

    def index_report(self, node: Node) -> Access:
        self.reporters.append(str(node.origin))
        offset = (len(self.reporters) - 1) * len(BadIndex._fields)
        return Access(self.reports, np.dtype(np.int64), offset, writes=True)

    def read_in_place(self, value: Value) -> None:
        """If it is a constant, it is not copied to aligned memory. An embedding can be most of a model."""
        buffer = self.views[value].buffer
        if buffer.value is value and value.constant is not None:
            self.constants.setdefault(buffer, np.ascontiguousarray(value.constant))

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
        return _pointed_at(self._stored(value))

    def strided(self, value: Value) -> Strided:
        """Where the elements of `value` were before any transposes and slices, for a reader that takes strides."""
        return _pointed_at(self._at_source(value))

    def _stored(self, value: Value) -> Operand:
        buffer, offset, pitch = self.view(value)
        return Operand(buffer, value.dtype, offset, value.shape, row_strides(value.shape, pitch))

    def _at_source(self, value: Value) -> Operand:
        node = value.producer
        if node is None or node not in self._nodes or node.op not in STRIDED_OPS:
            return self._stored(value)
        return self._at_source(node.operands[0]).through(node)


def _pointed_at(operand: Operand) -> Strided:
    return Strided(Access(operand.buffer, operand.dtype, operand.offset), operand.strides)
