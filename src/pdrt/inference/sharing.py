"""Whose inputs and outputs a call sees, when threads share a predictor.

Until two calls overlap, the program may be serial: a call gets the newest write, as in Paddle, or is refused if the
thread may have meant its own. From then on it is concurrent, and each thread gets its own. Concurrent threads can
interleave with no overlap by chance, so one that cuts into another's work first waits a moment for it to call.
"""

from __future__ import annotations

import threading
import weakref
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from pdrt.errors import StateError
from pdrt.runtime.inputs import LoD

PATIENCE_SECONDS = 0.1
MOST_WAITS = 10


class Write:
    """An array, a shape or a LoD that one thread gave to an input."""

    __slots__ = ("is_private", "value", "was_run", "writer")

    def __init__(self, value: Any, writer: Caller, is_private: bool) -> None:
        self.value, self.writer, self.was_run = value, writer.ref, False
        self.is_private = is_private
        """Whether the writer alone has seen `value`, and so may overwrite it."""


class Run:
    """The outputs of one run. `arrays` stays None unless it succeeds."""

    __slots__ = ("arrays", "fed_by_runner", "lods", "read", "runner", "was_refused")

    def __init__(self, runner: Caller) -> None:
        self.runner, self.fed_by_runner, self.was_refused = runner.ref, True, False
        self.arrays: list[np.ndarray] | None = None
        self.lods: list[LoD] = []
        self.read: set[int] = set()

    def describe(self, index: int) -> Any:
        return self.arrays and (self.arrays[index].shape, self.arrays[index].dtype, self.lods[index])


class Caller:
    """What one thread has done with a predictor. It dies with the thread."""

    def __init__(self, keys: int) -> None:
        self.ref = weakref.ref(self)
        self.writes: list[Write | None] = [None] * keys
        self.run: Run | None = None
        self.waited_for: set[tuple[str, int]] = set()
        """The step of each thread that waited for this one in vain, and this one's stage then."""

    def has_fed(self) -> bool:
        return any(write and not write.was_run for write in self.writes)

    def stage(self) -> int | None:
        """-1 between feeding and running, then the number of outputs read, and None with nothing left to do."""
        if self.has_fed():
            return -1
        run = self.run
        return len(run.read) if run and run.fed_by_runner and run.arrays and len(run.read) < len(run.arrays) else None


