"""Arithmetic, comparison and logic between tensors."""

from collections.abc import Callable

import numpy as np

from pdrt.errors import InputError, UnsupportedError
from pdrt.graph import Value, dims
from pdrt.lowering import releases
from pdrt.lowering.bfloat16 import interim
from pdrt.lowering.formulas import are_sizes, as_float, power, promoted, truncating_divide
from pdrt.lowering.helpers import broadcast_together, lowers_unary, reduced_away, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal


def _line_up(b: Builder, x: Value, rank: int, axis: int) -> Value:
    """Pad the shape of `x` on the right, so that its first axis meets `axis` of a tensor of `rank`."""
    if x.rank in (0, rank):
        return x
    start = axis if axis >= 0 else rank - x.rank + axis + 1
    if not 0 <= start < rank:
        raise InputError(f"axis={axis} is out of range for rank {rank}")
    return b.reshape(x, shape=(*x.shape, *[1] * rank)[: rank - start])  # Fluid lets trailing ones overhang


def _operands(b: Builder, op: Op) -> list[Value]:
    pair = promoted(b, op.input("X", "X1"), op.input("Y", "X2"))
    rank = max(each.rank for each in pair)
    return [_line_up(b, each, rank, op.integer("axis", default=-1)) for each in pair]


def _lowers_pair(formula: Callable[[Builder, Value, Value], Value], *names: str) -> None:
    lowers(*names)(lambda b, op: formula(b, *_operands(b, op)))


def _primitive(name: str) -> Callable[[Builder, Value, Value], Value]:
    return lambda b, x, y: getattr(b, name)(x, y)


for _core, _legacy, _pir in [
    ("add", "elementwise_add", "add"),
    ("sub", "elementwise_sub", "subtract"),
    ("mul", "elementwise_mul", "multiply"),
    *((name, f"fused_elementwise_{name}", f"fused_elementwise_{name}") for name in ("add", "sub", "mul", "div")),
    ("less", "less_than", "less_than"),
    ("greater", "greater_than", "greater_than"),
    *((name, name, name) for name in ("less_equal", "greater_equal", "bitwise_and", "bitwise_or", "bitwise_xor")),
]:
    _lowers_pair(_primitive(_core), _legacy, f"{_pir}(X, Y)")


def _heaviside(b: Builder, x: Value, y: Value) -> Value:
    return b.where(b.equal(x, 0), y, b.cast(b.greater(x, 0), dtype=x.dtype))


def _ignoring_nan(pick: Callable[..., Value], b: Builder, x: Value, y: Value) -> Value:
    return b.where(b.isnan(y), x, pick(x, y)) if x.dtype.kind == "f" else pick(x, y)


_lowers_pair(power, "elementwise_pow", "elementwise_pow(X, Y)")
_lowers_pair(truncating_divide, "trunc_divide(X, Y)")
_lowers_pair(_heaviside, "elementwise_heaviside", "heaviside(X, Y)")
_lowers_pair(lambda b, x, y: _ignoring_nan(b.larger, b, x, y), "elementwise_fmax", "fmax(X, Y)")
_lowers_pair(lambda b, x, y: _ignoring_nan(b.smaller, b, x, y), "elementwise_fmin", "fmin(X, Y)")
_lowers_pair(lambda b, x, y: b.cast(b.copysign(as_float(b, x), as_float(b, y)), dtype=x.dtype), "copysign(X, Y)")


@lowers("elementwise_div", "divide(X, Y)")
def _divide(b: Builder, op: Op) -> Value:
    x, y = _operands(b, op)
    if x.dtype.kind == "b":
        return b.logical_and(x, y)
    return b.div(x, y) if x.dtype.kind in "fc" else truncating_divide(b, x, y)


@lowers("elementwise_floordiv", "floor_divide(X, Y)")
def _floor_divide(b: Builder, op: Op) -> Value:
    x, y = _operands(b, op)
    return b.floor_divide(x, y) if op.release >= releases.DIVISION_FLOORS else truncating_divide(b, x, y)


@lowers("elementwise_mod", "remainder(X, Y)")
def _modulo(b: Builder, op: Op) -> Value:
    x, y = _operands(b, op)
    if x.dtype.kind == "c":
        raise UnsupportedError("the remainder of complex numbers is not supported")
    if are_sizes(b, x, y):
        return b.sub(x, b.mul(b.floor_divide(x, y), y))
    return b.remainder(x, y) if x.dtype.kind == "f" or op.release >= releases.MODULO_FLOORS else b.fmod(x, y)


@lowers("elementwise_max", "maximum(X, Y)", "elementwise_min", "minimum(X, Y)")
def _extreme(b: Builder, op: Op) -> Value:
    x, y = _operands(b, op)
    is_maximum = op.name in ("elementwise_max", "maximum")
    if x.dtype.kind == "f" and op.release < releases.EXTREMES_PASS_NAN:
        return b.larger(x, y) if is_maximum else b.smaller(x, y)
    return b.maximum(x, y) if is_maximum else b.minimum(x, y)


