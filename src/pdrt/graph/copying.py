"""Copy a graph, so that passes can change it and leave the original alone."""

from dataclasses import replace

from pdrt.graph.ir import Graph, Node, Value


class Copier:
    """Each value is copied once, however often it is met. Copies share their constants' arrays."""

    def __init__(self) -> None:
        self._copies: dict[Value, Value] = {}

    def value(self, value: Value) -> Value:
        if value not in self._copies:
            self._copies[value] = replace(value)
        return self._copies[value]

    def graph(self, graph: Graph) -> Graph:
        nodes = [self._node(node) for node in graph.nodes]
        return Graph(list(map(self.value, graph.inputs)), nodes, list(map(self.value, graph.outputs)))

    def _node(self, node: Node) -> Node:
        return replace(
            node,
            inputs=[value and self.value(value) for value in node.inputs],
            outputs=list(map(self.value, node.outputs)),
            attrs=dict(node.attrs),
            regions=list(map(self.graph, node.regions)),
            input_slots=list(node.input_slots),
            output_slots=list(node.output_slots),
        )
