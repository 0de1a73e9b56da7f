"""Whose inputs and outputs a call sees, when threads share a predictor.

In Paddle the last write wins. That stays so here, except that threads which each feed, run and read keep to their own
data. Another thread's newer write is known to be its own affair once it has read the answer, or once two threads have
been seen at work together. Where neither is so, a call waits a moment for that thread to go on, and is then refused.
"""

from __future__ import annotations

import threading
import weakref
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from pdrt.errors import StateError
from pdrt.runtime.inputs import LoD

PATIENCE_SECONDS = 1.0


class Caller:
    """What one thread has in hand. It dies with the thread."""

    def __init__(self, keys: int) -> None:
        self.author = Author(self)
        self.writes: list[Write | None] = [None] * keys
        self.run: Run | None = None

    def has_fed(self) -> bool:
        return any(write and not write.was_run for write in self.writes)


class Author:
    """What a write remembers of its thread."""

    def __init__(self, caller: Caller) -> None:
        self.caller = weakref.ref(caller)
        self.runs_begun = self.latest_run_read = 0
        self.was_passed_over = False
        """Whether another thread ran on its own inputs, although this one's were newer."""


class Action:
    __slots__ = ("author", "run_number")

    def __init__(self, author: Author) -> None:
        self.author, self.run_number = author, author.runs_begun + 1

    @property
    def is_claimed(self) -> bool:
        """Whether its thread went on to read the answer."""
        return self.author.latest_run_read >= self.run_number

    @property
    def is_left_behind(self) -> bool:
        return self.author.caller() is None and not self.is_claimed


class Write(Action):
    """An array, a shape or a LoD that one thread gave to an input."""

    __slots__ = ("is_private", "value", "was_run")

    def __init__(self, author: Author, value: Any, is_private: bool) -> None:
        super().__init__(author)
        self.value, self.was_run = value, False
        self.is_private = is_private
        """Whether the writer alone has seen `value`, and so may overwrite it."""


class Run(Action):
    """The outputs of one run. `arrays` stays None unless it succeeds."""

    __slots__ = ("arrays", "fed_by_runner", "lods", "passed_over", "read", "was_refused")

    def __init__(self, author: Author) -> None:
        super().__init__(author)
        self.fed_by_runner, self.was_refused = True, False
        self.arrays: list[np.ndarray] | None = None
        self.lods: list[LoD] = []
        self.read: set[int] = set()
        self.passed_over: tuple[Write, ...] = ()
        """Newer writes of other threads, on which Paddle would have run."""


