"""ProgramDesc (Paddle 1.x and 2.x) to a program graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from pdrt.errors import ModelFormatError
from pdrt.files import limits
from pdrt.files.limits import check_limit, check_objects
from pdrt.formats.dtypes import BFLOAT16, DTYPES
from pdrt.formats.legacy_attrs import BLOCK_TYPES, BOOKKEEPING, VARIABLE_TYPES, decode_attr
from pdrt.formats.ports import by_column, find_ports
from pdrt.formats.program import Declaration, Program
from pdrt.formats.releases import legacy_release
from pdrt.formats.schema import ProgramDesc, VarType
from pdrt.graph import Graph, Node, Value

_NEVER_STORED = (VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.READER, VarType.RAW, VarType.STEP_SCOPES)
_MESSAGE_TAGS = b"\x0a\x12\x1a\x22\x8a\x92\x9a\xa2\xaa"
"""The first byte of each repeated message field of the schema, in its short and its padded encoding."""


def parse_program_desc(data: bytes, label: str) -> Any:
    check_objects(label, data, _MESSAGE_TAGS)
    try:
        desc = ProgramDesc.FromString(data)
    except DecodeError:
        raise _damaged(label, "it does not parse as a ProgramDesc") from None
    if not desc.blocks:
        raise _damaged(label, "it has no blocks")
    check_limit(label, "the number of blocks", len(desc.blocks), limits.OPS)
    check_limit(label, "the number of ops", sum(len(block.ops) for block in desc.blocks), limits.OPS)
    check_limit(label, "the number of variables", sum(len(block.vars) for block in desc.blocks), limits.VALUES)
    return desc


def read_legacy(desc: Any, label: str) -> Program:
    """The program of `desc`. Its `weights` have no constants yet."""
    reader = _Reader(desc, label)
    graph = reader.block(0)
    feeds, fetches = find_ports(graph.nodes, label)
    graph.inputs = [node.outputs[0] for node in by_column(feeds, label)]
    graph.outputs = [node.operands[0] for node in fetches]
    input_names = [value.variable for value in graph.inputs]
    output_names = [value.variable for value in graph.outputs]
    release = legacy_release(desc)
    return Program(
        graph,
        "legacy",
        release,
        input_names,
        output_names,
        label,
        desc,
        reader.weights,
        declarations=reader.declarations,
        bfloat16_variables=frozenset(reader.bfloat16_variables),
    )


def is_stored(var: Any) -> bool:
    """Whether the parameter file has a record for this VarDesc."""
    return var.persistable and var.type.type not in _NEVER_STORED


def _damaged(label: str, problem: str) -> ModelFormatError:
    return ModelFormatError(f"{label} is damaged or cut short: {problem}. Download or copy it again.")


@dataclass(slots=True)
class _Variable:
    first: Value
    """Version 0, which also carries the declared type."""
    current: Value | None = None
    versions: int = 0


class _Reader:
    def __init__(self, desc: Any, label: str) -> None:
        self.desc, self.label = desc, label
        self.weights: dict[str, Value] = {}
        self.stored: dict[str, _Variable] = {}
        self.declarations: dict[str, Declaration] = {}
        self.bfloat16_variables: set[str] = set()
        self.declared = [self._declare(index, block) for index, block in enumerate(desc.blocks)]
        self.scopes: list[dict[str, _Variable]] = []
        self.entered: set[int] = set()
        self.overwritten: list[tuple[_Variable, Value | None]] = []
        self.uses = 0

    def block(self, index: int) -> Graph:
        if not 0 <= index < len(self.declared) or index in self.entered:
            raise _damaged(self.label, f"block {index} is missing, or is the body of itself or of two ops")
        check_limit(self.label, "the nesting of loops and branches", len(self.scopes), limits.NESTING)
        self.entered.add(index)
        self.scopes.append(self.declared[index])
        writes_before = len(self.overwritten)
        nodes = [self._node(op) for op in self.desc.blocks[index].ops]
        # Versions made in a region stay in it; the op that owns it makes the ones that are read afterwards.
        while len(self.overwritten) > writes_before:
            variable, previous = self.overwritten.pop()
            variable.current = previous
        self.scopes.pop()
        return Graph(nodes=nodes)

    def _text(self, text: str | bytes) -> str:
        if isinstance(text, bytes):  # How protobuf hands over a proto2 string that is not UTF-8.
            raise _damaged(self.label, f"the name {text[:80]!r} is not text")
        return text

    def _declare(self, index: int, block: Any) -> dict[str, _Variable]:
        scope: dict[str, _Variable] = {}
        for var in block.vars:
            name, stored = var.name, is_stored(var)
            if stored and name in self.stored:  # A weight is one variable, however many blocks declare it.
                scope[name] = self.stored[name]
            elif name not in scope:
                first = self._declared_value(self._unique(name, index, var), var.type)
                scope[name] = _Variable(first)
                if stored:
                    self._check_dense(name, var.type.type)
                    self.weights[name] = first
                    self.stored[name] = scope[name] = _Variable(first, first, versions=1)
        return scope

    def _check_dense(self, name: str, container: int) -> None:
        if container != VarType.LOD_TENSOR:
            raise ModelFormatError(
                f"{self.label}: weight {name!r} is stored as {VarType.Type.Name(container)}, and pdrt reads only dense "
                "tensors. Export the model without sparse tables or a built-in tokenizer."
            )

    def _unique(self, name: str, block_index: int, var: Any) -> str:
        """A sub-block may reuse a name for a variable of its own; the graph calls that one `name#block`."""
        unique = self._text(name)
        while unique in self.declarations:
            unique += f"#{block_index}"
        self.declarations[unique] = Declaration(name, block_index, var)
        return unique

    def _declared_value(self, name: str, declared: Any) -> Value:
        container = declared.type
        if container not in (VarType.LOD_TENSOR, VarType.LOD_TENSOR_ARRAY):
            return Value(name, kind="other", variable=name)
        is_tensor = container == VarType.LOD_TENSOR
        held = declared.lod_tensor if is_tensor else declared.tensor_array
        tensor = held.tensor
        shape = tuple(tensor.dims)
        check_limit(self.label, "the rank of a variable", len(shape), limits.RANK)
        code = tensor.data_type if tensor.HasField("data_type") else VarType.FP32
        if code not in DTYPES:
            return Value(name, shape=shape, kind="other" if is_tensor else "array", variable=name)
        if code == BFLOAT16.code:
            self.bfloat16_variables.add(name)
        kind: Any = "tensor" if is_tensor else "array"
        return Value(name, DTYPES[code], shape, kind, variable=name, lod_level=held.lod_level)

    def _variable(self, name: str) -> _Variable:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        # Pruning can drop the declaration of a variable that an op still lists.
        unique = self._unique(name, 0, None)
        variable = self.scopes[0][name] = _Variable(Value(unique, variable=unique))
        return variable

    def _read(self, name: str) -> Value:
        variable = self._variable(name)
        if variable.current is not None:
            return variable.current
        if variable.first.producer is not None:  # Written only inside a region that has ended.
            variable.first = _version(variable)
        variable.versions = max(variable.versions, 1)
        return variable.first

    def _write(self, name: str) -> Value:
        variable = self._variable(name)
        self.overwritten.append((variable, variable.current))
        variable.current = _version(variable)
        return variable.current

    def _arguments(self, slots: Any) -> Iterator[tuple[str, str]]:
        for slot in slots:
            parameter, names = self._text(slot.parameter), slot.arguments
            if names:
                self._count(len(names))
                for name in names:
                    yield parameter, name

    def _count(self, uses: int) -> None:
        self.uses += uses
        check_limit(self.label, "the number of operands and results", self.uses, limits.VALUES)

    def _node(self, op: Any) -> Node:
        node = Node(self._text(op.type), source=op)
        inputs = list(self._arguments(op.inputs))
        blocks = []
        for attr in op.attrs:
            name = attr.name
            if name in BOOKKEEPING:
                continue
            kind, value = attr.type, decode_attr(attr)
            if kind in BLOCK_TYPES:
                blocks += value if isinstance(value, list) else [value]
            elif kind in VARIABLE_TYPES:
                variables = value if isinstance(value, list) else [value]
                self._count(len(variables))
                inputs += [(self._text(name), variable) for variable in variables]
            else:
                node.attrs[self._text(name)] = value
        for slot, name in inputs:
            node.input_slots.append(slot)
            node.inputs.append(self._read(name))
        node.regions = [self.block(index) for index in blocks]
        for slot, name in self._arguments(op.outputs):
            value = self._write(name)
            value.producer = node
            node.output_slots.append(slot)
            node.outputs.append(value)
        return node


def _version(variable: _Variable) -> Value:
    """The next version of `variable`."""
    first, number = variable.first, variable.versions
    variable.versions += 1
    if number == 0:
        return first
    name = first.variable
    return Value(f"{name}@{number}", first.dtype, first.shape, first.kind, variable=name, lod_level=first.lod_level)
