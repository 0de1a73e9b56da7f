"""Where each value of a segment lies, and in which type. The core's views, plus strides for what only moves axes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pdrt.compiler.buffers import Buffer, assign_views, coincide, width
from pdrt.compiler.operands import STRIDED_OPS, Operand, row_strides
from pdrt.graph import Node, Value
from pdrt.graph.ir import readers_among
from pdrt.ops.layers import LAYERS, Layer
from pdrt.ops.registry import Array
from pdrt.plugins import Segment
from pdrt_backends.cupy.kernels import PRODUCTS
from pdrt_backends.cupy.kernels.weights import Weights

_HALF = np.dtype(np.float16)


def _keeps_sizes(node: Node) -> bool:
    before, after = ([size for size in value.shape if size != 1] for value in (node.operands[0], node.outputs[0]))
    return before == after


def _changes_only_strides(node: Node) -> bool:
    return node.op in STRIDED_OPS or (node.op == "reshape" and _keeps_sizes(node))


def _gathers(node: Node) -> bool:
    """Whether the node reads strided operands about as fast as a copy would."""
    batched = node.op == "matmul" and node.operands[1].rank > 2
    return batched or node.op in ("attention", "pointwise", "reshape", *STRIDED_OPS)


def _rounded_to_tf32(array: np.ndarray) -> np.ndarray:
    rounded = ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return np.where(np.isfinite(array), rounded, array)


class Layout:
    def __init__(
        self, segment: Segment, precision_of: Callable[[Node], str], upload: Callable[[np.ndarray], Array]
    ) -> None:
        self._precision_of, self._upload = precision_of, upload
        self._views = assign_views(segment)
        self._weights: dict[tuple[Value, str | None], Operand] = {}
        self._unwritten: dict[Value, Node] = {}
        """Values that are only strides over their producer's input."""
        self._written_through: dict[Value, Node] = {}
        """Values that are written straight to the result of the transpose that reads them."""
        self._constants = {view.buffer: value for value, view in self._views.items() if value.constant is not None}
        self._find_free_moves(segment)
        self._halved: set[Buffer] = set()
        self._halved = self._buffers_to_halve(segment)
        for buffer in self._halved:
            buffer.bytes //= 2
        for view in self._views.values():
            view.buffer.value = None  # A graph replays fixed addresses, so inputs and outputs are in the arena too.

    def _find_free_moves(self, segment: Segment) -> None:
        readers = readers_among(segment.nodes)
        for node in segment.nodes:
            (result,) = node.outputs
            if result in segment.outputs or result not in readers:
                continue
            source = node.operands[0]
            if node.op == "attention" and [reader.op for reader in readers[result]] == ["transpose"]:
                self._written_through[result] = readers[result][0]
            elif _changes_only_strides(node) and source not in self._written_through:
                # A reshape that the core has made free must stay as the core placed it.
                placed = node.op == "reshape" and source not in self._unwritten
                if not placed and all(map(_gathers, readers[result])):
                    self._unwritten[result] = node

    def _buffers_to_halve(self, segment: Segment) -> set[Buffer]:
        """What float16 layers multiply, and what they fill whole. Sizes, masks and boxes keep their digits."""
        found = set()
        for node in segment.nodes:
            if self._precision_of(node) == "float16":
                factors = [value for value in node.operands[: PRODUCTS[node.op]] if value.constant is None]
                fills = self._views[node.outputs[0]].pitch == width(node.outputs[0])
                found |= {self[value].buffer for value in factors + node.outputs * fills}
        return {buffer for buffer in found if buffer.value is None and not isinstance(buffer, Weights)}

    def __getitem__(self, value: Value) -> Operand:
        if value.constant is not None:
            return self._constant(value, None)
        if transpose := self._written_through.get(value):
            return self[transpose.outputs[0]].permuted(np.argsort(transpose.attrs["order"]).tolist())
        if node := self._unwritten.get(value):
            return self.moved(node)
        buffer, offset, pitch = self._views[value]
        if buffer in self._constants:  # a reshape or slice of one, by sizes that only a run knows
            buffer = self._constant(self._constants[buffer], None).buffer
        dtype = _HALF if buffer in self._halved else value.dtype
        return Operand(buffer, dtype, offset, value.shape, row_strides(value.shape, pitch))

    def moved(self, node: Node) -> Operand:
        """The result of a node that changes only strides, lying over its input."""
        source = self[node.operands[0]]
        return source.through(node) if node.op in STRIDED_OPS else source.with_unit_axes(node.attrs["shape"])

    def copies(self, node: Node) -> list[tuple[Operand, Operand]]:
        """The targets and sources that a node in `MOVES` has to copy."""
        (result,), source = node.outputs, node.operands[0]
        if result in self._unwritten or source in self._written_through:
            return []
        target = self[result]
        if node.op == "concat":
            pairs, start, axis = [], 0, node.attrs["axis"]
            for part in node.operands:
                pairs.append((target.sliced(axis, start, part.shape[axis]), self[part]))
                start += part.shape[axis]
            in_place = [(self._views[part].buffer, self[part].offset) for part in node.operands]
            return [pair for pair, place in zip(pairs, in_place) if place != (target.buffer, pair[0].offset)]
        if source not in self._unwritten and coincide(node, self._views):
            return []
        if node.op != "reshape":
            return [(target, self.moved(node))]
        pitch = self._views[result].pitch if width(source) == width(result) else width(source)
        return [(replace(target, shape=source.shape, strides=row_strides(source.shape, pitch)), self[source])]

    def inputs(self, node: Node) -> list[Operand | None]:
        def operand(position: int, value: Value) -> Operand:
            dense = node.op in LAYERS and not Layer(node).is_depthwise
            if dense and position == 1 and value.constant is not None:
                return self._constant(value, self._precision_of(node))
            return self[value]

        return [operand(position, value) if value else None for position, value in enumerate(node.inputs)]

    def _constant(self, value: Value, precision: str | None) -> Operand:
        """With a precision, as tensor cores want their second factor: rounded, and with each column contiguous."""
        if (value, precision) not in self._weights:
            array: Any = np.asarray(value.constant)
            if precision:
                array = np.moveaxis(array, -1, 0)
                array = _rounded_to_tf32(array) if precision == "tf32" else array
                array = array.astype(_HALF) if precision == "float16" else array
            weights = Weights(array.nbytes, array=self._upload(array))
            strides = row_strides(array.shape, array.shape[-1] if array.ndim else 1)
            stored = Operand(weights, array.dtype, 0, array.shape, strides)
            self._weights[value, precision] = stored.permuted([*range(1, array.ndim), 0]) if precision else stored
        return self._weights[value, precision]
