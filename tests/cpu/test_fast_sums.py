"""Whichever algorithm a layer gets, each output is as close to float64 as its own terms allow."""

import os
from unittest import mock

import numpy as np
import pytest
from cpu_harness import LEVELS, Compiled, graph_of, optimised

from pdrt.passes.core import fast_sums
from pdrt_backends.numpy.jit.kernels import winograd

BOUND = 3e-5
"""Of the sum of the sizes of an output's terms. A plain sum of 500 terms is promised no better."""
SEEDS = range(int(os.environ.get("PDRT_TEST_SEEDS", 2)))
FAST = {"winograd_input", "gemm_paired"}
pairs = pytest.mark.skipif("avx512" not in LEVELS, reason="the paired product is for x86")


def learned(random, shape):
    return random.standard_normal(shape)


def bumps(random, shape):
    """A wavelet bank: nearly sparse, with no exact zero."""
    depth, columns = np.prod(shape[:-1]), shape[-1]
    distance = np.arange(depth)[:, None] - np.linspace(0, depth, columns)
    return (np.maximum(np.exp(-(distance**2) / 30), 1e-20) * random.standard_normal((depth, columns))).reshape(shape)


def one_selector(random, shape):
    w = learned(random, shape)
    w[..., 5] = np.eye(np.prod(shape[:-1]))[3].reshape(shape[:-1])
    return w


PATTERNS = {
    "pruned": lambda random, shape: learned(random, shape) * (random.random(shape) < 0.5),
    "bumps": bumps,
    "one selector": one_selector,
    "one-signed": lambda random, shape: random.random(shape),
    "ones": lambda random, shape: np.ones(shape),
    "whole": lambda random, shape: random.integers(1, 9999, shape) * random.choice([-1, 1], shape),
    "signs": lambda random, shape: random.choice([-0.3, 0.3], shape) * random.random(shape[-1]),
}


def spoil(random, x, value, channels=slice(None)):
    x[random.random(x.shape[:-1]) < 0.03, channels] = value
    return x


INPUTS = {
    "even": lambda random, x: x,
    "no data": lambda random, x: spoil(random, x, np.nan),
    "infinite": lambda random, x: spoil(random, x, np.inf, 3),
    "huge pixels": lambda random, x: x * np.where(random.random((*x.shape[:-1], 1)) < 0.03, 1e9, 1),
    "empty regions": lambda random, x: x * (random.random((*x.shape[:-1], 1)) < 0.1),
    "wide range": lambda random, x: x * 10 ** random.uniform(-6, 6, (*x.shape[:-1], 1)),
}


