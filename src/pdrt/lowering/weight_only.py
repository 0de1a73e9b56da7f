"""Weights that PaddleSlim stored as integers, leaving their step sizes on the op that reads them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.graph import Value
from pdrt.ops.builder import Builder

if TYPE_CHECKING:
    from pdrt.lowering.op import Op

_STYLES = ("post_weight_abs_max", "post_weight_channel_wise_abs_max")


def restored(b: Builder, consumer: Op, variable: str, weight: Any) -> Any:
    """`weight` as the floats that it stands for, if `consumer` holds steps for it; else `weight` itself."""
    steps = consumer.numbers(f"{variable}_quant_scale", default=None)
    if steps is None or not isinstance(weight, Value) or weight.dtype.kind != "i":
        return weight
    consumer.choice("quantization_type", of=_STYLES, default=_STYLES[0])
    outputs_axis = 0 if consumer.node.op in ("conv2d", "depthwise_conv2d") else 1
    shape = [len(steps) if axis == outputs_axis else 1 for axis in range(weight.rank)] if len(steps) > 1 else []
    return b.mul(b.cast(weight, dtype=np.dtype(np.float32)), b.reshape(b.constant(steps, np.float32), shape=shape))
