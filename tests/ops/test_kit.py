"""The conformance kit itself: it must notice a wrong answer."""

import dataclasses

import numpy as np
import pytest

from pdrt.errors import ConfigError
from pdrt.testing import Run, Tensor, archive, assert_matches, cases, check, families

LOWEST = np.finfo("float32").min


def smoke(name):
    return next(case for case in cases("smoke") if str(case) == f"smoke/{name}/2.6.2")


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.float32([1.001]), np.float32([1])),
        (np.float64([1]), np.float32([1])),
        (np.float32(1), np.float32([1])),
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([-np.inf]), np.float32([np.inf])),
        (np.float32([LOWEST, 1.1]), np.float32([LOWEST, 1])),
        (np.int64([2**60 + 1]), np.int64([2**60])),
    ],
)
def test_a_wrong_value_shape_or_dtype_does_not_match(got, want):
    with pytest.raises(AssertionError):
        assert_matches(got, want)


def test_rounding_errors_nans_and_empty_tensors_match():
    assert_matches(np.float32([1.00001, 1e-6, np.nan, np.inf]), np.float32([1, 0, np.nan, np.inf]))
    assert_matches(np.zeros((0, 6), "float32"), np.zeros((0, 6), "float32"))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [(lambda array: Tensor(array + 1, []), "Not equal"), (lambda array: Tensor(array, [[0, 1]]), "LoD")],
)
def test_check_looks_at_the_values_and_lod_of_later_runs(spoil, complaint):
    case = smoke("relu")
    first, second = case.runs
    spoilt = dataclasses.replace(case, runs=[first, Run(second.inputs, [spoil(second.outputs[0].array)])])
    with pytest.raises(AssertionError, match=f"(?s)(?=.*run 1).*{complaint}"):
        check(spoilt)


def test_check_looks_at_names():
    with pytest.raises(AssertionError, match="output names"):
        check(dataclasses.replace(smoke("relu"), output_names=["other"]))


@pytest.mark.parametrize("family", ["smoke", "refusals"])
def test_an_archive_is_written_back_as_it_was_read(tmp_path, family):
    archive.write(tmp_path / f"{family}.xz", cases(family))
    for copy, case in zip(archive.read(tmp_path / f"{family}.xz"), cases(family), strict=True):
        np.testing.assert_equal(vars(copy), vars(case))


def test_an_unknown_family_is_refused_with_the_known_ones():
    with pytest.raises(ConfigError, match="smoke"):
        cases("absent")


def test_the_archives_are_small_and_hold_no_call_stacks():
    assert sum((archive.FOLDER / f"{family}.xz").stat().st_size for family in families()) < 1_400_000
    assert not [case for case in cases() if b'File "' in case.program or b'File \\"' in case.program]
