"""A program graph back to PIR JSON."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pdrt.errors import StateError, UnsupportedError
from pdrt.formats.dtypes import BFLOAT16, element_type
from pdrt.formats.naming import Names, Record, plain
from pdrt.formats.pir_attrs import BOOKKEEPING, decode_attrs, decode_op_name, encode_attr, encode_op_name
from pdrt.formats.pir_reader import PARAMETER_OP, is_stored, parameter_name
from pdrt.formats.ports import FEED_OPS, FETCH_OPS
from pdrt.formats.program import Program
from pdrt.graph import Graph, Node, Value

Json = dict[str, Any]


def _all_ops(owner: Json) -> Iterator[Json]:
    for region in owner.get("regions", ()):
        for block in region["blocks"]:
            for op in block["ops"]:
                yield op
                if op["#"] != PARAMETER_OP:
                    yield from _all_ops(op)


class PirWriter:
    """Makes `document`, the program's JSON with data and fetch ops restored, and `records`, its weights."""

    def __init__(self, program: Program) -> None:
        self.program, self.names = program, Names(program)
        self.records: dict[str, Record] = {}
        self.ids: dict[Value, int] = {}
        self.result_ids, self.argument_ids = itertools.count(1), itertools.count(-1, -1)
        self.region_numbers = itertools.count()
        self.old_ops = list(_all_ops(program.source["program"]))

        old_parameters = {parameter_name(op): op for op in self.old_ops if op["#"] == PARAMETER_OP}
        constants = [value for value in self.names.values if value.constant is not None]
        parameters = [self._parameter(value, old_parameters.get(self.names[value])) for value in constants]
        region = self._region(Graph(nodes=self._nodes_with_ports()), None)
        region["blocks"][0]["ops"][:0] = parameters
        self.document = {"base_code": program.source["base_code"], "program": {"regions": [region]}}

    def _nodes_with_ports(self) -> list[Node]:
        program, nodes = self.program, self.program.graph.nodes
        present = {node.op for node in nodes}
        feeds = [] if present & FEED_OPS else zip(program.input_names, program.graph.inputs)
        fetches = [] if present & FETCH_OPS else zip(program.output_names, program.graph.outputs)
        return [
            *(self._data_node(name, value) for name, value in feeds),
            *nodes,
            *(self._fetch_node(name, value, column) for column, (name, value) in enumerate(fetches)),
        ]

    def _data_node(self, name: str, value: Value) -> Node:
        old = self._old_port(FEED_OPS, name)
        if old is None:
            raise UnsupportedError(f"{self.program.label}: the new input {name!r} needs a pd_op.data node to be saved.")
        node = Node(decode_op_name(old["#"]), attrs=decode_attrs(old), source=old)
        node.outputs.append(value)  # Not through the constructor, which would change the value's producer.
        return node

    def _fetch_node(self, name: str, value: Value, column: int) -> Node:
        result = Value(dtype=value.dtype, shape=value.shape)
        attrs = {"name": name, "col": column}
        return Node("pd_op.fetch", [value], [result], attrs, source=self._old_port(FETCH_OPS, name))

    def _old_port(self, kinds: frozenset[str], name: str) -> Json | None:
        ports = (op for op in self.old_ops if decode_op_name(op["#"]) in kinds)
        return next((op for op in ports if any(a["N"] == "name" and a["AT"].get("D") == name for a in op["A"])), None)

    def _parameter(self, value: Value, old: Json | None) -> Json:
        array: Any = value.constant
        name = self.names[value]
        self.ids[value] = next(self.result_ids)
        declared = old["O"]["TT"] if old else {}
        as_bfloat16 = array.dtype == np.float32 and declared.get("D", [None])[0] == {"#": BFLOAT16.pir_type}
        stored = old is None or is_stored(old) or array.size > 0
        if stored:
            self.records[name] = Record(array, as_bfloat16)
        if stored and not as_bfloat16:
            declared = _new_type(Value(dtype=array.dtype, shape=array.shape))
        op = old or {"#": PARAMETER_OP, "A": [0, 1, 0, name], "DA": [], "QA": []}
        flags = [int(stored), *op.get("OA", [1, 1, 0])[1:]]  # persistable, stop_gradient, trainable
        return op | {"O": {"%": self.ids[value], "TT": declared}, "OA": flags}

    def _region(self, graph: Graph, old: Json | None) -> Json:
        number = next(self.region_numbers)
        if old is not None and not old["blocks"] and not graph.nodes:
            return {"#": f"region_{number}", "blocks": []}
        arguments = self._define(graph.inputs, old["blocks"][0]["args"] if old else [], "#", self.argument_ids)
        ops = [self._op(node) for node in graph.nodes]
        return {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": arguments, "ops": ops}]}

    def _op(self, node: Node) -> Json:
        old = node.source or {"A": [], "O": []}
        old_attrs = {attr["N"]: attr["AT"] for attr in old["A"]}
        attrs = {name: encode_attr(name, plain(value), old_attrs.get(name)) for name, value in node.attrs.items()}
        attrs = {name: attr for name, attr in old_attrs.items() if name in BOOKKEEPING} | attrs
        op = {
            "#": encode_op_name(node.op),
            "A": [{"AT": attr, "N": name} for name, attr in attrs.items()],
            "I": [{"%": self._id(node, value)} for value in node.inputs],
            "O": self._define(node.outputs, old["O"], "%", self.result_ids),
            "OA": old.get("OA", []) if len(old["O"]) == len(node.outputs) else [],
        }
        if node.regions:
            pairs = zip(node.regions, itertools.chain(old.get("regions", ()), itertools.repeat(None)))
            op["regions"] = [self._region(region, old_region) for region, old_region in pairs]
        return op

    def _id(self, node: Node, value: Value | None) -> int:
        if value is not None and value not in self.ids:
            raise StateError(f"{self.program.label}: {node.op} reads {value.name!r} before any op has written it.")
        return 0 if value is None else self.ids[value]

    def _define(self, values: list[Value], old: list[Json], key: str, ids: Iterator[int]) -> list[Json]:
        """Number `values`. They keep the file's own types, which say more than a Value does, where those line up."""
        entries = []
        for position, value in enumerate(values):
            kept = old[position] if len(old) == len(values) else None
            self.ids[value] = 0 if kept and kept[key] == 0 else next(ids)
            entries.append({key: self.ids[value], "TT": kept["TT"] if kept else _new_type(value)})
        return entries


def _new_type(value: Value) -> Json:
    if value.kind == "other":
        return {"#": "NULL"}
    if value.kind == "tuple" and value.producer is not None:
        return {"#": "0.t_vec", "D": [_new_type(item) for item in value.producer.operands]}
    element = element_type(value.dtype).pir_type
    if not element:
        raise UnsupportedError(f"PIR has no tensors of {value.dtype}.")
    described = [{"#": element}, list(value.shape), "NCHW"]
    if value.kind == "array":
        return {"#": "1.t_dense_tensor_array", "D": described}
    return {"#": "0.t_dtensor", "D": [*described, [], 0]}
