"""What it costs when a model's graph depends on the shapes of its inputs."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import report
import runner

import pdrt
from pdrt.compiler import pipeline

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from model_files import Legacy

PNET_SHAPES = (1, 3, 67, 91), (3, 3, 12, 12)
"""Its outputs are squeezed, so these give different ranks."""


def seconds(model, inputs):
    start = time.perf_counter()
    for x in inputs:
        model(x)
    return time.perf_counter() - start


def in_turn_over_grouped(args, compiles):
    model = pdrt.load(args.models / "mtcnn_pnet", threads=args.threads)
    in_turn = [np.ones(shape, np.float32) for shape in PNET_SHAPES] * 200
    seconds(model, in_turn)
    compiles.reset_mock()
    return statistics.median(
        seconds(model, in_turn) / seconds(model, sorted(in_turn, key=len)) for _ in range(args.rounds)
    )


def masked_layers(folder):
    model = Legacy().feed("x", shape=(-1, 12, -1, -1)).feed("mask", 1, (-1, -1, -1, -1))
    for layer in range(12):
        model.op("scale", "x", f"scores{layer}", scale=layer + 2.0)
        model.op("elementwise_add", {"X": f"scores{layer}", "Y": "mask"}, f"y{layer}", axis=-1)
    return model.fetch(*(f"y{layer}" for layer in range(12))).save(folder)


def main():
    args = runner.parser(__doc__).parse_args()
    counting = mock.patch.object(pipeline, "compile_variant", wraps=pipeline.compile_variant)
    with tempfile.TemporaryDirectory() as scratch, counting as compiles:
        os.environ["PDRT_CACHE_DIR"] = f"{scratch}/cache"
        met = [
            report.meets(
                "mtcnn_pnet on shapes in turn, over grouped", in_turn_over_grouped(args, compiles), at_most=1.5
            ),
            report.meets("Compiles meanwhile", compiles.call_count, at_most=0, unit=""),
        ]
        model = pdrt.load(masked_layers(Path(scratch, "masked")))
        compiles.reset_mock()
        model(np.ones((2, 12, 5, 5), np.float32), np.zeros((2, 1, 1, 5), np.float32))
        met.append(
            report.meets("Compiles on the first run with a broadcast mask", compiles.call_count, at_most=2, unit="")
        )
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
