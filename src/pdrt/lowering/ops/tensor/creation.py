"""Ops that make tensors from sizes and numbers, and ops that only copy."""

import re
from typing import Any

import numpy as np

from pdrt.compiled.size_functions import range_length, resolved_shape
from pdrt.graph import Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering import releases
from pdrt.lowering.helpers import positions
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.layout import replaced
from pdrt.ops.registry import at_most
from pdrt.ops.symbolic import is_whole

_FLOAT64 = np.dtype(np.float64)
_INTEGER = re.compile(r"-?[0-9]{1,19}")


def _fill(op: Op, dtype: np.dtype[Any]) -> Any:
    """What to fill with. Of the two attributes, only the text is exact for 64-bit types."""
    text = op.text("str_value", default="")
    if op.optional("ValueTensor") or not text:
        return op.scalar("ValueTensor", "value", default=0)
    if text in ("True", "False"):
        return text == "True"
    exact = dtype.kind == "i" and op.release < releases.FILL_IS_READ_AS_FLOAT64 and _INTEGER.fullmatch(text)
    return int(text) if exact and abs(int(text)) < 2**63 else op.number("str_value")


@lowers(
    "fill_constant", "empty",
    "full()", "full_(Output)", "full_with_tensor(ValueTensor, shape)", "empty(shape)",
)  # fmt: skip
def _fill_constant(b: Builder, op: Op) -> Value:
    dtype = op.dtype(default=np.float32)
    return b.full(op.sizes("ShapeTensor", "ShapeTensorList", "shape", default=[]), _fill(op, dtype), dtype)


@lowers(
    "fill_any_like", "fill_zeros_like", "fill_zeros_like2",
    "full_like(X, value)", "fill(X, value)", "empty_like(X)",
)  # fmt: skip
def _fill_like(b: Builder, op: Op) -> Value:
    x = op.input("X")
    dtype = op.dtype(default=x.dtype)
    return b.full(x.shape, _fill(op, dtype), dtype)


@lowers("fill_any")
def _fill_any(b: Builder, op: Op) -> Value:
    x = op.input("X")
    return b.full(x.shape, op.number("value_float" if x.dtype.kind == "f" else "value_int", default=0), x.dtype)


@lowers("fill_constant_batch_size_like", "full_batch_size_like(Input)")
def _fill_batch(b: Builder, op: Op) -> Value:
    x, shape, dtype = op.input("Input", min_rank=1), tuple(op.integers("shape")), op.dtype(default=np.float32)
    axis, lod = op.axis(x.rank, "input_dim_idx", default=0), op.lod("Input")
    batch = lod[-1].shape[0] - 1 if lod and axis == 0 else x.shape[axis]
    op.output_lods["Out"] = ()
    batch_axis = op.axis(len(shape), "output_dim_idx", default=0)
    return b.full(replaced(shape, batch_axis, batch), _fill(op, dtype), dtype)


@lowers("full_int_array()")
def _int_array(b: Builder, op: Op) -> Value:
    return b.constant(np.array(op.integers("value"), np.int64), op.dtype(default=np.int64))


def listed_values(b: Builder, op: Op, dtype: np.dtype[Any]) -> Value:
    """The constant that an op's attributes hold. In older files, each dtype has an attribute of its own."""
    older = ("fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values", "fp16_values", "int8_values")
    lists = (op.scalars(name, default=[]) for name in ("values", *older))
    values: list[Any] = next(filter(None, lists), [])
    shape = op.integers("shape", default=[]) or ([] if len(values) == 1 else [-1])
    resolved = resolved_shape((len(values),), shape) if -1 in shape else shape
    return b.reshape(b.constant(values, dtype), shape=resolved)


@lowers("assign_value", "assign_value()", "assign_value_(Output)")
def _assign_value(b: Builder, op: Op) -> Value:
    return listed_values(b, op, op.dtype(default=np.float32))


