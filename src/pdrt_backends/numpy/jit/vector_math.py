"""The elementwise ops as vector code, with float32 errors of a few units in the last place."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from pdrt.graph import Value
from pdrt.ops.elementwise import erfc_coefficients
from pdrt.ops.fused import COSTLY, Expression, Instruction, interpret, is_discontinuous
from pdrt.ops.low_precision import TO_LOW_PRECISION, ZERO_POINT
from pdrt_backends.numpy.jit.emitter import ELEMENTS, Reg

ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_PERMUTES = {8: "llvm.x86.avx2.permps", 16: "llvm.x86.avx512.permvar.sf.512"}
_NORMAL_REACH = 5.4
"""Past this, the normal distribution rounds to 1."""
_NORMAL_SPELLING = ("add", 0.5), ("mul", 0.5), ("erf", None), ("mul", np.float32(math.sqrt(0.5)).item())
"""From the outside in: each op, and its second operand."""
_LN2_HIGH = 0.693359375  # few enough bits that multiples of it are exact


def _polynomial(x: Reg, coefficients: Sequence[float | Reg]) -> Reg:
    """Highest power first."""
    return functools.reduce(lambda total, each: x.k.fma(total, x, each), coefficients[1:], x.like(coefficients[0]))


def _exp_parts(x: Reg) -> tuple[Reg, Reg]:
    """(m, n) such that exp(x) == m * 2**n."""
    shifted = x.k.fma(x, 1 / math.log(2), ROUNDER)
    n = shifted - ROUNDER
    rest = x.k.fma(n, _LN2_HIGH - math.log(2), x.k.fma(n, -_LN2_HIGH, x))
    mantissa = _polynomial(rest, [1 / math.factorial(power) for power in range(6, -1, -1)])
    return mantissa, shifted.convert("bitcast", "i32") - 0x4B400000


def _power_of_two(n: Reg) -> Reg:
    return ((n + 127) << 23).convert("bitcast", "float")


def bounded_exp(x: Reg) -> Reg:
    """For x from -87 to 88, or NaN."""
    mantissa, n = _exp_parts(x)
    return mantissa * _power_of_two(n)


def exp(x: Reg) -> Reg:
    mantissa, n = _exp_parts(x.k.clamp(x, -110, 90))
    return mantissa * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))


def log(x: Reg) -> Reg:
    k, bits = x.k, x.convert("bitcast", "i32")
    n = (bits - 0x3F3504F3) >> 23  # leaves a mantissa from sqrt(1/2) to sqrt(2)
    mantissa = (bits - (n << 23)).convert("bitcast", "float")
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / 9, 2 / 7, 2 / 5, 2 / 3, 2])
    finite = k.fma(n.convert("sitofp", "float"), math.log(2), series)
    return k.select(x > 0, k.select(x < math.inf, finite, x), k.select(x.equals(0), x.like(-math.inf), math.nan))


def sigmoid(x: Reg) -> Reg:
    return 1 / (1 + bounded_exp(x.k.clamp(-x, -87, 88)))


def _intrinsic(name: str) -> Callable[..., Reg]:
    return lambda *operands: operands[0].k.call(operands[0].type, f"llvm.{name}", *operands)


absolute, _copysign = _intrinsic("fabs"), _intrinsic("copysign")


def tanh(x: Reg) -> Reg:
    near_zero = x * _polynomial(x * x, [62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1])
    return x.k.select(absolute(x) < 0.25, near_zero, 1 - 2 / (bounded_exp(x.k.clamp(x + x, -40, 40)) + 1))


def erf(x: Reg) -> Reg:
    return _erf_by_pieces(x) if x.k.lanes in _PERMUTES else _erf_by_formula(x)


@functools.cache
def _erf_pieces(count: int) -> tuple[float, list[list[float]]]:
    """The width of a piece, and for each power, highest first, its coefficient in each piece.

    Piece n is centred on n widths. The first has no constant term, so small results keep their digits; the last is 1.
    """
    width, degree = (9 / 32, 5) if count == 16 else (5 / 8, 7)
    points = width / 2 * np.cos(np.pi * (np.arange(degree) + 0.5) / degree)
    pieces = []
    for centre in width * np.arange(count - 1):
        at = np.where(np.abs(points) < 1e-9, 1e-4, points)
        slopes = [(math.erf(centre + each) - math.erf(centre)) / each for each in at]
        pieces.append([*np.linalg.solve(np.vander(at), slopes), math.erf(centre)])
    return width, np.transpose([*pieces, [0] * degree + [1]]).tolist()


def _erf_by_pieces(x: Reg) -> Reg:
    k, (width, tables) = x.k, _erf_pieces(x.lanes)
    size = k.smaller(width * (x.lanes - 1), absolute(x))
    shifted = k.fma(size, 1 / width, ROUNDER)
    return _copysign(_polynomial(k.fma(shifted - ROUNDER, -width, size), _looked_up(tables, shifted)), x)


def _looked_up(tables: list[list[float]], shifted: Reg) -> list[Reg]:
    """One permute fetches a coefficient for every lane. The low bits of `shifted` say which."""
    k, piece = shifted.k, shifted.convert("bitcast", "i32")
    return [k.call(shifted.type, _PERMUTES[k.lanes], k.floats_of(each), piece, overload=None) for each in tables]


def _erf_by_formula(x: Reg) -> Reg:
    k, size = x.k, x.k.smaller(6, absolute(x))
    tail = _polynomial(4 / (size + 2) - 1.25, erfc_coefficients(9)) * bounded_exp(-size * size)
    near_zero = x * _polynomial(x * x, [2 / math.sqrt(math.pi) * each for each in (-1 / 42, 1 / 10, -1 / 3, 1)])
    return k.select(size < 0.25, near_zero, _copysign(1 - tail, x))


@functools.cache
def _normal_pieces(count: int = 16, terms: int = 5) -> tuple[float, list[list[float]]]:
    """As `_erf_pieces`, for the normal distribution less a half. A polynomial takes the argument itself."""
    width = _NORMAL_REACH / (count - 1.5)
    points = width * (np.arange(count - 1)[:, None] + np.cos(np.pi * (np.arange(terms) + 0.5) / terms) / 2)
    pieces = [np.linalg.solve(np.vander(at), [math.erf(each / math.sqrt(2)) / 2 for each in at]) for at in points]
    return width, np.transpose([*pieces, [0] * (terms - 1) + [0.5]]).tolist()


def gelu(x: Reg) -> Reg:
    """In two thirds of the instructions that its spelling with `erf` takes."""
    k, size = x.k, absolute(x)
    if x.lanes < 16:  # Fewer pieces would lose digits.
        return x * k.fma(erf(x * math.sqrt(0.5)), 0.5, 0.5)
    width, tables = _normal_pieces()
    bounded = k.smaller(size, width * (x.lanes - 1))
    return k.fma(_polynomial(bounded, _looked_up(tables, k.fma(bounded, 1 / width, ROUNDER))), size, x * 0.5)


def with_gelu(expression: Expression, operands: Sequence[Value | None]) -> Expression:
    """With `x * (erf(x / sqrt(2)) / 2 + 1 / 2)` as one instruction. LLVM drops those that it leaves unread."""
    steps = dict(enumerate(expression, len(operands)))
    constants = {at: each.constant for at, each in enumerate(operands) if each and each.constant is not None}
    numbers = {at: each.item() for at, each in constants.items() if each.size == 1}

    def argument(register: int) -> int | None:
        for op, number in _NORMAL_SPELLING:
            if (step := steps.get(register)) is None or step.op != op or numbers.get(step.registers[-1]) != number:
                return None
            register = step.registers[0]
        return register

    def is_gelu(step: Instruction) -> bool:
        return step.op == "mul" and step.dtype == "float32" and argument(step.registers[1]) == step.registers[0]

    return tuple(Instruction("gelu", each.registers[:1], each.dtype) if is_gelu(each) else each for each in expression)


def round_even(x: Reg) -> Reg:
    if not x.k.target.is_x86 or "sse4.1" in x.k.target.features:
        return _intrinsic("roundeven")(x)
    size = absolute(x)
    return x.k.select(size < 2**23, _copysign(size + 2**23 - 2**23, x), x)


def floor(x: Reg) -> Reg:
    nearest = round_even(x)
    return x.k.select(nearest > x, nearest - 1, nearest)


def _is_nan(x: Reg) -> Reg:
    return x.differs(x)


def maximum(a: Reg, b: Reg) -> Reg:
    return a.k.select((a > b) | _is_nan(a), a, b)


def minimum(a: Reg, b: Reg) -> Reg:
    return a.k.select((a < b) | _is_nan(a), a, b)


def cast(x: Reg, dtype: str) -> Reg:
    if dtype == "bool":
        return x.differs(0)
    element = ELEMENTS[dtype]
    if element == x.element:
        return x
    if element == "float":
        return x.convert("uitofp" if x.element == "i1" else "sitofp", element)
    if x.element == "float":  # out of range gives the lowest integer, as x86 does
        limit = 2 ** (int(element[1:]) - 1)
        return x.k.select(absolute(x) < limit, x.convert("fptosi", element), -limit)
    return x.convert("zext" if x.element == "i1" else "sext" if element == "i64" else "trunc", element)


def quantize_uint8(x: Reg) -> Reg:
    whole = x.k.smaller(x.k.larger(x, -128), 127) + (ROUNDER + ZERO_POINT)
    return whole.convert("bitcast", "i32").convert("trunc", "i8")


def to_bfloat16(x: Reg) -> Reg:
    k = x.k
    if "avx512bf16" in k.target.features:
        halves = k.call(x.of("bfloat"), "llvm.x86.avx512bf16.cvtneps2bf16.512", x, overload=None)
        return halves.convert("bitcast", "i16")
    bits = x.convert("bitcast", "i32")
    return k.select(_is_nan(x), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).convert("trunc", "i16")


_ON_NUMBERS: dict[str, Callable[..., Reg]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "maximum": maximum,
    "minimum": minimum,
    "larger": lambda a, b: a.k.larger(a, b),
    "smaller": lambda a, b: a.k.smaller(a, b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_ON_ANY: dict[str, Callable[..., Reg]] = {
    "equal": Reg.equals,
    "not_equal": Reg.differs,
    "where": lambda condition, a, b: a.k.select(condition, a, b),
}
_ON_FLOATS: dict[str, Callable[..., Reg]] = {
    "div": operator.truediv,
    "abs": absolute,
    "copysign": _copysign,
    "sqrt": _intrinsic("sqrt"),
    "exp": exp,
    "log": log,
    "sigmoid": sigmoid,
    "tanh": tanh,
    "erf": erf,
    "gelu": gelu,
    "round_even": round_even,
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": lambda x: _copysign(floor(absolute(x)), x),
    "sign": lambda x: x.k.select(absolute(x) > 0, _copysign(x.like(1), x), x),
    "quantize_uint8": quantize_uint8,
    "to_bfloat16": to_bfloat16,
    "isnan": _is_nan,
    "isinf": lambda x: absolute(x).equals(math.inf),
    "isfinite": lambda x: absolute(x) < math.inf,
}
_ON_BOOLS: dict[str, Callable[..., Reg]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
_BY_DTYPE = {
    "float32": _ON_ANY | _ON_NUMBERS | _ON_FLOATS,
    "int32": _ON_ANY | _ON_NUMBERS,
    "int64": _ON_ANY | _ON_NUMBERS,
    "bool": _ON_ANY | _ON_BOOLS,
}
_DTYPE_OF = {"float": "float32", "i32": "int32", "i64": "int64", "i1": "bool"}


def can_print(expression: Expression, operand_dtypes: Sequence[str]) -> bool:
    """A uint8 may only be an operand that is cast."""
    results = ["float32" if each.op in TO_LOW_PRECISION else each.dtype for each in expression]
    dtypes = [*operand_dtypes, *results]
    return _BY_DTYPE.keys() >= {*results, *set(operand_dtypes) - {"uint8"}} and all(
        each.op == "cast" or each.op in _BY_DTYPE.get(dtypes[each.registers[-1]], ()) for each in expression
    )


def evaluate(expression: Expression, operands: Sequence[Reg]) -> Reg:
    """A product and a sum round once instead of twice, unless an op would magnify that difference to a whole step."""
    fuses = not is_discontinuous(expression)
    factors: dict[str, list[Reg]] = {}

    def step(instruction: Instruction, values: list[Reg]) -> Reg:
        if instruction.op == "cast":
            return cast(values[0], instruction.dtype)
        if instruction.op == "add":
            for product, other in values, values[::-1]:
                if product.name in factors:
                    return other.k.fma(*factors[product.name], other)  # type: ignore[call-arg]
        result = _BY_DTYPE[_DTYPE_OF[values[-1].element]][instruction.op](*values)
        if instruction.op == "mul" and fuses:
            factors[result.name] = values
        return result

    return interpret(expression, operands, step)


def cycles(expression: Expression) -> int:
    """Roughly the time for one vector."""
    return sum(10 if each.op in COSTLY else 1 for each in expression) // 2
