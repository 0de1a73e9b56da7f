"""The benchmark's networks in PyTorch, as deployed, with random weights: batch norm folded in, attention fused."""

import torch
from torch import nn
from torch.nn import functional as F


def conv(inputs, outputs, window=1, stride=1, groups=1, then=nn.Identity):
    window = (window, window) if isinstance(window, int) else window
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, window, stride, [size // 2 for size in window], groups=groups), then()
    )


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class SqueezeExcite(nn.Module):
    def __init__(self, channels, squeezed=None):
        super().__init__()
        squeezed = squeezed or channels // 4
        layers = conv(channels, squeezed, then=nn.ReLU), conv(squeezed, channels, then=nn.Hardsigmoid)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), *layers)

    def forward(self, x):
        return x * self.gate(x)


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.qkv, self.out = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, mask=None):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))


def classifier(*layers):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), *layers, nn.Softmax(-1))


def resnet50():
    layers, channels = [conv(3, 64, 7, 2, then=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            body = (
                conv(channels, width, then=nn.ReLU),
                conv(width, width, 3, stride, then=nn.ReLU),
                conv(width, 4 * width),
            )
            shortcut = conv(channels, 4 * width, 1, stride) if block == 0 else None
            layers += [Residual(nn.Sequential(*body), shortcut), nn.ReLU()]
            channels = 4 * width
    return nn.Sequential(*layers, classifier(nn.Linear(2048, 1000)))


# Window, expanded channels, squeezed channels, outputs, stride. The first six use ReLU.
MOBILENET_BLOCKS = [
    *[(3, 16, 0, 16, 1), (3, 64, 0, 24, 2), (3, 72, 0, 24, 1), (5, 72, 24, 40, 2), (5, 120, 32, 40, 1)],
    *[(5, 120, 32, 40, 1), (3, 240, 0, 80, 2), (3, 200, 0, 80, 1), (3, 184, 0, 80, 1), (3, 184, 0, 80, 1)],
    *[
        (3, 480, 120, 112, 1),
        (3, 672, 168, 112, 1),
        (5, 672, 168, 160, 2),
        (5, 960, 240, 160, 1),
        (5, 960, 240, 160, 1),
    ],
]


def mobilenet_v3_large():
    layers, channels = [conv(3, 16, 3, 2, then=nn.Hardswish)], 16
    for index, (window, wide, squeezed, outputs, stride) in enumerate(MOBILENET_BLOCKS):
        activation = nn.ReLU if index < 6 else nn.Hardswish
        block = nn.Sequential(
            conv(channels, wide, then=activation) if wide != channels else nn.Identity(),
            conv(wide, wide, window, stride, wide, activation),
            SqueezeExcite(wide, squeezed) if squeezed else nn.Identity(),
            conv(wide, outputs),
        )
        layers.append(Residual(block) if (stride, channels) == (1, outputs) else block)
        channels = outputs
    head = classifier(nn.Linear(960, 1280), nn.Hardswish(), nn.Linear(1280, 1000))
    return nn.Sequential(*layers, conv(160, 960, then=nn.Hardswish), head)


class BertLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.first_norm, self.second_norm = Attention(768, 12), nn.LayerNorm(768), nn.LayerNorm(768)
        self.feed_forward = Residual(nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768)))

    def forward(self, x, mask):
        return self.second_norm(self.feed_forward(self.first_norm(x + self.attention(x, mask))))


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions, self.types = (nn.Embedding(count, 768) for count in (30522, 512, 2))
        self.norm, self.pooler = nn.LayerNorm(768), nn.Linear(768, 768)
        self.layers = nn.ModuleList(BertLayer() for _ in range(12))

    def forward(self, ids, types):
        x = self.norm(self.words(ids) + self.positions.weight[: ids.shape[1]] + self.types(types))
        mask = (ids == 0)[:, None, None].to(x.dtype) * -1e4
        for layer in self.layers:
            x = layer(x, mask)
        return x, self.pooler(x[:, 0]).tanh()


