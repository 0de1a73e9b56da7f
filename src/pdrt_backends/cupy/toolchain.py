"""Compiles kernels to cubins with Triton, which is used as a compiler only and needs no GPU.

It runs in child processes: they use every core, and keep Triton's LLVM and its crashes out of the user's process.
"""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import xxhash

from pdrt.interpreter import python_executable
from pdrt_backends.cupy.kernels.code import Kernel

SCRATCH_POINTERS = 2
"""Triton appends these to a kernel's parameters. Ours need no scratch memory."""
LOWEST_CAPABILITY = 80
_VERSIONS = ("3.6.", "3.7.", "3.8.", "3.9.")
_MOST_WORKERS, _KERNELS_WORTH_A_WORKER = 16, 3
_PTXAS_SETTINGS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMPDIR", "PYTHONHOME", "CONDA_PREFIX", "CUDA_HOME", *_PTXAS_SETTINGS)
"""The compiler sees no other variable: dozens of them change what Triton makes, and the cache would not know."""
_PRELUDE, _WORKER = Path(__file__).parent / "kernels" / "prelude.py", Path(__file__).parent / "triton_worker.py"


class Binary(NamedTuple):
    shared: int
    """Bytes of dynamic shared memory."""
    cubin: bytes

    def to_bytes(self) -> bytes:
        return self.shared.to_bytes(4, "little") + self.cubin

    @classmethod
    def from_bytes(cls, data: bytes) -> Binary:
        return cls(int.from_bytes(data[:4], "little"), data[4:])


@functools.cache
def identity() -> str | None:
    """Names all that a cubin depends on besides its kernel and target. None if there is no Triton that we can use."""
    try:
        version = importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        return None
    if not version.startswith(_VERSIONS):
        return None
    digest = xxhash.xxh3_64()
    for path in _PRELUDE, _WORKER, *_assemblers():
        digest.update(path.read_bytes())
    return f"Triton {version} ({digest.hexdigest()})"


def _assemblers() -> list[Path]:
    """Each ptxas that Triton may run. A build that ships none uses the one on the path."""
    spec = importlib.util.find_spec("triton")
    shipped = sorted(Path(spec.origin).parent.glob("backends/nvidia/bin/ptxas*")) if spec and spec.origin else []
    named = [*map(os.environ.get, _PTXAS_SETTINGS), None if shipped else shutil.which("ptxas")]
    return shipped + [Path(path) for path in named if path and os.path.isfile(path)]


def module_source(kernel: Kernel) -> str:
    return f"{_PRELUDE.read_text(encoding='utf-8')}\n\n{kernel.source}"


def build(kernels: Sequence[Kernel], capability: int) -> list[Binary | str]:
    """For each kernel, its binary or the reason that there is none."""
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS, -(-len(kernels) // _KERNELS_WORTH_A_WORKER))
    with tempfile.TemporaryDirectory(prefix="pdrt-") as folder, ThreadPoolExecutor(workers) as threads:
        stems = [Path(folder, f"kernel{index}") for index in range(len(kernels))]
        for stem, kernel in zip(stems, kernels):
            stem.with_suffix(".py").write_text(module_source(kernel), encoding="utf-8")
            job = kernel._asdict() | {"capability": capability, "scratch_pointers": SCRATCH_POINTERS}
            stem.with_suffix(".json").write_text(json.dumps(job), encoding="utf-8")
        logs = list(threads.map(_run_worker, (stems[first::workers] for first in range(workers))))
        return [_result(stem, logs[index % workers]) for index, stem in enumerate(stems)]


def _run_worker(stems: list[Path]) -> str:
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "TRITON_CACHE_DIR": str(stems[0].parent / "triton"),
    }
    try:
        done = subprocess.run(
            [python_executable(), _WORKER, *stems],
            env={name: os.environ[name] for name in _INHERITED if name in os.environ} | settings,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        return str(error)
    return f"the compiler exited with status {done.returncode}: {done.stderr[-1000:]}"


def _result(stem: Path, log: str) -> Binary | str:
    if (outcome := stem.with_suffix(".result")).exists():
        shared = json.loads(outcome.read_text(encoding="utf-8"))
        return shared if isinstance(shared, str) else Binary(shared, stem.with_suffix(".cubin").read_bytes())
    return log
