"""Losses and metrics, which exports keep when their outputs were fetched."""

import math

import numpy as np

from pdrt.graph import Value
from pdrt.lowering import releases
from pdrt.lowering.helpers import along, reduced_away, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.ops.nn.activations import log1p_exp_tail, log_softmax
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced

_INFINITY = 1e20
"""What Paddle's losses give for the log of zero."""


def _bounded_log(b: Builder, x: Value) -> Value:
    return b.larger(-_INFINITY, b.log(x))


def _labelled(b: Builder, op: Op, scores: Value, axis: int) -> tuple[Value, Value]:
    """The score of each hard label, with `axis` kept, and whether that label is ignored."""
    labels = b.reshape(b.cast(op.input("Label"), dtype=np.dtype(np.int64)), shape=replaced(scores.shape, axis, 1))
    ignored = b.equal(labels, op.integer("ignore_index", default=-100))
    classes = b.iota(count=scores.shape[axis], dtype=labels.dtype)
    labels = b.take(classes, b.where(ignored, 0, labels), axis=0)  # refuses a label that is no class
    chosen = b.equal(labels, along(b, classes, axis, scores.rank))
    return b.reduce(b.where(chosen, scores, 0), kind="sum", axes=(axis,)), ignored


def _cross_entropy(b: Builder, op: Op, logs: Value, axis: int) -> Value:
    if op.flag("soft_label", default=False):
        return b.neg(b.reduce(b.mul(logs, op.input("Label")), kind="sum", axes=(axis,)))
    picked, ignored = _labelled(b, op, logs, axis)
    return b.where(ignored, 0, b.neg(picked))


