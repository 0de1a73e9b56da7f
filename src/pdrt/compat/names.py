"""Everything in the stand-in that works, by module. Any other name is a placeholder."""

import contextlib
import importlib
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import pdrt
from pdrt import inference
from pdrt.compat import devices, loading, running


class _NoGrad(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """Nothing here has a gradient."""


def _no_grad(function: Any = None) -> Any:
    return function or _NoGrad()


def _no_effect(*args: Any, **kwargs: Any) -> None:
    """For the switches of Paddle's own executor."""


def _never(*args: Any) -> bool:
    return False


def _to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> inference.EagerTensor:
    array = np.array(data, dtype)
    is_python_floats = dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype")
    return inference.EagerTensor(array.astype(np.float32) if is_python_floats else array)


def _try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} cannot be imported. Install it with pip.") from error


_DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_ONE_PROCESS = {"rank": 0, "local_rank": 0, "world_size": 1, "nranks": 1, "device_id": 0, "dev_id": 0}
_default_device = devices.DefaultDevice()
_DEVICE = {
    "is_compiled_with_cuda": devices.is_compiled_with_cuda,
    "is_compiled_with_rocm": _never,
    "is_compiled_with_xpu": _never,
    "is_compiled_with_custom_device": _never,
    "get_device": _default_device.get,
    "set_device": _default_device.set,
}
_INFERENCE = {name: getattr(inference, name) for name in inference.__all__}
_CORE = {**_INFERENCE, "is_compiled_with_cuda": devices.is_compiled_with_cuda, "EnforceNotMet": pdrt.Error}

MODULES: dict[str, dict[str, Any]] = {
    "paddle": {
        "__version__": inference.PADDLE_VERSION,
        "__git_commit__": f"pdrt-{pdrt.__version__}",
        "Tensor": inference.EagerTensor,
        "to_tensor": _to_tensor,
        "no_grad": _no_grad,
        "get_default_dtype": lambda: "float32",
        **{name: np.dtype(name) for name in _DTYPES.split()},
        **dict.fromkeys(("enable_static", "disable_static", "set_flags", "disable_signal_handler"), _no_effect),
        **_DEVICE,
    },
    "paddle.inference": _INFERENCE,
    "paddle.base": {},
    "paddle.base.core": _CORE,
    "paddle.fluid": {},
    "paddle.fluid.core": _CORE,
    "paddle.device": {**_DEVICE, "get_all_custom_device_type": list},
    "paddle.device.cuda": {"device_count": devices.device_count},
    # A Paddle that was built without a library gives the text "False" as that library's version.
    "paddle.version": {"full_version": inference.PADDLE_VERSION, "cuda": lambda: "False", "cudnn": lambda: "False"},
    "paddle.amp": {"is_float16_supported": _never, "is_bfloat16_supported": _never},
    "paddle.utils": {"try_import": _try_import, "run_check": running.run_check},
    "paddle.utils.cpp_extension": {},
    "paddle.utils.cpp_extension.cpp_extension": {"CUDA_HOME": None},
    # Every Paddle has these, so clients import them in the same `try` as paddle itself.
    **{f"paddle.{name}": {} for name in ("nn", "nn.functional", "vision", "vision.transforms")},
    "paddle.jit": {"load": running.LoadedModel},
    "paddle.distributed": {
        "get_rank": lambda: 0,
        "get_world_size": lambda: 1,
        "ParallelEnv": lambda: SimpleNamespace(**_ONE_PROCESS),
    },
    "paddle.io": {"Dataset": loading.Dataset, "BatchSampler": loading.BatchSampler, "DataLoader": loading.DataLoader},
}
