"""Start engines in their own processes, and time them in turns."""

import argparse
import contextlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import workloads

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache" / "pdrt-peers"))
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1"}
# ONNX Runtime has no such switch, so it keeps the processor's whole instruction set.
AVX2_ONLY = {
    "PDRT_MAX_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Engine(NamedTuple):
    title: str
    library: str
    environment: str | None
    precisions: tuple[str, ...]


ENGINES = {
    "pdrt": Engine("pdrt", "pdrt", None, ("float32", "int16", "bfloat16", "int8")),
    "paddle2": Engine("Paddle 2.6", "paddle", "paddle2", ("float32", "bfloat16")),
    "paddle3": Engine("Paddle 3.3", "paddle", "paddle3", ("float32", "bfloat16")),
    "openvino": Engine("OpenVINO", "openvino", "engines", ("float32", "bfloat16", "int8")),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", "engines", ("float32", "int8")),
}


class EngineFailedError(Exception):
    """An engine could not convert, load or run a model. The message is the last line that it wrote."""

    def __init__(self, output):
        super().__init__(output.strip().rpartition("\n")[2][:200] or "it died with no message")


def tool(environment, name="python"):
    """A program of a peer's virtual environment, or of this one."""
    path = PEERS / environment / "bin" / name if environment else Path(sys.executable).with_name(name)
    if not path.exists():
        sys.exit(f"{path} is missing. Run: {HERE / 'install_peers.sh'} {environment}")
    return path


class Runner:
    """A model loaded by one engine. Use it in a `with` statement."""

    def __init__(self, engine, workload, args, precision="float32", files=None, variables=None, **options):
        engine = ENGINES[engine]
        command = [tool(engine.environment), HERE / "worker.py"]
        variables = os.environ | NO_TELEMETRY | (AVX2_ONLY if args.avx2 else {}) | (variables or {})
        shapes = {name: list(array.shape) for name, array in workload.feed().items()}
        self.opening = engine.library, *(files or workload.files()), args.threads, precision, shapes
        self.command, self.variables, self.options = command, variables, options

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
            self.process = stack.enter_context(subprocess.Popen(self.command, env=self.variables, **pipes))
            self.call("open", *self.opening, **self.options)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def call(self, method, *arguments, **options):
        """Call a method of `worker.Engine`."""
        try:
            pickle.dump((method, arguments, options), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            self.process.wait()
            self.log.seek(0)
            raise EngineFailedError(self.log.read()) from None


def take_turns(entrants, args):
    """Median milliseconds a call for each {key: (runner, feeds)}. Turns spread the machine's noise over all."""
    rounds = {key: [] for key in entrants}
    for runner, feeds in entrants.values():
        runner.call("time", feeds, 0)  # first calls plan and compile
    for _ in range(args.rounds):
        for key, (runner, feeds) in entrants.items():
            time.sleep(0.1)  # the last engine's idle threads may still be spinning
            rounds[key].append(statistics.median(runner.call("time", feeds, args.seconds)))
    return {key: statistics.median(times) for key, times in rounds.items()}


def parser(description):
    """The options that every benchmark has."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--models", type=Path, required=True, help="the folder that workloads' paths start from")
    options.add_argument("--workloads", type=Path, default=HERE / "workloads.toml", metavar="FILE")
    options.add_argument("--threads", type=int, default=2)
    options.add_argument("--avx2", action="store_true", help="cap the instruction set, where an engine allows")
    options.add_argument("--rounds", type=int, default=5, help="turns for each engine")
    options.add_argument("--seconds", type=float, default=0.5, help="the length of a turn")
    return options


def chosen(args, names):
    """The named workloads, or all."""
    known = workloads.read(args.workloads, args.models)
    if unknown := sorted(set(names) - set(known)):
        sys.exit(f"{args.workloads} has no workload {unknown}, only {list(known)}.")
    return [known[name] for name in names or known]
