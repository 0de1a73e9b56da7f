"""Ops on sequences: tensors whose rows are grouped by a LoD."""

import functools
import math
from typing import Any

import numpy as np

from pdrt.compiled.size_functions import unless_negative
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering.formulas import held_as
from pdrt.lowering.helpers import along, column, flat, positions, unstacked, with_rank
from pdrt.lowering.lod.bindings import Binding, LoD, joined_lod, with_levels
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import at_most, equal
from pdrt.ops.sequences import count_of


def required_lod(op: Op, slot: str, index: int = 0) -> LoD:
    x = op.inputs(slot, least=index + 1, min_rank=1)[index]
    if lod := op.lod(slot, index):
        return lod
    if any(declared.lod_level for declared in op.context.program.graph.inputs):
        raise InputError(f"its input {slot} has no LoD")
    # PIR declares no LoD levels. The model is lowered again for inputs that come with some.
    b = op.context.builder
    b.fail(f"its input {slot} has no LoD. Set one on the model's input")
    return with_levels(b, Binding(x), 1).lod


def lod_level(op: Op, lod: LoD, name: str, default: int) -> int:
    """An attribute that picks one level of `lod`, counted from the outermost."""
    level = op.integer(name, default=default)
    if not -len(lod) <= level < len(lod):
        raise InputError(f"{name}={level} is out of range for a LoD of {len(lod)} levels")
    return level % len(lod)


def flat_indices(b: Builder, x: Value) -> Value:
    return b.cast(flat(b, x), dtype=np.dtype(np.int64))


def padded(b: Builder, op: Op, x: Value, offsets: Value) -> tuple[Value, Value]:
    """Rows as (sequence, step, ...), with arbitrary values past each end; and the lengths."""
    known, key = op.context.paddings, (b.graph, offsets, x.shape[0])
    if key not in known:
        known[key] = b.padded_rows(offsets, rows=x.shape[0], steps=None, filler=0)
    rows, lengths = known[key]
    return b.take(x, rows, axis=0), lengths


def packed(b: Builder, x: Value, lengths: Value, rows: Size | None = None) -> tuple[Value, Value]:
    """The real steps of (sequence, step, ...) as rows; and their offsets. Give their number if it is known."""
    batch, steps, *rest = x.shape
    b.require(equal(lengths.shape, (batch,)), "it has {} lengths for {} sequences", lengths.shape, batch)
    places, offsets = b.packed_rows(lengths, steps=steps, rows=rows)
    return b.take(b.reshape(x, shape=(batch * steps, *rest)), places, axis=0), offsets


def select(b: Builder, x: Value, lod: LoD, chosen: Value) -> tuple[Value, LoD]:
    """The `chosen` outermost sequences of `x`, or its rows if it has no LoD."""
    rows, *levels = b.select_sequences(chosen, *lod) if lod else [chosen]
    return b.take(x, rows, axis=0), tuple(levels)


def with_padding_row(b: Builder, x: Value, fill: Any) -> Value:
    return b.concat(x, b.full((1, *x.shape[1:]), fill, x.dtype), axis=0)


def _windows(b: Builder, x: Value, offsets: Value, start: int, count: Size, fill: Any = 0) -> Value:
    """(rows, count, ...): the neighbours of each row in its own sequence."""
    rows = b.window_rows(offsets, rows=x.shape[0], start=start, count=count, trained=False)
    return b.take(with_padding_row(b, x, fill), rows, axis=0)


@lowers("sequence_pool", "sequence_pool(X) -> Out, MaxIndex")
def _pool(b: Builder, op: Op) -> Value:
    kind = op.choice("pooltype", of=("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"), default="AVERAGE")
    lod = required_lod(op, "X")
    op.output_lods["Out"] = lod[:-1]
    x, fill = op.input("X"), op.number("pad_value", default=0.0)
    return b.pool_sequences(x, lod[-1], kind=kind.lower(), fill=held_as(fill, x.dtype))


