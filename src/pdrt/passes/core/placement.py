"""Decides what stays on the host when the backend has a device, and makes each copy a node."""

import math

from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import is_static, known
from pdrt.ops import OPS

_HOST_ELEMENTS = 32


def place(graph: Graph, tensors: int) -> bool:
    """The first `tensors` inputs arrive on the device; the rest are LoD offsets. Outputs stay where they are made."""
    for offsets in graph.inputs[tensors:]:
        offsets.on_host = True
    _Placer(graph, {}).place_nodes()
    return True


def _is_bookkeeping(value: Value) -> bool:
    """Counters, conditions and sizes: the host reads these, and a launch would cost more than the arithmetic."""
    small = value.kind == "tensor" and is_static(value.shape) and known(math.prod(value.shape)) <= _HOST_ELEMENTS
    return small and value.dtype.kind != "f"


class _Placer:
    def __init__(self, graph: Graph, copies: dict[Value, Value]) -> None:
        self._graph, self._copies = graph, dict(copies)

    def place_nodes(self) -> None:
        nodes, self._graph.nodes = self._graph.nodes, []
        for node in nodes:
            if node.regions:
                self._place_control(node)
            else:
                fed_by_host = all(value.on_host or value.constant is not None for value in node.operands)
                node.on_host = OPS[node.op].host or (fed_by_host and all(map(_is_bookkeeping, node.outputs)))
                node.inputs = [value and self._moved(value, node.on_host) for value in node.inputs]
                for value in node.outputs:
                    value.on_host = node.on_host
            self._graph.nodes.append(node)

    def _place_control(self, node: Node) -> None:
        """The condition is on the host. Each carried value keeps one place through every trip and branch."""
        node.on_host = True
        for value in node.outputs:
            value.on_host = _is_bookkeeping(value)
        places = [True] * (node.op == "while") + [value.on_host for value in node.outputs]
        node.inputs = [self._moved(value, place) for value, place in zip(node.operands, [True, *places[1:]])]
        for region in node.regions:
            for value, result in zip(region.inputs, node.outputs):
                value.on_host = result.on_host
            inner = _Placer(region, self._copies)
            inner.place_nodes()
            region.outputs = [inner._moved(value, place) for value, place in zip(region.outputs, places)]

    def _moved(self, value: Value, on_host: bool) -> Value:
        if value.on_host == on_host:
            return value
        if value not in self._copies:
            copy = Value(value.name, value.dtype, value.shape, value.kind, value.constant, on_host=on_host)
            if value.constant is None:
                self._graph.nodes.append(Node("to_host" if on_host else "to_device", [value], [copy]))
            self._copies[value] = copy
        return self._copies[value]
