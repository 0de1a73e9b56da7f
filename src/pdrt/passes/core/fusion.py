"""Turns each connected run of elementwise ops into one expression: alone, or as the epilogue of the layer before it."""

from collections.abc import Iterator
from dataclasses import replace

from pdrt.graph import Graph, Node, Value
from pdrt.ops import OPS
from pdrt.ops.dependencies import needs
from pdrt.ops.fused import COSTLY, Expression, Instruction
from pdrt.ops.narrow import NARROWING
from pdrt.passes.core.linear import LINEAR_OPS

_LAYERS = (*LINEAR_OPS, "narrow_conv", "narrow_matmul")
_MAX_INSTRUCTIONS = 48
_FEWEST_COLUMNS = 5


def fuse_elementwise(graph: Graph) -> bool:
    changed = any([fuse_elementwise(region) for node in graph.nodes for region in node.regions])  # noqa: C419
    readers: dict[Value, list[Node | None]] = {value: [None] for value in graph.outputs}
    for node in graph.nodes:
        for value in needs(node)[0] if node.regions else node.operands:
            readers.setdefault(value, []).append(node)
    groups, position = _groups(graph, readers), {node: index for index, node in enumerate(graph.nodes)}
    absorbed = {node for members in groups.values() for node in members}
    fused: dict[Node, Node] = {}
    for root, members in groups.items():
        made = {node.outputs[0] for node in members}
        operands = list(dict.fromkeys(value for node in members for value in node.operands if value not in made))
        layers = [layer for layer in _layers(operands, root.outputs[0]) if layer in position]
        layers = [layer for layer in layers if all(reader in members for reader in readers[layer.outputs[0]])]
        if layer := max(layers if _fills_vectors(members) else (), key=position.__getitem__, default=None):
            operands.remove(layer.outputs[0])
            epilogue = _expression(members, [layer.outputs[0], *operands])
            inputs, attrs = [*[*layer.inputs, None][:3], *operands], layer.attrs | {"epilogue": epilogue}
            fused[root] = replace(layer, inputs=inputs, outputs=root.outputs, attrs=attrs)
            absorbed.add(layer)
        else:
            attrs = {"expression": _expression(members, operands)}
            fused[root] = Node("pointwise", list(operands), root.outputs, attrs, origin=root.origin)
    graph.nodes = [fused.get(node, node) for node in graph.nodes if node in fused or node not in absorbed]
    return changed or bool(groups)


def _extent(value: Value) -> tuple[bool, ...]:
    return tuple(size == 1 for size in value.shape)


def _groups(graph: Graph, readers: dict[Value, list[Node | None]]) -> dict[Node, list[Node]]:
    """Members in order, by their last. A node joins the group of all its readers, unless that would broadcast it."""
    root_of: dict[Node | None, Node] = {}
    groups: dict[Node, list[Node]] = {}
    for node in reversed(graph.nodes):
        if node.op in OPS and OPS[node.op].elementwise:
            root, *others = {root_of.get(reader, node) for reader in readers.get(node.outputs[0], [None])}
            if others or _extent(root.outputs[0]) != _extent(node.outputs[0]):
                root = node
            root = root if len(groups.get(root, ())) < _MAX_INSTRUCTIONS else node
            root_of[node] = root
            groups.setdefault(root, []).insert(0, node)
    return groups


def _layers(operands: list[Value], result: Value) -> Iterator[Node]:
    """The layers that could take the group as an epilogue, whose other operands are scalars, vectors or whole."""
    simple = all(all(_extent(value)[:-1]) or _extent(value) == _extent(result) for value in operands)
    narrows = result.producer is not None and result.producer.op in NARROWING
    dtypes = {value.dtype for value in operands} | (set() if narrows else {result.dtype})
    for value in operands if simple and len(dtypes) == 1 else ():
        layer = value.producer
        if layer and layer.op in _LAYERS and not layer.attrs.get("epilogue") and _extent(value) == _extent(result):
            constant = all(other is value or other.constant is not None for other in operands)
            if (constant and not narrows) or layer.op != "conv_transpose":
                yield layer


def _fills_vectors(members: list[Node]) -> bool:
    """An epilogue works row by row, so a costly function of a few columns is better done afterwards, over all rows."""
    narrow = members[-1].outputs[0].shape[-1:] in [(size,) for size in range(1, _FEWEST_COLUMNS)]
    return not (narrow and any(node.op in COSTLY for node in members))


def _expression(members: list[Node], operands: list[Value]) -> Expression:
    registers = {value: index for index, value in enumerate([*operands, *(node.outputs[0] for node in members)])}
    return tuple(
        Instruction(node.op, tuple(registers[value] for value in node.operands), node.outputs[0].dtype.name)
        for node in members
    )
