"""Convolutions, plain and transposed."""

from typing import Any

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.images import in_layout, padding_algorithm, read_image, window_pads
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.linear import transposed_sizes
from pdrt.ops.registry import at_most


def _geometry(op: Op, x: Value, window: Shape) -> dict[str, Any]:
    ones = [1] * len(window)
    strides = op.integers("strides", default=ones, count=len(window), least=1)
    dilations = ones
    if padding_algorithm(op) != "SAME":
        dilations = op.integers("dilations", default=ones, count=len(window), least=1)
    return {
        "strides": strides,
        "pads": window_pads(op, x.shape[1:-1], window, strides),
        "dilations": dilations,
        "groups": op.integer("groups", default=1, least=1),
    }


def _filter(b: Builder, op: Op, rank: int) -> Value:
    w = op.input("Filter", rank=rank)
    return b.permute(w, (*range(2, w.rank), 1, 0))


@lowers("conv2d", "depthwise_conv2d", "conv3d", "fused_conv2d", "fused_conv3d")
@lowers(*(f"fused_conv{rank}d(Input, Filter, Bias, ResidualData) -> Output" for rank in (2, 3)))
@lowers(*(f"{name}(Input, Filter) -> Output" for name in ("conv2d", "depthwise_conv2d", "conv3d")))
@lowers(*(f"depthwise_conv{rank}d_bias(Input, Filter, Bias) -> Output" for rank in (2, 3)))
def _conv(b: Builder, op: Op) -> dict[str, Value]:
    x = read_image(b, op, "Input")
    w = _filter(b, op, x.rank)
    return _biased(b, op, b.conv(x, w, **_geometry(op, x, w.shape[:-2])))


def _biased(b: Builder, op: Op, y: Value) -> dict[str, Value]:
    if bias := op.optional("Bias"):
        y = b.add(y, b.reshape(bias, shape=y.shape[-1:]))
    return {"Output": in_layout(b, op, y)}


@lowers("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose")
@lowers(
    "conv2d_transpose(Input, Filter, output_size) -> Output",
    "depthwise_conv2d_transpose(Input, Filter, output_size) -> Output",
    "conv2d_transpose_bias(Input, Filter, Bias, output_size) -> Output",
    "conv3d_transpose(Input, Filter) -> Output",
)
def _conv_transpose(b: Builder, op: Op) -> dict[str, Value]:
    x = read_image(b, op, "Input")
    w = op.input("Filter", rank=x.rank)
    inputs, width, *window = w.shape
    geometry = _geometry(op, x, tuple(window))
    groups, strides, pads = geometry["groups"], geometry["strides"], geometry["pads"]
    w = b.permute(b.reshape(w, shape=(groups, inputs // groups, width, *window)), (*range(3, w.rank + 1), 1, 0, 2))
    w = b.reshape(w, shape=(*window, inputs // groups, groups * width))

    extras = op.sizes("output_padding", default=[]) or [0] * len(window)
    if wanted := op.sizes("output_size", default=[]):
        full = transposed_sizes(x.shape[1:-1], w.shape, strides, geometry["dilations"])
        extras = [size - whole + sum(pair) for size, whole, pair in zip(wanted, full, pads)]
    if len(wanted or extras) != len(window):
        raise InputError(f"its output size or padding does not fit {len(window)} axes")
    for extra in extras:
        b.require(at_most(0, extra), "a map of {} gives more than the output size asked for", x.shape[1:-1])
    geometry["pads"] = [(before, after - extra) for (before, after), extra in zip(pads, extras)]
    return _biased(b, op, b.conv_transpose(x, w, **geometry))
