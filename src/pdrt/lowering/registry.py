"""The table from Paddle's op names to their lowerings. The two formats never share a name."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pdrt import fingerprints

if TYPE_CHECKING:
    from pdrt.lowering.op import Op
    from pdrt.ops.builder import Builder

Function = Callable[["Builder", "Op"], Any]

_SIGNATURE = re.compile(r"([\w.]+)\((.*)\)(?: -> (.*))?")


@dataclass(frozen=True)
class Lowering:
    function: Function
    inputs: tuple[str, ...] = ()
    """PIR: a slot name for each operand. A last name that starts with `*` takes all that remain."""
    outputs: tuple[str, ...] = ()
    overwrites: int | None = 0
    """PIR: the operand that the in-place form rebinds to its first result."""


LEGACY: dict[str, Lowering] = {}
PIR: dict[str, Lowering] = {}


def lowers(*names: str, overwrites: int | None = 0) -> Callable[[Function], Function]:
    """Register `function(b, op)` for legacy op names, and for PIR signatures such as `"pool2d(X, ksize) -> Out"`.

    A signature names PIR's positional operands and results after the legacy slots or attributes that they replace, so
    one function reads both. The results default to `Out`. The in-place form, with a trailing underscore, is implied.

    The function gives the `Out` value, or a dict from output slots to values or lists of them. A slot that it leaves
    out is an error only if the program reads it.
    """

    def register(function: Function) -> Function:
        for name in names:
            if match := _SIGNATURE.fullmatch(name):
                name = match[1] if "." in match[1] else f"pd_op.{match[1]}"
                inputs, outputs = (tuple(re.findall(r"[*\w]+", part)) for part in (match[2], match[3] or "Out"))
                table, lowering = PIR, Lowering(function, inputs, outputs, overwrites)
            else:
                table, lowering = LEGACY, Lowering(function)
            if name in table and _place(table[name].function) != _place(function):
                raise ValueError(f"{name!r} has two lowerings")
            table[name] = lowering
        fingerprints.note_added(function)
        return function

    return register


def _place(function: Function) -> tuple[str, str]:
    """The same if an interrupted import is tried again."""
    return function.__module__, getattr(function, "__qualname__", "")


def find(dialect: str, name: str) -> Lowering | None:
    if dialect == "legacy":
        return LEGACY.get(name)
    if name.startswith("onednn_op."):  # The twin of an ordinary op. Its in-place forms are not tracked as such.
        twin = find(dialect, name.replace("onednn_op.", "pd_op."))
        return None if twin and name.endswith("_") and twin.overwrites is not None else twin
    return PIR.get(name) or PIR.get(name.removesuffix("_"))
