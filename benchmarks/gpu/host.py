"""What the host does for a run on a GPU: the kernels that it launches, and its own time. It needs no GPU.

The tests' stand-in plays an H100. Where a layer has several candidates, one with the most launches is counted. The time
is pdrt's Python alone: no copy is made, and a real driver adds its own for each launch.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import pdrt
from pdrt_backends.cupy.backend import CupyBackend
from pdrt_backends.cupy.kernels import MOVES

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "tests")]
import report  # noqa: E402
from cupy_standin import arrays  # noqa: E402
from cupy_standin.uncompiled import by_twins, idle  # noqa: E402

PAGES = [[(1, 3, height, width)] for height in range(640, 1280, 32) for width in range(640, 1280, 32)]
LINES = [[(batch, 3, 48, width)] for batch in range(1, 9) for width in range(320, 960, 8)]
LOW_LINES = [[(batch, 3, 32, width)] for (batch, _, _, width), *_ in LINES]
SHAPES = {
    "ppocr_v6_small_det": PAGES,
    "ppocr_v6_small_rec": LINES,
    "ppocr_v4_det": PAGES,
    "ppocr_v4_rec": LINES,
    "ppocr_v2_rec_en": LOW_LINES,
    "crnn_lstm": LOW_LINES,
    "resnet50": [[(1, 3, height, width)] for height in range(224, 320, 8) for width in range(224, 320, 8)],
    "bert_base": [[(batch, length)] * 2 for batch in (1, 2) for length in range(128, 32, -1)],
    "rtdetr_l": [[(1, 2), (1, 3, 640, 640), (1, 2)]],
}
"""The inputs' shapes for each of many runs. Launches are counted on the first."""
NEW_SHAPES, UNTIMED = 120, 20


def layers_and_launches(folder, shapes):
    with by_twins() as card, mock.patch.object(CupyBackend, "precision_of", return_value="float32") as asked:
        model = pdrt.load(folder, device="gpu")
        inputs = [np.ones(shape, port.dtype) for shape, port in zip(shapes, model.inputs)]
        model(*inputs)
        card.counts.clear()
        model(*inputs)
    nodes = (node for node in asked.call_args.args[0].walk() if not node.on_host)
    layers = sum(node.op not in {*MOVES, "check", "to_device", "to_host"} for node in nodes)
    return layers, card.counts["launch"] + card.counts["plain launch"]


def microseconds(folder, many_shapes):
    """The medians for a shape that was never met, and for one that is replayed."""
    with idle():
        import cupy

        cupy.cuda.driver.launchKernel = lambda *given: None
        cupy.copyto, cupy.empty = lambda target, source: None, cupy.zeros  # The latter touches no memory.
        model = pdrt.load(folder, device="gpu")

        def timed(shapes):
            inputs = [cupy.empty(shape, port.dtype) for shape, port in zip(shapes, model.inputs)]
            start = time.perf_counter()
            model(*inputs, to_host=False)
            return 1e6 * (time.perf_counter() - start)

        with mock.patch.object(arrays.ndarray, "copy", lambda self: self, create=True):
            order = np.random.default_rng(0).permutation(len(many_shapes))[:NEW_SHAPES]
            new = [timed(many_shapes[index]) for index in order]
            return statistics.median(new[UNTIMED:]), statistics.median(timed(many_shapes[0]) for _ in range(50))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help=f"has a folder for each of {', '.join(SHAPES)}")
    models, rows, ratios, slowest = parser.parse_args().models, [], [], 0
    for name, many_shapes in SHAPES.items():
        layers, launches = layers_and_launches(models / name, many_shapes[0])
        times = microseconds(models / name, many_shapes) if len(many_shapes) > UNTIMED else ()
        rows.append([name, str(layers), str(launches), *([f"{each:.0f}" for each in times] or ["", ""])])
        ratios.append(launches / layers)
        slowest = max([slowest, *times])
    report.print_table(["Model", "Fused layers", "Launches", "New shape, µs", "Replay, µs"], rows)
    met = [
        report.meets("The most launches for each layer", max(ratios), at_most=2),
        report.meets("The longest time for a new shape", slowest, at_most=250, unit=" µs"),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
