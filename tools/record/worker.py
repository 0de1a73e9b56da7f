"""Record rows under one release of Paddle, each in a forked child since Paddle can crash. Runs on Python 3.7.

worker.py FOLDER    reads FOLDER/job.json, and writes FOLDER/<row number>.pickle and .log for record.py
"""

import json
import os
import pickle
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import export
import numpy as np
import paddle
import table

SECONDS_PER_ROW = 120
# The axes to declare as -1, in the order tried: all, all but the channels, the batch, none.
DYNAMIC_AXES = [lambda axis: True, lambda axis: axis != 1, lambda axis: axis == 0, lambda axis: False]


def record(row, dynamic, folder):
    feeds = export.export(row, dynamic, folder)
    saved = export.optimise(folder) if row.style == "optimised" else folder
    found = export.tidy(row, saved)
    count = max([max(len(value.arrays), len(value.lods)) for value in feeds.values()], default=1)
    runs = [{name: feeds[name].at(run) for name in found["input_names"]} for run in range(count)]
    answers = export.answer(folder, runs)
    if row.shapes_only:
        answers = [[(np.zeros_like(array), lod) for array, lod in outputs] for outputs in answers]
    params = saved / "model.pdiparams"
    found["params"] = params.read_bytes() if params.exists() else b""
    found["runs"] = [(list(run.values()), outputs) for run, outputs in zip(runs, answers)]
    found["refused"] = [list(run.values()) for run in confirmed_refusals(feeds, runs[0], folder)]
    return found


def confirmed_refusals(feeds, good, folder):
    """The good run with one input spoilt at a time."""
    for name, value in feeds.items():
        for array in value.bad if isinstance(value, table.refusing) else ():
            run = {**good, name: (array, good[name][1])}
            try:
                export.answer(folder, [run])
            except Exception as error:
                print(reason(error), file=sys.stderr)
                yield run
            else:
                raise ValueError(f"Paddle accepts {name} = {array.tolist()}")


def reason(error):
    """The part of Paddle's long message that says what was wrong."""
    text = re.split(r"Error Message Summary:\s*-+|\n +(?=\w+Error: )", str(error))[-1]
    return f"{type(error).__name__}: " + " ".join(text.split())[:300]


def in_child(row, dynamic, stem):
    """Leave the recording, or the reason for a refusal, in `stem`.pickle. Return whether it was recorded."""
    result = stem.with_suffix(".pickle")
    child = os.fork()
    if child == 0:
        with stem.with_suffix(".log").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        signal.alarm(SECONDS_PER_ROW)
        try:
            outcome = record(row, dynamic, Path(tempfile.mkdtemp(dir=stem.parent)))
        except BaseException as error:
            traceback.print_exc()
            outcome = reason(error)
        result.write_bytes(pickle.dumps(outcome))
        sys.stderr.flush()
        os._exit(int(isinstance(outcome, str)))
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        result.write_bytes(pickle.dumps(f"Paddle died of {signal.Signals(os.WTERMSIG(status)).name}"))
    return status == 0


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    if not export.IS_FLUID:
        paddle.enable_static()
    rows = table.rows(job["family"], job["sweep"], job["seed"])
    for number, name in enumerate(job["names"]):
        for dynamic in DYNAMIC_AXES:
            if in_child(rows[name], dynamic, folder / str(number)):
                break


if __name__ == "__main__":
    main(Path(sys.argv[1]))
