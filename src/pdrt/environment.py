"""The environment variables that set defaults for a program that does not choose."""

import os
from dataclasses import replace

from pdrt.errors import ConfigError
from pdrt.plugins import Options

PRECISIONS = ("float32", "int16", "bfloat16", "int8", "tf32", "float16")


def default_precision(otherwise: str = "float32") -> str:
    precision = os.environ.get("PDRT_PRECISION")
    if precision and precision not in PRECISIONS:
        raise ConfigError(f"PDRT_PRECISION is {precision!r}. Set it to one of {', '.join(PRECISIONS)}, or unset it.")
    return precision or otherwise


def default_threads() -> int | None:
    """None means every usable core."""
    if own := os.environ.get("PDRT_THREADS"):
        if not (count := _count(own)):
            raise ConfigError(f"PDRT_THREADS is {own!r}. Set it to a positive whole number, or unset it.")
        return count
    # OpenMP has a number for each level of nesting. The variable is not ours, so a bad value is not our error.
    return _count(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]) or None


def _count(text: str) -> int:
    return int(text) if text.strip().isdecimal() else 0


def with_environment(options: Options) -> Options:
    compiled = os.environ.get("PDRT_COMPILED") or "1"
    if compiled not in ("0", "1"):
        raise ConfigError(f"PDRT_COMPILED is {compiled!r}. Set it to 0 for the plain kernels, or unset it.")
    threads = options.threads or default_threads()
    return replace(options, threads=threads, compiled=options.compiled and compiled == "1")
