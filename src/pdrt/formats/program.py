"""A Paddle model in memory."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pdrt.compiled.records import Port, Signature
from pdrt.graph import Graph, Node, Value
from pdrt.graph.copying import Copier
from pdrt.graph.dims import all_known
from pdrt.paddle_ops import QUANTIZATION

Dialect = Literal["legacy", "pir"]


class Declaration(NamedTuple):
    """Where and how a ProgramDesc declares a variable."""

    name: str
    block: int
    desc: Any
    """The VarDesc, or None for a variable that ops name but no block declares."""


@dataclass(eq=False)
class Program:
    """The program graph of one model, its weights attached as constants.

    `graph.inputs` and `graph.outputs` line up with `input_names` and `output_names`, in Paddle's order.
    """

    graph: Graph
    dialect: Dialect
    release: tuple[int, int, int]
    """The Paddle release that wrote the program, which defines what its ops mean."""
    input_names: list[str]
    output_names: list[str]
    label: str
    """How messages name the model: its program file, or "<memory>"."""
    source: Any = None
    """The parsed file (a ProgramDesc, or the PIR document), for what writing back must keep."""
    weights: dict[str, Value] = field(default_factory=dict)
    """Every weight that the model's files store, used or not, by its name there."""
    files: list[Path] = field(default_factory=list)
    """The files that were read, which saving must never overwrite."""
    data: bytes = b""
    """The program file as it was read."""
    digest: str = ""
    """Of the bytes that were read, for a model that came from files."""
    declarations: dict[str, Declaration] = field(default_factory=dict)
    """ProgramDesc only: the file's declaration of each `Value.variable`."""
    bfloat16_variables: frozenset[str] = frozenset()
    """The tensors that the file declares as bfloat16. Their values have the dtype float32."""

    @property
    def signature(self) -> Signature:
        def ports(names: list[str], values: list[Value]) -> tuple[Port, ...]:
            return tuple(
                Port(name, value.dtype, all_known(value.shape), value.lod_level) for name, value in zip(names, values)
            )

        inputs, outputs = ports(self.input_names, self.graph.inputs), ports(self.output_names, self.graph.outputs)
        return Signature(inputs, outputs, self.dialect)

    @property
    def is_quantized(self) -> bool:
        return any(node.paddle_op.removesuffix("_") in QUANTIZATION for node in self.graph.walk())

    def copy(self) -> "Program":
        """A program whose graph can be changed without changing this one's. The weights' arrays are shared."""
        copier = Copier()
        weights = {name: copier.value(value) for name, value in self.weights.items()}
        return replace(self, graph=copier.graph(self.graph), weights=weights)


def is_in_place(node: Node) -> bool:
    """Whether this is a PIR op that changes one of its operands."""
    return node.op.startswith("pd_op.") and (node.op.endswith("_") or node.op == "pd_op.array_pop")
