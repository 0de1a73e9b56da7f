"""Records to bytes and back: a JSON document, then one aligned blob that holds each distinct array once.

JSON's objects stand for what it lacks, each with one key that says what. Classes and functions go by name. Only named
tuples are ever constructed, and no function is called.
"""

from __future__ import annotations

import functools
import importlib
import json
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pdrt.alignment import ALIGNMENT
from pdrt.compiled.arrays import ArrayPool, bytes_of

_BUILT_IN = frozenset({"builtins:min", "builtins:max", "builtins:bool", "_operator:add", "_operator:mul"})
_LENGTH_BYTES = 8


class NotData(Exception):
    """Something has no encoding, such as a closure or an object of a backend."""


def map_arrays(item: Any, change: Callable[[np.ndarray], np.ndarray]) -> Any:
    """`item` with each array in its tuples and dicts changed."""
    if isinstance(item, np.ndarray):
        return change(item)
    if type(item) is dict:
        return {name: map_arrays(each, change) for name, each in item.items()}
    if type(item) is tuple or _is_record(type(item)):
        return tuple.__new__(type(item), [map_arrays(each, change) for each in item])
    return item


def encode(item: Any, packages: Collection[str]) -> list[Any]:
    """Buffers, to be written one after another. `packages` are those whose classes and functions may be named."""
    encoder = _Encoder(packages)
    document = json.dumps(encoder.encode(item), separators=(",", ":")).encode()
    head = len(document).to_bytes(_LENGTH_BYTES, "little") + document
    return [head + bytes(-len(head) % ALIGNMENT), *encoder.blob]


def decode(data: np.ndarray, packages: Collection[str]) -> Any:
    """Its arrays are views of `data`."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    blob, named = data[end + -end % ALIGNMENT :], functools.cache(functools.partial(_resolve, packages))

    def array(dtype: str, shape: list[int], start: int) -> np.ndarray:
        return np.frombuffer(blob, dtype, math.prod(shape), start).reshape(shape)

    readers: dict[str, Callable[[Any], Any]] = {
        "t": tuple,
        "record": lambda parts: tuple.__new__(named(parts[0]), parts[1:]),
        "dict": dict,
        "array": lambda parts: array(*parts),
        "scalar": lambda held: held[()],
        "complex": lambda parts: complex(*parts),
        "dtype": np.dtype,
        "function": named,
    }
    return json.loads(data[_LENGTH_BYTES:end].tobytes(), object_pairs_hook=lambda only: readers[only[0][0]](only[0][1]))


class _Encoder:
    def __init__(self, packages: Collection[str]) -> None:
        self.blob: list[Any] = []
        self._packages, self._end = packages, 0
        self._pool, self._starts = ArrayPool(), dict[int, int]()
        self._names: dict[Any, str] = {}

    def encode(self, item: Any) -> Any:
        kind = type(item)
        if kind in (int, str, bool, float) or item is None:
            return item
        if kind in (tuple, list) or _is_record(kind):
            parts = [self.encode(each) for each in item]
            return parts if kind is list else {"t": parts} if kind is tuple else {"record": [self._name(kind), *parts]}
        if kind is dict:
            return {"dict": [[self.encode(name), self.encode(each)] for name, each in item.items()]}
        if kind is complex:
            return {"complex": [item.real, item.imag]}
        if isinstance(item, np.dtype):
            return {"dtype": item.str}
        if isinstance(item, np.generic):
            return {"scalar": self.encode(np.asarray(item))}
        if kind is np.ndarray and not item.dtype.hasobject:
            return {"array": [item.dtype.str, item.shape, self._place(item)]}
        return {"function": self._name(item)}

    def _place(self, array: np.ndarray) -> int:
        if id(array := self._pool.intern(array)) not in self._starts:
            self._starts[id(array)], padding = self._end, bytes(-array.nbytes % ALIGNMENT)
            self.blob += bytes_of(array), padding
            self._end += array.nbytes + len(padding)
        return self._starts[id(array)]

    def _name(self, item: Any) -> str:
        if not callable(item) or not hasattr(item, "__qualname__"):
            raise NotData(type(item))
        if item not in self._names:
            self._names[item] = name = f"{item.__module__}:{item.__qualname__}"
            if _resolve(self._packages, name) is not item:
                raise NotData(name)
        return self._names[item]


def _resolve(packages: Collection[str], name: str) -> Any:
    module, _, attribute = name.partition(":")
    if name not in _BUILT_IN and module.partition(".")[0] not in packages:
        raise NotData(name)
    return getattr(importlib.import_module(module), attribute, None)


def _is_record(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")
