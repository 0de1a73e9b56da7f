"""The cost of feeding, running and reading a model from C and from C++, beside the same from Python."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import report

from pdrt import inference
from pdrt.capi.build import build

FLAGS = {"C": ["-lpaddle_inference_c"], "C++": ["-DCPP", "-lpaddle_inference"]}


@contextlib.contextmanager
def native_timer(folder, language, args):
    """A function that has the program for `language` take a turn, and gives its median milliseconds."""
    flags = [f"-I{folder}/include", f"-L{folder}/lib", *FLAGS[language]]
    subprocess.run(["c++", "-O2", Path(__file__).with_suffix(".cc"), *flags, "-o", folder / language], check=True)
    command = [folder / language, args.model, *map(str, (args.threads, args.calls, *args.shape))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as timer:

        def turn():
            print(file=timer.stdin, flush=True)
            return float(timer.stdout.readline())

        yield turn


def python_timer(args):
    """A function that gives the median milliseconds of a turn, as the C program does."""
    config = inference.Config(args.model)
    config.set_cpu_math_library_num_threads(args.threads)
    predictor = inference.create_predictor(config)
    fed = predictor.get_input_handle(predictor.get_input_names()[0])
    read = predictor.get_output_handle(predictor.get_output_names()[0])
    pixels = np.full(args.shape, 0.5, np.float32)

    def call():
        start = time.perf_counter()
        fed.reshape(args.shape)
        fed.copy_from_cpu(pixels)
        predictor.run()
        read.copy_to_cpu()
        return (time.perf_counter() - start) * 1e3

    return lambda: statistics.median(call() for _ in range(args.calls))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a model with one float32 input, such as MobileNet")
    parser.add_argument("--shape", type=int, nargs="+", default=[1, 3, 224, 224])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side")
    parser.add_argument("--calls", type=int, default=50, help="calls in a turn")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        build(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        timers = {language: stack.enter_context(native_timer(folder, language, args)) for language in FLAGS}
        timers["Python"] = python_timer(args)
        turns = [[turn() for turn in timers.values()] for _ in range(args.rounds + 1)]
    times = dict(zip(timers, map(statistics.median, zip(*turns[1:]))))
    report.print_table([args.model.name, "Milliseconds"], [[name, f"{each:.3f}"] for name, each in times.items()])
    met = [
        report.meets(f"Time from {language} over time from Python", times[language] / times["Python"], at_most=1.05)
        for language in FLAGS
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
