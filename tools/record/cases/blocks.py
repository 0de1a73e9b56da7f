"""Pieces of real networks, with channel counts that fill no vector and sizes that reach the fast kernels.

Each runs on two inputs, so that state left by one run, or shared with another thread, spoils an answer.
"""

import numpy as np
from table import block, f32, feed, floats, i32, ints


def twice(*shape):
    """Backends choose kernels by the declared sizes, so only the batch is left open."""
    return feed(floats(*shape, step=0.5), floats(*shape, step=0.5), shape=[-1, *shape[1:]])


def two_sizes(first, second):
    return feed(floats(*first, step=0.5), floats(*second, step=0.5), shape=[-1, first[1], -1, -1])


def conv(p, x, channels, window=1, activation=None, **options):
    padding = window // 2 * options.get("dilation", 1)
    y = p.nn.Conv2D(x.shape[1], channels, window, padding=padding, bias_attr=False, **options)(x)
    norm = p.nn.BatchNorm2D(channels)
    norm.eval()
    return getattr(p.nn.functional, activation)(norm(y)) if activation else norm(y)


def linear(p, x, width):
    return p.nn.Linear(x.shape[-1], width)(x)


def residual(p, x, channels):
    x = conv(p, x, channels, 3, "relu")
    y = conv(p, conv(p, x, channels + 6, 3, "hardswish"), channels, 3)
    return conv(p, p.nn.functional.relu(x + y), 1)


def stem(p, x):
    x = p.nn.functional.max_pool2d(conv(p, x, 19, 7, "relu", stride=2), 3, 2, 1)
    x = conv(p, p.nn.functional.avg_pool2d(conv(p, x, 35, 3, "silu", stride=2), 2, 1), 70, 1, "leaky_relu")
    return p.nn.functional.softmax(linear(p, p.nn.functional.adaptive_avg_pool2d(x, 2).flatten(1), 23))


def inverted_residual(p, x, window, stride):
    x = conv(p, x, 19, 3, "hardswish")
    y = conv(p, conv(p, x, 75, 1, "hardswish"), 75, window, "relu6", groups=75, stride=stride)
    squeezed = p.nn.functional.relu(p.nn.Conv2D(75, 18, 1)(p.nn.functional.adaptive_avg_pool2d(y, 1)))
    y = conv(p, y * p.nn.functional.hardsigmoid(p.nn.Conv2D(18, 75, 1)(squeezed)), 19)
    return conv(p, x + y if stride == 1 else y, 2)


def grouped(p, x):
    x = conv(p, conv(p, x, 42, 1, "relu"), 57, 3, "mish", groups=3)
    left, right = p.split(x, [23, 34], axis=1)
    return conv(p, p.concat([right, conv(p, left, 46, 3, "relu", groups=23)], axis=1), 2)


def dilated(p, x):
    x = conv(p, x, 21, 3, "relu")
    branches = [conv(p, x, 18, 3, "relu", dilation=rate) for rate in (1, 2, 3)]
    return conv(p, p.concat([*branches, conv(p, x, 21, 3, "relu", dilation=2, groups=21)], axis=1), 1)


def transposed(p, x):
    x = p.nn.functional.relu(p.nn.Conv2DTranspose(27, 18, 4, 2, 1)(conv(p, x, 27, 3, "relu")))
    return p.nn.functional.sigmoid(p.nn.Conv2DTranspose(18, 1, 2, 2)(x))


def neck(p, x):
    fine = conv(p, x, 22, 3, "silu")
    coarse = conv(p, fine, 37, 3, "silu", stride=2)
    merged = fine + p.nn.functional.interpolate(conv(p, coarse, 22), scale_factor=2, mode="nearest")
    smooth = p.nn.functional.interpolate(coarse, scale_factor=2, mode="bilinear")
    joined = p.nn.functional.pad(p.concat([merged, smooth], axis=1), [1, 1, 1, 1], mode="reflect")
    return p.nn.Conv2D(59, 2, 3)(joined)


def warp(p, x):
    x = conv(p, x, 21, 3, "relu")
    grid = conv(p, x, 2, 1, "tanh").transpose([0, 2, 3, 1])
    return conv(p, p.nn.functional.grid_sample(x, grid), 2)


def box_head(p, x, boxes, counts):
    pooled = p.vision.ops.roi_align(conv(p, x, 21, 3, "relu"), boxes, counts, 3, 0.5, 2)
    return linear(p, p.nn.functional.relu(linear(p, pooled.reshape([-1, 21 * 9]), 45)), 19)


