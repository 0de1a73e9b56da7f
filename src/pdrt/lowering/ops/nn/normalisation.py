"""Normalisation layers."""

import math

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.helpers import along, axis_first, flat, has_channels_last
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.images import in_layout, read_image
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced
from pdrt.ops.registry import accumulator, equal

_EPSILON = 1e-5
_MAX_POWER_ITERATIONS = 1000
_RMS_NORM = "(x, bias, residual, norm_weight, norm_bias) -> out, residual_out, inv_var"
_BATCH_NORM = "(X, Mean, Variance, Scale, Bias) -> Y, MeanOut, VarianceOut"


def _channel_axis(op: Op, x: Value) -> int:
    if x.rank < 2:
        raise InputError(f"its input of shape {x.shape} has no channel axis")
    return x.rank - 1 if has_channels_last(op) else 1


def _affine(b: Builder, x: Value, axis: int, gain: Value | None, shift: Value | None) -> Value:
    y = b.cast(x, dtype=accumulator(x.dtype))
    for combine, vector in (b.mul, gain), (b.add, shift):
        if vector:
            channels, weights = x.shape[axis], math.prod(vector.shape)
            b.require(equal(channels, weights), "its input has {} channels, but its weights {}", channels, weights)
            y = b.reshape(y, shape=replaced(y.shape, axis, weights))
            y = combine(y, along(b, b.cast(vector, dtype=y.dtype), axis, y.rank))
    return b.cast(y, dtype=x.dtype)


