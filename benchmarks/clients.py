"""Each OCR client of PyPI, unmodified and on its own defaults, reading a dense page on pdrt and on other engines."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import report

sys.path.append(str(Path(__file__).parents[1] / "tools" / "clients"))
import prepare

RACES = [*(f"{name}+paddle" for name in prepare.NAMES), "paddleocr3+onnxruntime"]
TARGETS = {"paddle": 2, "onnxruntime": 1}


def race(name, models, page, args):
    """Seconds a page, and the lines read, on pdrt and on the other. They take turns, each in a new process."""
    environments = (name.partition("+")[0], name)
    rounds = [
        [prepare.read_page(each, models, page, args.repeats) for each in environments] for _ in range(args.rounds)
    ]
    seconds = [statistics.median(time for result in side for time in result["seconds"]) for side in zip(*rounds)]
    return seconds, rounds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RACE", help=f"by default all: {' '.join(RACES)}")
    parser.add_argument("--rows", type=int, default=36, help="of text, in two columns")
    parser.add_argument("--rounds", type=int, default=1, help="turns for each engine")
    parser.add_argument("--repeats", type=int, default=3, help="timed readings in a turn, after an untimed one")
    args = parser.parse_args()
    rows, ratios = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        models, page = prepare.write_models(Path(scratch)), Path(scratch, "page.png")
        prepare.add_onnx_twins(models)
        line_count = len(prepare.write_page(page, args.rows, columns=2))
        for name in args.names or RACES:
            (our_time, their_time), (ours, theirs) = race(name, models, page, args)
            same = sum(our == their for our, their in zip(ours["lines"], theirs["lines"]))
            agreed = f"{same} of {max(len(ours['lines']), len(theirs['lines']))}"
            ratios[name] = their_time / our_time
            rows.append(
                [name, theirs["version"], f"{their_time:.2f}", f"{our_time:.2f}", f"{ratios[name]:.2f}x", agreed]
            )
    print(f"{line_count} lines of text, PP-OCRv4 mobile, {report.processor()}\n")
    report.print_table(
        ["Client and engine", "Version", "On that, s", "On pdrt, s", "Speed-up", "Identical lines"], rows
    )
    met = [report.meets(name, ratio, at_least=TARGETS[name.partition("+")[2]]) for name, ratio in ratios.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
