"""Notices when there are more busy threads than cores. Workers then cost more in waiting than they add."""

import sys
import time
from collections.abc import Callable

_WINDOW_SECONDS = 0.1
_PAUSE_SECONDS = 0.3
_FAIR_SHARE = 0.7
_FEWEST_PREEMPTIONS = 8


def _preemptions() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


class Oversubscription:
    """Threads update it without a lock, since a lost sample changes only when workers pause."""

    def __init__(self) -> None:
        self._wall = self._cpu = self._paused_until = 0.0
        self._preempted = _preemptions()

    def run(self, call: Callable[[bool], None]) -> None:
        """`call(with_workers)`."""
        wall, cpu = time.perf_counter(), time.thread_time()
        call(wall >= self._paused_until)
        now = time.perf_counter()
        self.record(now, now - wall, time.thread_time() - cpu)

    def record(self, now: float, wall: float, cpu: float) -> None:
        """A caller never sleeps in a run, so if it lost its core often and for long, others want that core."""
        self._wall, self._cpu = self._wall + wall, self._cpu + cpu
        if self._wall >= _WINDOW_SECONDS:
            before, self._preempted = self._preempted, _preemptions()
            if self._cpu < _FAIR_SHARE * self._wall and self._preempted - before >= _FEWEST_PREEMPTIONS:
                self._paused_until = now + _PAUSE_SECONDS + self._wall
            self._wall = self._cpu = 0.0