@lowers("atan2", "atan2(X, Y)")
def _atan2(b: Builder, op: Op) -> Value:
    return b.atan2(*(x if x.dtype.kind == "f" else b.cast(x, dtype=np.dtype(np.float64)) for x in _operands(b, op)))


@lowers("equal", "equal(X, Y)", "not_equal", "not_equal(X, Y)")
def _equal(b: Builder, op: Op) -> Value:
    x, y = _operands(b, op)
    if x.dtype.kind != "f" or x.dtype == np.float16:
        return getattr(b, op.name)(x, y)
    close = b.less(b.abs(b.sub(x, y)), 1e-15 if op.release >= releases.EQUAL_IS_STRICTER else 1e-8)
    if op.release >= releases.INFINITIES_ARE_EQUAL:  # infinities, whose difference is NaN
        close = b.logical_or(close, b.equal(x, y))
    return close if op.name == "equal" else b.logical_not(close)


def _all(b: Builder, op: Op, x: Value) -> Value:
    return scalar_of_era(b, op, reduced_away(b, x, "all", range(x.rank)))


@lowers("equal_all", "equal_all(X, Y)")
def _equal_all(b: Builder, op: Op) -> Value:
    x, y = op.input("X"), op.input("Y")
    same_shape = b.scalar(equal(x.shape, y.shape), np.bool_)
    if x.rank != y.rank:
        return _all(b, op, b.scalar(False, np.bool_))
    for axis in range(x.rank):
        count = dims.minimum(x.shape[axis], y.shape[axis])
        x, y = (b.slice(each, axis=axis, start=0, count=count) for each in (x, y))
    return _all(b, op, b.logical_and(_all(b, op, b.equal(x, y)), same_shape))


@lowers("isclose", "isclose(Input, Other, Rtol, Atol)", "allclose", "allclose(Input, Other, Rtol, Atol)")
def _close(b: Builder, op: Op) -> Value:
    x, y = (b.cast(op.input(slot), dtype=np.dtype(np.float64)) for slot in ("Input", "Other"))
    relative = b.scalar(op.scalar("Rtol", "rtol", default=1e-5), x.dtype)
    absolute = b.scalar(op.scalar("Atol", "atol", default=1e-8), x.dtype)
    near = b.less_equal(b.abs(b.sub(x, y)), b.add(b.mul(b.abs(y), relative), absolute))
    close = b.logical_or(b.equal(x, y), b.logical_and(near, b.isfinite(y)))
    if op.flag("equal_nan", default=False):
        close = b.logical_or(close, b.logical_and(b.isnan(x), b.isnan(y)))
    return close if op.name == "isclose" else _all(b, op, close)


def _truth(b: Builder, x: Value) -> Value:
    return b.cast(x, dtype=np.dtype(np.bool_))


@lowers("logical_and", "logical_and(X, Y)", "logical_or", "logical_or(X, Y)", "logical_xor", "logical_xor(X, Y)")
def _logical(b: Builder, op: Op) -> Value:
    return getattr(b, op.name)(_truth(b, op.input("X")), _truth(b, op.input("Y")))


lowers_unary(lambda b, x: b.logical_not(_truth(b, x)), "logical_not", "logical_not(X)")
lowers_unary(lambda b, x: b.logical_not(x) if x.dtype == bool else b.bitwise_not(x), "bitwise_not", "bitwise_not(X)")


@lowers("where", "where(Condition, X, Y)", overwrites=1)
def _where(b: Builder, op: Op) -> Value:
    return b.where(_truth(b, op.input("Condition")), *promoted(b, op.input("X"), op.input("Y")))


@lowers("lerp", "lerp(X, Y, Weight)")
def _lerp(b: Builder, op: Op) -> Value:
    x, y, weight = promoted(b, op.input("X"), op.input("Y"), op.input("Weight"))
    return b.add(x, b.mul(weight, b.sub(y, x)))


@lowers("sum", "add_n(X)")
def _add_all(b: Builder, op: Op) -> Value:
    total, *terms = op.inputs("X", least=1)
    for term in terms:
        total = b.add(total if op.release >= releases.ADD_N_ROUNDS_ONCE else interim(b, op, total), term)
    return total


@lowers("bitwise_left_shift(X, Y)", "bitwise_right_shift(X, Y)")
def _shift(b: Builder, op: Op) -> Value:
    x, places = broadcast_together(b, _operands(b, op))
    return b.shift_bits(x, places, left=op.name == "bitwise_left_shift", signed=op.flag("is_arithmetic", default=True))
