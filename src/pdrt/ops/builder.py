"""Builds core graphs: applies shape rules, folds what is known at load, and keeps shape arithmetic symbolic."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pdrt.compiled.size_functions import broadcast_size, broadcast_together, never
from pdrt.errors import InputError
from pdrt.graph import Graph, Node, Value, dims
from pdrt.graph.dims import Dim, Shape, Size
from pdrt.graph.ir import UNKNOWN_ORIGIN, Origin
from pdrt.ops import symbolic
from pdrt.ops.calls import Calls
from pdrt.ops.guessing import Guesser, is_guard
from pdrt.ops.quantization import levels_after
from pdrt.ops.registry import OPS, Type, collecting_requirements, equal

MAX_NODES_PER_OP = 1 << 15
MAX_FOLDED_GROWTH = 1 << 16
"""Folding may make a constant this many elements larger than its inputs. A larger one is computed in each run."""
MAX_SYMBOLIC_ELEMENTS = 32
MAX_SIZES_READ = 4096


class Builder(Calls):
    """Appends nodes to a graph. `b.name(*inputs, **attrs)` emits the core op `name` and gives its result or results.

    Elementwise ops take Python numbers and sizes as operands, and broadcast like NumPy.
    """

    def __init__(self, graph: Graph, checked: bool = True) -> None:
        """`checked` is false for rewrites, whose inputs lowering has checked already."""
        self.graph, self.origin, self._checked = graph, UNKNOWN_ORIGIN, checked
        self.guesser = Guesser(graph)
        self._names = itertools.count()
        self._requirements: set[Any] = set()
        self._depth = self._emitted = 0
        self.foldable = math.inf
        """How many more elements folding may make. Past that, ops on constants are computed in each run."""

    def begin(self, origin: Origin) -> None:
        """What follows comes from one Paddle op."""
        self.origin, self._emitted = origin, 0

    @property
    def is_in_region(self) -> bool:
        return self._depth > 0

    def constant(self, array: Any, dtype: Any = None, name: str = "") -> Value:
        array = np.asarray(array) if dtype is None else np.asarray(array).astype(dtype, copy=False)
        return Value(name, array.dtype, array.shape, constant=array)

    def new_value(self, type_: Type, name: str = "", hints: Sequence[int | None] = ()) -> Value:
        """A value with a new symbol for each size that is None. The runtime binds those when the value is set."""
        value = Value(name, np.dtype(type_.dtype), kind=type_.kind)
        value.shape = tuple(
            dims.symbol(f"n{next(self._names)}", value, hint) if size is None else size
            for size, hint in zip(type_.shape, hints or itertools.repeat(None))
        )
        return value

    def emit(self, op: str, /, *inputs: Value | None, **attrs: Any) -> Any:
        self._emitted += 1
        if self._checked and self._emitted > MAX_NODES_PER_OP:
            raise InputError(f"it would become more than {MAX_NODES_PER_OP:,} ops")
        attrs = {name: _frozen(attr) for name, attr in (OPS[op].defaults | attrs).items()}
        with collecting_requirements() as requirements:
            types = OPS[op].rule(*inputs, **attrs)
        for holds, message, sizes in requirements:
            self.require(holds, message, *sizes)
        single = isinstance(types, Type)
        types = [types] if single else types
        known = types and self._evaluate(op, inputs, attrs, types)
        outputs = known or self.append(Node(op, list(inputs), [self.new_value(each) for each in types], attrs)).outputs
        return outputs[0] if single else outputs

    def append(self, node: Node) -> Node:
        if node.origin is UNKNOWN_ORIGIN:
            node.origin = self.origin
        self.graph.nodes.append(node)
        return node

    @contextmanager
    def region(self, inputs: Sequence[Value] = ()) -> Iterator[Graph]:
        """Emit into a new graph, for the `regions` of an `if` or `while` node. The caller sets its outputs."""
        outer = self.graph, self._requirements
        self.graph, self._requirements = Graph(list(inputs)), set(self._requirements)
        self._depth += 1
        try:
            with self.guesser.scope():
                yield self.graph
        finally:
            self.graph, self._requirements = outer
            self._depth -= 1

    def _evaluate(
        self, op: str, inputs: Sequence[Value | None], attrs: dict[str, Any], types: list[Type]
    ) -> list[Value] | None:
        """The results of an op, if they follow from constants and sizes."""
        operands = [value for value in inputs if value is not None]
        keeps_order = op in ("reshape", "broadcast_to", "cast") or (op == "slice" and attrs["step"] == 1)
        if keeps_order and types[0][:2] == (operands[0].dtype, operands[0].shape):
            return operands
        if any(value.constant is None and value.contents is None for value in operands):
            return None
        if OPS[op].random or not dims.is_static(list(attrs.values())) or any(each.kind != "tensor" for each in types):
            return None
        shapes = [tuple(size for size in each.shape if size is not None) for each in types]
        if any(None in each.shape for each in types) or not dims.is_static(shapes):
            return None
        if any(value.constant is None for value in operands):
            return self._evaluate_sizes(op, operands, attrs, types[0].dtype, shapes[0])
        read = sum(_elements(value.shape) for value in operands)
        if sum(map(_elements, shapes)) > min(read + MAX_FOLDED_GROWTH, self.foldable):
            return None
        with np.errstate(all="ignore"):
            results = OPS[op].kernel(np, *(value and value.constant for value in inputs), **attrs)
        name = operands[0].name if operands else ""
        arrays = [np.asarray(each) for each in (results if isinstance(results, list) else [results])]
        sources: list[Any] = [value.constant for value in operands]
        self.foldable -= sum(a.size for a in arrays if not any(np.may_share_memory(a, each) for each in sources))
        constants = [self.constant(each, name=name) for each in arrays]
        constants[0].levels = levels_after(op, operands, attrs, arrays[0])
        return constants

    def _evaluate_sizes(
        self, op: str, operands: list[Value], attrs: dict[str, Any], dtype: DTypeLike, shape: Shape
    ) -> list[Value] | None:
        if max(map(_elements, (shape, *(value.shape for value in operands)))) > MAX_SYMBOLIC_ELEMENTS:
            return None
        elements = symbolic.evaluate(op, operands, attrs, np.dtype(dtype))
        return None if elements is None else [self.tensor_of(elements, dtype, shape)]

    def tensor_of(self, sizes: Sequence[Size], dtype: Any, shape: Shape | None = None) -> Value:
        """A tensor that holds `sizes`; a vector unless `shape` says otherwise."""
        shape = (len(sizes),) if shape is None else shape
        value = self.emit("from_sizes", elements=tuple(sizes), shape=shape, dtype=np.dtype(dtype))
        if value.constant is None:
            value.contents = np.array(sizes, object).reshape(shape)
        return value

    def sizes_of(self, x: Value) -> list[Size]:
        """The elements of a small tensor as sizes. If they depend on data, what follows is planned once it is known."""
        if x.constant is not None:
            return list(x.constant.ravel().tolist())
        if x.contents is not None:
            return list(x.contents.ravel().tolist())
        shape = tuple(size if isinstance(size, int) else self.pin(size) for size in x.shape)
        if math.prod(shape) > MAX_SIZES_READ:
            raise InputError(f"it takes its sizes from a tensor of {math.prod(shape):,} elements")
        result = self.emit("read_sizes", self.reshape(x, shape=shape))
        symbols: list[Size] = [dims.symbol(f"n{next(self._names)}", result) for _ in range(math.prod(shape))]
        result.contents = np.array(symbols, object).reshape(shape)
        return symbols

    def pin(self, size: Dim) -> int:
        """A number for a size that decides the form of the graph, such as the length of a shape."""
        number = dims.declared(size)
        if number is None or number > MAX_SYMBOLIC_ELEMENTS:
            raise InputError("it needs a size that neither the model nor the shapes of its inputs fix")
        self.require(equal(size, number), "it needs a size of {} where the input has {}", number, size)
        return number

    def require(self, holds: Size, message: str, *sizes: Any) -> None:
        """Refuse sizes for which `holds` is false; `message` is a format string."""
        if isinstance(holds, Dim):
            self._check(holds, message, sizes)
        elif not holds:
            raise InputError(message.format(*sizes))

    def fail(self, message: str) -> None:
        """Refuse every run that gets here, but not the model. It waits for the guards, since it may rest on them."""
        guards = [node.attrs["holds"] for node in self.graph.nodes if is_guard(node)]
        holds = dims.apply(never, *guards)
        self._append_check(holds, "{}", (message,))

    def guess(self, holds: Size) -> bool:
        """Whether to build on `holds`, which is likely. What is built otherwise must serve any sizes."""
        if not isinstance(holds, Dim):
            return bool(holds)
        if holds in self._requirements:
            return True
        answer, question = self.guesser.answer(holds, str(self.origin), likely=True, by_every_example=True)
        if answer:
            self._check(holds, is_guard=True, question=question)
        return answer

    def decide(self, holds: Size, likely: bool) -> bool:
        """The value of `holds`, where no one graph serves both. A run that finds the other gets another variant."""
        if not isinstance(holds, Dim):
            return bool(holds)
        if holds in self._requirements or (opposite := equal(holds, False)) in self._requirements:
            return holds in self._requirements
        answer, question = self.guesser.answer(holds, str(self.origin), likely, by_every_example=False)
        self._check(holds if answer else opposite, is_guard=True, question=question)
        return answer

    def _check(self, holds: Size, message: str = "", sizes: tuple[Any, ...] = (), **attrs: Any) -> None:
        if self._checked and holds not in self._requirements:
            self._requirements.add(holds)
            self._append_check(holds, message, sizes, **attrs)

    def _append_check(self, holds: Size, message: str, sizes: tuple[Any, ...], **attrs: Any) -> None:
        attrs |= {"holds": holds, "message": message, "sizes": sizes}
        self.append(Node("check", attrs=OPS["check"].defaults | attrs))

    def broadcast(self, *values: Value, keep: int = 0) -> list[Value]:
        """`values` with one rank, and with sizes that are equal or a literal 1, but for the last `keep` axes."""
        rank = max(value.rank for value in values)
        values = tuple(
            self.reshape(v, shape=(1,) * (rank - v.rank) + v.shape) if 0 < v.rank < rank else v for v in values
        )
        given = tuple(value.shape for value in values if value.rank)
        if not self._checked or len(set(given)) < 2:
            return list(values)
        columns = [self._meet(sizes, given) for sizes in list(zip(*given))[: rank - keep]]
        shapes = iter(zip(*columns)) if columns else itertools.repeat(())
        return [self._conform(value, next(shapes)) if value.rank else value for value in values]

    def _meet(self, sizes: Shape, shapes: tuple[Shape, ...]) -> Shape:
        """What each size on one axis should become. Guessing spares the kernels a broadcast decided at run time."""
        distinct = sorted(dict.fromkeys(size for size in sizes if size != 1), key=lambda size: isinstance(size, Dim))
        if len(distinct) < 2:
            return sizes
        likely_ones = [size for size in distinct if dims.declared(size) == 1]
        if len(likely_ones) < len(distinct):
            ones = [size for size in likely_ones if self.guess(equal(size, 1))]
            sizes = tuple(1 if size in ones else size for size in sizes)
            distinct = [size for size in distinct if size not in ones]
        full, all_equal = distinct[0], True
        for size in distinct[1:]:
            self.require(dims.apply(broadcast_together, full, size), "shapes {} do not broadcast", shapes)
            if not self.guess(equal(full, size)):
                full, all_equal = (
                    full if isinstance(full, int) else dims.apply(broadcast_size, full, size),
                    False,
                )
        return sizes if all_equal else tuple(1 if size == 1 else full for size in sizes)

    def _conform(self, value: Value, leading: Shape) -> Value:
        shape = (*leading, *value.shape[len(leading) :])
        if shape == value.shape:
            return value
        value = self.reshape(value, shape=tuple(1 if new == 1 else old for old, new in zip(value.shape, shape)))
        return self.broadcast_to(value, shape=shape) if value.shape != shape else value

    def emit_elementwise(self, op: str, /, *operands: Any, **attrs: Any) -> Value:
        typed = [each for each in operands[op == "where" :] if isinstance(each, Value)]
        values = [each if isinstance(each, Value) else self.scalar(each, typed[0].dtype) for each in operands]
        return self.emit(op, *self.broadcast(*values), **attrs)

    def scalar(self, number: Any, dtype: Any) -> Value:
        """A rank-0 tensor of `dtype` from a number, a size or a one-element tensor."""
        if isinstance(number, Value):
            return self.cast(self.reshape(number, shape=()), dtype=np.dtype(dtype))
        if isinstance(number, Dim):
            return self.tensor_of([number], dtype, ())
        with np.errstate(all="ignore"):
            return self.constant(number, dtype)

    def full(self, shape: Sequence[Size], fill: Any, dtype: Any) -> Value:
        return self.broadcast_to(self.scalar(fill, dtype), shape=shape)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        """`transpose`, merged with the one that made `x` and left out if it moves nothing."""
        if x.producer and x.producer.op == "transpose" and sorted(order) == list(range(x.rank)):
            order, x = [x.producer.attrs["order"][axis] for axis in order], x.producer.operands[0]
        return x if list(order) == list(range(x.rank)) else self.transpose(x, order=order)

    def channels_last(self, x: Value) -> Value:
        return self.permute(x, (0, *range(2, x.rank), 1))

    def channels_first(self, x: Value) -> Value:
        return self.permute(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def _elements(shape: Shape) -> int:
    return math.prod(dims.all_known(shape))


def _frozen(attr: Any) -> Any:
    return tuple(map(_frozen, attr)) if type(attr) in (list, tuple) else attr
