"""The tables of `pd_common.h`, `pd_types.h` and `pd_utils.h`: plain types, and the arrays that the host is given."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pdrt import inference
from pdrt.capi.memory import core, give, numbers, terminated
from pdrt.capi.objects import DTYPES, Slot
from pdrt.capi.table import Header
from pdrt.errors import InputError
from pdrt.runtime.inputs import LoD

common = Header("pd_common.h", ("<stddef.h>", "<stdint.h>", "<stdio.h>"))
types = Header("pd_types.h", ('"pd_common.h"',))
utils = Header("pd_utils.h", ('"pd_types.h"',))

_MACROS = {"__pd_give": "", "__pd_take": "", "__pd_keep": "", "TRUE": " 1", "FALSE": " 0"}
common.definitions += [f"#ifndef {name}\n#define {name}{value}\n#endif" for name, value in _MACROS.items()]
common.definitions.append("typedef int8_t PD_Bool;")


def _enum(name: str, prefix: str, first: int, *members: str) -> None:
    common.enum(name, {f"PD_{prefix}_{member}": at for at, member in enumerate(members, first)}, as_int32=True)


_enum("PD_PrecisionType", "PRECISION", 0, "FLOAT32", "INT8", "HALF")
_enum("PD_PlaceType", "PLACE", -1, "UNK", "CPU", "GPU", "XPU", "CUSTOM")
_enum("PD_DataType", "DATA", -1, "UNK", *(dtype.name.upper() for dtype in DTYPES))

# These have one layout, so one class serves for all.
Sized = types.struct("PD_OneDimArrayInt32", "size_t size", "int32_t* data")
types.struct("PD_OneDimArrayInt64", "size_t size", "int64_t* data")
types.struct("PD_OneDimArraySize", "size_t size", "size_t* data")
types.struct("PD_OneDimArrayCstr", "size_t size", "char** data")
types.struct("PD_TwoDimArraySize", "size_t size", "PD_OneDimArraySize** data")
types.struct("PD_Cstr", "size_t size", "char* data")
IOInfo = types.struct("PD_IOInfo", "PD_Cstr* name", "PD_OneDimArrayInt64* shape", "PD_DataType dtype")
types.struct("PD_IOInfos", "size_t size", "PD_IOInfo** io_info")


def dtype_number(dtype: np.dtype[Any]) -> int:
    return DTYPES.index(dtype) if dtype in DTYPES else -1


def give_array(elements: Sequence[Any], dtype: Any = np.uintp) -> int:
    return give(Sized(len(elements), give(np.array(elements, dtype)) if elements else None))


def give_text(text: str) -> int:
    return give_array(list(terminated(text)) if text else [], np.uint8)


def give_texts(texts: Sequence[str]) -> int:
    return give_array([give(terminated(text)) for text in texts])


def give_infos(slots: Sequence[Slot]) -> int:
    def info(slot: Slot) -> int:
        shape = give_array(slot.declared.shape, np.int64)
        return give(IOInfo(give_text(slot.name), shape, dtype_number(slot.declared.dtype)))

    return give_array([info(slot) for slot in slots])


def _words_at(address: int) -> list[int]:
    """The elements of an array of sizes or of pointers."""
    if not address:
        raise InputError("An array is null.")
    array = Sized.from_address(address)
    return numbers(array.data, np.uintp, array.size)


def lod_at(address: int) -> LoD:
    return [_words_at(level) for level in _words_at(address)]


def _destroy(kind: str, address: int | None) -> None:
    """Free a `PD_<kind>`, and all that it points to."""
    if not address:
        return
    if kind == "IOInfo":
        info = IOInfo.from_address(address)
        _destroy("Cstr", info.name)
        _destroy("OneDimArrayInt64", info.shape)
    elif kind in _POINTEES:
        for element in _words_at(address) if _POINTEES[kind] else ():
            _destroy(_POINTEES[kind], element)
        core.free(Sized.from_address(address).data)
    core.free(address)


_POINTEES = {
    **dict.fromkeys(("OneDimArrayInt32", "OneDimArrayInt64", "OneDimArraySize", "Cstr"), ""),
    "OneDimArrayCstr": "char",
    "TwoDimArraySize": "OneDimArraySize",
    "IOInfos": "IOInfo",
}
"""What the elements of each array point to, if they are pointers."""
for _kind in (*_POINTEES, "IOInfo"):
    utils.add(f"void PD_{_kind}Destroy(PD_{_kind}* given)", partial(_destroy, _kind), ("given",))
utils.add("const char* PD_GetVersion(void)", inference.get_version)
