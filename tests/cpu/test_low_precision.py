"""Which layers go to bfloat16 and int8, and that they keep their meaning."""

import numpy as np
import pytest
from core_graphs import conv, linear
from cpu_harness import LEVELS, Compiled, compare, graph_of, plain

from pdrt.errors import ConfigError
from pdrt.graph import Origin
from pdrt.lowering.ops.quantization import round_to_grid
from pdrt.ops.low_precision import quantize_uint8, to_bfloat16
from pdrt.passes.core import OPTIMISATIONS
from pdrt.passes.core.precision import LowPrecision, exact_in_int8
from pdrt.plugins import Options
from pdrt_backends.numpy.backend import NumpyBackend

IMAGE = [("n", "h", "w", 32)]


def lowered(build, shapes, precision, ops=()):
    graph = graph_of(build, shapes)
    for name, rewrite in OPTIMISATIONS.items():
        if name == "fuse_elementwise_pass":
            LowPrecision(precision, NumpyBackend(Options()).cost, frozenset(ops)).apply(graph, "model")
        rewrite(graph)
    return graph, [(node.op, node.outputs[0].dtype.name) for node in graph.nodes if node.op != "check"]


def test_the_conversions_round_ties_to_even():
    x = np.array([-200, -0.5, 0.5, 1.5, 126.5, 300], np.float32)
    assert (quantize_uint8(np, x).astype(int) - 128).tolist() == [-128, 0, 0, 2, 126, 127]
    x = np.array([1, 1 + 2**-8, 1 + 3 * 2**-8, -np.inf, np.nan], np.float32)
    assert to_bfloat16(np, x).tolist() == [0x3F80, 0x3F80, 0x3F82, 0xFF80, 0x7FC0]


@pytest.mark.parametrize("ties_to_even", [True, False])
def test_a_quantised_model_stays_in_int8_between_its_layers(ties_to_even):
    def layer(b, x, window, groups):
        whole = np.random.default_rng(groups).integers(-128, 100, (*window, 32 // groups, 32))
        gains = np.float32(2.0) ** -np.arange(8, 12).repeat(8) * np.resize([1, -1], 32)  # powers of two keep ties exact
        x = b.dequantize(round_to_grid(b, x, b.scalar(127 / 32, "float32"), 127, ties_to_even), 1 / 32)
        geometry = {"strides": (1, 1), "dilations": (1, 1), "pads": ((1, 0), (0, 1)), "groups": groups}
        w = b.dequantize(b.constant(whole, "float32"), b.constant(gains, "float32"))
        return b.larger(0, b.conv(x, w, None, **geometry))

    def build(b, x):
        return layer(b, layer(b, x, (2, 2), 1), (2, 2), 32)

    graph, layers = lowered(build, IMAGE, "int8")
    assert layers == [("pointwise", "uint8"), ("low_precision_conv", "uint8"), ("low_precision_conv", "float32")]
    compare(Compiled(graph, LEVELS[0]), plain(graph_of(build, IMAGE)), IMAGE, np.random.default_rng(0))


def test_an_uncalibrated_convolutional_model_is_sent_to_the_quantiser():
    with pytest.raises(ConfigError, match="pdrt quantize"):
        lowered(lambda b, x: conv(b, x, (3, 3), 8), IMAGE, "int8")


def test_dynamic_scales_follow_each_row():
    def build(b, x):
        return linear(b, b.mul(x, b.exp(b.mul(b.slice(x, axis=2, start=0, count=1), 3))), 64)

    shapes = [("n", "m", 64)]
    graph, layers = lowered(build, shapes, "int8")
    assert "low_precision_matmul" in dict(layers)
    x = np.random.default_rng(0).standard_normal((2, 30, 64), np.float32)
    (got,), (want,) = Compiled(graph, LEVELS[0])(x), plain(graph_of(build, shapes))(x)
    assert (np.abs(got - want).max(-1) < 0.03 * np.abs(want).max(-1)).all()


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ((), {"low_precision_conv", "low_precision_matmul"}),
        (("conv2d",), {"low_precision_conv", "matmul"}),
        (("fc",), {"conv", "low_precision_matmul"}),
    ],
)
def test_bfloat16_applies_to_the_named_ops(ops, expected):
    def build(b, x):
        b.begin(Origin("pd_op.conv2d"))
        hidden = b.tanh(conv(b, x, (1, 1), 32))
        b.begin(Origin("fc"))
        return linear(b, hidden, 16)

    graph, layers = lowered(build, IMAGE, "bfloat16", ops)
    assert set(dict(layers)) - {"pointwise"} == expected
    compare(plain(graph), plain(graph_of(build, IMAGE)), IMAGE, np.random.default_rng(0), tolerance=2e-2)


def quantised_product(b, x, w):
    return b.matmul(b.permute(b.dequantize(b.quantize(x, low=-127, high=127, ties_to_even=True), 0.5), (1, 0)), w)


LEVELS_OF_WEIGHTS = np.random.default_rng(0).integers(-7, 8, (16, 8))


@pytest.mark.parametrize(
    "weights",
    [
        lambda b: b.constant(LEVELS_OF_WEIGHTS, "float32"),
        lambda b: b.mul(b.cast(b.constant(LEVELS_OF_WEIGHTS, "int8"), dtype=np.dtype("float32")), 0.013),
        lambda b: b.permute(b.dequantize(b.constant(LEVELS_OF_WEIGHTS.T, "float32"), -0.3), (1, 0)),
        lambda b: b.div(
            b.quantize(b.constant(LEVELS_OF_WEIGHTS / 3, "float32"), low=-2, high=1, ties_to_even=False), 7
        ),
    ],
    ids=["whole", "cast", "transposed", "quantised-at-load"],
)
def test_weights_keep_their_levels_through_folding_and_an_input_is_found_behind_a_transpose(weights):
    def build(b, x):
        return b.mul(quantised_product(b, b.mul(x, 40), weights(b)), b.constant(np.linspace(-1, 0, 8), "float32"))

    graph, layers = lowered(build, [(16, "n")], "int8")
    assert "low_precision_matmul" in dict(layers)
    compare(Compiled(graph, LEVELS[0]), plain(graph_of(build, [(16, "n")])), [(16, "n")], np.random.default_rng(0))


def test_a_layer_that_stays_in_float32_says_why(caplog):
    def build(b, x):
        steps = b.constant(np.linspace(1, 2, 16)[:, None], "float32")
        return quantised_product(b, x, b.dequantize(b.constant(LEVELS_OF_WEIGHTS, "float32"), steps))

    with caplog.at_level("DEBUG", "pdrt.passes"):
        assert "matmul" in dict(lowered(build, [(16, "n")], "int8")[1])
    assert "its weights are not quantised to 8 bits with one scale for each output" in caplog.text


@pytest.mark.parametrize(("function", "count"), [("tanh", 1), ("log", 0), ("sqrt", 0)])
def test_int8_is_exact_only_after_ops_that_make_no_nan(function, count):
    def build(b, x):
        return linear(b, b.dequantize(round_to_grid(b, b.emit(function, x), b.scalar(4, "float32"), 127, True), 0.5), 8)

    assert len(exact_in_int8(graph_of(build, [("m", 32)]))) == count
