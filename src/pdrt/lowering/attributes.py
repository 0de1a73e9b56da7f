"""The attributes of a Paddle op, read by type. A damaged file can give any attribute any value."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from pdrt.errors import InputError, UnsupportedError
from pdrt.formats import dtype_of

REQUIRED: Any = object()
_INT64 = range(-(2**63), 2**63)

Convert = Callable[[Any], Any]
"""Gives a value in the type that is wanted, or None if it has no such form."""


def _as_scalar(value: Any) -> complex | None:
    if isinstance(value, str):  # Paddle spells a double as text where the format has no type for one
        with contextlib.suppress(ValueError):
            return float(value)
    return value if isinstance(value, float | complex) or (isinstance(value, int) and value in _INT64) else None


def _as_number(value: Any) -> float | None:
    scalar = _as_scalar(value)
    return scalar if isinstance(scalar, int | float) else None


def _as_integer(value: Any) -> int | None:
    whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole and int(value) in _INT64 else None


def _as_flag(value: Any) -> bool | None:
    return bool(value) if isinstance(value, int) else None


def _as_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def check_count(name: str, items: Sized, count: int | None) -> None:
    if count is not None and len(items) != count:
        raise InputError(f"{name}={items!r:.80} must have a length of {count}")


class Attributes:
    """Where a method takes several names, the first one that the op has wins. A default is given back unchecked.

    The readers of lists take a lone value as a list of one, and `count` is the length that they require.
    """

    def __init__(self, attrs: Mapping[str, Any]) -> None:
        self._attrs = attrs

    def attr(self, *names: str, default: Any = REQUIRED) -> Any:
        """The value as the file has it, of any type."""
        value = self._attrs.get(self._spelling(names), default)
        if value is REQUIRED:
            raise InputError(f"its attribute {names[-1]} is missing")
        return value

    def integer(self, *names: str, default: Any = REQUIRED, least: int | None = None) -> int:
        return self._one(names, default, *_integers_from(least))

    def number(self, *names: str, default: Any = REQUIRED) -> float:
        return self._one(names, default, _as_number, "a real number")

    def scalar(self, *names: str, default: Any = REQUIRED) -> Any:
        return self._one(names, default, _as_scalar, "a number")

    def flag(self, *names: str, default: Any = REQUIRED) -> bool:
        return self._one(names, default, _as_flag, "true or false")

    def text(self, *names: str, default: Any = REQUIRED) -> str:
        return self._one(names, default, _as_text, "text")

    def integers(
        self, *names: str, default: Any = REQUIRED, count: int | None = None, least: int | None = None
    ) -> list[int]:
        return self._many(names, default, count, *_integers_from(least))

    def numbers(self, *names: str, default: Any = REQUIRED, count: int | None = None) -> list[float]:
        return self._many(names, default, count, _as_number, "a real number")

    def scalars(self, *names: str, default: Any = REQUIRED) -> list[Any]:
        return self._many(names, default, None, _as_scalar, "a number")

    def texts(self, *names: str, default: Any = REQUIRED, count: int | None = None) -> list[str]:
        return self._many(names, default, count, _as_text, "text")

    def choice(self, *names: str, of: Collection[Any], default: Any = REQUIRED) -> Any:
        """An attribute that must be one of the values that pdrt implements."""
        value = self.attr(*names, default=default)
        for option in of:
            if option == value:
                return option
        raise self.unsupported(self._spelling(names), value)

    def unsupported(self, attribute: str, value: Any) -> UnsupportedError:
        return UnsupportedError(f"{attribute}={value!r} is not supported")

    def dtype(self, *names: str, default: Any = None) -> Any:
        """A dtype attribute, or `default` where it is absent or unset."""
        found = dtype_of(self.attr(*names or ("dtype",), default=-1))
        return (None if default is None else np.dtype(default)) if found is None else found

    def _spelling(self, names: Sequence[str]) -> str:
        return next((name for name in names if name in self._attrs), names[0])

    def _one(self, names: Sequence[str], default: Any, convert: Convert, wanted: str) -> Any:
        name, value = self._spelling(names), self.attr(*names, default=default)
        if name in self._attrs and (value := convert(value)) is None:
            raise InputError(f"{name}={self._attrs[name]!r:.80} must be {wanted}")
        return value

    def _many(self, names: Sequence[str], default: Any, count: int | None, convert: Convert, wanted: str) -> Any:
        name, value = self._spelling(names), self.attr(*names, default=default)
        if name not in self._attrs:
            return value
        items = list(map(convert, value if isinstance(value, list | tuple) else [value]))
        if None in items:
            raise InputError(f"each element of {name}={value!r:.80} must be {wanted}")
        check_count(name, items, count)
        return items


def _integers_from(least: int | None) -> tuple[Convert, str]:
    def convert(value: Any) -> int | None:
        integer = _as_integer(value)
        return integer if integer is None or least is None or integer >= least else None

    return convert, "an integer" if least is None else f"an integer of at least {least}"
