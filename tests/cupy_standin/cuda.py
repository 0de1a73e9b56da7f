"""Devices, streams, graphs, pools and modules. Work is done at once, or recorded while a stream captures."""

import contextlib
import ctypes
import functools
import weakref
from types import SimpleNamespace

import numpy as np

from cupy_standin import machine, real

_SHARED_WITHOUT_ASKING = 48 << 10
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class CUDADriverError(RuntimeError):
    status = 1


def _device_count():
    if machine.now.driver < 13000:
        raise CUDARuntimeError(35)
    if not machine.now.devices:
        raise CUDARuntimeError(100)
    return machine.now.devices


@contextlib.contextmanager
def _current(field, value):
    current = machine.now.current
    previous = getattr(current, field)
    setattr(current, field, value)
    try:
        yield
    finally:
        setattr(current, field, previous)


class _Scoped:
    """While entered, `self._value()` is the thread's current `_field`."""

    def __enter__(self):
        scope = _current(self._field, self._value())
        vars(machine.now.current).setdefault("scopes", []).append(scope)
        scope.__enter__()
        return self

    def __exit__(self, *error):
        machine.now.current.scopes.pop().__exit__(None, None, None)


@real.mirrors("cuda.Device")
class Device(_Scoped):
    _field = "device"

    def __init__(self, device=None):
        self.id = machine.now.current.device if device is None else device

    def _value(self):
        if not 0 <= self.id < machine.now.devices:
            raise CUDARuntimeError(101)
        return self.id

    @property
    def compute_capability(self):
        return machine.now.capability

    @property
    def attributes(self):
        return {"MultiProcessorCount": machine.now.multiprocessors, "MaxSharedMemoryPerBlockOptin": 99 << 10}


@real.mirrors("cuda.Graph")
class Graph:
    def __init__(self, launches):
        self._launches = launches

    def launch(self, stream=None):
        machine.record("replay")
        for launch in self._launches:
            launch()


@real.mirrors("cuda.Stream")
class Stream(_Scoped):
    _field = "stream"

    def __init__(self, null=False, non_blocking=False):
        self.device_id, self.captured = machine.now.current.device, None
        machine.now.counts["stream"] += not null
        self.ptr = id(self)
        machine.now.handles[self.ptr] = self

    def _value(self):
        if self.device_id != machine.now.current.device:
            raise RuntimeError("The device that the stream is created on does not match with the current device")
        return self

    def synchronize(self):
        machine.record("synchronize")
        if machine.now.fault:
            raise CUDARuntimeError(machine.now.fault)

    def record(self, event):
        return event

    def wait_event(self, event):
        machine.record("wait")

    def is_capturing(self):
        return self.captured is not None

    def begin_capture(self):
        machine.record("capture")
        self.captured = []

    def end_capture(self):
        launches, self.captured = self.captured, None
        return Graph(launches)


class _Pooled:
    ptr = property(id)


@real.mirrors("cuda.MemoryPool")
class MemoryPool:
    """Only keeps the books. Like CuPy's, it frees nothing unless told to, even when it is dropped."""

    def __init__(self):
        self._blocks, self._machine = [], machine.now

    def malloc(self, size):
        pointer = _Pooled()
        self._blocks.append((weakref.ref(pointer), size))
        self._machine.bytes_held += size
        return pointer

    def total_bytes(self):
        return sum(size for _, size in self._blocks)

    def free_all_blocks(self):
        before, self._blocks = self.total_bytes(), [(pointer, size) for pointer, size in self._blocks if pointer()]
        self._machine.bytes_held -= before - self.total_bytes()


class Function:
    ptr = property(id)

    def __init__(self, run):
        self.run, self.shared_limit = run, _SHARED_WITHOUT_ASKING
        machine.now.handles[self.ptr] = self


def enqueue(stream, work):
    stream = machine.now.handles[stream]
    assert stream is machine.now.current.stream
    machine.now.counts["launch"] += 1
    if stream.is_capturing():
        stream.captured.append(work)
    else:
        work()


def _launch_kernel(function, x, y, z, threads, threads_y, threads_z, shared, stream, parameters, extra):
    """Like the driver, it copies the arguments at once, by the types that the kernel declares."""
    function = machine.now.handles[function]
    assert x > 0 and threads % 32 == extra == 0 and y == z == threads_y == threads_z == 1
    assert shared <= function.shared_limit
    types = getattr(function.run, "types", ())
    addresses = (ctypes.c_void_p * len(types)).from_address(parameters)
    arguments = [np.frombuffer(ctypes.string_at(at, each().nbytes), each)[0] for at, each in zip(addresses, types)]
    enqueue(stream, functools.partial(function.run, (x,), tuple(arguments)))


@real.mirrors("cuda.Module")
class Module:
    def load(self, cubin):
        machine.record("load")
        self._run = machine.now.load_kernel(cubin)

    def get_function(self, name):
        return Function(self._run)


def _set_attribute(function, attribute, value):
    assert attribute == _MAX_DYNAMIC_SHARED_SIZE_BYTES
    if value > Device().attributes["MaxSharedMemoryPerBlockOptin"]:
        raise CUDADriverError("CUDA_ERROR_INVALID_VALUE")
    machine.now.handles[function].shared_limit = value


def _pinned(size):
    machine.record("pinned")
    return bytearray(size)


def _module(path, **members):
    for name in members:
        real.lookup(f"{path}.{name}")
    return SimpleNamespace(**members)


def namespace():
    return _module(
        "cuda",
        Device=Device,
        Event=lambda disable_timing: object(),
        MemoryPool=MemoryPool,
        MemoryPointer=lambda memory, offset: memory,
        UnownedMemory=lambda ptr, size, owner, device_id: owner,
        Module=Module,
        Stream=Stream,
        alloc_pinned_memory=_pinned,
        get_current_stream=lambda: machine.now.current.stream or Stream(null=True),
        using_allocator=lambda allocator: _current("allocator", allocator),
        driver=_module(
            "cuda.driver", CUDADriverError=CUDADriverError, funcSetAttribute=_set_attribute, launchKernel=_launch_kernel
        ),
        runtime=_module(
            "cuda.runtime",
            CUDARuntimeError=CUDARuntimeError,
            getDeviceCount=_device_count,
            getDeviceProperties=lambda device: {"name": b"A stand-in"},
            driverGetVersion=lambda: machine.now.driver,
        ),
    )
