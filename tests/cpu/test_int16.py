"""The int16 products against float32's plain kernels and against their own error bound."""

from unittest import mock

import numpy as np
import pytest
from core_graphs import conv, linear, weights
from cpu_harness import LEVELS, Compiled, compare, graph_of, optimised, plain, target_at

import pdrt
from pdrt.ops.layers import FLOAT_LAYERS
from pdrt.testing import cases
from pdrt_backends.numpy.jit import cost
from pdrt_backends.numpy.jit.kernels import products, winograd
from pdrt_backends.numpy.native.target import host

pytestmark = pytest.mark.skipif(not host().is_x86, reason="int16 gains nothing here")


def in_int16(build, shapes, level, tile_size=0, **options):
    """Whether or not that pays."""
    graph = optimised(graph_of(build, shapes))
    for node in graph.nodes:
        node.tolerates_int16 = node.op in FLOAT_LAYERS
    with (
        mock.patch.object(products.int16, "cycles", return_value=0),
        mock.patch.object(winograd, "best_tile_size", return_value=tile_size),
    ):
        runner = Compiled(graph, level, **options)
    assert "gemm_int16" in runner.kernels and "gemm" not in runner.kernels
    return runner


def product_with(w, level, **options):
    return in_int16(lambda b, x: b.matmul(x, b.constant(w, "float32")), [("m", len(w))], level, **options)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seed", range(10))
def test_random_layers_match_float32(level, seed):
    random = np.random.default_rng(seed)
    depth, outputs = (int(random.choice([1, 3, 8, 17, 24, 48, 70, 210])) for _ in range(2))
    window, groups = tuple(random.integers(1, 4, 2).tolist()), int(random.choice([1, 1, 2]))
    geometry = {"stride": int(random.integers(1, 3)), "pad": int(random.integers(2)), "dilation": 1 + seed % 2}

    def build(b, x):
        y = conv(b, x, window, (outputs + 1) * groups, groups=groups, **geometry)
        return b.add(linear(b, b.larger(y, 0), y.shape[-1]), y)

    shapes = [("n", "h", "w", (depth + 1) * groups)]
    runner = in_int16(build, shapes, level, at_end=bool(seed % 2))
    compare(runner, plain(graph_of(build, shapes)), shapes, random, tolerance=1e-3, sizes=(5, 9, 23))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("depth", "columns"), [(64, "c"), ("k", 64), ("k", "c"), (7, 100), (130, 15)])
@pytest.mark.parametrize("batch", [("n", 2), ()])
def test_products_of_two_activations_match_float32(level, depth, columns, batch):
    build, shapes = lambda b, x, y: b.matmul(x, y), [("n", 2, "m", depth), (*batch, depth, columns)]
    runner = in_int16(build, shapes, level, at_end=bool(batch))
    compare(runner, plain(graph_of(build, shapes)), shapes, np.random.default_rng(0), 1e-3, sizes=(1, 5, 40, 300))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("depth", [0, 1, 33, 300_000])
def test_no_sum_of_two_activations_overflows_and_a_bad_column_is_nan(level, depth):
    runner = in_int16(lambda b, x, y: b.matmul(x, y), [("m", "k"), ("k", "c")], level)
    y = np.ones((depth, 7), np.float32) * np.float32([1, -1e-25, 1e25, 0, 1, 1, 1])
    y[1:, 4], y[:1, 5:] = 1e-9, (np.inf, np.nan)
    (got,), wanted = runner(np.ones((2, depth), np.float32), y), y.sum(0, float)
    np.testing.assert_allclose(got[:, :4], [wanted[:4]] * 2, rtol=0.02)
    assert np.isfinite(got[:, 4]).all() and np.isnan(got[:, 5:]).all() == bool(depth)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("tile_size", "window"), [(2, (3, 3)), (4, (3, 3)), (4, (5, 5))])
