"""The kinds of step that a stage runs. Each reads slots of the run's frame, and gives its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from pdrt.compiled import records
from pdrt.errors import Error, InputError, unexpected
from pdrt.plugins import RunnableSegment, Session
from pdrt.runtime.inputs import is_possible

if TYPE_CHECKING:
    from pdrt.runtime.linker import Block

Frame = list[Any]


class Step(Protocol):
    def plan(self, sizes: Any) -> Any:
        """Called once for each shape; `run` gets the result."""

    def run(self, frame: Frame, session: Session, plan: Any) -> Sequence[Any]: ...


class KernelStep:
    """One node, run by a Python function."""

    def __init__(self, step: records.Step, work: records.Kernel, kernel: Callable[..., Any], xp: Any) -> None:
        self._inputs, self._origin, self._work, self._kernel = step.inputs, step.origin, work, kernel
        self._asarray = xp.asarray

    def plan(self, sizes: Any) -> dict[str, Any]:
        return self._work.attrs | dict(zip(self._work.varying, sizes))

    def run(self, frame: Frame, session: Session, plan: dict[str, Any]) -> Sequence[Any]:
        try:
            result = self._kernel(*[frame[slot] for slot in self._inputs], **plan)
        except InputError as error:
            raise InputError(f"{self._origin}: {error}") from error
        except Error:
            raise
        except Exception as error:
            raise unexpected(f"The {self._work.op} kernel of {self._origin}", error) from error
        if isinstance(result, list):
            return result
        return (self._asarray(result) if self._work.gives_tensor else result,)  # NumPy gives scalars for rank 0


class SegmentStep:
    """Several nodes, run by the backend in one call."""

    def __init__(self, step: records.Step, work: records.Segment, code: RunnableSegment) -> None:
        self._inputs, self._makers, self._code = step.inputs, work.makers, code

    def plan(self, sizes: Any) -> Any:
        for shape, origin in zip(sizes[1], self._makers):
            if not is_possible(shape):
                raise InputError(f"{origin}: its result would have the impossible shape {list(shape)}")
        return self._code.plan(sizes[0])

    def run(self, frame: Frame, session: Session, plan: Any) -> Sequence[Any]:
        return self._code.run(session, plan, [frame[slot] for slot in self._inputs])


class ControlStep:
    def __init__(self, step: records.Step, blocks: Sequence[Block]) -> None:
        self._inputs, self._blocks = step.inputs, blocks

    def plan(self, sizes: Any) -> None:
        """Its blocks plan for themselves."""


class IfStep(ControlStep):
    """Input: the condition. Regions: then and else, which take no inputs and give the node's outputs."""

    def run(self, frame: Frame, session: Session, plan: None) -> Sequence[Any]:
        return self._blocks[0 if frame[self._inputs[0]].item() else 1].run(frame, session, ())


class WhileStep(ControlStep):
    """Inputs: the condition, then the carried values. The region takes the latter and gives both anew."""

    def run(self, frame: Frame, session: Session, plan: None) -> Sequence[Any]:
        condition, *carried = (frame[slot] for slot in self._inputs)
        while condition.item():
            condition, *carried = self._blocks[0].run(frame, session, carried)
        return carried
