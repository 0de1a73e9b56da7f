"""Shapes and indexing: what recordings cannot show."""

import numpy as np
import one_op
import pytest
from model_files import Legacy
from one_op import f32, i64

import pdrt
from pdrt import lowering
from pdrt.errors import InputError, UnsupportedError
from pdrt.formats import load_program_from_memory
from pdrt.testing import cases

MATRIX = np.arange(6, dtype="float32").reshape(2, 3)
SHAPE_ARITHMETIC = ("shape.arithmetic", "reshape2.windows", "tile.list", "range.of_sizes", "slice.to_a_size")


@pytest.mark.parametrize(
    "case", [case for case in cases("shapes", "indexing", "creation") if case.name in SHAPE_ARITHMETIC], ids=str
)
def test_arithmetic_on_shapes_never_waits_for_data(case):
    graph = lowering.lower(load_program_from_memory(case.program, case.params)).graph
    assert "read_sizes" not in {node.op for node in graph.walk()}


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "message"),
    [
        ("reshape2", {"X": MATRIX}, {"shape": [4, -1]}, "cannot reshape"),
        ("split", {"X": MATRIX}, {"sections": [2], "axis": 1}, "do not make up axis 1"),
        ("expand_v2", {"X": MATRIX}, {"shape": [4, 3]}, "cannot broadcast"),
        ("slice", {"Input": MATRIX}, {"axes": [0], "starts": [2], "ends": [3], "decrease_axis": [0]}, "do not fit"),
        ("gather", {"X": MATRIX, "Index": i64(-1)}, {}, "index -1 is out of range"),
        ("lookup_table_v2", {"W": MATRIX, "Ids": i64(2)}, {}, "index 2 is out of range"),
        ("one_hot_v2", {"X": i64(3)}, {"depth": 3}, "index 3 is out of range"),
        ("index_sample", {"X": MATRIX, "Index": i64([0], [3])}, {}, "index 3 is out of range"),
        ("scatter", {"X": MATRIX, "Ids": i64(2), "Updates": MATRIX[:1]}, {}, "index 2 is out of range"),
        ("range", {"Start": i64(0), "End": i64(3), "Step": i64(0)}, {}, "must not be 0"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_with_the_reason(tmp_path, kind, inputs, attrs, message):
    with pytest.raises(InputError, match=message):
        one_op.legacy(tmp_path, kind, inputs, **attrs)()


def test_an_unknown_way_to_combine_is_refused_by_name_at_load(tmp_path):
    inputs = {"Input": f32(1), "Index": i64(0), "Value": f32(2)}
    with pytest.raises(UnsupportedError, match="Reduce='xor'"):
        one_op.legacy(tmp_path, "put_along_axis", inputs, ["Result"], Axis=0, Reduce="xor")


@pytest.mark.parametrize(("version", "rank", "shape"), [(2004002, 1, (1,)), (2005002, 0, ()), (2006002, 0, ())])
def test_a_slice_that_drops_every_axis_has_the_rank_of_its_era(tmp_path, version, rank, shape):
    attrs = {"axes": [0], "starts": [1], "ends": [2], "decrease_axis": [0]}
    result = one_op.legacy(tmp_path, "slice", {"Input": f32(4, 5)}, version=version, rank=rank, **attrs)()
    assert (result.shape, result.item()) == (shape, 5)


def test_writing_to_a_slice_leaves_the_input_alone(tmp_path):
    x = f32(1, 2, 3)
    attrs = {"axes": [0], "starts": [1], "ends": [3], "steps": [1], "shape": [1], "int32_values": [7]}
    assert one_op.legacy(tmp_path, "set_value", {"Input": x}, version=2003000, **attrs)().tolist() == [1, 7, 7]
    assert x.tolist() == [1, 2, 3]


def test_a_lookup_consumes_the_last_axis_of_its_ids(tmp_path):
    rows = one_op.pir(tmp_path, "lookup_table", MATRIX, f32([1], [0]), padding_idx=0)()
    assert rows.tolist() == [[3, 4, 5], [0, 0, 0]]


def test_gather_nd_follows_an_index_whose_last_size_is_not_declared(tmp_path):
    file = Legacy().feed("x").feed("index", 1, (-1, -1), "int64")
    file.var("y", (-1,))
    file.op("gather_nd", {"X": "x", "Index": "index"}, "y")
    model = pdrt.load(file.fetch("y").save(tmp_path))

    def gathered(index):
        (y,) = model(MATRIX, index).values()
        return y.tolist()

    assert gathered(i64([1, 2], [0, 1])) == [5, 1]
    assert gathered(i64([1], [0])) == [[3, 4, 5], [0, 1, 2]]
    assert gathered(i64([])) == [[[0, 1, 2], [3, 4, 5]]]
    with pytest.raises(InputError, match="3 coordinates does not fit rank 2"):
        gathered(i64([0, 0, 0]))
    assert gathered(i64([1, 0])) == [3]
