"""The ops with which `pdrt.compiler.adapters` changes what a model takes and gives."""

import numpy as np

from pdrt.graph import Value
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


@lowers("pdrt.pixels", "pdrt.pixels(X)")
def pixels(b: Builder, op: Op) -> Value:
    x, dtype = op.input("X", rank=4), op.node.outputs[0].dtype
    (batch, height, width, found), declared = x.shape, op.node.operands[0].shape[-1]
    channels = found if declared == -1 else declared
    b.require(equal(found, channels), "the pictures have {} channels, and the model takes {}", found, channels)

    def along_a_line(numbers: np.ndarray) -> Value:
        """A line fills vectors, where a pixel's few channels would not."""
        if len(np.unique(numbers)) == 1:
            return b.constant(numbers.flat[0], dtype)
        repeated = b.broadcast_to(b.constant(numbers[None], dtype), shape=(width, channels))
        return b.reshape(repeated, shape=(width * channels,))

    lines = b.cast(b.reshape(x, shape=(batch, height, width * channels)), dtype=dtype)
    lines = b.add(b.mul(lines, along_a_line(op.node.attrs["gains"])), along_a_line(op.node.attrs["shifts"]))
    return b.channels_first(b.reshape(lines, shape=(batch, height, width, channels)))


@lowers("pdrt.best_class", "pdrt.best_class(X) -> Class, Score")
def best_class(b: Builder, op: Op) -> dict[str, Value]:
    x = op.input("X", min_rank=1)
    maker, last = x.producer, x.rank - 1
    if maker and maker.op == "softmax" and maker.attrs["axis"] == last:
        index, score = b.softmax_top(maker.operands[0])
    else:
        index, score = b.arg_reduce(x, kind="max", axis=last), b.reduce(x, kind="max", axes=(last,))
    op.output_lods = dict.fromkeys(("Class", "Score"), op.lod("X") if last else ())
    return {"Class": b.reshape(index, shape=x.shape[:-1]), "Score": b.reshape(score, shape=x.shape[:-1])}
