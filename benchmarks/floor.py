"""How near pdrt comes to the arithmetic floor: the products of every convolution and matrix product at the measured
multiply-add peak, with 3x3 convolutions of stride 1 counted at a quarter. For models with no loops."""

import math
import statistics
import sys
import timeit

import report
import runner

import pdrt
from pdrt.graph import dims
from pdrt.lowering import lower


def flops(program, feed):
    """Of the model as exported, before any pass."""
    graph, total = lower(program).graph, 0
    given = {size.atom: n for value in graph.inputs for size, n in zip(value.shape, feed[value.name].shape)}
    for node in graph.nodes:
        if node.op in ("conv", "conv_transpose", "matmul"):
            x, w = node.operands[:2]
            rows = math.prod((x if node.op == "conv_transpose" else node.outputs[0]).shape[:-1])
            count = 2 * dims.substitute(rows * math.prod(w.shape[-2:] if node.op == "matmul" else w.shape), given.get)
            dense_3x3 = node.op == "conv" and w.shape[:2] == (3, 3) and node.attrs["groups"] == 1
            total += count / 4 if dense_3x3 and node.attrs["strides"] == (1, 1) else count
    return total


def main():
    parser = runner.parser(__doc__)
    parser.set_defaults(workloads=runner.HERE / "ppocr_v5.toml")
    args, rows = parser.parse_args(), []
    for workload in runner.chosen(args, []):
        model, feed = pdrt.load(workload.path, threads=args.threads), workload.feed()
        model.run(feed)
        seconds = statistics.median(timeit.repeat(lambda: model.run(feed), number=1, repeat=2 * args.rounds))  # noqa: B023
        peak = max(model.engine.backend.measure_peaks().gigaflops for _ in range(args.rounds))
        floor = flops(model.engine.program(), feed) / peak / 1e9
        rows.append([str(workload), f"{seconds * 1e3:.1f}", f"{peak:.0f}", f"{floor * 1e3:.1f}", floor / seconds])
    titles = ["Workload", "pdrt, ms", "Peak, GFLOP/s", "Floor, ms", "Share of the floor's speed"]
    report.print_table(titles, [[*row[:-1], f"{row[-1]:.0%}"] for row in rows])
    met = [report.meets(row[0], row[-1], at_least=0.6) for row in rows]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
