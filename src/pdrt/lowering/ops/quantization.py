"""PaddleSlim's ops. A scale is an absolute maximum, not a step."""

import math

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering.helpers import along, flat
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder

_MOVING_SIGNATURE = "(X, InScale, InAccum, InState) -> Out, OutScale, OutState, OutAccum"
_LINEAR_SIGNATURE = "(X, Scale, ZeroPoint, InAccum, InState) -> Y, OutState, OutAccum, OutScale"


def round_to_grid(b: Builder, x: Value, scale: Value, top: int, ties_to_even: bool) -> Value:
    """The whole numbers, kept as floats, that stand for `x` when `top` stands for `scale`.

    Ties to even come with the range -top - 1 to top, and ties away from zero with -top to top. The factor is worked
    out in Paddle's order, because its last bit decides which way a near tie goes.
    """
    factor = b.mul(b.div(1, b.where(b.less_equal(scale, 1e-30), b.add(scale, 1e-6), scale)), top)
    if ties_to_even:
        return b.quantize(b.mul(x, factor), low=-top - 1, high=top, ties_to_even=True)
    factor = b.where(b.equal(scale, 0), 0, factor)  # Paddle clips to the scale first here
    return b.quantize(b.mul(x, factor), low=-top, high=top, ties_to_even=False)


def _from_grid(b: Builder, whole: Value, scale: Value, top: float) -> Value:
    """A weight is worked out in Paddle's order, at load; an activation takes one multiplication."""
    whole = b.cast(whole, dtype=scale.dtype)
    return b.dequantize(whole, b.div(scale, top)) if whole.constant is None else b.div(b.dequantize(whole, scale), top)


def _top(bits: int) -> int:
    if not 1 <= bits <= 16:
        raise InputError(f"the bit length must be from 1 to 16, not {bits}")
    return 2 ** (bits - 1) - 1


def _spread(b: Builder, scale: Value, x: Value, axis: int) -> Value:
    """`scale`, however it was stored, shaped to broadcast against `x`. Axis -1 means one scale for the tensor."""
    if axis == -1 or math.prod(scale.shape) == 1:
        return b.reshape(scale, shape=())
    if not 0 <= axis < x.rank:
        raise InputError(f"quant_axis={axis} is out of range for rank {x.rank}")
    return along(b, scale, axis, x.rank)


_ROUND_TRIPS = frozenset({
    "fake_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
})  # fmt: skip


def _fake_quantise(b: Builder, op: Op, scale: Value, axis: int = -1) -> dict[str, Value]:
    x, top = op.input("X"), _top(op.integer("bit_length", default=8))
    spread = _spread(b, b.cast(scale, dtype=x.dtype), x, axis)
    whole = round_to_grid(b, x, spread, top, op.choice("round_type", of=(0, 1), default=1) == 0)
    return {"Out": _from_grid(b, whole, spread, top) if op.name in _ROUND_TRIPS else whole, "OutScale": scale}


def _absolute_maximum(b: Builder, x: Value, axis: int = -1) -> Value:
    return flat(b, b.reduce(b.abs(x), kind="max", axes=tuple(each for each in range(x.rank) if each != axis)))


@lowers(
    *("fake_quantize_abs_max", "fake_quantize_abs_max(X) -> Out, OutScale"),
    *("fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_abs_max(X) -> Out, OutScale"),
)
def _by_own_maximum(b: Builder, op: Op) -> dict[str, Value]:
    return _fake_quantise(b, op, _absolute_maximum(b, op.input("X")))


@lowers(
    "fake_channel_wise_quantize_abs_max",
    "fake_channel_wise_quantize_abs_max(X) -> Out, OutScale",
    "fake_channel_wise_quantize_dequantize_abs_max",
    "fake_channel_wise_quantize_dequantize_abs_max(X) -> Out, OutScale",
)
def _by_channel_maxima(b: Builder, op: Op) -> dict[str, Value]:
    axis = op.choice("quant_axis", of=(0, 1), default=0)
    return _fake_quantise(b, op, _absolute_maximum(b, op.input("X"), axis), axis)


@lowers(
    "fake_quantize_range_abs_max",
    "fake_quantize_range_abs_max(X, InScale, Iter) -> Out, OutScale, OutScales",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_moving_average_abs_max" + _MOVING_SIGNATURE,
    "fake_quantize_dequantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max" + _MOVING_SIGNATURE,
)
def _by_learnt_scale(b: Builder, op: Op) -> dict[str, Value]:
    """Inference never updates the scale, whatever `is_test` says."""
    return _fake_quantise(b, op, op.input("InScale"))


@lowers(
    *("fake_dequantize_max_abs", "fake_dequantize_max_abs(X, Scale)"),
    *("dequantize_abs_max", "dequantize_abs_max(X, Scale)"),
)
def _dequantise(b: Builder, op: Op) -> Value:
    return _from_grid(b, op.input("X"), b.reshape(op.input("Scale"), shape=()), op.number("max_range"))


@lowers("fake_channel_wise_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs(X, Scales)")
def _dequantise_channels(b: Builder, op: Op) -> Value:
    """One scale undoes a weight. Two undo the result of a convolution or product, and the second is its input's."""
    x, scales = op.input("X"), op.inputs("Scales")
    if len(scales) not in (1, 2):
        raise InputError(f"it takes one or two scales, not {len(scales)}")
    top = math.prod(_top(bits) for bits in op.integers("quant_bits", default=[8])[: len(scales)])
    if len(scales) == 1:
        return _from_grid(b, x, _spread(b, scales[0], x, op.integer("quant_axis", default=0)), top)
    by_channel = _spread(b, scales[0], x, op.integer("x_num_col_dims", default=1))
    return _from_grid(b, x, b.mul(by_channel, b.reshape(scales[1], shape=())), top)


@lowers(
    *("quantize_linear", "quantize_linear" + _LINEAR_SIGNATURE),
    *("dequantize_linear", "dequantize_linear" + _LINEAR_SIGNATURE),
)
def _linear(b: Builder, op: Op) -> dict[str, Value]:
    """The grid is symmetric: Paddle never reads ZeroPoint."""
    x, top = op.input("X"), op.integer("qmax", default=_top(op.integer("bit_length", default=8)))
    if op.flag("only_observer", default=False):
        return {"Y": x}
    if top in (448, 57344):  # the grids of 8-bit floats
        raise op.unsupported("qmax", top)
    scale = _spread(b, op.input("Scale"), x, op.integer("quant_axis", default=0))
    scale = b.cast(scale, dtype=x.dtype) if x.dtype.kind == "f" else scale
    if op.name == "dequantize_linear":
        return {"Y": _from_grid(b, x, scale, top)}
    return {"Y": round_to_grid(b, x, scale, top, op.choice("round_type", of=(0, 1), default=0) == 0)}