class Sharing:
    """Hold `lock` to call any method. A key is an index into `names`, which has the input that it belongs to."""

    def __init__(self, names: list[str], tell_threads_apart: bool) -> None:
        self.lock = threading.Lock()
        self.busy: weakref.ref[Caller] | None = None
        """The thread that is inside a call without holding the lock."""
        self._names = names
        self._writes: list[Write | None] = [None] * len(names)
        self._run: Run | None = None
        self._local = threading.local() if tell_threads_apart else SimpleNamespace()
        self._callers: weakref.WeakSet[Caller] = weakref.WeakSet()
        self._is_shared = self._is_concurrent = False
        self._overlap, self._waits_left = threading.Condition(self.lock), MOST_WAITS

    def enter(self, step: str | None = None) -> Caller:
        """Start a call. One that names its `step` may wait, without the lock, for other threads."""
        try:
            caller = self._local.caller
        except AttributeError:
            caller = self._local.caller = Caller(len(self._names))
            self._callers.add(caller)
            self._is_shared = len(self._callers) > 1
        if self._is_shared and not self._is_concurrent:
            if self.busy not in (None, caller.ref):
                self._is_concurrent = True
                self._overlap.notify_all()
            elif step:
                self._wait_for_others(caller, step)
        return caller

    def write(self, caller: Caller, key: int, value: Any, is_private: bool = False) -> None:
        self._writes[key] = caller.writes[key] = Write(value, caller, is_private)

    def renew(self, caller: Caller, key: int) -> None:
        """Write the caller's own value again."""
        if write := caller.writes[key]:
            write.was_run, self._writes[key] = False, write

    def look(self, caller: Caller, key: int) -> Any:
        own, write = caller.writes[key], self._writes[key]
        if own and write and own is not write:
            if self._is_concurrent or (isinstance(own.value, tuple | list) and own.value == write.value):
                return own.value
            self._require_handed_over(key, write, caller.has_fed())
        if write and write is not own:
            write.is_private = False
        return write and write.value

    def begin_run(self, caller: Caller) -> tuple[Run, list[Any]]:
        """Where the outputs go, and the value of each key."""
        run = caller.run = self._run = Run(caller)
        values: list[Any] = []
        for write in caller.writes if caller.writes == self._writes else self._settle(caller, run):
            if write:
                write.was_run = True
            values.append(write and write.value)
        return run, values

    def run_to_read(self, caller: Caller, index: int, takes_data: bool) -> Run | None:
        """The run whose output `index` the caller means."""
        run = caller.run if caller.run is self._run else self._choose_run(caller, index, takes_data)
        if run and run.was_refused:
            _refuse("The latest run() was refused")
        return run

    def _wait_for_others(self, caller: Caller, step: str) -> None:
        """A serial program pays for this only once for each thread, step and stage, and `MOST_WAITS` times in all."""
        if not self._waits_left:
            return
        is_worth_waiting = False
        for other in self._callers:
            if other is not caller and (stage := other.stage()) is not None and (step, stage) not in other.waited_for:
                other.waited_for.add((step, stage))
                is_worth_waiting = True
        if is_worth_waiting:
            self._waits_left -= 1
            outer = self.busy
            try:
                self.busy = caller.ref
                self._overlap.wait(PATIENCE_SECONDS)
            finally:
                self.busy = outer

    def _settle(self, caller: Caller, run: Run) -> list[Write | None]:
        """The writes for a run, where some of the newest are another thread's."""
        has_fed, kept = caller.has_fed(), list(caller.writes)
        run.was_refused = True  # so that no later read passes off an earlier answer as this one
        for key, (own, newest) in enumerate(zip(caller.writes, self._writes)):
            if own and newest and own is not newest and (own.was_run or not self._is_concurrent):
                self._require_handed_over(key, newest, has_fed)
                kept[key] = None
        caller.writes, run.fed_by_runner, run.was_refused = kept, any(kept), False
        for own, newest in zip(kept, self._writes):
            if newest and not own:
                newest.is_private = False
                if not has_fed and not newest.was_run and (writer := newest.writer()):
                    writer.run = run
        return [own or newest for own, newest in zip(kept, self._writes)]

    def _require_handed_over(self, key: int, newest: Write, has_fed: bool) -> None:
        """Refuse another thread's write, unless it must be meant to replace the caller's own."""
        has_ended = newest.writer() is None
        is_meant = (has_ended and not has_fed) if self._is_concurrent else (has_ended or not has_fed)
        if newest.was_run or not is_meant:
            _refuse(f"Another thread has fed the input {self._names[key]!r} since this one did")

    def _choose_run(self, caller: Caller, index: int, takes_data: bool) -> Run | None:
        """Where the newest run is another thread's."""
        if caller.run and not self._is_concurrent:
            self._wait_for_others(caller, "read")
        own, newest = caller.run, self._run
        if own is None or newest is None or own is newest:
            return own or (None if self._is_concurrent and caller.has_fed() else newest)
        has_read = index in own.read
        if self._is_concurrent:
            if not (has_read and takes_data):
                return own
        elif not newest.read and (has_read or newest.runner() is None or not newest.fed_by_runner):
            caller.run = newest
            return newest
        elif not takes_data and own.describe(index) == newest.describe(index):
            return newest
        _refuse("Another thread has called run() since this one did")


def _refuse(reason: str) -> NoReturn:
    raise StateError(
        f"{reason}, so it is not clear whose data this call means. "
        "Give each thread its own predictor.clone(), or make all the calls on one thread."
    )
