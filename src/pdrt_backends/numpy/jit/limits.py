"""What is too large or too odd to generate code for. Such a node runs on its plain kernel."""

import math

import numpy as np

from pdrt.graph import Node
from pdrt.ops.layers import LAYERS, Layer
from pdrt.runtime.inputs import is_possible
from pdrt_backends.numpy.jit.launch import MAX_POINTERS

MAX_REACH = 1 << 16
"""For a window, stride, dilation or padding."""
MAX_TAPS = 1 << 12
"""Positions in the window of a convolution, which its generator lists one by one."""
_OWN_POINTERS = 8


def within_limits(node: Node) -> bool:
    for value in (*node.operands, *node.outputs):
        fixed = [size for size in value.shape if isinstance(size, int)]
        if 0 in fixed or not is_possible(fixed):
            return False
    if node.op != "concat" and len(node.operands) > MAX_POINTERS - _OWN_POINTERS:
        return False
    if node.op not in (*LAYERS, "pool"):
        return True
    reaches = (np.array(node.attrs.get(name, ()), object).flat for name in ("window", "strides", "dilations", "pads"))
    if any(isinstance(size, int) and abs(size) > MAX_REACH for sizes in reaches for size in sizes):
        return False
    taps = Layer(node).window if node.op in LAYERS else ()
    return math.prod(size for size in taps if isinstance(size, int)) <= MAX_TAPS
