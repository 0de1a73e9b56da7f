"""Writes LLVM IR as text, through Python operators.

An integer is a Python int where it is known at compile time and a `Reg` where it is not, and the same generator code
serves both. Code is emitted already vectorised and unrolled, so no IR optimisation runs.
"""

from __future__ import annotations

import itertools
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from pdrt_backends.numpy.native.target import Target

Int: TypeAlias = "int | Reg"
Ints: TypeAlias = "Sequence[Int]"
Count: TypeAlias = "Int | None"
"""How many lanes of a vector to touch. None is all of them."""

UNBOUNDED = -1
"""The size of an outermost axis, which coordinates do not depend on."""

ELEMENTS = {
    "float32": "float",
    "int32": "i32",
    "int64": "i64",
    "bool": "i8",
    "uint8": "i8",
    "int8": "i8",
    "uint16": "i16",
    "int16": "i16",
}
"""How each dtype is stored."""


def _arithmetic(on_floats: str, on_ints: str, swapped: bool = False) -> Callable[[Reg, Any], Any]:
    def method(self: Reg, other: Any) -> Any:
        if self.element != "float" and type(other) is int and not (swapped and on_ints in ("sub", "udiv", "urem")):
            if other == (1 if on_ints in ("mul", "udiv") else 0) and on_ints not in ("and", "urem"):
                return self
            if not self.lanes and (on_ints, other) in (("mul", 0), ("urem", 1)):
                return 0
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        if on_ints in ("udiv", "urem") and not self.lanes and (swapped or isinstance(other, Reg)):
            b = self.k.larger(b, 1)  # an empty tensor must not trap
        return self.k.op(self.type, f"{on_floats if self.element == 'float' else on_ints} {a}, {b.name}")

    return method


def _comparison(on_floats: str, on_ints: str) -> Callable[[Reg, Any], Reg]:
    return lambda self, other: self.compare(on_floats if self.element == "float" else on_ints, other)


