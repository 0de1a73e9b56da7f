"""The kinds of step that a stage runs. Each reads and writes slots of the run's frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pdrt.errors import Error, InputError, unexpected
from pdrt.graph import Node
from pdrt.graph.dims import is_static
from pdrt.plugins import CompiledSegment, Session
from pdrt.runtime.inputs import is_possible

if TYPE_CHECKING:
    from pdrt.runtime.executable import Block, Targets

Frame = list[Any]


class Step:
    """`sizes` is evaluated and given to `plan` once for each shape; `run` gets that plan."""

    sizes: Any = ()

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[int], targets: Targets) -> None:
        self.inputs, self.targets = inputs, targets
        self.origin = nodes[0].origin or nodes[0].op
        self.released: list[int] = []
        """Slots that nothing later reads."""

    def plan(self, sizes: Any) -> Any:
        return None

    def run(self, frame: Frame, session: Session, plan: Any) -> Sequence[Any]:
        raise NotImplementedError


class KernelStep(Step):
    """One node, run by a Python function."""

    def __init__(
        self, node: Node, inputs: Sequence[int], targets: Targets, kernel: Callable[..., Any], xp: Any
    ) -> None:
        super().__init__([node], inputs, targets)
        self.op, self._kernel, self._asarray = node.op, kernel, xp.asarray
        self._attrs = node.attrs
        self._varying = [name for name, attr in node.attrs.items() if not is_static(attr)]
        self.sizes = tuple(node.attrs[name] for name in self._varying)
        self._gives_tensor = len(node.outputs) == 1 and node.outputs[0].kind == "tensor"

    def plan(self, sizes: Any) -> dict[str, Any]:
        return self._attrs | dict(zip(self._varying, sizes))

    def run(self, frame: Frame, session: Session, plan: dict[str, Any]) -> Sequence[Any]:
        try:
            result = self._kernel(*[frame[slot] for slot in self.inputs], **plan)
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from error
        except Error:
            raise
        except Exception as error:
            raise unexpected(f"The {self.op} kernel of {self.origin}", error) from error
        if isinstance(result, list):
            return result
        return (self._asarray(result) if self._gives_tensor else result,)  # NumPy gives scalars for rank 0


class SegmentStep(Step):
    """Several nodes, run by the backend in one call."""

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[int], targets: Targets, code: CompiledSegment) -> None:
        super().__init__(nodes, inputs, targets)
        self._makers = {value.shape: node.origin for node in reversed(nodes) for value in node.outputs}
        self.code, self.sizes = code, (code.sizes, tuple(self._makers))

    def plan(self, sizes: Any) -> Any:
        for shape, origin in zip(sizes[1], self._makers.values()):
            if not is_possible(shape):
                raise InputError(f"{origin}: its result would have the impossible shape {list(shape)}")
        return self.code.plan(sizes[0])

    def run(self, frame: Frame, session: Session, plan: Any) -> Sequence[Any]:
        return self.code.run(session, plan, [frame[slot] for slot in self.inputs])


class ControlStep(Step):
    def __init__(self, node: Node, inputs: Sequence[int], targets: Targets, blocks: Sequence[Block]) -> None:
        super().__init__([node], inputs, targets)
        self.blocks = blocks


class IfStep(ControlStep):
    """Input: the condition. Regions: then and else, which take no inputs and give the node's outputs."""

    def run(self, frame: Frame, session: Session, plan: None) -> Sequence[Any]:
        return self.blocks[0 if frame[self.inputs[0]].item() else 1].run(frame, session, ())


class WhileStep(ControlStep):
    """Inputs: the condition, then the carried values. The region takes the latter and gives both anew."""

    def run(self, frame: Frame, session: Session, plan: None) -> Sequence[Any]:
        condition, *carried = (frame[slot] for slot in self.inputs)
        while condition.item():
            condition, *carried = self.blocks[0].run(frame, session, carried)
        return carried
