"""The table of `paddle_c_api.h` and `libpaddle_fluid_c`."""

import ctypes
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pdrt.capi import objects
from pdrt.capi.memory import allocate, core, give, handles, numbers, shape_at, store, terminated, text_at, view
from pdrt.capi.objects import Config, Slot, choice, named, record, recorded
from pdrt.capi.table import Header, Library
from pdrt.errors import InputError, UnsupportedError

_DTYPES = objects.DTYPES[:4]
_UNKNOWN_DTYPE = 4


class AnalysisConfig(Config):
    def __init__(self) -> None:
        super().__init__()
        self.disable_mkldnn()
        self.switch_use_feed_fetch_ops(True)


class Predictor(objects.Predictor):
    """A class of its own, so that the other library's predictors are refused."""


@dataclass
class Buffer:
    """Its bytes are its own, or a view of the host's."""

    data: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def resize(self, length: int) -> None:
        """As in Paddle, it never shrinks."""
        if length > self.data.size:
            self.data = np.zeros(length, np.uint8)

    def borrow(self, address: int | None, length: int) -> None:
        self.data = view(address, np.uint8, [length])


@dataclass
class Tensor:
    name: str = ""
    dtype: int = 0
    shape: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    data: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))


api = Header("paddle_c_api.h", ("<stdbool.h>", "<stddef.h>", "<stdint.h>"))
LIBRARY = Library("paddle_fluid_c", (api,))

api.enum("PD_DataType", {"PD_FLOAT32": 0, "PD_INT32": 1, "PD_INT64": 2, "PD_UINT8": 3, "PD_UNKDTYPE": _UNKNOWN_DTYPE})
api.enum("Precision", {"kFloat32": 0, "kInt8": 1, "kHalf": 2})
api.opaque("PD_AnalysisConfig", AnalysisConfig)
api.opaque("PD_Predictor", Predictor)
api.opaque("PD_Tensor", Tensor)
api.opaque("PD_PaddleBuf", Buffer)
api.struct("PD_Buffer", "void* data", "size_t length", "size_t capacity")
ZeroCopyTensor = api.struct(
    "PD_ZeroCopyTensor", "PD_Buffer data", "PD_Buffer shape", "PD_Buffer lod", "PD_DataType dtype", "char* name"
)
ZeroCopyData = api.struct(
    "PD_ZeroCopyData", "char* name", "void* data", "PD_DataType dtype", "int* shape", "int shape_size"
)
api.struct("InTensorShape", "char* name", "int* tensor_shape", "int shape_size")
api.struct("PD_MaxInputShape", "char* name", "int* shape", "int shape_size")

