"""The one pipeline from a model's files to a fused graph. Predictors, `pdrt viz` and `pdrt optimize` all run it."""

from pdrt.analysis.analyzer import Analyzer
from pdrt.analysis.argument import Argument
from pdrt.analysis.builtin_passes import PASSES, default_passes, predictor_pipeline, register_pass
from pdrt.analysis.registry import PassRegistry
from pdrt.analysis.views import device_of, view
from pdrt.formats import load_program_desc

__all__ = [
    "PASSES",
    "Analyzer",
    "Argument",
    "PassRegistry",
    "default_passes",
    "device_of",
    "load_program_desc",
    "predictor_pipeline",
    "register_pass",
    "view",
]
