"""On one predictor, concurrent threads get their own answers, and a serial program gets Paddle's or an error."""

import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_files import Legacy

from pdrt.errors import StateError
from pdrt.inference import Config, create_predictor, sharing


class Shared:
    def __init__(self, folder):
        self.predictor = create_predictor(Config(folder))
        self.run = self.predictor.run

    def feed(self, a, b=0):
        for name, value in ("a", a), ("b", b):
            if value is not None:
                self.predictor.get_input_handle(name).copy_from_cpu(np.full((1, 3), value, "float32"))

    def fetch(self):
        return self.predictor.get_output_handle("y").copy_to_cpu()[0, 0]

    def call(self, a, b=0):
        self.feed(a, b)
        self.run()
        return self.fetch()


@pytest.fixture
def shared(subtraction):
    return Shared(subtraction)


@pytest.fixture
def elsewhere(monkeypatch):
    """Calls a function in one other thread, and waits for it. The calls are serial, so patience would be in vain."""
    monkeypatch.setattr(sharing, "PATIENCE_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        yield lambda *call: pool.submit(*call).result()


def in_a_new_thread(*call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(*call).result()


def test_eight_threads_get_their_own_answers(shared):
    def work(thread):
        return [shared.call(1000 * thread + step, thread) for step in range(200)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert answers == [[999 * thread + step for step in range(200)] for thread in range(8)]


def test_a_reader_waits_for_a_thread_that_is_slow_to_read_its_own_answer(shared, monkeypatch):
    monkeypatch.setattr(sharing, "PATIENCE_SECONDS", 60)

    def read_once_awaited():
        while not shared.predictor._slots._sharing.busy:
            time.sleep(0.001)
        return shared.fetch()

    shared.feed(5, 2)
    shared.run()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (shared.feed(70, 10), shared.run())).result()
        other = pool.submit(read_once_awaited)
        assert (shared.fetch(), other.result()) == (3, 60)


def test_two_threads_that_take_turns_step_by_step_get_their_own_answers(shared, elsewhere):
    shared.feed(1)
    elsewhere(shared.feed, 2)
    shared.run()
    elsewhere(shared.run)
    assert (shared.fetch(), elsewhere(shared.fetch)) == (1, 2)


def test_two_threads_in_lockstep_get_their_own_answers(shared):
    barrier = threading.Barrier(2, timeout=10)

    def work(value):
        shared.feed(value)
        barrier.wait()
        shared.run()
        barrier.wait()
        return shared.fetch()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [1, 2])) == [1, 2]


def test_a_whole_call_by_another_thread_between_any_two_steps_changes_nothing(shared, elsewhere):
    shared.feed(5, None)
    assert elsewhere(shared.call, 70, 10) == 60
    shared.feed(None, 2)
    assert elsewhere(shared.call, 80, 10) == 70
    shared.run()
    assert elsewhere(shared.call, 90, 10) == 80
    assert shared.fetch() == 3


@pytest.mark.parametrize("warmed_up", [False, True])
def test_one_thread_can_feed_for_another(shared, elsewhere, warmed_up):
    if warmed_up:
        shared.call(99)
    for value in 1, 2, 3:
        elsewhere(shared.feed, value)
        shared.run()
        assert shared.fetch() == elsewhere(shared.fetch) == value


def test_a_thread_that_has_ended_can_have_fed_for_one_that_never_read_its_warm_up(shared):
    shared.feed(99)
    shared.run()
    in_a_new_thread(shared.feed, 1)
    shared.run()
    assert shared.fetch() == 1


@pytest.mark.parametrize(("warm_up_is_read", "worker_ends"), [(False, True), (True, True), (True, False)])
def test_a_worker_can_feed_and_run_for_a_thread_that_warmed_up(shared, elsewhere, warm_up_is_read, worker_ends):
    shared.feed(99)
    shared.run()
    if warm_up_is_read:
        shared.fetch()
    for value in 1, 2:
        (in_a_new_thread if worker_ends else elsewhere)(lambda a: (shared.feed(a), shared.run()), value)
        assert shared.fetch() == value


def test_an_input_set_once_serves_every_thread(shared, elsewhere):
    shared.feed(5, 1)
    assert elsewhere(shared.call, 20, None) == 19


