"""PIR's own plumbing: vectors of tensors and named values."""

from pdrt.graph import Value
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder


@lowers("builtin.combine(*X)", "builtin.split(X) -> *Out")
def _regroup(b: Builder, op: Op) -> list[Value]:
    op.output_lods["Out"] = [op.context.member_lods.get(member, ()) for member in op.inputs("X")]
    return op.inputs("X")


@lowers("builtin.slice(X)")
def _pick(b: Builder, op: Op) -> Value:
    index = op.integer("index", least=0)
    return op.inputs("X", least=index + 1)[index]


@lowers("builtin.shadow_output(X)")
def _name(b: Builder, op: Op) -> None:
    """Only names a value."""
