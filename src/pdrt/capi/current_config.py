"""The table of `pd_config.h`."""

from collections.abc import Callable
from typing import Any

from pdrt.capi import objects
from pdrt.capi.current_types import give_text, give_texts
from pdrt.capi.memory import give, handles, terminated, texts_at
from pdrt.capi.objects import Config, choice, precision, record, recorded
from pdrt.capi.table import Header
from pdrt.errors import UnsupportedError

header = Header("pd_config.h", ('"pd_types.h"',))
header.opaque("PD_Config", Config)

_NAMES = "size_t count, const char** names"


def _with_names(method: Callable[[Config, list[str]], Any]) -> Callable[[Config, int, int], Any]:
    return lambda config, count, names: method(config, texts_at(names, count))


def custom_device(config: Config) -> str:
    return "" if config.choices.device in ("cpu", "gpu") else config.choices.device


def _refuse_npu(config: Config, device_id: int) -> None:
    raise UnsupportedError("pdrt has no support for Ascend NPUs. Name a plugin with EnableCustomDevice.")


header.add("PD_Config* PD_ConfigCreate(void)", Config)
header.add("void PD_ConfigDestroy(PD_Config* config)", handles.close, ("config",))
header.add("void PD_ConfigSetExecStream(PD_Config* config, void* stream)", record("set_exec_stream"), ("stream",))
header.add(
    "void PD_ConfigEnableXpu(PD_Config* config, int32_t l3_size, PD_Bool locked, PD_Bool autotune, "
    "const char* autotune_file, const char* precision, PD_Bool adaptive_seqlen, PD_Bool multi_stream)",
    Config.enable_xpu,
    ("autotune_file", "precision"),
)
header.add_methods("PD_Config", "PD_Config* config", {
    "SetModel(const char* prog_file, const char* params_file)": Config.set_model,
    "SetModelDir(const char* path)": Config.set_model,
    "SetProgFile(const char* path)": Config.set_prog_file,
    "SetParamsFile(const char* path)": Config.set_params_file,
    "SetOptimCacheDir(const char* path)": Config.set_optim_cache_dir,
    "const char* GetModelDir()": Config.model_dir,
    "const char* GetProgFile()": Config.prog_file,
    "const char* GetParamsFile()": Config.params_file,
    "SetModelBuffer(const char* prog_buffer, size_t prog_size, const char* params_buffer, size_t params_size)":
        Config.set_buffers,
    "PD_Bool ModelFromMemory()": Config.model_from_memory,

    "EnableUseGpu(uint64_t pool_mb, int32_t device_id, PD_PrecisionType precision)":
        lambda config, pool_mb, device_id, mode: config.enable_use_gpu(pool_mb, device_id, precision(mode)),
    "DisableGpu()": Config.disable_gpu,
    "PD_Bool UseGpu()": Config.use_gpu,
    "int32_t GpuDeviceId()": Config.gpu_device_id,
    "int32_t MemoryPoolInitSizeMb()": Config.memory_pool_init_size_mb,
    "float FractionOfGpuMemoryForPool()": Config.fraction_of_gpu_memory_for_pool,
    "EnableCudnn()": record("enable_cudnn"),
    "PD_Bool CudnnEnabled()": recorded("enable_cudnn"),
    "EnableGpuMultiStream()": record("enable_gpu_multi_stream"),
    "PD_Bool ThreadLocalStreamEnabled()": recorded("enable_gpu_multi_stream"),
    "PD_Bool UseXpu()": Config.use_xpu,
    "int32_t XpuDeviceId()": Config.xpu_device_id,
    "EnableNpu(int32_t device_id)": _refuse_npu,
    "PD_Bool UseNpu()": lambda config: False,
    "int32_t NpuDeviceId()": lambda config: 0,
    "EnableCustomDevice(const char* device_type, int32_t device_id, PD_PrecisionType precision)":
        lambda config, name, device_id, mode: config.enable_custom_device(name, device_id, precision(mode)),
    "PD_Bool UseCustomDevice()": lambda config: bool(custom_device(config)),
    "int32_t CustomDeviceId()": Config.gpu_device_id,
    "char* CustomDeviceType()": lambda config: give(terminated(custom_device(config))),

    "SetCpuMathLibraryNumThreads(int32_t threads)": Config.set_cpu_math_library_num_threads,
    "int32_t GetCpuMathLibraryNumThreads()": Config.cpu_math_library_num_threads,
    "EnableMKLDNN()": Config.enable_mkldnn,
    "PD_Bool MkldnnEnabled()": Config.mkldnn_enabled,
    "SetMkldnnCacheCapacity(int32_t capacity)": Config.set_mkldnn_cache_capacity,
    f"SetMkldnnOp({_NAMES})": _with_names(Config.set_mkldnn_op),
    "EnableMkldnnBfloat16()": Config.enable_mkldnn_bfloat16,
    "PD_Bool MkldnnBfloat16Enabled()": choice("bfloat16"),
    f"SetBfloat16Op({_NAMES})": _with_names(Config.set_bfloat16_op),
    "EnableMkldnnInt8()": Config.enable_mkldnn_int8,
    "PD_Bool MkldnnInt8Enabled()": Config.mkldnn_int8_enabled,
    "EnableMkldnnQuantizer()": Config.enable_quantizer,
    "PD_Bool MkldnnQuantizerEnabled()": choice("quantizer"),

    "SwitchIrOptim(PD_Bool on)": Config.switch_ir_optim,
    "PD_Bool IrOptim()": Config.ir_optim,
    "SwitchIrDebug(PD_Bool on)": Config.switch_ir_debug,
    "EnableMemoryOptim(PD_Bool on)": Config.enable_memory_optim,
    "PD_Bool MemoryOptimEnabled()": choice("memory_optim"),
    "DisableFCPadding()": record("disable_fc_padding"),
    "PD_Bool UseFcPadding()": lambda config: "disable_fc_padding" not in config.choices.hints,
    "EnableNewExecutor(PD_Bool on)": Config.enable_new_executor,
    "PD_Bool NewExecutorEnabled()": lambda config: config.choices.hints.get("enable_new_executor", {}).get("x", False),
    "EnableNewIR(PD_Bool on)": Config.enable_new_ir,
    "PD_Bool NewIREnabled()": Config.new_ir_enabled,
    "UseOptimizedModel(PD_Bool on)": Config.use_optimized_model,
    "DeletePass(const char* name)": Config.delete_pass,
    "InsertPass(size_t index, const char* name)": lambda config, at, name: config.pass_builder().insert_pass(at, name),
    "AppendPass(const char* name)": lambda config, name: config.pass_builder().append_pass(name),
    "PD_OneDimArrayCstr* AllPasses()": lambda config: give_texts(config.pass_builder().all_passes()),

    "EnableProfile()": Config.enable_profile,
    "PD_Bool ProfileEnabled()": choice("profile"),
    "DisableGlogInfo()": Config.disable_glog_info,
    "PD_Bool GlogInfoDisabled()": Config.glog_info_disabled,
    "SetInvalid()": Config.invalidate,
    "PD_Bool IsValid()": lambda config: config.valid,
    "PartiallyRelease()": record("partially_release"),
    "PD_Cstr* Summary()": lambda config: give_text(config.summary()),
    "CollectShapeRangeInfo(const char* path)": Config.collect_shape_range_info,
    "PD_Bool ShapeRangeInfoCollected()": Config.shape_range_info_collected,
    "char* ShapeRangeInfoPath()": lambda config: give(terminated(config.shape_range_info_path())),

    "EnableTensorRtEngine(int64_t workspace_size, int32_t max_batch_size, int32_t min_subgraph_size, "
    "PD_PrecisionType precision, PD_Bool use_static, PD_Bool use_calib_mode)": objects.enable_tensorrt,
    "PD_Bool TensorRtEngineEnabled()": Config.tensorrt_engine_enabled,
    f"SetTrtDynamicShapeInfo({_NAMES}, size_t* rank_values, int32_t** min_shape, int32_t** max_shape, "
    "int32_t** optim_shape, PD_Bool disable_plugin_fp16)": record("set_trt_dynamic_shape_info"),
    "PD_Bool TensorRtDynamicShapeEnabled()": Config.tensorrt_dynamic_shape_enabled,
    "EnableTunedTensorRtDynamicShape(const char* path, PD_Bool allow_build_at_runtime)":
        Config.enable_tuned_tensorrt_dynamic_shape,
    "PD_Bool TunedTensorRtDynamicShape()": Config.tuned_tensorrt_dynamic_shape,
    "PD_Bool TrtAllowBuildAtRuntime()": Config.trt_allow_build_at_runtime,
    f"DisableTensorRtOPs({_NAMES})": _with_names(Config.exp_disable_tensorrt_ops),
    "EnableVarseqlen()": Config.enable_tensorrt_varseqlen,
    "EnableTensorRtOSS()": Config.enable_tensorrt_varseqlen,
    "PD_Bool TensorRtOssEnabled()": Config.tensorrt_varseqlen_enabled,
    "EnableTensorRtDla(int32_t core)": Config.enable_tensorrt_dla,
    "PD_Bool TensorRtDlaEnabled()": Config.tensorrt_dla_enabled,

    "EnableONNXRuntime()": Config.enable_onnxruntime,
    "DisableONNXRuntime()": Config.disable_onnxruntime,
    "EnableORTOptimization()": Config.enable_ort_optimization,
    "PD_Bool ONNXRuntimeEnabled()": Config.onnxruntime_enabled,
    "EnableLiteEngine(PD_PrecisionType precision, PD_Bool zero_copy, size_t pass_count, const char** pass_names, "
    "size_t op_count, const char** op_names)": record("enable_lite_engine"),
    "PD_Bool LiteEngineEnabled()": Config.lite_engine_enabled,
})  # fmt: skip
