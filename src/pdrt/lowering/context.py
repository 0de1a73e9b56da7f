"""Walks a program graph, keeping track of what each of its variables holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pdrt.errors import Error, InputError, UnsupportedError, unexpected
from pdrt.formats import Program
from pdrt.formats.program import is_in_place
from pdrt.graph import Graph, Node, Origin, Value
from pdrt.lowering.bfloat16 import stored
from pdrt.lowering.control.flow import Flow, Variables
from pdrt.lowering.lod.bindings import Binding, LoD, passed_on
from pdrt.lowering.onednn import with_fused_steps
from pdrt.lowering.op import InvalidOpError, Op
from pdrt.lowering.registry import Lowering, find
from pdrt.ops.builder import Builder

BOUNDARY_OPS = frozenset({"feed", "fetch", "pd_op.data", "pd_op.feed", "pd_op.fetch", "cf.yield"})

_UNDEFINED = 1.77113e27
"""What `to_static` puts in a variable that Python has not defined yet."""
MAX_LOWERINGS_OF_EACH_OP = 256
"""On average. Finding the types that a loop carries lowers its body a few times, and so does each loop around it."""


class Context:
    def __init__(self, program: Program, builder: Builder, custom: Mapping[str, Lowering]) -> None:
        self.program, self.builder, self._custom = program, builder, custom
        self.variables: dict[str, Binding] = {}
        self.written: dict[Value, Any] = {}
        """What each value of the program became."""
        self.placeholders: set[Value] = set()
        """Constants that stand for undefined variables, and so need not have the type that the variable gets."""
        self.findings: dict[Any, Any] = {}
        """What each loop has learnt of its body."""
        self.paddings: dict[Any, list[Value]] = {}
        """How each LoD is padded in each region. Layers that share this provably have the same number of steps."""
        self.flow = Flow(program.graph, self._overwritten)
        self.member_lods: dict[Value, LoD] = {}
        """The LoD of tensors that were made as members of a PIR vector."""
        nodes = list(program.graph.walk())
        read = [*(value for node in nodes for value in node.operands), *program.graph.outputs]
        self.read_variables = {value.variable for value in read}
        self._assigned = {value.variable for node in nodes if node.op == "assign" for value in node.outputs}
        self._weights = {
            value.variable: Binding(builder.constant(value.constant, name=value.variable))
            for value in dict.fromkeys(read)
            if value.constant is not None
        }
        self._lowerings_left = MAX_LOWERINGS_OF_EACH_OP * len(nodes)
        self._refusal: UnsupportedError | None = None
        """It names its op already, so the branches and loops around that op pass it on as it is."""

    def lowering_of(self, node: Node) -> Lowering | None:
        return self._custom.get(node.op) or find(self.program.dialect, node.op)

    def _overwritten(self, node: Node) -> Value | None:
        lowering = self.program.dialect == "pir" and is_in_place(node) and node.outputs and self.lowering_of(node)
        if not lowering or lowering.overwrites is None or lowering.overwrites >= len(node.inputs):
            return None
        return node.inputs[lowering.overwrites]

    def held(self, variable: Value | str) -> Binding | None:
        name = variable if isinstance(variable, str) else self.flow.variable(variable)
        return self.variables.get(name) or self._weights.get(name)

    def read(self, declared: Value) -> Binding:
        if binding := self.held(declared):
            return binding
        if declared.kind == "array":  # A ProgramDesc has no op that creates one.
            return Binding(self.builder.array_of())
        raise InputError(f"it reads {declared.variable!r}, which has no value there")

    def write(self, declared: Value, binding: Binding) -> None:
        value = binding.value
        if isinstance(value, Value):
            value.name = value.name or declared.name
            if value.constant is not None and self._stands_for_undefined(declared, value.constant):
                self.placeholders.add(value)
        self.variables[self.flow.variable(declared)] = binding
        self.written[declared] = value

    def _stands_for_undefined(self, declared: Value, constant: Any) -> bool:
        if constant.size != 1:
            return False
        if constant.dtype.kind == "f" and math.isclose(constant.item(), _UNDEFINED, rel_tol=1e-6):
            return True
        # Or it makes a scalar, and declares it with the type that the variable gets later. In a ProgramDesc so does a
        # real scalar that a loop widens, but a loop updates its real variables by `assign`.
        maker = declared.producer and declared.producer.op
        is_filler = maker == "pd_op.full" or (maker == "fill_constant" and declared.variable not in self._assigned)
        return is_filler and not constant.ndim and (declared.rank, declared.dtype) != (0, constant.dtype)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Undo what is written to variables inside."""
        outer, self.variables = self.variables, dict(self.variables)
        try:
            yield
        finally:
            self.variables = outer

    def lower_nodes(self, graph: Graph, afterwards: Iterable[str] = ()) -> None:
        """`afterwards` are the variables that are read later, besides the graph's outputs."""
        needed = self.flow.needed(graph, {*afterwards, *self.flow.variables(graph.outputs)})
        for node in self.flow.steps(graph):
            if node.op == "assign" and node.operands and not self.held(node.operands[0]):
                self._pass_on_nothing(node)
            elif node.op not in BOUNDARY_OPS:
                self._lower_node(node, needed.get(node, frozenset()))

    def _pass_on_nothing(self, node: Node) -> None:
        """Branches copy variables that may never have been set, and Paddle lets them."""
        for value in node.outputs:
            self.variables.pop(value.variable, None)

    def resume(self, node: Node) -> Origin:
        """What the builder emits next comes from `node`."""
        self.builder.begin(origin := Origin.of(node))
        return origin

    def _lower_node(self, node: Node, needed: Variables) -> None:
        origin = self.resume(node)
        self._lowerings_left -= 1
        lowering = self.lowering_of(node)
        assert lowering is not None
        try:
            if self._lowerings_left < 0:
                raise UnsupportedError("too many nested loops change the ranks of their variables")
            op = Op(self, node, lowering, needed)
            results = lowering.function(self.builder, op)
            if results is not None:
                by_slot = results if isinstance(results, dict) else {"Out": results}
                self._bind_results(op, with_fused_steps(self.builder, op, by_slot))
        except UnsupportedError as error:
            if error is self._refusal:
                raise
            self._refusal = UnsupportedError(f"{self.program.label}: {origin}: {error}")
            raise self._refusal from error
        except InputError as error:
            raise InvalidOpError(
                self.program.label,
                f"{origin} is not valid: {error}. Export the model again, and check that the "
                "program and its weights come from the same export.",
            ) from error
        except Error:
            raise
        except Exception as error:
            raise unexpected(f"Lowering {origin} of {self.program.label}", error) from error

    def _bind_results(self, op: Op, results: dict[str, Any]) -> None:
        bindings: list[tuple[Value, Binding]] = []
        for slot, declared in op.declared_outputs.items():
            result = op.behind_axes(results.get(slot))
            if result is None:
                continue
            values: Sequence[Any] = result if isinstance(result, list) and declared[0].kind != "tuple" else [result]
            if len(values) != len(declared):
                raise InputError(f"it has {len(declared)} {slot} outputs, but makes {len(values)}")
            bindings += [
                (each, Binding(stored(self.builder, op, each, value), self._lod(op, slot, index, value)))
                for index, (each, value) in enumerate(zip(declared, values))
            ]
        for each, binding in bindings:
            self.write(each, binding)

    def _lod(self, op: Op, slot: str, index: int, value: Any) -> LoD:
        if slot in op.output_lods:
            lod = op.output_lods[slot]
            if not isinstance(lod, list):
                return lod
            if not isinstance(value, list):
                return lod[index]
            self.member_lods.update(zip(value, lod))
        return passed_on(self.builder, op, value)
