"""Tensor records: the contents of parameter files, the same in every era.

A record is uint32 0; uint64 LoD levels, each a uint64 size and that many bytes; uint32 0; an int32 size and a
TensorDesc of that size; then the elements in C order. A combined file has one per weight, sorted by name.
"""

import io
import math
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from pdrt.errors import ModelFormatError
from pdrt.files import limits, sniff
from pdrt.formats.dtypes import BFLOAT16, DTYPES, element_type
from pdrt.formats.schema import TensorDesc
from pdrt.graph import Value

_START = struct.Struct("<IQ")
_LEVEL = struct.Struct("<Q")
_TENSOR = struct.Struct("<Ii")
_MAX_LOD_LEVELS = 32
_MAX_DESC_BYTES = 1024


def read_weights(file: BinaryIO, label: str, weights: dict[str, Value], observe: Callable[[Any], object] = len) -> None:
    """Give each of `weights` its constant, from a file that must hold exactly those. `observe` sees every byte once."""
    kind = sniff.sniff(file.read(sniff.HEAD_BYTES))
    if kind not in (sniff.TENSORS, sniff.UNKNOWN) and (weights or kind is not sniff.EMPTY):
        raise ModelFormatError(f"Parameters were expected, but {sniff.describe(label, kind)}")
    reader = _Reader(file, label, observe)
    for name in sorted(weights):  # Code point order is the byte order of UTF-8.
        set_weight(weights[name], reader.record(name, weights[name].shape))
    if reader.left:
        raise reader.mismatch(f"{reader.left:,} bytes are left after the program's {len(weights)} weights")


def set_weight(weight: Value, array: np.ndarray) -> None:
    weight.constant, weight.dtype, weight.shape, weight.kind = array, array.dtype, array.shape, "tensor"


def write_record(file: BinaryIO, array: np.ndarray, as_bfloat16: bool = False) -> None:
    code = BFLOAT16.code if as_bfloat16 else element_type(array.dtype).code
    if as_bfloat16:
        array = (array.view(np.uint32) >> 16).astype(np.uint16)
    desc = TensorDesc(data_type=code, dims=array.shape).SerializeToString()
    file.write(_START.pack(0, 0) + _TENSOR.pack(0, len(desc)) + desc)
    file.write(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8).data)


class _Reader:
    def __init__(self, file: Any, label: str, observe: Callable[[Any], object]) -> None:
        self.file, self.label, self._observe = file, label, observe
        self.size = self.left = file.seek(0, io.SEEK_END)
        file.seek(0)

    def mismatch(self, problem: str) -> ModelFormatError:
        return ModelFormatError(
            f"{self.label}: {problem}. The file is damaged, cut short or belongs to another model; "
            "copy the program and its parameters again from the same export."
        )

    def record(self, name: str, declared: tuple[Any, ...]) -> np.ndarray:
        code, shape = self._header(name)
        count = math.prod(shape)
        # Quantisers change a weight's type and rank without telling the program, so only counts can be compared.
        if declared and min(declared) > 0 and math.prod(declared) != count:
            raise self.mismatch(f"weight {name!r} has shape {list(shape)}, but the program declares {list(declared)}")
        stored = np.dtype("<u2") if code == BFLOAT16.code else DTYPES[code].newbyteorder("<")
        self._claim(name, count * stored.itemsize)
        # Records start at any offset, so each is read into its own aligned array.
        raw = np.empty(count * stored.itemsize, np.uint8)
        if self.file.readinto(raw) != raw.size:
            raise self.mismatch(f"the file shrank while weight {name!r} was read")
        self._observe(raw)
        elements = raw.view(stored)
        if code == BFLOAT16.code:
            elements = (elements.astype(np.uint32) << 16).view(np.float32)
        try:
            array = elements.astype(DTYPES[code], copy=False).view(DTYPES[code]).reshape(shape)
        except ValueError:
            raise self.mismatch(f"weight {name!r} has the impossible shape {list(shape)}") from None
        array.flags.writeable = False
        return array

    def _header(self, name: str) -> tuple[int, tuple[int, ...]]:
        no_record = f"there is no tensor record for weight {name!r} at byte {self.size - self.left:,}"
        version, levels = self._unpack(name, _START)
        if version or levels > _MAX_LOD_LEVELS:
            raise self.mismatch(no_record)
        for _ in range(levels):
            (level_bytes,) = self._unpack(name, _LEVEL)
            self._read(name, level_bytes)
        version, desc_bytes = self._unpack(name, _TENSOR)
        if version or not 0 < desc_bytes <= _MAX_DESC_BYTES:
            raise self.mismatch(no_record)
        try:
            desc = TensorDesc.FromString(self._read(name, desc_bytes))
        except DecodeError:
            raise self.mismatch(no_record) from None
        shape = tuple(desc.dims)
        if not desc.HasField("data_type") or len(shape) > limits.RANK or min(shape, default=0) < 0:
            raise self.mismatch(no_record)
        if desc.data_type not in DTYPES:
            raise ModelFormatError(
                f"{self.label}: weight {name!r} has element type {desc.data_type}; pdrt has no such type."
            )
        return desc.data_type, shape

    def _unpack(self, name: str, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._read(name, layout.size))

    def _read(self, name: str, size: int) -> bytes:
        self._observe(data := self.file.read(self._claim(name, size)))
        return data

    def _claim(self, name: str, size: int) -> int:
        """Check that the file has `size` more bytes, before anything is allocated for them."""
        if size > self.left:
            end = self.size - self.left + size
            raise self.mismatch(f"weight {name!r} needs {end:,} bytes of a file that has only {self.size:,}")
        self.left -= size
        return size
