"""Names that a client may import, subclass and decorate with, but never compute with."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Collection
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from pdrt.compat.callers import Caller
from pdrt.errors import UnsupportedError

_ONLY_DESCRIBE = (
    *("paddle.nn.initializer.", "paddle.regularizer.", "paddle.ParamAttr", "paddle.static.InputSpec"),
    *(
        "paddle.CPUPlace",
        "paddle.CUDAPlace",
        "paddle.fluid.CPUPlace",
        "paddle.fluid.CUDAPlace",
        "paddle.fluid.Executor",
    ),
)
"""Clients make these for training code that they never run. What is made is a placeholder too."""
_INSISTED_ON = ("paddle.text", "paddle.text.ViterbiDecoder")
"""PaddleNLP imports this inside `try` only to reword the error."""
_LAYER = "paddle.nn.Layer"
_DATA = (numbers.Number, Collection, np.generic, np.dtype)
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and xor lshift rshift"
_OTHER_USES = "bool int float index round neg pos abs invert lt le gt ge len iter getitem setitem contains enter exit"


class MissingAttributeError(UnsupportedError, AttributeError):
    """Lets `hasattr` answer."""


class MissingModuleError(UnsupportedError, ModuleNotFoundError):
    """Lets `except ImportError` catch it."""


def not_provided(name: str) -> str:
    return (
        f"{name} is not available: this `paddle` is pdrt's stand-in, which runs exported models through "
        "paddle.inference. Training, building models and tensor arithmetic need Paddle itself."
    )


def is_granted(name: str, spelt: str, caller: Caller) -> bool:
    """A feature test finds nothing, so a placeholder only ever replaces an error that the code does not expect."""
    return caller.needs(spelt) or (name in _INSISTED_ON and caller.is_importing())


def member(owner: str, attribute: str, caller: Caller) -> Any:
    """What `owner.attribute` gives where the stand-in has no such thing."""
    name = f"{owner}.{attribute}"
    if attribute.startswith("__") or not is_granted(name, attribute, caller):
        # Python would reword an AttributeError in `from ... import`, and lose the reason.
        is_import = caller.is_importing() and not attribute.startswith("__") and not caller.is_import_system
        raise (MissingModuleError if is_import else MissingAttributeError)(not_provided(name))
    return Layer if name == _LAYER else _placeholder(name)


class Layer:
    """A real class, since PaddleNLP subclasses its type, and makes layers with no weights as it is imported."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if type(self) is Layer:
            raise UnsupportedError(not_provided(_LAYER))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(not_provided(f"{type(self).__name__}, a {_LAYER},"))

    def __getattr__(self, attribute: str) -> NoReturn:
        raise MissingAttributeError(not_provided(f"{_LAYER}.{attribute}"))


@functools.cache
def _base_class(name: str) -> type:
    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(not_provided(name))

    module, _, short = name.rpartition(".")
    return type(short, (), {"__init__": refuse, "__module__": module})


class Placeholder:
    def __init__(self, name: str) -> None:
        self.__name = name
        self.__name__ = name.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"<placeholder for {self.__name}>"

    def __getattr__(self, attribute: str) -> Any:
        return member(self.__name, attribute, Caller(sys._getframe(1)))

    def __call__(self, *args: Any, **kwargs: Any) -> Placeholder:
        decorates = len(args) == 1 and isinstance(args[0], FunctionType | type | Placeholder)
        if not (decorates or self.__name.startswith(_ONLY_DESCRIBE) or Caller(sys._getframe(1)).is_in_a_header()):
            self._refuse()
        return Placeholder(f"The result of {self.__name.removeprefix('The result of ')}")

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (_base_class(self.__name),)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, _base_class(self.__name))

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, _base_class(self.__name))

    def __or__(self, other: object) -> Placeholder:
        """For annotations."""
        return self

    __ror__ = __or__

    def __eq__(self, other: object) -> bool:
        """Dictionaries and `typing` compare names with each other. To compare one with data is to compute."""
        if isinstance(other, _DATA) and not isinstance(other, Placeholder):
            self._refuse()
        return self is other

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return _placeholder, (self.__name,)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(not_provided(self.__name))

    __array__ = __format__ = __str__ = _refuse


for _use in (*_OTHER_USES.split(), *(side + op for op in _ARITHMETIC.split() for side in ("", "r"))):
    setattr(Placeholder, f"__{_use}__", Placeholder._refuse)

_placeholder = functools.cache(Placeholder)
