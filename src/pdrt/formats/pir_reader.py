"""PIR JSON (Paddle 3.x) to a program graph."""

import json
from typing import Any

import numpy as np

from pdrt.errors import ModelFormatError
from pdrt.files import limits
from pdrt.files.limits import check_limit, check_objects
from pdrt.formats.dtypes import BFLOAT16, DTYPES
from pdrt.formats.pir_attrs import Malformed, checked, decode_attrs, decode_op_name, items, member
from pdrt.formats.ports import FEED_OPS, find_ports
from pdrt.formats.program import Program
from pdrt.formats.releases import pir_release
from pdrt.graph import Graph, Node, Value

PARAMETER_OP = "p"


def read_pir(data: bytes, label: str) -> Program:
    """The program in `data`. Its `weights` have no constants yet."""
    check_objects(label, data, b"{[")
    try:
        return _Reader(label).program(_parsed(data))
    except (Malformed, RecursionError) as error:
        raise ModelFormatError(f"{label} is damaged or cut short: {error}. Download or copy it again.") from error


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        raise Malformed(error) from error


def is_stored(parameter: dict[str, Any]) -> bool:
    """Whether the parameter file has a record for this parameter op."""
    return "OA" not in parameter or bool(items(parameter, "OA", 1)[0])


def parameter_name(parameter: dict[str, Any]) -> str:
    return checked(items(parameter, "A", 4)[3], str)


def _only(parent: Any, key: str) -> Any:
    found = member(parent, key, list)
    if len(found) != 1:
        raise Malformed(f"it has {len(found)} {key} where one is needed")
    return found[0]


class _Reader:
    def __init__(self, label: str) -> None:
        self.label = label
        self.weights: dict[str, Value] = {}
        self.parameters: dict[str, Value] = {}
        self.visible: dict[int, Value] = {}
        self.defined: set[int] = set()
        self.bfloat16_values: list[Value] = []
        self.ops = 0

    def program(self, document: Any) -> Program:
        header = member(document, "base_code", dict)
        if member(header, "magic", str) != "pir":
            raise Malformed("it is not marked as a PIR program")
        graph = self._region(_only(member(document, "program", dict), "regions"), depth=0)
        feeds, fetches = find_ports(graph.nodes, self.label)
        graph.inputs = [node.outputs[0] for node in feeds]
        graph.outputs = [node.operands[0] for node in fetches]
        input_names = [value.variable for value in graph.inputs]
        if clash := next((name for name in input_names if name in self.parameters), None):
            raise Malformed(f"{clash!r} is both an input and a parameter")
        output_names = [member(node.attrs, "name", str) for node in fetches]
        release = pir_release(member(header, "version", int))
        program = Program(graph, "pir", release, input_names, output_names, self.label, document, self.weights)
        program.bfloat16_variables = frozenset(value.variable for value in self.bfloat16_values)
        return program

    def _region(self, region: dict[str, Any], depth: int) -> Graph:
        check_limit(self.label, "the nesting of loops and branches", depth, limits.NESTING)
        if not member(region, "blocks", list):
            return Graph()
        block = _only(region, "blocks")
        self.ops += len(member(block, "ops", list))
        check_limit(self.label, "the number of ops", self.ops, limits.OPS)
        visible_outside = len(self.visible)
        graph = Graph([self._define(argument, "#") for argument in member(block, "args", list)])
        for op in block["ops"]:
            if member(op, "#", str) == PARAMETER_OP:
                self._parameter(op)
            else:
                graph.nodes.append(self._node(op, depth))
        if graph.nodes and graph.nodes[-1].op == "cf.yield":
            graph.outputs = graph.nodes[-1].operands
        while len(self.visible) > visible_outside:
            self.visible.popitem()
        return graph

    def _node(self, op: dict[str, Any], depth: int) -> Node:
        name = decode_op_name(op["#"])
        inputs = [self._operand(member(operand, "%", int)) for operand in member(op, "I", list)]
        attrs = decode_attrs(op)
        regions = [self._region(region, depth + 1) for region in checked(op.get("regions", []), list)]
        outputs = [self._define(result, "%") for result in member(op, "O", list)]
        if name in FEED_OPS and outputs:
            outputs[0].name = outputs[0].variable = member(attrs, "name", str)
        return Node(name, inputs, outputs, attrs, regions, source=op)

    def _operand(self, number: int) -> Value | None:
        if number != 0 and number not in self.visible:
            raise Malformed(f"value %{number!r:.20} is used where it is not defined")
        return self.visible.get(number)

    def _parameter(self, op: dict[str, Any]) -> None:
        value = self._define(member(op, "O", dict), "%")
        name, number = parameter_name(op), op["O"]["%"]
        value.name = value.variable = name
        if number != 0:
            self.visible[number] = self.parameters.setdefault(name, value)
        if is_stored(op):
            self.weights[name] = self.parameters.setdefault(name, value)
        else:  # Scratch space, such as an RNN's dropout state, that inference never reads.
            value.constant, value.shape = np.zeros(0, value.dtype), (0,)
            value.constant.flags.writeable = False

    def _define(self, result: Any, number_key: str) -> Value:
        number = member(result, number_key, int)
        if type(number) is not int or number in self.defined:
            raise Malformed(f"value %{number!r:.20} is defined twice, or is not numbered")
        value = self._typed(member(result, "TT", dict))
        value.name = value.variable = f"%{number}"
        if number != 0:
            self.defined.add(number)
            self.visible[number] = value
        return value

    def _typed(self, declared: dict[str, Any]) -> Value:
        container = member(declared, "#", str)
        if container == "0.t_vec":
            parts = [self._typed(part) for part in member(declared, "D", list)]
            return Value(dtype=(parts or [Value()])[0].dtype, shape=(len(parts),), kind="tuple")
        if container not in ("0.t_dtensor", "1.t_dense_tensor_array"):
            return Value(kind="other")
        is_tensor = container == "0.t_dtensor"
        element, dims, *rest = items(declared, "D", 4 if is_tensor else 2)
        check_limit(self.label, "the rank of a value", len(checked(dims, list)), limits.RANK)
        if not all(type(size) is int and abs(size) < 2**63 for size in dims):
            raise Malformed(f"{dims!r:.80} is not a shape")
        dtype = DTYPES.get(member(element, "#", str))
        if dtype is None:
            return Value(shape=tuple(dims), kind="other" if is_tensor else "array")
        if not is_tensor:
            return Value(dtype=dtype, shape=tuple(dims), kind="array")
        value = Value(dtype=dtype, shape=tuple(dims), lod_level=len(checked(rest[1], list)))
        if element["#"] == BFLOAT16.pir_type:
            self.bfloat16_values.append(value)
        return value
