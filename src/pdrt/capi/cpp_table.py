"""The description of C++ functions. Each is declared in the header, and defined as one call of a table's entry."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pdrt.capi.current_types import Sized, give_array, give_texts, lod_at
from pdrt.capi.memory import texts_at
from pdrt.capi.table import Function
from pdrt.inference import enums


def _same(value: Any) -> Any:
    return value


class Type(NamedTuple):
    """How a C++ value crosses to Python and back, as a C value."""

    cpp: str
    c: str
    send: str = "{}"
    """The C++ that makes the C value of an argument. native/cpp.cc has the helpers."""
    read: Callable[[Any], Any] = _same
    give: Callable[[Any], Any] = _same
    take: str = "{}"
    """The C++ that makes a result from its C value."""

    @property
    def as_parameter(self) -> str:
        return self.cpp if self.send == "{}" else f"const {self.cpp}&"


def _list(cpp: str, read: Callable[[int], Any], give: Callable[[Any], int]) -> Type:
    return Type(cpp, "List*", "pdrt::Sent({}).list()", read, give, f"pdrt::Taken<{cpp}>::from({{}})")


def _names_at(address: int) -> list[str]:
    names = Sized.from_address(address)
    return texts_at(names.data, names.size)


def _enum(name: str, read: Callable[[Any], Any], give: Callable[[Any], int] = _same) -> Type:
    return Type(f"paddle_infer::{name}", "int", read=read, give=give, take=f"paddle_infer::{name}({{}})")


def _unread(cpp: str) -> Type:
    """Only switches that are recorded or refused take one."""
    return Type(cpp, "void*", "pdrt::unread({})")


def _kept(plain: Type) -> Type:
    """A result that Paddle gives by reference."""
    return plain._replace(cpp=f"const {plain.cpp}&", take=f"pdrt::kept<{plain.cpp}>({plain.take})")


_TEXT = Type("std::string", "const char*", "{}.c_str()")
_NAMES = _list("std::vector<std::string>", _names_at, give_texts)
_TYPES = {
    **{name: Type(name, name) for name in ("void", "bool", "int", "float", "size_t", "int64_t", "uint64_t", "void*")},
    "Bytes": Type("const char*", "void*"),
    "Source": Type("const void*", "void*"),
    "Text": _TEXT,
    "Text&": _kept(_TEXT),
    "Names": _NAMES,
    "Names&": _kept(_NAMES),
    "NameSet": _NAMES._replace(cpp="std::unordered_set<std::string>"),
    # A body checks a shape itself, so that a tensor can drop its old data if the shape is refused.
    "Shape": _list("std::vector<int>", Sized.from_address, lambda shape: give_array(shape, np.int32)),
    "Sizes": _list("std::vector<int64_t>", _same, lambda shape: give_array(shape, np.int64)),
    "LoD": _list("std::vector<std::vector<size_t>>", lod_at, lambda lod: give_array([*map(give_array, lod)])),
    "Precision": _enum("PrecisionType", enums.Precision),
    "DataType": _enum("DataType", enums.numpy_dtype, enums.data_type_of),
    "PlaceType": _enum("PlaceType", _same),
    "ShapesByName": _unread("std::map<std::string, std::vector<int>>"),
    "SwitchesByName": _unread("std::map<std::string, bool>"),
    "NameTable": _unread("std::vector<std::vector<std::string>>"),
    "XpuConfig": _unread("paddle::XpuConfig"),
    **{
        name: Type("pdrt::Handle", f"{name}*", "{}.get()", take="pdrt::owned({})")
        for name in ("Config", "Predictor", "Tensor")
    },
}
"""By the names that signatures use."""


class Method:
    """`signature` is C++, with the names of `_TYPES`. A void result may be left out, and any other makes it const."""

    def __init__(self, scope: str, receiver: str | None, signature: str, body: Callable[..., Any]) -> None:
        head, _, rest = signature.partition("(")
        listed, _, qualifier = rest.rpartition(")")
        result, _, self.name = head.rpartition(" ")
        self.scope, self.receiver, self.body, self.result = scope, receiver, body, _TYPES[result or "void"]
        self.qualifier = " const" if receiver and (result or qualifier) else ""
        words = [each.split(" ", 2) for each in listed.split(", ") if each]
        self.parameters = {name: _TYPES[type_] for type_, name, *_ in words}
        self.defaults = {name: f" {default[0]}" for _, name, *default in words if default}

    @property
    def _passed(self) -> dict[str, Type]:
        return ({"handle_": _TYPES[self.receiver]} if self.receiver else {}) | self.parameters

    @property
    def function(self) -> Function:
        """The table's entry. Its name starts every message."""
        listed = ", ".join(f"{type_.c} {name}" for name, type_ in self._passed.items()) or "void"
        readers, give, body = [type_.read for type_ in self._passed.values()], self.result.give, self.body

        def call(*arguments: Any) -> Any:
            return give(body(*[read(argument) for read, argument in zip(readers, arguments)]))

        nullable = tuple(name for name, type_ in self.parameters.items() if type_.c == "void*")
        return Function(f"{self.result.c} {self.scope}::{self.name}({listed})", call, nullable)

    def _signature(self, name: str, defaults: Mapping[str, str]) -> str:
        listed = (f"{type_.as_parameter} {each}{defaults.get(each, '')}" for each, type_ in self.parameters.items())
        return f"{self.result.cpp} {name}({', '.join(listed)}){self.qualifier}"

    @property
    def declaration(self) -> str:
        return f"{self._signature(self.name, self.defaults)};"

    @property
    def definition(self) -> str:
        sent = [type_.send.format(name) for name, type_ in self._passed.items()]
        arguments = ", ".join(["address", f'"{self.function.prototype}"', *sent])
        is_opaque = self.result.c.endswith("*") and self.result.c != _TEXT.c
        call = f"pdrt::call<{'void*' if is_opaque else self.result.c}>({arguments})"
        return (
            f"{self._signature(f'{self.scope}::{self.name}', {})} {{\n"
            "  static std::atomic<void*> address;\n"
            f"  return {self.result.take.format(call)};\n"
            "}\n"
        )


def methods(scope: str, receiver: str | None, bodies: Mapping[str, Callable[..., Any]]) -> list[Method]:
    """Members of the class `scope`, whose bodies first get its `receiver`; or with none, functions of a namespace."""
    return [Method(scope, receiver, signature, body) for signature, body in bodies.items()]
