"""The plugin of docs/backends.md, exactly as it is printed there."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tomli
from model_files import Legacy, X

import pdrt
import pdrt.testing
from pdrt import inference, plugins
from pdrt.plugins import hookspecs

GUIDE = (Path(__file__).parents[2] / "docs/backends.md").read_text()
FILES = dict(re.findall(r"```\w+\n# ([\w.]+)[^\n]*\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def mine(install):
    assert tomli.loads(FILES["pyproject.toml"])["project"]["entry-points"] == {"pdrt": {"mine": "pdrt_mine"}}
    install(mine=FILES["pdrt_mine.py"])
    return importlib.import_module("pdrt_mine")


def one_op(folder, kind, **attrs):
    model = Legacy().feed("x")
    model.op(kind, "x", "y", **attrs)
    return model.fetch("y").save(folder / "model")


def test_every_hook_and_member_of_the_spec_is_documented():
    hooks = [name + str(inspect.signature(hook)) for name, hook in vars(hookspecs).items() if name.startswith("pdrt_")]
    assert hooks and f"version {plugins.SPEC_VERSION} of the spec" in GUIDE
    assert [hook for hook in hooks if f"| `{hook.partition('(')[0]}(" not in GUIDE] == []
    classes = plugins.Backend, plugins.Session, plugins.Compiler, plugins.CompiledSegment, plugins.RunnableSegment
    members = [name for each in classes for name in vars(each) if not name.startswith("_")]
    members += [field.name for field in dataclasses.fields(plugins.Options)]
    assert [name for name in members if not re.search(rf"`{name}[`(]", GUIDE)] == []


def test_an_overridden_kernel_runs_only_on_its_backend(mine, tmp_path):
    folder = one_op(tmp_path, "reduce_max", dim=[1], keep_dim=False, reduce_all=False)
    with mock.patch.object(mine, "my_reduce", wraps=mine.my_reduce) as kernel:
        for backend, calls in (None, 0), ("mine", 1):
            assert pdrt.load(folder, backend=backend).run({"x": X})["y"].tolist() == [3, 1]
            assert kernel.call_count == calls


def test_the_other_nodes_stay_compiled(mine, tmp_path):
    model = Legacy().feed("x")
    model.op("tanh", "x", "t")
    model.op("reduce_max", "t", "y", dim=[1], keep_dim=True, reduce_all=False)
    engine, profile = pdrt.load(model.fetch("y").save(tmp_path / "model"), backend="mine").engine.profiled()
    engine.run([X])
    assert [record.op for record in profile.records if record.kernel == "plain mine"] == ["reduce"]
    assert len(profile.records) == 2


def test_a_pass_emits_its_plugins_core_op_whose_name_another_may_use(install, tmp_path):
    source = FILES["pdrt_squares.py"]
    install(squares=source, other=source.replace("squares", "other").replace("xp.square", "xp.negative"))
    model = Legacy().feed("x")
    model.op("elementwise_mul", {"X": "x", "Y": "x"}, "y", axis=-1)
    folder = model.fetch("y").save(tmp_path / "model")
    for name, expected in [("squares_pass", X * X), ("other_pass", -X)] * 2:
        config = inference.Config(folder)
        config.pass_builder().insert_pass(0, name)
        predictor = inference.create_predictor(config)
        np.testing.assert_array_equal(predictor.engine.run([X])[0][0], expected)


def test_the_compiler_is_the_one_in_the_example():
    example = (Path(__file__).parents[2] / "examples/pdrt-jax/src/pdrt_jax/backend.py").read_text()
    assert example[example.index("class JaxBackend") :] in GUIDE


@pytest.mark.parametrize("backend", [None, "mine"])
def test_a_custom_op_runs_on_any_backend(mine, tmp_path, backend):
    y = pdrt.load(one_op(tmp_path, "soft_clip", limit=2.0), backend=backend).run({"x": X})["y"]
    np.testing.assert_allclose(y, [[2 / 3, 1, 1.2], [2 / 3, 2 / 3, -2 / 3]], rtol=1e-6)


def test_a_pass_runs_when_the_backend_or_the_user_lists_it(mine, tmp_path, monkeypatch):
    monkeypatch.setenv("PDRT_CACHE_DIR", str(tmp_path / "cache"))  # A cached model runs no pass.
    folder, changes, rules = one_op(tmp_path, "soft_clip", limit=3.0), [], mine.reciprocals
    with mock.patch.object(mine, "reciprocals", lambda graph: changes.append(rules(graph))):
        pdrt.load(folder)
        assert changes == []
        pdrt.load(folder, backend="mine")
        config = inference.Config(folder)
        config.pass_builder().insert_pass(0, "mine_reciprocal_pass")
        inference.create_predictor(config)
    assert changes == [True, True]


def test_the_guides_own_test_passes(mine):
    cases = [case for case in pdrt.testing.cases("reductions") if "max" in case.name][:20]
    with mock.patch.object(pdrt.testing, "cases", list):
        exec(FILES["test_mine.py"], module := {})
    assert cases
    for case in cases:
        module["test_backend_agrees_with_paddle"](case)
