"""Rounding to 8 bits rules out fast sums in the layer before, unless the user asked for int8."""

import pytest
from core_graphs import Case, conv

from pdrt import analysis, plugins
from pdrt.analysis.builtin_passes import PASSES


@pytest.mark.parametrize(
    ("precision", "rounding", "allowed"),
    [
        ("float32", "quantize", False),
        ("int16", "quantize", False),
        ("int8", "quantize", True),
        ("int8", "floor", False),
    ],
)
def test_only_int8_overlooks_a_quantiser(precision, rounding, allowed):
    def build(b, x):
        y = b.mul(conv(b, conv(b, x, (1, 1), 16), (3, 3), 16), 20)
        return b.quantize(y, low=-128, high=127, ties_to_even=True) if rounding == "quantize" else b.floor(y)

    argument = analysis.Argument(options=plugins.Options(precision=precision))
    argument.graph = Case(build, (("1", "8", "8", 3),)).graph()
    PASSES["allow_fast_sums_pass"].function(argument)
    assert [node.tolerates_fast_sums for node in argument.graph.nodes if node.op == "conv"] == [False, allowed]