@lowers("sequence_softmax", "sequence_softmax(X)")
def _softmax(b: Builder, op: Op) -> Value:
    x, offsets = op.input("X"), required_lod(op, "X")[-1]
    scores = b.reshape(x, shape=x.shape[:1])
    sequence = b.sequence_of_rows(offsets, rows=x.shape[0])

    def pooled(values: Value, kind: str) -> Value:
        return b.take(b.pool_sequences(values, offsets, kind=kind, fill=0), sequence, axis=0)

    weights = b.exp(b.sub(scores, pooled(scores, "max")))
    return b.reshape(b.div(weights, pooled(weights, "sum")), shape=x.shape)


@lowers("sequence_conv", "sequence_conv(X, PaddingData, Filter)")
def _conv(b: Builder, op: Op) -> Value:
    x, offsets = op.input("X"), required_lod(op, "X")[-1]
    op.choice("contextStride", "context_stride", of=(1,), default=1)
    start, count = op.integer("contextStart", "context_start", default=0), op.integer("contextLength", "context_length")
    if op.flag("paddingTrainable", "padding_trainable", default=False):
        rows = b.window_rows(offsets, rows=x.shape[0], start=start, count=count, trained=True)
        windows = b.take(b.concat(x, op.input("PaddingData"), axis=0), rows, axis=0)
    else:
        windows = _windows(b, x, offsets, start, count)
    return b.matmul(b.reshape(windows, shape=(x.shape[0], math.prod(windows.shape[1:]))), op.input("Filter"))


@lowers("fusion_seqconv_eltadd_relu", "fusion_seqconv_eltadd_relu(X, Filter, Bias) -> Out, ColMat")
def _conv_with_bias_and_relu(b: Builder, op: Op) -> Value:
    return b.larger(b.add(_conv(b, op), flat(b, op.input("Bias"))), 0)


@lowers("row_conv", "row_conv(X, Filter)")
def _row_conv(b: Builder, op: Op) -> Value:
    x, taps = op.input("X", min_rank=2), op.input("Filter", rank=2)
    rows = b.reshape(x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))
    offsets = even_offsets(b, *x.shape[:2]) if x.rank == 3 else required_lod(op, "X")[0]
    products = b.mul(_windows(b, rows, offsets, 0, taps.shape[0]), taps)
    return b.reshape(b.reduce(products, kind="sum", axes=(1,)), shape=x.shape)


def even_offsets(b: Builder, count: Size, length: Size) -> Value:
    return b.mul(b.iota(count=count + 1, dtype=np.dtype(np.int64)), length)


@lowers("sequence_enumerate")
def _enumerate(b: Builder, op: Op) -> Value:
    offsets = required_lod(op, "X")[-1]
    return _windows(b, flat(b, op.input("X")), offsets, 0, op.integer("win_size"), op.number("pad_value", default=0))


@lowers("sequence_expand", "sequence_expand(X, Y)")
def _expand(b: Builder, op: Op) -> Value:
    x, lod = op.input("X", min_rank=1), op.lod("X")
    reference = required_lod(op, "Y")
    repeats, *inner = reference[lod_level(op, reference, "ref_level", default=-1) :]
    total = count_of(inner[0]) if inner else op.input("Y").shape[0]
    if len(lod) > 1:
        raise InputError("its input X has more than one LoD level")
    count = count_of(lod[0]) if lod else x.shape[0]
    b.require(equal(count, count_of(repeats)), "it cannot repeat {} sequences by {} counts", count, count_of(repeats))
    result, op.output_lods["Out"] = select(b, x, lod, b.sequence_of_rows(repeats, rows=total))
    return result


@lowers("sequence_expand_as")
def _expand_as(b: Builder, op: Op) -> Value:
    x, offsets = op.input("X", min_rank=1), required_lod(op, "Y")[0]
    b.require(equal(x.shape[0], count_of(offsets)), "it has {} rows for {} sequences", x.shape[0], count_of(offsets))
    op.output_lods["Out"] = op.lod("Y")
    return b.take(x, b.sequence_of_rows(offsets, rows=op.input("Y").shape[0]), axis=0)


@lowers("sequence_pad")
def _pad(b: Builder, op: Op) -> dict[str, Value]:
    x, fill, lod = op.input("X"), op.input("PadValue"), required_lod(op, "X")
    steps = op.integer("padded_length", default=-1)
    rows, lengths = b.padded_rows(
        absolute(b, lod, 0), rows=x.shape[0], steps=None if steps == -1 else steps, filler=x.shape[0]
    )
    source = b.concat(x, b.broadcast_to(with_rank(b, fill, x.rank), shape=(1, *x.shape[1:])), axis=0)
    op.output_lods |= {"Out": (), "Length": ()}
    return {"Out": b.take(source, rows, axis=0), "Length": _as_declared(b, op, "Length", lengths)}


