"""Simulates PP-OCRv6 small detection on more threads than this machine has.

Each thread count gets its real table of steps. One thread runs that table, which times every step at the size of its
tasks. The tasks are then dealt to simulated threads, with a barrier after each step. Memory bandwidth is not modelled.
"""

import argparse
import heapq
import itertools
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import report

import pdrt
from pdrt_backends.numpy.native.layout import LINE, LaunchHeader, StepHeader, TableHeader
from pdrt_backends.numpy.native.segment import NativeSegment

THREADS = 1, 2, 8, 16, 64
SECONDS_A_THREAD_IN_BARRIER = 1.5e-7
"""Each thread that had a task moves a counter's cache line in turn. This assumes two such moves within one die."""


def steps_of(table):
    """Each step's header, and the timers of its launches."""
    at = len(TableHeader._fields)
    for _ in range(table[0]):
        step, timers = StepHeader(*table[at : at + len(StepHeader._fields)]), []
        launch_at = at + len(StepHeader._fields)
        for _ in range(step.launches):
            launch = LaunchHeader(*table[launch_at : launch_at + len(LaunchHeader._fields)])
            timers.append(launch.timer // LINE)
            launch_at += launch.words
        if step.bands:
            yield step, timers
        at += step.words


def task_shares(step):
    grains = -(-step.units // step.grain)
    edges = [min(grains * band // step.bands * step.grain, step.units) for band in range(step.bands + 1)]
    parts = np.diff([step.parts * index // step.slices for index in range(step.slices + 1)]) / step.parts
    return [share * units / step.units for share, units in itertools.product(parts, np.diff(edges))]


def finish_time(tasks, threads):
    free = [0.0] * threads
    for task in tasks:
        heapq.heapreplace(free, free[0] + task)
    return max(free) + SECONDS_A_THREAD_IN_BARRIER * (1 + min(len(tasks), threads)) * (threads > 1)


def timed_tables(model, shape, runs):
    """For each thread count: its table, and the least seconds of each launch."""
    calls = []
    with mock.patch.object(NativeSegment, "plan", autospec=True, side_effect=NativeSegment.plan) as plan:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        model(x)
        ((segment, sizes),) = (call.args for call in plan.call_args_list)
    for threads in THREADS:
        with mock.patch.object(segment, "_threads", threads):
            calls.append(segment.plan(sizes))
    session, least = model.engine.backend.new_session(), {}
    for _, (threads, sized) in itertools.product(range(runs), zip(THREADS, calls)):
        ticks = np.zeros((len(segment._image.launches), LINE), np.int64)
        start = time.perf_counter()
        segment.run(session, sized._replace(threads=1), [x], ticks.ctypes.data)
        seconds = ticks[:, 0] / ticks.sum() * (time.perf_counter() - start)
        least[threads] = np.minimum(least.get(threads, seconds), seconds)
    return {threads: (sized.table.tolist(), least[threads]) for threads, sized in zip(THREADS, calls)}, segment


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, metavar="DIR", required=True)
    parser.add_argument("--model", default="ppocr_v6_small_det")
    parser.add_argument("--shape", default="1x3x960x736")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--worst", type=int, default=0, help="list the steps that lose most at 16 threads")
    args = parser.parse_args()
    model = pdrt.load(args.models / args.model, precision=args.precision, threads=1)
    tables, segment = timed_tables(model, tuple(map(int, args.shape.split("x"))), args.runs)
    rows, efficiency = [], {}
    for threads, (table, seconds) in tables.items():
        steps = [(step, seconds[timers].sum(), timers) for step, timers in steps_of(table)]
        times = [finish_time([work * share for share in task_shares(step)], threads) for step, work, _ in steps]
        efficiency[threads] = tables[1][1].sum() / threads / sum(times)
        serial = sum(step.bands * step.slices == 1 for step, *_ in steps)
        rows.append([*map(str, (threads, len(steps), serial)), f"{seconds.sum() * 1e3:.1f}", f"{sum(times) * 1e3:.2f}"])
        rows[-1].append(f"{efficiency[threads]:.0%}")
        losses = sorted(zip(times, steps), key=lambda each: each[1][1] / threads - each[0])
        for taken, (step, work, timers) in losses[: args.worst * (threads == 16)]:
            names = [segment._image.launches[timer][1] for timer in timers]
            print(f"{taken * 1e6:.0f} us for {work / threads * 1e6:.0f}: {step.bands}x{step.slices} tasks of", *names)
    print(f"\n{report.processor()}; {args.model} in {args.precision}. A simulation.\n")
    report.print_table(["Threads", "Steps", "Serial steps", "Work, ms", "Simulated, ms", "Efficiency"], rows)
    return int(not report.meets("Efficiency at 16 threads", 100 * efficiency[16], at_least=70, unit="%"))


if __name__ == "__main__":
    sys.exit(main())
