"""A model whose graph depends on its inputs is compiled once for each form that they take."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_files import Legacy

import pdrt
from pdrt.errors import InputError
from pdrt.inference import Config, create_predictor
from pdrt.runtime import variants


def counting(*shape, dtype="float32"):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def squeezing(folder, rank=2):
    model = Legacy().feed("x", shape=(-1,) * rank)
    model.op("squeeze2", "x", "y", axes=[])
    return model.fetch("y").save(folder / "model")


def squeezing_in_a_branch(folder):
    model = Legacy().feed("x").feed("go", 1, (1,), "bool")
    model.op("reduce_sum", "x", "y", dim=[0], reduce_all=True, keep_dim=False)
    model.begin_block()
    model.op("squeeze2", "x", "squeezed", axes=[])
    model.op("reduce_sum", "squeezed", "first", dim=[0], reduce_all=False, keep_dim=False)
    model.op("reduce_max", "first", "y", dim=[0], reduce_all=True, keep_dim=False)
    model.end_block("conditional_block", {"Cond": "go"}, {"Out": "y"}).attrs.add(
        name="is_scalar_condition", type=6, b=True
    )
    return model.fetch("y").save(folder / "model")


def squeezing_positives(folder):
    """The rank of its answer depends on how many elements are positive."""
    model = Legacy().feed("x", shape=(-1,))
    model.op("relu", "x", "kept")
    model.op("where_index", {"Condition": "kept"}, "places")
    model.op("squeeze2", "places", "y", axes=[])
    return model.fetch("y").save(folder / "model")


def test_shapes_that_were_seen_compile_nothing_here_or_in_a_later_load(tmp_path, compiles):
    shapes = list(itertools.product((1, 2), repeat=3))
    for _ in range(2):
        model = pdrt.load(squeezing(tmp_path, 3))
        for shape in shapes * 3:
            np.testing.assert_array_equal(model(counting(*shape))["y"], counting(*shape).squeeze(), strict=True)
        assert len(compiles) == len(shapes)


def test_a_decision_inside_a_branch_may_change_for_ever(tmp_path, compiles):
    model = pdrt.load(squeezing_in_a_branch(tmp_path))
    for _ in range(12):
        assert [model(counting(rows, 3), np.array([True]))["y"].item() for rows in (1, 2)] == [3, 7]
        assert model(counting(2, 3), np.array([False]))["y"].item() == 15
    assert len(compiles) == 2


def test_going_back_to_an_answer_about_data_compiles_nothing(tmp_path, compiles):
    model = pdrt.load(squeezing_positives(tmp_path))
    for _ in range(12):
        assert model(np.float32([0, 5, 0]))["y"].tolist() == 1
        assert model(np.float32([5, 0, 5]))["y"].tolist() == [0, 2]
    assert len(compiles) == 2


def test_a_mask_that_many_layers_broadcast_costs_one_more_compile(tmp_path, compiles):
    built = Legacy().feed("x", shape=(-1, 4, -1, -1)).feed("mask", 1, (-1, -1, -1, -1))
    for layer in range(12):
        built.op("scale", "x", f"scaled{layer}", scale=float(layer))
        built.op("elementwise_add", {"X": f"scaled{layer}", "Y": "mask"}, f"y{layer}", axis=-1)
    model = pdrt.load(built.fetch(*(f"y{layer}" for layer in range(12))).save(tmp_path / "model"))
    for batch, length in (2, 5), (1, 7), (3, 1):
        x, mask = counting(batch, 4, length, length), counting(batch, 1, 1, length)
        np.testing.assert_array_equal(model(x, mask)["y11"], 11 * x + mask)
    assert len(compiles) == 2


def test_what_a_product_means_does_not_depend_on_earlier_runs(tmp_path, cache_folder):
    """Fluid's matmul pairs up batches of equal count in order, whatever their ranks."""
    built = Legacy().feed("x", shape=(-1, -1, 1, 1)).feed("y", 1, (-1, 1, 1))
    built.op("matmul", {"X": "x", "Y": "y"}, "z")
    model = pdrt.load(built.fetch("z").save(tmp_path / "model"))
    for _ in range(2):
        assert model(counting(2, 1, 1, 1) + 1, counting(2, 1, 1) + 1)["z"].ravel().tolist() == [1, 4]
        assert model(counting(2, 1, 1, 1) + 1, counting(1, 1, 1) + 3)["z"].ravel().tolist() == [3, 6]


