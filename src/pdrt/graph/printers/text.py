"""The graph as plain text, one op a line."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from pdrt.graph.ir import Graph, Node, Value
from pdrt.graph.printers.view import GraphView, printable, region_titles, shown_nodes

_INDENT = "  "


class TextPrinter:
    """Each value is declared once, as `name: type on device`."""

    def print(self, view: GraphView, stream: TextIO) -> None:
        graph = view.graph
        lines = [f"graph {printable(view.title)}".rstrip()]
        lines += [f"{_INDENT}input {_declared(view, [value])}" for value in graph.inputs]
        constants = (value for value in view.names if value.constant is not None)
        lines += [f"{_INDENT}weight {_declared(view, [value])}" for value in constants]
        lines += _body(view, graph, _INDENT)
        for value, name in view.named_outputs():
            alias = f" as {printable(name)}" if name != view.names[value] else ""
            lines.append(f"{_INDENT}output {_name(view, value)}{alias}")
        stream.write("\n".join(lines) + "\n")


def _body(view: GraphView, graph: Graph, indent: str) -> Iterator[str]:
    for node in shown_nodes(graph):
        yield indent + _statement(view, node)
        for title, region in zip(region_titles(node), node.regions):
            yield f"{indent}{_INDENT}{title}({_declared(view, region.inputs)}):"
            yield from _body(view, region, indent + 2 * _INDENT)
            if region.outputs and not (region.nodes and region.nodes[-1].op == "cf.yield"):
                yield f"{indent}{2 * _INDENT}yield {', '.join(_name(view, value) for value in region.outputs)}"


def _statement(view: GraphView, node: Node) -> str:
    slots = [f"{printable(slot)}=" for slot in node.input_slots] or [""] * len(node.inputs)
    operands = ", ".join(slot + _name(view, value) for slot, value in zip(slots, node.inputs))
    attrs = ", ".join(f"{printable(name)}={text}" for name, text in view.attributes(node).items())
    results = f"{_declared(view, node.outputs)} = " if node.outputs else ""
    return f"{results}{printable(node.op)}({operands})" + (f" {{{attrs}}}" if attrs else "")


def _name(view: GraphView, value: Value | None) -> str:
    return "none" if value is None else printable(view.names[value])


def _declared(view: GraphView, values: Sequence[Value]) -> str:
    return ", ".join(f"{_name(view, value)}: {view.type_of(value)} on {view.device_of(value)}" for value in values)
