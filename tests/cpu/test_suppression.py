import numpy as np
import pytest
from cpu_harness import LEVELS, target_at

from pdrt.ops.suppression import Boxes, suppress
from pdrt_backends.numpy.native.suppression import compiled_suppress


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seed", range(12))
def test_compiled_suppression_keeps_the_same_boxes(seed, level):
    random = np.random.default_rng(seed)
    count = [0, 1, 17, 400][seed % 4]
    starts = random.integers(0, 30, (count, 2))  # whole numbers, so that overlaps tie with the threshold
    corners = np.hstack([starts, starts + random.integers(-1, 12, (count, 2))]).astype(np.float32)
    corners[5:7, 1] = np.nan
    boxes = Boxes(corners, seed % 2, random.integers(0, 3, count) if seed % 3 else None)
    for options in (0.5, None, 1), (0.25, 9, 1), (0.9, None, 0.95), (0.5, 0, 1):
        with np.errstate(all="ignore"):
            assert compiled_suppress(target_at(level))(boxes, *options).tolist() == suppress(boxes, *options).tolist()
