"""The GPU backend."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Graph
from pdrt.ops.registry import Array
from pdrt.plugins import Backend, Options
from pdrt.plugins.pass_names import ATTENTION_PASS, PROJECTIONS_PASS, SQUEEZE_EXCITE_PASS
from pdrt_backends.cupy import toolchain
from pdrt_backends.cupy.compiler import GpuCompiler
from pdrt_backends.cupy.device import open_device, refuse_after_fork
from pdrt_backends.cupy.memory import ModelMemory
from pdrt_backends.cupy.plain import plain_kernel
from pdrt_backends.cupy.session import GpuSession
from pdrt_backends.cupy.transfers import download, upload

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13


class CupyBackend(Backend):
    name = "cupy"
    on_host = False
    compiler: GpuCompiler | None = None

    def __init__(self, options: Options) -> None:
        self.xp, self.device_id = open_device(options.device_id), options.device_id
        self._memory = ModelMemory(self.xp, self.device_id)
        capability = int(self._memory.device.compute_capability)
        if options.compiled and capability >= toolchain.LOWEST_CAPABILITY and toolchain.identity():
            self.compiler = compiler = GpuCompiler(self.xp, options)
            self.precision = compiler.precision

    def passes(self, default: list[str]) -> list[str]:
        return [*default, ATTENTION_PASS, PROJECTIONS_PASS, SQUEEZE_EXCITE_PASS] if self.compiler else default

    def default_kernel(self, op: str) -> Callable[..., Any]:
        return plain_kernel(self.xp, op)

    def save_segments(self, compiled: Sequence[Any]) -> Sequence[Any]:
        if self.compiler:
            self.compiler.build(compiled)
        return compiled

    def precision_of(self, graph: Graph) -> str:
        compiler = self.compiler
        compiled = (node for node in graph.walk() if compiler and not node.on_host and compiler.accepts(node))
        is_lower = compiler and any(compiler.precision_of(node) != "float32" for node in compiled)
        return self.precision if is_lower else "float32"

    def to_device(self, array: np.ndarray) -> Array:
        return upload(self.xp, array)

    def to_host(self, array: Array) -> np.ndarray:
        refuse_after_fork()
        return download(self.xp, array)

    def copy_on_device(self, array: Array) -> Array:
        return self._memory.for_user(array)

    def adopt(self, foreign: Any) -> Array:
        refuse_after_fork()
        try:
            return self._adopt(foreign)
        except (BufferError, TypeError) as error:  # such as a PyTorch tensor that requires a gradient
            raise InputError(f"An input cannot be shared through DLPack ({error}). Pass a plain tensor.") from error

    def _adopt(self, foreign: Any) -> Array:
        kind, device_id = foreign.__dlpack_device__()
        if kind in (_DLPACK_CPU, _DLPACK_PINNED):
            return self.to_device(np.from_dlpack(foreign))
        if kind not in (_DLPACK_CUDA, _DLPACK_MANAGED) or device_id != self.device_id:
            where = f"GPU {device_id}" if kind in (_DLPACK_CUDA, _DLPACK_MANAGED) else "a device that is not CUDA's"
            raise InputError(f"An input is on {where}, but the model is on GPU {self.device_id}. Move it there.")
        return foreign if isinstance(foreign, self.xp.ndarray) else self.xp.from_dlpack(foreign)

    def new_session(self) -> GpuSession:
        return GpuSession(self.xp, self._memory)
