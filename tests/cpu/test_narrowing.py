"""Which layers go to bfloat16 and int8, and that they keep their meaning."""

import numpy as np
import pytest
from core_graphs import conv, linear
from cpu_harness import LEVELS, Compiled, compare, graph_of, plain

from pdrt.errors import ConfigError
from pdrt.lowering.ops.quantization import round_to_grid
from pdrt.ops.narrow import to_bfloat16, to_byte
from pdrt.passes.core import OPTIMISATIONS
from pdrt_backends.numpy.narrowing import narrow

IMAGE = [("n", "h", "w", 32)]


def narrowed(build, shapes, precision, ops=()):
    graph = graph_of(build, shapes)
    for name, rewrite in OPTIMISATIONS.items():
        if name == "fuse_elementwise_pass":
            narrow(graph, precision, frozenset(ops), "model")
        rewrite(graph)
    return graph, [(node.op, node.outputs[0].dtype.name) for node in graph.nodes if node.op != "check"]


def test_the_conversions_round_ties_to_even():
    x = np.array([-200, -0.5, 0.5, 1.5, 126.5, 300], np.float32)
    assert (to_byte(np, x).astype(int) - 128).tolist() == [-128, 0, 0, 2, 126, 127]
    x = np.array([1, 1 + 2**-8, 1 + 3 * 2**-8, -np.inf, np.nan], np.float32)
    assert to_bfloat16(np, x).tolist() == [0x3F80, 0x3F80, 0x3F82, 0xFF80, 0x7FC0]


@pytest.mark.parametrize("ties_to_even", [True, False])
def test_a_quantised_model_stays_in_int8_between_its_layers(ties_to_even):
    def layer(b, x, window, groups):
        whole = np.random.default_rng(groups).integers(-128, 100, (*window, 32 // groups, 32))
        gains = np.float32(2.0) ** -np.arange(8, 12).repeat(8) * np.resize([1, -1], 32)  # powers of two keep ties exact
        x = b.mul(round_to_grid(b, x, b.scalar(127 / 32, "float32"), 127, ties_to_even), 1 / 32)
        geometry = {"strides": (1, 1), "dilations": (1, 1), "pads": ((1, 0), (0, 1)), "groups": groups}
        return b.larger(0, b.conv(x, b.constant(whole * gains, "float32"), None, **geometry))

    def build(b, x):
        return layer(b, layer(b, x, (2, 2), 1), (2, 2), 32)

    graph, layers = narrowed(build, IMAGE, "int8")
    assert layers == [("pointwise", "uint8"), ("narrow_conv", "uint8"), ("narrow_conv", "float32")]
    compare(Compiled(graph, LEVELS[0]), plain(graph_of(build, IMAGE)), IMAGE, np.random.default_rng(0))


def test_an_uncalibrated_convolutional_model_is_sent_to_the_quantiser():
    with pytest.raises(ConfigError, match="pdrt quantize"):
        narrowed(lambda b, x: conv(b, x, (3, 3), 8), IMAGE, "int8")


def test_dynamic_scales_follow_each_row():
    def build(b, x):
        return linear(b, b.mul(x, b.exp(b.mul(b.slice(x, axis=2, start=0, count=1), 3))), 64)

    shapes = [("n", "m", 64)]
    graph, layers = narrowed(build, shapes, "int8")
    assert "narrow_matmul" in dict(layers)
    x = np.random.default_rng(0).standard_normal((2, 30, 64), np.float32)
    (got,), (want,) = Compiled(graph, LEVELS[0])(x), plain(graph_of(build, shapes))(x)
    assert (np.abs(got - want).max(-1) < 0.03 * np.abs(want).max(-1)).all()


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ((), {"narrow_conv", "narrow_matmul"}),
        (("conv2d",), {"narrow_conv", "matmul"}),
        (("fc",), {"conv", "narrow_matmul"}),
    ],
)
def test_bfloat16_applies_to_the_named_ops(ops, expected):
    def build(b, x):
        return linear(b, b.tanh(conv(b, x, (1, 1), 32)), 16)

    graph, layers = narrowed(build, IMAGE, "bfloat16", ops)
    assert set(dict(layers)) - {"pointwise"} == expected
    compare(plain(graph), plain(graph_of(build, IMAGE)), IMAGE, np.random.default_rng(0), tolerance=2e-2)
