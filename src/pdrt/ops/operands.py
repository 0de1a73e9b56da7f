"""The classes of operand that a core op may take. A class of tensors is a string of NumPy's dtype kinds."""

from collections.abc import Callable, Sequence
from typing import Any

from pdrt.errors import InputError
from pdrt.graph import Value

TENSOR = "biufc"
NUMBER = "iufc"
REAL = "biuf"
REAL_NUMBER = "iuf"
INEXACT = "fc"
FLOAT = "f"
COMPLEX = "c"
BITS = "biu"
INTEGER = "iu"
INDEX = "i"
BOOL = "b"
ARRAY = "array"

DESCRIPTIONS = {
    TENSOR: "a tensor",
    NUMBER: "a tensor of numbers",
    REAL: "a tensor of real numbers or bools",
    REAL_NUMBER: "a tensor of real numbers",
    INEXACT: "a tensor of floats or complex numbers",
    FLOAT: "a tensor of floats",
    COMPLEX: "a tensor of complex numbers",
    BITS: "a tensor of integers or bools",
    INTEGER: "a tensor of integers",
    INDEX: "a tensor of signed integers",
    BOOL: "a tensor of bools",
    ARRAY: "a tensor array",
}


def check_operand(role: str, value: Value, wanted: str) -> None:
    is_array = value.kind == "array"
    if is_array != (wanted == ARRAY) or not (is_array or value.dtype.kind in wanted):
        found = DESCRIPTIONS[ARRAY] if is_array else f"a tensor of {value.dtype}"
        raise InputError(f"{role} must be {DESCRIPTIONS[wanted]}, not {found}")


def checking_operands(name: str, rule: Callable[..., Any], takes: Sequence[str]) -> Callable[..., Any]:
    """`rule`, for operands of the classes in `takes` alone. The last class stands for all that remain."""
    role, last = f"an operand of {name}", len(takes) - 1

    def checked(*operands: Value | None, **attrs: Any) -> Any:
        for position, value in enumerate(operands):
            if value is not None:
                check_operand(role, value, takes[min(position, last)])
        return rule(*operands, **attrs)

    return checked
