"""Makes short jobs overlap. Left alone, one thread would finish a small model before the other had started."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_PAUSES = 300


def run_together(jobs: Sequence[Callable[[], T]], pausing_in: str | None) -> list[T]:
    """Run each job on its own thread, which gives way to the others between the lines of the package `pausing_in`."""
    start = threading.Barrier(len(jobs))

    def run(job: Callable[[], T]) -> T:
        start.wait()
        if pausing_in:
            sys.settrace(_pausing_tracer(pausing_in))
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


def _pausing_tracer(package: str) -> Callable[..., Any]:
    pauses = 0

    def trace(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        nonlocal pauses
        if pauses == _MOST_PAUSES or frame.f_globals.get("__name__", "").partition(".")[0] != package:
            return None
        pauses += 1
        time.sleep(1e-6)
        return trace

    return trace
