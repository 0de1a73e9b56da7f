"""Have real Paddle export and answer a family's cases. See README.md."""

import argparse
import fnmatch
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import table

from pdrt.testing import Case, Run, Tensor, archive, check

PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache" / "pdrt-peers"))
ENVIRONMENTS = {table.V1: "paddle1", table.V2: "paddle2", table.V3: "paddle3"}


def content(value, within=()):
    """All that a row's recording depends on, down to the table's own functions, in a form with a stable repr."""
    if any(value is outer for outer in within):
        return "recursion"
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in global_names(value.__code__)]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells]
        parts += used if value.__module__.startswith("cases.") else []
    elif isinstance(value, types.CodeType):
        parts = [value.co_code, value.co_consts, value.co_names]
    elif isinstance(value, table.Row | table.feed | table.weight):
        parts = [type(value).__name__, vars(value)]
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    else:
        return type(value).__name__ if " at 0x" in repr(value) or isinstance(value, types.ModuleType) else repr(value)
    return [content(part, (*within, value)) for part in parts]


def global_names(code):
    inner = [global_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return sorted(set(code.co_names).union(*inner))


def digest(row):
    return hashlib.sha256(repr(content(row)).encode()).hexdigest()[:6]


def record(args, release, rows):
    """Yield the cases that `release` records, and print its refusals."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job = {"family": args.family, "sweep": args.sweep, "seed": args.seed, "names": [row.name for row in rows]}
        (folder / "job.json").write_text(json.dumps(job))
        command = [PEERS / ENVIRONMENTS[release] / "bin" / "python", Path(__file__).with_name("worker.py"), folder]
        settings = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        worker = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if worker.returncode:
            sys.exit(f"The worker for Paddle {release} failed:\n{worker.stderr}")
        for number, row in enumerate(rows):
            outcome = pickle.loads((folder / f"{number}.pickle").read_bytes())
            if isinstance(outcome, str):
                print(f"refused {row.name}/{release}: {outcome}")
                if args.verbose:
                    print((folder / f"{number}.log").read_text(errors="replace"))
                continue
            runs = [Run(*([Tensor(*pair) for pair in side] for side in run)) for run in outcome.pop("runs")]
            outcome["refused"] = [[Tensor(*pair) for pair in inputs] for inputs in outcome["refused"]]
            yield Case(args.family, row.name, release, digest(row), shapes_only=row.shapes_only, runs=runs, **outcome)


def count_failures(cases):
    failures = 0
    for case in cases:
        try:
            check(case)
        except Exception as error:
            failures += 1
            print(f"FAIL {case}: {type(error).__name__}: {' '.join(str(error).split())[:400]}")
    print(f"{len(cases) - failures} passed, {failures} failed")
    return failures


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", help="a module in tools/record/cases")
    parser.add_argument("patterns", nargs="*", help="record only these cases (globs), changed or not")
    parser.add_argument("--sweep", type=int, default=0, metavar="N", help="check pdrt on N random cases instead")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--check", action="store_true", help="then run pdrt on the cases")
    parser.add_argument("--save", type=Path, metavar="DIR", help="then write the cases' model files under DIR")
    parser.add_argument("-v", "--verbose", action="store_true", help="print Paddle's whole output for a refusal")
    return parser.parse_args()


def main():
    args = parse_arguments()
    rows = table.rows(args.family, args.sweep, args.seed)
    folder = Path(__file__).parents[2] / "build" / "sweeps" / str(args.seed) if args.sweep else archive.FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{args.family}.xz"
    cases = [case for case in archive.read(path) if case.name in rows] if path.exists() else []
    chosen = {name for pattern in args.patterns or ["*"] for name in fnmatch.filter(rows, pattern)}
    current = {case.name for case in cases if case.digest == digest(rows[case.name])}
    stale = chosen if args.patterns else chosen - current
    cases = [case for case in cases if case.name not in stale]
    for release in ENVIRONMENTS:
        if due := [row for row in rows.values() if row.name in stale and release in row.releases]:
            cases += record(args, release, due)
    order = {name: position for position, name in enumerate(rows)}
    cases.sort(key=lambda case: (order[case.name], case.release))
    archive.write(path, cases)
    print(f"{path}: {len(cases)} recordings, {path.stat().st_size:,} bytes; {len(stale)} cases were recorded afresh")
    missing = sorted(chosen - {case.name for case in cases})
    if missing:
        print(f"No release recorded: {' '.join(missing)}")
    cases = [case for case in cases if case.name in chosen]
    for case in cases if args.save else []:
        (args.save / str(case)).mkdir(parents=True, exist_ok=True)
        case.save(args.save / str(case))
    failures = count_failures(cases) if args.check or args.sweep else 0
    return int(bool(failures or (missing and not args.sweep)))


if __name__ == "__main__":
    sys.exit(main())