def test_winograds_products_match_float32(level, tile_size, window):
    def build(b, x):
        return conv(b, x, window, 24, pad=window[0] // 2)

    shapes = [("n", "h", "w", 19)]
    runner = in_int16(build, shapes, level, tile_size)
    compare(runner, plain(graph_of(build, shapes)), shapes, np.random.default_rng(0), tolerance=2e-3, sizes=(5, 23))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("depth", [1, 2, 33, 4096, 65536])
def test_no_sum_overflows_where_a_row_is_parallel_to_a_column(level, depth):
    random = np.random.default_rng(depth)
    w = np.stack([np.ones(depth), -np.ones(depth), np.eye(1, depth)[0], random.standard_normal(depth)], axis=1)
    x = np.concatenate([w.T * scale for scale in (1, -3e-25, 7e18, 1e30)]).astype(np.float32)
    (got,) = product_with(w, level)(x)
    lengths = np.linalg.norm(x.astype(float), axis=1)[:, None] * np.linalg.norm(w, axis=0)
    assert (np.abs(got - x @ w) <= lengths * (np.sqrt(depth) + 1) / 30000).all()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("depth", "columns"), [(32, 4), (301, 70)])
@pytest.mark.parametrize("is_constant", [True, False])
def test_rows_of_nan_infinity_or_zeros_come_out_as_in_float32(level, depth, columns, is_constant):
    random = np.random.default_rng(0)
    w, x = random.standard_normal((depth, columns), np.float32), random.standard_normal((7, depth), np.float32)
    w[3, :2], w[:, 2] = (0, -1e-12), 0
    x[0], x[1, 5], x[2, 3], x[3, -1], x[4, [0, 7]], x[5, :2] = 0, np.nan, np.inf, -np.inf, np.inf, (np.inf, np.nan)
    if is_constant:
        (got,) = product_with(w, level)(x)
    else:
        batched = in_int16(lambda b, x, y: b.matmul(x, y), [(2, 7, depth), (2, depth, columns)], level)
        got = batched(np.stack([x, x]), np.stack([-w, w]))[0][1]
    with np.errstate(invalid="ignore"):
        wanted = (x[:, :, None] * w).sum(1)
    np.testing.assert_array_equal(got[:6], wanted[:6])
    np.testing.assert_allclose(got[6], wanted[6], atol=0.02)


@pytest.mark.parametrize("level", LEVELS)
def test_a_row_depends_on_neither_the_batch_nor_the_threads(level):
    random = np.random.default_rng(0)
    w, x = random.standard_normal((96, 80)), random.standard_normal((300, 96), np.float32)
    x *= np.geomspace(1e-6, 1e6, 300, dtype=np.float32)[:, None]
    alone = product_with(w, level, threads=1)
    np.testing.assert_array_equal(product_with(w, level)(x)[0], np.concatenate([alone(row[None])[0] for row in x]))


def test_weights_that_round_to_nothing_add_nothing():
    w, x = np.full((256, 16), 1e-9), np.ones((1, 256), np.float32)
    w[0], x[0, 0] = 1, 0
    assert np.abs(product_with(w, LEVELS[-1])(x)[0]).max() < 1e-6


def test_a_model_says_int16_only_if_a_layer_gains(tmp_path):
    (case,) = (each for each in cases("blocks") if each.release == "3.3.1" and "mlp" in each.name)
    model, (inputs, outputs) = pdrt.load(case.save(tmp_path), precision="int16"), case.runs[0]
    got = next(iter(model(*(each.array for each in inputs)).values()))
    assert model.precision == "int16"
    np.testing.assert_allclose(got, outputs[0].array, atol=2e-3 * np.abs(outputs[0].array).max())
    (folder := tmp_path / "small").mkdir()
    assert pdrt.load(cases("smoke")[0].save(folder), precision="int16").precision == "float32"


def test_neon_gains_nothing():
    graph = graph_of(lambda b, x: b.matmul(x, weights(b, 256, 256)), [(512, 256)])
    layer, x86 = cost.Layer(graph.nodes[-1]), target_at(LEVELS[0])
    assert cost.cycles(x86, layer, "int16") < cost.cycles(x86, layer, "float32")
    with mock.patch.object(type(x86), "is_x86", False):
        assert cost.cycles(x86, layer, "int16") > cost.cycles(x86, layer, "float32")
