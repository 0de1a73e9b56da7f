"""Launching and replaying."""

import numpy as np
import pytest
from core_graphs import CASES, Case, Runner, linear, weights
from gpu_runs import assert_right, counts_of_a_run

from pdrt.errors import InputError, OutOfMemoryError
from pdrt_backends.cupy import segment, session

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:pdrt_backends")

LAYERS = Case(lambda b, x: linear(b, b.exp(linear(b, x, 8)), 4), (("5", 8),))
EXPONENT = Case(lambda b, x: b.exp(x), (("5",),))


def test_a_shape_is_launched_then_captured_then_replayed(interpreter):
    runner = Runner(LAYERS)
    first, second, third = (counts_of_a_run(interpreter, runner, LAYERS) for _ in range(3))
    assert (first["capture"], first["replay"]) == (0, 0)
    assert (second["launch"], second["capture"], second["replay"]) == (2, 1, 1)
    assert third == {
        "wait": 1,
        "upload": 1,
        "array operation": 2,
        "device copy": 2,
        "replay": 1,
        "pinned": 1,
        "download": 1,
        "synchronize": 1,
    }


def test_only_loading_compiles(interpreter):
    runner = Runner(LAYERS)
    interpreter.built.clear()
    for grown in (0, 1, 30, 300):
        assert_right(runner, LAYERS, grown)
    assert not interpreter.built


def test_a_new_shape_of_a_known_size_only_launches(interpreter):
    runner = Runner(LAYERS)
    assert_right(runner, LAYERS, 2)
    counts = counts_of_a_run(interpreter, runner, LAYERS)
    assert (counts["launch"], counts["array operation"], counts["load"], counts["synchronize"]) == (2, 2, 0, 1)


def test_growing_shapes_move_the_arena_only_when_they_double(interpreter):
    runner, sizes = Runner(EXPONENT), set()
    for grown in range(100, 6400, 100):
        assert_right(runner, EXPONENT, grown)
        sizes.add(runner.session.arena(0).size)
    assert len(sizes) <= 7


def test_an_arena_that_cannot_double_grows_as_far_as_it_must(interpreter):
    runner = Runner(EXPONENT)
    assert_right(runner, EXPONENT, 1000)
    interpreter.machine.memory = runner.session.arena(0).size * 3 // 2
    assert_right(runner, EXPONENT, 1200)


def test_graphs_are_dropped_when_the_arena_moves(generated_kernels):
    runner = Runner(LAYERS)
    for grown in (0, 0, 0, 100, 0, 0, 100, 100, 0):
        assert_right(runner, LAYERS, grown)


def test_the_least_recently_used_graph_is_dropped(interpreter, monkeypatch):
    monkeypatch.setattr(session, "GRAPHS_KEPT", 2)
    runner = Runner(EXPONENT)
    replays = [counts_of_a_run(interpreter, runner, EXPONENT, grown)["replay"] for grown in (2, 1, 1, 2, 0, 2, 1)]
    assert replays == [0, 0, 1, 1, 0, 1, 0]


def test_graphs_outlive_the_runtimes_plans(interpreter):
    runner = Runner(EXPONENT)  # It keeps 8 plans.
    replays = [counts_of_a_run(interpreter, runner, EXPONENT, grown)["replay"] for grown in [*range(20, 0, -1)] * 2]
    assert replays == [0] * 20 + [1] * 20


@pytest.mark.parametrize(
    ("name", "launches"), [("encoder", 6), ("separate-heads", 2), ("squeeze-excite", 2), ("softmax-top", 1)]
)
def test_blocks_need_no_more_launches_than_these(interpreter, name, launches):
    runner = Runner(case := CASES[name])
    assert_right(runner, case)
    assert counts_of_a_run(interpreter, runner, case)["launch"] == launches


def test_a_recurrent_layer_is_one_launch_however_long(interpreter):
    def build(b, x, h):
        return b.lstm(x, None, weights(b, 4, 16), h, h, reverse=False)

    runner = Runner(case := Case(build, ((2, "3", 16), (2, 4))))
    assert_right(runner, case)
    assert counts_of_a_run(interpreter, runner, case, 20)["launch"] == 1


