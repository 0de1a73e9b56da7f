"""The graph in Graphviz's DOT language: a box for each op, with its weights and results inside it."""

import html
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from pdrt.graph.ir import Graph, Node, Value
from pdrt.graph.printers.activations import fused_steps
from pdrt.graph.printers.repeats import Repeat, collapse
from pdrt.graph.printers.view import HOST, GraphView, printable, region_titles, shown_nodes

_HEAVY, _PLAIN, _PORT, _CONTROL, _ON_HOST, _COPY = "#cfe2f8", "#f4f5f7", "#d3efd7", "#e6dcf5", "#fdeec2", "#f9cfc9"
_FAINT, _REPEAT, _REPEAT_LINE = "#5f6670", "#d5f0ee", "#4f9c96"
_MOST_ROWS = 8
_LONGEST_ROW = 56
_SHORT_NAME = 10
_SMALL_CONSTANT = 6
_HEAVY_OPS = {
    *("conv", "conv_transpose", "low_precision_conv", "low_precision_matmul", "attention", "simple_rnn"),
    *("conv2d", "conv3d", "depthwise_conv2d", "conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose"),
    *("fc", "matmul", "matmul_v2", "matmul_with_flatten", "lstm", "gru", "rnn"),
}
_COPY_OPS = ("to_host", "to_device")
_LITERAL_ATTRS = {"pd_op.full": "value", "pd_op.full_int_array": "value", "from_sizes": "elements"}
"""Ops that only spell out a few numbers, which are shown in the ops that read them."""
_DEFINING_ATTRS = ("kind", "pooling_type", "activation_type", "expression", "epilogue")
_SHOWN_ATTRS = ("strides", "groups", "perm", "order", *_DEFINING_ATTRS)
_USUAL = ("1", "[1]", "[1, 1]", "[1, 1, 1]", "[]", '""', "None")


@dataclass
class GraphvizPrinter:
    """Loops and branches are clusters, and an op's tooltip lists its attributes. Layout is left to Graphviz."""

    collapse: bool = False
    """Whether to draw only the first of each run of like blocks."""

    def print(self, view: GraphView, stream: TextIO) -> None:
        stream.write("\n".join(_Drawing(view, self.collapse).lines()) + "\n")


def _escaped(text: str) -> str:
    """Graphviz reads entities and backslash codes in labels."""
    return html.escape(printable(text).replace("\\", "\\\\"))


def _tip(text: str) -> str:
    """Tooltips are unescaped more than once, so a backslash can only be shown by its look-alike."""
    return html.escape(printable(text).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}"))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_ROW else f"{text[: _LONGEST_ROW - 23]}...{text[-20:]}"


def _row(text: str, size: int = 10, color: str = "black", bold: bool = False) -> str:
    content = _escaped(_shortened(text)) or " "
    return (
        f'<TR><TD><FONT POINT-SIZE="{size}" COLOR="{color}">{f"<B>{content}</B>" if bold else content}</FONT></TD></TR>'
    )


def _at_most(texts: list[str]) -> list[str]:
    return texts if len(texts) <= _MOST_ROWS else [*texts[: _MOST_ROWS - 1], f"and {len(texts) - _MOST_ROWS + 1} more"]


