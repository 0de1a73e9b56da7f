"""What printers show of a graph: a unique name, a type and a device for each value."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Protocol, TextIO

import numpy as np

from pdrt.errors import StateError
from pdrt.graph.dims import Dim, Shape, Size
from pdrt.graph.ir import Graph, Node, Value
from pdrt.graph.printers.activations import fused_steps

HOST = "cpu"
_LONGEST_FORMULA = 14
_LONGEST_LIST = 12
_LONGEST_TEXT = 200


@dataclass(eq=False)
class GraphView:
    """A graph as it stands. Make a new view after changing the graph."""

    graph: Graph
    title: str = ""
    device: str = HOST
    """Where values live unless they are marked `on_host`."""
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    facts: Mapping[Value, Value] = field(default_factory=dict)
    """For a value whose type and place have been inferred, a value that has them."""
    resolve: Callable[[Size], Size] | None = None
    """Turns a symbolic size into a number, where the sizes of the inputs are known."""

    @cached_property
    def names(self) -> dict[Value, str]:
        """Unnamed values are numbered. The second value of a name, such as a copy on another device, is `name~2`."""
        graph = self.graph
        values = list(graph.inputs)
        for node in graph.walk():
            values += [*node.operands, *node.outputs, *(value for region in node.regions for value in region.inputs)]
        names, seen = {}, Counter[str]()
        for number, value in enumerate(dict.fromkeys([*values, *graph.outputs])):
            name = value.name or f"v{number}"
            seen[name] += 1
            names[value] = name if seen[name] == 1 else f"{name}~{seen[name]}"
        return names

    @cached_property
    def results(self) -> set[Value]:
        """Of the graph and of its regions."""
        return {*self.graph.outputs, *(v for node in self.graph.walk() for each in node.regions for v in each.outputs)}

    @cached_property
    def used(self) -> set[Value]:
        """The values that something reads. Many ops have further results that only training needs."""
        return self.results | {value for node in self.graph.walk() for value in node.operands}

    def device_of(self, variable: str | Value) -> str:
        """The device that holds a value, an input or output, or a version of a variable such as `x` or `x@1`."""
        value = self._find(variable) if isinstance(variable, str) else variable
        return HOST if self.facts.get(value, value).on_host else self.device

    def type_of(self, value: Value) -> str:
        """For example `float32[1, 3, ?, ?]`."""
        if value.kind == "other":
            return "opaque"
        if value.kind == "tuple":
            return "tuple"
        known = self.facts.get(value, value)
        tensor = f"{known.dtype}[{', '.join(self._sizes(known.shape))}]"
        return f"array of {tensor}" if value.kind == "array" else tensor

    def attributes(self, node: Node) -> dict[str, str]:
        shown = {name: value for name, value in node.attrs.items() if name != "epilogue" or value}
        if steps := fused_steps(node):
            shown |= {name: steps.names for name in ("expression", "epilogue") if name in shown}
        return {name: self.brief(value) for name, value in shown.items()}

    def brief(self, item: Any) -> str:
        """An attribute or a small constant, short enough for one line."""
        if isinstance(item, np.ndarray | np.generic):
            return self.brief(item.tolist()) if item.size <= _LONGEST_LIST else f"{item.dtype}{list(item.shape)}"
        if isinstance(item, list | tuple):
            more = [f"... {len(item)} in all"] * (len(item) > _LONGEST_LIST)
            return f"[{', '.join([*map(self.brief, item[:_LONGEST_LIST]), *more])}]"
        if isinstance(item, Dim):
            return self._formula(item)
        return f"{item:.6g}" if isinstance(item, float) else printable(str(item)) or '""'

    def _sizes(self, shape: Shape) -> list[str]:
        return [self._formula(size) if isinstance(size, Dim) else "?" if size < 0 else str(size) for size in shape]

    def _formula(self, size: Dim) -> str:
        resolved = self.resolve(size) if self.resolve else size
        if not isinstance(resolved, Dim):
            return str(resolved)
        # Calls nest and share their arguments, so the text of a deep one could be endless.
        is_shallow = not self.resolve and _depth_is_under(resolved, 3)
        return str(resolved) if is_shallow and len(str(resolved)) <= _LONGEST_FORMULA else "?"

    def named_outputs(self) -> list[tuple[Value, str]]:
        """Each output, with the model's name for it or else its own."""
        names = chain(self.output_names, repeat(""))
        return [(value, name or self.names[value]) for value, name in zip(self.graph.outputs, names)]

    def _find(self, name: str) -> Value:
        by_name = {printed: value for value, printed in self.names.items()}
        by_name |= zip(self.input_names, self.graph.inputs)
        by_name = dict(zip(self.output_names, self.graph.outputs)) | by_name
        if name not in by_name:
            raise StateError(f"The graph has no variable {name!r}. A pass may have fused it away; print the graph.")
        return by_name[name]


class Printer(Protocol):
    def print(self, view: GraphView, stream: TextIO) -> None: ...


def printable(text: str) -> str:
    """Text from a model, with line breaks and control characters spelt out, and of a bounded length."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT - 40]}...{text[-37:]}"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shown_nodes(graph: Graph) -> list[Node]:
    """All but the core graph's checks of sizes, which are many and compute nothing."""
    return [node for node in graph.nodes if node.op != "check" or node.source is not None]


def region_titles(node: Node) -> list[str]:
    return ["then", "else"] if len(node.regions) == 2 else ["body"] * len(node.regions)


def _depth_is_under(item: Any, depth: int) -> bool:
    if isinstance(item, tuple):
        return all(_depth_is_under(part, depth) for part in item)
    if not isinstance(item, Dim):
        return True
    arguments = (getattr(atom, "arguments", ()) for term in item.terms for atom in term)
    return depth > 0 and all(_depth_is_under(each, depth - 1) for each in arguments)
