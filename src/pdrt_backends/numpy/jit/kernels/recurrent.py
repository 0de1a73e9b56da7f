"""LSTM and GRU layers. A unit is a sequence; each call takes its own through every step, as one small batch."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pdrt.graph import Node
from pdrt.graph.dims import known
from pdrt.ops import OPS
from pdrt_backends.numpy.jit.emitter import Count, Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.epilogue import Epilogue
from pdrt_backends.numpy.jit.kernels.gemm import gemm
from pdrt_backends.numpy.jit.kernels.panels import MatrixB, pack
from pdrt_backends.numpy.jit.kernels.products import unblocked_loops
from pdrt_backends.numpy.jit.launch import Launch, Rows, StagedSize, Work
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection, selects
from pdrt_backends.numpy.jit.vector_math import sigmoid, tanh

_SEQUENCES_TOGETHER = 3


class Product(NamedTuple):
    """Hidden weights, and where their product with a state goes."""

    right: MatrixB
    out: Rows

    def run(self, k: Emitter, work: Work, state: Rows) -> None:
        everything = Work(work.start, work.stop, k.integer(0), k.integer(self.right.panels(k.lanes)))
        gemm(
            k,
            everything,
            left=state,
            right=self.right,
            epilogue=Epilogue(self.out),
            window=None,
            loops=unblocked_loops(k.target, self.right),
        )


class Recurrence(NamedTuple):
    x: Rows
    lengths: Rows | None
    steps: StagedSize
    size: int
    reverse: bool
    out: Rows
    initial: tuple[Rows, ...]
    states: tuple[Rows, ...]

    def times(self, k: Emitter, work: Work) -> Iterator[Int]:
        for row in k.loop(work.start, work.stop):
            for offset, count in k.vectors(self.size):
                for source, state in zip(self.initial, self.states):
                    state[row].store(source[row].load(offset, count), offset, count)
        for step in k.loop(0, self.steps):
            yield self.steps - 1 - step if self.reverse else step

    def advance(self, k: Emitter, work: Work, time: Int, cell: Callable[..., list[Reg]]) -> None:
        """`cell(row, load, x)` gives the new states, where `load(pointer, gate)` reads the current vector."""
        for row, load, offset, count in self.vectors(k, work):
            running = True if self.lengths is None else self.lengths.start[row] > time
            new = cell(row, load, self.x[row * self.steps + time])
            self.out[row * self.steps + time].store(k.select(running, new[0], 0), offset, count)
            for state, value in zip(self.states, new):
                state[row].store(k.select(running, value, load(state[row])), offset, count)

    def vectors(self, k: Emitter, work: Work) -> Iterator[tuple[Int, Callable[..., Reg], Int, Count]]:
        for row in k.loop(work.start, work.stop):
            for offset, count in k.vectors(self.size):

                def load(pointer: Pointer, gate: int = 0, offset: Int = offset, count: Count = count) -> Reg:
                    return pointer.load(gate * self.size + offset, count)

                yield row, load, offset, count


def _is_supported(node: Node) -> bool:
    weight, has_projection = node.inputs[2], any(node.inputs[6:])
    usual = not has_projection and all(node.attrs[name] == default for name, default in OPS[node.op].defaults.items())
    return (
        usual
        and weight is not None
        and weight.constant is not None
        and weight.dtype == FLOAT32
        and 0 not in weight.shape
    )


def _launch(
    memory: Selection, node: Node, generator: Callable[..., None], splits: list[int], **parameters: Any
) -> Launch:
    x, lengths, weight, *others = node.inputs
    assert x is not None and weight is not None and weight.constant is not None
    (batch, steps, _), (out, *states) = x.shape, (memory.result(node, index) for index in range(len(node.outputs)))
    initial = tuple(memory.rows(value) for value in others[: len(states)] if value)
    layer = Recurrence(
        memory.rows(x),
        memory.rows(lengths) if lengths else None,
        steps,
        known(weight.shape[0]),
        node.attrs["reverse"],
        out,
        initial,
        tuple(states),
    )
    products = [
        Product(
            pack(memory, part[None]),
            memory.temporary(batch, part.shape[1]).written(),
        )
        for part in np.split(weight.constant, splits, axis=1)
    ]
    cycles = steps * weight.constant.size // memory.target.lanes
    return Launch(generator, batch, cycles, least=_SEQUENCES_TOGETHER, layer=layer, products=products, **parameters)


@selects("lstm", when=_is_supported)
def _lstm(memory: Selection, node: Node) -> Iterator[Launch]:
    peepholes = [*node.inputs, None][5]
    yield _launch(memory, node, lstm, [], peepholes=peepholes and memory.rows(peepholes))


def lstm(k: Emitter, work: Work, layer: Recurrence, products: tuple[Product], peepholes: Rows | None) -> None:
    (product,), (hidden, cells) = products, layer.states

    def cell(row: Int, load: Callable[..., Reg], x: Pointer) -> list[Reg]:
        def gate(index: int, seen: Reg) -> Reg:
            total = load(x, index) + load(product.out[row], index)
            return total if peepholes is None or not index else k.fma(seen, load(peepholes[index - 1]), total)

        old = load(cells[row])
        new = tanh(gate(0, old)) * sigmoid(gate(1, old)) + old * sigmoid(gate(2, old))
        return [sigmoid(gate(3, new)) * tanh(new), new]

    for time in layer.times(k, work):
        product.run(k, work, hidden)
        layer.advance(k, work, time, cell)


@selects("gru", when=_is_supported)
def _gru(memory: Selection, node: Node) -> Iterator[Launch]:
    (batch, size), bias = node.outputs[1].shape, node.inputs[4]
    parameters = {"bias": bias and memory.rows(bias).start, "masked": memory.temporary(batch, size).written()}
    yield _launch(memory, node, gru, [2 * known(size)], update_keeps=node.attrs["update_keeps"], **parameters)


def gru(
    k: Emitter,
    work: Work,
    layer: Recurrence,
    products: tuple[Product, Product],
    bias: Pointer | None,
    masked: Rows,
    update_keeps: bool,
) -> None:
    (gates, candidates), (hidden,) = products, layer.states

    def gate(index: int, row: Int, load: Callable[..., Reg], x: Pointer) -> Reg:
        return sigmoid(load(x, index) + load(gates.out[row], index))

    def cell(row: Int, load: Callable[..., Reg], x: Pointer) -> list[Reg]:
        past, old, update = load(candidates.out[row]), load(hidden[row]), gate(0, row, load, x)
        new = tanh(load(x, 2) + (past if bias is None else gate(1, row, load, x) * (past + load(bias))))
        return [new + update * (old - new) if update_keeps else old + update * (new - old)]

    for time in layer.times(k, work):
        gates.run(k, work, hidden)
        for row, load, offset, count in layer.vectors(k, work) if bias is None else ():
            masked[row].store(gate(1, row, load, layer.x[row * layer.steps + time]) * load(hidden[row]), offset, count)
        candidates.run(k, work, masked if bias is None else hidden)
        layer.advance(k, work, time, cell)
