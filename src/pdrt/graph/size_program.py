"""Size arithmetic as data: a list of calls, from the values of some symbols to every size that a plan needs."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdrt.graph.dims import Call, Dim, Symbol, is_static

_INTERPRETED_USES = 4
_OPERATORS: dict[Callable[..., Any], str] = {operator.add: " + ", operator.mul: " * "}


def tuple_of(*items: Any) -> tuple[Any, ...]:
    return items


class SizeProgram(NamedTuple):
    """Its registers hold the symbols' values, the constants, and the result of each call. The last is the answer."""

    constants: tuple[Any, ...]
    functions: tuple[Callable[..., Any], ...]
    calls: np.ndarray
    """For each call: the index of its function, how many arguments it has, and their registers."""

    def evaluator(self) -> Callable[..., Any]:
        return _Evaluator(self)

    def each_call(self) -> Iterator[tuple[int, list[int]]]:
        words, at = self.calls.tolist(), 0
        while at < len(words):
            function, count = words[at : at + 2]
            yield function, words[at + 2 : (at := at + 2 + count)]


class _Evaluator:
    """It interprets at first, since a start must be quick. Bytecode is twice as fast, but costs ten shapes to make."""

    def __init__(self, program: SizeProgram) -> None:
        self._program, self._uses = program, itertools.count(1)
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *values: Any) -> Any:
        constants, functions, _ = program = self._program
        if next(self._uses) == _INTERPRETED_USES:
            self._compiled = _as_bytecode(program, len(values))
        if self._compiled:
            return self._compiled(*values)
        registers = [*values, *constants]
        for function, arguments in program.each_call():
            registers.append(functions[function](*map(registers.__getitem__, arguments)))
        return registers[-1]


def _as_bytecode(program: SizeProgram, symbols: int) -> Callable[..., Any]:
    """Only numbers enter the source: constants and functions are its globals."""
    names = {f"r{index}": constant for index, constant in enumerate(program.constants, symbols)}
    names |= {f"f{index}": function for index, function in enumerate(program.functions)}
    lines = [f"def sizes({', '.join(f'r{index}' for index in range(symbols))}):"]
    for result, (function, arguments) in enumerate(program.each_call(), symbols + len(program.constants)):
        operands, sign = [f"r{index}" for index in arguments], _OPERATORS.get(program.functions[function])
        lines.append(f" r{result} = " + (sign.join(operands) if sign else f"f{function}({', '.join(operands)})"))
    exec("\n".join([*lines, f" return r{result}"]), names)
    return names.pop("sizes")


def size_program(items: Sequence[Any], symbols: Sequence[Symbol]) -> SizeProgram:
    """Gives the values of `items` in a tuple. They are sizes, other constants, or nested tuples and lists of those."""
    writer = _Writer(symbols)
    writer.calls.append((tuple_of, tuple(map(writer.register, items))))
    functions = {function: index for index, function in enumerate(dict.fromkeys(each for each, _ in writer.calls))}
    starts = 0, len(symbols), len(symbols) + len(writer.constants)
    words: list[int] = []
    for function, registers in writer.calls:
        words += functions[function], len(registers), *(starts[bank] + index for bank, index in registers)
    return SizeProgram(tuple(writer.constants), tuple(functions), np.array(words, np.int32))


_SYMBOL, _CONSTANT, _RESULT = range(3)
_Register = tuple[int, int]
"""One of those banks, and a place in it."""


class _Writer:
    """Whatever is met twice is computed once."""

    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self.constants: list[Any] = []
        self.calls: list[tuple[Callable[..., Any], tuple[_Register, ...]]] = []
        self._known: dict[Any, _Register] = {symbol: (_SYMBOL, index) for index, symbol in enumerate(symbols)}

    def register(self, item: Any) -> _Register:
        if isinstance(item, Dim | Call | Symbol):
            if item not in self._known:
                self._known[item] = self._formula(item)
            return self._known[item]
        if type(item) in (tuple, list) and not is_static(item):
            return self._call(tuple_of, *map(self.register, item))
        key = item if type(item) is int else (_CONSTANT, id(item))
        if key not in self._known:
            self._known[key] = _CONSTANT, len(self.constants)
            self.constants.append(item)
        return self._known[key]

    def _formula(self, item: Dim | Call | Symbol) -> _Register:
        if isinstance(item, Call):
            return self._call(item.function, *map(self.register, item.arguments))
        assert isinstance(item, Dim), f"{item} is not among the symbols"
        terms = ([*term, *[factor] * (factor != 1 or not term)] for term, factor in item.terms.items())
        products = [self._fold(operator.mul, list(map(self.register, term))) for term in terms]
        return self._fold(operator.add, products)

    def _fold(self, function: Callable[[Any, Any], Any], registers: list[_Register]) -> _Register:
        return functools.reduce(functools.partial(self._call, function), registers)

    def _call(self, function: Callable[..., Any], *registers: _Register) -> _Register:
        if (call := (function, registers)) not in self._known:
            self._known[call] = _RESULT, len(self.calls)
            self.calls.append(call)
        return self._known[call]
