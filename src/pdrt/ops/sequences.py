"""Arithmetic on LoD offsets. Most of these give row numbers, so that `take` moves the data on any device.

Offsets are an int64 vector that starts at 0: sequence i has the rows from `offsets[i]` up to `offsets[i + 1]`.
"""

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.elementwise import widened
from pdrt.ops.layout import check_indices, require_sizes
from pdrt.ops.operands import INDEX
from pdrt.ops.registry import Array, Namespace, Type, equal, op, require


def indices(*shape: Size | None) -> Type:
    return Type(np.int64, shape)


def count_of(offsets: Value) -> Size:
    return offsets.shape[0] - 1


def accumulated(lengths: Array) -> Array:
    """The offsets of sequences with these lengths."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def spans(starts: Array, lengths: Array) -> list[Array]:
    """The ranges of `lengths` numbers from `starts`, joined; and their offsets."""
    offsets = accumulated(lengths)
    return [np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets]


def lengths_in(offsets: Array, rows: int) -> Array:
    lengths = np.diff(offsets)
    if not offsets.size or offsets[0] or offsets[-1] != rows or (lengths < 0).any():
        shown = np.array2string(offsets, separator=", ", threshold=20)
        raise InputError(f"a LoD must be offsets that rise from 0 to {rows}, not {shown}")
    return lengths


def check_lengths(lengths: Array, steps: int) -> None:
    if wrong := lengths[(lengths < 0) | (lengths > steps)].tolist():
        raise InputError(f"a sequence cannot have the length {wrong[0]}: it must be from 0 to {steps}")


@op(lambda offsets, rows: indices(*offsets.shape), host=True)
def checked_offsets(xp: Namespace, offsets: Array, *, rows: int) -> Array:
    """Gives `offsets`. Refuses them unless they go from 0 to `rows` and never fall."""
    lengths_in(offsets, rows)
    return offsets


@op(lambda offsets, rows: indices(rows), host=True)
def sequence_of_rows(xp: Namespace, offsets: Array, *, rows: int) -> Array:
    """For each of `rows` rows, the number of its sequence. Refuses what `checked_offsets` does."""
    return np.repeat(np.arange(offsets.size - 1, dtype=np.int64), lengths_in(offsets, rows))


def _padded_rows(offsets: Value, *, rows: Size, steps: Size | None, filler: Size) -> list[Type]:
    if steps is not None:
        require_sizes((steps,))
    return [indices(count_of(offsets), steps), indices(count_of(offsets))]


@op(_padded_rows, host=True)
def padded_rows(xp: Namespace, offsets: Array, *, rows: int, steps: int | None, filler: int) -> list[Array]:
    """The row at each (sequence, step), or `filler` past the sequence's end; and the lengths.

    A `steps` of None means the longest. Refuses a longer sequence, and what `checked_offsets` does.
    """
    lengths = lengths_in(offsets, rows)
    steps = int(lengths.max(initial=0)) if steps is None else steps
    check_lengths(lengths, steps)
    time = np.arange(steps)
    return [np.where(time < lengths[:, None], offsets[:-1, None] + time, filler), lengths]


@op(lambda lengths, steps, rows: [indices(rows), indices(lengths.shape[0] + 1)], host=True)
def packed_rows(xp: Namespace, lengths: Array, *, steps: int, rows: int | None) -> list[Array]:
    """Where the real steps are in a flattened (sequence, step) grid; and their offsets.

    `rows` is their number, if it is known. Refuses a length outside 0 to `steps`.
    """
    check_lengths(lengths, steps)
    return spans(np.arange(lengths.size, dtype=np.int64) * steps, lengths)


def _window_rows(offsets: Value, *, rows: Size, start: int, count: Size, trained: bool) -> Type:
    require_sizes((count,))
    require_sizes((abs(start),))
    return indices(rows, count)


@op(_window_rows, host=True)
def window_rows(xp: Namespace, offsets: Array, *, rows: int, start: int, count: int, trained: bool) -> Array:
    """(rows, count): for each row, its neighbours from `start` rows on. One outside the sequence is row `rows`.

    If `trained`, padding rows follow `rows`: -start of them for the positions before the sequence, farthest first, then
    one for each position after its end.
    """
    sequence = sequence_of_rows(xp, offsets, rows=rows)[:, None]
    wanted = np.arange(rows, dtype=np.int64)[:, None] + np.arange(start, start + count)
    since_start, past_end = wanted - offsets[sequence], wanted - offsets[sequence + 1]
    padding = max(-start, 0) + np.where(since_start < 0, since_start, past_end) if trained else 0
    return np.where((since_start < 0) | (past_end >= 0), rows + padding, wanted)


def _select_sequences(chosen: Value, *lod: Value) -> list[Type]:
    return [indices(None), indices(chosen.shape[0] + 1), *[indices(None)] * (len(lod) - 1)]


@op(_select_sequences, takes=(INDEX,), host=True)
def select_sequences(xp: Namespace, chosen: Array, *lod: Array) -> list[Array]:
    """The rows of the `chosen` outermost sequences, then their offsets at each level of `lod`, outermost first.

    Choices may repeat. Refuses a negative one or one out of range.
    """
    levels = []
    for offsets in lod:
        check_indices(chosen, offsets.size - 1, False)
        chosen, level = spans(offsets[chosen], np.diff(offsets)[chosen])
        levels.append(level)
    return [chosen, *levels]


def _slice_sequences(offsets: Value, starts: Value, lengths: Value) -> list[Type]:
    for given in starts, lengths:
        require(equal(given.shape, (count_of(offsets),)), "it has {} bounds for {}", given.shape, count_of(offsets))
    return [indices(None), indices(*offsets.shape)]


@op(_slice_sequences, host=True)
def slice_sequences(xp: Namespace, offsets: Array, starts: Array, lengths: Array) -> list[Array]:
    """The `lengths[i]` rows from `starts[i]` on in each sequence i, and their offsets. Refuses a part outside it."""
    if ((starts < 0) | (lengths < 0) | (lengths > np.diff(offsets) - starts)).any():
        raise InputError("a slice lies outside its sequence")
    return spans(offsets[:-1] + starts, lengths)


@op(lambda keep, offsets: [indices(None), indices(*offsets.shape)], host=True)
def filter_rows(xp: Namespace, keep: Array, offsets: Array) -> list[Array]:
    """The rows where the bool vector `keep` holds, and the offsets of the sequences that they leave."""
    lengths_in(offsets, keep.size)
    return [np.flatnonzero(keep), accumulated(keep)[offsets]]


@op(lambda offsets, old, new: indices(*offsets.shape), host=True)
def rescale_offsets(xp: Namespace, offsets: Array, *, old: int, new: int) -> Array:
    """`offsets * old / new`: rows of `old` elements cut into rows of `new`. Refuses a remainder."""
    if (offsets * old % new).any():
        raise InputError(f"a sequence does not divide into rows of {new} elements")
    return offsets * old // new


@op(lambda x, offsets, kind, fill: Type(x.dtype, (count_of(offsets), *x.shape[1:])), host=True)
def pool_sequences(xp: Namespace, x: Array, offsets: Array, *, kind: str, fill: float) -> Array:
    """Reduces (rows, ...) to (sequences, ...). An empty sequence gives `fill`.

    `kind` is sum, average, sqrt (the sum over the root of the length), max (which passes NaN on), first or last.
    """
    lengths = lengths_in(offsets, len(x))
    pooled, filled = np.full((lengths.size, *x.shape[1:]), fill, x.dtype), lengths > 0
    starts, lengths = offsets[:-1][filled], lengths[filled]
    if kind in ("first", "last"):
        pooled[filled] = x[starts if kind == "first" else starts + lengths - 1]
    elif kind == "max":
        pooled[filled] = np.maximum.reduceat(x, starts)
    else:
        divisor = {"sum": np.ones_like(lengths), "average": lengths, "sqrt": np.sqrt(lengths)}[kind]
        pooled[filled] = (np.add.reduceat(widened(x), starts).T / divisor).T
    return pooled
