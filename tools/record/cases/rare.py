"""Special functions, scans, graph ops, unusual pooling and resizing, and axes that are given at run time."""

from table import V1, V2, V3, api, distinct, f32, feed, fixed, floats, i32, i64, ints, op, weight

INF, NAN = float("inf"), float("nan")
RECENT = (V2, V3)
SPREAD = [-40.5, -7.25, -1.5, -0.125, 1e-3, 0.5, 1, 2, 3.75, 15, 60]
SOURCES, TARGETS = [0, 1, 2, 0, 3], [1, 2, 1, 0, 1]
POOLS = ("sum", "mean", "max", "min")


def each_of(names):
    return lambda paddle, x: [getattr(paddle, name)(x) for name in names.split()]


def running_extremes(paddle, x):
    return [*paddle.cummax(x, 1), *paddle.cummin(x, -2, "int32"), *paddle.cummax(x)]


def segments(paddle, x, ids):
    return [getattr(paddle.geometric, "segment_" + kind)(x, ids) for kind in POOLS]


def send_u(paddle, x, sources, targets, size):
    send = paddle.geometric.send_u_recv
    sized = [send(x, sources, targets, "max", each) for each in (6, size)]
    return [send(x, sources, targets, kind) for kind in POOLS] + sized


def send_ue(paddle, x, y, sources, targets):
    forms = zip(("add", "mul", "sub", "div"), POOLS)
    return [paddle.geometric.send_ue_recv(x, y, sources, targets, *form) for form in forms]


def send_uv(paddle, x, y, sources, targets):
    return [paddle.geometric.send_uv(x, y, sources, targets, kind) for kind in ("add", "mul")]


def fractional(rank, sizes, window, phase):
    name = f"fractional_max_pool{rank}d"
    return lambda paddle, x: getattr(paddle.nn.functional, name)(x, sizes, window, phase, return_mask=True)


def antialiased(**options):
    return lambda paddle, x: [
        paddle.nn.functional.interpolate(x, mode=mode, antialias=True, **options) for mode in ("bilinear", "bicubic")
    ]


def axis_of(*axes):
    return feed(*(i32([axis]) for axis in axes), shape=[1])


