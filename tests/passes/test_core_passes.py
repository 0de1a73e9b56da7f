"""Each rewrite of the core graph keeps the answers, fires where it should, and declines where it must."""

import numpy as np
import pytest
from core_graphs import conv, hardswish, linear, weights
from cpu_harness import compare, graph_of, optimised, plain

from pdrt.passes.core import rewriting

IMAGE = [("n", "h", "w", 8)]
PLANES = [("n", 8, "h", "w")]


def rewritten(build, shapes):
    graph = optimised(graph_of(build, shapes))
    ops = [node.op for node in graph.nodes if node.op != "check"]
    compare(plain(graph), plain(graph_of(build, shapes)), shapes, np.random.default_rng(0), sizes=(1, 4, 9, 12))
    return ops


def nchw_conv(b, x, outputs=8):
    return b.channels_first(conv(b, b.channels_last(x), (3, 3), outputs, pad=1))


def test_images_stay_channels_last_between_convolutions():
    def build(b, x):
        y = b.larger(0, nchw_conv(b, x))
        gate = b.sigmoid(b.reduce(y, kind="mean", axes=(2, 3)))
        y = b.pad(b.concat(b.mul(y, gate), b.slice(y, axis=1, start=2, count=4), axis=1), pads=[(0, 0)] * 3 + [(1, 2)])
        n, _, h, w = y.shape
        shuffled = b.reshape(b.transpose(b.reshape(y, shape=(n, 2, 6, h, w)), order=(0, 2, 1, 3, 4)), shape=y.shape)
        return nchw_conv(b, b.softmax(shuffled, axis=1))

    assert rewritten(build, PLANES).count("transpose") == 3  # in, the shuffle itself, and out


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_of_layout_ops_keep_their_answers(seed):
    def build(b, x):
        random, seen = np.random.default_rng(seed), [x]
        for _ in range(8):
            axis, choice = int(random.integers(x.rank)), random.integers(9)
            shape = list(x.shape)
            if choice < 2:
                x = b.transpose(x, order=random.permutation(x.rank).tolist())
            elif choice == 2 and axis:
                x = b.reshape(x, shape=[*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :]])
            elif choice == 3 and x.rank < 6:
                part = 2 if isinstance(shape[axis], int) and shape[axis] % 2 == 0 else 1
                x = b.reshape(x, shape=[*shape[:axis], part, shape[axis] // part, *shape[axis + 1 :]])
            elif choice == 4:
                x = b.sub(x, b.reduce(x, kind="max", axes=(axis,)))
            elif choice == 5:
                x = b.concat(x, b.tanh(x), axis=axis)
            elif choice == 6:
                x = b.softmax(x, axis=axis)
            elif choice == 7:
                x = b.mul(x, next(each for each in seen if each.shape == x.shape))
            else:
                x = b.slice(x, axis=axis, start=0, count=1)
            seen.append(x)
        return [x, seen[4]]

    assert rewritten(build, [("n", 4, "h", 6)])


def test_batch_norm_and_the_activation_go_into_the_convolution():
    def build(b, x):
        y = b.sub(b.div(b.mul(weights(b, 5), conv(b, x, (3, 3), 5, pad=1)), 3), weights(b, 5))
        return hardswish(b, y)

    assert rewritten(build, IMAGE) == ["conv"]


def test_a_result_that_is_read_twice_is_not_absorbed():
    def build(b, x):
        y = linear(b, x, 5)
        return [y, b.mul(y, 2)]

    assert rewritten(build, IMAGE) == ["matmul", "pointwise"]


@pytest.mark.parametrize("build", [lambda b, y: b.div(2, y), lambda b, y: b.sub(1, y), lambda b, y: b.div(y, 0)])
def test_what_is_not_affine_in_the_result_is_not_folded_into_the_weights(build):
    graph = optimised(graph_of(lambda b, x: build(b, linear(b, x, 5)), IMAGE))
    assert len(graph.nodes[-1].attrs["epilogue"]) == 1


def test_a_broadcast_operand_is_computed_once_and_not_for_each_pixel():
    def build(b, x):
        return b.mul(x, b.sigmoid(b.reduce(x, kind="mean", axes=(1, 2))))

    assert rewritten(build, IMAGE) == ["reduce", "pointwise", "pointwise"]


@pytest.mark.parametrize(("middle", "layers"), [(32, 1), (2, 2)])
def test_consecutive_layers_merge_unless_the_middle_is_a_bottleneck(middle, layers):
    assert len(rewritten(lambda b, x: conv(b, conv(b, x, (3, 3), middle, pad=1), (1, 1), 8), IMAGE)) == layers


def test_a_padded_layer_is_not_merged_with_the_one_before():
    assert len(rewritten(lambda b, x: conv(b, conv(b, x, (1, 1), 32), (1, 1), 8, pad=1), IMAGE)) == 2


def test_parallel_branches_merge_into_the_widest():
    def build(b, x):
        return b.add(b.add(conv(b, x, (1, 1), 6), conv(b, x, (5, 5), 6, pad=2)), conv(b, x, (3, 3), 6, pad=1))

    assert rewritten(build, IMAGE) == ["conv"]


@pytest.mark.parametrize("kind", ["nearest", "linear", "cubic"])
def test_channels_are_mixed_before_upsampling(kind):
    def build(b, x):
        sizes = [size * 2 for size in x.shape[1:3]]
        return conv(b, b.resize(x, kind=kind, sizes=sizes, ratios=(0.5, 0.5), centred=True), (1, 1), 3)

    assert rewritten(build, IMAGE) == ["conv", "resize"]


@pytest.mark.parametrize(("fill", "ops"), [(0, ["conv"]), (1, ["pad", "conv"])])
def test_only_padding_with_zeros_goes_into_the_convolution(fill, ops):
    def build(b, x):
        return conv(b, b.pad(x, pads=((0, 0), (2, 1), (0, 3), (0, 0)), fill=fill), (3, 3), 4, stride=2)

    assert rewritten(build, IMAGE) == ops


@pytest.mark.parametrize("seed", range(30))
def test_a_transposed_convolution_becomes_an_ordinary_one(seed):
    random = np.random.default_rng(seed)
    rank, groups = int(random.integers(1, 3)), int(random.choice([1, 2, 8]))
    window, strides, dilations = (random.integers(1, top, rank).tolist() for top in (6, 4, 3))
    pads = [(int(random.integers(3)), int(random.integers(-2, 3))) for _ in range(rank)]

    def build(b, x):
        w = weights(b, *window, 8 // groups, 8)
        y = b.conv_transpose(x, w, strides=strides, dilations=dilations, pads=pads, groups=groups)
        return b.mul(b.tanh(b.add(y, weights(b, 8))), weights(b, 8))

    assert "conv_transpose" not in rewritten(build, [("n", *"hw"[:rank], 8)])


@pytest.mark.parametrize(("outputs", "residual", "moved"), [(1, False, True), (16, False, False), (8, True, False)])
def test_a_pointwise_layer_goes_before_the_interleaving_of_phases(outputs, residual, moved):
    def upsampled(b, x):
        return b.conv_transpose(
            x, weights(b, 2, 2, 8, 8), strides=(2, 2), dilations=(1, 1), pads=[(0, 0)] * 2, groups=1
        )

    def build(b, x):
        y = b.sigmoid(conv(b, b.tanh(upsampled(b, x)), (1, 1), outputs))
        return b.add(y, upsampled(b, b.abs(x))) if residual else y

    ops = [op for op in rewritten(build, [("n", "h", "w", 8)]) if op in ("conv", "transpose")]
    assert (ops[:2] == ["conv", "conv"]) == moved


def test_a_mean_is_taken_before_an_expanding_layer():
    def build(b, x):
        y = conv(b, x, (1, 1), 32)
        return b.mul(y, b.reduce(y, kind="mean", axes=(1, 2)))

    assert rewritten(build, IMAGE) == ["conv", "reduce", "conv", "pointwise"]


def test_sizes_that_a_check_proves_equal_get_one_spelling():
    shapes = [("n", "h", "w", 8), ("m", "h", "w", 8)]
    graph = optimised(graph_of(lambda b, x, y: b.add(b.softmax(x, axis=3), b.softmax(y, axis=3)), shapes))
    assert len({node.outputs[0].shape for node in graph.nodes if node.outputs}) == 1


def test_equal_nodes_are_computed_once_and_unequal_ones_are_kept():
    def build(b, x):
        return [b.softmax(x, axis=3), b.softmax(x, axis=3), b.mul(x, 2), b.mul(x, 3)]

    assert rewritten(build, IMAGE) == ["softmax", "pointwise", "pointwise"]


def transposed(window, stride, dilation, pad):
    attrs = {"strides": (stride,) * 2, "dilations": (dilation,) * 2, "pads": [(pad, pad)] * 2, "groups": 1}
    return lambda b, x: b.conv_transpose(x, weights(b, window, window, 8, 8), **attrs)


def weights_in(graph):
    return sum(
        {
            id(value): value.constant.size for n in graph.nodes for value in n.operands if value.constant is not None
        }.values()
    )


@pytest.mark.parametrize("geometry", [(3, 1, 36, 36), (3, 2, 1, 1), (3, 2, 30, 0), (1, 500, 1, 0), (5, 3, 2, 2)])
def test_a_transposed_convolution_gains_no_weights_and_spreads_no_nan(geometry):
    graph, x = optimised(graph_of(transposed(*geometry), IMAGE)), np.ones((1, 3, 3, 8), np.float32)
    x[0, 1, 1] = np.nan
    assert weights_in(graph) <= geometry[0] ** 2 * 64 + 9
    (got,), (want,) = plain(graph)(x), plain(graph_of(transposed(*geometry), IMAGE))(x)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))


@pytest.mark.parametrize(("width", "layers"), [(64, 1), (1024, 2)])
def test_layers_are_multiplied_out_only_if_that_is_quick(width, layers):
    graph = optimised(graph_of(lambda b, x: linear(b, linear(b, x, width), width), [("n", width)]))
    assert [node.op for node in graph.nodes].count("matmul") == layers


def test_layers_that_share_weights_do_not_each_get_a_copy_without_end(monkeypatch):
    def build(b, x):
        w = weights(b, 8, 8)
        for layer in range(100):
            x = b.tanh(b.mul(b.matmul(x, w), 1 + layer / 100))
        return x

    monkeypatch.setattr(rewriting, "_WORK_ALWAYS_AFFORDED", 0)
    assert weights_in(optimised(graph_of(build, [("n", 8)]))) < 50 * 64
    rewritten(build, [("n", 8)])


def test_padding_is_not_turned_into_a_window_that_large():
    def build(b, x):
        return b.add(*(conv(b, x, (size, size), 8, pad=pad) for size, pad in [(3, 60_000), (1, 0)]))

    graph = graph_of(
        lambda b, x: build(b, b.slice(b.slice(x, axis=1, start=0, count=1), axis=2, start=0, count=1)), IMAGE
    )
    assert weights_in(optimised(graph)) < 1000


def test_a_box_filter_is_summed_exactly_before_it_is_scaled():
    def build(b, x):
        return b.floor(b.div(b.matmul(x, b.constant(np.ones((49, 1), np.float32))), 49))

    (means,) = plain(optimised(graph_of(build, [("n", 49)])))(np.arange(99, dtype=np.float32)[:, None].repeat(49, 1))
    assert means.ravel().tolist() == list(range(99))
