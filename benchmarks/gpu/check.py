"""Every check that needs a GPU: the tests and the race with PyTorch. It installs and downloads nothing."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from timing import SHAPES

from pdrt import Error
from pdrt_backends.cupy.device import open_device

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
import report  # noqa: E402

SMALL_BATCHES, LARGE_BATCH = (1, 8), 64
TOLERANCES = {"float32": 2e-3, "tf32": 5e-2, "float16": 5e-2}
"""Of the largest value that the CPU gives. The inputs are noise, so this only catches a wrong answer."""
HEADER = ["Check", "Precision", "Batch", "pdrt ms", "Eager ms", "Compiled ms", "Over eager", "Over compiled", "Result"]


def run_check(title, command):
    passed = subprocess.run(command, cwd=HERE.parents[1]).returncode == 0
    return [title, *[""] * (len(HEADER) - 2), "passed" if passed else "FAILED"]


def measure(args, engine, name, precision):
    """What timing.py found, or nothing if it failed."""
    python = sys.executable if engine == "pdrt" else args.torch_python
    batches = SMALL_BATCHES if engine == "compiled" else (*SMALL_BATCHES, LARGE_BATCH)
    print(f"Timing {name} in {precision}: {engine}", file=sys.stderr, flush=True)
    command = [python, HERE / "timing.py", engine, name, precision, *map(str, batches), "--models", args.models]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return {} if done.returncode else json.loads(done.stdout.splitlines()[-1])


def race(args, name, precision, over_compiled):
    """Rows of the table. Ratios to torch.compile are also added to `over_compiled`. Strict float32 has no targets."""
    ours, eager, compiled = (measure(args, engine, name, precision) for engine in ("pdrt", "eager", "compiled"))
    blank = [""] * (len(HEADER) - 3)
    if not (ours and eager and compiled):
        return [[name, precision, *blank, "FAILED to run"]]
    if not ours["error"] <= TOLERANCES[precision]:
        return [[name, precision, *blank, f"FAILED: off by {ours['error']:.1e}"]]

    def verdict(met):
        return "" if precision == "float32" else "met" if met else "MISSED"

    rows = []
    for batch in (*SMALL_BATCHES, LARGE_BATCH):
        times = [each.get(str(batch)) for each in (ours, eager, compiled)]
        ratios = [time and time / times[0] for time in times[1:]]
        over_compiled += filter(None, ratios[1:])
        cells = [f"{time:.3f}" if time else "" for time in times] + [
            f"{ratio:.2f}x" if ratio else "" for ratio in ratios
        ]
        rows.append([name, precision, str(batch), *cells, verdict(ratios[0] >= (1 if batch == LARGE_BATCH else 2))])
    if unseen := ours.get("unseen"):
        rows.append([f"{name}: new widths take {unseen:.2f}x as long", precision, *blank, verdict(unseen <= 1.5)])
    return rows


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["tests", *SHAPES]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--models", type=Path, help=f"has a folder for each of {', '.join(SHAPES)}")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    return parser.parse_args()


def main():
    args = parse_arguments()
    try:
        card = open_device(0).cuda.runtime.getDeviceProperties(0)["name"].decode()
    except Error as error:  # otherwise every GPU test would skip, and so pass
        sys.exit(str(error))
    rows, targets, skipped = [], {}, []
    if "tests" in args.only:
        rows.append(run_check("GPU tests", [sys.executable, "-m", "pytest", "-q", "-n", "8", "-m", "gpu"]))
    names = [name for name in SHAPES if name in args.only]
    for precision in args.precisions if args.models else ():
        over_compiled = []
        rows += [row for name in names for row in race(args, name, precision, over_compiled)]
        if over_compiled and precision != "float32":
            targets[f"{precision} over torch.compile, geometric mean"] = statistics.geometric_mean(over_compiled)
    skipped += ["the benchmark (no --models)"] * bool(names and not args.models)
    print(f"\n{card}\n")
    report.print_table(HEADER, rows)
    met = [report.meets(label, ratio, at_least=1.2) for label, ratio in targets.items()]
    if skipped:
        print(f"Not run: {', '.join(skipped)}.")
    return 0 if rows and all(met) and not any(row[-1].startswith(("FAILED", "MISSED")) for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
