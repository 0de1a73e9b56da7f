"""What recordings cannot show of branches, loops, arrays and sequences: the form of the graph, and the errors."""

import numpy as np
import pytest
from model_files import Legacy
from one_op import f32, i64, legacy

import pdrt
from pdrt.errors import InputError, UnsupportedError
from pdrt.graph.verify import verify
from pdrt.lowering import lower
from pdrt.passes.core.regions import hoist_invariants, trim_regions
from pdrt.passes.core.rewriting import remove_dead_nodes

INT64 = 3
X = f32([1, 2, 3], [4, 5, 6])


def counted():
    return Legacy().feed("x").feed("n", 1, (1,), "int64")


def repeat(model, body, name="i"):
    """Run `body` n times."""
    model.op("fill_constant", {}, name, shape=[1], value=0.0, dtype=INT64)
    model.op("less_than", {"X": name, "Y": "n"}, f"{name}.going")
    model.begin_block()
    body()
    model.op("increment", name, name, step=1.0)
    model.op("less_than", {"X": name, "Y": "n"}, f"{name}.going")
    model.end_block("while", {"Condition": f"{name}.going"}, {})
    return model


def when_n_is_positive(model, body):
    model.op("cast", "n", "positive", in_dtype=INT64, out_dtype=0)
    model.begin_block()
    body()
    block = model.end_block("conditional_block", {"Cond": "positive"}, {})
    block.attrs.add(name="is_scalar_condition", type=6, b=True)
    return model


def core_graph(model):
    graph = lower(model.load()).graph
    remove_dead_nodes(graph)
    verify(graph)
    return graph


def only(graph, op):
    (node,) = (node for node in graph.walk() if node.op == op)
    return node


def test_a_loop_keeps_the_sizes_that_do_not_change_and_shares_those_that_change_in_step():
    model = counted()
    model.op("scale", "x", "y", scale=2.0)
    model.op("scale", "x", "same", scale=3.0)

    def body():
        for name in "x", "y":
            model.op("concat", {"X": [name, "same"]}, name, axis=0)
        model.op("tanh", "same", "same")

    graph = core_graph(repeat(model, body).fetch("x", "y", "same"))
    x, y, same = graph.outputs
    assert x.shape == y.shape != same.shape
    assert (x.shape[1], same.shape) == (3, (graph.inputs[0].shape[0], 3))


def test_a_loop_carries_only_what_is_needed():
    model = counted()
    model.op("scale", "x", "unread", scale=2.0)

    def body():
        model.op("exp", "unread", "unread")
        model.op("tanh", "x", "temporary")
        model.op("assign", "temporary", "x")

    graph = core_graph(repeat(model, body).fetch("x"))
    assert trim_regions(graph)
    verify(graph)
    assert [value.name for value in only(graph, "while").outputs] == ["i", "x"]
    assert "exp" not in {node.op for node in graph.walk()}


def test_invariants_leave_the_loop_but_do_not_run_without_a_trip(tmp_path):
    model = counted()
    model.weight("third", i64(2))
    model.op("scale", "x", "total", scale=0.0)

    def body():
        model.op("gather", {"X": "x", "Index": "third"}, "row")
        model.op("elementwise_add", {"X": "total", "Y": "row"}, "total")

    graph = core_graph(repeat(model, body).fetch("total"))
    assert hoist_invariants(graph)
    verify(graph)
    assert "take" not in {node.op for node in only(graph, "while").regions[0].nodes}
    run = pdrt.load(model.save(tmp_path))
    np.testing.assert_array_equal(run(f32(*X, [7, 8, 9]), i64(2))["total"], [[14, 16, 18]] * 3)
    np.testing.assert_array_equal(run(X, i64(0))["total"], np.zeros((2, 3)))
    with pytest.raises(InputError, match="index 2 is out of range"):
        run(X, i64(1))


def test_deeply_nested_loops_that_each_change_a_shape_load(tmp_path):
    model = counted()

    def nest(depth):
        model.op("concat", {"X": ["x", "row"]}, "x", axis=0)
        if depth:
            repeat(model, lambda: nest(depth - 1), f"i{depth}")

    model.weight("row", [[0, 0, 0]])
    nest(20)  # Two lowerings of each body for each of its parent's would be a million.
    assert pdrt.load(model.fetch("x").save(tmp_path))(X, i64(1))["x"].shape == (23, 3)


def test_a_loop_whose_rank_never_settles_is_refused(tmp_path):
    model = counted()
    repeat(model, lambda: model.op("unsqueeze", "x", "x", axes=[0]))
    with pytest.raises(UnsupportedError, match="keeps changing its rank"):
        pdrt.load(model.fetch("x").save(tmp_path))


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken(tmp_path):
    model = counted()
    when_n_is_positive(model, lambda: model.op("transpose", "x", "x", axis=[2, 1, 0]))
    run = pdrt.load(model.fetch("x").save(tmp_path))
    np.testing.assert_array_equal(run(X, i64(0))["x"], X)
    with pytest.raises(InputError, match="transpose"):
        run(X, i64(1))


def test_branches_of_different_rank_serve_any_order_of_runs(tmp_path):
    model = counted()
    when_n_is_positive(model, lambda: model.op("reduce_sum", "x", "x", dim=[0]))
    run = pdrt.load(model.fetch("x").save(tmp_path))
    for n in [0, 1] * 6:
        assert run(X, i64(n))["x"].tolist() == ([5, 7, 9] if n else X.tolist())


def test_select_input_refuses_a_mask_out_of_range(tmp_path):
    model = counted()
    for index in range(3):
        model.op("scale", "x", f"x{index}", scale=float(index))
    model.op("select_input", {"X": ["x0", "x1", "x2"], "Mask": "n"}, "y")
    run = pdrt.load(model.fetch("y").save(tmp_path))
    for n in range(3):
        np.testing.assert_array_equal(run(X, i64(n))["y"], X * n)
    for n in -1, 3:
        with pytest.raises(InputError, match="picks none of its 3 inputs"):
            run(X, i64(n))


@pytest.mark.parametrize(
    ("written", "read", "message"),
    [(0, 1, "index 1 is out of range"), (2, 1, "never written"), (-1, 0, "cannot write"), (1 << 40, 0, "cannot write")],
)
def test_a_bad_index_into_an_array_is_refused(tmp_path, written, read, message):
    model = counted().feed("m", 2, (1,), "int64")
    model.op("write_to_array", {"X": "x", "I": "n"}, "array")
    model.op("read_from_array", {"X": "array", "I": "m"}, "y")
    with pytest.raises(InputError, match=message):
        pdrt.load(model.fetch("y").save(tmp_path))(X, i64(written), i64(read))


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("sequence_pool", {"X": X}, {}, "has no LoD"),
        ("sequence_pool", {"X": X}, {"pooltype": "MEDIAN"}, "pooltype='MEDIAN' is not supported"),
        ("sequence_unpad", {"X": X, "Length": i64(1, 4)}, {}, "cannot have the length 4"),
        ("lod_reset", {"X": X}, {"target_lod": [0, 3]}, "rise from 0 to 2"),
        ("gather_tree", {"Ids": i64([[1]], [[1]]), "Parents": i64([[0]], [[1]])}, {}, "index 1 is out of range"),
    ],
)
def test_bad_sequences_are_refused(tmp_path, kind, inputs, attrs, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        legacy(tmp_path, kind, inputs, **attrs)()
