"""Recurrent layers: `rnn` on padded batches, and Fluid's on LoD sequences."""

import math
from collections.abc import Sequence
from typing import Any

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.lowering.helpers import equal_parts, flat
from pdrt.lowering.lod.sequences import flat_indices, packed, padded, required_lod
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.recurrent import ACTIVATIONS
from pdrt.ops.registry import equal

# For each of the core op's gates, its place in the weights of `rnn`.
_GATE_ORDERS = {"LSTM": (2, 0, 1, 3), "GRU": (1, 0, 2), "RNN_TANH": (0,), "RNN_RELU": (0,)}
_NUMBERED_ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")


@lowers(
    "rnn",
    "rnn(Input, PreState, WeightList, SequenceLength, DropoutStateIn) -> Out, DropoutState, State, Reserve",
    overwrites=None,
)
def _rnn(b: Builder, op: Op) -> dict[str, Any]:
    mode = op.choice("mode", of=_GATE_ORDERS)
    kept = 2 if mode == "LSTM" else 1
    y, *states = _layers(
        b, op, mode, op.inputs("WeightList", min_rank=1), op.inputs("PreState", least=kept, rank=3)[:kept]
    )
    return {"Out": y, "State": states}


@lowers("cudnn_lstm", "cudnn_lstm(Input, InitH, InitC, W, WeightList, SequenceLength) -> Out, LastH, LastC")
def _cudnn_lstm(b: Builder, op: Op) -> dict[str, Value]:
    weights = op.inputs("WeightList", min_rank=1) or _cudnn_weights(b, op)
    y, h, c = _layers(b, op, "LSTM", weights, [op.input(slot, rank=3) for slot in ("InitH", "InitC")])
    return {"Out": y, "LastH": h, "LastC": c, "last_h": h, "last_c": c}


def _cudnn_weights(b: Builder, op: Op) -> list[Value]:
    """cuDNN's one buffer holds the weights of `rnn` end to end: the matrices of every layer, then the biases."""
    (directions, count), size = _depth(op), op.integer("hidden_size", least=1)
    stored, weights = flat(b, op.input("W")), []
    start: Size = 0
    for index in range(4 * count):
        inputs = op.input("Input", rank=3).shape[2] if index < 2 * directions else directions * size
        shape = (4 * size, size if index % 2 else inputs) if index < 2 * count else (4 * size,)
        weights.append(b.reshape(b.slice(stored, axis=0, start=start, count=math.prod(shape)), shape=shape))
        start += math.prod(shape)
    return weights


def _depth(op: Op) -> tuple[int, int]:
    """The number of directions, and of recurrences in all."""
    directions = 2 if op.flag("is_bidirec", default=False) else 1
    return directions, op.integer("num_layers", default=1, least=1) * directions


def _layers(b: Builder, op: Op, mode: str, weights: list[Value], initial: list[Value]) -> list[Value]:
    """The output, then each kind of last state."""
    directions, count = _depth(op)
    if len(weights) != 4 * count:
        raise InputError(f"it has {len(weights)} weights where {4 * count} are needed")
    lengths = op.optional("SequenceLength")
    lengths = lengths and flat_indices(b, lengths)
    x = b.permute(op.input("Input"), (1, 0, 2))
    finals = []
    for first in range(0, count, directions):
        outputs = []
        for index in range(first, first + directions):
            own = weights[2 * index :][:2] + weights[2 * (count + index) :][:2]
            states = [b.reshape(b.slice(each, axis=0, start=index, count=1), shape=each.shape[1:]) for each in initial]
            output, *last = _direction(b, mode, x, lengths, own, states, reverse=index > first)
            outputs.append(output)
            finals.append([b.reshape(state, shape=(1, *state.shape)) for state in last])
        x = b.concat(*outputs, axis=2) if directions > 1 else outputs[0]
    return [b.permute(x, (1, 0, 2)), *(b.concat(*states, axis=0) for states in zip(*finals))]


