"""Where the time of a run goes, node by node."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pdrt.compiled import records
from pdrt.plugins import Peaks, RunnableSegment, Session
from pdrt.runtime.steps import Frame, Step

_EVENTS_KEPT = 100_000
_ROWS_SHOWN = 40


@dataclass(eq=False)
class Record:
    """One fused node, over all the runs so far."""

    op: str
    origin: str
    kernel: str = ""
    shape: tuple[int, ...] = ()
    calls: int = 0
    seconds: float = 0
    flops: int = 0
    """As the op is defined, so a kernel that needs fewer, such as Winograd's, may exceed the peak."""
    bytes: int = 0
    """Of its inputs, weights and outputs, whether or not they leave the cache."""


class Profile:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self._events: deque[tuple[Record, float, float, int]] = deque(maxlen=_EVENTS_KEPT)
        self.lock = threading.Lock()

    def timed(self, step: Step, record: records.Step, code: RunnableSegment | None, backend_name: str) -> Step:
        return _TimedStep(step, record, code, self, backend_name)

    def add(self, record: Record, start: float, seconds: float) -> None:
        record.calls += 1
        record.seconds += seconds
        self._events.append((record, start, seconds, threading.get_ident()))

    def clear(self) -> None:
        self._events.clear()
        for record in self.records:
            record.calls = record.seconds = record.flops = record.bytes = 0

    def slowest_first(self) -> list[Record]:
        return sorted((record for record in self.records if record.seconds), key=lambda record: -record.seconds)

    def table(self, peaks: Peaks | None, rows: int = _ROWS_SHOWN) -> str:
        def rate(amount: int, seconds: float, peak: float | None) -> str:
            per_second = amount / seconds / 1e9
            return f"{per_second:7.1f}" + (f" {per_second / peak:4.0%}" if peak else " " * 5) if amount else " " * 12

        records = self.slowest_first()
        total, (flops_peak, bytes_peak) = sum(record.seconds for record in records), peaks or (None, None)
        lines = [f"Measured peaks: {flops_peak:.0f} GFLOP/s, {bytes_peak:.0f} GB/s from memory."] if peaks else []
        lines.append(
            f"{'ms/call':>9} {'share':>6} {'calls':>6} {'GFLOP/s':>12} {'GB/s':>12}  kernel, result, Paddle op"
        )
        lines += [
            f"{each.seconds / each.calls * 1e3:9.4f} {each.seconds / total:6.1%} {each.calls:6} "
            f"{rate(each.flops, each.seconds, flops_peak)} {rate(each.bytes, each.seconds, bytes_peak)}  "
            f"{each.op}: {each.kernel}, {list(each.shape)}, {ascii(each.origin)[1:-1]}"
            for each in records[:rows]
        ]
        if rest := records[rows:]:
            lines.append(f"{'':9} {sum(each.seconds for each in rest) / total:6.1%} in {len(rest)} other nodes")
        return "\n".join(lines)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """In Chrome's trace format. Nodes whose kernels interleave are drawn one after another."""
        events = [
            {
                "name": record.op,
                "ph": "X",
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                "pid": os.getpid(),
                "tid": thread,
                "args": {"kernel": record.kernel, "origin": record.origin},
            }
            for record, start, seconds, thread in list(self._events)
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


class _TimedStep:
    def __init__(self, step: Step, record: records.Step, code: Any, profile: Profile, backend_name: str) -> None:
        self._step, self._inputs, self._code, self._profile = step, record.inputs, code, profile
        self._records = [Record(op, origin, f"plain {backend_name}") for op, origin in record.timed]
        profile.records += self._records
        if code and not hasattr(code, "timed_run"):
            self._records[0].kernel = f"a compiled segment of {len(record.timed)} nodes"
            self._code = None

    def plan(self, sizes: Any) -> Any:
        return self._step.plan(sizes[0]), sizes[1]

    def run(self, frame: Frame, session: Session, plan: Any) -> Sequence[Any]:
        start = time.perf_counter()
        if self._code:
            results, shares = self._code.timed_run(session, plan[0], [frame[slot] for slot in self._inputs])
        else:
            results, shares = self._step.run(frame, session, plan[0]), [(self._records[0].kernel, 1.0)]
            session.wait()
        elapsed = time.perf_counter() - start
        with self._profile.lock:
            for record, (kernel, share), (flops, bytes_, shape) in zip(self._records, shares, plan[1]):
                record.kernel, record.shape = kernel, shape
                record.flops, record.bytes = record.flops + flops, record.bytes + bytes_
                self._profile.add(record, start, elapsed * share)
                start += elapsed * share
        return results
