"""Every compiled kernel gives what the plain one does, on each instruction set, and stays inside its buffers.

PDRT_TEST_SEEDS widens the search.
"""

import math
import os
from unittest import mock

import numpy as np
import pytest
from core_graphs import hardswish, linear, weights
from cpu_harness import LEVELS, Compiled, assert_close, compare, graph_of, optimised, plain, target_at

from pdrt.errors import InputError
from pdrt.graph import dims
from pdrt_backends.numpy.jit.kernels import winograd

SEEDS = range(int(os.environ.get("PDRT_TEST_SEEDS", 3)))
CHANNELS = [1, 2, 3, 5, 8, 16, 17, 24, 31, 40, 64, 70, 136]


def pick(random, options):
    return options[random.integers(len(options))]


def numbers(random, low, high, count):
    return tuple(random.integers(low, high + 1, count).tolist())


def finisher(random):
    """Something for a layer to take as its epilogue."""
    return pick(
        random,
        [
            lambda b, y: y,
            lambda b, y: b.larger(y, 0),
            hardswish,
            lambda b, y: b.mul(b.sigmoid(y), weights(b, y.shape[-1])),
            lambda b, y: b.add(b.tanh(y), b.full(y.shape, 0.5, "float32")),
        ],
    )


def convolution(random, rank=2, depth=None, groups=1, outputs=None, op="conv", **fixed):
    depth, outputs = (
        depth or pick(random, CHANNELS),
        outputs or groups * pick(random, CHANNELS[: 13 if groups == 1 else 7]),
    )
    window = fixed.pop("window", numbers(random, 1, 5 if rank < 3 else 2, rank))
    attrs = {
        "strides": numbers(random, 1, 3, rank),
        "dilations": numbers(random, 1, 2, rank),
        "pads": tuple(numbers(random, 0, 2, 2) for _ in range(rank)),
    } | fixed
    finish = finisher(random)

    def build(b, x):
        w = weights(b, *window, depth, outputs)
        return finish(b, b.add(b.emit(op, x, w, groups=groups, **attrs), weights(b, outputs)))

    return build, [("n", *"hwd"[:rank], depth * groups)]


def depthwise(random):
    channels = pick(random, CHANNELS[1:])
    return convolution(random, depth=1, groups=channels, outputs=channels)


def computed_filter(random):
    groups, depth, each = pick(random, [(1, 3, 20), (1, 24, 70), (3, 8, 5), (19, 1, 1), (1, 40, "c")])
    window, pads = pick(random, [((1, 1), ((0, 0), (0, 0))), ((3, 2), ((1, 1), (0, 1)))])

    def build(b, x, w):
        return b.conv(x, w, strides=(1, 1), pads=pads, dilations=(1, 1), groups=groups)

    return build, [("n", "h", "w", depth * groups), (*window, depth, each if groups == 1 else each * groups)]


def gathering(random):
    axis, rank, dtype = int(random.integers(3)), int(random.integers(3)), pick(random, ["int32", "int64"])
    shape = [pick(random, ["m", 3, 40]) for _ in range(3)]
    shape[axis] = 5

    def build(b, x, picks):
        return b.take(x, b.cast(b.mul(b.tanh(picks), 4.9), dtype=dtype), axis=axis, from_end=True)

    return build, [shape, ("n", "k")[:rank]]


def counting(random):
    kind, axes = pick(random, ["sum", "max", "min", "all", "any"]), pick(random, [(0,), (1, 2), (0, 2), (0, 1, 2)])

    def build(b, x):
        whole = b.greater(x, -1.5 if kind == "all" else 1.5) if kind[0] == "a" else b.cast(b.mul(x, 9), dtype="int64")
        return b.reduce(whole, kind=kind, axes=axes)

    return build, [("n", 3, "m")]


def running_totals(random):
    attrs = {"kind": pick(random, ["sum", "prod"]), "axis": int(random.integers(3))}
    attrs |= {name: bool(random.integers(2)) for name in ("exclusive", "reverse")}
    dtype = np.dtype(pick(random, ["float32", "int32", "int64"]))

    def build(b, x):
        positions = b.reshape(b.iota(count=x.shape[2], dtype=dtype), shape=(1, 1, x.shape[2]))
        return b.add(b.accumulate(b.cast(b.add(b.mul(x, 0.3), 1.2), dtype=dtype), **attrs), positions)

    return build, [("n", 3, "m")]