def _as_declared(b: Builder, op: Op, slot: str, vector: Value) -> Value:
    """Early releases gave a column where later ones give a vector."""
    is_column = any(declared.rank == 2 for declared in op.declared_outputs.get(slot, ()))
    return column(b, vector) if is_column else vector


def absolute(b: Builder, lod: LoD, level: int) -> Value:
    """The offsets of one level, counted in rows."""
    return functools.reduce(lambda outer, inner: b.take(inner, outer, axis=0), lod[level:])


@lowers("sequence_unpad")
def _unpad(b: Builder, op: Op) -> Value:
    rows, offsets = packed(b, op.input("X", min_rank=2), flat_indices(b, op.input("Length")))
    op.output_lods["Out"] = (offsets,)
    return column(b, rows) if rows.rank == 1 else rows


@lowers("sequence_mask", "sequence_mask(X, MaxLenTensor) -> Y")
def _mask(b: Builder, op: Op) -> dict[str, Value]:
    x, steps = op.input("X"), op.size("MaxLenTensor", "maxlen", "max_len", default=-1)
    if not b.guess(at_most(0, steps)):
        (longest,) = b.sizes_of(b.reduce(with_padding_row(b, flat_indices(b, x), 0), kind="max", axes=(0,)))
        steps = dims.apply(unless_negative, steps, longest)
    time = b.cast(b.iota(count=steps, dtype=np.dtype(np.int64)), dtype=x.dtype)
    op.output_lods["Y"] = ()
    return {"Y": b.cast(b.less(time, column(b, x)), dtype=op.dtype("out_dtype", default=np.int64))}


@lowers("sequence_concat")
def _concat(b: Builder, op: Op) -> Value:
    parts = op.inputs("X", least=1)
    levels = [required_lod(op, "X", index)[0] for index in range(len(parts))]
    count = count_of(levels[0])
    for level in levels:
        b.require(equal(count_of(level), count), "it cannot join {} sequences with {}", count, count_of(level))
    order = b.reshape(b.iota(count=len(parts) * count, dtype=np.dtype(np.int64)), shape=(len(parts), count))
    joined = b.concat(*parts, axis=0)
    result, _ = select(b, joined, joined_lod(b, [(level,) for level in levels]), flat(b, b.permute(order, (1, 0))))
    op.output_lods["Out"] = (functools.reduce(b.add, levels),)
    return b.reshape(result, shape=joined.shape)


