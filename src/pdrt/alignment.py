"""Memory that starts on a cache line."""

import numpy as np

ALIGNMENT = 64


def aligned_empty(size: int) -> np.ndarray:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]
