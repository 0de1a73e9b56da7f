"""PIR JSON (Paddle 3.x) to a program graph."""

import json
from typing import Any

import numpy as np

from pdrt.errors import Error, ModelFormatError
from pdrt.files import limits
from pdrt.files.limits import check_limit, check_objects
from pdrt.formats.dtypes import DTYPES
from pdrt.formats.pir_attrs import BOOKKEEPING, decode_attr, decode_op_name
from pdrt.formats.ports import FEED_OPS, find_ports
from pdrt.formats.program import Program
from pdrt.formats.releases import pir_release
from pdrt.graph import Graph, Node, Value

PARAMETER_OP = "p"


def read_pir(data: bytes, label: str) -> Program:
    """The program in `data`. Its `weights` have no constants yet."""
    check_objects(label, data, b"{[")
    try:
        return _Reader(label).program(json.loads(data))
    except Error:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        # The reader indexes the document as if it were well formed; these are the ways in which it is not.
        problem = f"the key {error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelFormatError(f"{label} is damaged or cut short: {problem}. Download or copy it again.") from error


def is_stored(parameter: dict[str, Any]) -> bool:
    """Whether the parameter file has a record for this parameter op."""
    return bool(parameter.get("OA", [1])[0])


def parameter_name(parameter: dict[str, Any]) -> str:
    return _text(parameter["A"][3])


def _text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name {name!r:.80} is not text")
    name.encode()  # JSON can spell half a surrogate pair, which cannot be printed or written.
    return name


class _Reader:
    def __init__(self, label: str) -> None:
        self.label = label
        self.weights: dict[str, Value] = {}
        self.parameters: dict[str, Value] = {}
        self.visible: dict[int, Value] = {}
        self.defined: set[int] = set()
        self.ops = 0

    def program(self, document: dict[str, Any]) -> Program:
        if document["base_code"]["magic"] != "pir":
            raise ValueError("it is not marked as a PIR program")
        (region,) = document["program"]["regions"]
        graph = self._region(region, depth=0)
        feeds, fetches = find_ports(graph.nodes, self.label)
        graph.inputs = [node.outputs[0] for node in feeds]
        graph.outputs = [node.operands[0] for node in fetches]
        input_names = [value.variable for value in graph.inputs]
        if clash := next((name for name in input_names if name in self.parameters), None):
            raise ValueError(f"{clash!r} is both an input and a parameter")
        output_names = [_text(node.attrs["name"]) for node in fetches]
        release = pir_release(int(document["base_code"]["version"]))
        return Program(graph, "pir", release, input_names, output_names, self.label, document, self.weights)

    def _region(self, region: dict[str, Any], depth: int) -> Graph:
        check_limit(self.label, "the nesting of loops and branches", depth, limits.NESTING)
        if region["blocks"] == []:
            return Graph()
        (block,) = region["blocks"]
        self.ops += len(block["ops"])
        check_limit(self.label, "the number of ops", self.ops, limits.OPS)
        visible_outside = len(self.visible)
        graph = Graph([self._define(argument["#"], argument["TT"]) for argument in block["args"]])
        for op in block["ops"]:
            if op["#"] == PARAMETER_OP:
                self._parameter(op)
            else:
                graph.nodes.append(self._node(op, depth))
        if graph.nodes and graph.nodes[-1].op == "cf.yield":
            graph.outputs = graph.nodes[-1].operands
        while len(self.visible) > visible_outside:
            self.visible.popitem()
        return graph

    def _node(self, op: dict[str, Any], depth: int) -> Node:
        name = decode_op_name(_text(op["#"]))
        inputs = [self._operand(operand["%"]) for operand in op["I"]]
        attrs = {_text(attr["N"]): decode_attr(attr["AT"]) for attr in op["A"] if attr["N"] not in BOOKKEEPING}
        regions = [self._region(region, depth + 1) for region in op.get("regions", ())]
        outputs = [self._define(result["%"], result["TT"]) for result in op["O"]]
        if name in FEED_OPS:
            outputs[0].name = outputs[0].variable = _text(attrs["name"])
        return Node(name, inputs, outputs, attrs, regions, source=op)

    def _operand(self, number: int) -> Value | None:
        if number != 0 and number not in self.visible:
            raise ValueError(f"value %{number!r:.20} is used where it is not defined")
        return self.visible.get(number)

    def _parameter(self, op: dict[str, Any]) -> None:
        name, number = parameter_name(op), op["O"]["%"]
        value = self._define(number, op["O"]["TT"])
        value.name = value.variable = name
        if number != 0:
            self.visible[number] = self.parameters.setdefault(name, value)
        if is_stored(op):
            self.weights[name] = self.parameters.setdefault(name, value)
        else:  # Scratch space, such as an RNN's dropout state, that inference never reads.
            value.constant, value.shape = np.zeros(0, value.dtype), (0,)
            value.constant.flags.writeable = False

    def _define(self, number: int, declared: dict[str, Any]) -> Value:
        if type(number) is not int or number in self.defined:
            raise ValueError(f"value %{number!r:.20} is defined twice, or is not numbered")
        value = self._typed(declared)
        value.name = value.variable = f"%{number}"
        if number != 0:
            self.defined.add(number)
            self.visible[number] = value
        return value

    def _typed(self, declared: dict[str, Any]) -> Value:
        container = declared["#"]
        if container == "0.t_vec":
            items = [self._typed(item) for item in declared["D"]]
            return Value(dtype=(items or [Value()])[0].dtype, shape=(len(items),), kind="tuple")
        if container not in ("0.t_dtensor", "1.t_dense_tensor_array"):
            return Value(kind="other")
        element, dims, *rest = declared["D"]
        check_limit(self.label, "the rank of a value", len(dims), limits.RANK)
        if not all(type(size) is int and abs(size) < 2**63 for size in dims):
            raise ValueError(f"{dims!r:.80} is not a shape")
        dtype, is_tensor = DTYPES.get(_text(element["#"])), container == "0.t_dtensor"
        if dtype is None:
            return Value(shape=tuple(dims), kind="other" if is_tensor else "array")
        if is_tensor:
            return Value(dtype=dtype, shape=tuple(dims), lod_level=len(rest[1]))
        return Value(dtype=dtype, shape=tuple(dims), kind="array")
