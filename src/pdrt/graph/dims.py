"""Sizes that are known only at run time, as algebra over symbols.

A `Size` is an int or a `Dim`. A Dim is a polynomial in symbols and in calls of plain Python functions, kept in a normal
form, so `==` says "provably equal". Ordering is never known: use `minimum`, `maximum` or `apply` instead of `<`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

_TYPICAL_SIZE = 512


@dataclass(eq=False, slots=True)
class Symbol:
    """A number that a run supplies: a size of `source`, or one of its elements."""

    name: str
    source: Any = None
    hint: int | None = None
    """What the model file declares. It may guide a guess that is checked, or tuning, and nothing else."""

    @property
    def size(self) -> Dim:
        return Dim({(self,): 1})

    @property
    def symbols(self) -> tuple[Symbol]:
        return (self,)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    digest: int = field(init=False)
    symbols: frozenset[Symbol] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", hash((self.function, self.arguments)))
        object.__setattr__(self, "symbols", symbols_in(self.arguments))

    def __hash__(self) -> int:
        return self.digest

    def __str__(self) -> str:
        if self.function is quotient:
            return "//".join(map(_factor_text, self.arguments))
        return f"{self.function.__name__}({', '.join(map(str, self.arguments))})"


Atom: TypeAlias = Symbol | Call
Terms: TypeAlias = dict[tuple[Atom, ...], int]


def _remembered(operation: Callable[[Dim, Size], Size]) -> Callable[[Dim, Size], Size]:
    """Every layer of a model asks for the same few sizes. The memory is the Dim's own, so it goes with the model."""

    def method(self: Dim, other: Size) -> Size:
        result = self.results.get(key := (operation, other))
        if result is None:
            result = self.results[key] = operation(self, other)
        return result

    return method


