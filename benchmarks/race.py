"""Race pdrt against Paddle, OpenVINO and ONNX Runtime: the same threads, NumPy arrays in and out."""

import contextlib
import math
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import convert
import report
import runner
from runner import ENGINES, EngineFailedError, Runner

FLOAT32_TOLERANCE = 2e-3
WORST = {"float32": 1.25, "int16": 1.1, "bfloat16": 1.05, "int8": 1.1}
PADDLES = ["paddle2", "paddle3"]


class Result(NamedTuple):
    error: float
    milliseconds: float | None = None
    note: str = ""


class Comparison(NamedTuple):
    title: str
    rivals: list[tuple[str, str]]
    target: float


def comparisons(precision, peers):
    """The speed-ups to report, each over the fastest of its (engine, precision) rivals."""
    best = [(peer, "float32") for peer in peers]
    if precision == "float32":
        paddles = [(peer, "float32") for peer in peers if peer in PADDLES]
        return [Comparison("the best peer", best, 1.7), Comparison("Paddle", paddles, 2.4)]
    if precision == "int8":
        alike = [(peer, precision) for peer in peers if precision in ENGINES[peer].precisions]
        return [Comparison("the best int8", alike, 1.7), Comparison("the best float32", best, 3)]
    target = {"int16": 1.5, "bfloat16": 1.45}[precision]
    return [
        Comparison("OpenVINO's default", [("openvino", "bfloat16")], target),
        Comparison("our float32", [("pdrt", "float32")], 1.3),
    ]


def reference(workload, args):
    """Paddle's answer with oneDNN off, from the first release that can give one; or a ready conversion's."""
    if (
        workload.onnx
    ):  # On a page, Paddle's own PP-OCRv6 tiny detector strays past the tolerance from the other engines.
        files = convert.files_for("onnxruntime", "float32", workload, None)
        with Runner("onnxruntime", workload, args, files=files) as peer:
            return peer.call("answer", workload.feed())
    for engine in PADDLES:
        with contextlib.suppress(EngineFailedError), Runner(engine, workload, args, onednn=False) as paddle:
            return paddle.call("answer", workload.feed())
    sys.exit(f"Neither release of Paddle runs {workload}, so no answer can be checked. Are its inputs right?")


def race(workload, entrants, args):
    """A Result for each (engine, precision). A wrong float32 answer is not timed; lower precisions show their error."""
    want, feeds = reference(workload, args), [workload.feed(seed) for seed in range(2)]
    results, ready = {}, {}
    with contextlib.ExitStack() as stack:
        for key in entrants:
            engine, precision = key
            # Where Paddle fails on its defaults, its users switch oneDNN off.
            for options in [{}, {"onednn": False}] if engine in PADDLES and precision == "float32" else [{}]:
                try:
                    files = convert.files_for(engine, precision, workload, args.samples)
                    started = stack.enter_context(Runner(engine, workload, args, precision, files, **options))
                    error = workload.error(started.call("answer", feeds[0]), want)
                except EngineFailedError as failure:
                    print(f"{workload}: {engine} {precision}: {failure}", file=sys.stderr)
                    results[key] = Result(math.inf, note="fails")
                    continue
                if error <= FLOAT32_TOLERANCE or (precision != "float32" and math.isfinite(error)):
                    results[key], ready[key] = Result(error, note=" (no oneDNN)" if options else ""), (started, feeds)
                    break
                results[key] = Result(error, note=f"wrong ({error:.0e})")
        for key, milliseconds in runner.take_turns(ready, args).items():
            results[key] = results[key]._replace(milliseconds=milliseconds)
    return results


def speed_up(results, ours, rivals):
    times = [results[rival].milliseconds for rival in rivals if results[rival].milliseconds]
    return min(times) / results[ours].milliseconds if times and results[ours].milliseconds else None


def cell(result, precision):
    if result.milliseconds is None:
        return result.note
    return f"{result.milliseconds:.2f}{result.note}" + ("" if precision == "float32" else f" ({result.error:.0e})")


def parse_arguments():
    parser = runner.parser(__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run; by default all")
    parser.add_argument("--precision", choices=ENGINES["pdrt"].precisions, default="float32")
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument(
        "--samples", type=Path, metavar="DIR", help="WORKLOAD.npz files to calibrate on; else made-up pictures"
    )
    parser.add_argument("--chart", type=Path, metavar="SVG")
    return parser.parse_args()


def main():
    args = parse_arguments()
    ours, wanted = ("pdrt", args.precision), comparisons(args.precision, args.peers)
    entrants = list(dict.fromkeys([ours, *(rival for comparison in wanted for rival in comparison.rivals)]))
    rows = {str(workload): race(workload, entrants, args) for workload in runner.chosen(args, args.names)}
    ratios = {name: [speed_up(results, ours, each.rivals) for each in wanted] for name, results in rows.items()}
    columns = [[ratio for ratio in column if ratio] for column in zip(*ratios.values())]
    means = ratios["Geometric mean"] = [statistics.geometric_mean(column) if column else None for column in columns]

    setting = f"{args.precision}, {args.threads} threads" + (", capped at AVX2" if args.avx2 else "")
    print(f"{report.processor()}; {setting}. Median milliseconds; below float32, the error follows in brackets.\n")
    titles = [ENGINES[engine].title + ("" if mode == "float32" else f" {mode}") for engine, mode in entrants]
    series = [f"Over {comparison.title}" for comparison in wanted]
    cells = {name: [cell(results[key], key[1]) for key in entrants] for name, results in rows.items()}
    lines = [
        [name, *cells.get(name, [""] * len(entrants)), *(f"{ratio:.2f}x" if ratio else "" for ratio in row)]
        for name, row in ratios.items()
    ]
    report.print_table(["Workload", *titles, *series], lines)
    if args.chart:
        args.chart.write_text(report.chart(f"pdrt's speed-up: {setting}", series, ratios), encoding="utf-8")

    met = [all(results[ours].milliseconds for results in rows.values())]
    if args.avx2 and args.precision == "float32":  # then the one target is to stay ahead
        return int(not all([*met, report.meets(series[0], means[0] or 0, at_least=1)]))
    met += [report.meets(name, mean, at_least=each.target) for name, mean, each in zip(series, means, wanted) if mean]
    ratios, worst = (columns[1], 1) if args.avx2 else (columns[0], WORST[args.precision])  # AVX2 has no bfloat16.
    met.append(report.meets("On the worst workload", min(ratios, default=0), at_least=worst))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
