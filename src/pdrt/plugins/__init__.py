"""The plugin spec. The built-in backends use nothing that a third party cannot."""

from pdrt.plugins.backend import Backend, CompiledSegment, Compiler, Options, Peaks, RunnableSegment, Segment, Session
from pdrt.plugins.evaluation import EvaluatedSegment
from pdrt.plugins.hookspecs import SPEC_VERSION, CoreOp, hookimpl
from pdrt.plugins.manager import installed

__all__ = [
    "SPEC_VERSION",
    "Backend",
    "CompiledSegment",
    "Compiler",
    "CoreOp",
    "EvaluatedSegment",
    "Options",
    "Peaks",
    "RunnableSegment",
    "Segment",
    "Session",
    "hookimpl",
    "installed",
]
