"""The processor that kernels are generated for. Every tile size follows from these few numbers."""

import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from pdrt.errors import ConfigError

X86_LEVELS = {
    "sse": "sse2",
    "avx2": "avx avx2 fma bmi bmi2",
    "avx512": "avx512f avx512vl avx512bw avx512dq",
}
"""What each value of PDRT_MAX_ISA adds to the one before."""
_WITH_SPARE_ADDERS = ("znver5",)
_LOW_PRECISION = {"sse": "sse4.1", "avx2": "avxvnni", "avx512": "avx512vnni avx512bf16"}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]
    l2_bytes: int
    has_spare_adders: bool = False
    """Whether it can start two vector additions in the same cycle as two multiply-adds."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def lanes(self) -> int:
        """float32 elements in a vector."""
        return 16 if "avx512f" in self.features else 8 if "avx2" in self.features else 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.lanes < 16 else 32

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def llvm_features(self) -> str:
        """Without the hint, LLVM splits each `vpdpwssd` that follows another on one sum into two instructions."""
        return ",".join(f"+{name}" for name in sorted(self.features) + ["fast-dpwssd"] * self.is_x86)

    @functools.cached_property
    def key(self) -> str:
        return f"{llvmlite.__version__} {self.triple} {self.cpu} {self.llvm_features}"


def host() -> Target:
    return capped(os.environ.get("PDRT_MAX_ISA", "").lower())


@functools.cache
def capped(cap: str) -> Target:
    # LLVM's linker cannot place COFF's shared constants, so on Windows the objects are ELF, as in llvmlite's own JIT.
    triple = llvm.get_process_triple() + "-elf" * (sys.platform == "win32")
    if cap and cap not in X86_LEVELS:
        raise ConfigError(f"PDRT_MAX_ISA is {cap!r}. Set it to one of {', '.join(X86_LEVELS)}, or unset it.")
    if not triple.startswith("x86_64"):
        # LLVM does not report the dot-product extension on every system; NumPy does.
        # The table is in the module of its built-in functions, whose name differs between its releases.
        dots = np.frombuffer.__self__.__cpu_features__.get("ASIMDDP")  # type: ignore[attr-defined]
        neon = {"neon"} if triple.startswith(("aarch64", "arm64")) else set()
        return Target(triple, "generic", frozenset(neon | ({"dotprod"} if dots else set())), _l2_bytes())
    found = {name for name, on in llvm.get_host_cpu_features().items() if on}
    features: set[str] = set()
    for level, needed in X86_LEVELS.items():
        if not found.issuperset(needed.split()):
            break
        features |= found.intersection(f"{needed} {_LOW_PRECISION[level]}".split())
        if level == cap:
            features.discard("avxvnni")  # a cap stands for the oldest processors of its level
            break
    spare_adders = "avx512f" in features and llvm.get_host_cpu_name() in _WITH_SPARE_ADDERS
    return Target(triple, "x86-64", frozenset(features), _l2_bytes(), spare_adders)


def _l2_bytes() -> int:
    """Where the system does not tell, a size that nearly every current processor has at least."""
    try:
        return int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().rstrip("K")) << 10
    except (OSError, ValueError):
        return 512 << 10
