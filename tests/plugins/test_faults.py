import os

import numpy as np
import pytest
from digits import output_of, script
from model_files import DENSE_OF_X, Legacy, X, dense_legacy

import pdrt
from pdrt import plugins
from pdrt.cli import main
from pdrt.errors import BackendUnavailableError, InternalError, UnsupportedError
from pdrt.formats.schema import AttrType

HEADER = """
from pdrt.lowering import Lowering
from pdrt.plugins import Backend, hookimpl
PDRT_SPEC_VERSION = 1
"""


def hook(signature, body):
    return f"@hookimpl\ndef pdrt_{signature}:\n    {body}\n"


OPENS = HEADER + hook("open_backend(options)", "return Backend()")
SPOILS_RELU = hook("lowerings()", "return {'relu': Lowering(lambda b, op: op.input('X'))}")
FAULTS = {
    "no import": ("import no_such_library", "no_such_library"),
    "exits": ("raise SystemExit('no licence')", "no licence"),
    "outdated": (OPENS + "PDRT_SPEC_VERSION = 0", "written for version 0"),
    "unknown hook": (OPENS + hook("lowering()", "pass"), "pdrt_lowering"),
    "unknown argument": (OPENS + hook("devices(colour)", "pass"), "colour"),
    "opening raises": (HEADER + hook("open_backend(options)", "raise KeyError('oops')"), "oops"),
    "devices raises": (OPENS + hook("devices()", "raise KeyError('oops')"), "oops"),
    "lowerings raises": (OPENS + hook("lowerings()", "raise KeyError('oops')"), "oops"),
    "passes raises": (OPENS + SPOILS_RELU + hook("passes()", "raise KeyError('oops')"), "oops"),
    "devices is text": (OPENS + hook("devices()", "return 'npu'"), "list of names"),
    "bare lowering": (OPENS + hook("lowerings()", "return {'relu': print}"), "Lowering objects"),
    "bare core op": (OPENS + hook("core_ops()", "return {'mine': print}"), "CoreOp objects"),
    "taken core op": (OPENS + "from pdrt.ops import op\nop(print, 'matmul')(lambda xp: None)", "name is in use"),
    "taken pass": (OPENS + hook("passes()", "return {'lower_pass': print}"), "already provides"),
}


@pytest.mark.filterwarnings("ignore:.*defines the core op")
@pytest.mark.parametrize(("source", "reason"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_plugin_is_reported_and_the_others_work(install, tmp_path, capsys, source, reason):
    install(faulty=source, sound=OPENS + hook("devices()", "return ['npu']"))
    assert main(["backends"]) == 0
    _, faulty = capsys.readouterr().out.split("\nfaulty")
    assert "broken" in faulty and reason in faulty and faulty.split()[-3:] == ["sound", "npu", "ready"]
    folder = dense_legacy().save(tmp_path / "model")
    for options in {}, {"backend": "sound"}, {"device": "npu"}:
        np.testing.assert_array_equal(pdrt.load(folder, **options).run({"x": X})["y"], DENSE_OF_X)
    with pytest.raises(BackendUnavailableError, match=reason):
        pdrt.load(folder, backend="faulty")


def test_a_plugin_cannot_take_a_built_in_name(install, tmp_path, capsys):
    install(numpy=OPENS + SPOILS_RELU)
    main(["backends"])
    assert "numpy (pdrt_numpy)" in capsys.readouterr().out
    np.testing.assert_array_equal(pdrt.load(dense_legacy().save(tmp_path / "model")).run({"x": X})["y"], DENSE_OF_X)


BUGGY = """
class Buggy(Backend):
    def kernel(self, node, default):
        return {kernel}
    def passes(self, default):
        return {passes}
""" + hook("open_backend(options)", "return Buggy()")
BUGS = {
    "kernel": HEADER + BUGGY.format(kernel="lambda *arrays, **attrs: int('typo')", passes="default"),
    "lowering": OPENS + hook("lowerings()", "return {'relu': Lowering(lambda b, op: int('typo'))}"),
    "pass": HEADER
    + BUGGY.format(kernel="default", passes="['buggy_pass']")
    + hook("passes()", "return {'buggy_pass': lambda argument: int('typo')}"),
}


@pytest.mark.parametrize("source", BUGS.values(), ids=BUGS)
def test_a_bug_in_a_plugin_is_not_blamed_on_the_model_or_its_input(install, tmp_path, source):
    install(buggy=source)
    with pytest.raises(InternalError, match=r"ValueError.*typo") as raised:
        pdrt.load(dense_legacy().save(tmp_path / "model"), backend="buggy")(X)
    assert type(raised.value.__cause__) is ValueError


@pytest.mark.parametrize(
    ("body", "error"), [("int('typo')", InternalError), ("op.choice('mode', of=(), default=1)", UnsupportedError)]
)
def test_a_branch_neither_hides_nor_renames_the_failure_of_a_lowering(install, tmp_path, body, error):
    install(buggy=HEADER + hook("lowerings()", f"return {{'relu': Lowering(lambda b, op: {body})}}"))
    model = Legacy().feed("x").feed("taken", 1, (1,), "bool")
    model.begin_block()
    model.op("relu", "x", "x")
    block = model.end_block("conditional_block", {"Cond": "taken"}, {})
    block.attrs.add(name="is_scalar_condition", type=AttrType.BOOLEAN, b=True)
    with pytest.raises(error, match="relu") as raised:
        pdrt.load(model.fetch("x").save(tmp_path / "model"))
    assert "conditional_block" not in str(raised.value)


def test_a_changed_plugin_never_meets_the_models_that_it_compiled_before(tmp_path):
    site, model = tmp_path / "site", Legacy().feed("x")
    (site / "gain-1.dist-info").mkdir(parents=True)
    (site / "gain-1.dist-info/METADATA").write_text("Name: gain\nVersion: 1\n")
    (site / "gain-1.dist-info/entry_points.txt").write_text("[pdrt]\ngain = pdrt_gain\n")
    model.op("gain", "x", "y")
    source = "model = pdrt.load(sys.argv[1]); print(scores(model, np.ones((1, 3), 'f4')).sum(), model.engine.is_cached)"
    command = script(source, model.fetch("y").save(tmp_path / "model"))
    for gain in 2, 3:
        (site / "pdrt_gain.py").write_text(
            "from pdrt import lowering, plugins\nPDRT_SPEC_VERSION = 1\n@plugins.hookimpl\ndef pdrt_lowerings():\n"
            f"    return {{'gain': lowering.Lowering(lambda b, op: b.mul(op.input('X'), {gain}))}}\n"
        )
        variables = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        assert output_of(command, env=variables).split() == [f"{3 * gain}.0", "True"]


def test_of_two_plugins_with_one_pass_name_the_second_is_set_aside(install):
    source = OPENS + hook("passes()", "return {'our_pass': print}")
    install(first=source, second=source)
    assert [(name, "already provides" in reason) for name, reason in plugins.installed().broken.items()] == [
        ("second", True)
    ]
