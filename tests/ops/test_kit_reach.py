"""The kit's blocks must reach every fast kernel of the built-in backends."""

import importlib
import inspect
import itertools
import pkgutil
from pathlib import Path
from unittest import mock

import pytest
from cupy_standin.uncompiled import idle

import pdrt
import pdrt_backends.numpy
from pdrt.testing import cases
from pdrt_backends.cupy import kernels as gpu_kernels
from pdrt_backends.numpy.jit.launch import Launch

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
BLOCKS = [case for case in cases("blocks") if case.release == "3.3.1"]


def cpu_kernel_generators():
    found = pkgutil.walk_packages(pdrt_backends.numpy.__path__, "pdrt_backends.numpy.")
    modules = [importlib.import_module(each.name) for each in found if ".kernels." in each.name]
    return {
        name
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if list(inspect.signature(function).parameters)[:2] == ["k", "work"] and not name.startswith("_")
    }


def test_the_blocks_reach_every_cpu_kernel(tmp_path):
    ran = set()
    with mock.patch.object(Launch, "add", autospec=True, side_effect=Launch.add) as add:
        for number, (case, precision) in enumerate(itertools.product(BLOCKS, ("float32", "int16"))):
            (folder := tmp_path / str(number)).mkdir()
            engine, profile = pdrt.load(case.save(folder), precision=precision).engine.profiled()
            if engine.backend.compiler is None:
                pytest.skip("compiled kernels are off")
            engine.run([tensor.array for tensor in case.runs[0].inputs])
            ran |= {name for record in profile.records for name in record.kernel.split("+")}
    wanted = cpu_kernel_generators() - {"softmax_top"} | {"gemm_paired"}  # No Paddle op becomes the first.
    if not engine.backend.target.has_spare_adders:
        wanted -= {"balance", "gemm_paired"}
    if not engine.backend.target.is_x86:
        wanted -= {"quantize_rows"}
    assert "depthwise" in wanted and wanted - ran == set()

    # A profile gives these variants one name.
    parameters = [call.kwargs for call in add.call_args_list]
    assert {each["tiling"].size for each in parameters if "tiling" in each} == {2, 4}
    assert any(each["right"].tile.fold > 1 for each in parameters if "right" in each)


def test_the_blocks_reach_every_gpu_kernel(tmp_path):
    found, proposer_of = set(), gpu_kernels.proposer_of

    def watch(node):
        found.add(proposer := proposer_of(node))
        return proposer

    with idle(), mock.patch.object(gpu_kernels, "proposer_of", watch):
        for number, case in enumerate(BLOCKS):
            (folder := tmp_path / str(number)).mkdir()
            pdrt.load(case.save(folder), device="gpu")
        pdrt.load(DIGITS, device="gpu", best_class=True)  # No Paddle op becomes softmax_top.
    assert set(gpu_kernels.PROPOSERS) - found == set()
