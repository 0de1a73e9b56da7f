"""What a variable holds, and how its LoD passes through the ops that know nothing of sequences."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pdrt.graph import Value, dims
from pdrt.lowering import releases
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal
from pdrt.ops.sequences import count_of

if TYPE_CHECKING:
    from pdrt.lowering.op import Op

LoD = tuple[Value, ...]
"""An int64 vector of offsets for each level, outermost first. A tensor array has an array of them for each level."""


class Binding(NamedTuple):
    """What a variable holds: a core value (a list of them for a PIR vector), and its LoD."""

    value: Any
    lod: LoD = ()

    @property
    def parts(self) -> list[Value]:
        return [self.value, *self.lod]


_MAIN_INPUTS = ("X", "Input", "Ids", "Logits", "Emission", "In", "x")
_DROP_IT = frozenset({
    "shape", "shape64", "transpose", "transpose2", "unstack", "arg_max", "arg_min", "argmax", "argmin", "reverse",
    "norm", "crop", "multiplex", "maxout", "expand_as", "gru_unit", "lstm_unit", "conv2d_transpose", "nearest_interp",
    "bilinear_interp", "uniform_random_batch_size_like",
})  # fmt: skip
_DROP_IT_IN_FLUID = _DROP_IT | {"gather", "scatter"}
_KEEP_THEIR_ROWS = frozenset({
    "elementwise_add", "elementwise_div", "elementwise_floordiv", "elementwise_fmax", "elementwise_fmin",
    "elementwise_heaviside", "elementwise_max", "elementwise_min", "elementwise_mod", "elementwise_mul",
    "elementwise_pow", "elementwise_sub", "sum",
})  # fmt: skip


def passed_on(b: Builder, op: Op, result: Any) -> LoD:
    """The LoD of an ordinary op's result: as in Paddle, that of its main input if it has as many rows."""
    slot = next((slot for slot in _MAIN_INPUTS if slot in op.declared_inputs), None)
    source = slot and op.context.held(op.declared_inputs[slot][0])
    if not source or not source.lod or not isinstance(result, Value):
        return ()
    if "array" in (source.value.kind, result.kind):
        return source.lod if source.value.kind == result.kind else ()
    drop_it = _DROP_IT if op.release >= releases.GATHER_AND_SCATTER_KEEP_LOD else _DROP_IT_IN_FLUID
    if not result.rank or not source.value.rank or op.name in drop_it:
        return ()
    rows, before = result.shape[0], source.value.shape[0]
    if rows == before or (op.name == "concat" and not op.is_pir) or (op.name in _KEEP_THEIR_ROWS and before != 1):
        return source.lod
    if _as_declared(rows - before) != 0:
        return ()
    keeps_rows = equal(rows, before)  # The trips of a loop may differ in this, and no decision serves both.
    is_kept = b.guess(keeps_rows) if b.is_in_region else b.decide(keeps_rows, True)
    return source.lod if is_kept else ()


def _as_declared(size: dims.Size) -> dims.Size:
    return dims.substitute(size, lambda symbol: symbol.hint or symbol.size)


def lengths_of(b: Builder, offsets: Value) -> Value:
    starts, ends = (b.slice(offsets, axis=0, start=start, count=count_of(offsets)) for start in (0, 1))
    return b.sub(ends, starts)


def joined_lod(b: Builder, lods: Sequence[LoD]) -> LoD:
    """The LoD of tensors that are joined row after row."""

    def follow(first: Value, second: Value) -> Value:
        end = b.slice(first, axis=0, start=count_of(first), count=1)
        return b.concat(first, b.add(b.slice(second, axis=0, start=1, count=count_of(second)), end), axis=0)

    return tuple(functools.reduce(follow, levels) for levels in zip(*lods))


def with_levels(b: Builder, held: Binding, count: int) -> Binding:
    """`held` with `count` levels. Outer ones are dropped, or added with one item in each sequence."""
    lod = held.lod[max(len(held.lod) - count, 0) :]
    while len(lod) < count:
        items = count_of(lod[0]) if lod else (*held.value.shape, 1)[0]
        lod = (b.iota(count=items + 1, dtype=np.dtype(np.int64)), *lod)
    return Binding(held.value, lod)
