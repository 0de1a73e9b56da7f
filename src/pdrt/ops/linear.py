"""Matrix products and convolutions. Images are channels-last, and filters are (*window, inputs per group, outputs).

An `epilogue` is an expression as for `pointwise`, on the biased sum and then `extras`. It keeps the shape and may
change the dtype; an empty one does nothing. float16 is summed in float32.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from numpy.typing import DTypeLike

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Shape, Size, all_known
from pdrt.ops.elementwise import broadcast_shape, widened
from pdrt.ops.fused import Expression, finish
from pdrt.ops.layout import IntPads, Pads, check_allocatable, pad, require_padding
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require, require_same_dtype

Ints = tuple[int, ...]


def _require_bias(bias: Value | None, width: Size) -> None:
    if bias is not None:
        require(equal(bias.shape, (width,)), "a bias of shape {} does not fit {} outputs", bias.shape, width)


def _result_dtype(x: Value, epilogue: Expression) -> DTypeLike:
    return epilogue[-1].dtype if epilogue else x.dtype


def _matmul(a: Value, b: Value, bias: Value | None = None, *extras: Value, epilogue: Expression = ()) -> Type:
    if a.rank < 2 or b.rank not in (2, a.rank):
        raise InputError(f"cannot multiply {a.shape} by {b.shape}")
    require_same_dtype(a, b, bias)
    require(equal(a.shape[-1], b.shape[-2]), "cannot multiply {} by {}", a.shape, b.shape)
    _require_bias(bias, b.shape[-1])
    return Type(_result_dtype(a, epilogue), (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


def _product(xp: Namespace, a: Array, b: Array) -> Array:
    if b.ndim > 2:
        return xp.matmul(a, b)
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])  # one BLAS call instead of one a batch entry
    return xp.matmul(rows, b).reshape(*a.shape[:-1], b.shape[-1])


@op(_matmul, blas=True)
def matmul(
    xp: Namespace, a: Array, b: Array, bias: Array | None = None, *extras: Array, epilogue: Expression = ()
) -> Array:
    """`a @ b + bias`, then the epilogue: (..., m, k) by (..., k, n), with a bias of (n,). A `k` of 0 gives sums of 0.

    `b` is one matrix, or has the rank of `a` with batch sizes that broadcast like elementwise operands.
    """
    return finish(xp, _product(xp, widened(a), widened(b)).astype(a.dtype, copy=False), bias, extras, epilogue)


def _require_filter(x: Value, w: Value, strides: Ints, pads: Pads, dilations: Ints, groups: int) -> None:
    if not x.rank == w.rank == len(strides) + 2 == len(pads) + 2 == len(dilations) + 2:
        raise InputError(f"a filter of rank {w.rank} with strides {list(strides)} does not fit a rank-{x.rank} input")
    if min(*strides, *dilations, groups) < 1:
        raise InputError("strides, dilations and groups must be positive")
    require_same_dtype(x, w)
    channels = w.shape[-2] * groups
    require(equal(x.shape[-1], channels), "its input has {} channels, but its filter takes {}", x.shape[-1], channels)
    require(equal(w.shape[-1] % groups, 0), "{} outputs do not divide into {} groups", w.shape[-1], groups)
    require(at_most(1, math.prod(w.shape)), "its filter {} is empty", w.shape)


def convolved(sizes: Shape, window: Shape, strides: Ints, pads: Pads, dilations: Ints) -> Shape:
    return tuple(
        (size + before + after - dilation * (taps - 1) - 1) // stride + 1
        for size, taps, stride, (before, after), dilation in zip(sizes, window, strides, pads, dilations)
    )


def _conv(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *extras: Value,
    strides: Ints,
    pads: Pads,
    dilations: Ints,
    groups: int,
    epilogue: Expression = (),
) -> Type:
    _require_filter(x, w, strides, pads, dilations, groups)
    _require_bias(bias, w.shape[-1])
    require_padding(pads)
    sizes = convolved(x.shape[1:-1], w.shape, strides, pads, dilations)
    for size, before in zip(sizes, x.shape[1:-1]):
        if size != before:
            require(at_most(1, size), "a map of {} is smaller than its {} filter", x.shape[1:-1], w.shape[:-2])
    return Type(_result_dtype(x, epilogue), (x.shape[0], *sizes, w.shape[-1]))


def taps(
    window: Sequence[int], sizes: Sequence[int], strides: Ints, dilations: Ints
) -> Iterator[tuple[Ints, tuple[slice, ...]]]:
    """Each position in a window, with the index of the pixels that it meets as the window slides `sizes` times."""
    for tap in itertools.product(*map(range, window)):
        spans = (
            slice(at * dilation, at * dilation + size * stride, stride)
            for at, size, stride, dilation in zip(tap, sizes, strides, dilations)
        )
        yield tap, (slice(None), *spans)


def _mix_channels(xp: Namespace, pixels: Array, w: Array, groups: int) -> Array:
    """One tap of a grouped convolution; `w` is (inputs per group, outputs)."""
    depth, outputs = w.shape
    if groups == 1:
        return _product(xp, pixels, w)
    if depth == 1 and outputs == groups:
        return pixels * w[0]
    rows = pixels.reshape(math.prod(pixels.shape[:-1]), groups, depth).transpose(1, 0, 2)
    mixed = xp.matmul(rows, w.reshape(depth, groups, outputs // groups).transpose(1, 0, 2))
    return mixed.transpose(1, 0, 2).reshape(*pixels.shape[:-1], outputs)


@op(_conv, blas=True)
def conv(
    xp: Namespace,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *extras: Array,
    strides: Ints,
    pads: IntPads,
    dilations: Ints,
    groups: int,
    epilogue: Expression = (),
) -> Array:
    """Cross-correlation over zero padding, plus a bias of (outputs,), then the epilogue.

    `pads` has (before, after) for each spatial axis, whose result has (size + before + after - dilation * (taps - 1) -
    1) // stride + 1 pixels. Each group is a run of adjacent input and output channels.
    """
    sizes = all_known(convolved(x.shape[1:-1], w.shape, strides, pads, dilations))
    padded, w = pad(xp, widened(x), pads=((0, 0), *pads, (0, 0))), xp.ascontiguousarray(widened(w))
    total = None
    for tap, index in taps(w.shape[:-2], sizes, strides, dilations):
        term = _mix_channels(xp, padded[index], w[tap], groups)
        total = term if total is None else xp.add(total, term, out=total)
    return finish(xp, xp.asarray(total, dtype=x.dtype), bias, extras, epilogue)


def transposed_sizes(sizes: Shape, window: Shape, strides: Ints, dilations: Ints) -> Shape:
    """The sizes of a transposed convolution before its padding is cut off."""
    return tuple(
        (size - 1) * stride + dilation * (taps - 1) + 1
        for size, taps, stride, dilation in zip(sizes, window, strides, dilations)
    )


def _conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *extras: Value,
    strides: Ints,
    pads: Pads,
    dilations: Ints,
    groups: int,
    epilogue: Expression = (),
) -> Type:
    _require_filter(x, w, strides, pads, dilations, groups)
    full = transposed_sizes(x.shape[1:-1], w.shape, strides, dilations)
    sizes = tuple(size - before - after for size, (before, after) in zip(full, pads))
    for size in (*sizes, *x.shape[1:-1]):
        require(at_most(1, size), "a map of {} with padding {} gives no output", x.shape[1:-1], pads)
    return Type(_result_dtype(x, epilogue), (x.shape[0], *sizes, w.shape[-1]))


@op(_conv_transpose, blas=True)
def conv_transpose(
    xp: Namespace,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *extras: Array,
    strides: Ints,
    pads: IntPads,
    dilations: Ints,
    groups: int,
    epilogue: Expression = (),
) -> Array:
    """Input pixel i adds its product with tap t to output pixel i * stride + t * dilation - before.

    `pads` are cut off the (size - 1) * stride + dilation * (taps - 1) + 1 pixels of each axis; a negative one adds
    zeros. The filter's layout, groups, bias and epilogue are as for `conv`.
    """
    full = all_known(transposed_sizes(x.shape[1:-1], w.shape, strides, dilations))
    pixels, w = xp.ascontiguousarray(widened(x)), xp.ascontiguousarray(widened(w))
    check_allocatable((x.shape[0], *full, w.shape[-1]))
    total = xp.zeros((x.shape[0], *full, w.shape[-1]), pixels.dtype)
    for tap, index in taps(w.shape[:-2], x.shape[1:-1], strides, dilations):
        total[index] += _mix_channels(xp, pixels, w[tap], groups)
    grown = pad(xp, total, pads=((0, 0), *((max(-before, 0), max(-after, 0)) for before, after in pads), (0, 0)))
    kept = (slice(max(before, 0), size - max(after, 0)) for size, (before, after) in zip(grown.shape[1:], pads))
    return finish(xp, grown[(slice(None), *kept)].astype(x.dtype, copy=False), bias, extras, epilogue)
