"""How many threads to use, and holding BLAS to that number."""

import functools
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that affinity and any cgroup quota leave this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *cgroup_quotas(_CGROUP, Path("/proc/self/cgroup"))]))


def cgroup_quotas(root: Path, membership: Path) -> list[int]:
    """The CPU quota, in whole cores, of each cgroup that holds this process: its own and their ancestors."""
    quotas = []
    for line in _words(membership):
        _, controllers, path = line.split(":", 2) if line.count(":") >= 2 else ("", "other", "")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A joint mount is named after all its controllers, in either order, and need not have a link named "cpu".
        names = controllers, ",".join(reversed(controllers.split(","))), "cpu"
        mount = next((name for name in names if (root / name).is_dir()), "")
        for group in Path(path.lstrip("/")), *Path(path.lstrip("/")).parents:
            folder = root / mount / group
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = [int(word) for name in files for word in _words(folder / name) if word.isdigit()]
            if len(numbers) == 2:
                quotas.append(math.ceil(numbers[0] / numbers[1]))
    return quotas


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """BLAS has one thread count for the whole process, so the last call to finish restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._found: list[int] = []

    def call(self, threads: int, kernel: Callable[..., Any], /, *arrays: Any, **attrs: Any) -> Any:
        libraries = _blas_libraries()
        with self._lock:
            if not self._users:
                self._found = [library.get_num_threads() for library in libraries]
            self._users += 1
        try:
            for library in libraries:
                library.set_num_threads(threads)
            return kernel(*arrays, **attrs)
        finally:
            with self._lock:
                self._users -= 1
                for library, found in zip(libraries, () if self._users else self._found):
                    library.set_num_threads(found)


blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_limit.reset)
