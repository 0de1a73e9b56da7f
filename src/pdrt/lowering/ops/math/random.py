"""Random numbers. Their distribution is Paddle's; their values are not."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced


def _draw(b: Builder, op: Op, shape: Sequence[Size], dtype: Any, kind: str = "uniform") -> Value:
    return b.random(kind=kind, shape=shape, dtype=np.dtype(dtype), seed=op.integer("seed", default=0))


def _shape(op: Op) -> Sequence[Size]:
    shape = op.sizes("ShapeTensorList", "ShapeTensor", "shape", default=[])
    if like := op.optional("Input", min_rank=1):
        size = like.shape[op.axis(like.rank, "input_dim_idx", default=0)]
        return replaced(tuple(shape), op.axis(len(shape), "output_dim_idx", default=0), size)
    return shape


@lowers("gaussian_random", "gaussian_random_batch_size_like", "gaussian(ShapeTensor)")
def _gaussian(b: Builder, op: Op) -> Value:
    draws = _draw(b, op, _shape(op), op.dtype(default=np.float32), "normal")
    return b.add(b.mul(draws, op.number("std", default=1.0)), op.number("mean", default=0.0))


@lowers(
    *("uniform_random", "uniform(ShapeTensor, min, max)"),
    *("uniform_random_batch_size_like", "uniform_random_batch_size_like(Input)"),
)
def _uniform(b: Builder, op: Op) -> Value:
    dtype = op.dtype(default=np.float32)
    low, high = (b.scalar(op.scalar(name, default=default), dtype) for name, default in (("min", -1.0), ("max", 1.0)))
    values = b.add(b.mul(_draw(b, op, _shape(op), dtype), b.sub(high, low)), low)
    if not (count := op.integer("diag_num", default=0)):
        return values
    stride = op.integer("diag_step", default=0, least=0) + 1
    places = b.reshape(b.iota(count=math.prod(values.shape), dtype=np.dtype(np.int64)), shape=values.shape)
    on_diagonal = b.logical_and(b.equal(b.remainder(places, stride), 0), b.less(b.floor_divide(places, stride), count))
    return b.where(on_diagonal, op.number("diag_val", default=1.0), values)


@lowers("randint", "randint(ShapeTensor)")
def _random_integers(b: Builder, op: Op) -> Value:
    low, high = op.integer("low", default=0), op.integer("high")
    steps = b.mul(_draw(b, op, _shape(op), np.float64), float(high - low))
    return b.add(b.cast(steps, dtype=op.dtype(default=np.int64)), low)


@lowers("randperm", "randperm()")
def _random_permutation(b: Builder, op: Op) -> Value:
    count = op.integer("n")
    _, order = b.top_k(_draw(b, op, (count,), np.float64), axis=0, count=count, descending=False)
    return b.cast(order, dtype=op.dtype(default=np.int64))


@lowers("bernoulli", "bernoulli(X)")
def _bernoulli(b: Builder, op: Op) -> Value:
    chances = op.input("X")
    return b.cast(b.less(_draw(b, op, chances.shape, chances.dtype), chances), dtype=chances.dtype)


@lowers("multinomial", "multinomial(X, num_samples)")
def _multinomial(b: Builder, op: Op) -> Value:
    count = op.size("num_samples", default=1)
    return b.sample(op.input("X", min_rank=1), count=count, replacement=op.flag("replacement", default=False))
