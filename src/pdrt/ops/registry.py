"""What a core op is: a name, a shape rule and one kernel against an array namespace."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from pdrt.compiled.size_functions import are_equal, is_not_negative
from pdrt.errors import InputError
from pdrt.graph import Kind, Value
from pdrt.graph.dims import Size, apply
from pdrt.ops.operands import TENSOR, checking_operands

Array: TypeAlias = Any
"""An array of the namespace in use."""
Namespace: TypeAlias = Any
"""`numpy`, `cupy`, or a backend's module that behaves like them."""
Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class Type(NamedTuple):
    """What a shape rule says of one result. A size of None depends on the data, and is read off the result."""

    dtype: Any
    shape: tuple[Size | None, ...]
    kind: Kind = "tensor"


@dataclass(frozen=True)
class OpDef:
    name: str
    rule: Callable[..., Any]
    """`rule(*values, **attrs)` gives a Type, or a list of them for an op with several results."""
    kernel: Callable[..., Any]
    """`kernel(xp, *arrays, **attrs)` gives an array or a list of them, and leaves its inputs alone."""
    takes: Sequence[str] = (TENSOR,)
    host: bool = False
    """Sequential by nature: always run on NumPy, whatever the backend."""
    blas: bool = False
    """Multiplies matrices, so the thread limit applies."""
    random: bool = False
    """Gives new values on each run, so it is never folded or merged."""
    elementwise: bool = False

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """Of the attributes that have one."""
        keywords = getattr(self.kernel, "__kwdefaults__", None) or {}
        return {name: default for name, default in keywords.items() if not callable(default)}

    def without_defaults(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """What a kernel is called with."""
        return {name: attr for name, attr in attrs.items() if name not in self.defaults or attr != self.defaults[name]}


OPS: dict[str, OpDef] = {}
CLASHES: dict[str, str] = {}
"""For each outside package that asked for a name in use, what went wrong."""


def op(
    rule: Callable[..., Any], name: str | None = None, takes: Sequence[str] = (TENSOR,), **traits: bool
) -> Callable[[Kernel], Kernel]:
    """Register the decorated kernel as a core op, under its own name less any trailing underscore.

    `takes` has a class from `pdrt.ops.operands` for each operand. The last one stands for all that remain.
    """

    def register(kernel: Kernel) -> Kernel:
        key = name or kernel.__name__.rstrip("_")
        if key in OPS and OPS[key].kernel.__module__ != kernel.__module__:  # An interrupted import is tried again.
            package = kernel.__module__.partition(".")[0]
            if package == "pdrt":
                raise ValueError(f"the core op {key!r} is defined twice")
            CLASHES[package] = f"{package} defines the core op {key!r}, whose name is in use. Move it to pdrt_core_ops"
            warnings.warn(f"{CLASHES[package]}. The first definition stays.", RuntimeWarning, stacklevel=2)
            return kernel
        OPS[key] = OpDef(key, checking_operands(key, rule, takes), kernel, takes, **traits)
        return kernel

    return register


def same_type(x: Value, *others: Value | None, **attrs: Any) -> Type:
    """The shape rule of ops whose result is like their first input."""
    return Type(x.dtype, x.shape)


class Requirement(NamedTuple):
    """`holds` must be true; `message` is a format string for `sizes`."""

    holds: Size
    message: str
    sizes: tuple[Any, ...]


_requirements: ContextVar[list[Requirement]] = ContextVar("requirements")


@contextmanager
def collecting_requirements() -> Iterator[list[Requirement]]:
    token = _requirements.set(found := list[Requirement]())
    try:
        yield found
    finally:
        _requirements.reset(token)


def require(holds: Size, message: str, *sizes: Any) -> None:
    """In a shape rule: refuse, at load or before the op runs, sizes for which `holds` is false."""
    if holds is not True:
        _requirements.get().append(Requirement(holds, message, sizes))


def equal(a: Size | tuple[Any, ...], b: Size | tuple[Any, ...]) -> Size:
    """Of sizes, or of nested tuples of them."""
    return True if a == b else apply(are_equal, a, b)


def at_most(a: Size, b: Size) -> Size:
    return apply(is_not_negative, b - a)


def require_same_dtype(*values: Value | None) -> None:
    dtypes = dict.fromkeys([value.dtype for value in values if value is not None])
    if len(dtypes) != 1:
        raise InputError(f"its inputs must have one dtype, not {tuple(map(str, dtypes))}")


def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to compute in: float16 sums and squares overflow."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype
