"""Message passing along the edges of a graph, and pooling of rows by segment."""

from pdrt.compiled.size_functions import unless_negative
from pdrt.graph import Value, dims
from pdrt.graph.dims import Size
from pdrt.lowering.formulas import truncating_divide
from pdrt.lowering.helpers import along
from pdrt.lowering.lod.sequences import flat_indices, with_padding_row
from pdrt.lowering.op import Op
from pdrt.lowering.ops.tensor.indexing import put
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal

_COMBINERS = {"SUM": "add", "MEAN": "add", "MAX": "maximum", "MIN": "minimum"}


def _pooled(b: Builder, rows: Value, targets: Value, count: Size, kind: str) -> Value:
    """`count` rows, each made from the `rows` that target it. One that none targets is 0."""
    b.require(equal(targets.shape, rows.shape[:1]), "it has {} targets for {} rows", targets.shape, rows.shape[0])
    pooled = b.full((count, *rows.shape[1:]), 0, rows.dtype)
    if kind in ("MAX", "MIN"):
        pooled = put(b, pooled, [targets], rows)
    pooled = put(b, pooled, [targets], rows, _COMBINERS[kind])
    if kind != "MEAN":
        return pooled
    counts = along(b, b.maximum(put(b, b.full((count,), 0, rows.dtype), [targets], 1, "add"), 1), 0, rows.rank)
    return b.div(pooled, counts) if rows.dtype.kind == "f" else truncating_divide(b, pooled, counts)


@lowers("segment_pool", "segment_pool(X, SegmentIds) -> Out, SummedIds")
def _segment_pool(b: Builder, op: Op) -> Value:
    segments = flat_indices(b, op.input("SegmentIds"))
    (last,) = b.sizes_of(b.reduce(with_padding_row(b, segments, -1), kind="max", axes=(0,)))
    return _pooled(
        b, op.input("X", min_rank=1), segments, last + 1, op.choice("pooltype", of=_COMBINERS, default="SUM")
    )


def _at_edges(b: Builder, op: Op, nodes: str, ends: str) -> Value:
    return b.take(op.input(nodes, min_rank=1), flat_indices(b, op.input(ends)), axis=0)


def _messages(b: Builder, op: Op, x: Value, y: Value) -> Value:
    """Both have a row for each edge. Their other axes broadcast."""
    rank = max(x.rank, y.rank)
    x, y = (b.reshape(each, shape=(each.shape[0], *[1] * (rank - each.rank), *each.shape[1:])) for each in (x, y))
    return b.add(x, y) if op.choice("message_op", of=("ADD", "MUL"), default="ADD") == "ADD" else b.mul(x, y)


@lowers("graph_send_recv", "send_u_recv(X, Src_index, Dst_index, Out_size) -> Out, Dst_count")
@lowers("graph_send_ue_recv", "send_ue_recv(X, Y, Src_index, Dst_index, Out_size) -> Out, Dst_count")
def _send_and_receive(b: Builder, op: Op) -> Value:
    messages = _at_edges(b, op, "X", "Src_index")
    if edges := op.optional("Y", min_rank=1):
        messages = _messages(b, op, messages, edges)
    count = dims.apply(unless_negative, op.size("Out_size", "out_size", default=0) - 1, op.input("X").shape[0] - 1) + 1
    kind = op.choice("reduce_op", "pool_type", of=_COMBINERS, default="SUM")
    return _pooled(b, messages, flat_indices(b, op.input("Dst_index")), count, kind)


@lowers("graph_send_uv", "send_uv(x, y, src_index, dst_index) -> out")
def _send(b: Builder, op: Op) -> dict[str, Value]:
    return {"out": _messages(b, op, _at_edges(b, op, "x", "src_index"), _at_edges(b, op, "y", "dst_index"))}
