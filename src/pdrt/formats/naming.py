"""Names for what passes added to a program, which the files need and the graph does not."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from pdrt.formats.program import Program
from pdrt.graph import Value
from pdrt.graph.dims import known


class Record(NamedTuple):
    """One weight, as the parameter file will hold it."""

    array: np.ndarray
    as_bfloat16: bool = False


class Names:
    """The variable under which each value of `program` is written. No two constants share one."""

    def __init__(self, program: Program) -> None:
        graph = program.graph
        values = [*graph.inputs, *(v for node in graph.walk() for v in node.operands + node.outputs), *graph.outputs]
        self.values = list(dict.fromkeys(values))
        if program.weights and all(value.constant is None for value in self.values):
            # Callers of the original name a parameter file, and Paddle refuses one that is missing or empty.
            self.values.append(min(program.weights.values(), key=lambda weight: known(math.prod(weight.shape))))
        self._taken = {value.variable for value in self.values} | {*program.declarations, *program.weights}
        self._given: dict[Value, str] = {}
        from_file = set(program.weights.values())
        claimed = set(program.input_names)
        for value in sorted(self.values, key=lambda value: value not in from_file):
            is_constant = value.constant is not None
            if not value.variable or (is_constant and value.variable in claimed):
                self._given[value] = self.fresh(value.variable or value.name or ("weight" if is_constant else "tmp"))
            elif is_constant:
                claimed.add(value.variable)

    def __getitem__(self, value: Value) -> str:
        return self._given.get(value, value.variable)

    def fresh(self, stem: str) -> str:
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(len(self._taken))))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name


def plain(value: Any) -> Any:
    """An attribute in built-in types, whatever sequence or NumPy number a pass left there."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
