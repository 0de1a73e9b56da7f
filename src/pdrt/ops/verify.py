"""Checks that each core node still has the attributes and results that its op's shape rule gives."""

import numpy as np

from pdrt.errors import InputError, StateError
from pdrt.graph import Graph, Node, Value
from pdrt.graph.dims import Dim
from pdrt.ops.registry import OPS, Type, collecting_requirements


def verify_types(graph: Graph) -> None:
    """Raise StateError for a node that provably breaks its rule."""
    for node in graph.walk():
        if node.op in OPS:
            types = _types_of(node)
            if len(types) != len(node.outputs) or not all(map(_may_have, node.outputs, types)):
                raise StateError(f"{node} should give {types}")


def _types_of(node: Node) -> list[Type]:
    if missing := OPS[node.op].defaults.keys() - node.attrs.keys():
        raise StateError(f"{node} lacks the attributes {sorted(missing)}")
    try:
        with collecting_requirements():
            types = OPS[node.op].rule(*node.inputs, **node.attrs)
    except (InputError, TypeError) as error:
        raise StateError(f"{node} is not valid: {error}") from error
    return [types] if isinstance(types, Type) else types


def _may_have(value: Value, type_: Type) -> bool:
    """Sizes that differ by symbols may still be equal, since passes use what the graph's checks prove."""
    if type_.kind != "tensor":
        return value.kind == type_.kind
    if (value.kind, value.dtype, value.rank) != (type_.kind, np.dtype(type_.dtype), len(type_.shape)):
        return False
    gaps = (size - wanted for size, wanted in zip(value.shape, type_.shape) if wanted is not None)
    return all(isinstance(gap, Dim) or gap == 0 for gap in gaps)
