"""Searches over label sequences. They are sequential by nature, so all run on the host."""

import itertools

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.layout import check_indices
from pdrt.ops.operands import ARRAY, FLOAT, INDEX, REAL_NUMBER, TENSOR
from pdrt.ops.registry import Array, Namespace, Type, at_most, equal, op, require, same_type
from pdrt.ops.sequences import accumulated, check_lengths, count_of, indices, lengths_in


def _viterbi(emissions: Value, lengths: Value, transitions: Value, start: Value, stop: Value) -> list[Type]:
    batch, steps, tags = emissions.shape
    require(equal(lengths.shape, (batch,)), "it has {} lengths for {} sequences", lengths.shape, batch)
    require(equal(transitions.shape, (tags, tags)), "transitions {} do not fit {} tags", transitions.shape, tags)
    require(at_most(1, tags), "it needs at least one tag")
    return [Type(emissions.dtype, (batch,)), indices(batch, steps)]


@op(_viterbi, takes=(FLOAT, INDEX, FLOAT), host=True)
def viterbi(
    xp: Namespace, emissions: Array, lengths: Array, transitions: Array, start: Array, stop: Array
) -> list[Array]:
    """The score (batch,) and tags (batch, steps) of each sequence's best path, with zeros past its length.

    `emissions` is (batch, steps, tags), `transitions` (from, to), and `start` and `stop` (tags,). Ties go to the lower
    tag. A length of 0 scores max(first emission + start), or 0 with no steps. Refuses a length outside 0 to steps.
    """
    batch, steps, _ = emissions.shape
    check_lengths(lengths, steps)
    scores, paths = np.zeros(batch, emissions.dtype), np.zeros((batch, steps), np.int64)
    into = np.ascontiguousarray(transitions.T)
    tags = np.arange(len(into))
    for row, length in enumerate(lengths.tolist() if steps else ()):
        best, sources = emissions[row, 0] + start, []
        for emission in emissions[row, 1:length]:
            candidates = into + best
            sources.append(candidates.argmax(axis=1))
            best = candidates[tags, sources[-1]] + emission
        best = best + stop if length else best
        scores[row], path = best.max(), [best.argmax()]
        for source in reversed(sources):
            path.append(source[path[-1]])
        paths[row, :length] = path[::-1]
    return [scores, paths]


@op(lambda tokens, offsets, blank, merge: Type(np.bool_, tokens.shape), host=True)
def ctc_kept(xp: Namespace, tokens: Array, offsets: Array, *, blank: int, merge: bool) -> Array:
    """A bool for each of the flat `tokens`: it is not `blank` nor, with `merge`, the one before it in its sequence."""
    repeated = np.zeros(tokens.size, bool)
    if merge:
        repeated[1:] = tokens[1:] == tokens[:-1]
        repeated[offsets[:-1][lengths_in(offsets, tokens.size) > 0]] = False
    return (tokens != blank) & ~repeated


def _edit_distance(guesses: Value, guess_offsets: Value, truths: Value, offsets: Value, *, normalized: bool) -> Type:
    counts = count_of(guess_offsets), count_of(offsets)
    require(equal(*counts), "it has {} sequences to compare with {}", *counts)
    return Type(np.float32, (counts[1], 1))


@op(_edit_distance, host=True)
def edit_distance(
    xp: Namespace, guesses: Array, guess_offsets: Array, truths: Array, offsets: Array, *, normalized: bool
) -> Array:
    """The Levenshtein distance of each pair of sequences, as float32 (sequences, 1). Tokens are flat, with offsets.

    `normalized` divides by the length of the truth, and refuses an empty one.
    """
    distances = np.zeros((offsets.size - 1, 1), np.float32)
    for distance, guess, truth in zip(distances, np.split(guesses, guess_offsets[1:]), np.split(truths, offsets[1:])):
        if normalized and not truth.size:
            raise InputError("a reference is empty, so its distance cannot be normalised")
        row = steps = np.arange(truth.size + 1)
        for token in guess:
            row = np.concatenate([row[:1] + 1, np.minimum(row[1:] + 1, row[:-1] + (truth != token))])
            row = np.minimum.accumulate(row - steps) + steps  # any number of insertions, each costing one
        distance[0] = row[-1] / truth.size if normalized else row[-1]
    return distances


def _gather_tree(ids: Value, parents: Value) -> Type:
    require(ids.rank == 3 and equal(ids.shape, parents.shape), "ids {} do not fit parents {}", ids.shape, parents.shape)
    return same_type(ids)


