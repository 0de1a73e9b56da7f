"""Checking, timing, choosing and caching the ways to compute a step."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from core_graphs import CASES, Case, Runner, conv, hardswish, linear, weights
from cupy_standin import cuda
from gpu_runs import assert_right, counts_of_a_run

from pdrt.errors import InternalError
from pdrt.testing.checking import assert_matches
from pdrt_backends.cupy import compiler, cublas, toolchain, tuning
from pdrt_backends.cupy.kernels import candidates, expressions

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:pdrt_backends")

LAYERS = Case(lambda b, x: linear(b, b.exp(linear(b, x, 8)), 4), (("5", 8),))
DEEP = {
    "matmul": Case(lambda b, x: b.tanh(linear(b, b.slice(b.neg(x), axis=1, start=8, count=530), 260)), (("9", 540),)),
    "pointwise": Case(
        lambda b, x: b.add(conv(b, x, (1, 1), 256), b.slice(x, axis=3, start=0, count=256)), (("1", "3", "4", 512),)
    ),
    "conv": Case(lambda b, x: hardswish(b, conv(b, x, (3, 3), 24, pad=1)), (("2", "3", "4", 64),)),
    "grouped": Case(lambda b, x: conv(b, x, (3, 3), 10, stride=2, pad=1, groups=2), (("2", "5", "4", 116),)),
    "batched": Case(lambda b, x, y: b.matmul(x, y), (("2", "5", 520), ("2", 520, "7"))),
}


@pytest.fixture
def choose(monkeypatch):
    """A function that leaves each product only its candidate at an index, and says how many it had."""
    step, had = compiler.Step, []

    def only(index):
        def narrowed(*fields):
            *others, proposed = fields
            had.append(len(proposed))
            return step(*others, [replace(proposed[min(index, len(proposed) - 1)], fill=(0, np.inf))])

        monkeypatch.setattr(compiler, "Step", narrowed)
        return had

    return only


@pytest.mark.parametrize("precision", ["float32", "tf32", "float16"])
@pytest.mark.parametrize(
    ("name", "count"), [("matmul", 6), ("pointwise", 6), ("conv", 5), ("grouped", 5), ("batched", 5)]
)
def test_each_candidate_gives_the_plain_answer(generated_kernels, choose, name, count, precision):
    inputs = DEEP[name].inputs()
    (want,) = Runner(DEEP[name], "cpu")(*inputs)
    for index in range(count):
        had = choose(index)
        runner = Runner(DEEP[name], precision=precision)
        (first,), (captured,) = runner(*inputs), runner(*inputs)
        np.testing.assert_array_equal(first, captured)
        assert np.abs(first - want).max() / np.abs(want).max() < (1e-5 if precision == "float32" else 5e-3)
    assert max(had) == count


@pytest.mark.parametrize("index", range(6))
def test_infinities_in_a_product_stay_infinite(generated_kernels, choose, index):
    choose(index)
    case = Case(lambda b, x: b.matmul(x, b.constant(np.full((512, 256), 0.5, np.float32))), (("3", 512),))
    (x,) = case.inputs()
    x[0, 3], x[1, 300] = np.inf, np.nan
    assert_matches(*Runner(case)(x), *Runner(case, "cpu")(x))


def test_tf32_rounds_a_factor_for_no_other_reader(generated_kernels):
    def build(b, x):
        y = b.exp(x)
        return [b.matmul(y, weights(b, 8, 8)), b.reduce(y, kind="max", axes=(1,))]

    case = Case(build, (("5", 8),))
    _, got = Runner(case, precision="tf32")(*case.inputs())
    np.testing.assert_allclose(got, np.exp(*case.inputs()).max(1, keepdims=True), 1e-6)


def timed_as(monkeypatch, seconds):
    """Candidates take these times in turn. Gives a list with an entry for each that was timed."""
    times, timed = itertools.cycle(seconds), []
    monkeypatch.setattr(tuning, "seconds_of", lambda *given: timed.append(next(times)) or timed[-1])
    return timed


def test_the_fastest_is_chosen_and_the_next_process_times_nothing(interpreter, monkeypatch):
    case = DEEP["pointwise"]
    timed = timed_as(monkeypatch, [5, 4, 3, 2, 1])
    for _ in range(2):
        runner = Runner(case)
        assert_right(runner, case)
        assert counts_of_a_run(interpreter, runner, case)["gemm"] == 1
        assert timed == [5, 4, 3, 2, 1]


def test_the_depth_is_split_only_where_the_card_is_not_full(interpreter, monkeypatch):
    case, timed = Case(lambda b, x: linear(b, x, 16), (("8", 512),)), timed_as(monkeypatch, [1])
    runner = Runner(case)
    for grown, count in (0, 5), (1, 0), (600, 3):
        timed.clear()
        assert_right(runner, case, grown)
        assert len(timed) == count


def test_a_choice_for_few_columns_does_not_serve_many(interpreter, monkeypatch):
    case, timed = Case(lambda b, x, y: b.matmul(x, y), ((8, 512), (512, "4"))), timed_as(monkeypatch, [1])
    runner = Runner(case)
    assert_right(runner, case)
    timed.clear()
    assert_right(runner, case, 900)
    assert len(timed) == 3


def test_a_short_kernel_is_timed_in_a_graph(interpreter):
    with Runner(LAYERS).session as session:
        runs = []
        assert 0 < tuning.seconds_of(session, lambda: cuda.enqueue(session.stream.ptr, lambda: runs.append(1))) < 1
    assert interpreter.machine.counts["replay"] in (0, 4) and len(runs) in (2, 65, 66)


def test_without_cublas_the_other_candidates_serve(interpreter, monkeypatch):
    def missing():
        raise OSError("no such library")

    monkeypatch.setattr(cublas, "shared_library", missing)
    assert_right(Runner(DEEP["pointwise"]), DEEP["pointwise"])


def test_checked_kernels_come_from_the_disk_next_time(interpreter):
    assert_right(Runner(LAYERS), LAYERS)
    interpreter.built.clear()
    assert counts_of_a_run(interpreter, Runner(LAYERS), LAYERS)["launch"] == 2
    assert not interpreter.built


def test_a_wrong_kernel_is_replaced_in_every_process(interpreter, monkeypatch):
    monkeypatch.setitem(expressions.TEMPLATES["float32"], "exp", "tl.exp({0}) * 1.002")
    for _ in range(2):
        runner = Runner(LAYERS)
        with pytest.warns(RuntimeWarning, match="generated GPU kernels .* gave a wrong answer"):
            runner(np.zeros((5, 8), np.float32))
        for _ in range(2):
            counts = counts_of_a_run(interpreter, runner, LAYERS)
            assert (counts["launch"], counts["capture"]) == (1, 0)


def test_a_wrong_candidate_is_never_chosen_however_fast(interpreter, monkeypatch):
    case = DEEP["conv"]
    monkeypatch.setattr(candidates.maps, "finish", lambda code, total, *others: total)
    timed_as(monkeypatch, [5, 4, 3, 2, 1])
    runner = Runner(case)
    with pytest.warns(RuntimeWarning, match="gave a wrong answer"):
        assert_right(runner, case)
    assert counts_of_a_run(interpreter, runner, case)["launch"] == 1


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda binary: "no ptxas", "did not compile: no ptxas"),
        (lambda binary: binary._replace(shared=1 << 20), "refused"),
    ],
)
def test_kernels_that_cannot_be_loaded_are_replaced(interpreter, monkeypatch, spoil, reason):
    build = toolchain.build
    monkeypatch.setattr(toolchain, "build", lambda *given: list(map(spoil, build(*given))))
    with pytest.warns(RuntimeWarning, match=reason):
        assert_right(Runner(CASES["encoder"]), CASES["encoder"])


def test_a_kernel_that_crashes_is_named_and_left_out_next_time(interpreter, monkeypatch):
    case, machine = Case(lambda b, x: b.exp(x), (("5",),)), interpreter.machine
    with monkeypatch.context() as crashing:
        crashing.setattr(machine, "load_kernel", lambda cubin: lambda *given: setattr(machine, "fault", 700))
        with pytest.raises(InternalError, match=r"pointwise .* crashed .* Start it again"):
            assert_right(Runner(case), case)
    machine.fault = 0
    with pytest.warns(RuntimeWarning, match="crashed in an earlier process"):
        assert_right(Runner(case), case)


def test_cupys_tf32_switch_loosens_neither_the_twin_nor_the_plain_route(interpreter, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    case = DEEP["batched"]._replace(shapes=(("5", 300), (300, "7")))
    assert_right(Runner(case), case)
    import cupy

    a, b = case.inputs()
    got = Runner(case).backend.default_kernel("matmul")(cupy.asarray(a), cupy.asarray(b)).get()
    assert got.dtype == np.float32 and np.abs(got - a.astype(np.float64) @ b).max() < 1e-4
