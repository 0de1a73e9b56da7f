"""Turns a segment into steps: for each, kernels to choose among and the plain kernel that they must agree with."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pdrt.compiler.buffers import Buffer
from pdrt.compiler.operands import Operand, row_strides
from pdrt.graph import Node
from pdrt.graph.dims import Shape, typical
from pdrt.ops import OPS
from pdrt.ops.layout import replaced
from pdrt.passes.core.precision import is_chosen
from pdrt.plugins import Options, Segment
from pdrt_backends.cupy import kernels
from pdrt_backends.cupy.kernels.code import Code
from pdrt_backends.cupy.kernels.products import TIERS
from pdrt_backends.cupy.layout import Layout
from pdrt_backends.cupy.library import Library
from pdrt_backends.cupy.segment import GpuSegment
from pdrt_backends.cupy.steps import Step, Variant
from pdrt_backends.cupy.transfers import upload

_LONGEST_REDUCTION = 1024


def _is_long_reduction(node: Node) -> bool:
    """A global pool of a large map has too few results to fill the GPU, so it goes by rows first."""
    if node.op != "reduce" or len(node.attrs["axes"]) < 2:
        return False
    return typical(math.prod(node.operands[0].shape[axis] for axis in node.attrs["axes"])) > _LONGEST_REDUCTION


def _scratch(shape: Shape) -> Operand:
    dtype = np.dtype(np.float32)
    return Operand(Buffer(math.prod(shape) * dtype.itemsize), dtype, 0, shape, row_strides(shape, shape[-1]))


class GpuCompiler:
    def __init__(self, cupy: Any, options: Options) -> None:
        self.precision = options.precision if options.precision in ("tf32", "float16") else "float32"
        self._cupy, self._low_precision_ops = cupy, options.low_precision_ops
        self._library = Library(cupy, options.device_id)

    def accepts(self, node: Node) -> bool:
        return kernels.writer_of(node) is not None

    def compile(self, segment: Segment) -> GpuSegment:
        layout = Layout(segment, self.precision_of, functools.partial(upload, self._cupy))
        steps = [step for node in segment.nodes for step in self._steps(node, layout)]
        inputs, outputs = ([layout[value] for value in values] for values in (segment.inputs, segment.outputs))
        return GpuSegment(self._cupy, self._library, steps, inputs, outputs)

    def precision_of(self, node: Node) -> str:
        is_lowered = node.op in kernels.PRODUCTS and is_chosen(node, self._low_precision_ops)
        return self.precision if is_lowered else "float32"

    def _steps(self, node: Node, layout: Layout) -> Iterator[Step]:
        if node.op in kernels.MOVES:
            for target, source in layout.copies(node):
                yield self._step(node, "pointwise", target, [source], {"expression": ()})
            return
        out, inputs, attrs = layout[node.outputs[0]], layout.inputs(node), node.attrs
        if _is_long_reduction(node):
            *others, last = sorted(attrs["axes"])
            partial = _scratch(replaced(node.operands[0].shape, last, 1))
            yield self._step(node, node.op, partial, inputs, attrs | {"axes": (last,)})
            inputs, attrs = [partial], attrs | {"axes": tuple(others)}
        yield self._step(node, node.op, out, inputs, attrs)

    def _step(self, node: Node, op: str, out: Operand, inputs: list[Operand | None], attrs: dict[str, Any]) -> Step:
        precision, write, variants = self.precision_of(node), kernels.writer_of(node), {}
        assert write is not None
        for tier in range(TIERS if op in ("conv", "matmul") else 1):
            code = Code(precision, tier)
            write(code, out, *inputs, **attrs)
            kernel = code.finish(f"pdrt_{node.op}")
            variants[kernel] = Variant(kernel, code.programs, tuple(code.arguments))
        return Step(OPS[op], str(node.origin) or node.op, precision, out, inputs, attrs, list(variants.values()))
