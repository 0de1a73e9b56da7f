"""One Paddle op as a lowering sees it: the same arguments, whichever format spelt them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from pdrt.compiled.size_functions import are_distinct_axes
from pdrt.errors import InputError, ModelFormatError
from pdrt.graph import Node, Value, dims
from pdrt.graph.dims import Dim, Size
from pdrt.lowering.attributes import REQUIRED, Attributes, check_count
from pdrt.lowering.registry import Lowering
from pdrt.lowering.weight_only import restored
from pdrt.ops.operands import INTEGER, REAL, check_operand
from pdrt.ops.registry import equal

if TYPE_CHECKING:
    from pdrt.lowering.context import Context
    from pdrt.lowering.lod.bindings import Binding, LoD

_AXIS_SLOTS = ("axis", "axes", "Axis", "AxisTensor", "AxesTensor", "AxesTensorList")


class InvalidOpError(ModelFormatError):
    def __init__(self, label: str, problem: str) -> None:
        super().__init__(label, problem)
        self.label, self.problem = label, problem

    def __str__(self) -> str:
        return f"{self.label}: {self.problem}"


class _Slots(dict[str, list[Value]]):
    def __missing__(self, slot: str) -> list[Value]:
        raise InputError(f"it has nothing in its slot {slot}")


def _by_slot(slots: Sequence[str], values: Sequence[Value | None]) -> dict[str, list[Value]]:
    if slots and slots[-1].startswith("*"):
        slots = [*slots[:-1], *[slots[-1][1:]] * (len(values) - len(slots) + 1)]
    found = _Slots()
    for slot, value in zip(slots, values):
        if value is not None:
            found.setdefault(slot, []).append(value)
    return found


class Op(Attributes):
    """Where a method takes several names, the first one that the op has wins. List tensor twins first."""

    def __init__(self, context: Context, node: Node, lowering: Lowering, needed: frozenset[str] = frozenset()) -> None:
        super().__init__(node.attrs)
        self.context, self.node = context, node
        self.needed = needed
        """For an op with regions: the variables that it writes and that are read later."""
        self.name = node.op.removeprefix("pd_op.").removeprefix("onednn_op.").removesuffix("_")
        self.release = context.program.release
        self.is_pir = context.program.dialect == "pir"
        self.declared_inputs = _by_slot(lowering.inputs if self.is_pir else node.input_slots, node.inputs)
        """The program graph's values by slot, with the types that the file declares."""
        self.declared_outputs = _by_slot(lowering.outputs if self.is_pir else node.output_slots, node.outputs)
        self.output_lods: dict[str, LoD | list[LoD]] = {}
        """Set an entry where an output's LoD is not what `lod.passed_on` gives."""

    def inputs(self, slot: str, *, least: int = 0, rank: int | None = None, min_rank: int = 0) -> list[Value]:
        """Every tensor in a slot, which must hold `least` or more; a PIR vector is unpacked."""
        b, declared = self.context.builder, self.declared_inputs.get(slot, ())
        held = [restored(b, self, value.variable, self.context.read(value).value) for value in declared]
        values = [value for each in held for value in (each if isinstance(each, list) else [each])]
        if len(values) < least:
            raise InputError(f"its input {slot} has {len(values)} tensors, and needs at least {least}")
        for value in values:
            if value.rank < min_rank or rank not in (None, value.rank):
                wanted = f"{min_rank} or more" if rank is None else rank
                raise InputError(f"its input {slot} has rank {value.rank}, and must have rank {wanted}")
        return values if slot in _AXIS_SLOTS else self.behind_axes(values)

    @functools.cached_property
    def _run_time_axes(self) -> list[Size]:
        slots = (slot for slot in _AXIS_SLOTS if slot in self.declared_inputs)
        return [axis for slot in slots for axis in self._elements_of(slot, whole=True) if isinstance(axis, Dim)]

    def behind_axes(self, held: Any) -> Any:
        """An operand or result, or a list of them, with its sizes hidden if only a run tells the op's axis.

        The graph is built on a guess at that axis, so nothing may run or be refused until the guess has been checked.
        """
        if not self._run_time_axes:
            return held
        if isinstance(held, list):
            return list(map(self.behind_axes, held))
        is_tensor = isinstance(held, Value) and held.kind == "tensor"
        return self.context.builder.with_new_sizes(held, after=self._run_time_axes) if is_tensor else held

    def optional(self, *slots: str, rank: int | None = None, min_rank: int = 0) -> Value | None:
        return next((value for slot in slots for value in self.inputs(slot, rank=rank, min_rank=min_rank)), None)

    def input(self, *slots: str, rank: int | None = None, min_rank: int = 0) -> Value:
        value = self.optional(*slots, rank=rank, min_rank=min_rank)
        if value is None:
            raise InputError(f"its input {slots[0]} is missing")
        return value

    def binding(self, slot: str) -> Binding:
        return self.context.read(self.declared_inputs[slot][0])

    def lod(self, slot: str, index: int = 0) -> LoD:
        """The LoD of an input: one int64 vector of offsets for each level, outermost first."""
        return self.context.read(self.declared_inputs[slot][index]).lod

    def wanted(self, slot: str) -> bool:
        """Whether anything reads this output."""
        return any(value.variable in self.context.read_variables for value in self.declared_outputs.get(slot, ()))

    @overload
    def sizes(self, *names: str, default: list[Size] = ..., count: int | None = None) -> list[Size]: ...
    @overload
    def sizes(self, *names: str, default: None, count: int | None = None) -> list[Size] | None: ...
    def sizes(self, *names: str, default: Any = REQUIRED, count: int | None = None) -> Sequence[Size] | None:
        """A list of sizes from an attribute, a tensor, or a list of one-element tensors."""
        slot = self._twin(names)
        if slot is None:
            return self.integers(*names, default=default, count=count)
        sizes = self._elements_of(slot, whole=True)
        check_count(slot, sizes, count)
        return sizes

    def reals(self, *names: str, default: Any = REQUIRED, count: int | None = None) -> Sequence[float | Dim]:
        """Like `sizes`, for numbers that need not be whole."""
        slot = self._twin(names)
        if slot is None:
            return self.numbers(*names, default=default, count=count)
        reals = self._elements_of(slot, whole=False)
        check_count(slot, reals, count)
        return reals

    def _twin(self, names: Sequence[str]) -> str | None:
        """The first of `names` that the op has, if that is an input."""
        name = next((name for name in names if name in self.declared_inputs or name in self.node.attrs), None)
        return name if name in self.declared_inputs else None

    def _elements_of(self, slot: str, whole: bool) -> list[Size]:
        """Where only a run tells how many a tensor holds, the file's word is taken and checked; failing that, one."""
        b, values, declared = self.context.builder, self.inputs(slot), self.declared_inputs[slot][0]
        for value in values:
            check_operand(f"its input {slot}", value, REAL)
        if whole:  # PIR may hold a size in a tensor of floats, which Paddle truncates
            values = [v if v.dtype.kind in INTEGER else b.cast(v, dtype=np.dtype(np.int64)) for v in values]
        if len(values) > 1:
            values = [b.reshape(value, shape=(1,)) for value in values]
        elif values and any(dims.declared(size) is None for size in values[0].shape):
            known = declared.kind == "tensor" and min(dims.all_known(declared.shape), default=0) > 0
            values = [b.reshape(values[0], shape=declared.shape if known else (1,))]
        return [size for value in values for size in b.sizes_of(value)]

    def size(self, *names: str, default: Any = REQUIRED) -> Size:
        return self.sizes(*names, default=default if default is REQUIRED else [default], count=1)[0]

    def axes(self, rank: int, *names: str, default: Any = REQUIRED, count: int | None = None) -> list[int]:
        """Axes of a tensor of `rank`, counted from the front. As in Paddle, a rank-0 tensor accepts 0 and -1."""
        axes, span = self.sizes(*names, default=default, count=count), max(rank, 1)
        if any(isinstance(axis, int) and not -span <= axis < span for axis in axes):
            raise InputError(f"{names[-1]}={axes} is out of range for rank {rank}")
        return [self.settled_axis(axis, span) for axis in axes]

    def settled_axis(self, axis: Size, rank: int) -> int:
        """`axis` from the front. If only a run tells it, each value that it takes gets a variant of the model."""
        b = self.context.builder
        b.require(dims.apply(are_distinct_axes, rank, axis), "axis {} is out of range for rank {}", axis, rank)
        return next((each for each in range(rank - 1) if b.decide(equal(axis % rank, each), likely=True)), rank - 1)

    def axis(self, rank: int, *names: str, default: Any = REQUIRED) -> int:
        return self.axes(rank, *names or ("axis",), default=default if default is REQUIRED else [default], count=1)[0]

    def scalar(self, *names: str, default: Any = REQUIRED) -> Any:
        """A Python number if it is known at load, else a one-element tensor. `b.scalar` takes either."""
        slot = self._twin(names)
        if slot is None:
            return super().scalar(*names, default=default)
        value = self.input(slot)
        if value.constant is not None and value.constant.size != 1:
            raise InputError(f"its input {slot} must be one number, not {value.constant.size}")
        return value if value.constant is None else value.constant.item()
