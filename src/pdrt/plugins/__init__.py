"""The plugin spec. The built-in backends use nothing that a third party cannot."""

from pdrt.plugins.backend import Backend, CompiledSegment, Compiler, Options, Peaks, RunnableSegment, Segment, Session
from pdrt.plugins.hookspecs import SPEC_VERSION, hookimpl
from pdrt.plugins.manager import installed

__all__ = [
    "SPEC_VERSION",
    "Backend",
    "CompiledSegment",
    "Compiler",
    "Options",
    "Peaks",
    "RunnableSegment",
    "Segment",
    "Session",
    "hookimpl",
    "installed",
]
