import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from model_files import DENSE_OF_X, Legacy, W, X, dense_pir

import pdrt
from pdrt import inference
from pdrt.inference import Config, DataType, create_predictor
from pdrt.inference.slots import Slots


def handles(predictor):
    return predictor.get_input_handle("x"), predictor.get_output_handle(predictor.get_output_names()[0])


def identity(tmp_path, dtype="float32"):
    return create_predictor(Config(Legacy().feed("x", dtype=dtype).fetch("x").save(tmp_path)))


def test_handles_taken_before_the_first_run_serve_every_run(config, configure):
    configure(config)
    predictor = create_predictor(config)
    x, y = handles(predictor)
    assert (x.shape(), y.shape(), y.type(), y.lod()) == ([0], [0], DataType.FLOAT32, [])
    for rows in 2, 1, 1, 0:
        x.reshape((7, 3))
        assert x.shape() == [7, 3]
        x.copy_from_cpu(X[:rows])
        assert predictor.run() is None
        predictor.try_shrink_memory()
        assert y.shape() == [rows, 2]
        np.testing.assert_array_equal(y.copy_to_cpu(), DENSE_OF_X[:rows])


def test_nothing_fed_or_fetched_shares_memory_with_the_predictor(tmp_path):
    predictor, fed = identity(tmp_path), X.copy()
    x, y = handles(predictor)
    x.copy_from_cpu(fed)
    fed[:] = 0
    predictor.run()
    first = y.copy_to_cpu()
    y.copy_to_cpu()[:] = x.copy_to_cpu()[:] = 0
    predictor.run()
    x.copy_from_cpu(-X)
    np.testing.assert_array_equal(y.copy_to_cpu(), X)
    predictor.run()
    np.testing.assert_array_equal(y.copy_to_cpu(), -X)
    np.testing.assert_array_equal(first, X)
    assert first.flags.owndata


@pytest.mark.parametrize(
    "fed", [np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2], np.broadcast_to(X, X.shape)]
)
def test_any_layout_in_memory_can_be_fed(predictor, fed):
    x, y = handles(predictor)
    for _ in range(2):
        x.copy_from_cpu(fed)
        predictor.run()
        np.testing.assert_array_equal(y.copy_to_cpu(), DENSE_OF_X)


def test_dtypes_that_paddle_widens_are_widened(tmp_path):
    x, _ = handles(identity(tmp_path, "int64"))
    x.copy_from_cpu(np.uint32([[4_000_000_000]]))
    assert (x.type(), x.copy_to_cpu().tolist()) == (DataType.INT64, [[4_000_000_000]])


def test_an_inputs_memory_is_kept_only_for_the_same_dtype_and_size():
    slots = Slots(["x"], [])
    first = slots.storage(0, (2, 3), np.dtype("int64"))
    assert np.shares_memory(first, slots.storage(0, (3, 2), np.dtype("int64")))
    slots.copy_in(0, np.ones((3, 2), "int32"), np.copyto)
    assert slots.read_input(0).dtype == "int32"


def test_a_lod_survives_later_feeds_and_reaches_the_output(tmp_path):
    predictor = identity(tmp_path)
    x, y = handles(predictor)
    x.set_lod([np.array([0, 1, 2])])
    x.copy_from_cpu(X)
    predictor.run()
    assert x.lod() == y.lod() == [[0, 1, 2]]


def test_a_reshape_after_feeding_reshapes_the_data(tmp_path):
    predictor = identity(tmp_path)
    x, y = handles(predictor)
    x.copy_from_cpu(X)
    x.reshape([3, 2])
    predictor.run()
    np.testing.assert_array_equal(y.copy_to_cpu(), X.reshape(3, 2))


def test_shared_data_shows_later_changes_and_is_never_written(predictor):
    x, y = handles(predictor)
    shared = np.zeros_like(X)
    x.share_external_data(shared)
    shared[:] = X
    predictor.run()
    np.testing.assert_array_equal(y.copy_to_cpu(), DENSE_OF_X)
    x.copy_from_cpu(-X)
    np.testing.assert_array_equal(shared, X)


def test_run_with_a_list_gives_tensors_that_last(predictor):
    (first,) = predictor.run([inference.EagerTensor(X)])
    predictor.run([X[:1]])
    assert (first.shape, first.tolist()) == ([2, 2], DENSE_OF_X.tolist())
    np.testing.assert_array_equal(predictor.get_output_handle("y").copy_to_cpu(), DENSE_OF_X[:1])


def test_a_weight_can_be_read(predictor):
    np.testing.assert_array_equal(predictor.get_input_handle("w").copy_to_cpu(), W)


@pytest.mark.parametrize(
    ("call", "built_in", "words"),
    [
        (lambda p, x, y: p.run(), ValueError, "'x' was not fed"),
        (lambda p, x, y: y.copy_to_cpu(), RuntimeError, "'y' has no data"),
        (lambda p, x, y: y.copy_from_cpu(X), RuntimeError, "'y' is not an input"),
        (lambda p, x, y: p.get_input_handle("image"), RuntimeError, r"inputs are \['x'\]"),
        (lambda p, x, y: x.copy_from_cpu(X.astype(float)), ValueError, "'x' must be float32, not float64"),
        (lambda p, x, y: x.copy_from_cpu(X[0]), ValueError, "'x' must have 2 dimensions"),
        (lambda p, x, y: x.copy_from_cpu(X.tolist()), TypeError, "NumPy array"),
        (lambda p, x, y: x.copy_from_cpu(X.astype(object)), TypeError, "float32"),
        (lambda p, x, y: x.set_lod([0, 2]), TypeError, "LoD level of 'x'"),
        (lambda p, x, y: (x.copy_from_cpu(X), x.set_lod([[0, 5]]), p.run()), ValueError, "LoD of the input 'x'"),
        (lambda p, x, y: (x.copy_from_cpu(X), x.reshape([5, 3]), p.run()), ValueError, "Feed it after reshaping"),
        (lambda p, x, y: p.run([X, X]), ValueError, "given 2"),
        (lambda p, x, y: p.run(X), TypeError, "list"),
    ],
)
def test_a_mistake_raises_paddles_type_and_names_the_tensor(predictor, call, built_in, words):
    with pytest.raises(built_in, match=words) as caught:
        call(predictor, *handles(predictor))
    assert isinstance(caught.value, pdrt.Error)


