"""Small core graphs that between them use every generated GPU kernel, and a way to run one on a backend."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pdrt import plugins
from pdrt.compiler.assembler import assemble
from pdrt.graph import Graph
from pdrt.ops.builder import Builder
from pdrt.ops.registry import Type
from pdrt.passes.core import OPTIMISATIONS
from pdrt.passes.core.attention import fuse_attention
from pdrt.passes.core.placement import place
from pdrt.passes.core.projections import merge_projections
from pdrt.passes.core.squeeze_excite import fuse_squeeze_excite
from pdrt.runtime.linker import Executable


class Case(NamedTuple):
    """In a shape, a string is a size that the graph takes at run time: "9" is a symbol that is fed as 9."""

    build: Callable
    shapes: tuple
    dtype: str = "float32"

    def inputs(self, grown=0):
        generator = np.random.default_rng(grown)
        shapes = [[int(size) + grown * isinstance(size, str) for size in shape] for shape in self.shapes]
        if self.dtype == "float32":
            return [generator.standard_normal(shape, np.float32) for shape in shapes]
        return [generator.integers(0, 7, shape).astype(self.dtype) for shape in shapes]

    def graph(self):
        graph = Graph()
        b = Builder(graph)
        shapes = [tuple(None if isinstance(size, str) else size for size in shape) for shape in self.shapes]
        graph.inputs = [b.new_value(Type(self.dtype, shape)) for shape in shapes]
        results = self.build(b, *graph.inputs)
        graph.outputs = results if isinstance(results, list) else [results]
        return graph


class Runner:
    """A case on the GPU with every pass, or on the CPU with none and the plain kernels."""

    def __init__(self, case, device="gpu", **options):
        graph = case.graph()
        self.backend = plugins.installed().open_backend(plugins.Options(device, compiled=device == "gpu", **options))
        if device == "gpu":
            for rewrite in OPTIMISATIONS.values():
                rewrite(graph)
            fuse_attention(graph, self.backend.compiler.accepts)
            merge_projections(graph)
            fuse_squeeze_excite(graph, self.backend.compiler.accepts)
            place(graph, len(graph.inputs))
        self.ops = [node.op for node in graph.nodes]
        self.session = self.backend.new_session()
        with self.session:
            self.executable = Executable(assemble(graph, self.backend), self.backend, 8)

    def __call__(self, *arrays):
        with self.session:
            results = self.executable.run(self.session, [self.backend.to_device(array) for array in arrays])
            return [self.backend.to_host(result) for result in results]


def weights(b, *shape):
    draws = np.random.default_rng(shape).standard_normal(shape)
    return b.constant(draws / np.sqrt(np.prod(shape[:-1])), np.float32)


def conv(b, x, window, outputs, stride=1, pad=0, dilation=1, groups=1):
    rank, pad = len(window), pad if isinstance(pad, tuple) else (pad, pad)
    w = weights(b, *window, x.shape[-1] // groups, outputs)
    geometry = {"strides": (stride,) * rank, "pads": (pad,) * rank, "dilations": (dilation,) * rank}
    return b.conv(x, w, weights(b, outputs), groups=groups, **geometry)


def linear(b, x, outputs):
    return b.matmul(x, weights(b, x.shape[-1], outputs), weights(b, outputs))


def hardswish(b, x):
    return b.mul(x, b.smaller(1, b.larger(0, b.add(b.div(x, 6), 0.5))))


def pool(b, x, kind, **attrs):
    sizes = tuple((size + 1) // 2 + 1 for size in x.shape[1:-1])
    attrs.setdefault("counts_padding", False)
    return b.pool(x, kind=kind, sizes=sizes, window=(4, 4), strides=(2, 2), pads=((2, 2), (2, 2)), **attrs)


def resize(b, x, kind, centred):
    return b.resize(x, kind=kind, sizes=(x.shape[1] * 2, 5), ratios=(0.5, 1.3), centred=centred)


def image_network(b, image):
    x = hardswish(b, conv(b, b.channels_last(image), (3, 3), 32, stride=2, pad=1))
    y = b.larger(0, conv(b, x, (3, 3), 32, pad=1, groups=32))
    gate = b.sigmoid(conv(b, b.reduce(y, kind="mean", axes=(1, 2)), (1, 1), 32))
    y = b.add(conv(b, b.mul(y, gate), (1, 1), 32), x)
    joined = b.concat(
        b.tanh(conv(b, y, (1, 1), 6)), conv(b, b.slice(y, axis=3, start=3, count=9), (1, 1), 5), x, axis=3
    )
    up = b.conv_transpose(
        joined, weights(b, 2, 2, 43, 3), strides=(2, 2), pads=((0, 0), (0, 0)), dilations=(1, 1), groups=1
    )
    return b.channels_first(up)


def encoder(b, ids):
    batch, length = ids.shape
    x = b.layer_norm(b.take(weights(b, 7, 24), ids, axis=0), weights(b, 24), weights(b, 24), epsilon=1e-5)
    mask = b.reshape(b.mul(b.cast(b.equal(ids, 0), dtype=np.dtype("float32")), -1e9), shape=(batch, 1, 1, length))
    packed = b.transpose(b.reshape(linear(b, x, 72), shape=(batch, length, 3, 2, 12)), order=(2, 0, 3, 1, 4))
    q, k, v = (b.reshape(b.slice(packed, axis=0, start=i, count=1), shape=(batch, 2, length, 12)) for i in range(3))
    scores = b.add(mask, b.mul(b.matmul(q, b.transpose(k, order=(0, 1, 3, 2))), 0.3))
    mixed = b.transpose(b.matmul(b.softmax(scores, axis=3), v), order=(0, 2, 1, 3))
    y = linear(b, b.reshape(mixed, shape=x.shape), 24)
    return b.add(x, b.mul(y, b.erf(y)))


def attention(b, q, k, v):
    return b.matmul(b.softmax(b.mul(b.matmul(q, k), 0.1), axis=2), v)


def every_float_op(b, x, y):
    unary = ["exp", "expm1", "sin", "cos", "sinh", "cosh", "tanh", "erf", "sigmoid", "neg", "sign", "floor", "ceil"]
    positive = b.add(b.abs(x), 0.5)
    terms = [getattr(b, name)(x) for name in (*unary, "trunc", "round_even")]
    terms += [getattr(b, name)(positive) for name in ("log", "log1p", "log2", "log10", "sqrt")]
    terms += [b.tan(b.mul(x, 0.2)), b.pow(positive, y), b.pow(x, 2), b.div(1, positive), b.div(y, positive)]
    terms += [getattr(b, name)(x, y) for name in ("sub", "maximum", "minimum", "copysign")]
    total = terms[0]
    for index, term in enumerate(terms[1:], 2):
        total = b.add(total, b.mul(term, 1 + index / 10))
    return total


def every_integer_op(b, x, y):
    tests = [
        getattr(b, name)(x, y) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    ]
    tests += [getattr(b, f"logical_{name}")(x, y) for name in ("and", "or", "xor")]
    tests += [b.logical_not(x), b.bitwise_not(tests[2]), b.isnan(b.cast(x, dtype=np.dtype("float32")))]
    total = b.abs(b.neg(b.bitwise_xor(b.bitwise_and(x, y), b.bitwise_or(b.maximum(x, y), b.bitwise_not(y)))))
    for test in tests:
        total = b.add(b.mul(total, 2), b.where(test, b.minimum(x, 1), b.cast(test, dtype=x.dtype)))
    return [b.cast(total, dtype=np.dtype("int32")), b.cast(b.sub(x, y), dtype=np.dtype(bool))]


def moves(b, x):
    turned = b.transpose(x, order=(2, 0, 1))
    rows = b.concat(b.slice(x, axis=1, start=1, count=2, step=2), x, axis=1)
    stretched = b.broadcast_to(b.slice(x, axis=0, start=0, count=1), shape=(3, *x.shape[1:]))
    return [b.reshape(turned, shape=(x.shape[0] * 6, x.shape[1])), rows, stretched, b.reshape(x, shape=(*x.shape, 1))]


def separate_heads(b, x):
    heads = (b.reshape(linear(b, x, 2 * width), shape=(*x.shape[:2], 2, width)) for width in (16, 16, 8))
    q, k, v = (b.transpose(each, order=order) for each, order in zip(heads, [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)]))
    return b.matmul(b.softmax(b.mul(b.matmul(q, k), 0.1), axis=3), v)


def squeeze_excite(b, x, other):
    hidden = hardswish(b, conv(b, b.reduce(x, kind="mean", axes=(1, 2)), (1, 1), 11))
    return b.add(other, b.mul(other, b.sigmoid(conv(b, hidden, (1, 1), other.shape[-1]))))


def recurrent(b, x):
    """The lengths include 0, and more than there are steps."""
    batch, results = x.shape[0], []
    lengths = b.mul(b.iota(count=batch, dtype=np.dtype(np.int64)), 3)

    def projected(width):
        return linear(b, x, width)

    def state(width):
        return b.tanh(b.reshape(linear(b, b.slice(x, axis=1, start=0, count=1), width), shape=(batch, width)))

    results += b.lstm(projected(280), None, weights(b, 70, 280), state(70), state(70), reverse=False)
    results += b.lstm(
        *(projected(24), lengths, weights(b, 5, 24), state(5), state(6), weights(b, 3, 6), weights(b, 6, 5)),
        reverse=True,
        activations=("sigmoid", "relu", "identity", "tanh"),
        clips=(0.8, 0.4),
        every_cell=True,
    )
    for bias, keeps in (weights(b, 6), True), (None, False):
        results += b.gru(projected(18), lengths, weights(b, 6, 18), state(6), bias, reverse=keeps, update_keeps=keeps)
    return [*results, *b.simple_rnn(projected(6), lengths, weights(b, 6, 6), state(6), reverse=True, activation="relu")]


def grid_samples(b, x, grid):
    options = itertools.product(("zeros", "border", "reflection"), (False, True))
    kinds = itertools.cycle(("linear", "linear", "nearest", "nearest_even"))
    return [
        b.grid_sample(x, b.mul(grid, 1.5), kind=kind, padding=padding, align_corners=aligned)
        for kind, (padding, aligned) in zip(kinds, options)
    ]


def regions(b, x, boxes):
    images = b.remainder(b.iota(count=boxes.shape[0], dtype=np.dtype(np.int64)), 2)
    corners = b.add(b.mul(boxes, 6), b.constant([[2, 3, 12, 10]], np.float32))
    return [
        b.roi_align(x, corners, images, sizes=(2, 3), scale=0.5, samples=samples, aligned=aligned)
        for samples, aligned in ((2, False), (0, True))
    ]


def running_totals(b, x):
    near_one, whole = b.add(b.mul(x, 0.01), 1), b.cast(b.mul(x, 9), dtype=np.dtype(np.int32))
    return [
        b.accumulate(x, kind="sum", axis=0, exclusive=False, reverse=True),
        b.accumulate(near_one, kind="prod", axis=1, exclusive=True, reverse=True),
        b.accumulate(whole, kind="sum", axis=1, exclusive=True, reverse=False),
    ]


def paddings(b, x):
    pads = (0, 0), (8, 2), (1, 7)
    return [b.pad(x, pads=pads, mode=mode, fill=-2.5) for mode in ("constant", "reflect", "edge", "wrap")]


def divisions(b, x, y):
    return [getattr(b, name)(b.sub(x, 3), b.sub(y, 3)) for name in ("fmod", "remainder", "floor_divide")]


def any_and_all(b, x):
    return [b.reduce(b.greater(x, least), kind=kind, axes=(1,)) for kind, least in (("any", 1.0), ("all", -1.0))]


IMAGE = ("2", "7", "6")
PRODUCTS = {
    "conv-stem": Case(lambda b, x: hardswish(b, conv(b, x, (5, 3), 10, stride=2, pad=(2, 1))), ((*IMAGE, 3),)),
    "conv-deep": Case(lambda b, x: b.add(conv(b, x, (3, 3), 64, pad=2, dilation=2), x), (("1", "5", "6", 64),)),
    "matmul": Case(lambda b, x: b.sigmoid(linear(b, x, 136)), (("3", "50", 72),)),
    "attention": Case(attention, (("2", "70", 64), ("2", 64, "67"), ("2", "67", 32))),
    "image-network": Case(image_network, (("2", 3, "7", "6"),)),
    "encoder": Case(encoder, (("2", "9"),), "int64"),
    "separate-heads": Case(separate_heads, (("2", "5", 24),)),
}
CASES = PRODUCTS | {
    "conv-grouped": Case(lambda b, x: conv(b, x, (3,), 15, groups=3), (("2", "9", 6),)),
    "conv-3d": Case(lambda b, x: conv(b, x, (2, 1, 3), 4, pad=1), (("1", "3", "4", "2", 2),)),
    "depthwise-wide": Case(lambda b, x: conv(b, x, (7, 5), 12, stride=2, pad=3, groups=6), ((*IMAGE, 6),)),
    "matmul-batched": Case(lambda b, x, y: b.matmul(x, y), (("2", 3, "5", "19"), ("2", 1, "19", "7"))),
    "pool": Case(
        lambda b, x: [pool(b, x, "max"), pool(b, x, "mean"), pool(b, x, "mean", counts_padding=True)],
        (("2", "8", "6", 5),),
    ),
    "adaptive-pool": Case(
        lambda b, x: [b.adaptive_pool(x, kind=kind, sizes=(3, 4)) for kind in ("max", "mean")], (("2", "8", "3", 5),)
    ),
    "resize": Case(
        lambda b, x: [resize(b, x, kind, centred) for kind in ("nearest", "linear") for centred in (False, True)],
        ((*IMAGE, 4),),
    ),
    "reduce": Case(
        lambda b, x: [
            b.reduce(x, kind=kind, axes=axes) for kind, axes in [("sum", (0, 1, 2)), ("max", (0, 2)), ("min", (2,))]
        ],
        (("2", "3", "520"),),
    ),
    "arg-reduce": Case(
        lambda b, x: [b.arg_reduce(b.floor(x), kind="max", axis=1), b.arg_reduce(x, kind="min", axis=0)],
        (("3", "520"),),
    ),
    "softmax": Case(lambda b, x: [b.softmax(x, axis=0), b.softmax(x, axis=1)], (("3", "520"),)),
    "layer-norm": Case(lambda b, x: b.layer_norm(b.add(x, 30), None, None, epsilon=1e-3), (("2", 2100),)),
    "take": Case(lambda b, i: b.take(weights(b, 2, 7, 3), b.sub(i, 3), axis=1, from_end=True), (("4", "5"),), "int32"),
    "float-ops": Case(every_float_op, (("3", "5", 7), ("3", 1, 7))),
    "integer-ops": Case(every_integer_op, (("9", "8"), (1, "8")), "int64"),
    "squeeze-excite": Case(squeeze_excite, (("2", "17", "19", 40), ("2", "13", "11", 36))),
    "recurrent": Case(recurrent, (("3", "4", 5),)),
    "grid-sample": Case(grid_samples, (("2", "4", "1", 3), ("2", "5", "6", 2))),
    "grid-sample-3d": Case(lambda b, x, grid: grid_samples(b, x, grid)[0], ((1, "3", 4, 5, 2), (1, 2, "3", 9, 3))),
    "roi-align": Case(regions, ((2, "6", "7", 5), ("4", 4))),
    "running-totals": Case(running_totals, (("3", "520"),)),
    "pad": Case(paddings, (("2", "3", 1),)),
    "divisions": Case(divisions, (("9", "30"), ("9", "30")), "int64"),
    "any-and-all": Case(any_and_all, (("20", "3"),)),
    "softmax-top": Case(lambda b, x: b.softmax_top(x), (("3", "520"),)),
    "take-nd": Case(lambda b, i, j: b.take_nd(weights(b, 7, 8, 3), b.sub(i, 3), j), (("4", 1), (1, "5")), "int64"),
    "bytes": Case(
        lambda b, x: b.exp(b.cast(b.transpose(x, order=(1, 0)), dtype=np.dtype("float32"))), (("4", 5),), "uint8"
    ),
    "moves": Case(moves, (("2", "5", 6),)),
}