def _direction(
    b: Builder, mode: str, x: Value, lengths: Value | None, weights: list[Value], states: list[Value], reverse: bool
) -> list[Value]:
    order = _GATE_ORDERS[mode]

    def reordered(weight: Value) -> Value:
        gates = equal_parts(b, weight, len(order), 0)
        return b.permute(b.concat(*(gates[index] for index in order), axis=0), range(weight.rank)[::-1])

    for_input, for_hidden, bias, hidden_bias = map(reordered, weights)
    if mode == "GRU":  # The reset gate scales the candidate's hidden bias, so that one stays inside the recurrence.
        *outside, inside = equal_parts(b, hidden_bias, 3, 0)
        hidden_bias = b.concat(*outside, b.full(inside.shape, 0, inside.dtype), axis=0)
    operands = b.add(b.matmul(x, for_input), b.add(bias, hidden_bias)), lengths, for_hidden, states[0]
    if mode == "LSTM":
        return b.lstm(*operands, states[1], reverse=reverse)
    if mode == "GRU":
        return b.gru(*operands, inside, reverse=reverse, update_keeps=True)
    return b.simple_rnn(*operands, reverse=reverse, activation=mode.removeprefix("RNN_").lower())


class _Sequences:
    """The input of a Fluid layer, projected and padded. The fused ops bring their own projection."""

    def __init__(self, b: Builder, op: Op, bias: Value | None) -> None:
        self._b, self._op = b, op
        self._lod = required_lod(op, "Input" if op.optional("Input") else "X")
        x = op.optional("Input") or b.matmul(op.input("X"), op.input("WeightX"))
        self._rows = x.shape[0]
        self.steps, self.lengths = padded(b, op, b.add(x, bias) if bias else x, self._lod[0])

    def initial(self, slot: str, size: Size) -> Value:
        return self._op.optional(slot) or self._b.full((self.steps.shape[0], size), 0, self.steps.dtype)

    def results(self, **traces: Value) -> dict[str, Value]:
        self._op.output_lods |= dict.fromkeys(traces, self._lod)
        return {slot: packed(self._b, trace, self.lengths, self._rows)[0] for slot, trace in traces.items()}


def _activations(op: Op, **defaults: str) -> tuple[str, ...]:
    return tuple(op.choice(name, of=ACTIVATIONS, default=default) for name, default in defaults.items())


def _unless_default(name: str, value: Sequence[Any], *default: Any) -> dict[str, Any]:
    return {} if tuple(value) == default else {name: value}


@lowers(
    "lstm",
    "lstmp",
    "fusion_lstm",
    "lstm(Input, H0, C0, Weight, Bias) -> Hidden, Cell",
    "fusion_lstm(X, WeightX, WeightH, Bias, H0, C0) -> Hidden, Cell",
)
def _lstm(b: Builder, op: Op) -> dict[str, Value]:
    weight, projection = op.input("Weight", "WeightH", rank=2), op.optional("ProjWeight")
    bias = flat(b, op.input("Bias"))
    size, peepholes = weight.shape[1] // 4, None
    if op.flag("use_peepholes", default=True):
        peepholes = b.reshape(b.slice(bias, axis=0, start=4 * size, count=3 * size), shape=(3, size))
    sequences = _Sequences(b, op, b.slice(bias, axis=0, start=0, count=4 * size))
    activations = _activations(op, gate_activation="sigmoid", candidate_activation="tanh", cell_activation="tanh")
    # Paddle applies the cell's activation to the projection, whichever one other than the identity is named.
    squashes = projection and _activations(op, proj_activation="tanh") != ("identity",)
    activations += (activations[2] if squashes else "identity",)
    attrs = _unless_default("activations", activations, "sigmoid", "tanh", "tanh", "identity")
    attrs |= _unless_default("clips", [op.number(name, default=0) for name in ("cell_clip", "proj_clip")], 0, 0)
    if op.wanted("Cell"):
        attrs["every_cell"] = True
    states = sequences.initial("H0", weight.shape[0]), sequences.initial("C0", size)
    operands = sequences.steps, sequences.lengths, weight, *states, peepholes, projection
    traces = b.lstm(*operands, reverse=op.flag("is_reverse", default=False), **attrs)[:-2]
    return sequences.results(**dict(zip(("Projection" if projection else "Hidden", "Cell"), traces)))


