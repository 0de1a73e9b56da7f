"""Turns a fused graph into the records that the runtime links."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdrt import plugins
from pdrt.compiled import records
from pdrt.compiler.schedule import Group, schedule
from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import Size, Symbol, bare_symbols, is_static, symbols_in
from pdrt.graph.size_program import size_program
from pdrt.ops import OPS
from pdrt.ops.layers import LAYERS, Layer


def assemble(graph: Graph, backend: plugins.Backend, timed: bool = False) -> records.Executable:
    """With `timed`, each step also tells a profile what its nodes do."""
    assembler = _Assembler(backend, timed)
    body = assembler.block(graph)
    constants = tuple(
        records.Constant(slot, np.asarray(value.constant, order="C"), value.on_host)
        for value, slot in assembler.slots.items()
        if isinstance(value, Value) and value.constant is not None
    )
    segments = tuple(backend.save_segments(assembler.segments))
    outputs_on_host = tuple(value.on_host or backend.on_host for value in graph.outputs)
    return records.Executable(body, len(assembler.slots), constants, segments, outputs_on_host)


class _Assembler:
    def __init__(self, backend: plugins.Backend, timed: bool) -> None:
        self._backend, self._timed = backend, timed
        self.slots: dict[Value | Symbol | None, int] = {}
        self.segments: list[plugins.CompiledSegment] = []
        self._overrides: dict[Node, Callable[..., Any] | None] = {}

    def block(self, graph: Graph) -> records.Block:
        orders = schedule(graph, self._accepts)
        groups = [group for order in orders for group in order.groups]
        last_reader = {value: group for group in groups for value in group.reads}
        escaping = {*last_reader, *graph.outputs}
        released: dict[Group, list[Value]] = {group: [] for group in groups}
        for value in (value for node in graph.nodes for value in node.outputs):
            if value in last_reader and value not in graph.outputs:
                released[last_reader[value]].append(value)
        stages = [
            self._stage(order.checks, [self._step(group, escaping, released[group]) for group in order.groups])
            for order in orders
        ]
        return records.Block(self._targets(graph.inputs), tuple(stages), self._slots(graph.outputs))

    def _slot(self, key: Value | Symbol | None) -> int:
        return self.slots.setdefault(key, len(self.slots))

    def _slots(self, keys: Sequence[Value | Symbol | None]) -> tuple[int, ...]:
        return tuple(map(self._slot, keys))

    def _targets(self, values: Sequence[Value]) -> records.Targets:
        def bindings(value: Value, sizes: Any) -> list[tuple[int, int, int]]:
            return [(self._slot(symbol), self._slot(value), at) for symbol, at in bare_symbols(sizes, value).items()]

        sizes = [each for value in values if value.kind == "tensor" for each in bindings(value, value.shape)]
        elements = [each for v in values if v.contents is not None for each in bindings(v, v.contents.flat)]
        return records.Targets(self._slots(values), tuple(sizes), tuple(elements))

    def _stage(self, nodes: Sequence[Node], sized_steps: Sequence[tuple[records.Step, Any]]) -> records.Stage:
        conditions = [(node.attrs["holds"], node.attrs["sizes"]) for node in nodes]
        sizes = [each for _, each in sized_steps]
        symbols = list(symbols_in([conditions, sizes]))
        checks = tuple(
            records.Check(str(n.origin), n.attrs["message"], n.attrs["is_guard"], n.attrs["question"]) for n in nodes
        )
        steps = tuple(step for step, _ in sized_steps)
        return records.Stage(
            self._slots(symbols), checks, size_program(conditions, symbols), steps, size_program(sizes, symbols)
        )

    def _step(self, group: Group, escaping: set[Value], released: list[Value]) -> tuple[records.Step, Any]:
        """And the sizes that it is planned from."""
        first = group.nodes[0]
        inputs: Sequence[Value | None] = first.inputs
        outputs = first.outputs
        work: records.Kernel | records.Segment | records.Control
        if group.compiled:
            inputs = variables = [value for value in group.reads if value.constant is None]
            outputs = [value for node in group.nodes for value in node.outputs if value in escaping]
            work, sizes = self._segment(plugins.Segment(group.nodes, variables, outputs))
        elif first.regions:
            work, sizes = records.Control(first.op, tuple(map(self.block, first.regions))), ()
        else:
            work, sizes = self._kernel(first)
        step = records.Step(
            work, str(first.origin) or first.op, self._slots(inputs), self._targets(outputs), self._slots(released)
        )
        if self._timed and not first.regions:
            timed = tuple((node.op, str(node.origin)) for node in group.nodes)
            step, sizes = step._replace(timed=timed), (sizes, tuple(map(_workload, group.nodes)))
        if group.compiled or (isinstance(work, records.Kernel) and work.override):
            return _checked(step, sizes, group.nodes, outputs)
        return step, sizes

    def _segment(self, segment: plugins.Segment) -> tuple[records.Segment, Any]:
        assert self._backend.compiler is not None
        self.segments.append(code := self._backend.compiler.compile(segment))
        makers = {value.shape: str(node.origin) for node in reversed(segment.nodes) for value in node.outputs}
        return records.Segment(len(self.segments) - 1, tuple(makers.values())), (code.sizes, tuple(makers))

    def _kernel(self, node: Node) -> tuple[records.Kernel, Any]:
        attrs = OPS[node.op].without_defaults(node.attrs) if node.op in OPS else node.attrs
        fixed = {name: attr for name, attr in attrs.items() if is_static(attr)}
        varying = tuple(name for name in attrs if name not in fixed)
        gives_tensor = len(node.outputs) == 1 and node.outputs[0].kind == "tensor"
        kernel = records.Kernel(node.op, fixed, varying, node.on_host, gives_tensor, self._override(node))
        return kernel, tuple(node.attrs[name] for name in varying)

    def _override(self, node: Node) -> Callable[..., Any] | None:
        if node.on_host or node.op not in OPS:
            return None
        if node not in self._overrides:
            default = self._backend.default_kernel(node.op)
            kernel = self._backend.kernel(node, default)
            self._overrides[node] = None if kernel is default else kernel
        return self._overrides[node]

    def _accepts(self, node: Node) -> bool:
        compiler = self._backend.compiler
        if compiler is None or node.op not in OPS or node.on_host or not compiler.accepts(node):
            return False
        return not (self._backend.kernel_overrides_compiler and self._override(node))


def _checked(
    step: records.Step, sizes: Any, nodes: Sequence[Node], outputs: Sequence[Value]
) -> tuple[records.Step, Any]:
    """`step` and its sizes, with what its results must be."""
    makers = {value: node for node in nodes for value in node.outputs}

    def known(size: Size) -> Size | None:
        return None if any(symbol.source in makers for symbol in symbols_in(size)) else size

    results = tuple(
        records.Result(makers[value].op, str(makers[value].origin), value.dtype if value.kind == "tensor" else None)
        for value in outputs
    )
    shapes = tuple(tuple(map(known, value.shape)) if value.kind == "tensor" else () for value in outputs)
    return (step._replace(checked=results), (sizes, shapes)) if results else (step, sizes)


def _workload(node: Node) -> tuple[Size, Size, tuple[Size, ...]]:
    """A node's arithmetic, bytes and result shape, as far as they are known before it runs."""
    tensors = [value for value in (*node.operands, *node.outputs) if value.kind == "tensor"]
    known = [value for value in tensors if all(each.source not in node.outputs for each in symbols_in(value.shape))]
    shape = node.outputs[0].shape if node.outputs and node.outputs[0] in known else ()
    return 2 * _products(node), sum(math.prod(value.shape) * value.dtype.itemsize for value in known), shape


def _products(node: Node) -> Size:
    if node.op in ("lstm", "gru") and (weight := node.inputs[2]):
        return math.prod(node.operands[0].shape[:-1]) * math.prod(weight.shape)
    return Layer(node).products if node.op in LAYERS else 0
