"""Compiles a segment into one table of steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdrt.compiler.buffers import coincide
from pdrt.errors import UnsupportedError
from pdrt.graph import Node
from pdrt.plugins import Segment
from pdrt_backends.numpy.jit import chains, kernels, library  # noqa: F401 (importing the kernels registers them)
from pdrt_backends.numpy.jit.launch import MAX_POINTERS, Launch
from pdrt_backends.numpy.jit.limits import within_limits
from pdrt_backends.numpy.jit.selection import KERNELS, Selection
from pdrt_backends.numpy.jit.table import Table
from pdrt_backends.numpy.native.layout import MAX_ARRAYS
from pdrt_backends.numpy.native.segment import SegmentImage
from pdrt_backends.numpy.native.target import Target


class Draft:
    """A segment whose kernels are chosen, but not yet machine code."""

    def __init__(self, segment: Segment, target: Target) -> None:
        selection = Selection(segment, target)
        launches = chains.needed([each for node in segment.nodes for each in _launches(selection, node)])
        arrays = [selection.views[value].buffer for value in (*segment.inputs, *segment.outputs)]
        arrays.append(selection.reports)
        self._reporters = tuple(selection.reporters)
        self._segment, self.table = segment, Table(chains.chain(launches, target), arrays, selection.constants, target)
        self.sizes = [symbol.size for symbol in self.table.symbols], [value.shape for value in segment.outputs]

    def image(self, object_codes: Sequence[np.ndarray]) -> SegmentImage:
        position = {node: index for index, node in enumerate(self._segment.nodes)}
        return self.table.image(object_codes)._replace(
            output_dtypes=tuple(value.dtype for value in self._segment.outputs),
            reporters=self._reporters,
            nodes=len(position),
            launches=tuple((position[launch.node], launch.name) for launch in self.table.launches if launch.node),
        )


def _launches(selection: Selection, node: Node) -> list[Launch]:
    select = KERNELS.find(node)
    assert select is not None
    launches = [] if coincide(node, selection.views) else list(select(selection, node))
    selection.share_constants()
    for launch in launches:
        assert len(launch.accesses) <= MAX_POINTERS, f"{launch.name} has more pointers than the executor holds"
        launch.node = node
    return launches


class NativeCompiler:
    def __init__(self, target: Target) -> None:
        self.target = target

    def accepts(self, node: Node) -> bool:
        return within_limits(node) and KERNELS.find(node) is not None

    def compile(self, segment: Segment) -> Draft:
        if len(segment.inputs) + len(segment.outputs) + 1 >= MAX_ARRAYS:
            raise UnsupportedError(
                f"The model passes {MAX_ARRAYS:,} or more tensors in and out of one run of compiled kernels. "
                "Load it with compiled=False, or call Config.disable_compiled_kernels()."
            )
        return Draft(segment, self.target)


def images(drafts: Sequence[Draft], target: Target, threads: int) -> list[SegmentImage]:
    """All the kernels are compiled together, so that the work can be shared out."""
    functions = [function for draft in drafts for function in draft.table.functions]
    codes = iter(library.object_codes(functions, target, threads))
    return [draft.image([next(codes) for _ in draft.table.functions]) for draft in drafts]
