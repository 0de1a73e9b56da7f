"""Every check that needs a GPU, in stages of under ten minutes. It installs and downloads nothing.

Each result is printed as it comes, and a failure stops nothing. docs/gpu.md describes the stages.
"""

import argparse
import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seeds
from inputs import SHAPES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUNDLE = ROOT / "build" / "gpu"
STAGE_SECONDS, JOB_SECONDS = 560, 240
TOLERANCES = {"float32": 2e-3, "tf32": 5e-2, "float16": 5e-2}
"""Of the largest value that the CPU gives. The inputs are noise, so this only catches a wrong answer."""
SMALL_BATCHES, LARGE_BATCH = (1, 8), 64
DESCRIBE = """
import importlib.metadata as metadata, sys
for name in "pdrt", "numpy", "cupy-cuda13x", "cupy-cuda12x", "triton", "torch":
    print(name, *[each.version for each in metadata.distributions(name=name)][:1] or ["absent"], end="; ", flush=True)
if len(sys.argv) == 1:
    from pdrt_backends.cupy.device import open_device
    print(open_device(0).cuda.runtime.getDeviceProperties(0)["name"].decode())
"""


class Stage:
    def __init__(self, args):
        self._args, self._end, self.failures = args, time.monotonic() + STAGE_SECONDS, 0

    def say(self, text, passed=True):
        self.failures += not passed
        print(f"{'ok    ' if passed else 'FAILED'} {text}", flush=True)

    def _run(self, title, command, seconds=JOB_SECONDS, shown=False):
        """The last line of its output, or None once its failure has been reported."""
        if (seconds := min(seconds, self._end - time.monotonic())) < 5:
            return self.say(f"{title}: no time is left. Run this stage again with --only", False)
        paths = [str(each) for each in (ROOT / "src", BUNDLE / "site", ROOT / "tests")]
        settings = os.environ | {"PYTHONPATH": os.pathsep.join([*paths, os.environ.get("PYTHONPATH", "")])}
        pipes = {} if shown else {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=ROOT, env=settings, text=True, start_new_session=True, **pipes) as child:
            try:
                output, errors = child.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                return self.say(f"{title}: not done in {seconds:.0f} s", False)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # and its compilers
        if child.returncode:
            return self.say(f"{title}: status {child.returncode}\n{(output or '') + (errors or '')[-1500:]}", False)
        return (output or "").strip().rpartition("\n")[2]

    def _measure(self, engine, name, precision, batches):
        args = self._args
        python = args.torch_python if engine in ("eager", "compiled") else sys.executable
        folder = ROOT / "examples" if name == "digits" else self._folder_with(name)
        command = [python, HERE / "timing.py", engine, name, precision, *map(str, batches), "--models", folder]
        line = self._run(f"{name} {precision} {engine}", command + ["--rehearse"] * args.rehearse)
        return json.loads(line) if line else {}

    def _folder_with(self, name):
        args = self._args
        if not (args.models / name / seeds.RECIPE).exists():
            return args.models
        if not (args.scratch / name).exists():
            seeds.grow(args.models / name, args.scratch / name)
        return args.scratch

    def _batches(self, *batches):
        return sorted({min(each, 2) for each in batches}) if self._args.rehearse else batches

    def smoke(self):
        if found := self._run("versions", [sys.executable, "-c", DESCRIBE, *["rehearsing"] * self._args.rehearse]):
            self.say(found)
        for precision in TOLERANCES:
            self.answers(precision, ["digits"])

    def tests(self):
        """A kernel that pdrt refuses fails its test, and a missing GPU, which would skip them all, fails the stage."""
        if not self._args.rehearse and self._run("the GPU", [sys.executable, "-c", DESCRIBE]) is None:
            return
        files = "tests/gpu", "tests/inference/test_predictor.py", "tests/ops/test_recorded.py"
        workers, strict = min(len(os.sched_getaffinity(0)), 12), "error::RuntimeWarning:pdrt_backends.cupy.library"
        options = "-q", "--tb=short", "-m", "gpu", "-n", str(workers), "-W", strict
        if self._run("tests", [sys.executable, "-m", "pytest", *options, *files], STAGE_SECONDS, True) is not None:
            self.say("tests")

    def answers(self, precision, names=None):
        for name in names or self._args.names:
            if found := self._measure("answers", name, precision, self._batches(*SMALL_BATCHES)):
                error, distinct = found["error"], found["distinct"]
                passed = error <= TOLERANCES[precision] and distinct == 1
                self.say(f"{name} {precision}: off by {error:.1e}; distinct answers to one input: {distinct}", passed)

    def race(self, rival, precision, batches):
        """Strict float32, and a rehearsal, have no targets."""
        batches, ratios, has_targets = self._batches(*batches), [], precision != "float32" and not self._args.rehearse
        for name in self._args.names:
            ours, theirs = (self._measure(engine, name, precision, batches) for engine in ("pdrt", rival))
            if ours and not ours["error"] <= TOLERANCES[precision]:
                self.say(f"{name} {precision}: off by {ours['error']:.1e}", False)
            for batch in batches if ours or theirs else ():
                times = [each.get(str(batch), float("nan")) for each in (ours, theirs)]
                ratios.append(ratio := times[1] / times[0])
                least = (1 if batch == LARGE_BATCH else 2) * (has_targets and rival == "eager")
                text = f"{name} {precision} batch {batch}: pdrt {times[0]:.3f} ms, {rival} {times[1]:.3f} ms"
                self.say(f"{text}, {ratio:.2f}x" + f" (target {least}x)" * bool(least), ratio >= least)
            if unseen := ours.get("unseen"):
                self.say(f"{name} {precision}: new widths take {unseen:.2f}x as long", unseen <= 1.5 or not has_targets)
        if rival == "compiled" and (measured := [ratio for ratio in ratios if ratio > 0]):
            mean = statistics.geometric_mean(measured)
            self.say(f"{mean:.2f}x torch.compile in geometric mean (target 1.2x)", mean >= 1.2 or not has_targets)


def stages():
    """The most valuable first."""
    found = {"smoke": Stage.smoke, "tests": Stage.tests}
    for precision in TOLERANCES:
        found[f"answers-{precision}"] = functools.partial(Stage.answers, precision=precision)
    races = {f"eager-{each}": ("eager", each, (*SMALL_BATCHES, LARGE_BATCH)) for each in reversed(TOLERANCES)}
    for precision in "float16", "tf32":
        races |= {f"compiled-{precision}-{batch}": ("compiled", precision, (batch,)) for batch in SMALL_BATCHES}
    return found | {name: lambda stage, race=race: stage.race(*race) for name, race in races.items()}


def main():
    known = stages()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES), metavar="MODEL")
    parser.add_argument("--models", type=Path, default=BUNDLE / "models", help="by default the bundle's")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with the tests' stand-in for CuPy")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(known):
        parser.error(f"there is no stage {unknown.pop()}")
    args.models, failed = args.models.resolve(), []
    args.names = [name for name in args.only if (args.models / name).is_dir()]
    if missing := [name for name in args.only if name not in args.names]:
        print(f"Not in {args.models}, and so not run: {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        for name in args.stages or known:
            print(f"\n== {name}", flush=True)
            known[name](stage := Stage(args))
            failed += [name] * bool(stage.failures)
    print(f"\nFailed or missed a target: {', '.join(failed)}" if failed else "\nNo stage failed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
