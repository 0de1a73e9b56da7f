"""The stand-in refuses what CuPy refuses. With a GPU, the same misuses are put to the real one."""

import numpy as np
import pytest

MISUSES = {
    "numpy-reads-it": lambda cupy, x: np.asarray(x),
    "host-operand": lambda cupy, x: x + np.ones(3, np.float32),
    "host-operand-first": lambda cupy, x: cupy.add(np.ones(3, np.float32), x),
    "list-operand": lambda cupy, x: cupy.add(x, [1, 2, 3]),
    "host-assignment": lambda cupy, x: x.__setitem__(slice(None), np.ones(3, np.float32)),
    "host-part": lambda cupy, x: cupy.concatenate([x, np.ones(3, np.float32)]),
    "result-as-size": lambda cupy, x: range(x.argmax()),
    "missing-function": lambda cupy, x: cupy.errstate,
    "missing-keyword": lambda cupy, x: cupy.max(x, initial=0),
    "take-mode": lambda cupy, x: cupy.take(x, cupy.arange(2), mode="clip"),
    "unstable-sort": lambda cupy, x: cupy.sort(x, kind="quicksort"),
    "running-maximum": lambda cupy, x: cupy.maximum.accumulate(x),
    "scattered-product": lambda cupy, x: cupy.multiply.at(x, cupy.arange(2), 2),
}
NOT_IN_A_GRAPH = {
    "download": lambda cupy, x: x.get(),
    "upload": lambda cupy, x: cupy.asarray(np.ones(3)),
    "truth": lambda cupy, x: bool(x[0]),
}


@pytest.mark.parametrize("misuse", MISUSES)
def test_misuses_are_refused(cupy, misuse):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        MISUSES[misuse](cupy, cupy.ones(3, np.float32))


@pytest.mark.parametrize("misuse", NOT_IN_A_GRAPH)
def test_transfers_are_refused_while_capturing(cupy, misuse):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(3, np.float32)
        stream.begin_capture()
        with pytest.raises(RuntimeError):
            NOT_IN_A_GRAPH[misuse](cupy, x)
        stream.end_capture()


DIFFERENCES = {
    "remainder": (lambda xp, f: xp.remainder(f([1]), f([0.1])), [0]),
    "floor_divide": (lambda xp, f: xp.floor_divide(f([1]), f([0.1])), [10]),
    "fmod": (lambda xp, f: xp.fmod(xp.asarray([2**53 + 1]), 2), [0]),
    "cast": (lambda xp, f: f([-3e9, 3e9]).astype(np.int32), [-(2**31), 2**31 - 1]),
    "power": (lambda xp, f: xp.power(xp.asarray([1, 2]), xp.asarray([-1, -1])), [1, 0]),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_it_differs_from_numpy_where_cupy_does(cupy, name):
    compute, expected = DIFFERENCES[name]
    np.testing.assert_allclose(compute(cupy, lambda x: cupy.asarray(np.float32(x))).get(), expected, atol=1e-7)