api.add("PD_AnalysisConfig* PD_NewAnalysisConfig(void)", AnalysisConfig)
api.add("void PD_DeleteAnalysisConfig(PD_AnalysisConfig* config)", handles.close, ("config",))
api.add(
    "void PD_SetModel(PD_AnalysisConfig* config, const char* model_dir, const char* params_path)",
    Config.set_model,
    ("params_path",),
)
api.add_methods("PD_", "{const}PD_AnalysisConfig* config", {
    "SetProgFile(const char* path)": Config.set_prog_file,
    "SetParamsFile(const char* path)": Config.set_params_file,
    "SetOptimCacheDir(const char* path)": Config.set_optim_cache_dir,
    "const char* ModelDir()": Config.model_dir,
    "const char* ProgFile()": Config.prog_file,
    "const char* ParamsFile()": Config.params_file,
    "SetModelBuffer(const char* prog_buffer, size_t prog_size, const char* params_buffer, size_t params_size)":
        Config.set_buffers,
    "bool ModelFromMemory()": Config.model_from_memory,
    "EnableUseGpu(int pool_mb, int device_id)": Config.enable_use_gpu,
    "DisableGpu()": Config.disable_gpu,
    "bool UseGpu()": Config.use_gpu,
    "int GpuDeviceId()": Config.gpu_device_id,
    "int MemoryPoolInitSizeMb()": Config.memory_pool_init_size_mb,
    "float FractionOfGpuMemoryForPool()": Config.fraction_of_gpu_memory_for_pool,
    "EnableCUDNN()": record("enable_cudnn"),
    "bool CudnnEnabled()": recorded("enable_cudnn"),
    "EnableXpu(int l3_workspace_size)": Config.enable_xpu,
    "bool UseXpu()": Config.use_xpu,
    "int XpuDeviceId()": Config.xpu_device_id,
    "SwitchIrOptim(bool on)": Config.switch_ir_optim,
    "bool IrOptim()": Config.ir_optim,
    "SwitchUseFeedFetchOps(bool on)": Config.switch_use_feed_fetch_ops,
    "bool UseFeedFetchOpsEnabled()": choice("use_feed_fetch_ops"),
    "SwitchSpecifyInputNames(bool on)": Config.switch_specify_input_names,
    "bool SpecifyInputName()": Config.specify_input_name,
    "SwitchIrDebug(bool on)": Config.switch_ir_debug,
    "EnableTensorRtEngine(int64_t workspace_size, int max_batch_size, int min_subgraph_size, Precision precision, "
    "bool use_static, bool use_calib_mode)": objects.enable_tensorrt,
    "bool TensorrtEngineEnabled()": Config.tensorrt_engine_enabled,
    "EnableMKLDNN()": Config.enable_mkldnn,
    "EnableONEDNN()": Config.enable_mkldnn,
    "bool MkldnnEnabled()": Config.mkldnn_enabled,
    "SetMkldnnCacheCapacity(int capacity)": Config.set_mkldnn_cache_capacity,
    "EnableMkldnnQuantizer()": Config.enable_quantizer,
    "bool MkldnnQuantizerEnabled()": choice("quantizer"),
    "EnableMkldnnBfloat16()": Config.enable_mkldnn_bfloat16,
    "bool MkldnnBfloat16Enabled()": choice("bfloat16"),
    "SetCpuMathLibraryNumThreads(int threads)": Config.set_cpu_math_library_num_threads,
    "int CpuMathLibraryNumThreads()": Config.cpu_math_library_num_threads,
    "EnableMemoryOptim()": Config.enable_memory_optim,
    "bool MemoryOptimEnabled()": choice("memory_optim"),
    "EnableProfile()": Config.enable_profile,
    "bool ProfileEnabled()": choice("profile"),
    "SetInValid()": Config.invalidate,
    "bool IsValid()": lambda config: config.valid,
    "DisableGlogInfo()": Config.disable_glog_info,
    "DeletePass(const char* name)": Config.delete_pass,
})  # fmt: skip


def _dtype(number: int) -> np.dtype[Any]:
    if not 0 <= number < len(_DTYPES):
        raise InputError(f"{number} is not PD_FLOAT32, PD_INT32, PD_INT64 or PD_UINT8.")
    return _DTYPES[number]


def _dtype_number(name: str, array: np.ndarray) -> int:
    if array.dtype not in _DTYPES:
        raise UnsupportedError(f"The output {name!r} is {array.dtype}, for which this interface has no PD_DataType.")
    return _DTYPES.index(array.dtype)


# Running a config


def _run_config(config: Config, feeds: list[tuple[str, np.ndarray]], by_name: bool) -> list[tuple[str, np.ndarray]]:
    """The arrays are read in place: the host cannot change them before this returns."""
    predictor = config.shared_predictor()
    wanted, given = predictor.get_input_names(), [name for name, _ in feeds]
    if len(given) != len(wanted) or (by_name and set(given) != set(wanted)):
        raise InputError(f"The model takes the inputs {wanted}, but was given {given}.")
    arrays = [dict(feeds)[name] for name in wanted] if by_name else [array for _, array in feeds]
    return list(zip(predictor.get_output_names(), predictor.run_arrays(arrays, [[]] * len(arrays))[0]))


