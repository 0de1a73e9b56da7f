"""Gives activations their names back. Lowering spells each as a few elementwise steps and constants."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdrt.graph.ir import Node, Value

Pattern = tuple[Any, ...] | str | float
"""An op and its operands; "x" for the argument; "?" for any constant, which stays on show; or a number."""

_HARD_SIGMOID = ("smaller", 1, ("larger", 0, ("add", ("mul", "x", "?"), 0.5)))
_EXP = ("exp", ("smaller", 20, "x"))
_MISH = ("mul", _EXP, ("add", _EXP, 2))
_TANH_GAIN = 2 * math.sqrt(2 / math.pi)
_TANH_CUBIC = ("mul", "x", ("add", ("mul", ("mul", "x", "x"), 0.044715 * _TANH_GAIN), _TANH_GAIN))
_PATTERNS: list[tuple[str, Pattern]] = [
    ("hard_swish", ("mul", "x", ("smaller", 1, ("larger", 0, ("add", ("mul", "x", 1 / 6), 0.5))))),
    ("hard_sigmoid", _HARD_SIGMOID),
    ("gelu", ("mul", "x", ("add", ("mul", ("erf", ("mul", "x", math.sqrt(0.5))), 0.5), 0.5))),
    ("gelu", ("mul", "x", ("sigmoid", _TANH_CUBIC))),
    ("mish", ("mul", "x", ("div", _MISH, ("add", _MISH, 2)))),
    ("swish", ("mul", "x", ("sigmoid", "x"))),
    ("softsign", ("div", "x", ("add", ("abs", "x"), 1))),
    ("elu", ("where", ("greater", "x", 0), "x", ("mul", ("sub", ("exp", "x"), 1), "?"))),
    ("prelu", ("where", ("greater", "x", 0), "x", ("mul", "x", "?"))),
    ("leaky_relu", ("larger", ("mul", "x", "?"), "x")),
    ("relu6", ("smaller", 6, ("larger", 0, "x"))),
    ("clip", ("smaller", "?", ("larger", "?", "x"))),
    ("relu", ("larger", "x", 0)),
]
"""The first that fits is taken."""
_COMMUTATIVE = ("add", "mul", "larger", "smaller")
_FIRST_EXTRA = 3
"""A layer's epilogue reads its sum, then its inputs from this one on."""


class Steps(NamedTuple):
    names: list[str]
    implied: set[int]
    """The positions of the node's inputs that are only constants of the named activations."""


def fused_steps(node: Node) -> Steps | None:
    """Of the expression or the epilogue of a core node."""
    expression = node.attrs.get("expression") or node.attrs.get("epilogue")
    if node.source is not None or not expression:
        return None
    is_epilogue = "epilogue" in node.attrs
    positions = range(_FIRST_EXTRA - 1 if is_epilogue else 0, len(node.inputs))
    operands = [None, *node.inputs[_FIRST_EXTRA:]] if is_epilogue else node.inputs
    matcher = _Matcher(operands, expression)
    names, needed = [], {len(operands) + len(expression) - 1}
    for register, step in reversed(list(enumerate(expression, len(operands)))):
        if register in needed:
            name, arguments = next(matcher.activations(register), (step.op, step.registers))
            names.append(name)
            needed.update(arguments)
    return Steps(names[::-1], {position for at, position in enumerate(positions) if operands[at] and at not in needed})


class _Matcher:
    def __init__(self, operands: Sequence[Value | None], expression: Sequence[Any]) -> None:
        self._steps = dict(enumerate(expression, len(operands)))
        self._constants = {at: each.constant for at, each in enumerate(operands) if each and each.constant is not None}

    def activations(self, register: int) -> Iterator[tuple[str, list[int]]]:
        """The name of each activation whose result this is, and the registers that it reads."""
        for name, pattern in _PATTERNS:
            for bound in self._matches(pattern, register):
                if len({at for role, at in bound if role == "x"}) == 1:
                    yield name, [at for _, at in bound]

    def _matches(self, pattern: Pattern, register: int) -> Iterator[list[tuple[str, int]]]:
        constant, step = self._constants.get(register), self._steps.get(register)
        if isinstance(pattern, str):
            if (constant is None) == (pattern == "x"):
                yield [(pattern, register)]
        elif not isinstance(pattern, tuple):
            if constant is not None and constant.size == 1 and abs(constant.item() - pattern) <= 1e-6 * pattern:
                yield []
        elif step and step.op == pattern[0]:
            for registers in (step.registers, step.registers[::-1]) if step.op in _COMMUTATIVE else (step.registers,):
                for parts in itertools.product(*map(self._matches, pattern[1:], registers)):
                    yield [each for part in parts for each in part]
