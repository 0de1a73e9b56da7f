"""PIR's spelling of op names and attributes, as plain Python values."""

import math
import sys
from typing import Any, TypeVar

from pdrt.errors import UnsupportedError

BOOKKEEPING = frozenset({"struct_name", "op_callstack", "op_role", "op_dist_attr", "origin_id", "place"})
"""Attributes that say nothing about what an op computes."""

_T = TypeVar("_T")
_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NAN": math.nan}


def decode_op_name(name: str) -> str:
    dialect, _, op = name.partition(".")
    return f"{_DIALECTS[dialect]}.{op}" if dialect in _DIALECTS else name


class Malformed(Exception):
    """The document lacks the form of a PIR program. The reader adds the file's name."""


def checked(item: Any, kind: type[_T]) -> _T:
    if not isinstance(item, kind):
        raise Malformed(f"{item!r:.80} is not of type {kind.__name__}")
    if isinstance(item, str) and not item.isascii() and any("\ud800" <= each <= "\udfff" for each in item):
        raise Malformed(f"{item!a:.80} has half a surrogate pair")  # JSON can spell one, but it cannot be printed.
    return item


def member(parent: Any, key: str, kind: type[_T]) -> _T:
    """`parent[key]`, which must be a `kind`."""
    if key not in checked(parent, dict):
        raise Malformed(f"the key {key!r} is missing")
    return checked(parent[key], kind)


def items(parent: Any, key: str, least: int) -> list[Any]:
    found = member(parent, key, list)
    if len(found) < least:
        raise Malformed(f"{found!r:.80} has fewer than {least} items")
    return found


def _real(number: Any) -> float:
    if not isinstance(number, float) and not (isinstance(number, int) and abs(number) <= sys.float_info.max):
        raise Malformed(f"{number!r:.80} is not a number")
    return float(number)


def decode_attr(attr: Any) -> Any:
    if "VD" in checked(attr, dict):
        spelling = member(attr, "VD", str).upper()
        return _real(_NON_FINITE.get(spelling, spelling))
    kind, data = member(attr, "#", str), attr.get("D")
    if kind == "0.a_array":
        return [decode_attr(item) for item in checked(data, list)]
    if kind in ("0.a_f32", "0.a_f64"):
        return _real(data)
    if kind in ("0.a_c64", "0.a_c128"):
        return complex(*map(_real, items(attr, "D", 2)[:2]))
    if kind == "1.a_scalar":
        _, *parts = items(attr, "D", 2)
        return parts[0] if len(parts) == 1 else complex(*map(_real, parts[:2]))
    return list(data) if isinstance(data, list) else data


def decode_attrs(op: Any) -> dict[str, Any]:
    return {
        attr["N"]: decode_attr(attr.get("AT"))
        for attr in member(op, "A", list)
        if member(attr, "N", str) not in BOOKKEEPING
    }


def encode_op_name(name: str) -> str:
    dialect, _, op = name.partition(".")
    return next((f"{number}.{op}" for number, known in _DIALECTS.items() if known == dialect), name)


def encode_attr(name: str, value: Any, like: dict[str, Any] | None = None) -> dict[str, Any]:
    """An attribute's JSON. Paddle checks widths, so it has the kind of the attribute `like` if there is one."""
    kind = like["#"] if like else _natural_kind(name, value)
    if kind == "0.a_array":
        item_like = like["D"][0] if like and like["D"] else None
        return {"#": kind, "D": [encode_attr(name, item, item_like) for item in value]}
    if like and kind == "1.a_scalar":
        return {"#": kind, "D": [like["D"][0], *([value.real, value.imag] if isinstance(value, complex) else [value])]}
    if isinstance(value, complex):
        return {"#": kind, "D": [value.real, value.imag]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": kind, "VD": str(value).upper()}  # Paddle writes "NaN" but reads only "NAN".
    return {"#": kind} if value is None else {"#": kind, "D": value}


def _natural_kind(name: str, value: Any) -> str:
    if name == "dtype" and isinstance(value, str):
        return "1.a_dtype"
    if type(value) is int and not -(2**31) <= value < 2**31:
        return "0.a_i64"
    kinds = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str", list: "0.a_array"}
    if type(value) not in kinds:
        raise UnsupportedError(f"Attribute {name!r} = {value!r:.80} cannot be written to a PIR program.")
    return kinds[type(value)]
