"""Turns generators into object code: once for each process, and through the disk cache once for each machine."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np

from pdrt import cache
from pdrt.compile_lock import COMPILING
from pdrt.interpreter import python_executable
from pdrt_backends.numpy.jit import emit_objects
from pdrt_backends.numpy.native.loader import ENTRY
from pdrt_backends.numpy.native.target import Target

__all__ = ["ENTRY", "Function", "object_codes"]

_SOURCE_WORTH_A_PROCESS = 150_000
"""Characters of IR, which take about twice as long to compile as a helper takes to start."""
_MOST_PROCESSES = 8

_made: dict[tuple[str, str], np.ndarray] = {}
compilations = 0
"""How many functions this process had to compile."""


class Function(NamedTuple):
    description: str
    """Within one process it must determine the source, which is asked for only if it is new."""
    source: Callable[[], str]


def object_codes(functions: Sequence[Function], target: Target, threads: int = 1) -> list[np.ndarray]:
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
    """llvmlite lets one thread into LLVM at a time, so further cores take further processes."""
    machine = target.triple, target.cpu, ",".join(f"+{name}" for name in sorted(target.features))
    count = max(1, min(threads, _MOST_PROCESSES, sum(map(len, sources)) // _SOURCE_WORTH_A_PROCESS))
    shares: list[list[str]] = [[] for _ in range(count)]
    for source in sorted(sources, key=len, reverse=True):
        min(shares, key=lambda share: sum(map(len, share))).append(source)
    with contextlib.ExitStack() as helpers:
        awaited = [_delegate(share, machine, helpers) for share in shares[1:]]
        codes = {source: emit_objects.object_code(source, *machine) for source in shares[0]}
        for results in awaited:
            codes |= results()
    return {source: codes.get(source) or emit_objects.object_code(source, *machine) for source in sources}


def _delegate(
    sources: list[str], machine: Sequence[str], helpers: contextlib.ExitStack
) -> Callable[[], dict[str, bytes]]:
    """Starts a helper. The function that is returned waits for its results, and gives none if it could not run."""
    try:
        with tempfile.TemporaryFile("w+") as job:  # A pipe to a helper that died could kill this process.
            json.dump([str(Path(llvmlite.__file__).parents[1]), machine, sources], job)
            job.seek(0)
            command = python_executable(), "-I", "-S", emit_objects.__file__
            helper = subprocess.Popen(command, stdin=job, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except (OSError, TypeError):  # gevent raises the latter outside the main thread.
        return dict
    helpers.enter_context(helper)
    helpers.callback(helper.kill)

    def results() -> dict[str, bytes]:
        output, _ = helper.communicate()
        return dict(zip(sources, map(bytes.fromhex, json.loads(output)))) if output.endswith(b"]") else {}

    return results
