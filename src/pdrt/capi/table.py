"""The description of a C library: its headers, types and functions, each function with the Python that does its job."""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

Body = TypeVar("Body", bound=Callable[..., Any])

_SCALARS: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "PD_Bool": ctypes.c_int8,
    **dict.fromkeys(("PD_DataType", "PD_PlaceType", "PD_PrecisionType", "Precision"), ctypes.c_int32),
}


class Variable(NamedTuple):
    type: str
    name: str

    @classmethod
    def parse(cls, declaration: str) -> "Variable":
        return cls(*declaration.strip().rsplit(" ", 1))

    @property
    def ctype(self) -> Any:
        """Python sees every pointer as an address."""
        return ctypes.c_void_p if self.type.endswith("*") else _SCALARS[self.type]

    @property
    def pointee(self) -> str:
        return self.type.removeprefix("const ").removesuffix("*")


class Function(NamedTuple):
    """`body` gets objects for opaque types and text for `const char*`, and gives the same; other pointers are ints."""

    prototype: str
    body: Callable[..., Any]
    nullable: tuple[str, ...]
    """The pointers that may be null."""

    @property
    def result(self) -> Variable:
        """The type of the result, and the name of the function."""
        return Variable.parse(self.prototype.partition("(")[0])

    @property
    def parameters(self) -> list[Variable]:
        listed = self.prototype.partition("(")[2].removesuffix(")")
        return [] if listed == "void" else [Variable.parse(each) for each in listed.split(",")]


@dataclass
class Header:
    name: str
    includes: tuple[str, ...] = ()
    definitions: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    opaque_types: dict[str, type] = field(default_factory=dict)

    def opaque(self, name: str, python_type: type) -> None:
        self.definitions.append(f"typedef struct {name} {name};")
        self.opaque_types[name] = python_type

    def enum(self, name: str, members: Mapping[str, int], as_int32: bool = False) -> None:
        body = ", ".join(f"{member} = {number}" for member, number in members.items())
        self.definitions.append(
            f"typedef int32_t {name};\nenum {{ {body} }};" if as_int32 else f"typedef enum {name} {{ {body} }} {name};"
        )

    def struct(self, name: str, *fields: str) -> Any:
        """Declare a struct, and give the ctypes class with its layout."""
        self.definitions.append(f"typedef struct {name} {{\n" + "".join(f"  {f};\n" for f in fields) + f"}} {name};")
        members = [Variable.parse(each) for each in fields]
        layout = [(member.name, _STRUCTS.get(member.type) or member.ctype) for member in members]
        _STRUCTS[name] = type(name, (ctypes.Structure,), {"_fields_": layout})
        return _STRUCTS[name]

    def add(self, prototype: str, body: Callable[..., Any], nullable: tuple[str, ...] = ()) -> None:
        self.functions.append(Function(prototype, body, nullable))

    def export(self, prototype: str, nullable: tuple[str, ...] = ()) -> Callable[[Body], Body]:
        def register(body: Body) -> Body:
            self.add(prototype, body, nullable)
            return body

        return register

    def add_methods(self, prefix: str, receiver: str, methods: Mapping[str, Callable[..., Any]]) -> None:
        """Add functions whose names start with `prefix` and whose first parameter is `receiver`.

        A key leaves out both, and the result if it is void. `receiver` may have a `{const}`, for the getters.
        """
        for short, body in methods.items():
            head, _, rest = short.partition("(")
            result, _, name = head.rpartition(" ")
            first = receiver.format(const="const " if result else "")
            self.add(f"{result or 'void'} {prefix}{name}({first}{'' if rest == ')' else ', '}{rest}", body)


_STRUCTS: dict[str, Any] = {}


class Library(NamedTuple):
    name: str
    headers: tuple[Header, ...]

    @property
    def functions(self) -> list[Function]:
        return [function for header in self.headers for function in header.functions]

    @property
    def opaque_types(self) -> dict[str, type]:
        return {name: type_ for header in self.headers for name, type_ in header.opaque_types.items()}