class Dim:
    """A size that is not a constant."""

    __slots__ = ("_digest", "atom", "results", "symbols", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms, self._digest = terms, hash(frozenset(terms.items()))
        self.results: dict[Any, Size] = {}
        self.symbols: frozenset[Symbol] = frozenset().union(*[atom.symbols for term in terms for atom in term])
        term, factor = next(iter(terms.items()))
        self.atom: Atom | None = term[0] if len(terms) == factor == len(term) == 1 else None
        """The symbol or call that this is, if it is nothing more."""

    def __hash__(self) -> int:
        return self._digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._digest == other._digest and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is not known until the model runs")

    @_remembered
    def __add__(self, other: Size) -> Size:
        terms = dict(self.terms)
        for term, factor in _terms(other).items():
            terms[term] = terms.get(term, 0) + factor
        return _size(terms)

    @_remembered
    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                term = tuple(sorted(left + right, key=hash)) if left and right else left or right
                terms[term] = terms.get(term, 0) + a * b
        return _size(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    @_remembered
    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __repr__(self) -> str:
        parts = []
        for term, factor in self.terms.items():
            stands_alone = factor == len(term) == 1
            factors = sorted(map(str if stands_alone else _factor_text, term))
            parts.append("*".join([str(factor)] * (factor != 1 or not term) + factors))
        return "+".join(parts).replace("+-", "-")


Size: TypeAlias = int | Dim
"""A call or a symbol may also stand for a float or a bool, which must then stay out of the arithmetic."""
Shape: TypeAlias = tuple[Size, ...]
Sized = TypeVar("Sized", Size, Shape)


def _factor_text(item: Any) -> str:
    """In brackets, unless it binds more tightly than `*` and `//`."""
    atom = (item.atom or item) if isinstance(item, Dim) else item
    is_loose = isinstance(atom, Dim) or (isinstance(atom, Call) and atom.function is quotient)
    return f"({item})" if is_loose or str(item).startswith("-") else str(item)


def symbol(name: str, source: Any = None, hint: int | None = None) -> Dim:
    return Symbol(name, source, hint).size


def atom_of(size: Size) -> Atom | None:
    return size.atom if isinstance(size, Dim) else None


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Dim) else {(): size.__index__()}


def _size(terms: Terms) -> Size:
    terms = {term: factor for term, factor in terms.items() if factor}
    return Dim(terms) if any(terms) else terms.get((), 0)


def apply(function: Callable[..., Any], *arguments: Any) -> Size:
    """`function(*arguments)`: now if the arguments are known, else whenever a shape is planned.

    The function must be pure, defined at module level, and must not raise. Arguments must be hashable. A compiled model
    refers to it by its module and name, so that module should be quick to import.
    """
    if is_static(arguments):
        return function(*arguments)
    return Dim({(Call(function, arguments),): 1})


def quotient(a: int, b: int) -> int:
    """Floor division that lets empty tensors through."""
    return a // b if b else 0


def _floor_divide(a: Size, b: Size) -> Size:
    if isinstance(b, Dim) or b <= 0:
        exact = exact_quotient(a, b)
        return apply(quotient, a, b) if exact is None else exact
    whole = _size({term: factor // b for term, factor in _terms(a).items()})
    rest = a - whole * b
    if not isinstance(rest, Dim):
        return whole
    common = math.gcd(b, *(factor for term, factor in rest.terms.items() if term))
    rest, b = _size({term: factor // common for term, factor in rest.terms.items()}), b // common
    offset = _terms(rest).get((), 0)
    inner = atom_of(rest - offset)
    if isinstance(inner, Call) and inner.function is quotient:
        top, bottom = inner.arguments
        if isinstance(bottom, int) and bottom > 0:  # (t//u + c)//b == (t + c*u)//(u*b): strided paths stay comparable
            return whole + (top + offset * bottom) // (bottom * b)
    return whole + apply(quotient, rest, b)


def exact_quotient(a: Size, b: Size) -> Size | None:
    """`a / b` if `b` provably divides `a`, else None."""
    if b == 0:
        return None
    lead, lead_factor = _leading(b)
    result: Size = 0
    while a != 0:
        term, factor = _leading(a)
        rest = list(term)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % lead_factor:
            return None
        step = _size({tuple(rest): factor // lead_factor})
        result, a = result + step, a - step * b
    return result


def _leading(size: Size) -> tuple[tuple[Atom, ...], int]:
    return max(_terms(size).items(), key=lambda item: (len(item[0]), [hash(atom) for atom in item[0]]))


def ceil_divide(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def minimum(a: Size, b: Size) -> Size:
    gap = a - b
    return apply(min, a, b) if isinstance(gap, Dim) else a if gap <= 0 else b


def maximum(a: Size, b: Size) -> Size:
    gap = a - b
    return apply(max, a, b) if isinstance(gap, Dim) else a if gap >= 0 else b


def symbols_in(item: Any) -> frozenset[Symbol]:
    """The symbols in a size, or in nested sequences that hold sizes."""
    found: frozenset[Symbol] = frozenset()
    pending = [item]
    for each in pending:
        if type(each) is Dim:
            found = found | each.symbols if found else each.symbols
        elif type(each) is not int and isinstance(each, (tuple, list)):
            pending += each
    return found


def is_static(item: Any) -> bool:
    return not symbols_in(item)


def known(size: Size) -> int:
    """A size that the caller has made sure is a number, as those of a constant are."""
    assert not isinstance(size, Dim), f"{size} is not known until the model runs"
    return size


def all_known(sizes: Iterable[Size]) -> tuple[int, ...]:
    return tuple(map(known, sizes))


def substitute(size: Sized, lookup: Callable[[Symbol], Size]) -> Sized:
    """`size` with every symbol replaced."""
    return _Substitution(lookup).of_size(size)


class _Substitution:
    def __init__(self, lookup: Callable[[Symbol], Size]) -> None:
        self._lookup, self._results = lookup, dict[Call, Size]()

    def of_size(self, size: Any) -> Any:
        if isinstance(size, tuple):
            return tuple(map(self.of_size, size))
        if not isinstance(size, Dim):
            return size
        if atom := size.atom:
            return self._of_atom(atom)
        return sum(math.prod(map(self._of_atom, term), start=factor) for term, factor in size.terms.items())

    def _of_atom(self, atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return self._lookup(atom)
        if atom not in self._results:
            arguments = [self.of_size(argument) for argument in atom.arguments]
            divides = atom.function is quotient and not is_static(arguments)
            self._results[atom] = arguments[0] // arguments[1] if divides else apply(atom.function, *arguments)
        return self._results[atom]


def with_factors(size: Size, change: Callable[[Size], Size]) -> Size:
    """`size` with `change` applied to each factor of each of its terms."""
    factors = ([change(Dim({(atom,): 1})) for atom in term] for term in _terms(size))
    return sum(math.prod(each, start=scale) for each, scale in zip(factors, _terms(size).values()))


def declared(size: Size) -> int | None:
    """The value of `size` if the inputs had their declared sizes, or None where the file declares none."""
    if any(symbol.hint is None for symbol in symbols_in(size)):
        return None
    return known(substitute(size, lambda symbol: symbol.hint or 0))


def typical(size: Size) -> int:
    """A plausible value of `size`, for choices that affect speed alone."""

    def guess(symbol: Symbol) -> int:
        is_batch = bare_symbols(symbol.source.shape[:1], symbol.source).get(symbol) == 0
        return symbol.hint or (1 if is_batch else _TYPICAL_SIZE)

    return known(substitute(size, guess))


def bare_symbols(sizes: Iterable[Size], source: Any) -> Mapping[Symbol, int]:
    """The symbols that `source` defines among `sizes`, each with its position."""
    atoms = ((size.atom, index) for index, size in enumerate(sizes) if isinstance(size, Dim))
    return {atom: index for atom, index in atoms if isinstance(atom, Symbol) and atom.source is source}
