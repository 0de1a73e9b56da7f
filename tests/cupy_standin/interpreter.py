"""Runs generated kernels on the CPU with Triton's interpreter, with each access held to the allocation it starts in."""

import contextlib
import functools
import linecache
import os
import pickle
from types import SimpleNamespace
from unittest import mock

import numpy as np

from cupy_standin import installed, machine
from cupy_standin.numerics import truncated_to_tf32
from pdrt_backends.cupy import toolchain

_SCALARS = {"i32": np.int32, "fp32": np.float32}


class _Libdevice:
    """The interpreter has none."""

    def __getattr__(self, name):
        import triton.language as tl
        from triton.runtime.interpreter import TensorHandle

        def call(*tensors):
            result = getattr(np, name)(*(each.handle.data for each in tensors))
            return tl.tensor(TensorHandle(result, tl.float32), max(tensors, key=lambda each: len(each.shape)).type)

        return call


@functools.cache
def _function(kernel):
    source = toolchain.module_source(kernel)
    name = f"<kernel {hash(kernel)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = {"__name__": "kernel"}
    exec(compile(source, name, "exec"), namespace)
    namespace["libdevice"] = _Libdevice()
    return namespace[kernel.name]


def _bounded(access, mask_position, allocations):
    def checked(pointers, *rest):
        addresses = pointers.data[np.broadcast_to(rest[mask_position].data, pointers.data.shape)]
        inside = (start <= addresses.min() and addresses.max() < end for start, end in allocations)
        assert not addresses.size or any(inside), "a kernel reached outside its memory"
        return access(pointers, *rest)

    return checked


def _on_tensor_cores(dot):
    """The interpreter multiplies TF32 with all of float32's digits."""

    def truncating(a, b, total, precision, *rest):
        if precision.name == "TF32" and a.data.dtype == np.float32:
            a, b = (type(each)(truncated_to_tf32(each.data), each.dtype) for each in (a, b))
        return dot(a, b, total, precision, *rest)

    return truncating


def _launch(kernel, grid, arguments):
    import triton.language as tl
    from triton.runtime import interpreter

    scratch = arguments[len(kernel.parameters) :]
    assert scratch == (0,) * toolchain.SCRATCH_POINTERS
    tensors, allocations = [], set()
    for position, (argument, (_, type_)) in enumerate(zip(arguments, kernel.parameters)):
        if type_.startswith("*"):
            allocations.add(block := machine.allocation_at(int(argument)))
            assert position not in kernel.aligned or (argument - block[0]) % 16 == 0
        triton_type = tl.str_to_ty(type_, None)
        tensors.append(tl.tensor(interpreter.TensorHandle(np.array([argument]), triton_type), triton_type))
    builder = interpreter.interpreter_builder
    with (
        np.errstate(all="ignore"),
        # These two copy PyTorch's tensors to the host and back.
        mock.patch.object(interpreter.GridExecutor, "_init_args_hst", lambda self, *given: given),
        mock.patch.object(interpreter.GridExecutor, "_restore_args_dev", lambda *given: None),
        mock.patch.object(builder, "create_dot", _on_tensor_cores(builder.create_dot)),
        mock.patch.object(builder, "create_masked_load", _bounded(builder.create_masked_load, 0, allocations)),
        mock.patch.object(builder, "create_masked_store", _bounded(builder.create_masked_store, 1, allocations)),
    ):
        _function(kernel)[grid](*tensors)


@contextlib.contextmanager
def interpreted(cache_folder, **hardware):
    """The stand-in as an sm_90 card. Yields its `machine`, and `built`: the kernels that were to be compiled."""
    built = []

    def build(kernels, capability):
        built.extend(kernels)
        return [toolchain.Binary(0, pickle.dumps(kernel)) for kernel in kernels]

    def load(cubin):
        run = functools.partial(_launch, kernel := pickle.loads(cubin))
        run.types = [_SCALARS.get(type_, np.uint64) for _, type_ in kernel.parameters]
        run.types += [np.uint64] * toolchain.SCRATCH_POINTERS
        return run

    with (
        mock.patch.dict(os.environ, TRITON_INTERPRET="1", PDRT_CACHE_DIR=str(cache_folder)),
        mock.patch.object(toolchain, "build", build),
        installed(capability="90", load_kernel=load, **hardware) as pretended,
    ):
        yield SimpleNamespace(machine=pretended, built=built)
