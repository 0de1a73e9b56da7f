"""The process's worker threads. They live in native code, and any model's run may borrow those that are idle."""

import ctypes
import functools
import os
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt_backends.numpy.native import loader
from pdrt_backends.numpy.native.builtins import built_in
from pdrt_backends.numpy.native.layout import LINE, MAX_THREADS, Mailbox, PoolHeader
from pdrt_backends.numpy.native.oversubscription import Oversubscription
from pdrt_backends.numpy.native.target import Target

_NativeFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("PyMem_RawCalloc", ctypes.pythonapi))
# CPython's locks are portable semaphores that need no GIL.
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
# Not `threading`, whose threads gevent and eventlet turn into coroutines.
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


@functools.cache
def executor(target: Target) -> list[int]:
    """The addresses of the caller's entry, the walk, and a worker's life."""
    return [loader.address_of(code) for code in built_in("executor", "object_codes", target)]


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Pool:
    def __init__(self) -> None:
        self.threads = 0
        self.address = 0
        self._run: Callable[[int, bytes], None]
        self._oversubscription = Oversubscription()
        self._growing = threading.Lock()

    def walk(self, table: np.ndarray, threads: int, arrays: list[np.ndarray], target: Target, timers: int = 0) -> None:
        """Run a table that was laid out for `threads`. `arrays` are the arena, then the other bases, all contiguous."""
        if self.threads < threads:
            self._grow(threads, target)

        def call(with_workers: bool) -> None:
            request = id(table), timers, with_workers, len(arrays), *map(id, arrays)  # a Request, and the arrays
            self._run(self.address, struct.pack(f"{len(request)}q", *request))

        if threads == 1:
            call(False)
        else:
            self._oversubscription.run(call)

    def _grow(self, threads: int, target: Target) -> None:
        """Make sure that a run can have `threads` threads, its own included."""
        with self._growing:
            if not self.threads:
                self._open(target)
            while self.threads < threads:
                mailbox, lock = self.threads * LINE, _new_lock()
                _acquire(lock, 1)
                self._words[mailbox : mailbox + len(Mailbox._fields)] = list(Mailbox(0, lock, self.address))
                self.threads += 1
                # If it cannot start, as under a limit on processes, its offers lapse and the others do its share.
                _start_thread(self._serve, self.address + 8 * mailbox)
                self._words[0] = self.threads - 1

    def _open(self, target: Target) -> None:
        words = LINE * MAX_THREADS
        # Never freed, since workers outlive the interpreter.
        self.address = -(-_allocate(words + LINE, 8) // 128) * 128
        self._words = (ctypes.c_int64 * words).from_address(self.address)
        give_way = ctypes.CDLL("kernel32").Sleep if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
        functions = map(_address, (_acquire, ctypes.pythonapi.PyThread_release_lock, give_way))
        run, walk, serve = executor(target)
        header = PoolHeader(0, walk, *functions)
        self._words[: len(header)] = list(header)
        self._run, self._serve = _NativeFunction(run), serve
        self.threads = 1


POOL = Pool()
if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads, so it starts its own.
    os.register_at_fork(after_in_child=POOL.__init__)  # type: ignore[misc]