def test_a_failed_run_leaves_no_earlier_answer_to_read(predictor):
    predictor.run([X])
    with pytest.raises(ValueError, match="x"):
        predictor.run([X[:, :2]])
    with pytest.raises(RuntimeError, match="no data"):
        predictor.get_output_handle("y").copy_to_cpu()


def test_clones_share_the_engine_and_start_empty(config):
    pool = inference.PredictorPool(config, 2)
    first, second = pool.retrieve(0), pool.retrive(1)
    first.run([X])
    assert first.engine is second.engine
    assert handles(second)[0].shape() == handles(first.clone())[1].shape() == [0]
    with pytest.raises(ValueError, match="has 2"):
        pool.retrieve(2)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_copying_or_pickling_is_refused_with_the_next_step(config, predictor, duplicate):
    next_steps = {
        predictor: "clone",
        inference.create_paddle_predictor(config): "clone",
        inference.PredictorPool(config, 1): "Config",
        **{predictor.get_input_handle(name): "copy_to_cpu" for name in "xyw"},
    }
    for original, next_step in next_steps.items():
        with pytest.raises(TypeError, match=next_step) as caught:
            duplicate(original)
        assert isinstance(caught.value, pdrt.Error)


def test_a_pickled_config_makes_a_predictor(config):
    assert create_predictor(pickle.loads(pickle.dumps(config))).run([X])[0].tolist() == DENSE_OF_X.tolist()


def test_a_dropped_predictor_frees_its_inputs_at_once(config):
    predictor, fed = create_predictor(config), X.copy()
    predictor.run([fed])
    gc.disable()
    try:
        watched = weakref.ref(fed)
        del predictor, fed
        assert watched() is None
    finally:
        gc.enable()


def test_hooks_see_the_tensors_between_ops(predictor):
    read, made = [], []
    predictor.register_input_hook(lambda op, name, tensor: read.append((op, name)))
    predictor.register_output_hook(lambda op, name, tensor: made.append((op, name, tensor.numpy().tolist())))
    assert predictor.run([X])[0].tolist() == DENSE_OF_X.tolist()
    assert read[:4] == [("mul", "x"), ("mul", "w"), ("elementwise_add", "product"), ("elementwise_add", "b")]
    assert made == [
        ("mul", "product", [[-8, 24], [9, -4]]),
        ("elementwise_add", "sum", [[-7.5, 23], [9.5, -5]]),
        ("relu", "y", DENSE_OF_X.tolist()),
    ]


def test_with_optimisation_off_an_inner_tensor_has_a_handle_before_or_after_a_run(config):
    with pytest.raises(RuntimeError, match=r"switch_ir_optim\(False\)"):
        create_predictor(config).get_output_handle("product")
    config.switch_ir_optim(False)
    early, late, stale = (create_predictor(config) for _ in range(3))
    handle = early.get_output_handle("product")
    for predictor in early, late, stale:
        predictor.get_input_handle("x").copy_from_cpu(X)
        predictor.run()
    assert (handle.shape(), handle.copy_to_cpu().tolist()) == ([2, 2], [[-8, 24], [9, -4]])
    assert late.get_output_handle("sum").copy_to_cpu().tolist() == [[-7.5, 23], [9.5, -5]]
    stale.get_input_handle("x").copy_from_cpu(X * 2)
    with pytest.raises(RuntimeError, match="before calling run"):
        stale.get_output_handle("product").copy_to_cpu()
    stale.run()
    assert stale.get_output_handle("product").copy_to_cpu().tolist() == [[-16, 48], [18, -8]]


def test_hooks_see_each_value_of_a_variable_that_is_written_again(tmp_path):
    model = Legacy().feed("x")
    model.op("square", "x", "x")
    model.op("square", "x", "x")
    predictor, seen = create_predictor(Config(model.fetch("x").save(tmp_path))), []
    predictor.register_output_hook(lambda op, name, tensor: seen.append((name, tensor.tolist())))
    predictor.run([X[:1]])
    assert seen == [("x", [[1, 4, 9]]), ("x", [[1, 16, 81]])]


def test_hooks_work_on_pir_programs(tmp_path):
    predictor, made = create_predictor(Config(dense_pir().save(tmp_path))), {}
    predictor.register_output_hook(lambda op, name, tensor: made.update({op: tensor.tolist()}))
    predictor.run([X])
    assert made["pd_op.matmul"] == [[-8, 24], [9, -4]]


def test_shape_ranges_cover_the_runs_of_every_clone(config, tmp_path):
    config.collect_shape_range_info(tmp_path / "shapes.pbtxt")
    predictor = create_predictor(config)
    for each, rows in (predictor, 1), (predictor, 4), (predictor, 4), (predictor.clone(), 9):
        each.run([np.ones((rows, 3), "float32")])
    written = " ".join((tmp_path / "shapes.pbtxt").read_text().split())
    sizes = "min_shape: 1 min_shape: 2 max_shape: 9 max_shape: 2 opt_shape: 4 opt_shape: 2"
    assert f'shape_range_info {{ name: "product" {sizes} }}' in written
