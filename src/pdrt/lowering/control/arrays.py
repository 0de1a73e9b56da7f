"""Tensor arrays. One whose elements are known at load, such as an exported Python list, leaves no trace."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.graph import Value, dims
from pdrt.lowering.helpers import with_axis
from pdrt.lowering.lod.bindings import Binding, with_levels
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.arrays import EMPTY, MIXED, VARIES, outline
from pdrt.ops.builder import Builder

_OFFSETS = Value(dtype=np.dtype(np.int64), shape=(VARIES,))


def _listed(array: Value) -> list[Value] | None:
    return array.producer.operands if array.producer and array.producer.op == "array_of" else None


def _element_type(array: Value, declared: Value) -> dict[str, Any]:
    """The declared rank and dtype serve only where the writes do not tell."""
    if outline(array) in (EMPTY, MIXED):
        return {"dtype": declared.dtype, "shape": (VARIES,) * declared.rank}
    return {"dtype": array.dtype, "shape": array.shape}


def _given(op: Op, slot: str, result: Binding) -> Value:
    op.output_lods[slot] = result.lod
    return result.value


def _each_part(array: Binding, change: Callable[[Value], Value]) -> Binding:
    return Binding(change(array.value), tuple(map(change, array.lod)))


def appended(b: Builder, array: Binding, element: Binding, index: Value) -> Binding:
    """`array` with `element` at `index`."""
    if outline(array.value) == EMPTY:
        array = Binding(array.value, tuple(b.array_of() for _ in element.lod))
    element, index = with_levels(b, element, len(array.lod)), b.scalar(index, np.int64)

    def write(part: Value, x: Value) -> Value:
        elements, at = _listed(part), -1 if index.constant is None else int(index.constant)
        if elements is not None and 0 <= at <= len(elements):
            return b.array_of(*elements[:at], x, *elements[at + 1 :])
        return b.array_write(part, x, index)

    value, *lod = map(write, array.parts, element.parts)
    return Binding(value, tuple(lod))


def _element(b: Builder, array: Binding, index: Any, declared: Value) -> Binding:
    index = b.scalar(index, np.int64)

    def read(part: Value, like: Value) -> Value:
        elements = _listed(part)
        if elements and index.constant is not None and -len(elements) <= index.constant < len(elements):
            return elements[int(index.constant)]
        return b.array_read(part, index, **_element_type(part, like))

    return Binding(read(array.value, declared), tuple(read(level, _OFFSETS) for level in array.lod))


def stacked(b: Builder, array: Value, declared: Value, axis: int, stack: bool) -> Value:
    """The elements joined on an `axis` that is counted from the front. `declared` is like one of them."""
    elements = _listed(array)
    if not elements or outline(array) == MIXED:
        return b.array_join(array, axis=axis, stack=stack, **_element_type(array, declared))
    if stack:
        elements = [with_axis(b, x, axis) for x in elements]
    return b.concat(*elements, axis=axis)


@lowers("create_array()")
def _create(b: Builder, op: Op) -> Value:
    return b.array_of()


@lowers("write_to_array", "array_write_(Array, X, I)")
def _write(b: Builder, op: Op) -> Value:
    declared = (op.declared_inputs["Array"] if op.is_pir else op.declared_outputs["Out"])[0]
    array = op.context.held(declared) or Binding(b.array_of())
    return _given(op, "Out", appended(b, array, op.binding("X"), op.input("I")))


@lowers("read_from_array", "array_read(X, I)")
def _read(b: Builder, op: Op) -> Value:
    return _given(op, "Out", _element(b, op.binding("X"), op.input("I"), op.declared_outputs["Out"][0]))


@lowers("lod_array_length", "array_length(X)", "lod_array_length(X)")
def _length(b: Builder, op: Op) -> Value:
    elements = _listed(op.input("X"))
    length = b.array_length(op.input("X")) if elements is None else b.scalar(len(elements), np.int64)
    return b.reshape(length, shape=(1,))


@lowers("tensor_array_to_tensor", "array_to_tensor(X) -> Out, OutIndex")
def _to_tensor(b: Builder, op: Op) -> dict[str, Value]:
    array, stack, result = op.input("X"), op.flag("use_stack", default=False), op.declared_outputs["Out"][0]
    like = Value(dtype=result.dtype, shape=result.shape[stack:])
    axis = op.axis(len(_element_type(array, like)["shape"]) + stack, "axis", default=0)
    return {"Out": stacked(b, array, like, axis, stack), "OutIndex": b.array_sizes(array, axis=axis)}


@lowers("slice_array(Input, starts, ends)", "slice_array_dense(Input, starts)")
def slice_of_array(b: Builder, op: Op) -> Value:
    """One element if the result is a tensor, else an array."""
    array, result = op.binding("Input"), op.declared_outputs["Out"][0]
    start = op.size("StartsTensor", "StartsTensorList", "starts")
    if result.kind == "tensor":
        return _given(op, "Out", _element(b, array, start, result))
    stop = op.size("EndsTensor", "EndsTensorList", "ends")
    step = op.size("StridesTensor", "StridesTensorList", "strides", default=1)
    b.require(dims.apply(bool, step), "the step of a slice must not be 0")
    return _given(op, "Out", _sliced(b, array, start, stop, step))


def _sliced(b: Builder, array: Binding, start: Any, stop: Any, step: Any) -> Binding:
    def cut(part: Value) -> Value:
        elements = _listed(part)
        if elements is not None and all(isinstance(bound, int | None) for bound in (start, stop, step)) and step:
            return b.array_of(*elements[start:stop:step])
        return b.array_slice(part, start=start, stop=stop, step=step)

    return _each_part(array, cut)


def reversed_array(b: Builder, op: Op) -> Value:
    return _given(op, "Out", _sliced(b, op.binding("X"), None, None, -1))


@lowers("array_pop(X) -> Array, Out")
def _pop(b: Builder, op: Op) -> dict[str, Value]:
    array, index = op.binding("X"), op.integer("index")
    return {
        "Out": _given(op, "Out", _element(b, array, index, op.declared_outputs["Out"][0])),
        "Array": _given(op, "Array", _each_part(array, lambda part: b.array_without(part, index=index))),
    }
