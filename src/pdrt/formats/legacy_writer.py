"""A program graph back to a ProgramDesc."""

import math
from typing import Any

import numpy as np

from pdrt.formats.dtypes import BFLOAT16, element_type
from pdrt.formats.legacy_attrs import BLOCK_TYPES, BOOKKEEPING, VARIABLE_TYPES, decode_attr, encode_attr
from pdrt.formats.legacy_reader import is_stored
from pdrt.formats.naming import Names, Record, plain
from pdrt.formats.program import Program
from pdrt.formats.schema import AttrType, OpDesc, ProgramDesc, TensorDesc, VarDesc, VarType
from pdrt.graph import Graph, Node, Value

_CONTAINERS = {"array": VarType.LOD_TENSOR_ARRAY, "other": VarType.STEP_SCOPES}


class LegacyWriter:
    """Makes `desc`, the program's ProgramDesc with feed and fetch ops restored, and `records`, its weights."""

    def __init__(self, program: Program) -> None:
        self.program, self.names = program, Names(program)
        self.desc = ProgramDesc()
        if program.source is not None:  # For the release and op revisions, which define what the ops mean.
            self.desc.CopyFrom(program.source)
            del self.desc.blocks[:]
        self.records: dict[str, Record] = {}
        self.new_index = {0: 0}
        """Where each block of the source went."""
        self.first_block: dict[str, int] = {}
        """The block in which each variable first appears."""
        self._block(program.graph, parent=-1)
        self._declare_variables()
        self._restore_ports()

    def _name(self, value: Value) -> str:
        """Drop the version, and the mark of a variable that shadows another."""
        variable = self.names[value]
        declared = self.program.declarations.get(variable)
        return declared.name if declared else variable

    def _block(self, graph: Graph, parent: int) -> int:
        block = self.desc.blocks.add(idx=len(self.desc.blocks), parent_idx=parent)
        for node in graph.nodes:
            for value in node.operands + node.outputs:
                self.first_block.setdefault(self.names[value], block.idx)
            block.ops.append(self._op(node, block.idx))
        return block.idx

    def _op(self, node: Node, block_index: int) -> Any:
        source = node.source if node.source is not None else OpDesc()
        old_attrs = {attr.name: attr for attr in source.attrs}
        op = OpDesc(type=node.op)
        op.attrs.extend(attr for name, attr in old_attrs.items() if name in BOOKKEEPING)
        op.attrs.extend(encode_attr(name, plain(value), old_attrs.get(name)) for name, value in node.attrs.items())
        inputs = self._slots(source.inputs, node.input_slots, node.inputs)
        for name, attr in old_attrs.items():
            if attr.type in VARIABLE_TYPES and name in inputs:
                variables = inputs.pop(name)
                op.attrs.append(encode_attr(name, variables if attr.type == AttrType.VARS else variables[0], attr))
        for slot, arguments in inputs.items():
            op.inputs.add(parameter=slot, arguments=arguments)
        for slot, arguments in self._slots(source.outputs, node.output_slots, node.outputs).items():
            op.outputs.add(parameter=slot, arguments=arguments)
        if node.regions:
            self._regions(node, op, [attr for attr in source.attrs if attr.type in BLOCK_TYPES], block_index)
        return op

    def _slots(self, old_slots: Any, slots: list[str], values: list[Any]) -> dict[str, list[str]]:
        # Paddle tells an empty slot from an absent one, so the source's stay.
        arguments: dict[str, list[str]] = {slot.parameter: [] for slot in old_slots}
        for slot, value in zip(slots, values, strict=True):
            if value is not None:
                arguments.setdefault(slot, []).append(self._name(value))
        return arguments

    def _regions(self, node: Node, op: Any, old_attrs: list[Any], parent: int) -> None:
        indices = iter([self._block(region, parent) for region in node.regions])
        if not old_attrs:
            op.attrs.add(name="sub_block", type=AttrType.BLOCK, block_idx=next(indices))
        for attr in old_attrs:
            is_list = attr.type == AttrType.BLOCKS
            moved = {old: next(indices) for old in (decode_attr(attr) if is_list else [attr.block_idx])}
            self.new_index |= moved
            op.attrs.append(encode_attr(attr.name, list(moved.values()) if is_list else moved[attr.block_idx], attr))

    def _declare_variables(self) -> None:
        used: dict[str, Value] = {}
        for value in self.names.values:
            if value.constant is not None or self.names[value] not in used:
                used[self.names[value]] = value
        for variable, value in used.items():
            declared = self.program.declarations.get(variable)
            if value.constant is not None:
                self._declare_weight(self._name(value), value.constant, declared.desc if declared else None)
            elif declared is None:
                self.desc.blocks[self.first_block.get(variable, 0)].vars.append(_new_var(variable, value))
            elif declared.desc is not None and is_stored(declared.desc):  # A weight that is only written.
                self._declare_weight(declared.name, self.program.weights[declared.name].constant, declared.desc)
            elif declared.desc is not None:
                self.desc.blocks[self.new_index.get(declared.block, 0)].vars.append(declared.desc)

    def _declare_weight(self, name: str, array: Any, old: Any) -> None:
        tensor = old.type.lod_tensor.tensor if old is not None and is_stored(old) else None
        as_bfloat16 = tensor is not None and tensor.data_type == BFLOAT16.code and array.dtype == np.float32
        self.records[name] = Record(array, as_bfloat16)
        var = self.desc.blocks[0].vars.add()
        # Quantised weights are stored as int8 under a float32 declaration, so the source's is kept where it fits.
        if tensor is not None and math.prod(tensor.dims) == array.size:
            var.CopyFrom(old)
        else:
            var.CopyFrom(_new_var(name, Value(dtype=array.dtype, shape=array.shape)))
            var.persistable = True

    def _restore_ports(self) -> None:
        block, graph = self.desc.blocks[0], self.program.graph
        present = {node.op for node in graph.nodes}
        if "feed" not in present:
            holder = self._holder("feed", VarType.FEED_MINIBATCH)
            for column, value in enumerate(graph.inputs):
                block.ops.insert(column, _port_op("feed", holder, self._name(value), column))
        if "fetch" not in present:
            holder = self._holder("fetch", VarType.FETCH_LIST)
            for column, value in enumerate(graph.outputs):
                block.ops.append(_port_op("fetch", self._name(value), holder, column))

    def _holder(self, name: str, container: int) -> str:
        variables = self.desc.blocks[0].vars
        if any(var.name == name for var in variables):
            name = self.names.fresh(name)
        variables.add(name=name, type=VarType(type=container), persistable=True)
        return name


def _port_op(kind: str, source: str, target: str, column: int) -> Any:
    return OpDesc(
        type=kind,
        inputs=[OpDesc.Var(parameter="X", arguments=[source])],
        outputs=[OpDesc.Var(parameter="Out", arguments=[target])],
        attrs=[encode_attr("col", column)],
    )


def _new_var(name: str, value: Value) -> Any:
    container = _CONTAINERS.get(value.kind, VarType.LOD_TENSOR)
    tensor = TensorDesc(data_type=element_type(value.dtype).code, dims=value.shape)
    held = VarType.LoDTensorDesc(tensor=tensor, lod_level=value.lod_level)
    fields = {VarType.LOD_TENSOR: {"lod_tensor": held}, VarType.LOD_TENSOR_ARRAY: {"tensor_array": held}}
    return VarDesc(name=name, type=VarType(type=container, **fields.get(container, {})))
