"""The fused layers of transformers, most of which only GPU builds of Paddle run."""

import math
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering.helpers import (
    along,
    equal_parts,
    positions,
    unstacked,
    with_axis,
)
from pdrt.lowering.op import Op
from pdrt.lowering.ops.math.products import matrix_product, transposed
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import accumulator, at_most, equal


@lowers("flash_attn", "flash_attn(q, k, v, fixed_seed_offset, attn_mask) -> out, softmax, softmax_lse, seed_offset")
def _flash_attention(b: Builder, op: Op) -> dict[str, Value]:
    """Operands are (batch, steps, heads, depth). Neighbouring heads of the query may share a key and a value."""
    if op.is_pir and not op.flag("is_test", default=True):
        op.choice("dropout", of=(0,), default=0)
    q, k, v = (op.input(slot, rank=4) for slot in "qkv")
    (_, queries, heads, depth), (_, keys, shared, _), dtype = q.shape, k.shape, q.dtype
    if not b.guess(equal(heads, shared)):
        b.require(equal(heads % shared, 0), "{} heads do not divide among {} keys", heads, shared)
        owners = b.floor_divide(b.iota(count=heads, dtype=np.dtype(np.int64)), heads // shared)
        k, v = (b.take(each, owners, axis=2) for each in (k, v))
    q, k, v = (b.cast(each, dtype=accumulator(dtype)) for each in (q, k, v))
    scores = matrix_product(b, b.permute(q, (0, 2, 1, 3)), b.permute(k, (0, 2, 3, 1)))
    scores = b.div(scores, b.sqrt(b.scalar(depth, q.dtype)))
    if mask := op.optional("attn_mask"):
        scores = b.where(mask, scores, -math.inf) if mask.dtype == bool else b.add(scores, b.cast(mask, dtype=q.dtype))
    if op.flag("causal", default=False):  # The last query sees the last key.
        b.require(at_most(queries, keys), "{} causal queries do not fit {} keys", queries, keys)
        ahead = b.sub(positions(b, (queries, keys), 1), positions(b, (queries, keys), 0))
        scores = b.add(scores, b.where(b.greater(ahead, keys - queries), b.scalar(-math.inf, q.dtype), 0))
    mixed = matrix_product(b, b.softmax(scores, axis=3), b.permute(v, (0, 2, 1, 3)))
    return {"out": b.cast(b.permute(mixed, (0, 2, 1, 3)), dtype=dtype)}


@lowers("self_dp_attention", "self_dp_attention(X)")
def _self_attention(b: Builder, op: Op) -> Value:
    """One of the passes for oneDNN writes this. `X` is (batch, steps, 3, heads, depth): queries, keys and values."""
    q, k, v = (b.permute(each, (0, 2, 1, 3)) for each in unstacked(b, op.input("X", rank=5), 3, 2))
    scores = b.mul(matrix_product(b, q, transposed(b, k)), op.number("alpha", default=1.0))
    return b.permute(matrix_product(b, b.softmax(scores, axis=3), v), (0, 2, 1, 3))


def _quarter_turn(b: Builder, x: Value, interleaved: bool) -> Value:
    """Each pair (p, q) of features as (-q, p). Pairs are neighbours, or half the depth apart."""
    half = x.shape[3] // 2
    pairs = b.reshape(x, shape=(*x.shape[:3], half, 2)) if interleaved else x
    first, second = equal_parts(b, pairs, 2, pairs.rank - 1)
    return b.reshape(b.concat(b.neg(second), first, axis=pairs.rank - 1), shape=x.shape)


def _rotary_tables(b: Builder, op: Op, steps: Size, depth: Size, dtype: np.dtype[Any]) -> list[Value]:
    """The sines and cosines, as (batch or 1, steps, 1, depth)."""
    ids = op.optional("position_ids", rank=2)
    if not op.optional("sin"):
        op.choice("use_neox_rotary_style", of=(True,), default=True)
        if ids:
            raise InputError("position_ids need tables of sines and cosines")
        exponents = b.div(b.mul(b.floor(b.mul(b.iota(count=depth, dtype=dtype), 0.5)), 2), depth)
        periods = b.pow(op.number("rotary_emb_base", default=10000.0), exponents)
        angles = b.div(along(b, b.iota(count=steps, dtype=dtype), 1, 4), periods)
        return [b.sin(angles), b.cos(angles)]
    tables = []
    for slot in "sin", "cos":
        table = b.cast(op.input(slot, min_rank=2), dtype=dtype)
        if ids:
            rows = b.take(b.reshape(table, shape=(math.prod(table.shape[:-1]), depth)), ids, axis=0)
        else:
            batch = table.shape[0] if table.rank == 4 and not op.flag("time_major", default=False) else 1
            rows = b.reshape(table, shape=(batch, math.prod(table.shape[:-1]) // batch, depth))
            rows = b.slice(rows, axis=1, start=0, count=steps)
        tables.append(with_axis(b, rows, 2))
    return tables


@lowers("fused_rotary_position_embedding")
@lowers("fused_rotary_position_embedding(q, k, v, sin, cos, position_ids) -> out_q, out_k, out_v")
def _rotary_embedding(b: Builder, op: Op) -> dict[str, Value]:
    order = (1, 0, 2, 3) if op.flag("time_major", default=False) else (0, 1, 2, 3)
    q = b.permute(op.input("q", rank=4), order)
    sin, cos = _rotary_tables(b, op, q.shape[1], q.shape[3], accumulator(q.dtype))

    def rotated(x: Value) -> Value:
        x = b.cast(b.permute(x, order), dtype=sin.dtype)
        turned = _quarter_turn(b, x, interleaved=op.flag("use_neox_rotary_style", default=True))
        return b.cast(b.permute(b.add(b.mul(x, cos), b.mul(turned, sin)), order), dtype=q.dtype)

    return {f"out_{slot}": rotated(x) for slot in "qkv" if (x := op.optional(slot, rank=4))}


@lowers("ms_deformable_attn")
@lowers("custom_op.ms_deformable_attn(Value, SpatialShapes, LevelIndex, SamplingLocations, AttentionWeights)")
def _deformable_attention(b: Builder, op: Op) -> Value:
    """PaddleDetection's: each head of each query sums a few samples from each level of a pyramid."""
    values, locations = op.input("Value", rank=4), op.input("SamplingLocations", rank=6)
    (batch, _, heads, depth), (_, queries, _, _, points, _) = values.shape, locations.shape
    starts = op.sizes("LevelIndex")
    sizes, levels = op.sizes("SpatialShapes", count=2 * len(starts)), len(starts)

    def by_head(x: Value, *shape: Size) -> Value:
        return b.reshape(b.permute(x, (0, 2, 1, *range(3, x.rank))), shape=(batch * heads, *shape))

    grids = unstacked(b, by_head(b.sub(b.mul(locations, 2), 1), queries, levels, points, 2), levels, 2)
    samples = []
    for start, height, width, grid in zip(starts, sizes[::2], sizes[1::2], grids):
        image = by_head(b.slice(values, axis=1, start=start, count=height * width), height, width, depth)
        samples.append(b.grid_sample(image, grid, kind="linear", padding="zeros", align_corners=False))
    weights = by_head(op.input("AttentionWeights", rank=5), queries, levels * points, 1)
    total = b.reduce(b.mul(b.concat(*samples, axis=2), weights), kind="sum", axes=(2,))
    total = b.permute(b.reshape(total, shape=(batch, heads, queries, depth)), (0, 2, 1, 3))
    return b.reshape(total, shape=(batch, queries, heads * depth))
