"""The convolutions and matrix products of a program that the integer kernels can take."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from pdrt.graph import Node, Value
from pdrt.paddle_ops import CONVOLUTIONS, PRODUCTS, with_families

_FUSED = {"fused_conv2d", "fused_matmul"}
_UNUSUAL = ("trans_x", "transpose_x", "transpose_X", "padding_weights", "fuse_activation", "fuse_relu")
_TRANSPOSED = ("trans_y", "transpose_y", "transpose_Y", "transpose_weight")


@dataclass(eq=False, frozen=True)
class PaddleLayer:
    node: Node
    x: Value
    w: Value
    output_axis: int
    """Of the weights."""

    @property
    def name(self) -> str:
        return self.w.name

    @property
    def weights(self) -> np.ndarray:
        """As [outputs, inputs, taps]."""
        weights = np.moveaxis(np.asarray(self.w.constant), self.output_axis, 0)
        return weights.reshape(*weights.shape[:2], -1)

    @property
    def channel_axis(self) -> int:
        """Of the input and the result, counted from the end."""
        is_last = self.node.attrs.get("data_format") in ("NHWC", "NDHWC")
        return -1 if is_last else 1 - self.w.rank

    @property
    def is_padded(self) -> bool:
        attrs = self.node.attrs
        if attrs.get("padding_algorithm") == "SAME":
            return self.weights.shape[2] > 1
        return any(attrs.get("paddings", ()))

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether an input of this shape has the weights' input channels along one axis."""
        split = self.node.attrs.get("x_num_col_dims", self.node.attrs.get("in_num_col_dims", len(shape) - 1))
        return len(shape) > 1 and split == len(shape) - 1 and shape[self.channel_axis] == self.weights.shape[1]


def find_layers(nodes: Iterable[Node], op_types: Collection[str] = ()) -> list[PaddleLayer]:
    wanted = (CONVOLUTIONS | PRODUCTS) - _FUSED
    wanted &= with_families(op_types) or wanted
    return [layer for node in nodes if node.paddle_op in wanted and (layer := _layer(node))]


def _layer(node: Node) -> PaddleLayer | None:
    attrs, is_convolution = node.attrs, node.paddle_op in CONVOLUTIONS
    slots = dict(zip(node.input_slots or ("X", "Y"), node.inputs))
    x, w = slots.get("Input") or slots.get("X"), slots.get("Filter") or slots.get("W") or slots.get("Y")
    if not x or not w or x.constant is not None or w.constant is None or w.constant.dtype != np.float32:
        return None
    if any(map(attrs.get, _UNUSUAL)) or attrs.get("groups", 1) != 1 or attrs.get("alpha", 1) != 1:
        return None
    if w.constant.shape != w.shape or not w.constant.size or w.rank not in ((4, 5) if is_convolution else (2,)):
        return None
    output_axis = 0 if is_convolution or any(map(attrs.get, _TRANSPOSED)) else 1
    return PaddleLayer(node, x, w, output_axis) if np.isfinite(w.constant).all() else None
