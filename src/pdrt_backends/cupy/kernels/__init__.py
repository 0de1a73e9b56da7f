"""Which nodes have generated kernels, and what writes them."""

from collections.abc import Callable

from pdrt.compiler.kernel_table import KernelTable
from pdrt.compiler.operands import STRIDED_OPS
from pdrt.graph import Node
from pdrt.graph.dims import Size, is_static
from pdrt.ops.fused import expression_in
from pdrt.ops.layers import Layer
from pdrt_backends.cupy.kernels import candidates, expressions, gathers, gating, maps, products, recurrent, rows
from pdrt_backends.cupy.kernels.candidates import Proposer, Writer, one_kernel
from pdrt_backends.cupy.kernels.code import TRITON_TYPES

MOVES = frozenset({*STRIDED_OPS, "concat", "reshape"})
"""Ops that are free or a copy."""
PRODUCTS = {"attention": 3, "conv": 2, "matmul": 2}
"""The ops that may run in low precision, each with the number of its inputs that it multiplies."""
RECURRENT: dict[str, Writer] = {"lstm": recurrent.lstm, "gru": recurrent.gru, "simple_rnn": recurrent.simple_rnn}
COPY = one_kernel(maps.pointwise)
_WIDEST_HEAD = 128


def _on_floats(node: Node) -> bool:
    return node.operands[0].dtype == "float32" and node.operands[0].rank > 0


def _are_at_most(most: int, *sizes: Size) -> bool:
    return all(isinstance(size, int) and 0 < size <= most for size in sizes)


def _has_narrow_heads(node: Node) -> bool:
    _, k, v, *_ = node.operands
    return _are_at_most(_WIDEST_HEAD, k.shape[-2], v.shape[-1])


def _has_narrow_states(node: Node) -> bool:
    widths = (node.operands[0].shape[-1], *(size for each in node.inputs[2:] if each for size in each.shape[-1:]))
    return is_static(widths) and _are_at_most(recurrent.WIDEST_STATE, *(each.shape[-1] for each in node.outputs))


def _has_small_layers(node: Node) -> bool:
    is_static_width = is_static((node.operands[0].shape[-1], node.outputs[0].shape[-1]))
    return is_static_width and _are_at_most(gating.MOST_HIDDEN, node.operands[1].shape[-1])


def _steps_forwards(node: Node) -> bool:
    return node.op != "slice" or (is_static(node.attrs["step"]) and node.attrs["step"] > 0)


def _is_foldable(node: Node) -> bool:
    kind = node.attrs["kind"]
    return bool(node.attrs["axes"]) and (kind in rows.TESTS or (kind in rows.REDUCTIONS and _on_floats(node)))


def _gives_numbers(node: Node) -> bool:
    return node.outputs[0].dtype.name in ("float32", "int32", "int64") and node.outputs[0].rank > 0


PROPOSERS = KernelTable[Proposer]()
PROPOSERS.register("pointwise", *MOVES, when=_steps_forwards)(COPY)
PROPOSERS.register("take")(one_kernel(gathers.take))
PROPOSERS.register("take_nd")(one_kernel(gathers.take_nd))
PROPOSERS.register("iota", when=_gives_numbers)(one_kernel(maps.iota))
PROPOSERS.register("accumulate", when=_gives_numbers)(one_kernel(rows.accumulate))
PROPOSERS.register("reduce", when=_is_foldable)(candidates.reduction)


def _takes_floats(op: str, propose: Proposer, when: Callable[[Node], bool] = lambda node: True) -> None:
    PROPOSERS.register(op, when=lambda node: _on_floats(node) and when(node))(propose)


def _takes_conv(propose: Proposer, when: Callable[[Layer], bool]) -> None:
    _takes_floats("conv", propose, lambda node: is_static(Layer(node).weights.shape) and when(Layer(node)))


_takes_conv(one_kernel(maps.depthwise), lambda layer: layer.is_depthwise)
_takes_conv(candidates.pointwise_conv, lambda layer: layer.is_pointwise)
_takes_conv(candidates.conv, lambda layer: not layer.is_depthwise and not layer.is_pointwise)
_takes_floats("matmul", candidates.matmul)
_takes_floats("attention", one_kernel(products.attention), _has_narrow_heads)
_takes_floats("squeeze_excite", candidates.squeeze_excite, _has_small_layers)
_takes_floats("pool", one_kernel(maps.pool))
_takes_floats("adaptive_pool", one_kernel(maps.adaptive_pool))
_takes_floats("pad", one_kernel(gathers.pad))
_takes_floats("resize", one_kernel(gathers.resize), lambda node: node.attrs["kind"] in ("nearest", "linear"))
_takes_floats("grid_sample", one_kernel(gathers.grid_sample))
_takes_floats("roi_align", one_kernel(gathers.roi_align), lambda node: node.operands[1].dtype == "float32")
_takes_floats("arg_reduce", one_kernel(rows.arg_reduce))
_takes_floats("layer_norm", one_kernel(rows.layer_norm))
_takes_floats("softmax", one_kernel(rows.softmax))
_takes_floats("softmax_top", one_kernel(rows.softmax_top))
for _op, _write in RECURRENT.items():
    _takes_floats(_op, one_kernel(_write), _has_narrow_states)


def proposer_of(node: Node) -> Proposer | None:
    values = (*node.operands, *node.outputs)
    if any(v.kind != "tensor" or v.dtype.name not in TRITON_TYPES or v.dtype == "float16" for v in values):
        return None
    is_printable = all(map(expressions.printable, (expression_in(node.attrs), *node.attrs.get("epilogues", ()))))
    return PROPOSERS.find(node) if is_printable else None
