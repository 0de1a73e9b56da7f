"""The real compiler, which needs no GPU. It also holds each kernel's parameters to what the launcher passes.

`make test-old-triton` runs this file again under the oldest Triton that pdrt admits.
"""

import os
import subprocess
import sys
from unittest import mock

import pytest
from core_graphs import CASES, PRODUCTS, Case, Runner, linear
from cupy_standin import installed
from gpu_assembly import Assembly

from pdrt_backends.cupy import toolchain
from pdrt_backends.cupy.kernels.code import Kernel
from pdrt_backends.cupy.library import Library

pytestmark = pytest.mark.skipif(not toolchain.identity(), reason="needs Triton: pip install 'pdrt[gpu-test]'")

SHARED_MEMORY = {80: 99 << 10, 90: 227 << 10}  # sm_86 and sm_89 have the least, and compile as sm_80 does
DEEP = [PRODUCTS["conv-deep"], Case(lambda b, x: linear(b, x, 768), (("128", 3072),))]
LOW_PRECISION = [*DEEP, *(PRODUCTS[name] for name in ("conv-stem", "attention", "encoder", "separate-heads"))]

ROUNDS_IN_ITS_LOOP = """@triton.jit
def product(p0, p1, p2):
    rows, steps, total = tl.arange(0, 64), tl.arange(0, 32), tl.zeros((64, 64), tl.float32)
    for start in range(0, 3072, 32):
        left = to_tf32(tl.load(p0 + rows[:, None] * 3072 + start + steps[None, :]))
        total = tl.dot(left, tl.load(p1 + rows[None, :] * 3072 + start + steps[:, None]), total)
    tl.store(p2 + rows[:, None] * 64 + rows[None, :], total)
"""
RACING = Kernel("product", ROUNDS_IN_ITS_LOOP, tuple((f"p{at}", "*fp32") for at in range(3)), (0, 1, 2), 4)


def kernels_of(cases, precision):
    """Every kernel that some cases could choose."""
    written = {}
    with (
        installed(capability="90"),
        mock.patch.object(Library, "compile", lambda self, kernels: written.update(dict.fromkeys(kernels))),
    ):
        for case in cases:
            Runner(case, precision=precision)
    return list(written)


def multiplies(kernel):
    return "dot(" in kernel.source


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("precision", ["float32", "tf32", "float16"])
def test_every_kernel_compiles_and_none_races(precision, capability):
    kernels = kernels_of([*CASES.values(), *DEEP] if precision == "float32" else LOW_PRECISION, precision)
    for kernel, binary in zip(kernels, toolchain.build(kernels, capability)):
        assert not isinstance(binary, str), f"{binary}\n{kernel.source}"
        assert binary.cubin.startswith(b"\x7fELF") and binary.shared <= SHARED_MEMORY[capability], kernel.source
        if multiplies(kernel):
            assembly = Assembly(binary.cubin)
            assert ("HGMMA" if capability == 90 else "HMMA") in assembly.families, kernel.source
            assert assembly.races() == [], kernel.source


@pytest.mark.parametrize("precision", ["float32", "tf32", "float16"])
def test_aligned_layers_copy_16_bytes_at_a_time_asynchronously_and_spill_nothing(precision):
    for binary in toolchain.build(list(filter(multiplies, kernels_of(DEEP, precision))), 90):
        assembly = Assembly(binary.cubin)
        copies = {name for name in assembly.names if name.startswith("LDGSTS")}
        assert copies and all(name.endswith(".128") for name in copies)
        assert assembly.spilled_bytes == 0


def test_a_loop_that_could_race_gets_synchronous_instructions():
    (binary,) = toolchain.build([RACING], 90)
    assert Assembly(binary.cubin).families & {"HMMA", "HGMMA"} == {"HMMA"}


@pytest.mark.skipif("Triton 3.6." not in str(toolchain.identity()), reason="the race is Triton 3.6's")
def test_the_race_is_seen_where_nothing_guards_against_it(monkeypatch, tmp_path):
    unguarded = tmp_path / "worker.py"
    unguarded.write_text(toolchain._WORKER.read_text().replace("if _may_race(", "if not _may_race("))
    monkeypatch.setattr(toolchain, "_WORKER", unguarded)
    (binary,) = toolchain.build([RACING], 90)
    assert Assembly(binary.cubin).races()


def test_a_kernel_that_does_not_compile_costs_only_itself():
    source = "@triton.jit\ndef fill(p0):\n    tl.store(p0 + tl.arange(0, {}), 1)\n"
    kernels = [Kernel("fill", source.format(size), (("p0", "*i32"),), (0,), 4) for size in (3, 4)]
    bad, good = toolchain.build(kernels, 90)
    assert "power of 2" in bad and good.cubin


def test_tritons_settings_do_not_reach_the_compiler(monkeypatch):
    monkeypatch.setenv("DISABLE_MMA_V3", "1")
    (binary,) = toolchain.build([next(filter(multiplies, kernels_of(DEEP, "tf32")))], 90)
    assert "HGMMA" in Assembly(binary.cubin).families


def test_the_cache_key_follows_the_assembler(tmp_path):
    script, ptxas, names = "from pdrt_backends.cupy import toolchain; print(toolchain.identity())", tmp_path / "as", []
    for version in b"1", b"2", b"2":
        ptxas.write_bytes(version)
        settings = os.environ | {"TRITON_PTXAS_PATH": str(ptxas)}
        names.append(subprocess.check_output([sys.executable, "-c", script], env=settings))
    assert names[0] != names[1] == names[2]
