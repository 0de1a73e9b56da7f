"""Programs that write their own weights. The expected values follow what Paddle 2.6.2 and 3.3.1 do."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_files import Legacy, Pir

import pdrt
from pdrt.errors import InputError
from pdrt.inference import Config, create_predictor

ONES = np.ones((1, 3), "float32")


def accumulating():
    model = Legacy().feed("x")
    model.weight("total", ONES)
    model.op("elementwise_add", {"X": "total", "Y": "x"}, "y", axis=-1)
    model.op("assign", "y", "total")
    return model.fetch("y")


def accumulating_pir():
    model = Pir()
    return model.fetch(model.op("1.add_", model.weight("total", ONES), model.data("x")))


def step(predictor, x=ONES):
    return predictor.run([x])[0].numpy()[0, 0]


@pytest.mark.parametrize(("build", "seen"), [(accumulating, [2, 3, 4, 5, 6]), (accumulating_pir, [2, 3, 2, 3, 4])])
def test_clones_share_the_state_of_a_program_desc_but_not_of_a_pir_program(tmp_path, configure, build, seen):
    configure(config := Config(str(build().save(tmp_path))))
    for _ in range(2):  # The second comes from the cache, and starts afresh too.
        first = create_predictor(config)
        before, clone = [step(first), step(first)], first.clone()
        assert [*before, step(clone), step(clone), step(first)] == seen
        assert first.get_output_handle("total").copy_to_cpu().tolist() == [[seen[-1]] * 3]


def test_a_cache_that_grows_is_kept_whole(tmp_path):
    built = Legacy().feed("x")
    built.weight("past", ONES).type.lod_tensor.tensor.dims[0] = 2  # Paddle declares it as one run leaves it.
    built.op("concat", {"X": ["past", "x"]}, "y", axis=0)
    built.op("assign", "y", "past")
    model = pdrt.load(built.fetch("y").save(tmp_path))
    answers = [model(ONES * value)["y"] for value in (2, 3)]
    answers[1][:] = 0
    assert answers[0][:, 0].tolist() == [1, 2]
    for each in pickle.loads(pickle.dumps(model)), model:
        assert each(ONES * 4)["y"][:, 0].tolist() == [1, 2, 3, 4]


def test_state_that_only_a_branch_writes_after_the_last_read_is_kept(tmp_path):
    built = Legacy().feed("x").feed("keep", 1, (1,), "bool")
    built.weight("last", ONES)
    built.op("elementwise_sub", {"X": "x", "Y": "last"}, "change", axis=-1)
    built.begin_block()
    built.op("assign", "x", "last")
    built.end_block("conditional_block", {"Cond": "keep"}, {"Out": "last"}).attrs.add(
        name="is_scalar_condition", type=6, b=True
    )
    model = pdrt.load(built.fetch("change").save(tmp_path))
    runs = (5, True), (7, False), (9, True), (9, False)
    assert [model(ONES * x, np.array([keep]))["change"][0, 0] for x, keep in runs] == [4, 2, 4, 0]


def test_a_run_that_fails_changes_nothing_and_threads_lose_no_update(tmp_path):
    model = pdrt.load(accumulating().save(tmp_path))
    with pytest.raises(InputError):
        model(np.ones((1, 2), "float32"))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: model(ONES)["y"][0, 0], range(200))) == list(range(2, 202))


def test_a_hook_carries_on_from_the_state_so_far(tmp_path):
    predictor, seen = create_predictor(Config(str(accumulating().save(tmp_path)))), []
    step(predictor)
    predictor.register_input_hook(lambda op, name, tensor: name == "total" and seen.append(tensor.numpy()[0, 0]))
    assert ([step(predictor), step(predictor)], seen) == ([3, 4], [2, 3])


def test_statistics_that_inference_only_names_as_outputs_are_not_state(tmp_path):
    built, names = Legacy().feed("x"), ("Scale", "Bias", "Mean", "Variance")
    for name in names:
        built.weight(name, ONES[0])
    outputs = {"Y": "y", "MeanOut": "Mean", "VarianceOut": "Variance"}
    built.op("batch_norm", {"X": "x", **{name: name for name in names}}, outputs, is_test=True, epsilon=0.0)
    model = pdrt.load(built.fetch("y").save(tmp_path))
    assert (model(ONES * 3)["y"].tolist(), model.engine.state.arrays) == ([[3, 3, 3]], {})
