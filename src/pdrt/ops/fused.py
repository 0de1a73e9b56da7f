"""Chains of elementwise ops as data, so that each backend can evaluate or print them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pdrt.graph import Value
from pdrt.ops.elementwise import broadcast_shape
from pdrt.ops.registry import OPS, Array, Namespace, Type, op

T = TypeVar("T")

COSTLY = frozenset({"exp", "log", "sigmoid", "tanh", "erf", "sqrt"})
"""Elementwise ops that take some ten times as long as an addition."""

_STEP_FUNCTIONS = frozenset({"round_even", "floor", "ceil", "trunc", "sign"})
_FLOATS = ("float32", "uint16")
"""The second holds bfloat16."""


class Instruction(NamedTuple):
    """One elementwise op. Registers count the expression's operands first, then the results of its instructions."""

    op: str
    registers: tuple[int, ...]
    dtype: str


Expression = tuple[Instruction, ...]
"""The last instruction gives the result. As an epilogue, operand 0 is the product that it follows."""


def interpret(expression: Expression, operands: Sequence[T], step: Callable[[Instruction, list[T]], T]) -> T:
    """Walk `expression`, with `step` giving each instruction its meaning."""
    registers = dict(enumerate(operands))
    last_read = {register: index for index, each in enumerate(expression) for register in each.registers}
    result = operands[0]
    for index, instruction in enumerate(expression):
        result = step(instruction, [registers[register] for register in instruction.registers])
        registers = {register: held for register, held in registers.items() if last_read.get(register, -1) > index}
        registers[len(operands) + index] = result
    return result


def with_first(expression: Expression, operands: Sequence[T], position: int) -> tuple[Expression, list[T]]:
    """The same function as an epilogue of the operand at `position`, and that epilogue's other operands."""
    swap = {0: position, position: 0}
    swapped = (each._replace(registers=tuple(swap.get(at, at) for at in each.registers)) for each in expression)
    return tuple(swapped), [operands[swap.get(at, at)] for at in range(1, len(operands))]


def expression_in(attrs: Mapping[str, Any]) -> Expression:
    """Of a `pointwise` node, or the epilogue of a layer or of attention. Empty for other ops."""
    return attrs.get("expression") or attrs.get("epilogue", ())


def is_discontinuous(expression: Expression) -> bool:
    """Whether a rounding error in an operand can change the result by a whole step."""
    return any(each.op in _STEP_FUNCTIONS or each.dtype not in _FLOATS for each in expression)


def _pointwise(*operands: Value, expression: Expression) -> Type:
    return Type(expression[-1].dtype, broadcast_shape(*(operand.shape for operand in operands)))


@op(_pointwise)
def pointwise(xp: Namespace, *operands: Array, expression: Expression) -> Array:
    """Runs `expression`, whose instructions `(op, registers, dtype)` are elementwise ops with their results' dtypes.

    Registers number the operands, then the results of the instructions. The last instruction gives the result.
    """

    def step(instruction: Instruction, arrays: list[Any]) -> Array:
        attrs = {"dtype": instruction.dtype} if instruction.op == "cast" else {}
        return OPS[instruction.op].kernel(xp, *arrays, **attrs)

    return interpret(expression, operands, step)


def finish(xp: Namespace, product: Array, bias: Array | None, extras: Sequence[Array], epilogue: Expression) -> Array:
    """Add the bias to a convolution or matrix product, then run its epilogue, which keeps the shape."""
    return pointwise(xp, product if bias is None else product + bias, *extras, expression=epilogue)
