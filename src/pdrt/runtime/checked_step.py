"""Holds the results of a backend's own code to the types that the graph gives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pdrt.compiled import records
from pdrt.errors import InternalError
from pdrt.plugins import Backend, Session
from pdrt.runtime.steps import Frame, Step

Shape = tuple[int | None, ...]
"""None is a size that depends on the data."""


@dataclass(slots=True)
class _Plan:
    inner: Any
    shapes: Sequence[Shape]
    passed: list[tuple[Any, Any]] | None = None
    """The dtypes and shapes that last passed, in the array library's own terms. Any thread may replace them."""


class CheckedStep:
    def __init__(self, step: Step, results: Sequence[records.Result], backend: Backend) -> None:
        self._step, self._results, self._backend = step, results, backend

    def plan(self, sizes: Any) -> _Plan:
        return _Plan(self._step.plan(sizes[0]), sizes[1])

    def run(self, frame: Frame, session: Session, plan: _Plan) -> Sequence[Any]:
        arrays = self._step.run(frame, session, plan.inner)
        found = [(getattr(array, "dtype", None), getattr(array, "shape", None)) for array in arrays]
        if found != plan.passed:
            self._check(arrays, plan.shapes)
            plan.passed = found
        return arrays

    def _check(self, arrays: Sequence[Any], shapes: Sequence[Shape]) -> None:
        backend = self._backend
        if len(arrays) != len(self._results):
            raise self._fault(f"{len(arrays)} results, not {len(self._results)},", self._results)
        for array, result, shape in zip(arrays, self._results, shapes):
            if result.dtype is None or self._fits(array, result, shape):
                continue
            if not backend.on_host and array is not None:  # A device may hold it in another form.
                array = backend.to_host(array)
                if array.dtype == result.dtype and _has_shape(array, shape):
                    continue
            given = f"{array.dtype} {list(array.shape)}" if _is_array(array) else type(array).__name__
            wanted = [-1 if size is None else size for size in shape]
            raise self._fault(f"{given}, not {result.dtype} {wanted},", [result])

    def _fits(self, array: Any, result: records.Result, shape: Shape) -> bool:
        dtype = self._backend.dtype_of(array) if _is_array(array) else None
        return dtype is not None and dtype == result.dtype and _has_shape(array, shape)

    def _fault(self, given: str, results: Sequence[records.Result]) -> InternalError:
        makers = " and ".join(dict.fromkeys(f"the {each.op} of {each.origin}" for each in results))
        return InternalError(
            f"The backend {self._backend.name!r} gave {given} for {makers}. This is a fault in that backend, not in "
            "the model or its inputs. Report it to the backend's authors."
        )


def _is_array(array: Any) -> bool:
    return hasattr(array, "dtype") and hasattr(array, "shape")


def _has_shape(array: Any, shape: Shape) -> bool:
    return len(array.shape) == len(shape) and all(wanted in (None, size) for size, wanted in zip(array.shape, shape))
