"""Sums, extremes, norms and running totals."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pdrt.compiled.size_functions import are_distinct_axes, reduced_size, size_around_axis
from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering import releases
from pdrt.lowering.formulas import as_float, magnitude, power
from pdrt.lowering.helpers import flat, positions, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced
from pdrt.ops.registry import accumulator

Axes = tuple[int, ...]
Reducer = Callable[[Value, Axes], Value]
"""Combines the elements along some axes, and leaves those with size 1."""


def _checked_axes(b: Builder, x: Value, axes: Sequence[Size]) -> tuple[Size, ...]:
    """Axes from the front if they are known at load. As in Paddle, a rank-0 tensor accepts 0 and -1."""
    span = max(x.rank, 1)
    known = dims.is_static(axes)
    for group in [[axis] for axis in axes] if known else [axes]:
        b.require(dims.apply(are_distinct_axes, span, *group), "axes {} do not fit rank {}", tuple(axes), x.rank)
    if not x.rank:
        return ()
    return tuple(sorted({axis % span for axis in dims.all_known(axes)})) if known else tuple(axes)


def _around(b: Builder, x: Value, axis: Size) -> Value:
    """`x` as (before, axis, after): an axis that only a run knows becomes axis 1."""
    return b.reshape(x, shape=[dims.apply(size_around_axis, part, x.shape, axis) for part in range(3)])


def reduced(b: Builder, op: Op, x: Value, reducer: Reducer, axes: Sequence[Size], keep: bool) -> Value:
    """Apply `reducer` to `axes`, where none means all. Axes that only a run knows are reduced one at a time."""
    axes = _checked_axes(b, x, axes or range(x.rank))
    if dims.is_static(axes):
        result = reducer(x, dims.all_known(axes))
        shape = [size for axis, size in enumerate(result.shape) if keep or axis not in axes]
    else:
        result = x
        for axis in axes:
            shape = [dims.apply(reduced_size, index, result.shape, (axis,), True) for index in range(x.rank)]
            result = b.reshape(reducer(_around(b, result, axis), (1,)), shape=shape)
        rank = x.rank if keep else x.rank - len(axes)
        shape = [dims.apply(reduced_size, index, x.shape, axes, keep) for index in range(rank)]
    return scalar_of_era(b, op, b.reshape(result, shape=shape))


def _as_asked(b: Builder, op: Op, x: Value, reducer: Reducer) -> Value:
    everything = op.flag("reduce_all", "asvector", "flatten", default=False)
    axes = [] if everything else op.sizes("dim", "axis", default=[0])
    return reduced(b, op, x, reducer, axes, op.flag("keep_dim", "keepdim", "keepdims", default=False))


def _plain(b: Builder, kind: str) -> Reducer:
    return lambda x, axes: b.reduce(x, kind=kind, axes=axes)


_KINDS = {
    "reduce_mean": "mean", "mean": "mean", "reduce_prod": "prod", "prod": "prod",
    "reduce_max": "max", "max": "max", "reduce_amax": "max", "amax": "max",
    "reduce_min": "min", "min": "min", "reduce_amin": "min", "amin": "min",
    "reduce_all": "all", "all": "all", "reduce_any": "any", "any": "any",
}  # fmt: skip


@lowers(
    *("reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_all", "reduce_any", "reduce_amax"),
    *("reduce_amin", "mean(X, dim)", "max(X, dim)", "min(X, dim)", "prod(X, dim)", "all(X)", "any(X)", "amax(X)"),
    "amin(X)",
)
def _reduce(b: Builder, op: Op) -> Value:
    x, kind = op.input("X"), _KINDS[op.name]
    if kind == "prod" and x.contents is not None and x.rank == 1:  # the element count of a shape stays symbolic
        return _as_asked(b, op, x, lambda x, axes: b.tensor_of([math.prod(b.sizes_of(x))], x.dtype))
    return _as_asked(b, op, x, _plain(b, kind))


@lowers("reduce_sum", "sum(X, dim)", "nansum(X)")
def _sum(b: Builder, op: Op) -> Value:
    x = op.input("X")
    # From 2.2 the Python API asked for int64 through `out_dtype`; later the op chose it, and the file declares that.
    declares_int64 = any(out.dtype == np.int64 for out in op.declared_outputs.get("Out", ()))
    widens_since = releases.SUM_WIDENS_IF_DECLARED if declares_int64 else releases.SUM_ALWAYS_WIDENS
    widens = x.dtype in (np.bool_, np.int32) and op.release >= widens_since
    if op.name == "nansum" and x.dtype.kind == "f":
        x = b.where(b.isnan(x), 0, x)
    x = b.cast(x, dtype=op.dtype("out_dtype", "dtype", default=np.int64 if widens else x.dtype))
    return _as_asked(b, op, x, _plain(b, "sum"))


@lowers("mean", "mean_all(X)")
def _mean_of_all(b: Builder, op: Op) -> Value:
    return reduced(b, op, op.input("X"), _plain(b, "mean"), [], keep=False)


@lowers("logsumexp", "logsumexp(X)")
def _logsumexp(b: Builder, op: Op) -> Value:
    def reducer(x: Value, axes: Axes) -> Value:
        top = b.reduce(x, kind="max", axes=axes)
        top = b.where(b.isinf(top), 0, top)
        return b.add(b.log(b.reduce(b.exp(b.sub(x, top)), kind="sum", axes=axes)), top)

    return _as_asked(b, op, as_float(b, op.input("X")), reducer)


@lowers("var(X)", "std(X)")
def _spread(b: Builder, op: Op) -> Value:
    def reducer(x: Value, axes: Axes) -> Value:
        count = b.scalar(math.prod(x.shape[axis] for axis in axes), x.dtype)
        freedom = b.larger(b.sub(count, op.number("correction", default=1)), 0)
        variance = b.div(_sum_of_squares(b, b.sub(x, b.reduce(x, kind="mean", axes=axes)), axes), freedom)
        return variance if op.name == "var" else b.sqrt(variance)

    return _as_asked(b, op, op.input("X"), reducer)


def _sum_of_squares(b: Builder, x: Value, axes: Axes) -> Value:
    return b.reduce(b.mul(x, x), kind="sum", axes=axes)


def _norm(b: Builder, order: float) -> Reducer:
    def reducer(x: Value, axes: Axes) -> Value:
        size = x if order == 2 and x.dtype.kind == "f" else magnitude(b, x)
        if math.isinf(order):
            return b.reduce(size, kind="max" if order > 0 else "min", axes=axes)
        if order == 0:
            return b.reduce(b.cast(b.not_equal(size, 0), dtype=size.dtype), kind="sum", axes=axes)
        wide = b.cast(size, dtype=accumulator(size.dtype))
        total = b.reduce(power(b, wide, b.scalar(order, wide.dtype)), kind="sum", axes=axes)
        return b.cast(power(b, total, b.scalar(1 / order, wide.dtype)), dtype=size.dtype)

    return reducer


@lowers("p_norm", "p_norm(X)")
def _p_norm(b: Builder, op: Op) -> Value:
    axes = [] if op.flag("asvector", default=False) else [op.integer("axis", default=-1)]
    reducer = _norm(b, op.number("porder", default=2.0))
    return reduced(b, op, op.input("X"), reducer, axes, op.flag("keepdim", default=False))


@lowers("frobenius_norm", "frobenius_norm(X, dim)")
def _frobenius_norm(b: Builder, op: Op) -> Value:
    return _as_asked(b, op, op.input("X"), _norm(b, 2))


@lowers("dist", "dist(X, Y)")
def _distance(b: Builder, op: Op) -> Value:
    return reduced(b, op, b.sub(op.input("X"), op.input("Y")), _norm(b, op.number("p", default=2.0)), [], keep=False)


@lowers("squared_l2_norm", "squared_l2_norm(X)")
def _squared_norm(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.reshape(_sum_of_squares(b, x, tuple(range(x.rank))), shape=(1,))


@lowers("clip_by_norm", "clip_by_norm(X)")
def _clip_by_norm(b: Builder, op: Op) -> Value:
    x, limit = op.input("X"), op.number("max_norm")
    return b.mul(x, b.div(limit, b.larger(limit, _norm(b, 2)(x, tuple(range(x.rank))))))


@lowers("renorm", "renorm(X)")
def _renorm(b: Builder, op: Op) -> Value:
    x, limit, order = op.input("X", min_rank=1), op.number("max_norm"), op.number("p")
    norms = _norm(b, order)(x, replaced(tuple(range(x.rank)), op.axis(x.rank)))
    return b.mul(x, b.where(b.greater(norms, limit), b.div(limit, norms), 1))


@lowers("norm", "norm(X) -> Out, Norm")
def _normalise(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X")
    squares = _sum_of_squares(b, x, (op.axis(x.rank, default=1),))
    norm = b.sqrt(b.add(squares, op.number("epsilon", default=1e-10)))
    return {"Out": b.div(x, norm), "Norm": norm}


@lowers("cos_sim")
def _cosine_similarity(b: Builder, op: Op) -> dict[str, Value]:
    pair = op.input("X", min_rank=1), op.input("Y", min_rank=1)
    x, y = (b.reshape(v, shape=(v.shape[0], math.prod(v.shape[1:]))) for v in pair)
    x_norm, y_norm = (_norm(b, 2)(rows, (1,)) for rows in (x, y))
    products = b.reduce(b.mul(x, y), kind="sum", axes=(1,))
    return {"Out": b.div(products, b.mul(x_norm, y_norm)), "XNorm": x_norm, "YNorm": y_norm}


@lowers("arg_max", "argmax(X, axis)", "arg_min", "argmin(X, axis)")
def _arg_extreme(b: Builder, op: Op) -> Value:
    kind = "max" if op.name in ("arg_max", "argmax") else "min"

    def reducer(x: Value, axes: Axes) -> Value:
        if len(axes) == 1:
            return b.arg_reduce(x, kind=kind, axis=axes[0])
        return b.reshape(b.arg_reduce(flat(b, x), kind=kind, axis=0), shape=(1,) * x.rank)

    dtype = op.dtype(default=np.int64)
    if dtype.kind not in "iu":
        raise InputError(f"indices cannot be {dtype}")
    return b.cast(_as_asked(b, op, op.input("X"), reducer), dtype=dtype)


@lowers("cumsum", "cumsum(X, axis)", "cumprod", "cumprod(X)")
def _running_total(b: Builder, op: Op) -> Value:
    x, axis = op.input("X"), op.size("axis", "dim", default=-1)
    if op.flag("flatten", default=False):
        x, axis = flat(b, x), 0
    rows = x if x.rank else flat(b, x)
    (axis,) = _checked_axes(b, rows, [axis])
    if not isinstance(axis, int):
        rows, axis = _around(b, rows, axis), 1
    options = {name: op.flag(name, default=False) for name in ("exclusive", "reverse")}
    totals = b.accumulate(rows, kind="sum" if op.name == "cumsum" else "prod", axis=axis, **options)
    return b.reshape(totals, shape=x.shape)


@lowers("median(X) -> Out, Indices", "nanmedian", "nanmedian(X) -> Out, Indices")
def _median(b: Builder, op: Op) -> Value:
    averages = op.choice("mode", of=("avg", "min"), default="avg") == "avg"

    def reducer(x: Value, axes: Axes) -> Value:
        others = [axis for axis in range(x.rank) if axis not in axes]
        count = math.prod(x.shape[axis] for axis in axes)
        rows = b.reshape(b.permute(x, [*others, *axes]), shape=(math.prod(x.shape[axis] for axis in others), count))
        ordered, _ = b.top_k(rows, axis=1, count=count, descending=False)  # NaNs come last
        numbers = b.reduce(b.cast(b.equal(rows, rows), dtype=np.dtype(np.int64)), kind="sum", axes=(1,))
        usable = b.greater(numbers, 0) if op.name == "nanmedian" else b.equal(numbers, count)
        starts = b.mul(positions(b, rows.shape, 0), count)
        lower, upper = (
            b.take(flat(b, ordered), b.add(starts, b.where(usable, b.floor_divide(twice, 2), count - 1)), axis=0)
            for twice in (b.sub(numbers, 1), numbers)
        )
        median = b.mul(b.add(as_float(b, lower), as_float(b, upper)), 0.5) if averages else lower
        return b.reshape(median, shape=[1 if axis in axes else size for axis, size in enumerate(x.shape)])

    return _as_asked(b, op, op.input("X"), reducer)
