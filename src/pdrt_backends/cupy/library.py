"""The kernels of one model: compiled or taken from the disk cache, loaded, and checked against their plain twins."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from pdrt import cache
from pdrt.errors import InternalError
from pdrt.ops.registry import Array
from pdrt_backends.cupy import toolchain
from pdrt_backends.cupy.cublas import CublasError
from pdrt_backends.cupy.kernels.candidates import Candidate
from pdrt_backends.cupy.kernels.code import Kernel
from pdrt_backends.cupy.launches import Function
from pdrt_backends.cupy.self_test import agrees_with_twin
from pdrt_backends.cupy.steps import Twin
from pdrt_backends.cupy.toolchain import Binary

_NAMESPACE = "gpu"
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # in CUfunction_attribute
_FATAL_STATUSES = {700, *range(714, 720)}
"""Illegal and misaligned addresses and their like. After one, every CUDA call of the process fails."""
_RIGHT = b"right"
"""Any other verdict on a candidate says what is wrong with it."""


class Unusable(Exception):
    """Says what is wrong with a kernel."""


class Library:
    def __init__(self, cupy: Any, device_id: int) -> None:
        device, runtime = cupy.cuda.Device(device_id), cupy.cuda.runtime
        self.multiprocessors = device.attributes["MultiProcessorCount"]
        self._cupy, self._capability = cupy, int(device.compute_capability)
        self._platform = f"{toolchain.identity()} sm_{self._capability}"
        self._card = f"{runtime.getDeviceProperties(device_id)['name'].decode()} {runtime.driverGetVersion()}"
        self._binaries: dict[Kernel, Binary | str] = {}
        self._functions: dict[Kernel, Function] = {}
        self._facts: dict[str, bytes | None] = {}
        self._problems: list[str] = []

    def compile(self, kernels: Iterable[Kernel]) -> None:
        missing = []
        for kernel in (each for each in dict.fromkeys(kernels) if each not in self._binaries):
            if (data := cache.load(_NAMESPACE, f"{self._platform} {kernel!r}")) is None:
                missing.append(kernel)
            else:
                self._binaries[kernel] = Binary.from_bytes(data.tobytes())
        for kernel, binary in zip(missing, toolchain.build(missing, self._capability) if missing else ()):
            self._binaries[kernel] = binary
            if isinstance(binary, Binary):
                cache.store(_NAMESPACE, f"{self._platform} {kernel!r}", [binary.to_bytes()])

    def function(self, kernel: Kernel) -> Function:
        if kernel not in self._functions:
            if isinstance(binary := self._binaries[kernel], str):
                raise Unusable(f"did not compile: {binary}")
            cuda = self._cupy.cuda
            try:
                module = cuda.Module()
                module.load(binary.cubin)
                function = module.get_function(kernel.name)  # it keeps the module loaded
                cuda.driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_SIZE_BYTES, binary.shared)
            except cuda.driver.CUDADriverError as error:
                raise Unusable(f"was refused by the driver: {error}") from error
            self._functions[kernel] = Function(function.ptr, 32 * kernel.warps, binary.shared, function)
        return self._functions[kernel]

    def recall(self, subject: str) -> bytes | None:
        """What this or an earlier process found out on such a card."""
        if subject not in self._facts:
            data = cache.load(_NAMESPACE, f"{self._platform} {self._card} {subject}")
            self._facts[subject] = None if data is None else data.tobytes()
        return self._facts[subject]

    def remember(self, subject: str, fact: bytes) -> None:
        self._facts[subject] = fact
        cache.store(_NAMESPACE, f"{self._platform} {self._card} {subject}", [fact])

    def admits(self, candidate: Candidate, twin: Twin, arena: Array, run: Callable[[], None]) -> bool:
        """Whether the candidate loads, and gives the twin's answer when `run` calls it and waits."""
        try:
            self._check(candidate, twin, arena, run)
        except Unusable as problem:
            self._facts[candidate.identity] = str(problem).encode()
            self._problems.append(f"the {twin.step.op} of {twin.step.origin} {problem}")
            return False
        except CublasError:  # It is only ever one of several.
            return False
        return True

    def _check(self, candidate: Candidate, twin: Twin, arena: Array, run: Callable[[], None]) -> None:
        subject, cuda = candidate.identity, self._cupy.cuda
        if (verdict := self.recall(subject)) and verdict != _RIGHT:
            raise Unusable(verdict.decode())
        for kernel in (call.kernel for call in candidate.calls if isinstance(call.kernel, Kernel)):
            self.function(kernel)
        if verdict == _RIGHT:
            return

        def run_or_refuse() -> None:
            cuda.get_current_stream().synchronize()  # An earlier fault is not this kernel's.
            try:
                run()
            except (cuda.driver.CUDADriverError, cuda.runtime.CUDARuntimeError) as error:
                if error.status not in _FATAL_STATUSES:
                    raise Unusable(f"could not be launched: {error}") from error
                self.remember(subject, b"crashed in an earlier process")
                raise InternalError(
                    f"A generated kernel for the {twin.step.op} of {twin.step.origin} crashed ({error}), and CUDA is "
                    "unusable in this process. Start it again: that kernel will be left out. Please report this."
                ) from error

        if not agrees_with_twin(self._cupy, twin, arena, run_or_refuse):
            raise Unusable("gave a wrong answer")
        self.remember(subject, _RIGHT)

    def report_problems(self) -> None:
        problems, self._problems = self._problems, []
        if problems:
            warnings.warn(
                f"{len(problems)} generated GPU kernels cannot be used, so slower ones run in their place. "
                f"Please report this. On {self._platform}, {problems[0]}",
                RuntimeWarning,
                stacklevel=1,
            )
