"""The models of the GPU check, and what they are fed."""

import numpy as np

SHAPES = {
    "ppocr_v6_small_det": (3, 640, 640),
    "ppocr_v6_small_rec": (3, 48, 320),
    "resnet50": (3, 224, 224),
    "bert_base": (128,),
    "mobilenet_v3_large": (3, 224, 224),
    "ppocr_v4_det": (3, 640, 640),
    "ppocr_v4_rec": (3, 48, 320),
}


def inputs_for(name, batch, width=None):
    random, (*sizes, usual_width) = np.random.default_rng(0), SHAPES.get(name, (3, 16, 16))
    shape = (batch, *sizes, width or usual_width)
    if name == "bert_base":
        return [random.integers(30000, size=shape), random.integers(2, size=shape)]
    return [random.uniform(-1.5, 1.5, shape).astype(np.float32)]
