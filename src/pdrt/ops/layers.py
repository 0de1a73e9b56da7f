"""Names for the parts of a convolution or matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pdrt.graph import Node, Value
from pdrt.graph.dims import Shape, Size
from pdrt.ops.fused import Expression
from pdrt.ops.layout import Pads

FLOAT_LAYERS = ("conv", "conv_transpose", "matmul")
LOW_PRECISION_LAYERS = {"conv": "low_precision_conv", "matmul": "low_precision_matmul"}
"""By the float op that each stands in for."""
_KINDS = {op: op for op in FLOAT_LAYERS} | {op: kind for kind, op in LOW_PRECISION_LAYERS.items()}
LAYERS = tuple(_KINDS)


@dataclass(frozen=True, slots=True)
class Layer:
    """A view of a node whose op is in `LAYERS`. A matrix product is a layer with a window of no axes."""

    node: Node

    @property
    def kind(self) -> str:
        """One of `FLOAT_LAYERS`, whatever the precision."""
        return _KINDS[self.node.op]

    @property
    def is_low_precision(self) -> bool:
        return self.node.op != self.kind

    @property
    def x(self) -> Value:
        return self.node.operands[0]

    @property
    def weights(self) -> Value:
        """The second factor, which need not be constant."""
        return self.node.operands[1]

    @property
    def bias(self) -> Value | None:
        return self.node.inputs[2] if len(self.node.inputs) > 2 else None

    @property
    def extras(self) -> list[Value]:
        """The epilogue's operands after its first, which is the layer's sum."""
        return [value for value in self.node.inputs[3:] if value is not None]

    @property
    def epilogue(self) -> Expression:
        return self.node.attrs["epilogue"]

    @property
    def result(self) -> Value:
        return self.node.outputs[0]

    @property
    def window(self) -> Shape:
        return () if self.kind == "matmul" else self.weights.shape[:-2]

    @property
    def strides(self) -> tuple[int, ...]:
        return () if self.kind == "matmul" else self.node.attrs["strides"]

    @property
    def dilations(self) -> tuple[int, ...]:
        return () if self.kind == "matmul" else self.node.attrs["dilations"]

    @property
    def pads(self) -> Pads:
        return () if self.kind == "matmul" else self.node.attrs["pads"]

    @property
    def groups(self) -> int:
        return 1 if self.kind == "matmul" else self.node.attrs["groups"]

    @property
    def depth(self) -> Size:
        """The input channels of one group."""
        return self.weights.shape[-2]

    @property
    def outputs(self) -> Size:
        """The output channels of all groups."""
        return self.weights.shape[-1]

    @property
    def terms(self) -> Size:
        """In each sum."""
        return math.prod(self.window) * self.depth

    @property
    def pixels(self) -> Size:
        """How many times the weights are used."""
        return math.prod((self.x if self.kind == "conv_transpose" else self.result).shape[:-1])

    @property
    def products(self) -> Size:
        return self.pixels * self.terms * self.outputs

    @property
    def is_pointwise(self) -> bool:
        """Whether it mixes the channels of each pixel alone, as a 1x1 convolution does."""
        unpadded = all(pair == (0, 0) for pair in self.pads)
        return unpadded and {self.groups, *self.window, *self.strides} == {1}

    @property
    def is_depthwise(self) -> bool:
        """Whether each output channel reads one input channel. Several may read the same one."""
        return self.groups > 1 and self.depth == 1

    def with_epilogue(self, expression: Expression, extras: Sequence[Value], result: Value) -> Node:
        inputs = [self.x, self.weights, self.bias, *extras]
        return replace(self.node, inputs=inputs, outputs=[result], attrs=self.node.attrs | {"epilogue": expression})