@lowers("softmax_with_cross_entropy", "cross_entropy_with_softmax(Logits, Label) -> Softmax, Loss")
def _softmax_with_cross_entropy(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("Logits", min_rank=1)
    axis = op.axis(x.rank, default=-1)
    if not op.flag("use_softmax", "softmax_switch", default=True):
        return {"Softmax": x, "Loss": _cross_entropy(b, op, _bounded_log(b, x), axis)}
    return {"Softmax": b.softmax(x, axis=axis), "Loss": _cross_entropy(b, op, log_softmax(b, x, axis), axis)}


@lowers("cross_entropy", "cross_entropy2")
def _cross_entropy_of_probabilities(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=1)
    loss = _cross_entropy(b, op, _bounded_log(b, x), x.rank - 1)
    results = {"Y": loss if op.input("Label").rank == x.rank else b.reshape(loss, shape=x.shape[:-1])}
    if op.wanted("MatchX"):
        picked, ignored = _labelled(b, op, x, x.rank - 1)
        results["MatchX"] = b.where(ignored, 0, picked)
    return results


@lowers("sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits(X, Label, pos_weight)")
def _sigmoid_cross_entropy(b: Builder, op: Op) -> Value:
    x, labels, weight = op.input("X"), op.input("Label"), op.optional("pos_weight")
    ramp, tail = b.larger(0, b.neg(x)), log1p_exp_tail(b, x)
    if weight is not None:
        if op.release >= releases.POS_WEIGHT_SCALES_WHOLE_LOG:
            ramp = b.mul(ramp, weight)
        tail = b.mul(tail, weight)
    counted = b.not_equal(b.trunc(labels), op.integer("ignore_index", default=-100))
    loss = b.where(counted, b.add(b.mul(b.sub(1, labels), x), b.add(ramp, tail)), 0)
    if not op.flag("normalize", default=False):
        return loss
    return b.div(loss, b.larger(b.reduce(b.cast(counted, dtype=x.dtype), kind="sum", axes=tuple(range(x.rank))), 1e-5))


@lowers("bce_loss", "bce_loss(X, Label)")
def _binary_cross_entropy(b: Builder, op: Op) -> Value:
    x, labels = op.input("X"), op.input("Label")
    log_yes, log_no = (b.larger(-100, b.log(chance)) for chance in (x, b.sub(1, x)))
    return b.sub(b.mul(b.sub(labels, 1), log_no), b.mul(labels, log_yes))


@lowers("log_loss", "log_loss(Predicted, Labels) -> Loss")
def _log_loss(b: Builder, op: Op) -> dict[str, Value]:
    x, labels = op.input("Predicted"), op.input("Labels")
    log_yes, log_no = (b.log(b.add(chance, op.number("epsilon"))) for chance in (x, b.sub(1, x)))
    return {"Loss": b.sub(b.mul(b.sub(labels, 1), log_no), b.mul(labels, log_yes))}


@lowers("huber_loss", "huber_loss(X, Y) -> Out, Residual")
def _huber_loss(b: Builder, op: Op) -> dict[str, Value]:
    residual = b.sub(op.input("Y"), op.input("X"))
    size = b.abs(residual)
    near = b.smaller(op.number("delta"), size)
    return {"Out": b.mul(near, b.sub(size, b.mul(near, 0.5))), "Residual": residual}


@lowers("accuracy", "accuracy(Out, Indices, Label) -> Accuracy, Correct, Total")
def _accuracy(b: Builder, op: Op) -> dict[str, Value]:
    guesses = op.input("Indices", rank=2)
    total = guesses.shape[0]
    hits = b.reduce(b.equal(guesses, b.reshape(op.input("Label"), shape=(total, 1))), kind="any", axes=(1,))
    correct = b.reshape(b.reduce(b.cast(hits, dtype=np.dtype(np.int32)), kind="sum", axes=(0,)), shape=())
    share = b.div(b.cast(correct, dtype=np.dtype(np.float32)), b.larger(b.scalar(total, np.float32), 1))
    results = {"Accuracy": share, "Correct": correct, "Total": b.scalar(total, np.int32)}
    return {slot: scalar_of_era(b, op, value, slot) for slot, value in results.items()}


def _summarised(b: Builder, op: Op, losses: Value, weights: Value) -> Value:
    """`losses`, their sum, or their sum over that of `weights`, as the attribute `reduction` says."""
    reduction = op.choice("reduction", of=("none", "sum", "mean", "batchmean"), default="mean")
    if reduction == "none":
        return losses
    total, share = (reduced_away(b, each, "sum", range(each.rank)) for each in (losses, weights))
    summary = total if reduction == "sum" else b.where(b.equal(share, 0), total, b.div(total, share))
    return scalar_of_era(b, op, summary, "Loss" if "Loss" in op.declared_outputs else "Out")


@lowers("nll_loss", "nll_loss(X, Label, Weight) -> Out, Total_weight")
def _negative_log_likelihood(b: Builder, op: Op) -> Value:
    x, by_class = op.input("X", min_rank=2), op.optional("Weight")
    picked, ignored = _labelled(b, op, x, 1)
    weights = b.cast(b.logical_not(ignored), dtype=x.dtype)
    if by_class is not None:
        weights = b.mul(weights, _labelled(b, op, b.broadcast_to(along(b, by_class, 1, x.rank), shape=x.shape), 1)[0])
    losses = b.where(ignored, 0, b.mul(b.neg(picked), weights))
    return _summarised(b, op, b.reshape(losses, shape=replaced(x.shape, 1)), weights)


@lowers("kldiv_loss", "kldiv_loss(X, Target) -> Loss")
def _divergence(b: Builder, op: Op) -> dict[str, Value]:
    x, target = op.input("X"), op.input("Target")
    if op.flag("log_target", default=False):
        losses = b.mul(b.exp(target), b.sub(target, x))
    else:
        losses = b.where(b.greater(target, 0), b.mul(target, b.sub(b.log(target), x)), 0)
    count = math.prod(x.shape[:1] if op.text("reduction", default="mean") == "batchmean" else x.shape)
    return {"Loss": _summarised(b, op, losses, b.scalar(count, x.dtype))}


@lowers("label_smooth", "label_smooth(X, PriorDist)")
def _smooth_labels(b: Builder, op: Op) -> Value:
    x, share = op.input("X", min_rank=1), op.number("epsilon", default=0.0)
    prior = op.optional("PriorDist") or b.div(1, b.scalar(x.shape[-1], x.dtype))
    return b.add(b.mul(x, 1 - share), b.mul(prior, share))
