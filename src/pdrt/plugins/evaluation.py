"""A ready result for `Compiler.compile`, for array libraries that compile Python functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pdrt.graph.dims import is_static
from pdrt.plugins.backend import Backend, Segment, Session

if TYPE_CHECKING:
    from pdrt.graph import Value
    from pdrt.ops.registry import Array

Function = Callable[..., Sequence[Any]]


class EvaluatedSegment:
    """A segment as one function of arrays for each shape, which calls the backend's kernels in order.

    `transform`, such as `jax.jit`, is applied to each function. Weights are arguments, so that it copies none.
    """

    def __init__(
        self, segment: Segment, backend: Backend, transform: Callable[[Function], Function] | None = None
    ) -> None:
        nodes = segment.nodes
        self._segment, self._transform = segment, transform
        self._kernels = [backend.kernel(node, backend.default_kernel(node.op)) for node in nodes]
        constants = {value: value.constant for node in nodes for value in node.operands if value.constant is not None}
        self._weights = {value: backend.to_device(array) for value, array in constants.items()}
        self._varying = [[name for name, attr in node.attrs.items() if not is_static(attr)] for node in nodes]
        self.sizes = tuple(tuple(node.attrs[name] for name in names) for node, names in zip(nodes, self._varying))

    def plan(self, sizes: Any) -> Function:
        from pdrt.ops import OPS

        nodes = zip(self._segment.nodes, self._varying, sizes)
        attrs = [
            OPS[node.op].without_defaults(node.attrs) | dict(zip(names, numbers)) for node, names, numbers in nodes
        ]
        function = functools.partial(self._evaluate, attrs)
        return self._transform(function) if self._transform else function

    def run(self, session: Session, plan: Function, inputs: Sequence[Array]) -> Sequence[Array]:
        return plan(*inputs, *self._weights.values())

    def _evaluate(self, attrs: list[dict[str, Any]], *arrays: Array) -> list[Array]:
        known: dict[Value | None, Array] = dict(zip([None, *self._segment.inputs, *self._weights], [None, *arrays]))
        for node, kernel, own_attrs in zip(self._segment.nodes, self._kernels, attrs):
            result = kernel(*[known[value] for value in node.inputs], **own_attrs)
            known.update(zip(node.outputs, result if isinstance(result, list) else [result]))
        return [known[value] for value in self._segment.outputs]
