"""Kernels that run outside any segment."""

import functools
from collections.abc import Callable

import numpy as np

from pdrt.alignment import aligned_empty
from pdrt_backends.numpy.native.builtins import built_in
from pdrt_backends.numpy.native.pool import POOL
from pdrt_backends.numpy.native.segment import NativeSegment, SegmentImage
from pdrt_backends.numpy.native.target import Target


def runner(image: SegmentImage, target: Target, threads: int) -> Callable[..., None]:
    """A function of contiguous arrays."""
    table, threads, arena_bytes, _ = NativeSegment(image, target, threads).plan(((), ()))
    return lambda *arrays: POOL.walk(table, threads, [aligned_empty(arena_bytes), *arrays], target)


@functools.cache
def copier(target: Target, threads: int) -> Callable[[np.ndarray, np.ndarray], None]:
    """One core alone cannot keep memory busy, and the next kernels want the workers awake anyway."""
    copy_bytes = runner(built_in("standalone", "copy_image", target), target, threads)
    least = target.l2_bytes // 2 if threads > 1 else np.inf

    def copy(destination: np.ndarray, source: np.ndarray) -> None:
        if source.nbytes > least and source.flags.c_contiguous and destination.flags.c_contiguous:
            copy_bytes(destination, source, np.array(source.nbytes, np.int64))
        else:
            destination[...] = source

    return copy