@lowers("assign_out_(X, Output)", overwrites=1)
@lowers(
    "assign", "share_data", "memcpy", "memcpy_d2h", "rnn_memory_helper", "moving_average_abs_max_scale", "print",
    "assign_array(X)", "memcpy_d2h_multi_io(X)", "moving_average_abs_max_scale(X, InAccum, InState) -> Out, OutScale",
    "assign(X)", "share_data(X)", "memcpy(X)", "memcpy_d2h(X)", "print(In)",
)  # fmt: skip
def _copy(b: Builder, op: Op) -> Value:
    """Some of these also observe their input, for training or debugging. pdrt does not."""
    return op.input("In" if op.name == "print" else "X")


@lowers("eye", "eye(num_rows, num_columns)")
def _eye(b: Builder, op: Op) -> Value:
    rows, columns = op.size("num_rows", default=0), op.size("num_columns", default=-1)
    shape = rows, rows if columns == -1 else columns
    return b.cast(b.equal(positions(b, shape, 0), positions(b, shape, 1)), dtype=op.dtype(default=np.float32))


def _as_whole(number: float | Dim, dtype: np.dtype[Any]) -> Size | None:
    """`number` as a size, if it is certainly whole."""
    if isinstance(number, Dim):
        return number if dtype.kind == "i" or is_whole(number) else None
    return int(number) if float(number).is_integer() else None


@lowers("range", "arange(Start, End, Step)")
def _range(b: Builder, op: Op) -> Value:
    bounds = [op.input(slot) for slot in ("Start", "End", "Step")]
    dtype = op.dtype(default=bounds[0].dtype)
    start, end, step = [op.reals(slot, count=1)[0] for slot in ("Start", "End", "Step")]
    exact = np.result_type(*(bound.dtype for bound in bounds))
    b.require(dims.apply(bool, step), "the step of a range must not be 0")
    first, last, stride = (_as_whole(bound, exact) for bound in (start, end, step))
    if (
        first is not None
        and last is not None
        and isinstance(stride, int)
        and stride > 0
        and b.guess(at_most(first, last))
    ):
        count = dims.ceil_divide(last - first, stride)
    else:
        count = dims.apply(range_length, start, end, step, exact)
    values = b.iota(count=count, dtype=exact)
    values = values if step == 1 else b.mul(values, b.scalar(bounds[2], exact))
    return b.cast(values if start == 0 else b.add(values, b.scalar(bounds[0], exact)), dtype=dtype)


def _evenly_spaced(b: Builder, op: Op, dtype: np.dtype[Any]) -> Value:
    """In float64. As in Paddle, the first half counts up from the start and the second down from the stop."""
    start, stop = (b.scalar(b.scalar(op.input(slot), dtype), _FLOAT64) for slot in ("Start", "Stop"))
    count = op.size("Num")
    b.require(at_most(1, count), "it needs at least 1 point, not {}", count)
    index = b.iota(count=count, dtype=_FLOAT64)
    step = b.div(b.sub(stop, start), dims.maximum(count - 1, 1))
    rising, falling = b.add(start, b.mul(step, index)), b.sub(stop, b.mul(step, b.sub(count - 1, index)))
    return b.where(b.less(index, dims.maximum(count // 2, 1)), rising, falling)


@lowers("linspace", "linspace(Start, Stop, Num)")
def _linspace(b: Builder, op: Op) -> Value:
    dtype = op.dtype(default=op.input("Start").dtype)
    return b.cast(_evenly_spaced(b, op, dtype), dtype=dtype)


@lowers("logspace", "logspace(Start, Stop, Num, Base)")
def _logspace(b: Builder, op: Op) -> Value:
    dtype = op.dtype(default=op.input("Start").dtype)
    base = b.scalar(b.scalar(op.input("Base"), dtype), _FLOAT64)
    return b.cast(b.pow(base, _evenly_spaced(b, op, dtype)), dtype=dtype)
