import operator

import numpy as np
import pytest

from pdrt.graph import dims
from pdrt.graph.size_program import size_program

H, W = dims.symbol("h"), dims.symbol("w")


def value(size, h, w):
    return size_program([size], [H.atom, W.atom]).evaluator()(h, w)[0]


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_evaluate_as_python_would(seed):
    random = np.random.default_rng(seed)
    h, w = random.integers(1, 200, 2).tolist()
    pool = [(H, h), (W, w), *((n, n) for n in random.integers(-5, 9, 4).tolist())]
    steps = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, dims.minimum, dims.maximum]
    for _ in range(12):
        (a, x), (b, y) = (pool[index] for index in random.integers(len(pool), size=2))
        step = steps[random.integers(len(steps))]
        if y or step not in (operator.floordiv, operator.mod):
            pool.append((step(a, b), step(x, y)))
    for size, expected in pool:
        assert value(size, h, w) == expected
        assert dims.substitute(size, {H.atom: h, W.atom: w}.get) == expected
        assert eval(str(size), {"h": h, "w": w}) == expected


def test_two_strided_paths_to_one_size_are_equal():
    padded_3x3, unpadded_1x1 = (H + 2 - 3) // 2 + 1, (H - 1) // 2 + 1
    assert padded_3x3 == unpadded_1x1
    assert (padded_3x3 - 1) // 2 + 1 == (H + 3) // 4


def test_a_free_size_of_a_reshape_cancels():
    assert (H * (W + 1) * 12) // ((W + 1) * 4) == 3 * H
    assert dims.exact_quotient(H * W + 1, W) is None


def test_an_unknown_size_cannot_steer_python():
    with pytest.raises(TypeError, match="not known"):
        bool(H)


def test_text_stays_out_of_generated_source():
    text = "'); raise SystemExit #"
    assert value((text, dims.symbol(text) * 0 + H), 3, 4) == (text, 3)
