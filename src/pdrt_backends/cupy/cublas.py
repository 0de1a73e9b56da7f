"""cuBLAS through ctypes, since CuPy's binding refuses to run while a graph is captured."""

import ctypes
import functools
import os
import weakref
from ctypes import byref, c_float, c_size_t, c_void_p
from typing import Any

import numpy as np

from pdrt.errors import InternalError
from pdrt.graph.dims import all_known
from pdrt_backends.cupy.kernels.candidates import Gemm

# Values of cublasOperation_t, cudaDataType_t, cublasComputeType_t and cublasGemmAlgo_t.
_AS_IT_IS, _TRANSPOSED = 0, 1
_R_32F, _R_16F = 0, 2
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77
_GEMM_DEFAULT = -1
_WORKSPACE_BYTES = 32 << 20
_ONE, _ZERO = c_float(1), c_float(0)


class CublasError(InternalError):
    pass


@functools.cache
def shared_library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


class Cublas:
    """A handle on one stream. It has a workspace of its own, or cuBLAS would allocate one in every graph."""

    def __init__(self, cupy: Any, stream: int) -> None:
        try:
            self._library, self._handle = shared_library(), c_void_p()
        except (ImportError, OSError, RuntimeError) as error:
            raise CublasError(f"cuBLAS cannot be loaded: {error}") from error
        self._call("cublasCreate_v2", byref(self._handle))
        weakref.finalize(self, _destroy, self._library, self._handle, os.getpid()).atexit = False
        self._workspace = cupy.empty(_WORKSPACE_BYTES, np.uint8)
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream))  # This resets the workspace, so it is first.
        self._call(
            "cublasSetWorkspace_v2", self._handle, c_void_p(self._workspace.data.ptr), c_size_t(_WORKSPACE_BYTES)
        )

    def multiply(self, gemm: Gemm, weights: int, out: int, rows: int, count: int, pitch: int) -> None:
        """cuBLAS is column-major, so it computes the transpose of `rows @ weights`."""
        depth, outputs = all_known(gemm.weights.shape)
        stored = _R_16F if gemm.precision == "float16" else _R_32F
        self._call(
            "cublasGemmEx",
            *(self._handle, _TRANSPOSED, _AS_IT_IS, outputs, count, depth),
            *(byref(_ONE), c_void_p(weights), stored, depth, c_void_p(rows), stored, pitch),
            *(byref(_ZERO), c_void_p(out), _R_32F, outputs),
            *(_COMPUTE_32F_FAST_TF32 if gemm.precision == "tf32" else _COMPUTE_32F, _GEMM_DEFAULT),
        )

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise CublasError(f"{name} failed with status {status}. Please report this.")


def _destroy(library: Any, handle: c_void_p, process: int) -> None:
    if process == os.getpid():  # a forked child must not call CUDA
        library.cublasDestroy_v2(handle)
