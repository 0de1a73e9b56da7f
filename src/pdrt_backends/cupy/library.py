"""The kernels of one model: taken from the disk cache, or compiled, checked against their plain twins and cached."""

import threading
import warnings
from typing import Any, NamedTuple

import numpy as np

from pdrt import cache
from pdrt.ops.registry import Array
from pdrt_backends.cupy import toolchain
from pdrt_backends.cupy.kernels.code import Kernel
from pdrt_backends.cupy.self_test import agrees_with_twin
from pdrt_backends.cupy.steps import Launch
from pdrt_backends.cupy.toolchain import Binary

_NAMESPACE = "gpu"
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # in CUfunction_attribute
_NO_SCRATCH = (np.uint64(0),) * toolchain.SCRATCH_POINTERS


class _Loaded(NamedTuple):
    function: Any
    block: tuple[int]
    shared: int

    def run(self, launch: Launch, arena: Array) -> None:
        self.function((launch.programs,), self.block, (*launch.typed_arguments(arena), *_NO_SCRATCH), self.shared)


class Library:
    def __init__(self, cupy: Any, device_id: int) -> None:
        device = cupy.cuda.Device(device_id)
        self.multiprocessors = device.attributes["MultiProcessorCount"]
        self._cupy, self._capability = cupy, int(device.compute_capability)
        self._platform = f"{toolchain.identity()} sm_{self._capability} {cupy.cuda.runtime.driverGetVersion()}"
        self._loaded: dict[Kernel, _Loaded] = {}
        self._refused: set[Kernel] = set()
        self._lock = threading.Lock()

    def launch(self, launch: Launch, arena: Array) -> None:
        assert launch.kernel is not None
        self._loaded[launch.kernel].run(launch, arena)

    def prepare(self, launches: list[Launch], arena_bytes: int) -> list[Launch]:
        """`launches` with their kernels ready. One whose kernel cannot be trusted runs plainly."""
        with self._lock:
            new = {each.kernel: each for each in launches if each.kernel and each.kernel not in self._loaded}
            missing = [kernel for kernel in new if kernel not in self._refused and not self._load_cached(kernel)]
            if missing:
                arena = self._cupy.empty(arena_bytes, np.uint8)
                binaries = toolchain.build(missing, self._capability)
                problems = [
                    self._admit(kernel, binary, new[kernel], arena) for kernel, binary in zip(missing, binaries)
                ]
                self._refuse({kernel: problem for kernel, problem in zip(missing, problems) if problem})
        return [each._replace(kernel=None) if each.kernel in self._refused else each for each in launches]

    def _key(self, kernel: Kernel) -> str:
        return f"{self._platform} {kernel!r}"

    def _load(self, kernel: Kernel, binary: Binary) -> _Loaded:
        module = self._cupy.cuda.Module()
        module.load(binary.cubin)
        function = module.get_function(kernel.name)  # it keeps the module loaded
        self._cupy.cuda.driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_SIZE_BYTES, binary.shared)
        return _Loaded(function, (32 * kernel.warps,), binary.shared)

    def _load_cached(self, kernel: Kernel) -> bool:
        if (data := cache.load(_NAMESPACE, self._key(kernel))) is not None:
            self._loaded[kernel] = self._load(kernel, Binary.from_bytes(data.tobytes()))
        return data is not None

    def _admit(self, kernel: Kernel, binary: Binary | str, launch: Launch, arena: Array) -> str | None:
        """Keep a new kernel, or say what is wrong with it."""
        if isinstance(binary, str):
            return f"did not compile: {binary}"
        try:
            loaded = self._load(kernel, binary)
            if not agrees_with_twin(self._cupy, launch, arena, loaded.run):
                return "gave a wrong answer"
        except self._cupy.cuda.driver.CUDADriverError as error:
            return f"was refused by the driver: {error}"
        cache.store(_NAMESPACE, self._key(kernel), [binary.to_bytes()])
        self._loaded[kernel] = loaded
        return None

    def _refuse(self, problems: dict[Kernel, str]) -> None:
        if problems:
            self._refused.update(problems)
            kernel, problem = next(iter(problems.items()))
            warnings.warn(
                f"{len(problems)} generated GPU kernels cannot be used, so slower plain ones run in their place. "
                f"Please report this. On {self._platform}, {kernel.name} {problem}",
                RuntimeWarning,
                stacklevel=1,
            )
