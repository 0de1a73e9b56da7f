"""A bfloat16 tensor is held as float32, so an op that makes one must drop the digits that it would not have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pdrt.formats import dtype_of
from pdrt.formats.dtypes import BFLOAT16
from pdrt.graph import Value
from pdrt.lowering import releases
from pdrt.ops.builder import Builder

if TYPE_CHECKING:
    from pdrt.lowering.op import Op

_TRUNCATED_BEFORE = frozenset({
    "cast", "fill_constant", "fill_any", "fill_any_like", "full", "full_like", "full_with_tensor", "fill", "set_value",
    "pad", "scale", "dropout", "sum", "add_n", "reduce_sum", "mean", "mean_all", "log", "log2", "log10", "log1p",
    "elementwise_sub", "subtract", "elementwise_mul", "multiply", "elementwise_pow", "elementwise_floordiv",
    "floor_divide", "uniform_random", "uniform",
    *(f"{kind}_interp{form}" for kind in ("linear", "bilinear", "trilinear", "bicubic") for form in ("", "_v2")),
})  # fmt: skip
"""The ops that the CPU ran in bfloat16. The others ran only on devices, which round."""
_ONLY_MOVE = frozenset({
    "concat", "embedding", "expand", "expand_as", "expand_as_v2", "expand_v2", "flatten", "flatten2",
    "flatten_contiguous_range", "gather", "gather_nd", "gather_tree", "lookup_table", "lookup_table_v2", "reshape",
    "reshape2", "slice", "slice_array", "slice_array_dense", "split", "split_lod_tensor", "split_with_num", "squeeze",
    "squeeze2", "stack", "tile", "transpose", "transpose2", "unsqueeze", "unsqueeze2",
})  # fmt: skip
"""Common ops that need no rounding."""


def _makes_bfloat16(op: Op, declared: Value) -> bool:
    """A dtype attribute counts for more than a declaration, which a ProgramDesc shares between all writers."""
    asked = op.attr("out_dtype", "dtype", default=None)
    if asked in (BFLOAT16.code, BFLOAT16.name):
        return True
    return declared.variable in op.context.program.bfloat16_variables and dtype_of(asked) is None


def stored(b: Builder, op: Op, declared: Value, result: Any) -> Any:
    """What the variable `declared` holds once `op` has written `result` to it."""
    is_float32 = isinstance(result, Value) and result.kind == "tensor" and result.dtype == np.float32
    if is_float32 and _makes_bfloat16(op, declared) and op.name not in _ONLY_MOVE:
        return b.as_bfloat16(result, truncate=op.release < releases.BFLOAT16_ROUNDS and op.name in _TRUNCATED_BEFORE)
    return result


def interim(b: Builder, op: Op, x: Value) -> Value:
    """A step on the way to the output `Out`, where Paddle's kernel holds that in the output's type too."""
    declared = op.declared_outputs.get("Out")
    return stored(b, op, declared[0], x) if declared else x