def test_threads_that_meet_new_forms_together_compile_each_once(tmp_path, compiles):
    model, shapes = pdrt.load(squeezing(tmp_path)), [(1, 1), (1, 2), (2, 1), (2, 2)] * 20
    with ThreadPoolExecutor(8) as pool:
        ranks = pool.map(lambda shape: model(counting(*shape))["y"].ndim, shapes)
        assert list(ranks) == [0, 1, 1, 2] * 20
    assert len(compiles) == 4


def test_only_so_many_variants_are_kept(tmp_path, compiles, monkeypatch):
    monkeypatch.setattr(variants, "MOST_VARIANTS", 3)
    model = pdrt.load(squeezing(tmp_path, 3))
    for shape in list(itertools.product((1, 2), repeat=3)) * 2:
        assert model(counting(*shape))["y"].shape == (2,) * shape.count(2)
    assert len(model.engine._variants._linked) == 3


@pytest.mark.parametrize("in_memory", [False, True])
def test_variants_share_their_packed_weights(tmp_path, cache_folder, in_memory):
    built = Legacy().feed("x", shape=(-1, 64))
    built.weight("w", counting(64, 256) / 7)
    built.op("matmul_v2", {"X": "x", "Y": "w"}, "product")
    built.op("squeeze2", "product", "y", axes=[])
    config = Config(str(built.fetch("y").save(tmp_path / "model")))
    if in_memory:
        config.set_model_buffer(built.program(), len(built.program()), built.params(), len(built.params()))
    predictor = create_predictor(config)
    assert [predictor.run([counting(rows, 64)])[0].numpy().ndim for rows in (1, 2)] == [1, 2]
    images = [each.variant.executable.segments[0] for each in predictor.engine._variants._linked]
    assert len(images) == 2
    assert len({max(image.weights, key=np.size).ctypes.data for image in images}) == 1


@pytest.mark.parametrize(("declared", "fed"), [("int64", "int32"), ("int32", "int64")])
def test_ids_are_computed_in_the_integer_type_that_they_arrive_in(tmp_path, configure, declared, fed):
    built = Legacy().feed("ids", shape=(-1,), dtype=declared)
    built.weight("table", counting(4, 2))
    built.op("lookup_table_v2", {"Ids": "ids", "W": "table"}, "rows")
    built.op("elementwise_add", {"X": "ids", "Y": "ids"}, "twice", axis=-1)
    configure(config := Config(str(built.fetch("rows", "twice").save(tmp_path))))
    predictor = create_predictor(config)
    for dtype in fed, declared, fed:
        predictor.get_input_handle("ids").copy_from_cpu(np.array([3, 1], dtype))
        predictor.run()
        rows, twice = (predictor.get_output_handle(name).copy_to_cpu() for name in ("rows", "twice"))
        assert (rows.tolist(), twice.tolist(), twice.dtype) == ([[6, 7], [2, 3]], [6, 2], dtype)


def test_ids_are_widened_but_never_narrowed_where_the_ops_need_the_declared_type(tmp_path):
    def joining(dtype):
        built = Legacy().feed("ids", shape=(-1,), dtype=dtype)
        built.weight("start", np.array([9], dtype))
        built.op("concat", {"X": ["start", "ids"]}, "y", axis=0)
        return pdrt.load(built.fetch("y").save(tmp_path / dtype))

    np.testing.assert_array_equal(joining("int64")(np.int32([1]))["y"], np.int64([9, 1]), strict=True)
    with pytest.raises(InputError, match="must be int32, not int64"):
        joining("int32")(np.int64([2**40]))
