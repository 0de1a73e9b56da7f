"""The generated route on whole models, for which the interpreter is too slow. Nothing is compiled."""

import contextlib
import os
import tempfile
from unittest import mock

from cupy_standin import installed, machine
from pdrt_backends.cupy import launches, library, segment, toolchain, tuning


class _TwinList(launches.LaunchList):
    """Counts the launches that were chosen, and has the twins do their work."""

    def __init__(self, *given):
        super().__init__(*given)
        self.is_capturable, self.calls = False, []

    def add_twin(self, index):
        self.calls.append(None)

    def run(self, session, values, arena, plainly):
        counts = machine.now.counts
        for index, calls in enumerate(self.calls):
            before = counts.copy()
            plainly(index)
            if calls:
                counts.clear()
                counts.update(before, launch=calls)


def _fewer_seconds_for_more_launches(session, launch):
    before = machine.now.counts["launch"]
    with mock.patch.object(launches.GpuSession, "cublas", mock.Mock()):
        launch()
    return before - machine.now.counts["launch"]


@contextlib.contextmanager
def idle(**hardware):
    """An H100 whose kernels do nothing. Of a step's candidates, one with the most launches is chosen."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, PDRT_CACHE_DIR=folder),
        mock.patch.object(toolchain, "identity", lambda: "no compiler"),
        mock.patch.object(toolchain, "build", lambda kernels, capability: [toolchain.Binary(0, b"") for _ in kernels]),
        mock.patch.object(library, "agrees_with_twin", lambda *given: True),
        mock.patch.object(tuning, "seconds_of", _fewer_seconds_for_more_launches),
        installed(capability="90", multiprocessors=132, load_kernel=lambda cubin: lambda *_: None, **hardware) as card,
    ):
        yield card


@contextlib.contextmanager
def by_twins():
    """As `idle`, but with the right answers: each step's twin runs on the memory that its kernels would."""
    add = tuning.Tuner.add

    def counted(tuner, listed, candidate):
        return listed.calls.append(len(candidate.calls)) if type(listed) is _TwinList else add(tuner, listed, candidate)

    with (
        idle() as card,
        mock.patch.object(segment, "LaunchList", _TwinList),
        mock.patch.object(tuning.Tuner, "add", counted),
    ):
        yield card
