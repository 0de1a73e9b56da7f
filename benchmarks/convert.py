"""Make the files that each engine runs: ONNX for ONNX Runtime, and every engine's own int8 model."""

import hashlib
import os
import shutil
import subprocess

import numpy as np
from runner import HERE, NO_TELEMETRY, PEERS, EngineFailedError, tool

from pdrt.files.locate import find_program

CACHE = HERE.parent / "build" / "benchmarks"
MADE_UP_SAMPLES = 8


def files_for(engine, precision, workload, samples_folder):
    """The (program, params) that `engine` needs at `precision`. The peers' conversions are kept in build/."""
    program, params = workload.files()
    if workload.onnx and engine in ("openvino", "onnxruntime"):
        program, params = next((PEERS / "engines").glob(f"lib/*/site-packages/{workload.onnx}")), None
    if engine != "onnxruntime" and precision != "int8":
        return program, params
    folder = CACHE / f"{workload.name}-{_digest(program, params)}"
    folder.mkdir(parents=True, exist_ok=True)
    if engine == "onnxruntime" and not workload.onnx:
        program = _to_onnx(program, params, folder / "float32.onnx")
    if precision == "int8":
        samples = _samples(workload, samples_folder, folder)
        program = _quantize(engine, program, samples, len(next(iter(workload.feed().values()))), folder)
    return program, None


def _digest(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path)).hexdigest()[:12]


def _run(*command):
    done = subprocess.run(command, env=os.environ | NO_TELEMETRY, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise EngineFailedError(done.stdout + done.stderr)


def _to_onnx(program, params, target):
    if not target.exists():
        names = ["--model_filename", program.name, *(["--params_filename", params.name] if params else [])]
        converter = tool("paddle2", "paddle2onnx")
        _run(converter, "--model_dir", program.parent, *names, "--opset_version", "17", "--save_file", target)
    return target


def _samples(workload, samples_folder, folder):
    """An .npz of calibration inputs, joined along the batch axis: the user's if there is one, or else made up."""
    if samples_folder and (given := samples_folder / f"{workload.name}.npz").exists():
        return given
    feeds = [workload.feed(seed) for seed in range(100, 100 + MADE_UP_SAMPLES)]
    np.savez(folder / "made-up.npz", **{name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]})
    return folder / "made-up.npz"


def _quantize(engine, program, samples, batch, folder):
    if engine == "pdrt":  # never kept, since it is the code being measured
        shutil.rmtree(folder / "pdrt-int8", ignore_errors=True)
        _run(tool(None, "pdrt"), "quantize", program, "--data", samples, "--output", folder / "pdrt-int8")
        return find_program(folder / "pdrt-int8")
    target = folder / f"int8-{_digest(samples)}.{'xml' if engine == 'openvino' else 'onnx'}"
    if not target.exists():
        _run(tool("quantizers"), HERE / "quantize_peer.py", engine, program, samples, str(batch), target)
    return target
