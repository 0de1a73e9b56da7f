"""Mistakes with core ops are found: in builder calls by the type checker, and in passes by the verifier."""

import re
from pathlib import Path

import numpy as np
import pytest
from model_files import Legacy

import pdrt
from pdrt.analysis import PASSES, Analyzer, Argument
from pdrt.errors import StateError
from pdrt.graph import Graph, Value
from pdrt.ops import OPS
from pdrt.ops.builder import Builder

PRELUDE = """\
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.builder import Builder
def lower(b: Builder, x: Value, size: Size) -> None:
"""
ERRORS = {
    "b.softmax(x, axis=1)": None,
    "b.reshape(x, shape=(size, 2))": None,
    "b.sofmax(x, axis=1)": "attr-defined",
    "b.softmax(x, axs=1)": "call-arg",
    'b.softmax(x, axis="three")': "arg-type",
    "b.softmax(x, axis=size)": "arg-type",
    'n: Size = "three"': "assignment",
}


@pytest.fixture(scope="module")
def error_codes(request, tmp_path_factory):
    """For each line of ERRORS, from one run of mypy."""
    api = pytest.importorskip("mypy.api")
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("mypy") if cache else tmp_path_factory.mktemp("mypy")
    snippet = PRELUDE + "".join(f"    {line}\n" for line in ERRORS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYPYPATH", str(Path(pdrt.__file__).parents[1]))
        report, failure, status = api.run(
            ["--config-file=", f"--cache-dir={folder}", "--follow-imports=silent", "-c", snippet]
        )
    assert status == 1, report + failure
    found = re.findall(r"^<string>:(\d+): error: .*\[([a-z-]+)\]$", report, re.MULTILINE)
    numbered = enumerate(ERRORS, PRELUDE.count("\n") + 1)
    return {line: [code for at, code in found if int(at) == number] for number, line in numbered}


@pytest.mark.parametrize(("line", "code"), ERRORS.items())
def test_mypy_refuses_only_the_mistakes(error_codes, line, code):
    assert code in error_codes[line] if code else not error_codes[line]


def test_emitted_nodes_carry_their_defaults():
    x = Value("x", shape=(4, 4))
    b = Builder(Graph([x]))
    assert b.slice(x, axis=0, start=1, count=2).producer.attrs["step"] == 1
    assert b.matmul(x, x).producer.attrs["epilogue"] == ()


def wrong_shape(node):
    node.outputs[0].shape = (2, 4)


def wrong_dtype(node):
    node.outputs[0].dtype = np.dtype(np.int32)


def missing_default(node):
    del node.attrs["step"]


def missing_attribute(node):
    del node.attrs["axis"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (wrong_shape, "should give"),
        (wrong_dtype, "should give"),
        (missing_default, r"lacks the attributes \['step'\]"),
        (missing_attribute, "is not valid.*'axis'"),
    ],
)
def test_the_verifier_names_the_pass_that_breaks_a_node(damage, message):
    def careless(argument):
        b = Builder(argument.graph)
        rows = Value("rows", shape=(4, 3))
        argument.graph.inputs.append(rows)
        part = b.slice(rows, axis=0, start=1, count=2)
        damage(part.producer)

    registry = PASSES.copy()
    registry.register("careless_pass", careless, "core")
    model = Legacy().feed("x")
    model.op("relu", "x", "y")
    argument = Argument(program=model.fetch("y").load(), passes=["lower_pass", "careless_pass"])
    with pytest.raises(StateError, match=f"careless_pass left a broken graph: .*{message}"):
        Analyzer(registry, verify=True).run(argument)


def test_every_core_op_has_a_docstring():
    own = [op for op in OPS.values() if op.kernel.__module__.startswith("pdrt.ops.")]
    assert own
    assert [op.name for op in own if not op.kernel.__doc__] == []