def attention(p, ids, keep):
    x = p.nn.LayerNorm(57)(p.nn.Embedding(50, 57)(ids))
    q, k, v = (linear(p, x, 57).reshape([0, 0, 3, 19]).transpose([0, 2, 1, 3]) for _ in range(3))
    scores = p.matmul(q, k, transpose_y=True) * 19**-0.5 + (keep.unsqueeze([1, 2]) - 1) * 1e4
    mixed = p.matmul(p.nn.functional.softmax(scores), v).transpose([0, 2, 1, 3]).reshape([0, 0, 57])
    return linear(p, p.nn.LayerNorm(57)(x + linear(p, mixed, 57)), 3)


def mlp(p, x):
    x = linear(p, x, 101)
    x = x + linear(p, p.nn.functional.gelu(linear(p, p.nn.LayerNorm(101)(x), 205)), 101)
    scores = linear(p, x, 37)
    return scores.mean(1), scores.max(-1), scores.argmax(-1)


def recurrent(p, x, kind, **options):
    y, _ = getattr(p.nn, kind)(26, 21, **options)(p.tanh(linear(p, x, 26)))
    return linear(p, y, 5)


def greedy_step(p, x):
    best = linear(p, p.nn.functional.relu(linear(p, x, 45)), 7).argmax(-1)
    return best, (best == 2).any(1), (best != 0).astype("int64").sum(1)


def pyramid(p, x):
    x = conv(p, x, 21, 3, "relu")
    pooled = [conv(p, p.nn.functional.adaptive_avg_pool2d(x, bins), 5).flatten(1) for bins in (2, 3)]
    return linear(p, p.concat(pooled, axis=1), 7)


def best_steps(p, x):
    totals = linear(p, x, 19).cumsum(1)
    return p.gather_nd(totals, p.stack([p.arange(p.shape(x)[0], dtype="int64"), totals.sum(-1).argmax(1)], axis=1))


def kept(*lengths):
    return f32(np.arange(max(lengths)) < np.array(lengths)[:, None])


CASES = [
    block("residual.tiny_map", lambda p, x: residual(p, x, 37), twice(1, 3, 5, 6)),
    block("residual.small_map", lambda p, x: residual(p, x, 37), twice(1, 3, 10, 12)),
    block("residual.large_map", lambda p, x: residual(p, x, 21), twice(1, 3, 31, 35)),
    block("stem", stem, two_sizes((2, 3, 29, 35), (1, 3, 40, 27))),
    block("inverted_residual", lambda p, x: inverted_residual(p, x, 3, 1), twice(2, 3, 9, 13)),
    block("inverted_residual.strided", lambda p, x: inverted_residual(p, x, 5, 2), twice(1, 3, 15, 23)),
    block("grouped", grouped, two_sizes((2, 3, 7, 9), (1, 3, 5, 11))),
    block("dilated", dilated, twice(1, 3, 17, 19)),
    block("transposed", transposed, two_sizes((1, 3, 5, 7), (2, 3, 3, 4))),
    block("neck", neck, two_sizes((1, 3, 10, 14), (2, 3, 6, 8))),
    block("warp", warp, twice(2, 3, 7, 9)),
    block("box_head", box_head, twice(2, 3, 9, 11), f32([[1, 2, 15, 13], [0, 0, 21, 17], [7, 3, 12, 9]]), i32([2, 1])),
    block(
        "attention",
        attention,
        feed(ints(2, 37, low=0, high=49), ints(3, 18, low=0, high=49)),
        feed(kept(37, 22), kept(5, 18, 17)),
    ),
    block("mlp", mlp, twice(2, 43, 7)),
    block("greedy_step", greedy_step, twice(3, 5, 7)),
    block("lstm", lambda p, x: recurrent(p, x, "LSTM", num_layers=2, direction="bidirect"), twice(3, 11, 7)),
    block("gru", lambda p, x: recurrent(p, x, "GRU", direction="bidirect"), twice(5, 9, 7)),
    block("simple_rnn", lambda p, x: recurrent(p, x, "SimpleRNN"), twice(3, 9, 7)),
    block("pyramid", pyramid, twice(2, 3, 7, 11)),
    block("best_steps", best_steps, twice(3, 9, 7)),
]
