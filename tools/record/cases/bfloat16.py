"""Ops that make bfloat16 tensors. NumPy has no such type, so feeds and fetches are casts."""

import numpy as np
from table import V3, api, f32, fixed, i64

INF, NAN = float("inf"), float("nan")
BF16 = "bfloat16"
X, Y = f32([1.1, 2.7, 3.3, 0.37, 0.77, 5.9]), f32([0.31, 1.7, 0.93, 7.7, 0.123, 0.59])
TIES = f32([1 + 2**-8, 1 + 3 * 2**-8, -1 - 3 * 2**-8, 1.0078, -1.0078])
NAN_IN_LOW_BITS = np.array([0x7F800001], "uint32").view("float32")


def row(name, function, *inputs, **options):
    def through_bfloat16(paddle, *feeds):
        return [each.astype("float32") for each in function(paddle, *(x.astype(BF16) for x in feeds))]

    return api(name, through_bfloat16, *inputs, **options)


def assigned(paddle, x):
    """`paddle.assign` cannot ask for bfloat16."""
    place = paddle.framework._current_expected_place()
    return [paddle._C_ops.assign_value([2], paddle.base.core.DataType.BFLOAT16, [1.0078, 2.7], place), x]


CASES = [
    row("cast", lambda p, x: [x], TIES),
    row("cast.extremes", lambda p, x, y: [x, y], f32([INF, -INF, NAN, 3.4e38]), NAN_IN_LOW_BITS),
    row("cast.float64", lambda p, x: [x], np.array([1 + 2**-7 - 2**-40, 1 + 2**-8 + 2**-40, 1.0078])),
    row("cast.integers", lambda p, x: [x], i64([257, 259, 511, -511])),
    row("full", lambda p, x: [p.full([2], 1.0078, BF16), p.full_like(x, 2.7)], X),
    row("to_tensor", lambda p, x: [x * p.to_tensor([1.0078, 2.7], BF16)], f32([1, 1])),
    row("assign_value", assigned, X, releases=V3),
    row("set_value", lambda p, x: [p.static.setitem(x, slice(1, 3), 1.0078)], fixed(X), releases=V3),
    row("pad", lambda p, x: [p.nn.functional.pad(x, [1, 1], value=1.0078)], fixed(X)),
    row("arithmetic", lambda p, x, y: [x - y, x * y, x**y, p.log(x), p.maximum(x, y)], X, Y),
    row("scale", lambda p, x: [p.scale(x, 1.0078, 0.3), p.scale(x, 2.7, 0.3, bias_after_scale=False)], X),
    row("add_n", lambda p, x, y: [p.add_n([x, y, x, y, y])], X, Y),
    row("sum", lambda p, x: [x.sum()], X, releases=V3),
    row("moves", lambda p, x, y: [p.concat([x, y]).reshape([3, 4]).transpose([1, 0])], X, Y),
]
