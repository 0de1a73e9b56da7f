"""Turns each connected run of elementwise ops into one expression: alone, or as the epilogue of the layer before it."""

from pdrt.graph import Graph, Node, Value
from pdrt.ops import OPS
from pdrt.ops.fused import COSTLY, Expression, Instruction
from pdrt.ops.layers import LAYERS, Layer
from pdrt.ops.low_precision import TO_LOW_PRECISION
from pdrt.passes.core.quantization import expand_quantization

_MAX_INSTRUCTIONS = 48
_FEWEST_COLUMNS = 5

Readers = dict[Value, list[Node]]


def fuse_elementwise(graph: Graph) -> bool:
    expanded = expand_quantization(graph)
    return _fuse(graph) or expanded


def _fuse(graph: Graph) -> bool:
    changed = any([_fuse(region) for node in graph.nodes for region in node.regions])  # noqa: C419
    readers, position = graph.readers(), {node: index for index, node in enumerate(graph.nodes)}
    for value in graph.outputs:  # It must exist whole, as if a node that fuses with nothing read it.
        readers.setdefault(value, []).append(Node("output"))
    groups = _groups(graph, readers)
    absorbed = {node for members in groups.values() for node in members}
    fused: dict[Node, Node] = {}
    for root, members in groups.items():
        (result,), made = root.outputs, {node.outputs[0] for node in members}
        operands = list(dict.fromkeys(value for node in members for value in node.operands if value not in made))
        private = (value for value in operands if all(reader in members for reader in readers[value]))
        layers = [Layer(maker) for value in private if (maker := value.producer) in position and maker.op in LAYERS]
        takers = [layer for layer in layers if _takes_epilogue(layer, members, operands)]
        if takers:
            layer = max(takers, key=lambda each: position[each.node])
            extras = [value for value in operands if value is not layer.result]
            fused[root] = layer.with_epilogue(_expression(members, [layer.result, *extras]), extras, result)
            absorbed.add(layer.node)
        else:
            attrs = {"expression": _expression(members, operands)}
            fused[root] = Node("pointwise", list(operands), [result], attrs, origin=root.origin)
    graph.nodes = [fused.get(node, node) for node in graph.nodes if node in fused or node not in absorbed]
    return changed or bool(groups)


def _extent(value: Value) -> tuple[bool, ...]:
    return tuple(size == 1 for size in value.shape)


def _groups(graph: Graph, readers: Readers) -> dict[Node, list[Node]]:
    """Members in order, by their last. A node joins the group of all its readers, unless that would broadcast it."""
    root_of: dict[Node, Node] = {}
    groups: dict[Node, list[Node]] = {}
    for node in reversed(graph.nodes):
        if node.op in OPS and OPS[node.op].elementwise:
            root, *others = {root_of.get(reader, node) for reader in readers.get(node.outputs[0], [node])}
            is_full = len(groups.get(root, ())) >= _MAX_INSTRUCTIONS
            if others or is_full or _extent(root.outputs[0]) != _extent(node.outputs[0]):
                root = node
            root_of[node] = root
            groups.setdefault(root, []).insert(0, node)
    return groups


def _takes_epilogue(layer: Layer, members: list[Node], operands: list[Value]) -> bool:
    """The operands of an epilogue have one dtype, and each is a scalar, a vector or whole."""
    result, lowers_precision = members[-1].outputs[0], members[-1].op in TO_LOW_PRECISION
    if layer.epilogue or _extent(layer.result) != _extent(result) or not _fills_vectors(members):
        return False
    if not all(all(_extent(value)[:-1]) or _extent(value) == _extent(result) for value in operands):
        return False
    if any(value.dtype != layer.result.dtype for value in (operands if lowers_precision else [*operands, result])):
        return False
    is_constant = all(value is layer.result or value.constant is not None for value in operands)
    return layer.kind != "conv_transpose" or (is_constant and not lowers_precision)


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
