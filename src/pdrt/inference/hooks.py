"""Hooks and shape ranges: what needs the tensors between a model's ops.

Fusion leaves those tensors nowhere, so a watched predictor runs a twin of the model that gives them all as outputs.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pdrt.errors import ConfigError
from pdrt.graph import Node, Value
from pdrt.inference.eager import EagerTensor
from pdrt.runtime import Engine
from pdrt.runtime.inputs import LoD
from pdrt.runtime.state import State

Hook = Callable[[str, str, EagerTensor], object]
"""Called with an op's type, a tensor's name, and the tensor."""


class ShapeRanges:
    """Keeps a file, in the text form of Paddle's ShapeRangeInfos, up to date."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = Path(path).absolute(), threading.Lock()
        self._sizes: defaultdict[str, defaultdict[int, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        """How often each axis of each tensor has had each size."""

    def add(self, tensors: dict[Value, np.ndarray]) -> None:
        with self._lock:
            for value, array in tensors.items():
                for axis, size in enumerate(array.shape):
                    self._sizes[value.variable][axis][size] += 1
            try:
                self._path.write_text("".join(map(self._entry, self._sizes)), encoding="ascii")
            except OSError as error:
                raise ConfigError(f"The shape ranges cannot be written to {self._path}: {error.strerror}.") from error

    def _entry(self, name: str) -> str:
        from google.protobuf.text_encoding import CEscape

        axes = self._sizes[name].values()
        shapes = {"min": map(min, axes), "max": map(max, axes), "opt": (each.most_common(1)[0][0] for each in axes)}
        sizes = "".join(f"  {kind}_shape: {size}\n" for kind, shape in shapes.items() for size in shape)
        return f'shape_range_info {{\n  name: "{CEscape(name.encode(), False)}"\n{sizes}}}\n'


class Watcher:
    """Runs in an Engine's place. It sees the ops outside loops and branches, and the tensors that something reads."""

    def __init__(self, engine: Engine, shape_ranges: ShapeRanges | None) -> None:
        from pdrt.lowering.context import BOUNDARY_OPS
        from pdrt.passes.program.taps import with_taps

        self.input_hooks: list[Hook] = []
        self.output_hooks: list[Hook] = []
        self._program, self._shape_ranges = engine.program(), shape_ranges
        self._nodes = [node for node in self._program.graph.nodes if node.op not in BOUNDARY_OPS]
        twin, self._tapped = with_taps(self._program)
        self.names = {value.variable for value in self._tapped}
        self.latest: dict[str, np.ndarray] | None = None
        """The tensors of the latest run by name, once a handle wants them."""
        self._engine = Engine(twin, replace(engine.settings, debug_dir=None))

    def run(self, arrays: Sequence[Any], lods: Sequence[LoD], state: State) -> tuple[list[Any], list[LoD]]:
        if self.latest is not None:
            self.latest = {}
        before = {self._program.weights[name]: array for name, array in state.arrays.items()}
        results, result_lods = self._engine.run(arrays, lods, state=state)
        count = len(self._program.output_names)
        tensors = before | dict(zip(self._tapped, results[count:]))
        if self.latest is not None:
            self.latest = {value.variable: array for value, array in tensors.items()}
        if self._shape_ranges is not None:
            self._shape_ranges.add(tensors)
        for node in self._nodes:
            _call(self.input_hooks, node, node.operands, tensors)
            _call(self.output_hooks, node, node.outputs, tensors)
        return results[:count], result_lods[:count]


def _call(hooks: list[Hook], node: Node, values: list[Value], tensors: dict[Value, np.ndarray]) -> None:
    for hook in hooks:
        for value in values:
            if (array := tensors.get(value, value.constant)) is not None:
                shown = array.view()
                shown.flags.writeable = False
                hook(node.op, value.variable, EagerTensor(shown))
