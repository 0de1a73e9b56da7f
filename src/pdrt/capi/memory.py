"""The host's memory, and the objects that the host knows by an opaque pointer."""

import ctypes
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.errors import InputError, OutOfMemoryError, StateError

_MAX_RANK = 64
_WRITABLE = 0x200  # PyBUF_WRITE
# A ctypes array would do, but ctypes makes a class for each size.
_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Core:
    """The functions of native/core.cc."""

    def attach(self, path: bytes) -> None:
        library = ctypes.PyDLL(os.fsdecode(path))
        prototype = ctypes.PYFUNCTYPE
        self.fail = prototype(None, ctypes.c_char_p)(("pdrt_fail", library))
        self.allocate = prototype(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool)(("pdrt_allocate", library))
        self.free = prototype(None, ctypes.c_void_p)(("pdrt_free", library))


core = Core()


def view(address: int | None, dtype: Any, shape: Sequence[int]) -> np.ndarray:
    """An array over the host's memory."""
    if min(shape, default=0) < 0:
        raise InputError(f"{list(shape)} is not a shape: no size may be negative.")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not size:
        return np.empty(shape, dtype)
    if not address:
        raise InputError(f"A pointer to {size:,} bytes is null.")
    return np.frombuffer(_memory_view(address, size, _WRITABLE), dtype).reshape(shape)


def store(address: int, dtype: Any, number: int) -> None:
    view(address, dtype, [])[...] = number


def numbers(address: int | None, dtype: Any, count: int) -> list[int]:
    return view(address, dtype, [count]).tolist()


def shape_at(address: int | None, rank: int) -> list[int]:
    if not 0 <= rank <= _MAX_RANK:
        raise InputError(f"A shape has from 0 to {_MAX_RANK} sizes, not {rank}.")
    shape = numbers(address, np.int32, rank)
    if min(shape, default=0) < 0:
        raise InputError(f"{shape} is not a shape: give the real size of each dimension.")
    return shape


def text_at(address: int | None) -> str:
    if not address:
        raise InputError("A name is null.")
    return os.fsdecode(ctypes.string_at(address))


def texts_at(address: int | None, count: int) -> list[str]:
    return [text_at(each) for each in numbers(address, np.uintp, count)]


def allocate(size: int, for_delete: bool = False) -> int:
    """Memory that the host releases with `free`, or with `delete[]`."""
    if not (address := core.allocate(max(size, 1), for_delete)):
        raise OutOfMemoryError(f"There is no memory for a result of {size:,} bytes.")
    return address


def give(source: Any, for_delete: bool = False) -> int:
    """A copy, for the host to release, of a contiguous array, a struct or bytes."""
    data = np.frombuffer(source.reshape(-1) if isinstance(source, np.ndarray) else source, np.uint8)
    address = allocate(data.size, for_delete)
    view(address, np.uint8, data.shape)[...] = data
    return address


def terminated(text: str) -> bytes:
    return os.fsencode(text) + b"\0"


class Handles:
    """A pointer that is not listed here is refused, and never followed."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._texts: dict[int | None, dict[str, Any]] = {}

    def open(self, held: Any) -> int:
        self._objects[id(held)] = held
        return id(held)

    def find(self, handle: int, python_type: type, type_name: str) -> Any:
        held = self._objects.get(handle)
        if type(held) is not python_type:
            raise StateError(f"{handle:#x} is not a {type_name} of this library, or it has been destroyed.")
        return held

    def close(self, held: Any) -> None:
        if held is not None:
            self.release(id(held))

    def release(self, handle: int) -> None:
        del self._objects[handle]
        self._texts.pop(handle, None)

    def lend(self, text: str, owner: int | None) -> int:
        """A C string that lasts as long as the handle `owner`, or for ever."""
        lent = self._texts.setdefault(owner, {})
        return ctypes.addressof(lent.setdefault(text, ctypes.create_string_buffer(os.fsencode(text))))


handles = Handles()
