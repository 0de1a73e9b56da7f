"""Builds a `while` node from an action that changes a program's variables, whose types may change with them.

The body is lowered for the types at the entry, and again with whatever it changed made more general, until nothing
changes. So each size that provably stays the same is kept, and sizes that change in step share a symbol.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pdrt.errors import InputError, ModelFormatError, UnsupportedError
from pdrt.graph import Graph, Node, Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering.control.branches import Action, blank, branch, extending, is_vacant, shared_levels
from pdrt.lowering.lod.bindings import Binding, with_levels
from pdrt.lowering.op import Op
from pdrt.ops.arrays import EMPTY, common_type, outline
from pdrt.ops.builder import Builder
from pdrt.ops.registry import Type, equal

MAX_PEELED_TRIPS = 4

Held = dict[str, Binding]


@dataclass
class Findings:
    """What lowering a body has shown. A nested loop starts from these each time, which keeps the work polynomial."""

    outlines: dict[str, Type] = field(default_factory=dict)
    """For arrays, and for variables that are vacant at the entry."""
    levels: dict[str, int] = field(default_factory=dict)
    groups: dict[tuple[str, int, int], int] = field(default_factory=dict)
    """The sizes that vary, by (variable, part, axis). Those of one group that start equal stay equal."""
    must_peel: bool = False
    """A trip changes a rank or a dtype, so it runs ahead of the loop."""


class Loop:
    """Repeats `trip` while the variable `condition` holds. It carries `carried`, of which `needed` outlive it."""

    def __init__(self, op: Op, condition: str, trip: Action, carried: Iterable[str], needed: Iterable[str]) -> None:
        self._op, self._context, self._b = op, op.context, op.context.builder
        self._condition, self._trip, self._carried, self._needed = condition, trip, sorted(carried), needed

    def lower(self, peeled: int = 0) -> None:
        flag = self._flag()
        if flag.constant is not None and not flag.constant:
            return
        findings = self._context.findings.setdefault((self._op.node, peeled), Findings())
        while not findings.must_peel:
            if self._attempt(flag, findings):
                return
        if peeled == MAX_PEELED_TRIPS:
            raise UnsupportedError("a variable keeps changing its rank or dtype from trip to trip")
        branch(self._op, flag, [lambda: self._peel(peeled), lambda: None], self._needed)

    def _peel(self, peeled: int) -> None:
        with self._context.scope():
            self._trip()
            lasting = {name: self._context.held(name) for name in (self._condition, *self._carried)}
        self._context.variables |= {name: held for name, held in lasting.items() if held}
        self.lower(peeled + 1)

    def _flag(self) -> Value:
        held = self._context.held(self._condition)
        if held is None:
            raise InputError("its condition has no value")
        return self._b.scalar(held.value, np.bool_)

    def _attempt(self, flag: Value, findings: Findings) -> bool:
        """Emit the loop if the body keeps the types that `findings` give it; otherwise add to them."""
        b, context = self._b, self._context
        context.resume(self._op.node)
        entry = {name: held for name in self._carried if (held := self._entry(name, findings))}
        inputs = _fresh(b, entry, findings)
        with context.scope(), b.region(_parts(inputs)) as body:
            context.variables |= inputs
            try:
                self._trip()
            except ModelFormatError:  # The first trip reports it, if there is one.
                findings.must_peel = True
                return False
            context.resume(self._op.node)
            body.outputs.append(self._flag())
            results = {name: _settled(b, held) for name in self._carried if (held := self._set(name))}
        if _retyped(findings, inputs, results) or _resized(findings, inputs, self._levelled(body, inputs, results)):
            return False
        body.outputs += _parts({name: results[name] for name in inputs})
        outputs = _fresh(b, entry, findings)
        b.append(Node("while", [flag, *_parts(entry)], _parts(outputs), regions=[body]))
        context.variables |= outputs
        return True

    def _set(self, name: str) -> Binding | None:
        held = self._context.held(name)
        return None if is_vacant(self._op, held) else held

    def _entry(self, name: str, findings: Findings) -> Binding | None:
        held = self._set(name)
        if held:
            levels = shared_levels(held.value.kind, len(held.lod), findings.levels.get(name, len(held.lod)))
            return with_levels(self._b, _settled(self._b, held), levels)
        return blank(self._b, findings.outlines[name], findings.levels[name]) if name in findings.outlines else None

    def _levelled(self, body: Graph, inputs: Held, results: Held) -> Held:
        """Give each of `results` as many LoD levels as the next trip takes, and a value if this trip left it none."""
        with extending(self._b, body):
            for name, held in inputs.items():
                result = results.get(name) or blank(self._b, outline(held.value), len(held.lod))
                results[name] = with_levels(self._b, result, len(held.lod))
        return results


def _parts(held: Held) -> list[Value]:
    return [part for each in held.values() for part in each.parts]


def _settled(b: Builder, held: Binding) -> Binding:
    """Guess that a last axis has its declared size: a trip tends to make it a number, which counts as a change."""
    x = held.value
    declared = dims.declared(x.shape[-1]) if x.kind == "tensor" and x.rank and isinstance(x.shape[-1], Dim) else None
    if declared is None or not b.guess(equal(x.shape[-1], declared)):
        return held
    return Binding(b.reshape(x, shape=(*x.shape[:-1], declared)), held.lod)


def _fresh(b: Builder, entry: Held, findings: Findings) -> Held:
    """New values for what is carried, with a symbol for each group of sizes."""
    symbols: dict[tuple[int, Size], Size] = {}

    def like(name: str, part: int, x: Value) -> Value:
        if x.kind == "array":
            found = Type(np.dtype(np.int64), (-1,), "array") if part else findings.outlines.get(name, EMPTY)
            return b.new_value(common_type(outline(x), found), name)
        groups = [findings.groups.get((name, part, axis)) for axis in range(x.rank)]
        value = b.new_value(Type(x.dtype, (None,) * x.rank), name)
        value.shape = tuple(
            size if group is None else symbols.setdefault((group, size), symbol)
            for group, size, symbol in zip(groups, x.shape, value.shape)
        )
        return value

    fresh = {name: [like(name, *part) for part in enumerate(held.parts)] for name, held in entry.items()}
    return {name: Binding(value, tuple(lod)) for name, (value, *lod) in fresh.items()}


def _retyped(findings: Findings, inputs: Held, results: Held) -> bool:
    """Note how kinds, dtypes, ranks and LoD levels changed in a trip, and say whether any did."""
    changed = False
    for name, result in results.items():
        after, levels = outline(result.value), len(result.lod)
        if name in inputs:
            before, had = outline(inputs[name].value), len(inputs[name].lod)
            if before.kind == after.kind == "array":
                after = common_type(before, after)
            elif (before.kind, before.dtype, len(before.shape)) == (after.kind, after.dtype, len(after.shape)):
                after = before
            else:
                findings.must_peel = True
            levels = shared_levels(after.kind, had, levels)
            if (after, levels) == (before, had):
                continue
        findings.outlines[name], findings.levels[name], changed = after, levels, True
    return changed


def _resized(findings: Findings, inputs: Held, results: Held) -> bool:
    """Regroup the sizes by how a trip changed them, and say whether the trip broke what was assumed of them."""
    changes = {
        (name, part, axis): change
        for name, held in inputs.items()
        if held.value.kind == "tensor"
        for part, (before, after) in enumerate(zip(held.parts, results[name].parts))
        for axis, change in enumerate(zip(before.shape, after.shape))
        if change[0] != change[1] or (name, part, axis) in findings.groups
    }
    numbers = {change: number for number, change in enumerate(dict.fromkeys(changes.values()))}
    if changes.keys() <= findings.groups.keys() and len(numbers) == len({before for before, _ in numbers}):
        return False
    findings.groups |= {place: numbers[change] for place, change in changes.items()}
    return True
