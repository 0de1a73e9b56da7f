"""The interface has what real Paddle's has, as tools/record/interface.py recorded it."""

import ast
import inspect
import json
from pathlib import Path

import pytest

from pdrt import inference
from pdrt.inference.config_state import PassBuilder


@pytest.fixture(params=["paddle2", "paddle3"])
def recorded(request):
    return json.loads(Path(__file__).with_name(f"{request.param}.json").read_text())


def test_every_name_and_enum_member_is_there(recorded):
    assert set(recorded["names"]) <= set(inference.__all__)
    for name, members in recorded["enums"].items():
        assert {member: getattr(inference, name)[member] for member in members} == members
    assert str(inference.DataType.INT64) == "PaddleDType.INT64"


def test_every_method_takes_paddles_keywords_with_its_defaults(recorded):
    for path, parameters in recorded["methods"].items():
        owner, name = path.split(".")
        method = getattr(PassBuilder if owner == "PassBuilder" else getattr(inference, owner), name)
        if parameters is None or method.__name__ == "refuse":
            continue
        ours, theirs = list(inspect.signature(method).parameters.values())[1:], parameters.split()
        assert all(extra.default is not extra.empty for extra in ours[len(theirs) :]), path
        assert len(ours) >= len(theirs), path
        for our, (keyword, _, default) in zip(ours, (each.partition("=") for each in theirs)):
            assert keyword == "/" or (our.name, our.kind) == (keyword, our.POSITIONAL_OR_KEYWORD), path
            if default in ("[]", "set()", "{}"):
                assert len(our.default) == 0, path
            else:
                assert our.default == (ast.literal_eval(default) if default else our.empty), path


def test_a_new_config_answers_as_paddles_does(recorded):
    config, expected = inference.Config(), recorded["getters"]
    if recorded["release"].startswith("2"):  # The table has Paddle 3's rows.
        del expected["summary"]
    assert {name: getattr(config, name)() for name in expected} == expected
