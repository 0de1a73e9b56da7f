"""Ops along the last axis: softmax, layer norm, argmax, and the top of a softmax."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from pdrt.graph import Node
from pdrt.ops.reductions import SOFTMAX_FLOOR
from pdrt_backends.numpy.jit import vector_math
from pdrt_backends.numpy.jit.emitter import Count, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection, all_float32, row_count, selects

_CHAINS = 4
"""Independent running totals, to hide the latency of each addition."""


def fold(
    k: Emitter, length: Int, initial: float, combine: Callable[[Reg, Reg], Reg], term: Callable[[Int, Count], Reg]
) -> Reg:
    """`term(offset, count)` over a row, combined into one number that is in every lane."""
    totals = [k.constant(initial)]
    done: Int = 0
    if not isinstance(length, int) or length >= 2 * _CHAINS * k.lanes:
        totals, done = totals * _CHAINS, length // (_CHAINS * k.lanes) * (_CHAINS * k.lanes)
        for offset in k.loop(0, done, _CHAINS * k.lanes, totals):
            totals[:] = [combine(total, term(offset + at * k.lanes, None)) for at, total in enumerate(totals)]
        totals = [combine(combine(*totals[:2]), combine(*totals[2:]))]
    for offset, count in k.vectors(length - done, totals):
        value, mask = term(done + offset, count), k.mask(count)
        totals[0] = combine(totals[0], value if mask is None else k.select(mask, value, initial))
    return k.across(totals[0], combine)


def _along_rows(node: Node) -> bool:
    x = node.operands[0]
    return x.rank > 0 and node.attrs.get("axis", x.rank - 1) == x.rank - 1 and x.dtype == FLOAT32


def _launch(memory: Selection, node: Node, generator: Callable[..., None], cycles: int, **parameters: Any) -> Launch:
    x = node.operands[0]
    return Launch(
        generator,
        row_count(x),
        30 + x.shape[-1] * cycles // memory.target.lanes,
        x=memory.rows(x).locally(),
        out=memory.result(node).locally(),
        length=x.shape[-1],
        **parameters,
    )


@selects("softmax", when=_along_rows)
def _softmax(memory: Selection, node: Node) -> Iterator[Launch]:
    yield _launch(memory, node, softmax, 10)


def softmax(k: Emitter, work: Work, x: Rows, out: Rows, length: Int) -> None:
    for row in k.loop(work.start, work.stop):
        source, target = x[row], out[row]
        top = fold(k, length, -math.inf, k.larger, source.load)

        def weight(
            offset: Int, count: Count, source: Pointer = source, target: Pointer = target, top: Reg = top
        ) -> Reg:
            value = vector_math.bounded_exp(k.larger(SOFTMAX_FLOOR, source.load(offset, count) - top))
            if not isinstance(length, int) or length > k.lanes:
                target.store(value, offset, count)
            return value

        scale = 1 / fold(k, length, 0, operator.add, weight)
        for offset, count in k.vectors(length):
            short = isinstance(length, int) and length <= k.lanes  # a partial store is slow to read back
            target.store((weight(offset, count) if short else target.load(offset, count)) * scale, offset, count)


@selects("layer_norm", when=lambda node: _along_rows(node) and all_float32(node))
def _layer_norm(memory: Selection, node: Node) -> Iterator[Launch]:
    scale, bias = (value and memory.rows(value).start for value in node.inputs[1:])
    yield _launch(memory, node, layer_norm, 4, scale=scale, bias=bias, epsilon=node.attrs["epsilon"])


def layer_norm(
    k: Emitter, work: Work, x: Rows, out: Rows, length: Int, scale: Pointer | None, bias: Pointer | None, epsilon: float
) -> None:
    share = 1 / k.as_float(length)
    for row in k.loop(work.start, work.stop):
        source = x[row]
        mean = fold(k, length, 0, operator.add, source.load) * share

        def square(offset: Int, count: Count, source: Pointer = source, mean: Reg = mean) -> Reg:
            centred = source.load(offset, count) - mean
            return centred * centred

        variance = fold(k, length, 0, operator.add, square) * share + epsilon
        gain = 1 / k.call(variance.type, "llvm.sqrt", variance)
        for offset, count in k.overlapping_vectors(length):
            y = (source.load(offset, count) - mean) * gain
            y = y if scale is None else y * scale.load(offset, count)
            out[row].store(y if bias is None else y + bias.load(offset, count), offset, count)


@selects("arg_reduce", when=_along_rows)
def _arg_reduce(memory: Selection, node: Node) -> Iterator[Launch]:
    yield _launch(memory, node, arg_reduce, 3, kind=node.attrs["kind"])


class _FirstBest:
    """Finds the first index at which a row equals `best`, as its vectors pass. The loop must carry `indices`."""

    def __init__(self, best: Reg) -> None:
        self._best, self.indices = best, [best.k.constant(2**31 - 1, best.of("i32"))]

    def see(self, values: Reg, offset: Int) -> None:
        k = values.k
        index = k.vector("i32", range(k.lanes)) + k.integer(offset).convert("trunc", "i32")
        self.indices[0] = k.smaller(self.indices[0], k.select(values.equals(self._best), index, self.indices[0]))

    def index(self) -> Reg:
        k = self._best.k
        return k.lane(k.across(self.indices[0], k.smaller)).convert("zext", "i64")


def arg_reduce(k: Emitter, work: Work, x: Rows, out: Rows, length: Int, kind: str) -> None:
    """The first index of the best element. A NaN counts as the worst."""
    combine, worst = (k.larger, -math.inf) if kind == "max" else (k.smaller, math.inf)
    for row in k.loop(work.start, work.stop):
        first = _FirstBest(fold(k, length, worst, lambda total, value: combine(value, total), x[row].load))
        for offset, count in k.vectors(length, first.indices):
            first.see(combine(x[row].load(offset, count, fill=worst), worst), offset)
        out[row][0] = first.index()


@selects("softmax_top", when=_along_rows)
def _softmax_top(memory: Selection, node: Node) -> Iterator[Launch]:
    yield _launch(memory, node, softmax_top, 8, scores=memory.result(node, 1).locally())


def softmax_top(k: Emitter, work: Work, x: Rows, out: Rows, length: Int, scores: Rows) -> None:
    for row in k.loop(work.start, work.stop):
        top = fold(k, length, -math.inf, lambda total, value: k.larger(value, total), x[row].load)
        first = _FirstBest(top)
        held = first.indices
        held.append(k.constant(0))
        for offset, count in k.vectors(length, held):
            values = x[row].load(offset, count, fill=-math.inf)
            first.see(k.larger(values, -math.inf), offset)
            held[1] += vector_math.bounded_exp(k.larger(SOFTMAX_FLOOR, values - top))
        out[row][0], scores[row][0] = first.index(), 1 / k.lane(k.across(held[1], operator.add))
