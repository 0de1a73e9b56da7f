"""What a long-lived process needs: threads, forks, pickles, interrupts and flat memory."""

import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from digits import DIGITS, output_of, pictures, scores
from model_files import Legacy, loop_legacy

import pdrt
import pdrt.testing
from pdrt.formats import load_program_from_memory
from pdrt.inference import Config, create_predictor
from pdrt.lowering import lower
from pdrt.testing import cases
from pdrt_backends.numpy.native import loader

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def model():
    return pdrt.load(DIGITS)


def new_predictor():
    return create_predictor(Config(str(DIGITS / "inference.json"), str(DIGITS / "inference.pdiparams")))


def predict(predictor, x):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


@pytest.mark.parametrize("sharing", ["model", "clones"])
def test_eight_threads_get_exactly_their_serial_answers(model, sharing):
    run, source = (scores, model) if sharing == "model" else (predict, new_predictor())
    inputs = [pictures(seed, 1 + seed % 3, 16 + seed, 40 - seed) for seed in range(24)]
    serial = [run(source, x).tobytes() for x in inputs]

    def wrong_answers(seed):
        own = source if sharing == "model" else source.clone()
        order = np.random.default_rng(seed).integers(len(inputs), size=1250)
        return sum(run(own, inputs[at]).tobytes() != serial[at] for at in order)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(wrong_answers, range(8))) == [0] * 8


def test_new_shapes_leave_no_memory_or_code_behind(model):
    def run_shapes(count):
        for height, width in random.integers(8, 49, (count, 2)):
            scores(model, np.ascontiguousarray(largest[:, :, :height, :width]))
        return tracemalloc.get_traced_memory()[0]

    random, largest = np.random.default_rng(0), pictures(0, 1, 48, 48)
    scores(model, largest)
    kernels = len(loader._addresses)
    tracemalloc.start()
    try:
        settled = run_shapes(200)
        assert run_shapes(400) - settled < 30_000
    finally:
        tracemalloc.stop()
    assert len(loader._addresses) == kernels


def test_dropped_predictors_leave_no_threads_objects_or_code():
    def after(count):
        for _ in range(count):
            predict(new_predictor(), pictures(0))
        gc.collect()
        return len(gc.get_objects()), threading.active_count(), len(loader._addresses)

    (objects, *before), (later_objects, *later) = after(2), after(10)
    assert later == before
    assert later_objects - objects < 50


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("interface", ["model", "predictor"])
def test_a_dropped_model_frees_its_weights_with_no_collection(tmp_path, monkeypatch, interface, cached):
    monkeypatch.setenv("PDRT_CACHE_DIR", str(tmp_path / "cache" if cached else os.devnull))
    built = Legacy().feed("x", shape=(-1, 512))
    built.weight("w", np.random.default_rng(0).standard_normal((512, 2048), "float32"))
    built.op("matmul_v2", {"X": "x", "Y": "w"}, "h")
    built.op("scale", "h", "y", scale=3.0)
    built.fetch("y").save(tmp_path / "model")
    load = pdrt.load if interface == "model" else lambda path: create_predictor(Config(str(path)))
    load(DIGITS)
    gc.disable()
    tracemalloc.start()
    try:
        loaded = load(tmp_path / "model")
        weight = weakref.ref(loaded.engine.weight("w"))
        del loaded
        assert weight() is None
        assert max(trace.size for trace in tracemalloc.take_snapshot().traces) < 1 << 20
    finally:
        tracemalloc.stop()
        gc.enable()


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("meanwhile", ["idle", "running", "compiling"])
def test_a_forked_child_runs_and_loads_models(model, meanwhile):
    x, stop = pictures(0, 16, 48, 48), threading.Event()
    want = scores(model, x)

    def keep_busy():
        while meanwhile != "idle" and not stop.wait(0.001):
            scores(model if meanwhile == "running" else pdrt.load(DIGITS), x)

    def check():
        for each in model, pdrt.load(DIGITS):
            np.testing.assert_array_equal(scores(each, x), want)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(4):
                child = multiprocessing.get_context("fork").Process(target=check)
                child.start()
                child.join(120)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
        busy.result()


def test_a_pickled_model_works_where_its_files_are_absent(tmp_path):
    copied = pdrt.load(shutil.copytree(DIGITS, tmp_path / "model"), threads=1)
    shutil.rmtree(tmp_path / "model")
    restored = pickle.loads(pickle.dumps(copied))
    np.testing.assert_array_equal(scores(restored, pictures(0)), scores(copied, pictures(0)))
    assert restored.engine.backend.threads == 1


@pytest.mark.parametrize("case", pdrt.testing.cases("smoke"), ids=str)
def test_a_pickled_model_of_any_era_gives_paddles_answers(tmp_path, case):
    restored = pickle.loads(pickle.dumps(pdrt.load(case.save(tmp_path))))
    inputs, outputs = case.runs[0]
    answers = restored(*(pdrt.LoDTensor(*tensor) for tensor in inputs))
    assert list(answers) == case.output_names
    for got, want in zip(answers.values(), [] if case.shapes_only else outputs):
        pdrt.testing.assert_matches(got.data if isinstance(got, pdrt.LoDTensor) else got, want.array)


def test_ctrl_c_stops_an_endless_loop_and_the_next_run_is_right(tmp_path):
    squaring = pdrt.load(loop_legacy().save(tmp_path))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            squaring(np.ones((1, 3), "float32"))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert scores(squaring, np.full((1, 3), 2, "float32")).tolist() == [[256] * 3]


def test_importing_and_running_change_nothing_in_the_process_and_print_nothing():
    source = """
        import logging, os, signal, sys, warnings
        import numpy as np

        def state():
            tiny, third = np.float32(1e-38) / np.float32(64), np.float32(1) / np.float32(3)
            return (
                [signal.getsignal(number) for number in signal.valid_signals()],
                (logging.root.level, logging.root.handlers[:], logging.root.manager.disable),
                dict(os.environ),
                (tiny.tobytes(), third.tobytes(), np.geterr()),  # flushing to zero, and rounding
                (sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook),
            )

        before = state()
        import pdrt, pdrt.inference
        pdrt.load(sys.argv[1])(np.ones((64, 3, 16, 16), "float32"))
        assert state() == before
    """
    assert output_of([sys.executable, "-c", textwrap.dedent(source), DIGITS]) == ""


@pytest.mark.parametrize("family", ["fluid_control", "control", "reductions"])
def test_lowering_leaves_no_graph_for_the_cycle_collector(family):
    programs = [load_program_from_memory(case.program, case.params) for case in cases(family)]
    gc.disable()
    try:
        graphs = [weakref.ref(node) for program in programs for node in lower(program).graph.nodes]
        assert graphs and [node() for node in graphs if node()] == []
    finally:
        gc.enable()