def _moments(b: Builder, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """Mean and variance, flat."""
    x = b.cast(x, dtype=accumulator(x.dtype))
    mean = b.reduce(x, kind="mean", axes=axes)
    centred = b.sub(x, mean)
    variance = b.reduce(b.mul(centred, centred), kind="mean", axes=axes)
    return flat(b, mean), flat(b, variance)


@lowers("batch_norm", "sync_batch_norm", f"batch_norm{_BATCH_NORM}", f"sync_batch_norm{_BATCH_NORM}", overwrites=None)
def _batch_norm(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X")
    axis = _channel_axis(op, x)
    frozen = op.flag("is_test", default=True) and not op.flag("trainable_statistics", default=False)
    if frozen or op.flag("use_global_stats", default=False):
        mean, variance = op.input("Mean"), op.input("Variance")
        running = {"MeanOut": mean, "VarianceOut": variance}
    else:
        mean, variance = _moments(b, x, tuple(other for other in range(x.rank) if other != axis))
        running = {}
    wide = accumulator(x.dtype)
    scale, bias = (
        b.cast(v, dtype=wide) if (v := op.optional(slot)) else absent for slot, absent in (("Scale", 1), ("Bias", 0))
    )
    gain = b.div(scale, b.sqrt(b.add(b.cast(variance, dtype=wide), op.number("epsilon", default=_EPSILON))))
    return {"Y": _affine(b, x, axis, gain, b.sub(bias, b.mul(b.cast(mean, dtype=wide), gain))), **running}


@lowers("affine_channel", "affine_channel(X, Scale, Bias)")
def _affine_channel(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return _affine(b, x, _channel_axis(op, x), op.input("Scale"), op.input("Bias"))


@lowers("layer_norm", "layer_norm(X, Scale, Bias) -> Y, Mean, Variance")
def _layer_norm(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=1)
    axis = op.axis(x.rank, "begin_norm_axis", default=1)
    weights = [op.optional("Scale"), op.optional("Bias")]
    width = math.prod(next(filter(None, weights)).shape if any(weights) else x.shape[axis:])
    rows = b.reshape(x, shape=(*x.shape[:axis], width))
    scale, bias = (each and b.reshape(b.cast(each, dtype=x.dtype), shape=(width,)) for each in weights)
    y = b.layer_norm(rows, scale, bias, epsilon=op.number("epsilon", default=_EPSILON))
    results = {"Y": y if axis == x.rank - 1 else b.reshape(y, shape=x.shape)}
    if op.wanted("Mean") or op.wanted("Variance"):
        for slot, moment in zip(("Mean", "Variance"), _moments(b, rows, (axis,))):
            keeps_axes = op.release >= releases.LAYER_NORM_MOMENTS_KEEP_AXES
            results[slot] = b.reshape(moment, shape=x.shape[:axis]) if keeps_axes else moment
    return results


def _root_mean_square_norm(b: Builder, op: Op, x: Value, axis: int, gain: Value | None, shift: Value | None) -> Value:
    rows = b.cast(b.reshape(x, shape=(*x.shape[:axis], math.prod(x.shape[axis:]))), dtype=accumulator(x.dtype))
    squares = b.reduce(b.mul(rows, rows), kind="mean", axes=(axis,))
    y = b.div(rows, b.sqrt(b.add(squares, op.number("epsilon", default=_EPSILON))))
    return b.cast(b.reshape(_affine(b, y, axis, gain, shift), shape=x.shape), dtype=x.dtype)


@lowers("rms_norm", f"rms_norm{_RMS_NORM}", f"fused_rms_norm_quant{_RMS_NORM}")
def _rms_norm(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("x", min_rank=1)
    if "normalized_shape" in op.node.attrs:  # In Paddle 3.3 this is a plainer op, whose second operand is the gain.
        axis = max(x.rank - (len(op.integers("normalized_shape")) or 1), 0)
        return {"out": _root_mean_square_norm(b, op, x, axis, op.optional("bias"), None)}
    if (scale := op.number("quant_scale", default=-1.0)) > 0:
        raise op.unsupported("quant_scale", scale)
    axis = op.axis(x.rank, "begin_norm_axis")
    if residual := op.optional("residual"):  # Paddle reads the bias only beside a residual.
        x = b.add(x, residual)
        if bias := op.optional("bias"):
            x = b.add(x, b.reshape(bias, shape=x.shape[axis:]))
    y = _root_mean_square_norm(b, op, x, axis, op.input("norm_weight"), op.optional("norm_bias"))
    return {"out": y, "residual_out": x}


def _normalise_groups(b: Builder, op: Op, x: Value, groups: Size) -> Value:
    """`x` has its channels first."""
    depth = x.shape[1] // groups if groups != 0 else 0
    rows = b.reshape(x, shape=(x.shape[0], groups, depth * math.prod(x.shape[2:])))
    y = b.layer_norm(rows, None, None, epsilon=op.number("epsilon", default=_EPSILON))
    return _affine(b, b.reshape(y, shape=x.shape), 1, op.optional("Scale"), op.optional("Bias"))


@lowers("group_norm", "group_norm(X, Scale, Bias) -> Y")
def _group_norm(b: Builder, op: Op) -> dict[str, Value]:
    x, groups = op.input("X"), op.integer("groups", least=1)
    if _channel_axis(op, x) == 1:
        return {"Y": _normalise_groups(b, op, x, groups)}
    return {"Y": b.channels_last(_normalise_groups(b, op, b.channels_first(x), groups))}


@lowers("instance_norm", "instance_norm(X, Scale, Bias) -> Y")
def _instance_norm(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=2)
    return {"Y": _normalise_groups(b, op, x, x.shape[1])}


@lowers("data_norm")
def _data_norm(b: Builder, op: Op) -> dict[str, Value]:
    x, seen = op.input("X", rank=2), op.input("BatchSize")
    means, scales = b.div(op.input("BatchSum"), seen), b.sqrt(b.div(seen, op.input("BatchSquareSum")))
    y = b.mul(b.sub(x, means), scales)
    if op.flag("enable_scale_and_shift", default=False):
        y = b.add(b.mul(y, op.input("scale_w")), op.input("bias"))
    if (width := op.integer("slot_dim", default=-1)) > 0:
        # A slot's first number counts its impressions, and a slot without any gives zeros.
        slots = (x.shape[0], x.shape[1] // width, width)
        unseen = b.less(b.abs(b.slice(b.reshape(x, shape=slots), axis=2, start=0, count=1)), 1e-7)
        y = b.reshape(b.where(unseen, 0, b.reshape(y, shape=slots)), shape=x.shape)
    return {"Y": y, "Means": means, "Scales": scales}


@lowers("lrn", "lrn(X) -> Out, MidOut")
def _local_response_norm(b: Builder, op: Op) -> dict[str, Value]:
    x, span = read_image(b, op), op.integer("n", default=5)
    squares = b.reshape(b.mul(x, x), shape=(math.prod(x.shape[:-1]), x.shape[-1], 1))
    pads = [((span - 1) // 2, span // 2)]
    mean = b.pool(squares, kind="mean", sizes=x.shape[-1:], window=[span], strides=[1], pads=pads, counts_padding=True)
    base = b.add(
        b.mul(b.reshape(mean, shape=x.shape), op.number("alpha", default=1e-4) * span), op.number("k", default=2.0)
    )
    y = b.mul(x, b.pow(base, -op.number("beta", default=0.75)))
    return {"Out": in_layout(b, op, y), "MidOut": in_layout(b, op, base)}


@lowers("spectral_norm", "spectral_norm(Weight, U, V)")
def _spectral_norm(b: Builder, op: Op) -> Value:
    def unit(vector: Value) -> Value:
        length = b.sqrt(b.reduce(b.mul(vector, vector), kind="sum", axes=(0,)))
        return b.div(vector, b.add(length, op.number("eps", default=1e-12)))

    weight = op.input("Weight", min_rank=1)
    axis = op.axis(weight.rank, "dim", default=0)
    rows, columns = weight.shape[axis], math.prod(replaced(weight.shape, axis))
    order = axis_first(weight.rank, axis)
    matrix = b.reshape(b.permute(weight, order), shape=(rows, columns))
    u, v = b.reshape(op.input("U"), shape=(rows, 1)), b.reshape(op.input("V"), shape=(columns, 1))
    for _ in range(op.choice("power_iters", of=range(_MAX_POWER_ITERATIONS + 1), default=1)):
        v = unit(b.matmul(b.permute(matrix, (1, 0)), u))
        u = unit(b.matmul(matrix, v))
    return b.div(weight, b.reshape(b.reduce(b.mul(u, b.matmul(matrix, v)), kind="sum", axes=(0,)), shape=()))