@api.export(
    "bool PD_PredictorZeroCopyRun(const PD_AnalysisConfig* config, PD_ZeroCopyData* inputs, int in_size, "
    "PD_ZeroCopyData** output, int* out_size)",
    ("inputs",),
)
def _zero_copy_run(config: Config, inputs: int | None, in_size: int, output: int, out_size: int) -> bool:
    """The caller releases the output array, names and shapes with delete[], and the data with free."""
    store(output, np.uintp, 0)
    store(out_size, np.int32, 0)
    feeds = [
        (text_at(each.name), view(each.data, _dtype(each.dtype), shape_at(each.shape, each.shape_size)))
        for each in map(ZeroCopyData.from_buffer, view(inputs, np.uint8, [in_size, ctypes.sizeof(ZeroCopyData)]))
    ]
    results = [(name, array, _dtype_number(name, array)) for name, array in _run_config(config, feeds, by_name=True)]
    described = (ZeroCopyData * len(results))()
    for index, (name, array, dtype) in enumerate(results):
        shape = give(np.array(array.shape, np.int32), for_delete=True)
        described[index] = ZeroCopyData(give(terminated(name), for_delete=True), give(array), dtype, shape, array.ndim)
    store(output, np.uintp, give(described, for_delete=True))
    store(out_size, np.int32, len(results))
    return True


@api.export(
    "bool PD_PredictorRun(const PD_AnalysisConfig* config, PD_Tensor* inputs, int in_size, PD_Tensor** output_data, "
    "int* out_size, int batch_size)"
)
def _run(config: Config, tensor: Tensor, in_size: int, output: int, out_size: int, batch_size: int) -> bool:
    """PD_Tensor is opaque, so this takes one input and gives the first output, for PD_DeletePaddleTensor."""
    store(output, np.uintp, 0)
    store(out_size, np.int32, 0)
    if in_size != 1:
        raise UnsupportedError("C cannot make an array of PD_Tensor. For several inputs use PD_PredictorZeroCopyRun.")
    dtype, shape = _dtype(tensor.dtype), tensor.shape.tolist()
    if (size := math.prod(shape) * dtype.itemsize) > tensor.data.size:
        raise InputError(f"The input is {dtype}{shape}, which is {size} bytes, but its buffer has {tensor.data.size}.")
    feed = tensor.name, tensor.data[:size].view(dtype).reshape(shape)
    results = _run_config(config, [feed], by_name=config.specify_input_name())
    name, array = results[0]
    first = Tensor(name, _dtype_number(name, array), np.array(array.shape, np.int32), array.reshape(-1).view(np.uint8))
    store(output, np.uintp, handles.open(first))
    store(out_size, np.int32, len(results))
    return True


# Running a predictor


def _name_at(slots: list[Slot], index: int) -> str:
    if not 0 <= index < len(slots):
        raise InputError(f"{index} is not an index into {[slot.name for slot in slots]}.")
    return slots[index].name


api.add("PD_Predictor* PD_NewPredictor(const PD_AnalysisConfig* config)", lambda c: Predictor(c.new_predictor()))
api.add("void PD_DeletePredictor(PD_Predictor* predictor)", handles.close, ("predictor",))
api.add_methods("PD_", "{const}PD_Predictor* predictor", {
    "int GetInputNum()": lambda predictor: len(predictor.inputs),
    "int GetOutputNum()": lambda predictor: len(predictor.outputs),
    "const char* GetInputName(int index)": lambda predictor, index: _name_at(predictor.inputs, index),
    "const char* GetOutputName(int index)": lambda predictor, index: _name_at(predictor.outputs, index),
    "ZeroCopyRun()": Predictor.run,
})  # fmt: skip