def convolved(x, w, dilation=1):
    (tall, wide), (_, height, width, _) = w.shape[:2], x.shape
    padded = np.pad(x, [(0, 0), *((size // 2 * dilation,) * 2 for size in (tall, wide)), (0, 0)])
    taps = ((padded[:, i * dilation :, j * dilation :], w[i, j]) for i in range(tall) for j in range(wide))
    return sum(np.einsum("nhwc,co->nhwo", pixels[:, :height, :width], tap) for pixels, tap in taps)


def layer(b, x, w, dilation=1):
    pads = [(size // 2 * dilation,) * 2 for size in w.shape[:2]]
    return b.conv(x, b.constant(w), strides=(1, 1), dilations=(dilation,) * 2, pads=pads, groups=1)


def run(x, w, level, dilation=1, threads=2):
    """`w` on `x`, which passes for an earlier layer's activation."""
    graph = graph_of(lambda b, x: layer(b, x, w, dilation), [("n", "h", "w", x.shape[-1])])
    with mock.patch.object(fast_sums, "_hidden_activations", return_value=set(graph.inputs)):
        runner = Compiled(optimised(graph), level, threads)
    return runner(x)[0], runner.kernels


def assert_within_own_terms(got, x, w, dilation=1):
    with np.errstate(invalid="ignore"):
        want, terms = (convolved(*(f(each.astype(float)) for each in (x, w)), dilation) for f in (np.asarray, np.abs))
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    assert (np.abs(got[finite] - want[finite]) <= BOUND * terms[finite]).all()


def sample(random, inputs, depth):
    x = np.maximum(random.standard_normal((2, 19, 22, depth)), 0)
    return INPUTS[inputs](random, x).astype(np.float32)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize(("size", "window", "dilation"), [(4, (3, 3), 1), (2, (3, 3), 2), (4, (7, 5), 1)])
def test_winograd_on_learned_weights(size, window, dilation, inputs, level, seed):
    random = np.random.default_rng(seed)
    x, w = sample(random, inputs, 24), learned(random, (*window, 24, 21 + 19 * seed)).astype(np.float32)
    with mock.patch.object(winograd, "best_tile_size", return_value=size):
        got, kernels = run(x, w, level, dilation)
        np.testing.assert_array_equal(got[1:], run(x[1:], w, level, dilation, threads=1)[0])
    assert "winograd_input" in kernels
    assert_within_own_terms(got, x, w, dilation)


@pairs
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("spread", [0, 3])
def test_paired_products_on_learned_weights(spread, inputs, seed):
    """With `spread`, activations and weights differ in size by opposite factors, as folded batch norm leaves them."""
    random = np.random.default_rng(seed)
    depth, columns = 256 + seed, 250 + 83 * seed
    by_input, by_column = (10 ** random.uniform(-spread, spread, size) for size in (depth, columns))
    w = (learned(random, (1, 1, depth, columns)) / by_input[:, None] * by_column).astype(np.float32)
    x = sample(random, inputs, depth) * by_input.astype(np.float32)
    w[..., 7, :], w[..., 3], w[..., 11, 20:30] = 0, 0, 0
    x[0, 0, :, 7], x[0, 1, :, 11], x[0, 2] = 1e25, 1e9 * by_input[11], np.eye(depth)[:22]
    got, kernels = run(x, w, "avx512")
    assert "gemm_paired" in kernels
    assert_within_own_terms(got, x, w)
    np.testing.assert_array_equal(got[1:], run(x[1:], w, "avx512", threads=1)[0])


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("shape", [(3, 3, 32, 32), (1, 1, 256, 256)])
def test_weights_that_were_not_learned_are_summed_plainly(shape, pattern):
    random = np.random.default_rng(0)
    w = PATTERNS[pattern](random, shape).astype(np.float32)
    x = sample(random, "even", shape[2]) * (10 ** random.uniform(-6, 6, shape[2])).astype(np.float32)
    got, kernels = run(x, w, LEVELS[-1])
    assert not kernels & FAST
    assert_within_own_terms(got, x, w)


def test_one_hot_rows_pick_whole_numbers_exactly():
    random = np.random.default_rng(0)
    table, ids = PATTERNS["whole"](random, (1, 1, 256, 256)).astype(np.float32), random.integers(0, 256, (1, 9, 9))
    np.testing.assert_array_equal(run(np.eye(256, dtype=np.float32)[ids], table, LEVELS[-1])[0], table[0, 0][ids])


USES = {
    "relu": (True, lambda b, y: b.larger(y, 0)),
    "prelu": (True, lambda b, y: b.where(b.greater(y, 0), y, b.mul(y, 0.1))),
    "threshold on a probability": (True, lambda b, y: b.greater(b.sigmoid(y), 0.3)),
    "numerator": (True, lambda b, y: b.div(y, b.exp(y))),
    "comparison": (False, lambda b, y: b.greater(b.channels_first(y), 0)),
    "rounding": (False, lambda b, y: b.floor(b.mul(b.larger(y, 0), y))),
    "truncation": (False, lambda b, y: b.cast(y, dtype=np.dtype("int32"))),
    "divisor": (False, lambda b, y: b.div(1, b.add(b.abs(y), 1e-8))),
    "logarithm": (False, lambda b, y: b.log(b.add(b.mul(y, y), 1e-10))),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("shape", [(3, 3, 32, 32), pytest.param((1, 1, 256, 256), marks=pairs)])
def test_only_a_hidden_layer_with_a_forgiving_reader_is_fast(shape, use):
    (is_fast, finish), w = USES[use], learned(np.random.default_rng(0), shape).astype(np.float32)

    def build(b, x):
        return finish(b, layer(b, b.tanh(layer(b, x, w)), w))

    def kernels(build):
        return Compiled(optimised(graph_of(build, [("n", "h", "w", shape[2])])), LEVELS[-1]).kernels

    assert bool(kernels(build) & FAST) == is_fast
    assert not kernels(lambda b, x: finish(b, layer(b, b.tanh(x), w))) & FAST
