"""Factorisations and linear systems. Where a factor's signs are free, only what does not depend on them is fetched."""

import numpy as np
from table import V2, V3, api, f32, feed, fixed, floats, op


def square(*batch, size=3):
    return floats(*batch, size, size) + 6 * np.eye(size, dtype="float32")


def svd(paddle, x):
    u, s, vh = paddle.linalg.svd(x)
    full_u, _, full_vh = paddle.linalg.svd(x, full_matrices=True)
    grams = [paddle.matmul(each, each, transpose_y=True) for each in (full_u, full_vh)]
    return [s, u.abs(), (u * s.unsqueeze(-2)) @ vh, *grams]


def qr(paddle, x):
    (q, r), (full_q, full_r) = paddle.linalg.qr(x), paddle.linalg.qr(x, "complete")
    return [q.abs(), q @ r, full_q @ full_r, full_r.abs(), paddle.linalg.qr(x, "r").abs()]


def eigh(paddle, x):
    results = [each for side in "LU" for each in paddle.linalg.eigh(x, side)]
    return [*results[::2], *(each.abs() for each in results[1::2]), paddle.linalg.eigvalsh(x, "U")]


def eig(paddle, x):
    values, vectors = paddle.linalg.eig(x)
    return [values, vectors.abs(), paddle.linalg.eigvals(x)]


def lu(paddle, x):
    packed, pivots, infos = paddle.linalg.lu(x, get_infos=True)
    return [packed, pivots, infos, *paddle.linalg.lu_unpack(packed, pivots)]


def lu_solve(paddle, x, y):
    return [paddle.linalg.lu_solve(y, *paddle.linalg.lu(x), trans=form) for form in "NT"]


def triangular(paddle, x, y):
    forms = (True, False, False), (False, False, True), (True, True, False), (False, True, True)
    return [paddle.linalg.triangular_solve(x, y, *form) for form in forms]


def ranks(paddle, x, bar):
    rank = paddle.linalg.matrix_rank
    return [rank(x), rank(x, 2.5), rank(x, bar), rank(x, hermitian=True)]


def least_squares(driver, outputs):
    return lambda paddle, x, y: paddle.linalg.lstsq(x, y, 1e-4, driver)[:outputs]


DEFICIENT = f32([[[1, 2, 0], [2, 4, 0], [0, 0, -2]], [[9, 0, 0], [0, 1, 0], [0, 0, 3]]])

CASES = [
    api("svd.tall", svd, floats(2, 4, 3)),
    api("svd.wide", svd, floats(2, 3, dtype="float64")),
    api("svdvals", lambda p, x: p.linalg.svdvals(x), floats(2, 3), releases=V3),
    api(
        "norm", lambda p, x: [p.linalg.norm(x, k, [1, 2]) for k in (2, -2, "nuc")], fixed(floats(2, 3, 4)), releases=V3
    ),
    api("pinv", lambda p, x: p.linalg.pinv(x), fixed(floats(2, 4, 3))),
    api("qr.tall", qr, floats(2, 4, 3)),
    api("qr.wide", qr, floats(2, 3)),
    api("eigh", eigh, square(2)),
    api("eig", eig, fixed(f32([[1, -2, 0], [2, 1, 0], [0, 1, 5]]))),
    api("lu.batch", lu, floats(2, 4, 3)),
    api("lu.singular", lu, DEFICIENT[0]),
    api("lu.wide", lu, floats(2, 3)),
    api("lu_solve", lu_solve, fixed(floats(3, 3)), fixed(floats(3, 2)), releases=V3),
    api("slogdet", lambda p, x, y: [p.linalg.slogdet(x), p.linalg.slogdet(y)], floats(2, 3, 3), floats(2, 2)),
    api("slogdet.pair", lambda p, x: list(p.compat.slogdet(x)), floats(2, 3, 3), releases=V3),
    api("triangular_solve", triangular, square(2), floats(1, 3, 2)),
    api(
        "cholesky_solve",
        lambda p, y, x: [p.linalg.cholesky_solve(y, x, upper) for upper in (False, True)],
        floats(2, 3, 2),
        square(),
    ),
    api("matrix_power", lambda p, x: [p.linalg.matrix_power(x, n) for n in (0, 1, 2, 5, -1, -3)], square(2) / 4),
    api("matrix_rank", ranks, fixed(DEFICIENT), fixed(f32([3, 0.5]))),
    op("matrix_rank.number", {"X": DEFICIENT}, {"tol": 2.5, "use_default_tol": False}, "Out:int64", releases=(V2, V3)),
    api(
        "matrix_rank.relative",
        lambda p, x: [p.linalg.matrix_rank(x, atol=1.5), p.linalg.matrix_rank(x, atol=0.5, rtol=0.35)],
        fixed(DEFICIENT),
        releases=V3,
    ),
    api("lstsq.gels", least_squares("gels", 2), fixed(floats(2, 4, 3)), fixed(floats(2, 4, 2))),
    api("lstsq.gelsy", least_squares("gelsy", 3), fixed(floats(2, 2, 3)), fixed(floats(2, 2, 2))),
    api("lstsq.gelsd", least_squares("gelsd", 4), fixed(floats(4, 3)), fixed(floats(4, 2))),
    api(
        "lstsq.deficient",
        least_squares("gelss", 4),
        feed(f32([[1, 2], [2, 4], [3, 6]]), f32([[1, 2], [2, 0], [3, 1]])),
        fixed(floats(3, 1)),
        releases=V3,
    ),
]
