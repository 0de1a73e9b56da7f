"""The few functions of cuBLAS that pdrt calls through ctypes."""

import ctypes

import numpy as np

from cupy_standin import cuda, machine
from cupy_standin.numerics import truncated_to_tf32

_TYPES = {0: np.float32, 2: np.float16}
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77


def _matrix(pointer, type_, rows, columns, leading):
    """Column-major, and held to the allocation that it starts in."""
    dtype, (start, end) = np.dtype(_TYPES[type_]), machine.allocation_at(pointer.value)
    assert leading >= rows
    memory = (ctypes.c_char * (end - start)).from_address(start)
    return np.ndarray((rows, columns), dtype, memory, pointer.value - start, (dtype.itemsize, dtype.itemsize * leading))


class Library:
    def __init__(self):
        self._streams, self._workspaces = [], {}

    def cublasCreate_v2(self, handle):
        machine.record("cublas")
        self._streams.append(None)
        handle._obj.value = len(self._streams)

    def cublasDestroy_v2(self, handle):
        pass

    def cublasSetStream_v2(self, handle, stream):
        self._streams[handle.value - 1], self._workspaces[handle.value] = stream.value, None

    def cublasSetWorkspace_v2(self, handle, workspace, size):
        self._workspaces[handle.value] = workspace.value

    def cublasGemmEx(self, handle, turn_a, turn_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, *rest):
        c, c_type, ldc, compute, algorithm = rest
        assert (alpha._obj.value, beta._obj.value, algorithm, a_type) == (1, 0, -1, b_type)
        assert self._workspaces[handle.value] and compute in (_COMPUTE_32F, _COMPUTE_32F_FAST_TF32)
        left = _matrix(a, a_type, k, m, lda).T if turn_a else _matrix(a, a_type, m, k, lda)
        right = _matrix(b, b_type, n, k, ldb).T if turn_b else _matrix(b, b_type, k, n, ldb)
        out = _matrix(c, c_type, m, n, ldc)
        factor = truncated_to_tf32 if compute == _COMPUTE_32F_FAST_TF32 else np.float32
        machine.now.counts["gemm"] += 1
        cuda.enqueue(self._streams[handle.value - 1], lambda: np.copyto(out, factor(left) @ factor(right)))
