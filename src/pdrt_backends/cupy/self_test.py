"""Tries a new kernel against its plain twin, on the card and at the shape that first needs it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.ops.fused import expression_in, is_discontinuous
from pdrt.ops.registry import Array
from pdrt_backends.cupy.kernels.weights import Weights
from pdrt_backends.cupy.steps import Twin
from pdrt_backends.cupy.transfers import upload

_PERIOD = 65521
"""The random data repeats after a prime number of elements, so that a wrong stride still meets other values."""
_FLOAT32_TOLERANCE, _LOW_PRECISION_TOLERANCE = 2e-4, 3e-2
_SHARE_AT_JUMPS = 0.01
"""Of the results of an expression that rounds or compares, this many may fall on the other side."""


def _randomise(cupy: Any, array: Array, generator: np.random.Generator, integers_below: int) -> None:
    count = min(array.size, _PERIOD)
    if array.dtype.kind == "f":
        draws: np.ndarray = generator.standard_normal(count)
    else:
        draws = generator.integers(0, 2 if array.dtype == bool else integers_below, count)
    array[...] = cupy.resize(upload(cupy, draws.astype(array.dtype)), array.shape)


def _close(cupy: Any, got: Array, want: Array, tolerance: float) -> Array:
    sizes = cupy.abs(want)
    ordinary = sizes < 1e4  # a mask's -1e9 must not hide the errors beside it
    usual = float(cupy.where(ordinary, sizes, 0).sum(dtype=np.float64)) / max(int(ordinary.sum()), 1)
    return cupy.isclose(got.astype(want.dtype), want, tolerance, tolerance * usual + 1e-7, equal_nan=True)


def _bound_of_integers(twin: Twin, inputs: list[Array]) -> int:
    """Indices must be in range."""
    if twin.step.op == "take":
        return inputs[0].shape[twin.step.attrs["axis"]]
    indexed_axes = {"take_nd": len(inputs) - 1, "roi_align": 1}.get(twin.step.op)
    return min(inputs[0].shape[:indexed_axes]) if indexed_axes else 5


def agrees_with_twin(cupy: Any, twin: Twin, arena: Array, run: Callable[[], None]) -> bool:
    """The weights are the model's. All else is random, since a first input is often a warm-up of zeros."""
    step, generator = twin.step, np.random.default_rng(0)
    arrays = twin.arrays(cupy, arena)
    integers_below = _bound_of_integers(twin, arrays[len(step.outs) :])
    for operand, array in zip(step.operands, arrays):
        if not isinstance(operand.buffer, Weights):
            _randomise(cupy, array, generator, integers_below)
    wanted = twin.results(cupy, arena)
    run()
    tolerance = _FLOAT32_TOLERANCE if step.is_exact else _LOW_PRECISION_TOLERANCE
    jumps = any(map(is_discontinuous, (expression_in(step.attrs), *step.attrs.get("epilogues", ()))))
    for got, want in zip(arrays, wanted):
        same = _close(cupy, got, want, tolerance) if got.dtype.kind == "f" else got == want
        if int((~same).sum()) > _SHARE_AT_JUMPS * jumps * got.size:
            return False
    return True
