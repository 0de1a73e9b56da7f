"""Files that Paddle's predictor saved after its oneDNN passes, and the fused ops that those write."""

from table import V2, V3, feed, fixed, floats, op, optimised, weight

ACTIVATIONS = "relu relu6 hardswish hardsigmoid swish gelu leaky_relu mish sigmoid tanh"
RECENT = (V2, V3)


def activations(paddle):
    functional = paddle.nn.functional
    others = [paddle.abs, lambda x: functional.gelu(x, True), lambda x: x.clip(-0.5, 1.0), lambda x: (x * x).sqrt()]
    return [getattr(functional, name) for name in ACTIVATIONS.split()] + others


def activated(layer, chosen=slice(None)):
    return lambda paddle, x: [activation(layer(paddle, x)) for activation in activations(paddle)[chosen]]


def conv(paddle, x, **options):
    return paddle.nn.Conv2D(2, 2, 3, padding=1, **options)(x)


def norm(paddle, x):
    layer = paddle.nn.BatchNorm2D(2)
    layer.eval()
    return layer(x)


def linear(paddle, x):
    return paddle.nn.Linear(4, 4)(x)


def convolutions(paddle, x):
    relu = paddle.nn.functional.relu
    y = relu(norm(paddle, conv(paddle, x, bias_attr=False)) + x)
    y = relu(conv(paddle, y, groups=2)) + conv(paddle, y, bias_attr=False)
    up, deep = paddle.nn.Conv2DTranspose(2, 2, 2, 2)(y), paddle.nn.Conv3D(2, 2, 1)(y.unsqueeze(2))
    return [up, relu(norm(paddle, paddle.nn.functional.max_pool2d(y, 2))), deep]


def encoder(paddle, x):
    layer = paddle.nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")
    layer.eval()
    return layer(x)


def self_attention(paddle, x):
    qkv = paddle.nn.Linear(4, 12)(x).reshape([0, -1, 3, 2, 2]).transpose([2, 0, 3, 1, 4])
    scores = (qkv[0] * 0.5) @ qkv[1].transpose([0, 1, 3, 2])
    return (paddle.nn.functional.softmax(scores) @ qkv[2]).transpose([0, 2, 1, 3]).reshape([0, -1, 4])


def products(paddle, x, y):
    heads = (y @ y).transpose([0, 2, 1, 3]).reshape([0, 0, 6])
    return [
        linear(paddle, x) * 3.0,
        linear(paddle, x).reshape([0, 3, 2, 2]),
        x @ x.transpose([0, 2, 1]) * 0.5,
        y @ y + y,
        heads,
    ]


def elementwise(paddle, x):
    y, relu = linear(paddle, x), paddle.nn.functional.relu
    return [relu(x + y), (x - y).tanh(), (x * y).abs(), x / y.exp() * 2.0, paddle.nn.functional.softplus(y).tanh()]


def layouts(paddle, x):
    y = linear(paddle, x)
    shuffled = y.reshape([-1, 2, 2, 1, 4]).transpose([0, 2, 1, 3, 4]).reshape([-1, 4, 1, 4])
    moved = y.squeeze(2).transpose([0, 2, 1]), y.transpose([0, 3, 1, 2]).unsqueeze([1])
    return [*moved, y.transpose([0, 3, 2, 1]).reshape([0, 16]), (x * y).unsqueeze([0, 2]), shuffled]


def perceptron(paddle, x):
    for _ in range(3):
        x = paddle.nn.functional.relu(linear(paddle, x))
    return x


def batched(*shape):
    return feed(floats(*shape), shape=[-1, *shape[1:]])


def fused_conv(rank):
    inputs = {
        "Input": fixed(floats(1, 2, *[2] * rank)),
        "Filter": weight(floats(2, 2, *[1] * rank)),
        "Bias": weight(floats(2)),
    }
    geometry = {"strides": [1] * rank, "paddings": [0] * rank, "dilations": [1] * rank}
    return op(f"fused_conv{rank}d", inputs, {"fuse_activation": "relu", **geometry}, "Output", releases=V2)


CASES = [
    optimised("conv.activations", activated(conv), batched(1, 2, 2, 2), releases=V2),
    *(
        optimised(f"conv.{name}", activated(conv, slice(at, at + 1)), batched(1, 2, 2, 2), releases=V3)
        for at, name in enumerate(ACTIVATIONS.split())
        if name != "leaky_relu"  # Paddle's pass crashes
    ),
    optimised("conv.no_bias", activated(lambda p, x: conv(p, x, bias_attr=False)), batched(1, 2, 2, 2), releases=V2),
    optimised("linear.activations", activated(linear), batched(2, 4)),
    optimised("matmul.activations", activated(lambda p, x: p.nn.Linear(4, 2, bias_attr=False)(x)), batched(2, 4)),
    optimised("convolutions", convolutions, batched(1, 2, 4, 4)),
    optimised("encoder", encoder, batched(2, 3, 4)),
    optimised("products", products, batched(2, 3, 4), batched(1, 2, 3, 3)),
    optimised("elementwise", elementwise, batched(2, 4)),
    optimised("layouts", layouts, batched(2, 4, 1, 4)),
    optimised("perceptron", perceptron, batched(2, 4)),
    optimised("self_attention", self_attention, batched(2, 3, 4)),
    op("self_dp_attention", {"X": fixed(floats(1, 3, 3, 2, 16))}, {"alpha": 0.25, "head_number": 2}, releases=RECENT),
    fused_conv(2),
    fused_conv(3),
    op(
        "fusion_repeated_fc_relu",
        {
            "X": fixed(floats(2, 3)),
            "W": [weight(floats(3, 4)), weight(floats(4, 2))],
            "Bias": [weight(floats(4)), weight(floats(2))],
        },
        outputs="Out ~ReluOut",
    ),
    op("fusion_squared_mat_sub", {"X": fixed(floats(2, 3)), "Y": weight(floats(3, 2))}, {"scalar": 0.5}),
    op(
        "fusion_seqconv_eltadd_relu",
        {
            "X": feed(floats(5, 2), lod=[[0, 2, 5]], shape=[-1, 2]),
            "Filter": weight(floats(6, 3)),
            "Bias": weight(floats(1, 3)),
        },
        {"contextLength": 3, "contextStart": -1},
    ),
]