class ScaledHardswish(nn.Module):
    """PP-LCNetV3 scales and shifts after each activation. A padded layer follows, so the shift cannot fold."""

    def __init__(self):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return torch.addcmul(self.shift, F.hardswish(x), self.gain)


def lcnet_blocks(channels, *blocks):
    """Each block is (window, outputs, stride, whether it has squeeze-excite)."""
    layers = []
    for window, outputs, stride, excites in blocks:
        layers.append(conv(channels, channels, window, stride, channels, nn.Identity if stride == 2 else nn.Hardswish))
        layers += [SqueezeExcite(channels)] if excites else []
        layers.append(conv(channels, outputs, then=ScaledHardswish))
        channels = outputs
    return nn.Sequential(*layers)


class Stem(nn.Module):
    """PP-OCRv6's, with a pool beside two 2x2 convolutions."""

    def __init__(self, width):
        super().__init__()
        self.first = conv(3, width, 3, 2, then=nn.ReLU)
        self.narrow, self.widen = nn.Conv2d(width, width // 2, 2), nn.Conv2d(width // 2, width, 2)
        self.last = nn.Sequential(conv(2 * width, width, 3, 2, then=nn.ReLU), conv(width, 2 * width, then=nn.ReLU))

    def forward(self, x):
        x = F.pad(self.first(x), (0, 1, 0, 1))
        mixed = self.widen(F.pad(self.narrow(x).relu(), (0, 1, 0, 1))).relu()
        return self.last(torch.cat([F.max_pool2d(x, 2, 1), mixed], 1))


def mixer_blocks(channels, count, stride=None):
    """A stage of PP-OCRv6. With a stride it starts by doubling half as many channels. Every other block excites."""

    def mixer(inputs):
        return nn.Sequential(conv(inputs, 2 * inputs, then=nn.GELU), conv(2 * inputs, channels))

    layers = [conv(channels // 2, channels // 2, 3, stride, channels // 2), mixer(channels // 2)] if stride else []
    for block in range(count):
        excites = block % 2 == 0 and block < count - 1
        layers += [conv(channels, channels, 3, groups=channels), *[SqueezeExcite(channels)] * excites]
        layers.append(Residual(mixer(channels)))
    return nn.Sequential(*layers)


class TextDetector(nn.Module):
    def __init__(self, stages, laterals, output):
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.laterals = nn.ModuleList(nn.Sequential(*each, Residual(SqueezeExcite(96))) for each in laterals)
        self.outputs = nn.ModuleList(nn.Sequential(*output(), Residual(SqueezeExcite(24))) for _ in range(4))
        upsampling = nn.ConvTranspose2d(24, 24, 2, 2), nn.ReLU(), nn.ConvTranspose2d(24, 1, 2, 2)
        self.head = nn.Sequential(conv(96, 24, 3, then=nn.ReLU), *upsampling, nn.Sigmoid())

    def forward(self, x):
        levels = []
        for stage, lateral in zip(self.stages, self.laterals):
            x = stage(x)
            levels.append(lateral(x))
        for index in (2, 1, 0):
            levels[index] = levels[index] + F.interpolate(levels[index + 1], scale_factor=2)
        finest, *coarser = (output(level) for output, level in zip(self.outputs, levels))
        return self.head(torch.cat([*(F.interpolate(each, finest.shape[2:]) for each in coarser[::-1]), finest], 1))


def v4_detector():
    stages = [
        conv(3, 16, 3, 2) + lcnet_blocks(16, (3, 32, 1, False), (3, 48, 2, False), (3, 48, 1, False)),
        lcnet_blocks(48, (3, 96, 2, False), (3, 96, 1, False)),
        lcnet_blocks(96, (3, 192, 2, False), *[(5, 192, 1, False)] * 4),
        lcnet_blocks(192, (5, 384, 2, True), (5, 384, 1, True), *[(5, 384, 1, False)] * 2),
    ]
    narrowed = [[conv(a, b), conv(b, 96)] for a, b in ((48, 12), (96, 18), (192, 42))] + [[conv(384, 96)]]
    return TextDetector(stages, narrowed, lambda: [conv(96, 24, 3)])


def v6_detector():
    first = nn.Sequential(Stem(24), mixer_blocks(48, 2))
    stages = [first, mixer_blocks(96, 2, 2), mixer_blocks(192, 4, 2), mixer_blocks(384, 2, 2)]
    laterals = [[conv(channels, 96)] for channels in (48, 96, 192, 384)]
    return TextDetector(stages, laterals, lambda: [conv(96, 96, 7, groups=96), conv(96, 24)])


def text_encoder():
    layers = nn.Sequential()
    for _ in range(2):
        feed_forward = nn.Linear(120, 240), nn.SiLU(), nn.Linear(240, 120)
        layers.append(Residual(nn.Sequential(nn.LayerNorm(120), Attention(120, 8))))
        layers.append(Residual(nn.Sequential(nn.LayerNorm(120), *feed_forward)))
    return layers.append(nn.LayerNorm(120))


def as_sequence(x):
    return x.flatten(2).transpose(1, 2)


class V4Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = [(3, 32, 1, False), (3, 64, 1, False), (3, 64, 1, False), (3, 128, (2, 1), False), (3, 128, 1, False)]
        blocks += [(3, 240, (1, 2), False), *[(5, 240, 1, False)] * 4]
        blocks += [(5, 480, (2, 1), True), (5, 480, 1, True), (5, 480, (2, 1), False), (5, 480, 1, False)]
        self.backbone = nn.Sequential(conv(3, 16, 3, 2), lcnet_blocks(16, *blocks), nn.AvgPool2d((3, 2)))
        self.narrow, self.merge = (
            nn.Sequential(conv(channels, 60, (1, 3), then=nn.SiLU), conv(60, 120, then=nn.SiLU))
            for channels in (480, 960)
        )
        self.encoder, self.widen = text_encoder(), conv(120, 480, then=nn.SiLU)
        self.head = nn.Sequential(nn.Linear(120, 6625), nn.Softmax(-1))

    def forward(self, x):
        x = self.backbone(x)
        mixed = self.encoder(as_sequence(self.narrow(x))).transpose(1, 2).unsqueeze(2)
        return self.head(as_sequence(self.merge(torch.cat([x, self.widen(mixed)], 1))))


class V6Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        stages = mixer_blocks(96, 3), mixer_blocks(192, 6, (2, 1)), mixer_blocks(384, 2, (2, 1))
        self.backbone = nn.Sequential(Stem(48), *stages, nn.AvgPool2d((3, 2)))
        local = Residual(conv(120, 120, (1, 7), groups=120, then=nn.SiLU))
        self.narrow, self.skip = nn.Sequential(conv(384, 120, then=nn.SiLU), local), conv(384, 120, then=nn.SiLU)
        self.encoder, self.head = text_encoder(), nn.Sequential(nn.Linear(120, 18710), nn.Softmax(-1))

    def forward(self, x):
        x = self.backbone(x)
        return self.head(self.encoder(as_sequence(self.narrow(x))) + as_sequence(self.skip(x)))


NETWORKS = {
    "resnet50": resnet50,
    "mobilenet_v3_large": mobilenet_v3_large,
    "bert_base": Bert,
    "ppocr_v4_det": v4_detector,
    "ppocr_v4_rec": V4Recogniser,
    "ppocr_v6_small_det": v6_detector,
    "ppocr_v6_small_rec": V6Recogniser,
}


class Deployed(nn.Module):
    """Takes and gives what pdrt does: float32, with images channels-first. Inside, it is channels-last in `dtype`."""

    def __init__(self, name, dtype):
        super().__init__()
        self.network, self.dtype = NETWORKS[name]().to(dtype, memory_format=torch.channels_last).eval(), dtype

    def forward(self, *inputs):
        inputs = [x.to(self.dtype, memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        outputs = self.network(*inputs)
        return [each.float() for each in (outputs if isinstance(outputs, tuple) else [outputs])]
