"""The ops with which Fluid's DynamicRNN and IfElse take a batch apart and put it together again.

A rank table is the numbers of the sequences, longest first. Its LoD is that of its tensor, down to the ranked level.
"""

import numpy as np

from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering.control.arrays import stacked
from pdrt.lowering.helpers import flat
from pdrt.lowering.lod.bindings import Binding, joined_lod, lengths_of
from pdrt.lowering.lod.sequences import absolute, lod_level, required_lod, select, with_padding_row
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import check_axis
from pdrt.ops.registry import equal
from pdrt.ops.sequences import count_of

_INDEX = np.dtype(np.int64)


def _ranked(op: Op) -> Value:
    return required_lod(op, "RankTable")[-1]


def _items(held: Binding) -> Size:
    """How many outermost sequences a tensor has, or rows if it has no LoD."""
    check_axis(held.value, 0)
    return count_of(held.lod[0]) if held.lod else held.value.shape[0]


def _selected(b: Builder, op: Op, slot: str, held: Binding, chosen: Value) -> Value:
    result, op.output_lods[slot] = select(b, *held, chosen)
    return result


@lowers("lod_rank_table")
def _rank_table(b: Builder, op: Op) -> Value:
    lod = required_lod(op, "X")
    level = lod_level(op, lod, "level", default=0)
    op.output_lods["Out"] = lod[: level + 1]
    return b.longest_first(lengths_of(b, lod[level]))


@lowers("max_sequence_len")
def _longest(b: Builder, op: Op) -> Value:
    return b.reduce(with_padding_row(b, lengths_of(b, _ranked(op)), 0), kind="max", axes=(0,))


@lowers("lod_tensor_to_array")
def _to_steps(b: Builder, op: Op) -> Value:
    items = Binding(op.input("X"), op.lod("X")[len(op.lod("RankTable")) :])
    arranged, _, bounds = b.by_step(op.input("RankTable"), _ranked(op), items=_items(items))
    rows, lod = select(b, *items, arranged)
    levels = []
    for offsets in lod:
        levels.append(b.split_offsets(offsets, bounds))
        bounds = absolute(b, (bounds, offsets), 0)
    op.output_lods["Out"] = tuple(levels)
    return b.array_split(rows, bounds)


@lowers("array_to_lod_tensor")
def _from_steps(b: Builder, op: Op) -> Value:
    rows = stacked(b, op.input("X"), op.declared_outputs["Out"][0], 0, stack=False)
    items = Binding(rows, tuple(map(b.join_offsets, op.lod("X"))))
    _, restored, _ = b.by_step(op.input("RankTable"), _ranked(op), items=_items(items))
    result, lod = select(b, *items, restored)
    op.output_lods["Out"] = (*op.lod("RankTable"), *lod)
    return result


@lowers("shrink_rnn_memory")
def _shrink(b: Builder, op: Op) -> Value:
    running = b.cast(b.greater(lengths_of(b, _ranked(op)), b.scalar(op.input("I"), _INDEX)), dtype=_INDEX)
    (count,) = b.sizes_of(b.reduce(running, kind="sum", axes=(0,)))
    if op.lod("X"):
        return _selected(b, op, "Out", op.binding("X"), b.iota(count=count, dtype=_INDEX))
    return b.slice(op.input("X"), axis=0, start=0, count=count)


@lowers("reorder_lod_tensor_by_rank")
def _reorder(b: Builder, op: Op) -> Value:
    return _selected(b, op, "Out", op.binding("X"), op.input("RankTable"))


def _sides(b: Builder, op: Op) -> list[Value]:
    """The numbers of the items whose mask is true, and of the others."""
    op.choice("level", of=(0,), default=0)
    mask = b.cast(flat(b, op.input("Mask")), dtype=np.dtype(np.bool_))
    whole = b.tensor_of([0, mask.shape[0]], _INDEX)
    return [b.filter_rows(side, whole)[0] for side in (mask, b.logical_not(mask))]


@lowers("split_lod_tensor")
def _split(b: Builder, op: Op) -> dict[str, Value]:
    sides = zip(("OutTrue", "OutFalse"), _sides(b, op))
    return {slot: _selected(b, op, slot, op.binding("X"), chosen) for slot, chosen in sides}


@lowers("merge_lod_tensor", "merge_lod_tensor_infer")
def _merge(b: Builder, op: Op) -> Value:
    sides, parts = _sides(b, op), [op.binding("InTrue"), op.binding("InFalse")]
    for held, side in zip(parts, sides):
        b.require(equal(_items(held), side.shape[0]), "a branch gives {} items for {}", _items(held), side.shape[0])
    lod = joined_lod(b, [part.lod for part in parts])
    rows = b.join_rows(*(part.value for part in parts))
    return _selected(b, op, "Out", Binding(rows, lod), b.longest_first(b.neg(b.concat(*sides, axis=0))))
