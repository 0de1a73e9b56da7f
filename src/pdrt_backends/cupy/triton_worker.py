"""A script that compiles each STEM.py as STEM.json says. STEM.result gets its shared memory in bytes, or an error."""

import json
import os
import re
import sys
from pathlib import Path
from unittest import mock


def _may_race(ptx: str) -> bool:
    """Whether a WGMMA takes a factor from registers, in a loop that goes on before it has finished.

    Triton before 3.9 may then refill those registers too early. pdrt means to write no such loop.
    """
    takes_registers = re.search(r"wgmma\.mma_async\S*\s+\{[^}]*\},\s*\{", ptx)
    return bool(takes_registers and re.search(r"wgmma\.wait_group\.sync\.aligned\s+[1-9]", ptx))


def compile_kernel(stem: Path) -> int:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    job = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
    namespace = {"__name__": stem.name}
    exec(compile(stem.with_suffix(".py").read_bytes(), stem.with_suffix(".py"), "exec"), namespace)
    aligned = {(position,): [["tt.divisibility", 16]] for position in job["aligned"]}
    source = ASTSource(namespace[job["name"]], dict(job["parameters"]), {}, aligned)
    # Fused multiply-adds would move the source positions of a resize off those of the plain kernel.
    options = {"num_warps": job["warps"], "num_stages": 3, "enable_fp_fusion": False}
    target = GPUTarget("cuda", job["capability"], 32)
    compiled = triton.compile(source, target, options)
    if _may_race(compiled.asm["ptx"]):
        with mock.patch.dict(os.environ, DISABLE_MMA_V3="1"):  # the older, synchronous instructions
            compiled = triton.compile(source, target, options)

    # How a kernel is launched is no public contract of Triton's, so hold it to what the launcher assumes.
    ptx, metadata = compiled.asm["ptx"], compiled.metadata
    entry = ptx[ptx.index(".entry") :]
    widths = [int(bits) for bits in re.findall(r"\.param\s+\.[a-z](\d+)", entry[: entry.index(")")])]
    passed = [64 if type_.startswith("*") else 32 for _, type_ in job["parameters"]] + [64] * job["scratch_pointers"]
    scratch = metadata.global_scratch_size or metadata.profile_scratch_size
    if widths != passed or scratch or (metadata.name, metadata.num_warps) != (job["name"], job["warps"]):
        raise RuntimeError(f"Triton {triton.__version__} launches kernels in a way that pdrt does not know")
    stem.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
    return metadata.shared


def main() -> None:
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).parent]  # Its modules would hide others.
    for stem in map(Path, sys.argv[1:]):
        try:
            result: int | str = compile_kernel(stem)
        except Exception as error:  # one kernel's failure must not cost the others
            result = f"{type(error).__name__}: {error}"[-1000:]
        stem.with_suffix(".result").write_text(json.dumps(result), encoding="utf-8")


if __name__ == "__main__":
    main()
