"""Counts the core ops that a backend runs itself, and those that it leaves to pdrt's kernels."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, SimpleNamespace
from typing import Any
from unittest import mock

from pdrt.graph import Node
from pdrt.ops import OPS
from pdrt.plugins import Backend, Options, RunnableSegment, Segment
from pdrt.plugins.manager import Plugins


class OpUsage:
    """How many times each core op ran: in a compiled segment, in the plugin's own kernel, and in pdrt's."""

    def __init__(self) -> None:
        self.compiled, self.own, self.default = Counter[str](), Counter[str](), Counter[str]()

    def __str__(self) -> str:
        rows = [("core op", "compiled", "own kernel", "pdrt's kernel")]
        for op in sorted({*self.compiled, *self.own, *self.default}):
            rows.append((op, str(self.compiled[op]), str(self.own[op]), str(self.default[op])))
        table = ["{:<24}{:>10}{:>12}{:>15}".format(*row) for row in rows]
        return "\n".join([*table, f"The plugin ran {len({*self.compiled, *self.own})} of these {len(rows) - 1} ops."])


@contextmanager
def counting_ops() -> Iterator[dict[str, OpUsage]]:
    """Give the usage by backend name, for the models opened meanwhile, except those that ask for plain kernels."""
    usage, open_backend = defaultdict[str, OpUsage](OpUsage), Plugins.open_backend

    def open_counted(plugins: Plugins, options: Options) -> Any:
        backend = open_backend(plugins, options)
        return _CountedBackend(backend, usage[backend.name]) if options.compiled else backend

    with mock.patch.object(Plugins, "open_backend", open_counted):
        yield usage


_COUNTING = threading.Lock()


def _count(counter: Counter[str], ops: Sequence[str]) -> None:
    with _COUNTING:
        counter.update(ops)


class _CountedBackend:
    identity = None  # A cached model would not show its nodes.
    kernel_overrides_compiler = False  # `kernel` always gives a function here, so `_accepts` decides instead.

    def __init__(self, backend: Backend, usage: OpUsage) -> None:
        self._backend, self._usage, self.__module__ = backend, usage, backend.__module__
        self.compiler = backend.compiler and SimpleNamespace(accepts=self._accepts, compile=self._compile)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def kernel(self, node: Node, default: Callable[..., Any]) -> Callable[..., Any]:
        """A plugin's function may only wrap pdrt's, or fall back on it, so what counts is whether that is entered."""
        kernel, op, definition = self._backend.kernel(node, default), node.op, OPS[node.op].kernel.__code__

        def counted(*arrays: Any, **attrs: Any) -> Any:
            counter, earlier = self._usage.own, sys.getprofile()

            def watch(frame: FrameType, event: str, argument: object) -> None:
                nonlocal counter
                if frame.f_code is definition:
                    counter = self._usage.default

            sys.setprofile(watch)
            try:
                return kernel(*arrays, **attrs)
            finally:
                sys.setprofile(earlier)
                _count(counter, [op])

        return counted

    def _accepts(self, node: Node) -> bool:
        backend, default = self._backend, self._backend.default_kernel(node.op)
        is_overridden = backend.kernel_overrides_compiler and backend.kernel(node, default) is not default
        return backend.compiler is not None and backend.compiler.accepts(node) and not is_overridden

    def _compile(self, segment: Segment) -> SimpleNamespace:
        assert self._backend.compiler is not None
        code = self._backend.compiler.compile(segment)
        return SimpleNamespace(code=code, sizes=code.sizes, ops=[node.op for node in segment.nodes])

    def save_segments(self, compiled: Sequence[SimpleNamespace]) -> Sequence[Any]:
        saved = self._backend.save_segments([each.code for each in compiled])
        return list(zip(saved, [each.ops for each in compiled]))

    def restore_segments(self, saved: Sequence[Any]) -> Sequence[Any]:
        restored = self._backend.restore_segments([code for code, _ in saved])
        return [self._counted_segment(code, ops) for code, (_, ops) in zip(restored, saved)]

    def _counted_segment(self, code: RunnableSegment, ops: Sequence[str]) -> SimpleNamespace:
        def run(session: Any, plan: Any, inputs: Sequence[Any]) -> Sequence[Any]:
            _count(self._usage.compiled, ops)
            return code.run(session, plan, inputs)

        return SimpleNamespace(plan=code.plan, run=run)