def pointwise_conv(random):
    return convolution(random, window=(1, 1), strides=(1, 1), pads=((0, 0), (0, 0)), depth=pick(random, [3, 50, 300]))


def fully_connected(random):
    depth, outputs, finish = pick(random, [*CHANNELS, 700]), pick(random, [*CHANNELS, 333]), finisher(random)
    return lambda b, x: finish(b, linear(b, x, outputs)), [("n", "m", depth)]


def batched_product(random):
    depth, columns = pick(random, [7, 64, "k"]), pick(random, [1, 15, 80, "c"])
    return lambda b, x, y: b.matmul(x, y), [("n", 2, "m", depth), (*pick(random, [("n", 2), ()]), depth, columns)]


def pooling(random):
    window, strides, pads = numbers(random, 1, 4, 2), numbers(random, 1, 3, 2), [numbers(random, 0, 2, 2) for _ in "hw"]
    attrs = {"kind": pick(random, ["max", "mean"]), "counts_padding": pick(random, [False, True])}
    bins, ceil = numbers(random, 1, 7, 2), pick(random, [0, 1])

    def build(b, x):
        axes = zip(x.shape[1:], window, strides, pads)
        sizes = [(size + sum(pair) - span + ceil * (step - 1)) // step + 1 for size, span, step, pair in axes]
        pooled = b.pool(x, sizes=sizes, window=window, strides=strides, pads=pads, **attrs)
        return [b.larger(-9, pooled), b.adaptive_pool(x, kind=attrs["kind"], sizes=bins)]

    return build, [("n", "h", "w", pick(random, [*CHANNELS, "c"]))]


def _ratio(size, out):
    return size / out


def resizing(random):
    centred, width = pick(random, [False, True]), int(random.integers(1, 30))

    def build(b, x):
        attrs = {"sizes": (x.shape[1] * 3, width), "ratios": (1 / 3, dims.apply(_ratio, x.shape[2], width))}
        return [b.resize(x, kind=kind, centred=centred, **attrs) for kind in ("nearest", "linear")]

    return build, [("n", "h", "w", pick(random, [*CHANNELS, "c"]))]


def along_rows(random):
    length = pick(random, [*CHANNELS, 500, "c", "c"])

    def build(b, x):
        scale, bias = (weights(b, length), b.exp(weights(b, length))) if length != "c" else (None, None)
        ties = b.floor(x)
        return [
            b.softmax(b.mul(x, 30), axis=2),
            b.softmax(x, axis=1),
            *b.softmax_top(b.mul(ties, 3)),
            b.layer_norm(b.add(x, 3), scale, bias, epsilon=1e-2),
            *(b.arg_reduce(ties, kind=kind, axis=axis) for kind, axis in [("max", 2), ("min", 0)]),
        ]

    return build, [("n", "m", length)]


def reduction(random):
    axes = [tuple(np.flatnonzero(random.random(4) < 0.5).tolist()) or (3,) for _ in range(4)]
    return (
        lambda b, x: [b.reduce(x, kind=kind, axes=each) for kind, each in zip(("sum", "mean", "max", "min"), axes)],
        [("n", pick(random, ["h", 1]), "w", pick(random, [*CHANNELS, "c"]))],
    )


def moving(random):
    order, axis, step = random.permutation(4).tolist(), int(random.integers(4)), pick(random, [1, 2, -1])
    pads = [numbers(random, 0, 2, 2) for _ in range(4)]

    def build(b, x):
        turned, size = b.transpose(x, order=order), x.shape[axis]
        part = b.slice(x, axis=axis, start=size - 1 if step < 0 else 0, count=(size + 1) // 2, step=step)
        column = b.slice(turned, axis=3, start=0, count=1)
        return [
            turned,
            b.transpose(part, order=order),
            b.concat(x, part, x, axis=axis),
            b.pad(turned, pads=pads, fill=3),
            *(b.pad(x, pads=[(0, 0), *pads[1:3], (0, 0)], mode=mode) for mode in ("reflect", "edge")),
            b.broadcast_to(column, shape=(*turned.shape[:3], 5)),
            b.reshape(turned, shape=(np.prod(x.shape),)),
        ]

    return build, [("n", pick(random, [2, 3, 4, 20, "c"]), "h", pick(random, [1, 16, "w"]))]


def broadcasting(random):
    full = ("n", "h", "w", pick(random, [*CHANNELS, "c"]))
    shapes = [full, *(tuple(size if random.random() < 0.5 else 1 for size in full) for _ in range(2))]
    return lambda b, x, y, z: b.where(b.less(x, y), b.mul(x, z), b.maximum(y, b.erf(z))), shapes


def shared_rows(random):
    """Concats and slices on the last axis are views, so their neighbours get rows that lie apart."""
    a, c = pick(random, CHANNELS[:9]), pick(random, CHANNELS[1:9])
    conv3, depth3 = (
        convolution(
            random,
            depth=depth,
            groups=groups,
            outputs=c,
            window=(3, 3),
            strides=(1, 1),
            dilations=(1, 1),
            pads=((1, 1),) * 2,
        )[0]
        for depth, groups in [(a, 1), (1, c)]
    )

    def build(b, x):
        first = linear(b, x, a)
        second = conv3(b, first)
        joined = b.concat(first, second, depth3(b, second), b.softmax(first, axis=3), first, axis=3)
        left, right = (b.slice(joined, axis=3, start=start, count=c) for start in (0, a))
        gate = b.sigmoid(b.reduce(right, kind="mean", axes=(1, 2)))
        flat = b.reshape(left, shape=(x.shape[0], x.shape[1] * x.shape[2] * c))
        return [linear(b, b.mul(left, gate), 4), b.exp(b.slice(joined, axis=3, start=1, count=1)), flat]

    return build, [("n", "h", "w", 6)]


def recurrence(random):
    size, reverse, fluid, cut = pick(random, [1, 5, 16, 37]), *(pick(random, [False, True]) for _ in range(3))

    def build(b, x, h):
        lengths = (
            b.cast(
                b.mul(b.abs(b.reshape(b.slice(h, axis=1, start=0, count=1), shape=h.shape[:1])), 6),
                dtype=np.dtype(np.int64),
            )
            if cut
            else None
        )
        peepholes, bias = (weights(b, 3, size), None) if fluid else (None, weights(b, size))
        lstm = b.lstm(x, lengths, weights(b, size, 4 * size), h, b.neg(h), peepholes, reverse=reverse)
        narrow = b.slice(x, axis=2, start=0, count=3 * size)
        return [*lstm, *b.gru(narrow, lengths, weights(b, size, 3 * size), h, bias, reverse=reverse, update_keeps=cut)]

    return build, [("b", "t", 4 * size), ("b", size)]


def sampling(random):
    attrs = {"padding": pick(random, ["zeros", "border"]), "align_corners": pick(random, [False, True])}
    regions = {
        "sizes": numbers(random, 1, 4, 2),
        "samples": pick(random, [0, 0, 2]),
        "aligned": pick(random, [False, True]),
    }

    def build(b, x, grid, boxes):
        images = b.full(boxes.shape[:1], x.shape[0] - 1, "int64")
        return [b.grid_sample(x, grid, kind="linear", **attrs), b.roi_align(x, boxes, images, scale=9.0, **regions)]

    return build, [("n", "h", "w", pick(random, [*CHANNELS, 300])), ("n", "p", 3, 2), ("r", 4)]


FAMILIES = {
    "conv": convolution,
    "conv-stem": lambda random: convolution(random, depth=3, dilations=(1, 1)),
    "conv-1d": lambda random: convolution(random, rank=1),
    "conv-3d": lambda random: convolution(random, rank=3, depth=4, outputs=9),
    "conv-grouped": lambda random: convolution(random, groups=3, depth=pick(random, CHANNELS[:7])),
    "conv-transposed": lambda random: convolution(random, op="conv_transpose", groups=pick(random, [1, 2]), depth=5),
    **{
        family.__name__: family
        for family in (
            depthwise,
            computed_filter,
            gathering,
            counting,
            running_totals,
            pointwise_conv,
            fully_connected,
            batched_product,
            pooling,
            resizing,
            along_rows,
            reduction,
            moving,
            broadcasting,
            shared_rows,
            recurrence,
            sampling,
        )
    },
}


def check(build, shapes, level, seed, **options):
    dtype = options.get("dtype", "float32")
    runner = Compiled(optimised(graph_of(build, shapes, dtype)), level, threads=1 + seed % 3, at_end=seed % 3 != 1)
    compare(runner, plain(graph_of(build, shapes, dtype)), shapes, np.random.default_rng(seed), **options)
    return runner


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_kernels_match_the_plain_ones(family, level, seed):
    random = np.random.default_rng([seed, LEVELS.index(level)])
    runner = check(*FAMILIES[family](random), level, seed)
    assert runner.kernels
    assert set(runner.plain_ops) <= {"from_sizes"} or family == "conv-transposed"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("size", [2, 4])
def test_winograd_matches_the_plain_convolution(size, level, seed):
    random = np.random.default_rng([seed, size])
    with mock.patch.object(winograd, "best_tile_size", return_value=size):
        runner = check(
            *convolution(random, window=[(3, 3), (5, 3), (7, 9)][seed % 3], strides=(1, 1)), level, seed, tolerance=5e-5
        )
    assert "winograd_input" in runner.kernels


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_expressions_and_copies_are_exact(dtype, level):
    def build(b, x, y):
        chosen = b.where(b.logical_xor(b.less(x, y), b.equal(x, 1)), b.mul(x, y), b.minimum(b.neg(x), y))
        return [
            b.transpose(chosen, order=(1, 0)),
            b.greater_equal(x, y),
            b.cast(b.sub(x, y), dtype=np.dtype("float32")),
        ]

    assert not check(build, [("m", "k"), (1, "k")], level, 0, dtype=dtype).plain_ops


@pytest.mark.parametrize("level", LEVELS)
def test_bytes_become_the_numbers_that_they_hold(level):
    def build(b, x):
        return b.sub(b.cast(x, dtype=np.dtype("float32")), 1)

    runner = Compiled(optimised(graph_of(build, [("m", "k")], "uint8")), level)
    assert not runner.plain_ops
    assert runner(np.arange(255, dtype=np.uint8).reshape(5, 51))[0].ravel().tolist() == list(range(-1, 254))


@pytest.mark.parametrize("level", LEVELS)
def test_the_top_of_a_softmax_keeps_special_values(level):
    x = np.zeros((5, 37), np.float32)
    x[0], x[1, 9], x[2, 20], x[3, :30], x[4, 36] = -np.inf, np.nan, np.inf, -np.inf, 200
    index, score = Compiled(graph_of(lambda b, x: b.softmax_top(x), [("m", 37)]), level)(x)
    assert index.ravel().tolist() == [0, 0, 20, 30, 36]
    np.testing.assert_allclose(score.ravel(), [np.nan, np.nan, np.nan, 1 / 7, 1], rtol=1e-6)


SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e-20, -1e-20, 0.5, 1.5, 2.5, -0.5, 88.7, 89, -87, 3e38, 1e7 + 1])
UNARY = ["exp", "log", "sigmoid", "tanh", "erf", "sqrt", "abs", "round_even", "floor", "ceil", "trunc", "sign", "isinf"]