class _Drawing:
    def __init__(self, view: GraphView, collapses: bool) -> None:
        self.view, self.collapses = view, collapses
        self.numbers = itertools.count()
        self.source: dict[Value, str] = {}
        """The box from which each value's edges start."""
        self.ends: dict[Node, tuple[str, str]] = {}
        """The first and the last box of each node that is drawn."""
        self.edges: dict[tuple[str, str], str] = {}
        self.literals = {node.outputs[0]: node for node in view.graph.walk() if self._is_literal(node)}

    def lines(self) -> Iterator[str]:
        view, graph = self.view, self.view.graph
        yield "digraph G {"
        yield f'graph [label="{_escaped(view.title)}", labelloc=t, tooltip=" ", fontname="Helvetica", fontsize=11];'
        yield "graph [ranksep=0.25, nodesep=0.25, pad=0.15];"
        yield 'node [shape=box, style="rounded,filled", color="#9aa3ad", fontname="Helvetica", margin="0.1,0.04"];'
        yield f'edge [color="{_FAINT}", arrowsize=0.6, fontname="Helvetica", fontsize=9];'
        for value in graph.inputs:
            if value.producer is None:
                self.source[value] = box = self._new_box()
                yield self._box(box, "input", [], [value], _PORT)
        yield from self._graph(graph)
        for value, name in view.named_outputs():
            box = self._new_box()
            yield self._box(box, "output", [name, *self._folded([""], [value])], [], _PORT)
            self._connect(value, box)
        yield from (f"{tail} -> {head} [{style}];" for (tail, head), style in self.edges.items())
        yield "}"

    def _is_literal(self, node: Node) -> bool:
        if _LITERAL_ATTRS.get(node.op) not in node.attrs or node.operands or len(node.outputs) != 1:
            return False
        (value,) = node.outputs
        is_small = node.op != "pd_op.full" or value.shape in ((), (1,))
        return is_small and value in self.view.used and value not in self.view.results

    def _new_box(self) -> str:
        return f"n{next(self.numbers)}"

    def _graph(self, graph: Graph) -> Iterator[str]:
        nodes = [node for node in shown_nodes(graph) if not (node.outputs and node.outputs[0] in self.literals)]
        return self._nodes(collapse(nodes, self._kind) if self.collapses else nodes, graph.readers())

    def _kind(self, node: Node) -> tuple[object, ...]:
        """Sizes, weights and strides may differ between like ops, but not what they compute or where."""
        attrs = self.view.attributes(node)
        is_grouped = attrs.get("groups", "1") != "1"
        return node.op, self._fill(node), is_grouped, *(attrs.get(name, "") for name in _DEFINING_ATTRS)

    def _repeat(self, repeat: Repeat, readers: dict[Value, list[Node]]) -> Iterator[str]:
        """The first block, and one box for the others."""
        box, hidden = self._new_box(), set(repeat.rest)
        yield f'subgraph cluster_{box} {{ label=""; style="rounded,dashed"; color="{_REPEAT_LINE}";'
        yield from self._nodes(repeat.first, readers)
        for value in (value for node in repeat.rest for value in node.operands):
            self._connect(value, box)
        made = [value for node in repeat.rest for value in node.outputs]
        leaving = [v for v in made if v in self.view.results or not hidden.issuperset(readers.get(v, ()))]
        title = "1 more such block" if repeat.blocks == 2 else f"{repeat.blocks - 1} more such blocks"
        counts = [f"{count} {op}" for op, count in Counter(node.op for node in repeat.rest).most_common()]
        yield self._box(box, title, [f"{len(hidden)} ops"], leaving, _REPEAT, counts)
        yield "}"
        self.source |= dict.fromkeys(made, box)
        self.ends |= dict.fromkeys(repeat.rest, (box, box))

    def _nodes(self, nodes: Sequence[Node | Repeat], readers: dict[Value, list[Node]]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Repeat):
                yield from self._repeat(node, readers)
            elif node.regions:
                yield from self._cluster(node)
            else:
                box = self._new_box()
                self.ends[node] = box, box
                yield self._op_box(box, node, self._shown_results(node), self._fill(node))
                for value in node.operands:
                    self._connect(value, box)
                self.source |= dict.fromkeys(node.outputs, box)

    def _cluster(self, node: Node) -> Iterator[str]:
        """The op at the top, its regions below, and its results at the bottom."""
        head, foot = self.ends[node] = self._new_box(), self._new_box()
        yield f'subgraph cluster_{head} {{ label=""; style="rounded,filled"; color="#a48fcb"; fillcolor="#faf8fe";'
        # A ProgramDesc op lists all that its body reads; those edges go straight to the readers.
        read_inside = {value.variable or value for each in node.regions for value in each.captures()}
        own = [
            value if value and (slot in ("", "Cond", "Condition") or value.variable not in read_inside) else None
            for slot, value in zip(node.input_slots or itertools.repeat(""), node.inputs)
        ]
        yield self._op_box(head, node, [], _CONTROL, own)
        for value in filter(None, own):
            self._connect(value, head)
        for title, region in zip(region_titles(node), node.regions):
            yield from self._region(title, region, node, head, foot)
        yield self._box(foot, f"end {node.op}", [], self._shown_results(node), _CONTROL)
        self.source |= dict.fromkeys(node.outputs, foot)
        yield "}"

    def _region(self, title: str, region: Graph, owner: Node, head: str, foot: str) -> Iterator[str]:
        entry = self._new_box()
        yield f'subgraph cluster_{entry} {{ style="rounded,dashed";'
        yield self._box(entry, title, [], region.inputs, "white")
        self.edges[head, entry] = "style=dashed"
        self.source |= dict.fromkeys(region.inputs, entry)
        yield from self._graph(region)
        yield "}"
        drawn = [node for node in region.nodes if node in self.ends]
        inner = {*region.inputs, *(value for node in drawn for value in node.outputs)}
        # Unseen edges keep the whole region between the top and the bottom of its op.
        for node in drawn:
            if inner.isdisjoint(node.operands):
                self.edges[entry, self.ends[node][0]] = "style=dashed" if node is drawn[0] else "style=invis"
        if drawn and drawn[-1].op == "cf.yield":
            self.edges[self.ends[drawn[-1]][1], foot] = ""
            return
        last_written = {value.variable: value for node in drawn for value in node.outputs if value.variable}
        for value in filter(None, [*region.outputs, *(last_written.get(each.variable) for each in owner.outputs)]):
            self._connect(value, foot)
        self.edges.setdefault((self.ends[drawn[-1]][1] if drawn else entry, foot), "style=invis")

    def _connect(self, value: Value, box: str) -> None:
        if value not in self.source:
            return
        siblings = value.producer.outputs if value.producer else []
        is_one_of_many = sum(sibling in self.view.used for sibling in siblings[: _MOST_ROWS + 1]) > 1
        name = _shortened(self.view.names[value])
        label = f'label=" {_escaped(name)}", ' if is_one_of_many else ""
        self.edges.setdefault((self.source[value], box), f'{label}tooltip="{_tip(name)}"')

    def _shown_results(self, node: Node) -> list[Value]:
        used = [value for value in node.outputs if value in self.view.used]
        return used or [value for value in node.outputs if value.kind != "other"][:1]

    def _fill(self, node: Node) -> str:
        if node.op in _COPY_OPS:
            return _COPY
        results = self._shown_results(node)
        if self.view.device != HOST and results and all(self.view.device_of(value) == HOST for value in results):
            return _ON_HOST
        is_heavy = node.paddle_op in _HEAVY_OPS
        is_heavy |= node.op == "mul" and bool(node.input_slots)  # Paddle's is a matrix product; the core op is not.
        return _HEAVY if is_heavy else _PLAIN

    def _op_box(
        self, box: str, node: Node, results: list[Value], fill: str, inputs: Sequence[Value | None] | None = None
    ) -> str:
        view, attrs = self.view, self.view.attributes(node)
        notes = [f"{name} {attrs[name]}" for name in _SHOWN_ATTRS if attrs.get(name, "1") not in _USUAL]
        if steps := fused_steps(node):
            inputs = [None if at in steps.implied else value for at, value in enumerate(node.inputs)]
        notes += self._folded(node.input_slots, node.inputs if inputs is None else inputs)
        tooltip = [node.op, *([f"from {node.origin}"] if node.origin.op else [])]
        tooltip += [f"{name} = {text}" for name, text in attrs.items()]
        tooltip += [f"weight {view.names[value]}" for value in node.operands if value.constant is not None]
        return self._box(box, node.op, notes, results, fill, tooltip)

    def _folded(self, slots: Sequence[str], inputs: Sequence[Value | None]) -> list[str]:
        """Lines for the weights and literals among `inputs`. Weights of one type share a line, as do numbers."""
        view, numbers = self.view, []
        weights: dict[str, list[str]] = {}
        for slot, value in zip(slots or itertools.repeat(""), inputs):
            if value in self.literals:
                literal = self.literals[value]
                numbers.append(view.brief(literal.attrs[_LITERAL_ATTRS[literal.op]]))
            elif value is None or value.constant is None:
                continue
            elif value.constant.size <= (1 if value.dtype.kind == "f" else _SMALL_CONSTANT):
                numbers.append(f"{slot} {view.brief(value.constant.squeeze())}".lstrip())
            else:
                weights.setdefault(view.type_of(value), []).append(slot)
        lines = [f"{_weights_title(names)} {described}" for described, names in weights.items()]
        return lines + [f"with {', '.join(numbers)}"] * bool(numbers)

    def _box(
        self, box: str, title: str, notes: list[str], results: list[Value], fill: str, tooltip: Sequence[str] = ()
    ) -> str:
        view = self.view
        rows = [_row(title, size=12, bold=True), *(_row(note, 9, _FAINT) for note in _at_most(notes))]
        place = "" if view.device == HOST else " on {}"
        typed = [f"{view.type_of(value)}{place.format(view.device_of(value))}" for value in results]
        if len(results) == 1 and len(view.names[results[0]]) > _SHORT_NAME:
            rows += [_row(view.names[results[0]], 9), _row(typed[0])]
        else:
            rows += [_row(text) for text in _at_most([f"{view.names[v]}: {t}" for v, t in zip(results, typed)])]
        tips = [*(tooltip or [title]), *(f"{view.names[v]}: {view.type_of(v)} on {view.device_of(v)}" for v in results)]
        table = f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{"".join(rows)}</TABLE>'
        # Graphviz cannot read a quoted string of over 16 kB, but it joins strings.
        text = '\\n" + "'.join(map(_tip, tips))
        return f'{box} [fillcolor="{fill}", label=<{table}>, tooltip="{text}"];'


def _weights_title(slots: list[str]) -> str:
    if all(slots):
        return ", ".join(slots)
    return "weight" if len(slots) == 1 else f"{len(slots)} weights"