@pytest.mark.parametrize("bad", [7, -8, 2**32])
@pytest.mark.parametrize("take", [lambda b, *given: b.take(*given, axis=0), lambda b, *given: b.take_nd(*given)])
def test_an_id_out_of_range_raises_even_in_a_replay(generated_kernels, take, bad):
    case = Case(lambda b, ids: b.exp(take(b, weights(b, 7, 4), ids)), (("3",),), "int64")
    runner = Runner(case)
    for _ in range(2):
        with pytest.raises(InputError, match=f"index {bad} is out of range"):
            runner(np.array([1, bad, 2]))
        assert_right(runner, case)


def test_a_box_that_needs_too_many_samples_raises(generated_kernels):
    x, boxes = (case := CASES["roi-align"]).inputs()
    boxes[1, 2] = 1e9
    with pytest.raises(InputError, match="above the limit of 4096"):
        Runner(case)(x, boxes)


def test_a_negative_id_raises_unless_it_counts_from_the_end(generated_kernels):
    runner = Runner(Case(lambda b, ids: b.take(weights(b, 7, 4), ids, axis=0), (("3",),), "int64"))
    with pytest.raises(InputError, match="index -1 is out of range"):
        runner(np.array([1, -1, 2]))


def test_tensors_too_large_for_32_bit_indices_run_plainly(interpreter, monkeypatch):
    monkeypatch.setattr(segment, "MOST_ELEMENTS", 39)
    assert counts_of_a_run(interpreter, Runner(LAYERS), LAYERS)["launch"] == 0


def test_a_segment_outlives_an_arena_that_does_not_fit(interpreter):
    runner = Runner(LAYERS)
    assert_right(runner, LAYERS)
    interpreter.machine.memory = 5000
    with pytest.raises(OutOfMemoryError):
        runner(*LAYERS.inputs(100))
    assert_right(runner, LAYERS)


def random_moves(b, x, seed):
    """Moves and arithmetic in any order, so that views lie over views."""
    generator, values = np.random.default_rng(seed), [x, b.reshape(weights(b, 24), shape=x.shape)]

    def choose(options):
        return options[generator.integers(len(options))]

    for _ in range(10):
        y = choose(values[-3:])
        axis = choose([y.rank - 1, int(generator.integers(y.rank))])
        alike = [each for each in values if each.shape == y.shape]
        match choose(["transpose", "slice", "concat", "merge", "split", "unit", "squeeze", "stretch", "add", "add"]):
            case "transpose":
                y = b.transpose(y, order=generator.permutation(y.rank).tolist())
            case "slice":
                y = b.slice(y, axis=axis, start=y.shape[axis] // 2, count=(y.shape[axis] + 1) // 2)
            case "concat":
                y = b.concat(y, choose(alike), axis=axis)
            case "merge" if axis:
                y = b.reshape(y, shape=(*y.shape[: axis - 1], y.shape[axis - 1] * y.shape[axis], *y.shape[axis + 1 :]))
            case "split" if isinstance(y.shape[axis], int) and y.shape[axis] % 2 == 0:
                y = b.reshape(y, shape=(*y.shape[:axis], 2, y.shape[axis] // 2, *y.shape[axis + 1 :]))
            case "unit":
                y = b.reshape(y, shape=(*y.shape[: axis + 1], 1, *y.shape[axis + 1 :]))
            case "squeeze":
                y = b.reshape(y, shape=[size for size in y.shape if size != 1] or [1])
            case "stretch":
                y = b.broadcast_to(y, shape=[2 if size == 1 else size for size in y.shape])
            case _:
                y = b.add(b.sin(y), choose(alike))
        values.append(y)
    return [values[-1], choose(values)]


@pytest.mark.parametrize("seed", range(80))
def test_views_of_views_give_the_plain_answer(generated_kernels, seed):
    case = Case(lambda b, x: random_moves(b, x, seed), (("2", 3, 4),))
    assert_right(Runner(case), case)
