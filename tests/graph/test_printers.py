import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from model_files import Legacy, dense_legacy, loop_legacy, loop_pir

from pdrt.errors import StateError
from pdrt.graph import Graph, Node, Value
from pdrt.graph.printers import GraphView, GraphvizPrinter, TextPrinter
from pdrt.passes.program import clean

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
SVG = "{http://www.w3.org/2000/svg}"


def printed(printer, model):
    program = model.load()
    clean(program)
    stream = io.StringIO()
    printer.print(GraphView(program.graph, "model", "cpu", program.input_names, program.output_names), stream)
    return stream.getvalue()


def drawn(model):
    result = subprocess.run(["dot", "-Tsvg"], input=printed(GraphvizPrinter(), model).encode(), capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    return ElementTree.fromstring(result.stdout)


def groups(svg, kind):
    return [group for group in svg.iter(f"{SVG}g") if group.get("class") == kind]


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def tooltip(element):
    return next(element.iter(f"{SVG}a")).get("{http://www.w3.org/1999/xlink}title")


def arrows(dot):
    titles = dict(re.findall(r"^(n\d+) \[.*?<B>(.*?)</B>", dot, re.MULTILINE))
    return {(titles[tail], titles[head]) for tail, head in re.findall(r"(n\d+) -> (n\d+) \[(?!style=invis)", dot)}


def test_text_shows_versions_types_devices_and_bodies():
    assert printed(TextPrinter(), loop_legacy()).splitlines() == [
        "graph model",
        "  input x: float32[?, 3] on cpu",
        "  weight limit: float32[1] on cpu",
        "  total: float32[1] on cpu = reduce_sum(X=x) {dim=[0], reduce_all=True, keep_dim=False}",
        "  go: bool[1] on cpu = less_than(X=total, Y=limit) {axis=-1}",
        "  x@2: float32[?, 3] on cpu, go@2: bool[1] on cpu, total@2: float32[1] on cpu"
        " = while(Condition=go, X=x, X=limit)",
        "    body():",
        "      squared: float32[?, 3] on cpu = square(X=x)",
        "      x@1: float32[?, 3] on cpu = assign(X=squared)",
        "      total@1: float32[1] on cpu = reduce_sum(X=x@1) {dim=[0], reduce_all=True, keep_dim=False}",
        "      go@1: bool[1] on cpu = less_than(X=total@1, Y=limit) {axis=-1}",
        "  output x@2 as x",
    ]


def test_a_view_says_which_device_holds_a_variable_and_its_copy():
    x, copy = Value("x"), Value("x", on_host=True)
    view = GraphView(Graph([x], [Node("to_host", [x], [copy])], [copy]), device="gpu:1", output_names=["out"])
    assert [view.device_of(name) for name in ("x", "x~2", "out")] == ["gpu:1", "cpu", "cpu"]
    with pytest.raises(StateError, match="no variable 'y'"):
        view.device_of("y")


@needs_graphviz
def test_weights_are_inside_their_op_and_attributes_are_its_tooltip():
    _, product, *rest = groups(drawn(dense_legacy()), "node")
    assert len(rest) == 3
    assert texts(product) == ["mul", "Y float32[3, 2]", "product: float32[?, 2]"]
    assert "x_num_col_dims = 1" in tooltip(product)


@needs_graphviz
@pytest.mark.parametrize("build", [loop_legacy, loop_pir])
def test_a_loop_and_its_body_are_clusters(build):
    assert len(groups(drawn(build()), "cluster")) == 2


def test_edges_go_into_and_out_of_a_body():
    legacy, pir = (arrows(printed(GraphvizPrinter(), build())) for build in (loop_legacy, loop_pir))
    assert {("input", "square"), ("less_than", "while"), ("assign", "end while"), ("end while", "output")} <= legacy
    assert {("body", "pd_op.multiply"), ("input", "pd_op.multiply"), ("cf.yield", "end pd_op.while")} <= pir


@needs_graphviz
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *[(name, name) for name in ['"]; evil -> x [a="', "<script>alert(1)</script>", "&lt; &nope;", r"\N\G", "名🙂"]],
        ("ends in \\", "ends in \\"),
        ("a\nb\0\u202e", r"a\nb\x00\u202e"),
    ],
)
def test_hostile_names_stay_text(name, shown):
    model = Legacy().feed(name)
    model.op(name, name, "y", **{name: name})
    svg = drawn(model.fetch("y"))
    _, op, _ = groups(svg, "node")
    assert texts(op)[0] == shown
    assert f"{shown} = {shown}" in tooltip(op).replace("\N{REVERSE SOLIDUS OPERATOR}", "\\")
    assert not list(svg.iter(f"{SVG}script"))
    assert len(printed(TextPrinter(), model).splitlines()) == 4


@needs_graphviz
def test_huge_names_and_attributes_still_draw():
    model = Legacy().feed("x" * 50_000)
    model.op("op", "x" * 50_000, "y", many=list(range(50_000)), **{f"{n}{'é' * 150}": 1 for n in range(200)})
    assert len(groups(drawn(model.fetch("y")), "node")) == 3


def residual_blocks(skips):
    """Blocks of three ops, whose sum reads the block's input or else its first op."""
    values, nodes = [Value("x")], []
    for skip in skips:
        for op, back in ("exp", [1]), ("neg", [1]), ("add", [1, 3 if skip else 2]):
            nodes.append(Node(op, [values[-each] for each in back], [Value()]))
            values += nodes[-1].outputs
    stream = io.StringIO()
    GraphvizPrinter(collapse=True).print(GraphView(Graph(values[:1], nodes, values[-1:])), stream)
    return stream.getvalue()


def test_collapsed_blocks_keep_their_place_in_the_graph():
    others = "3 more such blocks"
    chain = {("input", "exp"), ("exp", "neg"), ("neg", "add"), ("input", "add"), ("add", others), (others, "output")}
    assert arrows(residual_blocks([True] * 4)) == chain


def test_blocks_that_are_wired_differently_are_all_drawn():
    assert residual_blocks([True, False]).count("<B>add</B>") == 2
