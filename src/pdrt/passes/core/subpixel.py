"""Rewrites transposed convolutions as ordinary ones, so that backends need one convolution kernel."""

import itertools
import math

import numpy as np

from pdrt.graph import Node, Value
from pdrt.graph.dims import is_static
from pdrt.passes.core.rewriting import Rewriter, Rules

expand_conv_transpose = Rules()


def _by_phase(w: np.ndarray, strides: tuple[int, ...], dilations: tuple[int, ...], groups: int) -> np.ndarray:
    """A filter with outputs (group, *phase, channel), where output pixel q * stride + phase is its result at q."""
    *window, depth, outputs = w.shape
    reach = [dilation * (size - 1) // stride + 1 for size, stride, dilation in zip(window, strides, dilations)]
    result = np.zeros((*reach, depth, groups, *strides, outputs // groups), w.dtype)
    for tap in itertools.product(*map(range, window)):
        back, phase = zip(*(divmod(at * dilation, stride) for at, stride, dilation in zip(tap, strides, dilations)))
        position = tuple(size - 1 - steps for size, steps in zip(reach, back))
        result[(*position, slice(None), slice(None), *phase)] = w[tap].reshape(depth, groups, -1)
    return result.reshape(*reach, depth, -1)


@expand_conv_transpose.on("conv_transpose")
def as_convolution_and_shuffle(g: Rewriter, node: Node) -> Value | None:
    """The outputs at each offset within a stride form a convolution of their own. Compute all, then interleave them."""
    x, w, *vectors = node.inputs
    assert x is not None and w is not None
    strides, pads, groups = (node.attrs[name] for name in ("strides", "pads", "groups"))
    if w.constant is None or not is_static(pads) or min(before for before, _ in pads) < 0:
        return None
    if any(each and (each.constant is None or math.prod(each.shape[:-1]) != 1) for each in vectors):
        return None
    phases, (batch, *sizes, channels) = math.prod(strides), node.outputs[0].shape
    filters = _by_phase(w.constant, strides, node.attrs["dilations"], groups)

    def repeated(vector: Value | None) -> Value | None:
        if vector is None or (vector.rank != 1 and math.prod(vector.shape) == 1):
            return vector
        tiled = np.tile(np.reshape(np.asarray(vector.constant), (groups, 1, -1)), (1, phases, 1))
        return g.constant(tiled.reshape(*vector.shape[:-1], -1))

    margins = []
    for reach, size, stride, dilation, (_, after) in zip(
        filters.shape, w.shape, strides, node.attrs["dilations"], pads
    ):
        last = (dilation * (size - 1) - after) // stride  # the last cell wanted, counted from the last input pixel
        margins.append((reach - 1, max(last, 0)))
    attrs = {"strides": (1,) * len(strides), "dilations": (1,) * len(strides), "pads": margins, "groups": groups}
    y = g.conv(
        x, g.constant(filters, name=w.name), *map(repeated, vectors), epilogue=node.attrs.get("epilogue", ()), **attrs
    )
    if y.producer:
        y.producer.tolerates_fast_sums = node.tolerates_fast_sums
    cells, rank = y.shape[1:-1], len(strides)
    y = g.reshape(y, shape=(batch, *cells, groups, *strides, channels // groups))
    interleaved = (axis for index in range(1, rank + 1) for axis in (index, rank + 1 + index))
    y = g.permute(y, (0, *interleaved, rank + 1, 2 * rank + 2))
    y = g.reshape(y, shape=(batch, *(count * stride for count, stride in zip(cells, strides)), channels))
    for axis, (size, (before, _)) in enumerate(zip(sizes, pads), 1):
        y = g.slice(y, axis=axis, start=before, count=size)
    return y