@lowers("sequence_reshape")
def _reshape(b: Builder, op: Op) -> Value:
    x, width = op.input("X", rank=2), op.integer("new_dim", least=1)
    op.output_lods["Out"] = (b.rescale_offsets(required_lod(op, "X")[0], old=x.shape[1], new=width),)
    return b.reshape(x, shape=(math.prod(x.shape) // width, width))


def _bounds(b: Builder, offsets: Value, rows: Size) -> tuple[Value, Value]:
    """For each row, where its sequence starts and ends."""
    sequence = b.sequence_of_rows(offsets, rows=rows)
    return b.take(offsets, sequence, axis=0), b.take(offsets, b.add(sequence, 1), axis=0)


@lowers("sequence_reverse")
def _reverse(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X")
    start, end = _bounds(b, required_lod(op, "X")[0], x.shape[0])
    mirrored = b.sub(b.add(start, end), b.add(b.iota(count=x.shape[0], dtype=start.dtype), 1))
    return {"Y": b.take(x, mirrored, axis=0)}


@lowers("sequence_slice")
def _slice(b: Builder, op: Op) -> Value:
    bounds = (flat_indices(b, op.input(slot)) for slot in ("Offset", "Length"))
    rows, offsets = b.slice_sequences(required_lod(op, "X")[0], *bounds)
    op.output_lods["Out"] = (offsets,)
    return b.take(op.input("X"), rows, axis=0)


@lowers("sequence_erase")
def _erase(b: Builder, op: Op) -> Value:
    tokens, lod = column(b, flat(b, op.input("X"))), required_lod(op, "X")
    differs = b.not_equal(tokens, b.constant([op.integers("tokens", default=[])], tokens.dtype))
    rows, offsets = b.filter_rows(flat(b, b.reduce(differs, kind="all", axes=(1,))), lod[-1])
    op.output_lods["Out"] = (*lod[:-1], offsets)
    return b.take(tokens, rows, axis=0)


@lowers("lod_reset", "lod_reset(X, Y)")
def _reset(b: Builder, op: Op) -> Value:
    x, source = op.input("X", min_rank=1), op.optional("Y")
    if source and op.lod("Y"):
        *outer, offsets = op.lod("Y")
    else:
        outer = list(op.lod("X")) if op.flag("append", default=False) else []
        offsets = flat_indices(b, source or b.constant(op.integers("target_lod"), np.int64))
    op.output_lods["Out"] = (*outer, b.checked_offsets(offsets, rows=x.shape[0]))
    return x


@lowers("im2sequence", "im2sequence(X, Y)")
def _image_to_sequence(b: Builder, op: Op) -> Value:
    x, window = op.input("X", rank=4), op.integers("kernels", count=2, least=1)
    strides = op.integers("strides", default=[1, 1], count=2, least=1)
    top, left, bottom, right = op.integers("paddings", default=[0] * 4, count=4)
    x = b.pad(x, pads=((0, 0), (0, 0), (top, bottom), (left, right)))
    for axis in 3, 2:
        size, stride = window[axis - 2], strides[axis - 2]
        b.require(at_most(size, x.shape[axis]), "a window of {} does not fit {}", size, x.shape[axis])
        starts = even_offsets(b, (x.shape[axis] - size) // stride, stride)
        within = b.iota(count=size, dtype=starts.dtype)
        x = b.take(x, b.add(column(b, starts), within), axis=axis)
    batch, channels, height, _, width, _ = x.shape
    rows = b.reshape(b.permute(x, (0, 2, 4, 1, 3, 5)), shape=(batch * height * width, channels * math.prod(window)))
    offsets = even_offsets(b, batch, height * width)
    if real := op.optional("Y", rank=2):
        shrink = b.constant(op.integers("out_stride", default=[1, 1]), np.int64)
        sizes = b.floor_divide(b.add(b.cast(real, dtype=shrink.dtype), b.sub(shrink, 1)), shrink)
        room = b.add(sizes, b.constant([top + bottom - window[0], left + right - window[1]], np.int64))
        counts = b.add(b.floor_divide(room, b.constant(strides, np.int64)), 1)
        kept, offsets = b.filter_rows(_top_left(b, counts, height, width), offsets)
        rows = b.take(rows, kept, axis=0)
    op.output_lods["Out"] = (offsets,)
    return rows


def _top_left(b: Builder, counts: Value, height: Size, width: Size) -> Value:
    """A flat mask of each image's first `counts` rows and columns. Paddle does not crop a lone image."""
    shape, limits = (counts.shape[0], height, width), unstacked(b, counts, 2, 1)
    inside = [b.less(positions(b, shape, axis), along(b, limit, 0, 3)) for axis, limit in enumerate(limits, 1)]
    return flat(b, b.logical_or(b.logical_and(*inside), b.equal(b.scalar(shape[0], np.int64), 1)))


@lowers("add_position_encoding", "add_position_encoding(X)")
def _add_positions(b: Builder, op: Op) -> Value:
    x, wide = op.input("X", min_rank=2), np.dtype(np.float64)
    half = x.shape[-1] // 2
    steps = b.iota(count=x.shape[-2], dtype=np.dtype(np.int64))
    if x.rank == 2:
        steps = b.sub(steps, _bounds(b, required_lod(op, "X")[0], x.shape[0])[0])
    last = b.scalar(half - 1, wide)
    periods = b.pow(10000.0, b.where(b.greater(last, 0), b.div(b.iota(count=half, dtype=wide), last), 1.0))
    angles = b.div(column(b, b.cast(steps, dtype=wide)), periods)
    waves = b.mul(b.concat(b.sin(angles), b.cos(angles), axis=1), op.number("beta", default=1.0))
    return b.add(b.mul(x, op.number("alpha", default=1.0)), b.cast(waves, dtype=x.dtype))
