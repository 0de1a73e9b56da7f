"""Ops that turn scores into label sequences, and compare them."""

import math

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.lowering.helpers import column, flat
from pdrt.lowering.lod.sequences import (
    absolute,
    flat_indices,
    lod_level,
    packed,
    padded,
    required_lod,
    with_padding_row,
)
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.sequences import count_of


def _row(b: Builder, matrix: Value, index: dims.Size) -> Value:
    return flat(b, b.slice(matrix, axis=0, start=index, count=1))


@lowers("crf_decoding", "crf_decoding(Emission, Transition, Label, Length) -> ViterbiPath")
def _crf_decoding(b: Builder, op: Op) -> dict[str, Value]:
    given = op.optional("Length")
    emissions, weights = op.input("Emission", rank=3 if given else 2), op.input("Transition", rank=2)
    steps, lengths = (
        (emissions, flat_indices(b, given)) if given else padded(b, op, emissions, required_lod(op, "Emission")[0])
    )
    transitions = b.slice(weights, axis=0, start=2, count=weights.shape[0] - 2)
    _, path = b.viterbi(steps, lengths, transitions, _row(b, weights, 0), _row(b, weights, 1))
    if not given:
        path = column(b, packed(b, path, lengths, emissions.shape[0])[0])
    if label := op.optional("Label"):
        right = b.equal(path, b.reshape(label, shape=path.shape))
        if given:
            right = b.logical_and(right, b.less(b.iota(count=path.shape[1], dtype=path.dtype), column(b, lengths)))
        path = b.cast(right, dtype=path.dtype)
    return {"ViterbiPath": path}


@lowers("viterbi_decode", "viterbi_decode(Input, Transition, Length) -> Scores, Path")
def _viterbi_decode(b: Builder, op: Op) -> dict[str, Value]:
    emissions, transitions = op.input("Input", rank=3), op.input("Transition", rank=2)
    lengths, tags = flat_indices(b, op.input("Length")), transitions.shape[0]
    if op.flag("include_bos_eos_tag", default=True):
        start, stop = _row(b, transitions, tags - 1), _row(b, transitions, tags - 2)
    else:
        start = stop = b.scalar(0, emissions.dtype)
    scores, path = b.viterbi(emissions, lengths, transitions, start, stop)
    (longest,) = b.sizes_of(b.reduce(with_padding_row(b, lengths, 0), kind="max", axes=(0,)))
    return {"Scores": scores, "Path": b.slice(path, axis=1, start=0, count=longest)}


def _tokens(b: Builder, op: Op, slot: str, length_slot: str) -> tuple[Value, Value]:
    """A vector of tokens and its offsets, from a LoD tensor or from a padded one with lengths."""
    lengths = op.optional(length_slot)
    x = op.input(slot, min_rank=2 if lengths else 1)
    if lengths:
        return packed(b, b.reshape(x, shape=x.shape[:2]), flat_indices(b, lengths))
    return flat(b, x), b.checked_offsets(absolute(b, required_lod(op, slot), 0), rows=math.prod(x.shape))


@lowers("ctc_align", "ctc_align(Input, InputLength) -> Output, OutputLength")
def _ctc_align(b: Builder, op: Op) -> dict[str, Value]:
    tokens, offsets = _tokens(b, op, "Input", "InputLength")
    blank, merge = op.integer("blank", default=0), op.flag("merge_repeated", default=True)
    keep = b.ctc_kept(tokens, offsets, blank=blank, merge=merge)
    rows, offsets = b.filter_rows(keep, offsets)
    kept, count = b.take(tokens, rows, axis=0), rows.shape[0]
    if not op.optional("InputLength"):
        op.output_lods["Output"] = (offsets,)
        never_empty = b.slice(with_padding_row(b, kept, -1), axis=0, start=0, count=dims.maximum(count, 1))
        return {"Output": column(b, never_empty)}
    grid, lengths = b.padded_rows(offsets, rows=count, steps=op.input("Input").shape[1], filler=count)
    output = b.take(with_padding_row(b, kept, op.integer("padding_value", default=0)), grid, axis=0)
    return {"Output": output, "OutputLength": b.cast(column(b, lengths), dtype=tokens.dtype)}


@lowers("edit_distance", "edit_distance(Hyps, Refs, HypsLength, RefsLength) -> SequenceNum, Out")
def _edit_distance(b: Builder, op: Op) -> dict[str, Value]:
    guesses, truths = _tokens(b, op, "Hyps", "HypsLength"), _tokens(b, op, "Refs", "RefsLength")
    distances = b.edit_distance(*guesses, *truths, normalized=op.flag("normalized", default=False))
    return {"Out": distances, "SequenceNum": b.tensor_of([count_of(truths[1])], np.int64)}


@lowers("gather_tree", "gather_tree(Ids, Parents)")
def _gather_tree(b: Builder, op: Op) -> Value:
    return b.gather_tree(op.input("Ids"), op.input("Parents"))


@lowers("beam_search", "beam_search(pre_ids, pre_scores, ids, scores) -> selected_ids, selected_scores, parent_idx")
def _beam_search(b: Builder, op: Op) -> dict[str, Value]:
    scores, end_id = op.input("scores"), op.integer("end_id")
    lod = required_lod(op, "scores")
    sources = absolute(b, lod, lod_level(op, lod, "level", default=0))
    shape = scores.shape[0], math.prod(scores.shape[1:])
    last_ids, last_scores = (b.reshape(op.input(slot), shape=(shape[0], 1)) for slot in ("pre_ids", "pre_scores"))
    scores, ids = b.reshape(scores, shape=shape), op.optional("ids")
    if not op.flag("is_accumulated", default=True):
        scores = b.add(last_scores, b.log(scores))
    ended = b.equal(last_ids, end_id)
    ids = b.where(ended, end_id, b.reshape(ids, shape=shape) if ids else b.iota(count=shape[1], dtype=last_ids.dtype))
    scores = b.where(ended, last_scores, scores)
    chosen, prefixes = b.beam_step(flat(b, last_ids), scores, sources, width=op.integer("beam_size"), end_id=end_id)
    op.output_lods |= {"selected_ids": (sources, prefixes), "selected_scores": (sources, prefixes)}
    return {
        "selected_ids": column(b, b.take(flat(b, ids), chosen, axis=0)),
        "selected_scores": column(b, b.take(flat(b, scores), chosen, axis=0)),
        "parent_idx": b.cast(b.sequence_of_rows(prefixes, rows=chosen.shape[0]), dtype=np.dtype(np.int32)),
    }


@lowers("beam_search_decode", "beam_search_decode(Ids, Scores) -> SentenceIds, SentenceScores")
def _beam_search_decode(b: Builder, op: Op) -> dict[str, Value]:
    if len(op.lod("Ids")) != 2:
        raise InputError("the ids of every step must have two LoD levels")
    ids, scores, *lod = b.beam_paths(op.input("Ids"), op.input("Scores"), *op.lod("Ids"), end_id=op.integer("end_id"))
    op.output_lods |= dict.fromkeys(("SentenceIds", "SentenceScores"), tuple(lod))
    return {"SentenceIds": ids, "SentenceScores": scores}
