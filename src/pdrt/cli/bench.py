"""Measure a model's latency, throughput and peak memory.

Inputs are files, as for `pdrt run`, or are made up from --shape and the sizes that the model declares.
Of a picture with several pages, the first is used.
"""

import argparse
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pdrt.cli._inputs import InputReader, add_picture_arguments
from pdrt.cli._made_up import add_shape_argument, made_up_inputs
from pdrt.cli._models import add_device_arguments, add_model_argument, open_model
from pdrt.cli._text import printable
from pdrt.errors import ConfigError
from pdrt.model import LoDTensor, Model

_WARM_UP_SECONDS = 0.2
_FEWEST_RUNS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("inputs", nargs="+", default=[], metavar="[NAME=]FILE").required = False
    add_shape_argument(parser)
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure (default: 2)")
    parser.add_argument("--runs", type=int, metavar="N", help="measure this many runs instead")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--profile", action="store_true", help="also time each fused node")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="with --profile: write a Chrome trace")
    add_device_arguments(parser)
    add_picture_arguments(parser)


def _time_runs(model: Model, feed: dict[str, Any], seconds: float, runs: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < deadline:
        start = time.perf_counter()
        model.run(feed)
        times.append(time.perf_counter() - start)
    return times


def _peak_memory_mib() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def run(args: argparse.Namespace) -> int:
    if args.runs is not None and args.runs < 1:
        raise ConfigError("--runs must be at least 1.")
    if args.inputs and args.shape:
        raise ConfigError("Give input files or --shape, not both.")
    start = time.perf_counter()
    model = open_model(args)
    loading = time.perf_counter() - start
    reader = InputReader(model.engine.signature.inputs, model.engine.files[0], args)
    feed = next(reader.read_runs(args.inputs)) if args.inputs else made_up_inputs(model, args.shape)
    first, *_ = _time_runs(model, feed, _WARM_UP_SECONDS, 1)
    duration = (0, args.runs) if args.runs else (args.seconds, _FEWEST_RUNS)
    times = np.array(_time_runs(model, feed, *duration)) * 1e3
    shapes = {name: list((each.data if isinstance(each, LoDTensor) else each).shape) for name, each in feed.items()}
    percentiles = dict(zip(("min", "p50", "p90", "p99", "max"), np.percentile(times, (0, 50, 90, 99, 100)).tolist()))
    report: dict[str, Any] = {
        "model": model.engine.label,
        "backend": model.backend,
        "precision": model.precision,
        "inputs": shapes,
        "load_ms": loading * 1e3,
        "first_run_ms": first * 1e3,
        "runs": len(times),
        "latency_ms": percentiles | {"mean": float(times.mean())},
        "runs_per_second": 1e3 / float(times.mean()),
        "samples_per_second": 1e3 / float(times.mean()) * next((shape[0] for shape in shapes.values() if shape), 1),
        "peak_memory_mib": _peak_memory_mib(),
    }
    lines = _summary(report)
    if args.profile or args.trace:
        lines.append(_profile(model, feed, duration, args.trace, report))
    print(json.dumps(report, indent=2) if args.json else "\n".join(lines))
    return 0


def _summary(report: dict[str, Any]) -> list[str]:
    memory = report["peak_memory_mib"]
    return [
        printable(f"{report['model']} on {report['backend']} in {report['precision']}, inputs {report['inputs']}"),
        f"start       {report['load_ms']:.0f} ms to load, {report['first_run_ms']:.2f} ms for the first run",
        "latency     " + ", ".join(f"{name} {ms:.3f}" for name, ms in report["latency_ms"].items()) + " ms",
        f"throughput  {report['runs_per_second']:.1f} runs/s, {report['samples_per_second']:.1f} samples/s",
        *([f"memory      {memory:.0f} MiB at the process's peak"] if memory else []),
    ]


def _profile(
    model: Model, feed: dict[str, Any], duration: tuple[float, int], trace: Path | None, report: dict[str, Any]
) -> str:
    """On a second copy of the model, since timing each node slows a run a little."""
    timed, profile = model.engine.profiled()
    _time_runs(Model(timed), feed, _WARM_UP_SECONDS, 1)
    profile.clear()
    _time_runs(Model(timed), feed, *duration)
    peaks = timed.backend.measure_peaks()
    report |= {"peaks": peaks and peaks._asdict(), "profile": list(map(asdict, profile.slowest_first()))}
    if trace:
        try:
            profile.write_trace(trace)
        except OSError as error:
            raise ConfigError(f"The trace cannot be written to {trace}: {error.strerror}.") from error
    return "\n" + profile.table(peaks)