CASES = [
    api("gamma", each_of("lgamma digamma"), f32([*SPREAD, 1e6])),
    api("gamma.float64", each_of("lgamma digamma"), f32(SPREAD).astype("float64")),
    api("gamma.poles", each_of("lgamma digamma gammaln"), f32([0, -2, INF, NAN]), releases=V3),
    api("polygamma", lambda p, x: [p.polygamma(x, n) for n in (1, 2, 5)], f32([-2.25, -0.375, 0.5, 1, 3.75, 60])),
    api("bessel", each_of("i0 i0e i1 i1e"), f32([0, *SPREAD])),
    api("bessel.float64", each_of("i0e i1e"), f32([*SPREAD, 1e4]).astype("float64")),
    api("erfinv", each_of("erfinv"), f32([-1, -0.999, -0.5, 0, 1e-6, 0.25, 0.9, 1])),
    api("cummax.ties", running_extremes, ints(3, 5, low=0, high=3)),
    api("cummax.nan", running_extremes, f32([[1, NAN, 3, NAN], [-INF, 2, 2, 0]])),
    api("logcumsumexp", lambda p, x: [p.logcumsumexp(x), p.logcumsumexp(x, 0)], floats(3, 4, low=-200, high=200)),
    *(
        op(
            f"logcumsumexp.{name}",
            {"X": floats(2, 4)},
            {"axis": 1, **dict.fromkeys(name.split("_"), True)},
            releases=RECENT,
        )
        for name in ("exclusive", "reverse", "exclusive_reverse")
    ),
    api("mode", lambda p, x: [*p.mode(x), *p.mode(x, 0, True)], ints(4, 7, low=0, high=3, dtype="float32")),
    api("histogram", lambda p, x: [p.histogram(x, 5), p.histogram(x, 4, -1, 1)], feed(floats(3, 6), f32([[2, 2]]))),
    api("histogram.integers", lambda p, x: [p.histogram(x, 4), p.histogram(x, 3, -2, 5)], ints(20)),
    api(
        "histogram.weights",
        lambda p, x, w: [p.histogram(x, 4, -1.5, 1, w), p.histogram(x, 4, weight=w, density=True)],
        fixed(floats(12)),
        fixed(floats(12, low=0.25)),
        releases=V3,
    ),
    api("renorm", lambda p, x: [p.renorm(x, 2.0, 0, 3.0), p.renorm(x, 1.0, -1, 6.5)], floats(3, 2, 3)),
    op(
        "fill_diagonal_tensor",
        {"X": fixed(floats(3, 2, 4)), "Y": fixed(floats(2, 3))},
        {"offset": 1, "dim1": 0, "dim2": 2},
        releases=RECENT,
    ),
    op("fill_diagonal_tensor.below", {"X": floats(4, 3), "Y": floats(1, 2)}, {"offset": -2}, releases=RECENT),
    op("fill_diagonal.wrap", {"X": floats(7, 3)}, {"value": 9.0, "offset": 1, "wrap": True}, releases=RECENT),
    op("fill_diagonal.tall", {"X": floats(7, 3)}, {"value": 9.0, "offset": -1}, releases=RECENT),
    op("fill_diagonal.cube", {"X": floats(2, 2, 2)}, {"value": 9.0, "wrap": True}, releases=RECENT),
    api("segments", segments, floats(5, 2), i32([0, 0, 2, 2, 3])),
    api("send_u_recv", send_u, floats(4, 2), i32(SOURCES), i32(TARGETS), fixed(i32([3]))),
    api("send_ue_recv", send_ue, fixed(floats(4, 2, 3)), fixed(floats(5, 3, low=0.5)), i64(SOURCES), i64(TARGETS)),
    api("send_uv", send_uv, fixed(floats(4, 2, 1)), fixed(floats(4, 3)), i64(SOURCES), i64(TARGETS)),
    api("fractional.2d", fractional(2, [3, 5], None, 0.3), fixed(floats(1, 2, 8, 7)), releases=V3),
    api("fractional.window", fractional(2, [3, 2], [2, 3], 0.8), fixed(floats(1, 1, 9, 7)), releases=V3),
    api("fractional.3d", fractional(3, [2, 2, 3], None, 0.6), fixed(distinct(1, 1, 5, 3, 7)), releases=V3),
    api("antialias.down", antialiased(size=[3, 4]), feed(floats(1, 2, 8, 9), floats(1, 2, 5, 4)), releases=V3),
    api("antialias.up", antialiased(size=[7, 2], data_format="NHWC"), floats(1, 3, 5, 2), releases=V3),
    api("antialias.corners", antialiased(size=[3, 7], align_corners=True), floats(1, 1, 8, 5), releases=V3),
    api("antialias.scale", antialiased(scale_factor=[0.4, 0.7]), floats(1, 1, 8, 9), releases=V3),
    api("antialias.point", antialiased(size=[1, 2]), floats(1, 1, 5, 6), releases=V3),
    op("concat.axis", {"X": [floats(2, 2, 2), floats(2, 2, 2)], "AxisTensor": axis_of(2, 0, -2, 2)}),
    op(
        "concat.axis_of_weights",
        {"X": [weight(floats(2, 1, 3)), weight(floats(2, 1, 2))], "AxisTensor": axis_of(2, -1)},
    ),
    op(
        "concat.axis_of_unequal_parts",
        {
            "X": [floats(2, 3), feed(floats(2, 1), floats(1, 3), floats(2, 2))],
            "AxisTensor": axis_of(1, 0, -1),
        },
    ),
    op(
        "split.axis_of_odd_rows",
        {"X": feed(floats(3, 4), floats(2, 3)), "AxisTensor": axis_of(1, 0)},
        {"num": 2},
        "Out*2",
    ),
    op("split.axis", {"X": floats(2, 4), "AxisTensor": axis_of(1, 0)}, {"num": 2}, "Out*2"),
    api("gather.axis", lambda p, x, i, axis: p.gather(x, i, axis), floats(2, 3), i64([1, 0, 1]), axis_of(1, 0)),
    op("unsqueeze2.axis", {"X": floats(2, 3), "AxesTensor": axis_of(1, -1, 0)}, releases=(V1, V2)),
    api("unsqueeze.axis", lambda p, x, axis: p.unsqueeze(x, [axis]), floats(2, 3), axis_of(1, -1, 0)),
    api(
        "gather.axis_of_weight", lambda p, w, i, axis: p.gather(w, i, axis), weight(floats(2, 4)), i64([3]), axis_of(1)
    ),
    api("split.axis_and_sections", lambda p, x, axis: p.split(x, [1, -1, 2], axis), floats(4, 5), axis_of(1, 0)),
    api("squeeze.axis", lambda p, x, axis: p.squeeze(x, axis), floats(1, 3, 1), axis_of(2, 0)),
    op("reverse.axis", {"X": floats(2, 3)}, {"axis": [axis_of(1, 0)]}, releases=RECENT),
]
