"""Turns a segment into steps: for each, kernels to choose among and the plain kernel that they must agree with."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pdrt.compiler.operands import Operand
from pdrt.graph import Node
from pdrt.passes.core.precision import is_chosen
from pdrt.plugins import Options, Segment
from pdrt_backends.cupy import kernels
from pdrt_backends.cupy.kernels.candidates import Work
from pdrt_backends.cupy.layout import Layout, factor_count
from pdrt_backends.cupy.library import Library
from pdrt_backends.cupy.segment import GpuSegment
from pdrt_backends.cupy.steps import Step
from pdrt_backends.cupy.transfers import upload
from pdrt_backends.cupy.tuning import Tuner


class GpuCompiler:
    def __init__(self, cupy: Any, options: Options) -> None:
        self.precision = options.precision if options.precision in ("tf32", "float16") else "float32"
        self._cupy, self._low_precision_ops = cupy, options.low_precision_ops
        self._tuner = Tuner(cupy, Library(cupy, options.device_id))

    def accepts(self, node: Node) -> bool:
        return kernels.proposer_of(node) is not None

    def compile(self, segment: Segment) -> GpuSegment:
        layout = Layout(segment, self.precision_of, functools.partial(upload, self._cupy))
        converted: dict[Operand, Operand] = {}
        steps = [step for node in segment.nodes for step in self._steps(node, layout, converted)]
        inputs, outputs = ([layout[value] for value in values] for values in (segment.inputs, segment.outputs))
        return GpuSegment(self._cupy, self._tuner, steps, inputs, outputs)

    def build(self, segments: Sequence[GpuSegment]) -> None:
        """Compile every kernel that any shape could choose."""
        with self._tuner.lock:
            self._tuner.library.compile(kernel for segment in segments for kernel in segment.kernels())

    def precision_of(self, node: Node) -> str:
        is_lowered = node.op in kernels.PRODUCTS and is_chosen(node, self._low_precision_ops)
        return self.precision if is_lowered else "float32"

    def _steps(self, node: Node, layout: Layout, converted: dict[Operand, Operand]) -> Iterator[Step]:
        precision, origin = self.precision_of(node), str(node.origin) or node.op

        def step(op: str, outs: list[Operand], inputs: list[Any], attrs: dict[str, Any]) -> Step:
            propose = kernels.COPY if op == "pointwise" else kernels.proposer_of(node)
            assert propose is not None
            candidates = list(propose(Work(op, precision, layout.rounded, outs, inputs, attrs)))
            is_narrow = any(out.dtype == np.float16 or out.buffer in layout.rounded for out in outs)
            # A recurrence on random input can amplify its rounding errors.
            is_exact = precision == "float32" and not is_narrow and op not in kernels.RECURRENT
            return Step(op, origin, is_exact, outs, inputs, attrs, candidates)

        def copy(target: Operand, source: Operand) -> Step:
            return step("pointwise", [target], [source], {"expression": ()})

        if node.op in kernels.MOVES:
            yield from (copy(*pair) for pair in layout.copies(node))
            return
        inputs = layout.inputs(node)
        for position, factor in enumerate(inputs[: factor_count(node)]):
            if factor and not layout.is_stored_in(factor, precision):
                if factor not in converted:
                    converted[factor] = layout.new_operand(factor.shape, precision)
                    yield copy(converted[factor], factor)
                inputs[position] = converted[factor]
        yield step(node.op, [layout[value] for value in node.outputs], inputs, node.attrs)
