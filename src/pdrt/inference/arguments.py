"""Checks on the Python types of arguments, where Paddle's bindings raise TypeError."""

import operator
import os
from collections.abc import Iterable
from typing import Any

from pdrt.errors import ArgumentTypeError
from pdrt.files.locate import StrPath, as_path
from pdrt.inference.enums import Precision


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}.") from None


def integers(values: Any, what: str) -> list[int]:
    try:
        return list(map(operator.index, values))
    except TypeError:
        raise ArgumentTypeError(f"{what} must be a list of integers, not {values!r:.200}.") from None


def names(values: Any, what: str) -> list[str]:
    listed: list[Any] = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [None]
    if not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(f"{what} must be a list or set of names, not {values!r}.")
    return listed


def path_text(path: StrPath) -> str:
    """As it was given, since the getters echo it."""
    as_path(path)
    return os.fsdecode(path)


def precision_of(value: Any) -> Precision:
    if value not in list(Precision):
        raise ArgumentTypeError(f"A precision must be a PrecisionType, such as PrecisionType.Half, not {value!r}.")
    return Precision(value)
