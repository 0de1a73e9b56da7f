"""x @ w + bias, and a relu after it, become one `fc`."""

from collections import defaultdict

import numpy as np

from pdrt.formats import Program
from pdrt.graph import Graph, Node, Value
from pdrt.passes.program.effects import mutates, variables_read, variables_written

_FLATTENING_PRODUCTS = ("mul", "pd_op.matmul_with_flatten")
_MATRIX_PRODUCTS = ("matmul", "matmul_v2", "pd_op.matmul")
_ADDS = ("elementwise_add", "pd_op.add")
_RELUS = ("relu", "pd_op.relu")
_CHANGES_THE_RESULT = (
    *("transpose_X", "transpose_Y", "trans_x", "trans_y", "transpose_x", "transpose_y"),
    *("fuse_activation", "fused_reshape_X", "fused_reshape_Y", "fused_reshape_Out", "quantization_type"),
)
_MAX_SPAN = 64
"""How far apart the fused ops may be, which keeps the pass linear."""


def fuse_fc(program: Program) -> bool:
    whole = program.graph
    users: dict[str, set[Node | None]] = defaultdict(set)
    for node in whole.walk():
        for value in node.operands + node.outputs:
            users[value.variable].add(node)
    for value in whole.outputs:
        users[value.variable].add(None)
    graphs = [whole, *(region for node in whole.walk() for region in node.regions)]
    return sum(_fuse_in(graph, users, program.dialect == "pir") for graph in graphs) > 0


def _fuse_in(graph: Graph, users: dict[str, set[Node | None]], is_pir: bool) -> int:
    position = {node: index for index, node in enumerate(graph.nodes)}
    readers = graph.readers()

    def follower(node: Node, ops: tuple[str, ...]) -> Node | None:
        found = readers.get(node.outputs[0], [])
        is_only = len(found) == 1 and node.outputs[0] not in graph.outputs
        return found[0] if is_only and found[0].op in ops and _is_plain(found[0]) else None

    def can_merge(chain: list[Node]) -> bool:
        first, last = position[chain[0]], position[chain[-1]]
        return last - first <= _MAX_SPAN and _can_merge(chain, graph.nodes[first:last], users)

    replaced: dict[Node, Node | None] = {}
    for product in graph.nodes:
        row_dims = _row_dims(product)
        add = follower(product, _ADDS) if row_dims else None
        bias = _bias(add, product, row_dims) if add else None
        if add is None or bias is None or not can_merge([product, add]):
            continue
        relu = follower(add, _RELUS)
        chain = [product, add, relu] if relu and can_merge([product, add, relu]) else [product, add]
        replaced |= dict.fromkeys(chain)
        replaced[chain[-1]] = _fc(chain, bias, row_dims, is_pir)
    graph.nodes = [new for node in graph.nodes if (new := replaced.get(node, node))]
    return len(replaced)


def _is_plain(node: Node) -> bool:
    return len(node.outputs) == 1 and not any(node.attrs.get(name) for name in _CHANGES_THE_RESULT)


def _pair(node: Node) -> tuple[Value, Value] | None:
    """The X and Y of a binary op that has no other input."""
    if len(node.operands) != 2 or sorted(node.input_slots) not in ([], ["X", "Y"]):
        return None
    first, second = node.operands
    return (second, first) if node.input_slots[:1] == ["Y"] else (first, second)


def _row_dims(node: Node) -> int:
    """How many leading dimensions of x are rows, if `node` is x times a constant matrix; else 0."""
    pair = _pair(node) if node.op in _FLATTENING_PRODUCTS + _MATRIX_PRODUCTS else None
    if pair is None or not _is_plain(node):
        return 0
    x, w = pair
    if w.constant is None or w.constant.ndim != 2 or w.dtype != x.dtype or w.dtype not in (np.float32, np.float64):
        return 0
    if node.op in _MATRIX_PRODUCTS:
        return max(x.rank - 1, 0) if node.attrs.get("alpha", 1) == 1 else 0
    row_dims = node.attrs.get("x_num_col_dims", 1)
    return row_dims if node.attrs.get("y_num_col_dims", 1) == 1 and type(row_dims) is int and row_dims > 0 else 0


def _bias(add: Node, product: Node, row_dims: int) -> Value | None:
    """The other operand of `add`, if it is a constant with one element for each column of the product."""
    pair, factors = _pair(add), _pair(product)
    if pair is None or factors is None:
        return None
    bias, w = pair[pair[0] is product.outputs[0]], factors[1]
    if bias.constant is None or bias.dtype != w.dtype or bias.shape not in ((w.shape[1],), (1, w.shape[1])):
        return None
    return bias if add.attrs.get("axis", -1) in (-1, row_dims + 1 - bias.rank) else None


def _can_merge(chain: list[Node], span: list[Node], users: dict[str, set[Node | None]]) -> bool:
    """Whether one op in the place of the chain's last does the same. `span` is the nodes from its first to there."""
    result = chain[-1].outputs[0].variable
    inner = {node.outputs[0].variable for node in chain[:-1]}
    sources = {value.variable for node in chain for value in node.operands if value.producer not in chain}
    if result in sources:  # Paddle's fc cannot work in place.
        return False
    if any(not users[variable] <= set(chain) for variable in inner - {result}):
        return False
    return not any(
        mutates(node) or variables_written(node) & (sources | inner) or variables_read(node) & inner
        for node in span
        if node not in chain
    )


def _fc(chain: list[Node], bias: Value, row_dims: int, is_pir: bool) -> Node:
    activation = "relu" if chain[-1].op in _RELUS else ""
    attrs = {"in_num_col_dims": row_dims, "activation_type": activation, "padding_weights": False}
    inputs: list[Value | None] = [*(_pair(chain[0]) or ()), bias]
    if is_pir:
        return Node("pd_op.fc", inputs, chain[-1].outputs, attrs)
    return Node("fc", inputs, chain[-1].outputs, attrs, input_slots=["Input", "W", "Bias"], output_slots=["Out"])
