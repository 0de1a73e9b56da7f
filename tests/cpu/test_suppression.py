import numpy as np
import pytest
from cpu_harness import LEVELS, target_at

from pdrt.ops import OPS
from pdrt.ops.suppression import Boxes, Selection, suppress
from pdrt_backends.numpy.native.suppression import compiled_search, compiled_suppress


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


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seed", range(24))
def test_the_compiled_search_finds_the_same_results(seed, level):
    random, answered = np.random.default_rng(seed), []
    classes, count = [(1, 1), (2, 37), (5, 300), (21, 131)][seed % 4]
    starts = random.integers(0, 30, (2, count, 2))
    boxes = np.concatenate([starts, starts + random.integers(-1, 20, starts.shape)], 2).astype(np.float32)
    scores = (random.integers(-3, 40, (2, classes, count)) / 32).astype(np.float32)  # with many ties
    scores.flat[random.integers(scores.size, size=3)] = np.nan, np.inf, -np.inf

    def shortcut(*given):
        answered.append(found := compiled_search(target_at(level))(*given))
        return found

    attrs = {
        "threshold": random.choice([0.25, 0.5]),
        "score_threshold": [-np.inf, 0.0, 0.5, 2.0][seed // 6],
        "background": [-1, 0, 1][seed % 3],
        "per_class": [None, 7][seed % 5 % 2],
        "limit": [1, 20, 1000][seed // 4 % 3],
        "extra": seed % 2,
    }
    want, got = (
        OPS["multiclass_nms"].kernel(np, boxes, scores, None, eta=1, marks_empty=False, shortcut=each, **attrs)
        for each in (lambda *given: None, shortcut)
    )
    assert [each is not None for each in answered] == [True, True]
    for pair in zip(got, want, strict=True):
        np.testing.assert_array_equal(*pair)


def test_the_compiled_search_declines_when_too_many_boxes_are_suppressed():
    boxes, scores = np.float32([[0, 0, 9, 9]] * 9000), np.ones((1, 9000), np.float32)
    search = compiled_search(target_at(LEVELS[0]))
    assert search(boxes, scores, 0.5, Selection(0, -1, None, 2, 0)) is None
    assert search(boxes, scores, 0.5, Selection(0, -1, None, 1, 0)).tolist() == [0]
