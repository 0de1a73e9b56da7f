"""Device arrays and the functions on them."""

import functools
import math
import types
import weakref

import numpy as np

from cupy_standin import machine, numerics, real

_MISSING = {"errstate", "seterr", "insert", "block", "unstack", "vecdot", "nditer", "vector_norm", "setflags", "ctypes"}
_MISSING_KEYWORDS = {"initial", "where", "stable"}
_GIVE_HOST_VALUES = {"result_type", "promote_types", "can_cast", "issubdtype", "broadcast_shapes", "isscalar", "ndim"}
_TAKE_HOST_ARRAYS = {"asarray", "array"}
_TAKE_LISTS = {
    *("concatenate", "stack", "hstack", "vstack", "reshape", "transpose", "pad", "tile", "roll", "flip", "split"),
    *("zeros", "ones", "full", "empty", "broadcast_to", "moveaxis", "repeat", "expand_dims", "squeeze"),
}
_SYNCHRONISE = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount"}
_MOVE_BYTES = np.copyto, np.ndarray.copy, np.ndarray.fill
_SCATTERS = {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"}


class OutOfMemoryError(MemoryError):
    pass


class MemoryPointer:
    def __init__(self, block, offset, device_id):
        self.block, self.offset, self.device_id = block, offset, device_id
        self.ptr = block.ctypes.data + offset
        machine.now.allocations[block.ctypes.data] = block

    def __add__(self, offset):
        return MemoryPointer(self.block, self.offset + offset, self.device_id)


@real.mirrors("ndarray")
class ndarray:
    """Not a subclass of NumPy's, so that NumPy cannot read it by accident."""

    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        block = memptr.block.reshape(-1).view(np.uint8)
        self._host, self._device_id = np.ndarray(shape, dtype, block, memptr.offset, strides), memptr.device_id

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name.startswith("_") or name in _MISSING:
            raise AttributeError(name)
        real.lookup(f"ndarray.{name}")
        found = getattr(np.ndarray, name)
        if callable(found):
            return functools.partial(_call, f"ndarray.{name}", found, self)
        return _wrap(getattr(self._host, name))

    @property
    def device(self):
        from cupy_standin.cuda import Device

        return Device(self._device_id)

    @property
    def data(self):
        block = self._host
        while isinstance(block.base, np.ndarray):
            block = block.base
        return MemoryPointer(block, self._host.ctypes.data - block.ctypes.data, self._device_id)

    def get(self, stream=None, order="C", out=None):
        machine.record("download")
        if out is None:
            return self._host.copy(order)
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._host
        return out

    def set(self, arr):
        machine.record("upload")
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype) and self._host.flags.c_contiguous
        self._host[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        result = _unwrap(self)[_index(index)]
        machine.now.counts["plain launch"] += not _is_view(result, self._host)
        return _wrap(result)

    def __setitem__(self, index, value):
        if isinstance(value, list | tuple):
            raise TypeError("a list cannot be assigned to a device array")
        host, index, value = _unwrap(self), _index(index), _unwrap(value)
        scatters = any(isinstance(part, np.ndarray | list) for part in (index if isinstance(index, tuple) else [index]))
        host[index] = value
        machine.now.counts["plain launch"] += 1
        if scatters:
            intended = np.array(host[index])
            intended[...] = value
            if not np.array_equal(host[index], intended, equal_nan=True):
                raise RuntimeError("an index repeats with different values, and on a GPU any of them may win")

    def __dlpack_device__(self):
        return 2, self._device_id

    def __dlpack__(self, **options):
        return self


def _add_operators():
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    bitwise = ("and", "or", "xor", "lshift", "rshift")
    names = [prefix + name for name in arithmetic + bitwise for prefix in ("", "r", "i")]
    for name in (*names, "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        method = getattr(np.ndarray, f"__{name}__")
        setattr(ndarray, f"__{name}__", lambda *args, method=method: _compute(method, args, {}))


_add_operators()


def _wrap(result):
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(_wrap, result))
    if not isinstance(result, np.ndarray | np.generic):
        return result
    if result.dtype.kind not in "biufc":
        raise TypeError(f"Unsupported dtype {result.dtype}")
    if result.base is None:
        _allocate(result.nbytes)
    array = object.__new__(ndarray)
    array._host, array._device_id = np.asarray(result), machine.now.current.device
    return array


def _allocate(size):
    if size > machine.now.memory:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")


def _booked(block):
    """`block`, which holds an allocation from the current allocator for as long as it lives."""
    if allocator := machine.now.current.allocator:
        weakref.finalize(block, id, allocator(block.nbytes))
    return block


def _unwrap(item):
    if isinstance(item, ndarray):
        if item._device_id != machine.now.current.device:
            raise ValueError(f"an array on device {item._device_id} was used on device {machine.now.current.device}")
        return item._host
    if isinstance(item, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: a host array was given to the device")
    return type(item)(map(_unwrap, item)) if type(item) in (tuple, list) else item


def _index(index):
    if isinstance(index, tuple):
        return tuple(map(_index, index))
    if isinstance(index, np.ndarray | list):
        machine.record("upload")
        return index
    if isinstance(index, ndarray) and index.dtype == bool:
        machine.record("download")
    return _unwrap(index)


def _compute(function, args, keywords):
    machine.record("array operation")
    function, hosts = numerics.IN_PLACE_OF.get(function, function), _unwrap(args)
    with np.errstate(all="ignore"):
        result = function(*hosts, **{key: _unwrap(item) for key, item in keywords.items()})
    if function in _MOVE_BYTES and all(each.flags.c_contiguous for each in hosts if isinstance(each, np.ndarray)):
        machine.now.counts["device copy"] += 1
    elif not (hosts and _is_view(result, hosts[0])) and function is not _empty:
        machine.now.counts["plain launch"] += 1
    return _wrap(result)


def _is_view(result, of):
    return isinstance(result, np.ndarray) and isinstance(of, np.ndarray) and np.may_share_memory(result, of)


def _call(path, function, /, *args, **keywords):
    name = path.rpartition(".")[2]
    real.check_call(path, len(args), tuple(keywords))
    if _MISSING_KEYWORDS & keywords.keys() or (name == "take" and "mode" in keywords):
        raise TypeError(f"cupy.{path} does not take all of {list(keywords)}")
    if name in ("sort", "argsort") and keywords.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    if name in _TAKE_HOST_ARRAYS and not isinstance(args[0], ndarray):
        machine.record("upload")
        return _wrap(_booked(np.array(*args, **keywords)))
    if name not in _TAKE_LISTS and any(isinstance(arg, list) for arg in args):
        raise TypeError(f"cupy.{path} takes no list")
    if name in _SYNCHRONISE:
        machine.record("download")
    if name in _GIVE_HOST_VALUES:
        return function(*_unwrap(args), **keywords)
    return _compute(function, args, keywords)


class Ufunc:
    def __init__(self, name):
        self._name, self._ufunc = name, getattr(np, name)

    def __call__(self, *args, **keywords):
        if any(isinstance(arg, tuple) for arg in args):
            raise TypeError(f"cupy.{self._name} takes no tuple")
        return _call(self._name, self._ufunc, *args, **keywords)

    def at(self, array, index, values):
        unsupported = array.dtype.itemsize < 4 and (array.dtype, self._name) != (np.float16, "add")
        if self._name not in _SCATTERS or unsupported or array.dtype.kind == "c":
            raise NotImplementedError(f"cupy.{self._name}.at is not supported for {array.dtype}")
        self._ufunc.at(_unwrap(array), _index(index), _unwrap(values))

    def __getattr__(self, method):
        if method != "outer" and self._name not in ("add", "multiply"):
            raise NotImplementedError(f"cupy.{self._name}.{method} is not supported")
        return functools.partial(_call, f"{self._name}.{method}", getattr(self._ufunc, method))


def _empty(shape, dtype=float):
    """Every bit is set, which is a NaN in each float type."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    _allocate(size)
    return _booked(np.full(size, 1 if np.dtype(dtype) == bool else 255, np.uint8)).view(dtype).reshape(shape)


class Namespace(types.ModuleType):
    """`cupy`, or a module in it such as `cupy.linalg`."""

    ndarray = ndarray

    def __getattr__(self, name):
        if name.startswith("_") or name in _MISSING:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        path = f"{self.__name__}.{name}".removeprefix("cupy.")
        real.lookup(path)
        found = _empty if path == "empty" else functools.reduce(getattr, path.split("."), np)
        if isinstance(found, types.ModuleType):
            found = Namespace(f"cupy.{path}")
        elif isinstance(found, np.ufunc):
            found = Ufunc(path)
        elif callable(found) and not isinstance(found, type):
            found = functools.partial(_call, path, found)
        setattr(self, name, found)
        return found

    @staticmethod
    def from_dlpack(array):
        if array.__dlpack_device__()[0] != 2:
            raise TypeError("CPU arrays cannot be directly imported to CuPy")
        return array.__dlpack__()