class Sharing:
    """Hold `lock` to call any method. A key is an index into `names`, which has the input that it belongs to."""

    def __init__(self, names: list[str], tell_threads_apart: bool) -> None:
        self.lock = threading.Lock()
        self.busy: Author | None = None
        """The thread that is inside a call without holding the lock."""
        self._names = names
        self._writes: list[Write | None] = [None] * len(names)
        self._run: Run | None = None
        self._local = threading.local() if tell_threads_apart else SimpleNamespace()
        self._is_concurrent, self._overlap = False, threading.Condition(self.lock)

    def enter(self) -> Caller:
        """Start a call."""
        try:
            caller = self._local.caller
        except AttributeError:
            caller = self._local.caller = Caller(len(self._names))
        if self.busy is not None and self.busy is not caller.author:
            self._note_concurrency()
        return caller

    def write(self, caller: Caller, key: int, value: Any, is_private: bool = False) -> None:
        self._writes[key] = caller.writes[key] = Write(caller.author, value, is_private)

    def look(self, caller: Caller, key: int) -> Any:
        own, newest = caller.writes[key], self._writes[key]
        if own and newest and own is not newest:
            if self._is_concurrent:
                return own.value
            if not own.was_run and not self._takes_over(newest):
                self._await_concurrency(caller, newest, f"Another thread has fed the input {self._names[key]!r}")
                return own.value
        if newest and newest is not own:
            newest.is_private = False
        return newest and newest.value

    def begin_run(self, caller: Caller) -> tuple[Run, list[Any]]:
        """Where the outputs go, and the value of each key."""
        author = caller.author
        if author.was_passed_over and caller.has_fed():
            self._note_concurrency()
        run = caller.run = self._run = Run(author)
        author.runs_begun, author.was_passed_over = run.run_number, False
        values: list[Any] = []
        for write in caller.writes if caller.writes == self._writes else self._settle(caller, run):
            if write:
                write.was_run = True
            values.append(write and write.value)
        return run, values

    def run_to_read(self, caller: Caller, index: int, takes_data: bool) -> Run | None:
        """The run whose output `index` the caller means."""
        run = caller.run if caller.run is self._run else self._choose_run(caller, index, takes_data)
        if run is None:
            return None
        if run.was_refused:
            raise StateError("The outputs have no data: the latest run() was refused.")
        for write in run.passed_over:
            self._require_own_affair(caller, write, "Another thread has fed an input")
        if takes_data and run.arrays is not None:
            run.read.add(index)
            if run.author is caller.author:
                run.author.latest_run_read = run.run_number
        return run

    def _settle(self, caller: Caller, run: Run) -> list[Write | None]:
        """The writes for a run, where some of the newest are another thread's."""
        has_fed, kept = caller.has_fed(), list(caller.writes)
        for key, (own, newest) in enumerate(zip(caller.writes, self._writes)):
            if not own or not newest or own is newest:
                continue
            is_waiting = own.was_run and not has_fed and not newest.was_run
            if self._takes_over(newest) or (is_waiting and (newest.is_left_behind or not self._is_concurrent)):
                kept[key] = None
            elif own.was_run:
                run.was_refused = True
                _refuse(f"Another thread has fed the input {self._names[key]!r}")
            else:
                run.passed_over += (newest,)
                newest.author.was_passed_over = not newest.was_run
        caller.writes, run.fed_by_runner = kept, any(kept)
        for own, newest in zip(kept, self._writes):
            if newest and not own:
                newest.is_private = False
                if not has_fed and not newest.was_run and (writer := newest.author.caller()):
                    writer.run = run
        return [own or newest for own, newest in zip(kept, self._writes)]

    def _choose_run(self, caller: Caller, index: int, takes_data: bool) -> Run | None:
        """Where the newest run is another thread's."""
        own, newest = caller.run, self._run
        if own is None or newest is None:
            if newest and caller.has_fed():
                raise StateError("The outputs have no data: no run has succeeded on this thread's inputs.")
            return newest
        is_done = index in own.read
        is_for_others = not self._is_concurrent and not newest.is_claimed and (is_done or not newest.fed_by_runner)
        if is_for_others or self._takes_over(newest):
            caller.run = newest
            return newest
        if (is_done and takes_data) if self._is_concurrent else (is_done or own.author is not caller.author):
            _refuse("Another thread has called run()")
        self._require_own_affair(caller, newest, "Another thread has called run()")
        return own

    def _takes_over(self, newest: Action) -> bool:
        return newest.is_left_behind and not self._is_concurrent

    def _require_own_affair(self, caller: Caller, newer: Action, reason: str) -> None:
        if not (self._is_concurrent or newer.is_claimed):
            self._await_concurrency(caller, newer, reason)

    def _await_concurrency(self, caller: Caller, newer: Action, reason: str) -> None:
        if newer.author.caller() and newer.author is not caller.author:
            outer, self.busy = self.busy, caller.author
            try:
                self._overlap.wait(PATIENCE_SECONDS)
            finally:
                self.busy = outer
        if not self._is_concurrent:
            _refuse(reason)

    def _note_concurrency(self) -> None:
        self._is_concurrent = True
        self._overlap.notify_all()


def _refuse(reason: str) -> NoReturn:
    raise StateError(
        f"{reason} since this one did, so it is not clear whose data this call means. "
        "Give each thread its own predictor.clone(), or make all the calls on one thread."
    )
