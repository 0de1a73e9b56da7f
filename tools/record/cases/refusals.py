"""Inputs for which Paddle raises, each beside one that it answers."""

from table import V2, V3, api, floats, i64, op, refusing, weight

CASES = [
    api(
        "embedding",
        lambda p, ids, table: p.nn.functional.embedding(ids, table),
        refusing(i64([[0, 4]]), i64([[0, 5]]), i64([[-2, 4]]), i64([[2**32, 4]])),
        weight(floats(5, 3)),
    ),
    api("gather", lambda p, x, at: p.gather(x, at), floats(4, 3), refusing(i64([3, 0]), i64([4, 0]), i64([0, -5]))),
    api("gather.columns", lambda p, x, at: p.gather(x, at, axis=1), floats(4, 3), refusing(i64([2]), i64([3]))),
    api(
        "gather_nd",
        lambda p, x, at: p.gather_nd(x, at),
        floats(4, 3),
        refusing(i64([[3, 2]]), i64([[0, 3]]), shape=[-1, 2]),
    ),
    api("index_select", lambda p, x, at: p.index_select(x, at), floats(4, 3), refusing(i64([3]), i64([4]), i64([-5]))),
    api("index_sample", lambda p, x, at: p.index_sample(x, at), floats(1, 3), refusing(i64([[2]]), i64([[3]]))),
    api("scatter", lambda p, *each: p.scatter(*each), floats(4, 3), refusing(i64([3]), i64([-5])), floats(1, 3)),
    api(
        "scatter_nd_add",
        lambda p, *each: p.scatter_nd_add(*each),
        floats(4, 3),
        refusing(i64([[3]]), i64([[4]]), shape=[-1, 1]),
        floats(1, 3),
    ),
    api("one_hot", lambda p, ids: p.nn.functional.one_hot(ids, 4), refusing(i64([3, 0]), i64([4, 0]), i64([-1, 0]))),
    op(
        "softmax_with_cross_entropy",
        {"Logits": floats(2, 3), "Label": refusing(i64([[2], [0]]), i64([[3], [0]]))},
        outputs="Loss",
        releases=(V2, V3),
    ),
    api("add", lambda p, x, y: x + y, floats(2, 3), refusing(floats(2, 3), floats(2, 4), floats(3, 3))),
    api("matmul", lambda p, x, w: p.matmul(x, w), refusing(floats(2, 3), floats(2, 4)), weight(floats(3, 2))),
    api("concat", lambda p, x, y: p.concat([x, y]), floats(2, 3), refusing(floats(1, 3), floats(1, 4))),
    api("reshape", lambda p, x: x.reshape([-1, 4]), refusing(floats(2, 6), floats(2, 5))),
    api("split", lambda p, x: p.split(x, 2), refusing(floats(4, 3), floats(5, 3))),
    api("topk", lambda p, x: p.topk(x, 3)[0], refusing(floats(2, 4), floats(2, 2))),
    api(
        "conv2d",
        lambda p, x, w: p.nn.functional.conv2d(x, w),
        refusing(floats(1, 2, 4, 4), floats(1, 3, 4, 4), floats(1, 2, 1, 4)),
        weight(floats(3, 2, 3, 3)),
    ),
]
