"""Turns generators into object code: once for each process, and through the disk cache once for each machine."""

import contextlib
import json
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np

from pdrt import cache
from pdrt.compile_lock import COMPILING
from pdrt.interpreter import python_executable
from pdrt_backends.numpy.jit import emit_objects
from pdrt_backends.numpy.native.loader import ENTRY
from pdrt_backends.numpy.native.target import Target

__all__ = ["ENTRY", "KernelSource", "object_codes"]

_SOURCE_WORTH_A_HELPER = 300_000
"""Characters of IR, which take a few times as long to compile as a helper takes to start."""
_MOST_HELPERS = 7

_made: dict[tuple[str, str], np.ndarray] = {}
compilations = 0
"""How many functions this process had to compile."""


class KernelSource(NamedTuple):
    description: str
    """Within one process it must determine the source, which is asked for only if it is new."""
    source: Callable[[], str]


def object_codes(functions: Sequence[KernelSource], target: Target, threads: int = 1) -> list[np.ndarray]:
    """On disk a function is known by its IR, so no release or build can meet another's code."""
    global compilations
    with COMPILING:
        new = {each.description: each.source for each in functions if (target.key, each.description) not in _made}
        sources = {description: source() for description, source in new.items()}
        found = {source: cache.load("cpu", target.key + source) for source in sources.values()}
        missing = [source for source, code in found.items() if code is None]
        for source, code in _compile(missing, target, threads).items():
            cache.store("cpu", target.key + source, [code])
            found[source] = np.frombuffer(code, np.uint8)
        compilations += len(missing)
        _made.update({(target.key, description): np.asarray(found[source]) for description, source in sources.items()})
        return [_made[target.key, each.description] for each in functions]


def _compile(sources: list[str], target: Target, threads: int) -> dict[str, bytes]:
    """llvmlite lets one thread into LLVM at a time, so further cores take helper processes.

    Each helper works through its share from the front. This process works from the back of whichever share has most
    left, so it never waits, and needs no helper to start or survive.
    """
    machine = target.triple, target.cpu, target.llvm_features
    count = min(threads - 1, _MOST_HELPERS, sum(map(len, sources)) // _SOURCE_WORTH_A_HELPER)
    largest_first, codes = sorted(sources, key=len, reverse=True), dict[str, bytes]()
    shares = [deque(largest_first[first :: max(count, 1)]) for first in range(max(count, 1))]
    with contextlib.ExitStack() as cleanup:
        helpers = [(share, _start_helper(list(share), machine, cleanup)) for share in shares[:count]]
        while share := max(shares, key=len):
            source = share.pop()
            codes[source] = emit_objects.object_code(source, *machine)
            for share, finished in helpers:
                codes |= {share.popleft(): code for code in finished()[: len(share)]}
    return codes


def _start_helper(
    sources: list[str], machine: Sequence[str], cleanup: contextlib.ExitStack
) -> Callable[[], list[bytes]]:
    """The function that is returned gives the codes that the helper has finished since it was last called."""
    try:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pdrt-", ignore_cleanup_errors=True)))
        (folder / "job").write_text(json.dumps([str(Path(llvmlite.__file__).parents[1]), machine, sources]))
        command = python_executable(), "-I", "-S", emit_objects.__file__, folder
        quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        quiet["creationflags"] = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        cleanup.callback(cleanup.enter_context(subprocess.Popen(command, **quiet)).kill)
    except (OSError, TypeError):  # gevent raises the latter outside the main thread.
        return list
    awaited = deque(folder / str(number) for number in range(len(sources)))

    def finished() -> list[bytes]:
        codes = []
        while awaited and awaited[0].exists():
            codes.append(awaited.popleft().read_bytes())
        return codes

    return finished