class Reg:
    """An SSA value or a constant. `//` and `%` are for numbers that are not negative."""

    __slots__ = ("element", "k", "lanes", "name", "type")

    def __init__(self, k: Emitter, type_: str, name: str) -> None:
        self.k, self.type, self.name = k, type_, name
        lanes, _, self.element = type_.strip("<>").rpartition(" x ")
        self.lanes = int(lanes or 0)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this value is not known until the kernel runs")

    def of(self, element: str) -> str:
        """This type with another element."""
        return f"<{self.lanes} x {element}>" if self.lanes else element

    def like(self, other: Any) -> Reg:
        if not isinstance(other, Reg):
            return self.k.constant(other, self.type)
        return self.k.splat(other, self.lanes) if self.lanes and not other.lanes else other

    def compare(self, predicate: str, other: Any) -> Reg:
        kind = "fcmp" if self.element == "float" else "icmp"
        return self.k.op(self.of("i1"), f"{kind} {predicate} {self}, {self.like(other).name}")

    def convert(self, instruction: str, element: str) -> Reg:
        return self.k.op(self.of(element), f"{instruction} {self} to {self.of(element)}")

    def reinterpret(self, type_: str) -> Reg:
        return self.k.op(type_, f"bitcast {self} to {type_}")

    def __neg__(self) -> Reg:
        return self.k.op(self.type, f"fneg {self}") if self.element == "float" else 0 - self

    def __invert__(self) -> Reg:
        return self ^ -1

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", True)
    __floordiv__, __rfloordiv__ = _arithmetic("", "udiv"), _arithmetic("", "udiv", True)
    __mod__, __rmod__ = _arithmetic("", "urem"), _arithmetic("", "urem", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")


class Pointer:
    """An address with an element type. Adding an integer moves it by that many elements."""

    def __init__(self, address: Reg, element: str) -> None:
        self.k, self.address, self.element = address.k, address, element

    def __add__(self, offset: Int) -> Pointer:
        if type(offset) is int and offset == 0:
            return self
        text = f"getelementptr {self.element}, {self.address}, {self.k.integer(offset)}"
        return Pointer(self.k.op("ptr", text), self.element)

    @property
    def word(self) -> Reg:
        return self.address.convert("ptrtoint", "i64")

    @property
    def item_bytes(self) -> int:
        return {"i8": 1, "i16": 2, "i64": 8, "ptr": 8}.get(self.element, 4)

    def as_(self, element: str) -> Pointer:
        return Pointer(self.address, element)

    def __getitem__(self, offset: Int) -> Reg:
        return self.k.op(self.element, f"load {self.element}, {(self + offset).address}, align 1")

    def __setitem__(self, offset: Int, value: Any) -> None:
        value = value if isinstance(value, Reg) else self.k.constant(value, self.element)
        self.k.do(f"store {value}, {(self + offset).address}, align 1")

    def load(self, offset: Int = 0, count: Count = None, fill: Any = 0, lanes: int = 0) -> Reg:
        """A vector. Only the first `count` elements are touched; the other lanes hold `fill`."""
        k, at = self.k, (self + offset).address
        type_ = f"<{lanes or k.lanes} x {self.element}>"
        if (mask := k.mask(count, lanes)) is None:
            return k.op(type_, f"load {type_}, {at}, align 1")
        return k.call(
            type_, "llvm.masked.load", at, k.constant(1, "i32"), mask, k.constant(fill, type_), overload=".p0"
        )

    def store(self, value: Reg, offset: Int = 0, count: Count = None) -> None:
        k = self.k
        if (mask := k.mask(count, value.lanes)) is None:
            self[offset] = value
        elif count == 1:  # LLVM 22 writes four bytes for a masked store of one truncated lane
            self[offset] = k.lane(value)
        else:
            at = (self + offset).address
            k.call("void", "llvm.masked.store", value, at, k.constant(1, "i32"), mask, overload=".p0", like=value)

    def broadcast(self, offset: Int = 0) -> Reg:
        return self.k.splat(self[offset])

    def repeated(self, offset: Int, count: int) -> Reg:
        """A vector of the same `count` elements over and over."""
        if count == 1:
            return self.broadcast(offset)
        part = self.load(offset, lanes=count)
        return self.k.shuffle(part, part, [lane % count for lane in range(self.k.lanes)])

    def prefetch(self, locality: int = 2) -> None:
        """Never faults. Locality 3 is the nearest cache."""
        flags = (self.k.constant(flag, "i32") for flag in (0, locality, 1))
        self.k.call("void", "llvm.prefetch", self.address, *flags, like=self.address)


class Emitter:
    """The body of one function."""

    def __init__(self, target: Target) -> None:
        self.target, self.lanes = target, target.lanes
        self.floats = f"<{self.lanes} x float>"
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._names, self._block = itertools.count(), "entry"

    def module(self, name: str, parameters: Sequence[Reg]) -> str:
        head = f"define void @{name}({', '.join(map(str, parameters))}) nounwind "
        # On Windows, LLVM calls the system's __chkstk for a large frame, and would take this value for a symbol.
        probes = "" if "windows" in self.target.triple else '"probe-stack"="inline-asm" '
        head += f'"min-legal-vector-width"="{32 * self.lanes}" "no-builtins" {probes}{{'
        return "\n".join([*self._declarations, head, "entry:", *self._entry, *self._lines, "ret void", "}"])

    def op(self, type_: str, text: str) -> Reg:
        name = f"%v{next(self._names)}"
        self._lines.append(f"{name} = {text}")
        return Reg(self, type_, name)

    def do(self, text: str) -> None:
        self._lines.append(text)

    def call(
        self, result: str, function: str, *arguments: Reg, overload: str | None = "", like: Reg | None = None
    ) -> Any:
        """An intrinsic, overloaded on the type of `like` or else of the result, unless `overload` is None."""
        if overload is not None:
            typed = like if like is not None else Reg(self, result, "")
            element = {"float": "f32", "ptr": "p0"}.get(typed.element, typed.element)
            function += f".{f'v{typed.lanes}' if typed.lanes else ''}{element}{overload}"
        self._declarations[f"declare {result} @{function}({', '.join(each.type for each in arguments)})"] = None
        text = f"call {result} @{function}({', '.join(map(str, arguments))})"
        return self.do(text) if result == "void" else self.op(result, text)

    def constant(self, number: Any, type_: str = "") -> Reg:
        """By default a vector of floats."""
        value = Reg(self, type_ or self.floats, "")
        if value.element == "float":
            (rounded,) = struct.unpack("f", struct.pack("f", number))
            text = "0x" + struct.pack(">d", rounded).hex()
        else:
            text = str(int(number) & 1 if value.element == "i1" else int(number))
        value.name = f"splat ({value.element} {text})" if value.lanes else text
        return value

    def integer(self, value: Int) -> Reg:
        return value if isinstance(value, Reg) else self.constant(value, "i64")

    def as_float(self, value: Int) -> Reg:
        return self.integer(value).convert("sitofp", "float")

    def splat(self, scalar: Reg, lanes: int = 0) -> Reg:
        type_ = f"<{lanes or self.lanes} x {scalar.type}>"
        first = self.op(type_, f"insertelement {type_} poison, {scalar}, i32 0")
        return self.shuffle(first, first, [0] * first.lanes)

    def shuffle(self, a: Reg, b: Reg, picks: Sequence[int]) -> Reg:
        indices = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.op(f"<{len(picks)} x {a.element}>", f"shufflevector {a}, {b}, {indices}")

    def lane(self, vector: Reg, index: int = 0) -> Reg:
        return self.op(vector.element, f"extractelement {vector}, i32 {index}")

    def vector(self, element: str, items: Sequence[int]) -> Reg:
        return Reg(self, f"<{len(items)} x {element}>", f"<{', '.join(f'{element} {item}' for item in items)}>")

    def floats_of(self, items: Sequence[float]) -> Reg:
        return Reg(self, self.floats, f"<{', '.join(str(self.constant(item, 'float')) for item in items)}>")

    def mask(self, count: Count, lanes: int = 0) -> Reg | None:
        """The first `count` lanes, or None if that is all of them."""
        lanes = lanes or self.lanes
        if isinstance(count, Reg):
            return self.vector("i32", range(lanes)) < self.clamp(count, 0, lanes).convert("trunc", "i32")
        return None if count is None or count >= lanes else self.vector("i1", [int(i < count) for i in range(lanes)])

    def select(self, condition: Any, a: Any, b: Any) -> Any:
        if not isinstance(condition, Reg):
            return a if condition else b
        if isinstance(a, Pointer):
            return Pointer(self.select(condition, a.address, b.address), a.element)
        typed = a if isinstance(a, Reg) else b if isinstance(b, Reg) else self.integer(0)
        return self.op(typed.type, f"select {condition}, {typed.like(a)}, {typed.like(b)}")

    def larger(self, a: Any, b: Any) -> Any:
        return self.select(a > b, a, b)

    def smaller(self, a: Any, b: Any) -> Any:
        return self.select(a < b, a, b)

    def clamp(self, x: Any, low: Any, high: Any) -> Any:
        """A NaN passes through."""
        return self.smaller(high, self.larger(low, x))

    def within(self, index: Int, size: Int) -> Reg:
        """0 <= index < size."""
        return self.integer(index).compare("ult", size)

    def fma(self, a: Reg, b: Any, c: Any) -> Reg:
        return self.call(a.type, "llvm.fma", a, a.like(b), a.like(c)) if self.target.has_fma else a * b + c

    def stack(self, element: str, count: int) -> Pointer:
        name = f"%v{next(self._names)}"
        self._entry.append(f"{name} = alloca [{count} x {element}], align 64")
        return Pointer(Reg(self, "ptr", name), element)

    def _enter(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    @contextmanager
    def when(self, condition: Any, carry: list[Reg] | None = None) -> Iterator[None]:
        """Run the block if `condition` holds. It may replace the items of `carry`."""
        carry = [] if carry is None else carry
        label, before, initial = f"b{next(self._names)}", self._block, list(carry)
        condition = condition if isinstance(condition, Reg) else self.constant(condition, "i1")
        self.do(f"br {condition}, label %{label}, label %{label}.end")
        self._enter(label)
        yield
        self.do(f"br label %{label}.end")
        inside = self._block
        self._enter(f"{label}.end")
        carry[:] = [
            self.op(old.type, f"phi {old.type} [{old.name}, %{before}], [{old.like(new).name}, %{inside}]")
            for old, new in zip(initial, carry)
        ]

    @contextmanager
    def repeat(self, state: list[Any]) -> Iterator[None]:
        """Run the block at least once. It replaces the items of `state`, then appends whether to go round again."""
        label, before, initial = f"b{next(self._names)}", self._block, [self.integer(each) for each in state]
        self.do(f"br label %{label}")
        self._enter(label)
        top = len(self._lines)
        state[:] = phis = [Reg(self, each.type, f"%v{next(self._names)}") for each in initial]
        yield
        self.do(f"br {state.pop()}, label %{label}, label %{label}.end")
        self._lines[top:top] = [
            f"{phi.name} = phi {phi.type} [{old.name}, %{before}], [{phi.like(new).name}, %{self._block}]"
            for phi, old, new in zip(phis, initial, state, strict=True)
        ]
        self._enter(f"{label}.end")

    def loop(
        self, start: Int, stop: Int, step: Int = 1, carry: list[Any] | None = None, never_empty: bool = False
    ) -> Iterator[Int]:
        """`for i in k.loop(...)` emits its body once, or not at all. The body may replace the items of `carry`."""
        carry = [] if carry is None else carry
        if not (isinstance(start, Reg) or isinstance(stop, Reg) or isinstance(step, Reg)) and stop - start <= step:
            yield from range(start, stop, step)
            return
        carry[:] = map(self.integer, carry)
        with self.when(never_empty or start < stop, carry):
            state = [start, *carry]
            with self.repeat(state):
                index, *carry[:] = state
                yield index
                state[:] = [following := index + step, *carry, following < stop]
            carry[:] = map(self.integer, state[1:])

    def unravel(self, index: Int, sizes: Ints) -> list[Int]:
        """The first size is never read, so it may be `UNBOUNDED`."""
        coordinates: list[Int] = []
        for size in reversed(sizes[1:]):
            index, coordinates = index // size, [index % size, *coordinates]
        return [index, *coordinates][: len(sizes)]

    def grid(self, start: Int, stop: Int, sizes: Ints) -> Iterator[tuple[Int, list[Int]]]:
        """A loop that also gives its index as coordinates in `sizes`, without dividing on each trip."""
        coordinates = self.unravel(start, sizes)
        for index in self.loop(start, stop, carry=coordinates):
            yield index, list(coordinates)
            step: Int = 1
            for axis in reversed(range(len(sizes))):
                moved = self.integer(coordinates[axis] + step)
                if axis:
                    wraps = moved.equals(sizes[axis])
                    moved, step = self.select(wraps, 0, moved), wraps.convert("zext", "i64")
                coordinates[axis] = moved

    def vectors(self, size: Int, carry: list[Any] | None = None) -> Iterator[tuple[Int, Count]]:
        """Cover `size` elements with (offset, count): a loop over whole vectors, then a part of one."""
        whole = size // self.lanes * self.lanes
        for offset in self.loop(0, whole, self.lanes, carry):
            yield offset, None
        if isinstance(size, Reg):
            with self.when(whole < size, carry):
                yield whole, size - whole
        elif whole < size:
            yield whole, size - whole

    def overlapping_vectors(self, size: Int) -> Iterator[tuple[Int, Count]]:
        """Like `vectors` with half the code, for bodies that may do an element twice."""
        if isinstance(size, Reg) or size < self.lanes:
            yield from self.vectors(size)
        else:
            for offset in self.loop(0, size, self.lanes):
                yield (self.smaller(offset, size - self.lanes) if size % self.lanes else offset), None

    def across(self, vector: Reg, combine: Callable[[Reg, Reg], Reg]) -> Reg:
        """Every lane combined with every other."""
        distance = vector.lanes
        while distance := distance // 2:
            vector = combine(vector, self.shuffle(vector, vector, [lane ^ distance for lane in range(vector.lanes)]))
        return vector

    def fold_neighbours(
        self, vectors: Sequence[Reg], count: int, combine: Callable[[Reg, Reg], Reg] = operator.add
    ) -> list[Reg]:
        """Each `count` lanes combined into one, in order. Lanes past the last result repeat earlier ones."""
        evens, odds = range(0, 2 * self.lanes, 2), range(1, 2 * self.lanes, 2)
        for _ in range(count.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
            vectors = [combine(self.shuffle(*pair, evens), self.shuffle(*pair, odds)) for pair in pairs]
        return list(vectors)


def dot(coordinates: Ints, strides: Ints) -> Int:
    return sum(coordinate * stride for coordinate, stride in zip(coordinates, strides))
