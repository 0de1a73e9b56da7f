"""Writers of Triton kernels. Each takes what the op's `xp` kernel takes, with operands in place of arrays."""

from collections.abc import Callable

from pdrt.compiler.kernel_table import KernelTable
from pdrt.compiler.operands import STRIDED_OPS
from pdrt.graph import Node
from pdrt.graph.dims import is_static
from pdrt.ops.fused import expression_in
from pdrt.ops.layers import Layer
from pdrt_backends.cupy.kernels import expressions, maps, products, rows
from pdrt_backends.cupy.kernels.code import TRITON_TYPES

MOVES = frozenset({*STRIDED_OPS, "concat", "reshape"})
"""Ops that are free or a copy."""
PRODUCTS = {"attention": 3, "conv": 2, "matmul": 2}
"""The ops that may run in low precision, each with the number of its inputs that it multiplies."""
_WIDEST_HEAD = 128


def _on_floats(node: Node) -> bool:
    return node.operands[0].dtype == "float32" and node.operands[0].rank > 0


def _has_narrow_heads(node: Node) -> bool:
    _, k, v, *_ = node.operands
    return all(isinstance(size, int) and size <= _WIDEST_HEAD for size in (k.shape[-2], v.shape[-1]))


def _steps_forwards(node: Node) -> bool:
    return node.op != "slice" or (is_static(node.attrs["step"]) and node.attrs["step"] > 0)


WRITERS = KernelTable[Callable[..., None]]()
WRITERS.register("pointwise", *MOVES, when=_steps_forwards)(maps.pointwise)
WRITERS.register("take")(maps.take)


def _takes_floats(op: str, writer: Callable[..., None], when: Callable[[Node], bool] = lambda node: True) -> None:
    WRITERS.register(op, when=lambda node: _on_floats(node) and when(node))(writer)


def _takes_conv(writer: Callable[..., None], when: Callable[[Layer], bool]) -> None:
    _takes_floats("conv", writer, lambda node: is_static(Layer(node).weights.shape) and when(Layer(node)))


_takes_conv(maps.depthwise, lambda layer: layer.is_depthwise)
_takes_conv(products.pointwise_conv, lambda layer: layer.is_pointwise)
_takes_conv(products.conv, lambda layer: not layer.is_depthwise and not layer.is_pointwise)
_takes_floats("matmul", products.matmul)
_takes_floats("attention", products.attention, _has_narrow_heads)
_takes_floats("pool", maps.pool)
_takes_floats("resize", maps.resize, lambda node: node.attrs["kind"] in ("nearest", "linear"))
_takes_floats("arg_reduce", rows.arg_reduce)
_takes_floats("layer_norm", rows.layer_norm)
_takes_floats("reduce", rows.reduce, lambda node: node.attrs["kind"] in rows.REDUCTIONS and bool(node.attrs["axes"]))
_takes_floats("softmax", rows.softmax)


def writer_of(node: Node) -> Callable[..., None] | None:
    values = (*node.operands, *node.outputs)
    if any(v.kind != "tensor" or v.dtype.name not in TRITON_TYPES or v.dtype == "float16" for v in values):
        return None
    return WRITERS.find(node) if expressions.printable(expression_in(node.attrs)) else None