@api.export("void PD_SetZeroCopyInput(PD_Predictor* predictor, const PD_ZeroCopyTensor* tensor)")
def _set_input(predictor: Predictor, address: int) -> None:
    tensor = ZeroCopyTensor.from_address(address)
    slot = named(predictor.inputs, text_at(tensor.name))
    with slot.writing():
        offsets = numbers(tensor.lod.data, np.uintp, tensor.lod.length // ctypes.sizeof(ctypes.c_size_t))
        slot.reshape(tensor.shape.data, tensor.shape.length // ctypes.sizeof(ctypes.c_int))
        slot.copy_from(tensor.data.data, _dtype(tensor.dtype))
    if offsets:
        slot.set_lod([offsets])


def _fill(buffer: Any, array: np.ndarray) -> None:
    if buffer.capacity < array.nbytes:
        grown = allocate(array.nbytes)
        if buffer.capacity:
            core.free(buffer.data)
        buffer.data, buffer.capacity = grown, array.nbytes
    view(buffer.data, array.dtype, array.shape)[...] = array
    buffer.length = array.nbytes


@api.export("void PD_GetZeroCopyOutput(PD_Predictor* predictor, PD_ZeroCopyTensor* tensor)")
def _get_output(predictor: Predictor, address: int) -> None:
    """Set tensor->name first. A buffer that is too small is freed and allocated again."""
    tensor = ZeroCopyTensor.from_address(address)
    tensor.data.length = tensor.shape.length = tensor.lod.length = 0
    slot = named(predictor.outputs, text_at(tensor.name))
    array = slot.contents()
    tensor.dtype = _dtype_number(slot.name, array)
    _fill(tensor.shape, np.array(array.shape, np.int32))
    _fill(tensor.data, array)
    _fill(tensor.lod, np.array(slot.lod()[:1], np.uintp))


@api.export("void PD_InitZeroCopyTensor(PD_ZeroCopyTensor* tensor)")
def _init_tensor(address: int) -> None:
    ctypes.memset(address, 0, ctypes.sizeof(ZeroCopyTensor))


@api.export("void PD_DestroyZeroCopyTensor(PD_ZeroCopyTensor* tensor)")
def _destroy_tensor(address: int) -> None:
    """Frees the three buffers, and not the name."""
    tensor = ZeroCopyTensor.from_address(address)
    for buffer in tensor.data, tensor.shape, tensor.lod:
        core.free(buffer.data)
        buffer.data, buffer.length, buffer.capacity = None, 0, 0


@api.export("void PD_DeleteZeroCopyTensor(PD_ZeroCopyTensor* tensor)", ("tensor",))
def _delete_tensor(address: int | None) -> None:
    if address:
        _destroy_tensor(address)
        core.free(address)


api.add("PD_ZeroCopyTensor* PD_NewZeroCopyTensor(void)", lambda: give(ZeroCopyTensor()))

# Tensors that hold their data


def _assigned(data: np.ndarray) -> np.ndarray:
    """Owned memory is copied, and borrowed memory stays borrowed."""
    owner: Any = data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return data.copy() if owner is None else data


def _shape_of(tensor: Tensor, size: int) -> int:
    store(size, np.int32, tensor.shape.size)
    return tensor.shape.ctypes.data


api.add("PD_PaddleBuf* PD_NewPaddleBuf(void)", Buffer)
api.add("void PD_DeletePaddleBuf(PD_PaddleBuf* buffer)", handles.close, ("buffer",))
api.add_methods("PD_PaddleBuf", "PD_PaddleBuf* buffer", {
    "Resize(size_t length)": Buffer.resize,
    "Reset(void* values, size_t length)": Buffer.borrow,
    "bool Empty()": lambda buffer: not buffer.data.size,
    "void* Data()": lambda buffer: buffer.data.ctypes.data if buffer.data.size else None,
    "size_t Length()": lambda buffer: buffer.data.size,
})  # fmt: skip
api.add("PD_Tensor* PD_NewPaddleTensor(void)", Tensor)
api.add("void PD_DeletePaddleTensor(PD_Tensor* tensor)", handles.close, ("tensor",))
api.add_methods("PD_", "{const}PD_Tensor* tensor", {
    "SetPaddleTensorName(const char* name)": lambda tensor, name: setattr(tensor, "name", name),
    "SetPaddleTensorDType(PD_DataType dtype)": lambda tensor, dtype: setattr(tensor, "dtype", dtype),
    "SetPaddleTensorShape(int* shape, int size)":
        lambda tensor, shape, size: setattr(tensor, "shape", np.array(shape_at(shape, size), np.int32)),
    "SetPaddleTensorData(PD_PaddleBuf* buffer)": lambda tensor, buffer: setattr(tensor, "data", _assigned(buffer.data)),
    "const char* GetPaddleTensorName()": lambda tensor: tensor.name,
    "PD_DataType GetPaddleTensorDType()": lambda tensor: tensor.dtype,
    "const int* GetPaddleTensorShape(int* size)": _shape_of,
    "PD_PaddleBuf* GetPaddleTensorData()": lambda tensor: Buffer(_assigned(tensor.data)),
})  # fmt: skip