@pytest.mark.parametrize("level", LEVELS)
def test_functions_keep_their_relative_precision_and_special_values(level):
    sizes = np.geomspace(1e-6, 80, 2000)
    x = np.concatenate([SPECIAL, sizes, -sizes]).astype(np.float32)

    def build(b, x):
        return [b.emit(name, x) for name in UNARY]

    got, want = Compiled(graph_of(build, [("m",)]), level)(x), plain(graph_of(build, [("m",)]))(x)
    for name, actual, expected in zip(UNARY, got, want):
        np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-37, err_msg=name)


def narrow_layer(random, dtype, kind):
    depth, outputs = 4 * int(random.integers(1, 90 if kind == "matmul" else 9)), pick(random, CHANNELS)
    shape = {"matmul": (depth, outputs), "conv": (3, 2, depth, outputs), "depthwise": (3, 3, 1, depth)}[kind]
    w = random.integers(-128, 128, shape).astype(np.int8)
    w.flat[: w.size // 4] = -128  # with saturated activations, the sums that pmaddubsw would clip
    w = w if dtype == "int8" else (random.standard_normal(shape, np.float32).view(np.uint32) >> 16).astype(np.uint16)
    attrs = {
        "strides": (2, 1),
        "dilations": (1, 2),
        "pads": ((1, 2), (2, 0)),
        "groups": depth if kind == "depthwise" else 1,
    }

    def build(b, x):
        narrowed = b.quantize_uint8(b.mul(x, 150)) if dtype == "int8" else b.to_bfloat16(x)
        op = ("low_precision_matmul", {}) if kind == "matmul" else ("low_precision_conv", attrs)
        sums, again = (b.emit(op[0], narrowed, b.constant(w), None, **op[1]) for _ in range(2))
        return [sums, *([b.quantize_uint8(b.mul(again, 2**-9))] if dtype == "int8" else [])]

    return build, [("n", "h", "w", depth)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kind", ["matmul", "conv", "depthwise"])
def test_integer_layers_are_exact(kind, level, seed):
    assert not check(*narrow_layer(np.random.default_rng(seed), "int8", kind), level, seed, tolerance=0).plain_ops


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["matmul", "conv"])
def test_bfloat16_layers_match_their_emulation(kind, seed):
    if "avx512bf16" not in target_at(LEVELS[-1]).features:
        pytest.skip("this processor has no bfloat16 instructions")
    runner = check(*narrow_layer(np.random.default_rng(seed), "bfloat16", kind), LEVELS[-1], seed)
    assert "gemm_bfloat16" in runner.kernels


@pytest.mark.parametrize("family", ["conv", "depthwise", "pooling", "resizing", "shared_rows", "batched_product"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("level", LEVELS)
def test_a_poisoned_sample_reaches_no_other(family, poison, level):
    build, shapes = FAMILIES[family](np.random.default_rng(5))
    runner, random = Compiled(optimised(graph_of(build, shapes)), level), np.random.default_rng(0)
    sizes = {"n": 3}
    arrays = [
        random.standard_normal([sizes.get(s, 13) if isinstance(s, str) else s for s in each], np.float32)
        for each in shapes
    ]
    clean = runner(*arrays)
    arrays[0][1] = poison
    assert_close([each[::2] for each in runner(*arrays)], [each[::2] for each in clean], 0)


@pytest.mark.parametrize("family", ["conv", "depthwise", "fully_connected", "along_rows", "shared_rows", "moving"])
def test_an_empty_batch_gives_empty_results(family):
    build, shapes = FAMILIES[family](np.random.default_rng(1))
    x = np.zeros([0, *(12 if isinstance(size, str) else size for size in shapes[0][1:])], np.float32)
    if family == "along_rows":  # argmin over the batch has no answer
        build = lambda b, x: b.softmax(x, axis=2)  # noqa: E731
    got = Compiled(optimised(graph_of(build, shapes)), LEVELS[0])(x)
    assert_close(got, plain(graph_of(build, shapes))(x), 0)


@pytest.mark.parametrize("family", ["conv", "shared_rows", "reduction", "recurrence"])
@pytest.mark.parametrize("level", LEVELS)
def test_answers_do_not_depend_on_the_thread_count(family, level):
    build, shapes = FAMILIES[family](np.random.default_rng(2))
    random = np.random.default_rng(0)
    arrays = [random.standard_normal([19 if isinstance(s, str) else s for s in each], np.float32) for each in shapes]
    one, four = (Compiled(optimised(graph_of(build, shapes)), level, threads)(*arrays) for threads in (1, 4))
    assert_close(four, one, 0)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("factor", [math.sqrt(0.5), 0.7])
def test_gelu_and_its_lookalikes_are_within_a_few_last_places_of_their_argument(level, factor):
    def build(b, x):
        return b.mul(x, b.add(b.mul(b.erf(b.mul(x, factor)), 0.5), 0.5))

    x = np.concatenate([SPECIAL, np.linspace(-7, 7, 5001)]).astype(np.float32)
    wanted = np.array([each * (1 + math.erf(each * factor)) / 2 for each in x.tolist()])
    (got,), finite = Compiled(optimised(graph_of(build, [("m",)])), level)(x), np.isfinite(x)
    assert (np.abs(got[finite] - wanted[finite]) <= 3e-7 * np.abs(x[finite])).all()
    np.testing.assert_array_equal(got[~finite], wanted[~finite])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("index", "from_end", "lowest"), [(5, False, 0), (-1, False, 0), (-6, True, -5), (2**62, True, -5)]
)
def test_a_bad_index_is_refused_and_fetches_nothing(level, index, from_end, lowest):
    table = np.arange(5 * 33, dtype=np.float32).reshape(5, 33)
    graph = graph_of(lambda b, x: b.take(b.constant(table), x, axis=0, from_end=from_end), [("m",)], "int64")
    runner, indices = Compiled(graph, level), np.arange(5000) % 5
    with pytest.raises(InputError, match=f"index {index} is out of range: it must be from {lowest} to 4"):
        runner(np.insert(indices, 4000, index))
    np.testing.assert_array_equal(runner(indices)[0], table[indices])
    assert runner.kernels == {"gather"}


def test_a_transposed_convolution_with_several_phases_that_no_tap_reaches():
    build, shapes = convolution(
        np.random.default_rng(0), op="conv_transpose", window=(1, 2), strides=(3, 4), dilations=(1, 1), depth=5
    )
    check(build, shapes, LEVELS[-1], 0)
