"""Mutates the recorded cases, loads them, and runs what loads on the compiled kernels. Needs Linux.

A mutant must give a result or be refused with a pdrt.Error. An InternalError, any other exception, a crash or a slow
load is a fault, and its seed repeats it: `python tools/fuzz.py --first SEED --count 1`. A slow run is no fault, since a
model may loop for ever.
"""

import argparse
import collections
import faulthandler
import multiprocessing
import random
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np

import pdrt
import pdrt.testing
from pdrt.errors import InternalError
from pdrt.formats import load_program_from_memory
from pdrt.runtime import Engine, Settings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from model_files import mutated_bytes

MEMORY_CAP = 3 << 30
CPU_SECONDS = {"load": 10, "run": 1}
INTEGERS = [0, 0, 1, 1, 2, 2, 3, 4, 5, 7, -1, -1, -2, -5, 64, 1000, 70_000, 2**31 - 1, -(2**31), 2**40, 2**62, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e4, 1e9, 1e30, float("inf"), float("nan")]
STRINGS = ["", "SAME", "VALID", "NHWC", "NCHW", "max", "avg", "nearest", "bilinear", "reflect", "{0}", "float64"]
DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64"]


def changed(item, rng):
    if isinstance(item, bool):
        return not item
    if isinstance(item, list | tuple) and item:
        at = rng.randrange(len(item))
        one = [*item[:at], changed(item[at], rng), *item[at + 1 :]]
        return rng.choice([one, one, one, one, [one[at]] * len(item), item[:-1], [*item, item[0]], item[::-1]])
    if isinstance(item, np.dtype):
        return np.dtype(rng.choice(DTYPES))
    if isinstance(item, np.ndarray):
        return changed_array(item, rng)
    return rng.choice({int: INTEGERS, float: FLOATS, str: STRINGS}.get(type(item), [[1], [-1, 2], 1, None]))


def changed_array(array, rng):
    shape, how = list(array.shape), rng.randrange(6)
    if how == 0:
        return array.real.astype(rng.choice(DTYPES))
    if how < 3 and array.size:
        array = array.copy()
        number = rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)
        array.flat[rng.randrange(array.size)] = np.array(number).astype(array.dtype)
        return array
    if how == 3 or not shape:
        return np.resize(array, rng.choice([shape[1:], [*shape, 1], shape[::-1]]))
    shape[rng.randrange(len(shape))] = rng.choice([0, 0, 1, 1, 2, 3, 17])
    return np.resize(array, shape)


def change_attribute(program, inputs, rng):
    # Most attributes of a ProgramDesc op are bookkeeping, and lists of numbers are the ones that size things.
    found = [(node.attrs, name) for node in program.graph.walk() for name in node.attrs if not name.startswith("op_")]
    weights = [8 if _holds_numbers(attrs[name]) else 1 for attrs, name in found]
    if found:
        ((attrs, name),) = rng.choices(found, weights)
        attrs[name] = changed(attrs[name], rng)


def _holds_numbers(attr):
    return any(type(each) in (int, float) for each in (attr if isinstance(attr, list | tuple) else [attr]))


def change_wiring(program, inputs, rng):
    nodes = [node for node in program.graph.walk() if node.operands]
    if nodes:
        node = rng.choice(nodes)
        node.inputs[rng.randrange(len(node.inputs))] = rng.choice(rng.choice(nodes).operands)


def change_weight(program, inputs, rng):
    if program.weights:
        weight = rng.choice(list(program.weights.values()))
        weight.constant = changed_array(weight.constant, rng)
        weight.shape, weight.dtype = weight.constant.shape, weight.constant.dtype


def change_input(program, inputs, rng):
    if inputs:
        at = rng.randrange(len(inputs))
        declared, inputs[at] = program.graph.inputs[at], changed_array(inputs[at], rng)
        declared.dtype = inputs[at].dtype
        if declared.rank != inputs[at].ndim or rng.random() < 0.3:
            declared.shape = tuple(rng.choice([size, -1, 2**40]) for size in inputs[at].shape)


CHANGES = [change_attribute] * 5 + [change_wiring, change_weight] + [change_input] * 3


def try_mutant(case, rng, begin):
    files, run = [case.program, case.params], rng.choice(case.runs)
    inputs, lods = [tensor.array for tensor in run.inputs], [tensor.lod for tensor in run.inputs]
    begin("load")
    if rng.random() < 0.2:
        at = bool(case.params) and rng.random() < 0.3
        files[at] = mutated_bytes(files[at], rng)
        program = load_program_from_memory(*files)
    else:
        program = load_program_from_memory(*files)
        with np.errstate(all="ignore"):
            for change in rng.choices(CHANGES, k=rng.choice([1, 1, 2, 3])):
                change(program, inputs, rng)
    engine = Engine(program, Settings())
    if len(program.input_names) == len(inputs):
        begin("run")
        engine.run(inputs, lods)


def chosen(cases, seed):
    rng = random.Random(seed)
    return rng.choice(cases), rng


def is_fault(error):
    return isinstance(error, InternalError) or not isinstance(error, pdrt.Error)


def work(cases, seeds, parent):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable(all_threads=False)
    warnings.filterwarnings("ignore", "Casting complex values to real")
    phase = ""

    def begin(name):
        nonlocal phase
        phase = name
        parent.send((seed, phase, None))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS[name])  # Its signal ends the process.
        if name == "load":
            faulthandler.register(signal.SIGPROF, all_threads=False, chain=True)
        else:
            faulthandler.unregister(signal.SIGPROF)

    for seed in seeds:
        case, rng = chosen(cases, seed)
        try:
            try_mutant(case, rng, begin)
            outcome = "ran" if phase == "run" else "loaded"
        except Exception as error:
            outcome = "fault" if is_fault(error) else f"refused at {phase}"
            if outcome == "fault":
                print(f"Seed {seed}, {case}, at {phase}:\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
        parent.send((seed, phase, outcome))


def fuzz(cases, seeds):
    """How many mutants had each outcome. A worker that dies is replaced, and the next one starts after its seed."""
    outcomes, context = collections.Counter(), multiprocessing.get_context("fork")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(cases, seeds[:2000], sender))
        worker.start()
        sender.close()
        seed, phase, outcome = seeds[0], "start", None
        try:
            while True:
                seed, phase, outcome = receiver.recv()
                outcomes.update([outcome] if outcome else [])
        except EOFError:
            worker.join()
        if outcome is None and (phase, worker.exitcode) == ("run", -signal.SIGPROF):
            outcomes["stopped while running"] += 1
        elif outcome is None or worker.exitcode:
            outcomes["fault"] += 1
            print(f"Seed {seed}, {chosen(cases, seed)[0]}: status {worker.exitcode} at {phase}", file=sys.stderr)
        seeds = range(seed + 1, seeds.stop)
        print(f"Up to seed {seed}: {dict(outcomes)}", flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="of recorded cases; by default all")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    cases = pdrt.testing.cases(*args.families)
    Engine(load_program_from_memory(cases[0].program, cases[0].params), Settings())  # Workers inherit the imports.
    return bool(fuzz(cases, range(args.first, args.first + args.count))["fault"])


if __name__ == "__main__":
    sys.exit(main())