def _gru_weights(b: Builder, weight: Value) -> tuple[Value, Value]:
    """Fluid declares (D, 3D), but stores the gates' (D, 2D) block and then the candidate's (D, D) block."""
    size, stored = weight.shape[0], flat(b, weight)
    b.require(equal(weight.shape, (size, 3 * size)), "a weight of shape {} does not make three gates", weight.shape)
    blocks = (0, (size, 2 * size)), (2 * size * size, (size, size))
    gates, candidate = (
        b.reshape(b.slice(stored, axis=0, start=start, count=math.prod(shape)), shape=shape) for start, shape in blocks
    )
    return gates, candidate


@lowers(
    "gru",
    "fusion_gru",
    "gru(Input, H0, Weight, Bias) -> BatchGate, BatchResetHiddenPrev, BatchHidden, Hidden",
    "fusion_gru(X, H0, WeightX, WeightH, Bias) -> ReorderedH0, XX, BatchedInput, BatchedOut, Hidden",
)
def _gru(b: Builder, op: Op) -> dict[str, Value]:
    weight, bias = b.concat(*_gru_weights(b, op.input("Weight", "WeightH", rank=2)), axis=1), op.optional("Bias")
    sequences = _Sequences(b, op, bias and flat(b, bias))
    activations = _activations(op, gate_activation="sigmoid", activation="tanh")
    hidden, _ = b.gru(
        sequences.steps,
        sequences.lengths,
        weight,
        sequences.initial("H0", weight.shape[0]),
        None,
        reverse=op.flag("is_reverse", default=False),
        update_keeps=op.flag("origin_mode", default=False),
        **_unless_default("activations", activations, "sigmoid", "tanh"),
    )
    return sequences.results(Hidden=hidden)


@lowers("gru_unit", "gru_unit(Input, HiddenPrev, Weight, Bias) -> Gate, ResetHiddenPrev, Hidden")
def _gru_unit(b: Builder, op: Op) -> dict[str, Value]:
    def activated(x: Value, attribute: str, default: int) -> Value:
        name = _NUMBERED_ACTIVATIONS[op.choice(attribute, of=range(4), default=default)]
        return x if name == "identity" else b.larger(x, 0) if name == "relu" else b.emit(name, x)

    x, h, bias = op.input("Input"), op.input("HiddenPrev"), op.optional("Bias")
    for_gates, for_candidate = _gru_weights(b, op.input("Weight", rank=2))
    x, size = b.add(x, bias) if bias else x, for_gates.shape[0]
    gates = activated(b.add(b.matmul(h, for_gates), b.slice(x, axis=1, start=0, count=2 * size)), "gate_activation", 1)
    update, reset = equal_parts(b, gates, 2, 1)
    past = b.mul(reset, h)
    new = b.add(b.matmul(past, for_candidate), b.slice(x, axis=1, start=2 * size, count=size))
    new = activated(new, "activation", 2)
    base, other = (new, h) if op.flag("origin_mode", default=False) else (h, new)
    hidden = b.add(base, b.mul(update, b.sub(other, base)))
    return {"Gate": b.concat(gates, new, axis=1), "ResetHiddenPrev": past, "Hidden": hidden}


@lowers("lstm_unit")
def _lstm_unit(b: Builder, op: Op) -> dict[str, Value]:
    admit, keep, show, new = equal_parts(b, op.input("X", rank=2), 4, 1)
    kept = b.mul(b.sigmoid(b.add(keep, op.number("forget_bias", default=0.0))), op.input("C_prev"))
    cell = b.add(kept, b.mul(b.sigmoid(admit), b.tanh(new)))
    return {"C": cell, "H": b.mul(b.sigmoid(show), b.tanh(cell))}
