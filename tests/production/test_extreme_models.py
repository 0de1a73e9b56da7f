"""Models that ask for absurd things give a result or are refused."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import one_op
import pytest
from model_files import Legacy

import pdrt
from pdrt import lowering
from pdrt.errors import InputError, ModelFormatError, UnsupportedError
from pdrt.runtime.inputs import is_possible

IMAGE = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer needs Linux")
def test_a_slice_of_mutants_finds_no_fault():
    tool = Path(__file__).parents[2] / "tools" / "fuzz.py"
    done = subprocess.run([sys.executable, tool, "--count", "400"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(outcome in done.stdout for outcome in ("'ran'", "'refused at load'", "'refused at run'"))


def test_a_constant_that_keeps_doubling_is_folded_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(lowering, "MAX_FOLDED", 1000)
    built = Legacy()
    built.weight("c0", np.ones(1, "float32"))
    for at in range(20):
        built.op("concat", {"X": [f"c{at}"] * 2}, f"c{at + 1}", axis=0)
    graph = lowering.lower(built.fetch("c20").load()).graph
    assert max(x.constant.size for node in graph.nodes for x in node.operands if x.constant is not None) == 512
    assert graph.outputs[0].shape == (1 << 20,)


@pytest.mark.parametrize("scale", [1e6, 1e9, 1e30])
def test_a_result_too_large_to_address_is_refused(tmp_path, scale):
    attrs = {"scale": scale, "interp_method": "nearest", "align_corners": False, "out_h": -1, "out_w": -1}
    run = one_op.legacy(tmp_path, "nearest_interp", {"X": IMAGE}, rank=4, **attrs)
    with pytest.raises(InputError):
        run()


@pytest.mark.parametrize("kind", ["nearest", "bilinear"])
def test_an_empty_map_cannot_be_resized_to_a_full_one(tmp_path, kind):
    attrs = {"interp_method": kind, "align_corners": False, "out_h": 3, "out_w": 3}
    built = Legacy().feed("x", 0, (-1, 1, -1, -1))
    built.op(f"{kind}_interp_v2", "x", "y", **attrs)
    with pytest.raises(InputError):
        pdrt.load(built.fetch("y").save(tmp_path))(IMAGE[:, :, :0])


def test_a_huge_stride_gives_the_first_window(tmp_path):
    attrs = {"pooling_type": "max", "ksize": [2, 2], "strides": [2**31 - 1] * 2, "paddings": [0, 0]}
    assert one_op.legacy(tmp_path, "pool2d", {"X": IMAGE}, rank=4, **attrs)().tolist() == [[[[5]]]]


def test_a_huge_tensor_of_sizes_is_refused_at_load(tmp_path):
    built = Legacy().feed("x").feed("size", 1, (1,), "int32")
    built.op("expand_v2", "size", "sizes", shape=[2**31 - 1])
    built.op("reshape2", {"X": "x", "Shape": "sizes"}, "y", shape=[-1])
    with pytest.raises(ModelFormatError, match="2,147,483,647 elements"):
        pdrt.load(built.fetch("y").save(tmp_path))


@pytest.mark.parametrize("shape", [(2, -1), (2, 3.0), (2, True), (0, 2**41), (2**21, 2**20)])
def test_a_shape_that_native_code_cannot_address_is_impossible(shape):
    assert is_possible((2, 0, 2**39))
    assert not is_possible(shape)


def summing(folder, count):
    built, names = Legacy(), [f"x{at}" for at in range(count)]
    for column, name in enumerate(names):
        built.feed(name, column)
    built.op("sum", {"X": names}, "y")
    return pdrt.load(built.fetch("y").save(folder))


def test_an_op_with_more_operands_than_a_kernel_takes_is_right(tmp_path):
    assert summing(tmp_path, 100)(*[np.full((1, 3), at, "float32") for at in range(100)])["y"].tolist() == [[4950] * 3]


def test_more_arrays_than_the_walker_holds_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pdrt_backends.numpy.jit.compiler.MAX_ARRAYS", 8)
    with pytest.raises(UnsupportedError, match="8 or more tensors"):
        summing(tmp_path, 8)


def test_an_op_that_would_expand_without_bound_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pdrt.ops.builder.MAX_NODES_PER_OP", 10)
    model = Legacy()
    model.op("feed", "feed", "x", col=0)
    model.op("unstack", "x", {"Y": ["y", *(f"y{at}" for at in range(20))]}, axis=0)
    model.op("fetch", "y", "fetch", col=0)
    with pytest.raises(ModelFormatError, match=r"unstack.*more than 10 ops"):
        pdrt.load(model.save(tmp_path))
