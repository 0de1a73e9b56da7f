"""Recurrent layers. A program takes one sequence through all its steps, with the states in registers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pdrt.compiler.operands import Operand
from pdrt.graph.dims import known
from pdrt_backends.cupy.kernels.code import COLUMNS, ROWS, Code, Span, tile_for

WIDEST_STATE = 512
"""One multiprocessor reads all the weights at each step. Past this, a product for each step on the whole card wins."""
_WEIGHTS_IN_TILE = 4096
_ACTIVATIONS = {
    "sigmoid": "(1.0 / (1.0 + tl.exp(-({}))))",
    "tanh": "libdevice.tanh({})",
    "relu": "maximum({}, 0.0)",
    "identity": "({})",
}


class _Sequence:
    """A state, like each gate, is a tile of one row."""

    def __init__(self, code: Code, x: Operand, lengths: Operand | None, reverse: bool) -> None:
        code.warps = 8
        self._code, self._x, self._reverse = code, x, reverse
        self._row = Span(code.grid(x.shape[0])[0], None, x.shape[:1])
        self._length = code.load(lengths, self._row) if lengths else code.size(x.shape[1])

    def units(self, size: int) -> Span:
        return self._code.span("0", tile_for(size, WIDEST_STATE), (size,), COLUMNS)

    def state(self, initial: Operand) -> str:
        return self._code.load(initial, self._row, self.units(known(initial.shape[1])))

    def keep(self, last: Operand, state: str) -> None:
        self._code.store(last, state, self._row, self.units(known(last.shape[1])))

    @contextmanager
    def steps(self, gates: int) -> Iterator[list[str]]:
        """Loop over time, giving each gate's projected input."""
        code, (_, steps, width) = self._code, self._x.shape
        size = known(width) // gates
        with code.loop(steps) as step:
            self._time = Span(code.let(f"{code.size(steps - 1)} - {step}") if self._reverse else step, None, (steps,))
            parts = (self._x.sliced(2, gate * size, size) for gate in range(gates))
            yield [code.load(part, self._row, self._time, self.units(size)) for part in parts]

    def times(self, state: str, weight: Operand, size: int, gates: Sequence[int]) -> list[str]:
        """`state @ weight` for each of `gates`, which are blocks of `size` columns."""
        code, depth, columns = self._code, known(weight.shape[0]), self.units(size)
        width = tile_for(size, WIDEST_STATE)
        height = tile_for(depth, _WEIGHTS_IN_TILE // width)
        totals = [code.let(f"tl.zeros(({height}, {width}), tl.float32)") for _ in gates]
        upright = code.let(f"tl.reshape({state}, ({tile_for(depth, WIDEST_STATE)}, 1))")
        with code.loop(depth, height) as start:
            rows = code.span(start, height, (depth,), ROWS)
            factors = code.let(f"tl.where({rows.mask}, tl.gather({upright}, {rows.at}, 0), 0.0)")
            for total, gate in zip(totals, gates):
                weights = code.load(weight.sliced(1, gate * size, size), rows, columns)
                code.line(f"{total} = tl.fma({factors}, {weights}, {total})")
        return [code.let(f"column_sum({total})") for total in totals]

    def advance(self, state: str, new: str, trace: Operand | None) -> None:
        """A step past the sequence's end shows zeros, and keeps the state."""
        code = self._code
        running, new = code.let(f"{self._time.at} < {self._length}"), code.let(new)
        if trace:
            shown = code.let(f"tl.where({running}, {new}, 0.0)")
            code.store(trace, shown, self._row, self._time, self.units(known(trace.shape[2])))
        code.line(f"{state} = tl.where({running}, {new}, {state})")


def _clipped(code: Code, state: str, bound: float) -> str:
    limit = code.parameter(bound, "fp32") if bound > 0 else None
    return code.let(f"minimum(maximum({state}, -{limit}), {limit})" if limit else state)


def lstm(
    code: Code,
    *operands: Operand | None,
    reverse: bool,
    activations: tuple[str, ...],
    clips: tuple[float, float],
    every_cell: bool,
) -> None:
    hiddens, *cells, last_h, last_c = filter(None, operands[: 3 + every_cell])
    x, lengths, weight, first_h, first_c, peepholes, projection = (*operands[3 + every_cell :], None, None)[:7]
    assert x and weight and first_h and first_c
    gate, candidate, squash, project = (_ACTIVATIONS[name].format for name in activations)
    sequence, size = _Sequence(code, x, lengths, reverse), known(first_c.shape[1])
    h, c = sequence.state(first_h), sequence.state(first_c)
    peeps = [code.load(peepholes, Span(str(row), None, (3,)), sequence.units(size)) for row in range(3) if peepholes]

    def peeping(total: str, cell: str, row: int) -> str:
        return gate(f"{total} + {cell} * {peeps[row]}" if peeps else total)

    with sequence.steps(4) as projected:
        sums = zip(projected, sequence.times(h, weight, size, range(4)))
        new, admit, keep, show = (code.let(f"{given} + {recurrent}") for given, recurrent in sums)
        cell = _clipped(code, f"{candidate(new)} * {peeping(admit, c, 0)} + {c} * {peeping(keep, c, 1)}", clips[0])
        hidden = code.let(f"{peeping(show, cell, 2)} * {squash(cell)}")
        if projection:
            narrowed = sequence.times(hidden, projection, known(projection.shape[1]), [0])
            hidden = _clipped(code, project(*narrowed), clips[1])
        sequence.advance(h, hidden, hiddens)
        sequence.advance(c, cell, cells[0] if cells else None)
    sequence.keep(last_h, h)
    sequence.keep(last_c, c)


def gru(
    code: Code,
    hiddens: Operand,
    last: Operand,
    x: Operand,
    lengths: Operand | None,
    weight: Operand,
    first: Operand,
    bias: Operand | None,
    *,
    reverse: bool,
    update_keeps: bool,
    activations: tuple[str, ...],
) -> None:
    gate, candidate = (_ACTIVATIONS[name].format for name in activations)
    sequence, size = _Sequence(code, x, lengths, reverse), known(first.shape[1])
    h, shift = sequence.state(first), bias and code.load(bias, sequence.units(size))
    with sequence.steps(3) as projected:
        recurrent = sequence.times(h, weight, size, range(3 if bias else 2))
        update, reset = (code.let(gate(f"{projected[at]} + {recurrent[at]}")) for at in range(2))
        if bias:
            past = f"{reset} * ({recurrent[2]} + {shift})"
        else:
            (past,) = sequence.times(code.let(f"{reset} * {h}"), weight, size, [2])
        new = code.let(candidate(f"{projected[2]} + {past}"))
        base, other = (new, h) if update_keeps else (h, new)
        sequence.advance(h, f"{base} + {update} * ({other} - {base})", hiddens)
    sequence.keep(last, h)


def simple_rnn(
    code: Code,
    hiddens: Operand,
    last: Operand,
    x: Operand,
    lengths: Operand | None,
    weight: Operand,
    first: Operand,
    *,
    reverse: bool,
    activation: str,
) -> None:
    sequence = _Sequence(code, x, lengths, reverse)
    h = sequence.state(first)
    with sequence.steps(1) as (projected,):
        (recurrent,) = sequence.times(h, weight, known(first.shape[1]), [0])
        sequence.advance(h, _ACTIVATIONS[activation].format(f"{projected} + {recurrent}"), hiddens)
    sequence.keep(last, h)
