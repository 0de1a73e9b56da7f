"""Loads object code into the process, once for each kernel."""

import ctypes
import functools
import itertools
import mmap
import os
import sys
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from pdrt.compile_lock import COMPILING

ENTRY = "entry"
"""The name of the one function in each object."""

_addresses: dict[bytes, int] = {}
_library_numbers = itertools.count()  # A name cannot be used again, even if linking was interrupted.


def why_memory_cannot_execute() -> str | None:
    """As under systemd's MemoryDenyWriteExecute, or SELinux without execmem. LLVM would end the process."""
    if sys.platform == "win32":
        return None
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    page = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    refused = protect(page.ctypes.data, page.size, mmap.PROT_READ | mmap.PROT_EXEC)
    return os.strerror(ctypes.get_errno()) if refused else None


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def address_of(object_code: np.ndarray) -> int:
    """Worker threads may be inside the code while the interpreter exits, so it is never unloaded."""
    code = object_code.tobytes()
    with COMPILING:
        if code not in _addresses:
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
            library = builder.link(_linker(), f"kernel{next(_library_numbers)}")
            library.detach()
            _addresses[code] = library[ENTRY]
        return _addresses[code]
