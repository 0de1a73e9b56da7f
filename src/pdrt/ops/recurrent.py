"""The recurrence of one layer in one direction. The input's projection and the biases are a `matmul` before it.

Each op takes `x` as (batch, time, gates * hidden), `lengths` (int64, or None for all steps), the hidden `weight` as
(hidden, gates * hidden) and initial states as (batch, hidden). It gives the hidden state of every step as
(batch, time, hidden), then the last states. A step at or past a sequence's length gives zeros and keeps the states, so
with `reverse` each sequence starts at its own last step. Gates are in Fluid's order, because its input comes projected.
An activation is sigmoid, tanh, relu or identity.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.graph.dims import Size
from pdrt.ops.elementwise import sigmoid
from pdrt.ops.operands import FLOAT, INDEX
from pdrt.ops.registry import Array, Namespace, Type, equal, op, require, require_same_dtype

ACTIVATIONS: dict[str, Callable[[Namespace, Array], Array]] = {
    "sigmoid": sigmoid,
    "tanh": lambda xp, x: xp.tanh(x),
    "relu": lambda xp, x: xp.maximum(x, 0),
    "identity": lambda xp, x: x,
}


def _require_shape(value: Value | None, shape: tuple[Size | None, ...], role: str) -> None:
    if value is not None:
        require(equal(value.shape, shape), "its {} has the shape {} where {} is needed", role, value.shape, shape)


def _layer(x: Value, lengths: Value | None, weight: Value, states: Sequence[Value], gates: int) -> list[Type]:
    """The types of the hidden state at each step, and of the last one."""
    if x.rank != 3 or weight.rank != 2:
        raise InputError(f"an input of shape {x.shape} and a weight of shape {weight.shape} do not make a layer")
    require_same_dtype(x, weight, *states)
    (batch, steps, _), (hidden, width) = x.shape, weight.shape
    _require_shape(x, (batch, steps, width), "projected input")
    _require_shape(lengths, (batch,), "list of lengths")
    _require_shape(states[0], (batch, hidden), "initial state")
    _require_shape(weight, (hidden, gates * states[-1].shape[-1]), "weight")
    return [Type(x.dtype, (batch, steps, hidden)), Type(x.dtype, (batch, hidden))]


def _scan(
    xp: Namespace,
    step: Callable[..., Sequence[Array]],
    x: Array,
    lengths: Array | None,
    states: Sequence[Array],
    reverse: bool,
    traced: int = 1,
) -> list[Array]:
    """The first `traced` states at every step, then all the last states."""
    batch, steps, _ = x.shape
    shortest = steps if lengths is None or not batch else int(lengths.min())
    traces = [xp.zeros((batch, steps, state.shape[1]), x.dtype) for state in states[:traced]]
    for time in reversed(range(steps)) if reverse else range(steps):
        shown = new = step(x[:, time], *states)
        if lengths is not None and time >= shortest:
            running = (lengths > time)[:, None]
            shown = [xp.where(running, state, 0) for state in new[:traced]]
            new = [xp.where(running, state, old) for state, old in zip(new, states)]
        states = new
        for trace, state in zip(traces, shown):
            trace[:, time] = state
    return [*traces, *states]


def _lstm(
    x: Value,
    lengths: Value | None,
    weight: Value,
    h: Value,
    c: Value,
    peepholes: Value | None = None,
    projection: Value | None = None,
    *,
    every_cell: bool = False,
    **attrs: Any,
) -> list[Type]:
    hiddens, last = _layer(x, lengths, weight, [h, c], 4)
    batch, cells = x.shape[0], weight.shape[1] // 4
    _require_shape(c, (batch, cells), "initial cell")
    _require_shape(peepholes, (3, cells), "peephole weight")
    _require_shape(projection, (cells, last.shape[1]), "projection")
    if projection is None:
        _require_shape(weight, (cells, 4 * cells), "weight")
    return [hiddens, *[Type(x.dtype, (batch, x.shape[1], cells))] * every_cell, last, Type(x.dtype, (batch, cells))]


@op(_lstm, takes=(FLOAT, INDEX, FLOAT), blas=True)
def lstm(
    xp: Namespace,
    x: Array,
    lengths: Array | None,
    weight: Array,
    h: Array,
    c: Array,
    peepholes: Array | None = None,
    projection: Array | None = None,
    *,
    reverse: bool,
    activations: tuple[str, ...] = ("sigmoid", "tanh", "tanh", "identity"),
    clips: tuple[float, float] = (0, 0),
    every_cell: bool = False,
) -> list[Array]:
    """Gates: candidate, input, forget, output. c = candidate * input + c * forget, then h = output * activation(c).

    `peepholes` (3, cells) weigh the old cell for the input and forget gates, and the new one for the output gate.
    `projection` (cells, hidden) multiplies h; `weight` is then (hidden, 4 * cells). `activations` are for the gates,
    the candidate, the cell and the projection. `clips` bound the magnitude of the cell and the projection where
    positive. Gives every h, with `every_cell` every c, then the last h and c.
    """
    gate, candidate, squash, project = (ACTIVATIONS[name] for name in activations)
    size = c.shape[1]

    def clipped(state: Array, bound: float) -> Array:
        return xp.clip(state, -bound, bound) if bound > 0 else state

    def step(projected: Array, h: Array, c: Array) -> tuple[Array, Array]:
        gates = projected + xp.matmul(h, weight)
        new, admit, keep, show = (gates[:, index * size : (index + 1) * size] for index in range(4))
        if peepholes is not None:
            admit, keep = admit + c * peepholes[0], keep + c * peepholes[1]
        c = clipped(candidate(xp, new) * gate(xp, admit) + c * gate(xp, keep), clips[0])
        h = gate(xp, show if peepholes is None else show + c * peepholes[2]) * squash(xp, c)
        return h if projection is None else clipped(project(xp, xp.matmul(h, projection)), clips[1]), c

    return _scan(xp, step, x, lengths, (h, c), reverse, 1 + every_cell)


def _gru(x: Value, lengths: Value | None, weight: Value, h: Value, bias: Value | None, **attrs: Any) -> list[Type]:
    types = _layer(x, lengths, weight, [h], 3)
    _require_shape(bias, weight.shape[:1], "candidate's bias")
    return types


@op(_gru, takes=(FLOAT, INDEX, FLOAT), blas=True)
def gru(
    xp: Namespace,
    x: Array,
    lengths: Array | None,
    weight: Array,
    h: Array,
    bias: Array | None,
    *,
    reverse: bool,
    update_keeps: bool,
    activations: tuple[str, ...] = ("sigmoid", "tanh"),
) -> list[Array]:
    """Gates: update, reset, candidate. `activations` are for the two gates and for the candidate.

    The candidate's hidden part is `reset * (h @ W + bias)`, or Fluid's `(reset * h) @ W` if `bias` is None. The new
    state is `update * h + (1 - update) * candidate` if `update_keeps`; otherwise the two weights swap.
    """
    gate, candidate = (ACTIVATIONS[name] for name in activations)
    size = h.shape[1]
    for_gates, for_candidate = weight[:, : 2 * size], weight[:, 2 * size :]

    def step(projected: Array, h: Array) -> tuple[Array]:
        gates = gate(xp, projected[:, : 2 * size] + xp.matmul(h, for_gates))
        update, reset = gates[:, :size], gates[:, size:]
        past = xp.matmul(reset * h, for_candidate) if bias is None else reset * (xp.matmul(h, for_candidate) + bias)
        new = candidate(xp, projected[:, 2 * size :] + past)
        return (new + update * (h - new) if update_keeps else h + update * (new - h),)

    return _scan(xp, step, x, lengths, (h,), reverse)


@op(lambda x, lengths, weight, h, **attrs: _layer(x, lengths, weight, [h], 1), takes=(FLOAT, INDEX, FLOAT), blas=True)
def simple_rnn(
    xp: Namespace, x: Array, lengths: Array | None, weight: Array, h: Array, *, reverse: bool, activation: str
) -> list[Array]:
    """`h = activation(x[:, t] + h @ weight)` at each step."""

    def step(projected: Array, h: Array) -> tuple[Array]:
        return (ACTIVATIONS[activation](xp, projected + xp.matmul(h, weight)),)

    return _scan(xp, step, x, lengths, (h,), reverse)