@op(_gather_tree, takes=(TENSOR, INDEX), host=True)
def gather_tree(xp: Namespace, ids: Array, parents: Array) -> Array:
    """The ids on the path of each beam of the last step, followed back through `parents`. All are (time, batch, beam).

    Refuses a parent outside 0 to beam - 1, except at time 0.
    """
    paths, beams = np.empty_like(ids), np.broadcast_to(np.arange(ids.shape[2]), ids.shape[1:])
    for time in reversed(range(len(ids))):
        check_indices(beams, ids.shape[2], False)
        paths[time] = np.take_along_axis(ids[time], beams, 1)
        beams = np.take_along_axis(parents[time], beams, 1)
    return paths


def _beam_step(last_ids: Value, scores: Value, sources: Value, *, width: Size, end_id: int) -> list[Type]:
    require(equal(last_ids.shape, scores.shape[:1]), "{} prefixes do not fit scores {}", last_ids.shape, scores.shape)
    require(at_most(1, width), "a beam cannot have the size {}", width)
    return [indices(None), indices(scores.shape[0] + 1)]


@op(_beam_step, takes=(TENSOR, REAL_NUMBER, INDEX), host=True)
def beam_step(xp: Namespace, last_ids: Array, scores: Array, sources: Array, *, width: int, end_id: int) -> list[Array]:
    """The `width` best candidates of each source, as flat positions in `scores`; and their offsets by prefix.

    `scores` is (prefixes, candidates), and `sources` are offsets into the prefixes. Results are by prefix, then best
    first. A tie goes to the later prefix, then the earlier candidate. A prefix whose last id is `end_id` offers only
    its first candidate. A source whose best have all ended keeps none.
    """
    prefixes, choices = scores.shape
    lengths_in(sources, prefixes)
    ended, kept = last_ids == end_id, [np.zeros(0, np.int64)]
    offered = (~ended[:, None] | (np.arange(choices) == 0)).ravel()
    for first, last in itertools.pairwise(sources * choices):
        positions = first + np.flatnonzero(offered[first:last])
        order = np.lexsort((-(positions // choices), -scores.ravel()[positions]))  # a tie goes to the later prefix
        best = positions[order[:width]]
        if not ended[best // choices].all():
            kept.append(best[np.argsort(best // choices, kind="stable")])
    chosen = np.concatenate(kept)
    return [chosen, accumulated(np.bincount(chosen // max(choices, 1), minlength=prefixes))]


def _check_steps(ids: Array, scores: Array, sources: Array, prefixes: Array) -> None:
    """Every step has the same sources, and the LoD of its ids leads back to the rows of the step before."""
    for time, (words, step_scores, by_source, by_prefix) in enumerate(zip(ids, scores, sources, prefixes)):
        lengths_in(by_prefix, words.size)
        lengths_in(by_source, by_prefix.size - 1)
        follows = not time or not words.size or by_prefix.size - 1 <= ids[time - 1].size
        if step_scores.size != words.size or by_source.size != sources[0].size or not follows:
            raise InputError(f"the ids, scores and LoD of step {time} do not fit each other or the step before")


def _beam_paths(ids: Value, scores: Value, sources: Value, prefixes: Value, *, end_id: int) -> list[Type]:
    return [indices(None), Type(scores.dtype, (None,)), indices(None), indices(None)]


@op(_beam_paths, takes=(ARRAY,), host=True)
def beam_paths(
    xp: Namespace, ids: Array, scores: Array, sources: Array, prefixes: Array, *, end_id: int
) -> list[Array]:
    """Backtracks a beam search: flat ids and scores, offsets of sentences by source, and offsets of words by sentence.

    Each input has an element for each step: its ids, scores, offsets of prefixes by source, and offsets of ids by
    prefix. A source's sentences end at the last step that kept any, and are sorted by last score, best first and
    stably. `end_id` is kept only as the last word. Refuses no steps, and steps that do not fit each other.
    """
    if not len(ids) == len(scores) > 0:
        raise InputError(f"it has ids for {len(ids)} steps and scores for {len(scores)}")
    _check_steps(ids, scores, sources, prefixes)
    sentences, counts = [], []
    for source in range(sources[0].size - 1):
        rows, found = np.zeros(0, np.int64), list[list[tuple[int, float]]]()
        for time in reversed(range(len(ids))):
            if not found:  # The source's last step is the last one that kept any candidates.
                rows = np.arange(*prefixes[time][sources[time][source : source + 2]])
                found = [[] for _ in rows]
            for sentence, word, score in zip(found, ids[time].ravel()[rows], scores[time].ravel()[rows]):
                if word != end_id or not sentence:
                    sentence.append((word, score))
            rows = np.searchsorted(prefixes[time], rows, side="right") - 1
        found.sort(key=lambda sentence: -sentence[0][1])
        sentences += found
        counts.append(len(found))
    words = [word for sentence in sentences for word in reversed(sentence)]
    return [
        np.array([word for word, _ in words], np.int64),
        np.array([score for _, score in words], scores[0].dtype),
        accumulated(counts),
        accumulated([len(sentence) for sentence in sentences]),
    ]
