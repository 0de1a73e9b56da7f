"""Where each value of a segment lies, and in which type. The core's views, plus strides for what only moves axes."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdrt.compiler.buffers import Buffer, assign_views, coincide, width
from pdrt.compiler.operands import STRIDED_OPS, Operand, row_strides
from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape
from pdrt.graph.ir import readers_among
from pdrt.ops.layers import LAYERS, Layer
from pdrt.ops.registry import Array
from pdrt.plugins import Segment
from pdrt_backends.cupy.kernels import MOVES, PRODUCTS
from pdrt_backends.cupy.kernels.weights import SplitWeights, Weights, packed

_HALF = np.dtype(np.float16)


def _split_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides after a reshape that only splits axes, or adds and drops those of size 1. None for any other."""
    axes, result = [axis for axis in zip(shape, strides) if axis[0] != 1], []
    inner: Shape = ()
    for size in reversed(target):
        if size != 1 and not axes:
            return None
        result.append(0 if size == 1 else axes[-1][1] * math.prod(inner))
        if size != 1 and math.prod(inner := (size, *inner)) == axes[-1][0]:
            inner, axes = (), axes[:-1]
    return None if axes else tuple(reversed(result))


def _changes_only_strides(node: Node) -> bool:
    if node.op != "reshape":
        return node.op in STRIDED_OPS
    return _split_strides(shape := node.operands[0].shape, shape, node.outputs[0].shape) is not None


def _gathers(node: Node) -> bool:
    """Whether the node reads strided operands about as fast as a copy would."""
    batched = node.op == "matmul" and node.operands[1].rank > 2
    return batched or node.op in ("attention", "pointwise", "reshape", "accumulate", *STRIDED_OPS)


def factor_count(node: Node) -> int:
    """How many of its first inputs the tensor cores multiply."""
    return 0 if node.op == "conv" and Layer(node).is_depthwise else PRODUCTS.get(node.op, 0)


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
        self.rounded: set[Buffer] = set()
        """Buffers of float32 whose writers round to TF32."""
        self._halved, self.rounded = self._buffers_to_halve(segment), self._buffers_to_round(segment)
        for buffer in self._halved:
            buffer.bytes //= 2
        for view in self._views.values():
            view.buffer.value = None  # A graph replays fixed addresses, so inputs and outputs are in the arena too.

    def _find_free_moves(self, segment: Segment) -> None:
        readers = readers_among(segment.nodes)
        for node in segment.nodes:
            result = node.outputs[0]
            if result in segment.outputs or result not in readers or not node.operands:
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
        return set(filter(_is_internal, found))

    def _buffers_to_round(self, segment: Segment) -> set[Buffer]:
        """What TF32 layers multiply, unless another kind of node reads it too."""
        factors, precisions = set(), defaultdict[Buffer, set[str]](set)
        for node in (each for each in segment.nodes if each.op not in MOVES or self.copies(each)):
            for position, value in enumerate(node.inputs):
                if value and value.constant is None:
                    precisions[self[value].buffer].add(self._precision_of(node) if factor_count(node) else "float32")
                    factors |= {self[value].buffer} if position < factor_count(node) else set()
        return {buffer for buffer in filter(_is_internal, factors) if precisions[buffer] == {"tf32"}}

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
        if node.op in STRIDED_OPS:
            return source.through(node)
        strides = _split_strides(node.operands[0].shape, source.strides, shape := node.outputs[0].shape)
        assert strides is not None
        return replace(source, shape=shape, strides=strides)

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
            is_packed = node.op in LAYERS and factor_count(node) and position == 1 and value.constant is not None
            return self._constant(value, self._precision_of(node)) if is_packed else self[value]

        return [operand(position, value) if value else None for position, value in enumerate(node.inputs)]

    def is_stored_in(self, operand: Operand, precision: str) -> bool:
        """Whether the tensor cores can take it as it is."""
        if precision == "tf32":
            return operand.buffer in self.rounded
        return precision == "float32" or operand.dtype == _HALF

    def new_operand(self, shape: Shape, precision: str) -> Operand:
        dtype = _HALF if precision == "float16" else np.dtype(np.float32)
        buffer = Buffer(math.prod(shape) * dtype.itemsize)
        self.rounded |= {buffer} if precision == "tf32" else set()
        return Operand(buffer, dtype, 0, shape, row_strides(shape, shape[-1]))

    def _constant(self, value: Value, precision: str | None) -> Operand:
        """With a precision, packed as a product's second factor."""
        if (value, precision) not in self._weights:
            array, shape = np.asarray(value.constant), value.shape
            if precision:
                array, shape = packed(array, precision), (shape[-1], *shape[:-1])
            weights = (SplitWeights if precision == "float32" else Weights)(array.nbytes, array=self._upload(array))
            self.rounded |= {weights} if precision == "tf32" else set()
            stored = Operand(weights, array.dtype, 0, shape, row_strides(shape, shape[-1] if shape else 1))
            self._weights[value, precision] = stored.permuted([*range(1, len(shape)), 0]) if precision else stored
        return self._weights[value, precision]


def _is_internal(buffer: Buffer) -> bool:
    return buffer.value is None and not isinstance(buffer, Weights)
