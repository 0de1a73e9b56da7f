"""One module for each family: which nodes it takes, how it prepares their weights, and its kernel generators."""

from pdrt_backends.numpy.jit.kernels import (
    copying,
    counting,
    dense,
    depthwise,
    gather,
    pointwise,
    recurrent,
    reductions,
    rowwise,
    sampling,
    spatial,
)

__all__ = [
    "copying",
    "counting",
    "dense",
    "depthwise",
    "gather",
    "pointwise",
    "recurrent",
    "reductions",
    "rowwise",
    "sampling",
    "spatial",
]