@pytest.mark.parametrize("worker_runs", [False, True])
def test_an_answer_is_refused_if_a_living_thread_replaced_it_and_reads_none(shared, elsewhere, worker_runs):
    shared.feed(99)
    if worker_runs:
        shared.run()
    elsewhere(shared.feed, 1)
    (elsewhere if worker_runs else lambda call: call())(shared.run)
    with pytest.raises(StateError, match="clone"):
        shared.fetch()


def test_mixing_a_new_input_with_one_that_another_thread_replaced_is_refused(shared, elsewhere):
    shared.call(5, 1)
    elsewhere(shared.call, 50, 10)
    with pytest.raises(StateError, match="input 'b'"):
        shared.call(6, None)
    assert shared.call(6, 1) == 5


def test_reading_again_after_another_thread_ran_is_refused(shared, elsewhere):
    shared.call(1)
    elsewhere(shared.call, 2)
    with pytest.raises(StateError, match="clone"):
        shared.fetch()


def test_a_thread_whose_input_was_never_run_gets_no_answer(shared, elsewhere):
    shared.feed(1)
    elsewhere(shared.call, 2)
    with pytest.raises(StateError, match="no data"):
        shared.fetch()


class PaddleHandles:
    """Paddle's handles on a model whose outputs 2 and 3 are its inputs 0 and 1."""

    def __init__(self):
        self.tensors = [{"copy_to_cpu": None, "shape": [0], "lod": []} for _ in range(4)]

    def call(self, index, method, argument=None):
        tensor = self.tensors[index]
        if method == "run":
            self.tensors[2:] = map(dict, self.tensors[:2])
        elif method in ("copy_from_cpu", "share_external_data"):
            tensor.update(copy_to_cpu=argument.ravel().tolist(), shape=list(argument.shape))
        elif method in ("reshape", "set_lod"):
            tensor["shape" if method == "reshape" else "lod"] = argument
        return tensor.get(method)


def random_call(rng):
    """Each array has two rows and six elements, so any shape and LoD here fit it."""
    shape = rng.choice([[2, 1, 3], [2, 3, 1]])
    array = np.full(shape, rng.randrange(10**6), "float32")
    lod = [[0, *sorted(rng.choices(range(3), k=2)), 2]]
    writes = [("copy_from_cpu", array), ("copy_from_cpu", array), ("share_external_data", array)]
    write = rng.randrange(2), *rng.choice([*writes, ("reshape", shape), ("set_lod", lod)])
    read = rng.choice([0, 1, 2, 2, 3, 3]), rng.choice(["copy_to_cpu", "copy_to_cpu", "shape", "lod"])
    return rng.choice([write, write, (0, "run"), read, read])


def call_predictor(predictor, index, method, *argument):
    handle = predictor.get_input_handle("abyz"[index])
    answer = getattr(predictor if method == "run" else handle, method)(*argument)
    return answer.ravel().tolist() if isinstance(answer, np.ndarray) else answer


@pytest.mark.parametrize("threads", [1, 2, 3, 4])
def test_random_serial_programs_get_paddles_answer_or_a_state_error(tmp_path, elsewhere, threads):
    """One thread makes all the runs. If two fed and ran, each would be owed its own answer."""
    model = Legacy().feed("a", shape=(-1, -1, -1)).feed("b", shape=(-1, -1, -1), col=1)
    model.op("assign", "a", "y")
    model.op("assign", "b", "z")
    original, outcomes = create_predictor(Config(model.fetch("y", "z").save(tmp_path))), Counter()
    with ThreadPoolExecutor(1) as pool:
        places = [lambda f, *rest: f(*rest), in_a_new_thread, elsewhere, lambda *call: pool.submit(*call).result()]
        for seed in range(60):
            rng, predictor, paddle = random.Random(seed), original.clone(), PaddleHandles()
            start = [(index, "copy_from_cpu", np.zeros((2, 3, 1), "float32")) for index in (0, 1)]
            place = places[0]
            for call in [*start, *(random_call(rng) for _ in range(40))]:
                place = rng.choice([place, rng.choice(places[:threads])])
                if call[1] == "run":
                    place = places[seed % threads]
                expected = paddle.call(*call)
                try:
                    assert place(call_predictor, predictor, *call) == expected, f"seed {seed}"
                    outcomes["answered"] += expected is not None
                except StateError:
                    outcomes["refused"] += expected is not None
    assert outcomes["refused"] <= (outcomes["answered"] if threads > 1 else 0), outcomes
