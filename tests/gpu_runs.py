"""Checked runs of a case on the GPU backend."""

from core_graphs import Runner

from pdrt.testing.checking import assert_matches


def assert_right(runner, case, grown=0):
    for got, want in zip(runner(*case.inputs(grown)), Runner(case, "cpu")(*case.inputs(grown)), strict=True):
        assert_matches(got, want)


def counts_of_a_run(interpreter, runner, case, grown=0):
    interpreter.machine.counts.clear()
    assert_right(runner, case, grown)
    return +interpreter.machine.counts
