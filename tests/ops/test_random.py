"""Random ops cannot match Paddle's values, so their distributions are checked.

Ops with a seed get one. For the others, each bound is over seven standard errors wide.
"""

import numpy as np
import one_op
import pytest
from one_op import f32

from pdrt.errors import InputError

COUNT = 40_000


def shares(draws):
    return np.bincount(draws.ravel().astype(int)) / draws.size


def sized(kind):
    """The inputs and attributes that ask an op for COUNT values."""
    if kind.endswith("_like"):
        return {"inputs": {"Input": np.zeros((COUNT, 1), "float32")}, "shape": [-1]}
    return {"inputs": {}, "shape": [COUNT]}


@pytest.mark.parametrize("kind", ["gaussian_random", "gaussian_random_batch_size_like"])
def test_gaussian_draws_are_normal(tmp_path, kind):
    draws = one_op.legacy(tmp_path, kind, **sized(kind), mean=3.0, std=2.0, seed=1)()
    np.testing.assert_allclose(
        np.quantile(draws, [0.02275, 0.15866, 0.5, 0.84134, 0.97725]), [-1, 1, 3, 5, 7], atol=0.1
    )


@pytest.mark.parametrize("kind", ["uniform_random", "uniform_random_batch_size_like"])
def test_uniform_draws_fill_their_range_evenly(tmp_path, kind):
    draws = one_op.legacy(tmp_path, kind, **sized(kind), min=2.0, max=6.0, seed=1)()
    np.testing.assert_allclose(shares(draws), [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.01)


def test_random_integers_leave_out_the_upper_bound(tmp_path):
    draws = one_op.legacy(tmp_path, "randint", {}, shape=[COUNT], low=-1, high=3, seed=1)()
    np.testing.assert_allclose(shares(draws + 1), [0.25] * 4, atol=0.01)


def test_a_random_permutation_has_each_number_once_in_no_order(tmp_path):
    order = one_op.legacy(tmp_path, "randperm", {}, n=COUNT, seed=1)()
    np.testing.assert_array_equal(np.sort(order), np.arange(COUNT))
    assert abs(np.corrcoef(order, np.arange(COUNT))[0, 1]) < 0.03


def test_bernoulli_draws_follow_their_chances(tmp_path):
    draws = one_op.legacy(tmp_path, "bernoulli", {"X": np.tile(f32(0, 0.2, 1), (COUNT, 1))})()
    np.testing.assert_allclose(draws.mean(axis=0), [0, 0.2, 1], atol=0.02)


def test_multinomial_draws_follow_their_weights(tmp_path):
    draws = one_op.legacy(tmp_path, "multinomial", {"X": f32(1, 0, 3)}, num_samples=COUNT, replacement=True)()
    np.testing.assert_allclose(shares(draws), [0.25, 0, 0.75], atol=0.02)


def test_multinomial_draws_without_replacement_are_distinct(tmp_path):
    draws = one_op.legacy(tmp_path, "multinomial", {"X": np.tile(f32(1, 0, 3), (2000, 1))}, num_samples=2)()
    np.testing.assert_array_equal(np.sort(draws), np.tile([0, 2], (2000, 1)))
    np.testing.assert_allclose(shares(draws[:, 0]), [0.25, 0, 0.75], atol=0.08)


@pytest.mark.parametrize("weights", [f32(1, 0, 0), f32(1, 1, -1), f32(1, 1, np.nan)], ids=str)
def test_multinomial_refuses_weights_that_cannot_give_the_draws(tmp_path, weights):
    with pytest.raises(InputError, match="each row needs 2 above zero"):
        one_op.legacy(tmp_path, "multinomial", {"X": weights}, num_samples=2)()


def test_dropout_stays_random_where_a_pir_program_asks(tmp_path):
    options = {"results": 2, "is_test": False, "mode": "upscale_in_train", "fix_seed": True, "seed": 1}
    kept = one_op.pir(tmp_path, "dropout", np.ones(COUNT, "float32"), None, f32(0.75), **options)()
    np.testing.assert_allclose(shares(kept), [0.75, 0, 0, 0, 0.25], atol=0.01)


@pytest.mark.parametrize(("seed", "repeats"), [(0, False), (7, True)])
def test_only_a_seed_makes_runs_repeat(tmp_path, seed, repeats):
    run = one_op.legacy(tmp_path, "uniform_random", {}, shape=[8], seed=seed)
    assert np.array_equal(run(), run()) == repeats
