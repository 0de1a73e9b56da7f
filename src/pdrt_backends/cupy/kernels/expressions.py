"""Prints pointwise expressions as Triton."""

from collections.abc import Sequence

from pdrt.compiler.operands import Operand
from pdrt.ops.fused import Expression, Instruction, interpret
from pdrt_backends.cupy.kernels.code import Code, Span

_LOGIC = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "~{0}"}
_WHERE = {"where": "tl.where({0}, {1}, {2})"}
_BITWISE = {f"bitwise_{name}": text for name, text in _LOGIC.items()}
_NUMBERS = _WHERE | {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "{0} * -1",
    "abs": "tl.abs({0})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "larger": "tl.where({0} > {1}, {0}, {1})",
    "smaller": "tl.where({0} < {1}, {0}, {1})",
}
_INTEGERS = (
    _NUMBERS
    | _BITWISE
    | {
        "fmod": "truncated_remainder({0}, {1})",
        "remainder": "floored_remainder({0}, {1})",
        "floor_divide": "floored_quotient({0}, {1})",
    }
)
_IN_LIBDEVICE = ("expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "trunc")
_FLOATS = (
    _NUMBERS
    | {name: f"libdevice.{name}({{0}})" for name in _IN_LIBDEVICE}
    | {name: f"tl.{name}({{0}})" for name in ("exp", "erf", "floor", "ceil")}
    | {
        "div": "tl.div_rn({0}, {1})",  # `/` is approximate, which a later floor or rounding would show
        "sqrt": "tl.sqrt_rn({0})",
        "sigmoid": "1.0 / (1.0 + tl.exp(-{0}))",
        "pow": "libdevice.pow({0}, {1})",
        "copysign": "libdevice.copysign({0}, {1})",
        "round_even": "libdevice.rint({0})",
        "sign": "tl.where({0} > 0, 1.0, tl.where({0} < 0, -1.0, {0}))",
    }
)
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}

TEMPLATES = {
    "float32": _FLOATS | {"cast": "{0}.to(tl.float32)"},
    "int32": _INTEGERS | {"cast": "{0}.to(tl.int32)"},
    "int64": _INTEGERS | {"cast": "{0}.to(tl.int64)"},
    "bool": _WHERE
    | _BITWISE
    | {name: f"{{0}} {sign} {{1}}" for name, sign in _COMPARISONS.items()}
    | {f"logical_{name}": text.format("({0} != 0)", "({1} != 0)") for name, text in _LOGIC.items()}
    | {"cast": "{0} != 0", "isnan": "{0} != {0}"},
}
"""By the dtype of the result."""


def printable(expression: Expression) -> bool:
    return all(each.op in TEMPLATES.get(each.dtype, ()) for each in expression)


def evaluate(code: Code, expression: Expression, values: Sequence[str]) -> str:
    def step(instruction: Instruction, names: list[str]) -> str:
        return code.let(TEMPLATES[instruction.dtype][instruction.op].format(*names))

    return interpret(expression, values, step)


def finish(
    code: Code, product: str, bias: Operand | None, extras: Sequence[Operand], epilogue: Expression, *spans: Span
) -> str:
    """The twin of `pdrt.ops.fused.finish`."""
    if bias is not None:
        product = code.let(f"{product} + {code.load_broadcast(bias, *spans)}")
    return evaluate(code, epilogue, [product, *(code.load_broadcast(extra, *spans) for extra in extras)])
