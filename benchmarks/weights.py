"""How many times a model's weights are held: by four processes together, and at the peak of a cold load. For Linux."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import report
import runner

import pdrt

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from model_files import Legacy

SPAWN = multiprocessing.get_context("spawn")
MATRIX = 4096, 25_000


def own_bytes(file, field):
    lines = Path("/proc/self", file).read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def serve(folder, shape, together, measure, figures):
    model = pdrt.load(folder)
    model(np.ones(shape, np.float32))
    together.wait()
    figures.put(own_bytes(*measure))
    together.wait()


def over_the_file(folder, shape, processes, measure):
    together, figures = SPAWN.Barrier(processes), SPAWN.Queue()
    workers = [SPAWN.Process(target=serve, args=(folder, shape, together, measure, figures)) for _ in range(processes)]
    for worker in workers:
        worker.start()
    total = sum(figures.get(timeout=300) for _ in workers)
    for worker in workers:
        worker.join()
    return total / sum(path.stat().st_size for path in folder.glob("*.pdiparams"))


def one_large_matrix(folder):
    """A small layer comes first, so that the large one may take the fastest kernel."""
    model, random = Legacy().feed("x", shape=(-1, -1, 16)), np.random.default_rng(0)
    for name, source, shape in ("hidden", "x", (16, MATRIX[0])), ("y", "hidden", MATRIX):
        model.weight(f"{name}.w", random.standard_normal(shape, np.float32))
        model.op("matmul_v2", {"X": source, "Y": f"{name}.w"}, f"{name}.sum")
        model.op("relu", f"{name}.sum", name)
    return model.fetch("y").save(folder)


def main():
    args = runner.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PDRT_CACHE_DIR"] = f"{scratch}/cache"
        shared = args.models / "vit_base", (1, 3, 224, 224), 4, ("smaps_rollup", "Pss")
        cold, warm = over_the_file(*shared), over_the_file(*shared)
        peak = over_the_file(one_large_matrix(Path(scratch, "matrix")), (1, 64, 16), 1, ("status", "VmHWM"))
    met = [
        report.meets("Four processes on ViT-base, started on an empty cache", cold, at_most=2.2),
        report.meets("Four processes on ViT-base, started warm", warm, at_most=2.2),
        report.meets("Peak of a cold load of one 391 MiB matrix", peak, at_most=2.5),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
