"""The tables of the C++ `Config` and its pass builder."""

from collections.abc import Callable
from typing import Any

from pdrt import inference
from pdrt.capi import current_config
from pdrt.capi.cpp_table import methods
from pdrt.capi.objects import Config, choice, record, recorded
from pdrt.errors import ConfigError
from pdrt.inference.config_state import PassBuilder

_C = {each.result.name.removeprefix("PD_Config"): each.body for each in current_config.header.functions}
"""What each C function does, for the switches that Python lacks."""


def _set_files(config: Config, prog_file: str, params_file: str) -> None:
    """Paddle's demos set a folder and then two empty paths, and Paddle keeps the folder."""
    if prog_file or params_file:
        config.set_model(prog_file, params_file)


def _set_stream(config: Config, stream: int | None) -> None:
    config.choices.hints["set_exec_stream"] = {"stream": stream}


def stream_of(config: Config) -> int | None:
    return config.choices.hints.get("set_exec_stream", {}).get("stream")


def _as_in_python(result: str, names: str) -> dict[str, Callable[..., Any]]:
    return {f"{result} {name}()": getattr(Config, name) for name in names.split()}


def _both_spellings(bodies: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Paddle 3 renamed MKL-DNN to oneDNN, and kept the old names."""
    return bodies | {
        old.replace("MKLDNN", "ONEDNN").replace("Mkldnn", "Onednn").replace("mkldnn", "onednn"): body
        for old, body in bodies.items()
    }


CONFIG = methods("paddle::AnalysisConfig", "Config", {
    "SetModel(Text model_dir)": Config.set_model,
    "SetModel(Text prog_file, Text params_file)": _set_files,
    "SetProgFile(Text path)": Config.set_prog_file,
    "SetParamsFile(Text path)": Config.set_params_file,
    "SetOptimCacheDir(Text path)": Config.set_optim_cache_dir,
    "SetModelBuffer(Bytes prog, size_t prog_size, Bytes params, size_t params_size)": Config.set_buffers,

    "EnableUseGpu(uint64_t pool_mb, int device_id = 0, Precision precision = Precision::kFloat32)":
        Config.enable_use_gpu,
    "DisableGpu()": Config.disable_gpu,
    "EnableCUDNN()": _C["EnableCudnn"],
    "bool cudnn_enabled()": _C["CudnnEnabled"],
    "EnableGpuMultiStream()": _C["EnableGpuMultiStream"],
    "bool thread_local_stream_enabled()": _C["ThreadLocalStreamEnabled"],
    "SetExecStream(void* stream)": _set_stream,
    "void* GetExecStream()": stream_of,
    "bool external_stream_enabled()": recorded("set_exec_stream"),
    "EnableLowPrecisionIO(bool on = true)": Config.enable_low_precision_io,
    "Exp_DisableMixedPrecisionOps(NameSet op_types)": Config.exp_disable_mixed_precision_ops,
    "Exp_EnableMixedPrecisionOps(NameSet op_types)": Config.exp_enable_mixed_precision_ops,
    "Exp_EnableUseCutlass()": Config.exp_enable_use_cutlass,
    "EnableCustomDevice(Text device_type, int device_id = 0, Precision precision = Precision::kFloat32)":
        Config.enable_custom_device,
    "bool use_custom_device()": _C["UseCustomDevice"],
    "int custom_device_id()": _C["CustomDeviceId"],
    "Text custom_device_type()": current_config.custom_device,

    "EnableXpu(int l3_size = 0xfffc00, bool l3_locked = false, bool autotune = false, "
    'Text autotune_file = "", Text precision = "int16", bool adaptive_seqlen = false, bool multi_stream = false)':
        Config.enable_xpu,
    "SetXpuDeviceId(int device_id = 0)": Config.set_xpu_device_id,
    "SetXpuConfig(XpuConfig xpu)": Config.set_xpu_config,
    "EnableNpu(int device_id = 0)": _C["EnableNpu"],
    "bool use_npu()": _C["UseNpu"],
    "EnableIpu(int devices = 1, int micro_batch_size = 1, bool pipelining = false, int batches_per_step = 1)":
        Config.enable_ipu,
    "SetIpuConfig(bool fp16 = false, int replicas = 1, float memory_share = 1, bool half_partial = false, "
    "bool runtime_executor = false)": Config.set_ipu_config,
    "SetIpuCustomInfo(NameTable ops = {}, SwitchesByName patterns = {})": Config.set_ipu_custom_info,
    "LoadIpuConfig(Text path)": Config.load_ipu_config,
    "EnableOpenCL()": Config.enable_opencl,

    "SetCpuMathLibraryNumThreads(int threads)": Config.set_cpu_math_library_num_threads,
    **_both_spellings({
        "EnableMKLDNN()": Config.enable_mkldnn,
        "DisableMKLDNN()": Config.disable_mkldnn,
        "bool mkldnn_enabled()": Config.mkldnn_enabled,
        "SetMkldnnCacheCapacity(int capacity)": Config.set_mkldnn_cache_capacity,
        "SetMKLDNNOp(NameSet op_types)": Config.set_mkldnn_op,
        "DisableMkldnnFcPasses()": Config.disable_mkldnn_fc_passes,
        "EnableMkldnnBfloat16()": Config.enable_mkldnn_bfloat16,
        "bool mkldnn_bfloat16_enabled()": choice("bfloat16"),
        "EnableMkldnnInt8(NameSet op_types = {})": Config.enable_mkldnn_int8,
        "bool mkldnn_int8_enabled()": Config.mkldnn_int8_enabled,
    }),
    "SetBfloat16Op(NameSet op_types)": Config.set_bfloat16_op,
    "EnableMkldnnQuantizer()": Config.enable_quantizer,

    "SwitchIrOptim(int on = true)": Config.switch_ir_optim,
    "SwitchIrDebug(int on = true, Names passes = {})": Config.switch_ir_debug,
    "SwitchUseFeedFetchOps(int on = true)": Config.switch_use_feed_fetch_ops,
    "SwitchSpecifyInputNames(bool on = true)": Config.switch_specify_input_names,
    "SetOptimizationLevel(int level)": Config.set_optimization_level,
    "EnableMemoryOptim(bool on = true)": Config.enable_memory_optim,
    "bool enable_memory_optim()": choice("memory_optim"),
    "DisableFCPadding()": _C["DisableFCPadding"],
    "bool use_fc_padding()": _C["UseFcPadding"],
    "EnableNewExecutor(bool on = true)": Config.enable_new_executor,
    "bool new_executor_enabled()": _C["NewExecutorEnabled"],
    "EnableNewIR(bool on = true)": Config.enable_new_ir,
    "EnableCINN()": Config.enable_cinn,
    "bool cinn_enabled()": recorded("enable_cinn"),
    "UseOptimizedModel(bool on = true)": Config.use_optimized_model,
    "EnableSaveOptimModel(bool on)": Config.enable_save_optim_model,
    "EnableCustomPasses(Names passes, bool custom_pass_only = false)": Config.enable_custom_passes,
    "DeletePass(Text name)": Config.delete_pass,

    "EnableProfile()": Config.enable_profile,
    "bool profile_enabled()": choice("profile"),
    "DisableGlogInfo()": Config.disable_glog_info,
    "SetInValid() const": Config.invalidate,
    "bool is_valid()": _C["IsValid"],
    "PartiallyRelease()": _C["PartiallyRelease"],
    "Text Summary()": Config.summary,
    "CollectShapeRangeInfo(Text path)": Config.collect_shape_range_info,

    "EnableTensorRtEngine(int64_t workspace_size = 1 << 30, int max_batch_size = 1, int min_subgraph_size = 3, "
    "Precision precision = Precision::kFloat32, bool use_static = false, bool use_calib_mode = true, "
    "bool use_cuda_graph = false)": Config.enable_tensorrt_engine,
    "SetTRTDynamicShapeInfo(ShapesByName min_shapes, ShapesByName max_shapes, ShapesByName optim_shapes, "
    "bool disable_plugin_fp16 = false)": record("set_trt_dynamic_shape_info"),
    'EnableTunedTensorRtDynamicShape(Text path = "", bool allow_build_at_runtime = true)':
        Config.enable_tuned_tensorrt_dynamic_shape,
    "EnableTensorRTMemoryOptim(bool sharing = true, int identifier = 0)": Config.enable_tensorrt_memory_optim,
    "EnableTensorRtDLA(int core = 0)": Config.enable_tensorrt_dla,
    "EnableTensorRtInspector(bool serialize = false)": Config.enable_tensorrt_inspector,
    "EnableTensorRtExplicitQuantization()": Config.enable_tensorrt_explicit_quantization,
    "EnableVarseqlen()": Config.enable_tensorrt_varseqlen,
    "EnableTensorRtOSS()": Config.enable_tensorrt_varseqlen,
    "SetTensorRtOptimizationLevel(int level)": Config.set_tensorrt_optimization_level,
    "MarkTrtEngineOutputs(Names tensors = {})": Config.mark_trt_engine_outputs,
    "Exp_DisableTensorRtOPs(Names op_types)": Config.exp_disable_tensorrt_ops,
    "Exp_DisableTensorRtSubgraph(Names tensors)": Config.exp_disable_tensorrt_subgraph,
    "Exp_DisableTensorRTDynamicShapeOPs(bool on)": Config.exp_disable_tensorrt_dynamic_shape_ops,
    "Exp_SpecifyTensorRTSubgraphPrecision(Names fp16, Names int8, Names bf16)":
        Config.exp_specify_tensorrt_subgraph_precision,

    "EnableONNXRuntime()": Config.enable_onnxruntime,
    "DisableONNXRuntime()": Config.disable_onnxruntime,
    "bool use_onnxruntime()": Config.onnxruntime_enabled,
    "EnableORTOptimization()": Config.enable_ort_optimization,
    "bool ort_optimization_enabled()": recorded("enable_ort_optimization"),
    "EnableOpenVINOEngine(Precision precision)": Config.enable_openvino_engine,
    "EnableLiteEngine(Precision precision = Precision::kFloat32, bool zero_copy = false, Names passes = {}, "
    "Names op_types = {})": Config.enable_lite_engine,

    **_as_in_python("Text&", "model_dir prog_file params_file shape_range_info_path"),
    **_as_in_python("float", "fraction_of_gpu_memory_for_pool"),
    **_as_in_python("Precision", "tensorrt_precision_mode"),
    **_as_in_python("int", """
        gpu_device_id xpu_device_id memory_pool_init_size_mb cpu_math_library_num_threads tensorrt_optimization_level
    """),
    **_as_in_python("bool", """
        model_from_memory use_gpu use_xpu use_opencl ir_optim use_feed_fetch_ops_enabled specify_input_name
        new_ir_enabled glog_info_disabled shape_range_info_collected openvino_engine_enabled lite_engine_enabled
        tensorrt_engine_enabled tensorrt_dynamic_shape_enabled tuned_tensorrt_dynamic_shape trt_allow_build_at_runtime
        tensorrt_dla_enabled tensorrt_inspector_enabled tensorrt_explicit_quantization_enabled
        tensorrt_varseqlen_enabled
    """),
})  # fmt: skip

CONFIG_PRIVATE = methods("paddle::AnalysisConfig", "Config", {
    "Config copy()": Config,
    "nnadapter()": Config.nnadapter,
    "set_transformer_posid(Text name)": inference.InternalUtils.set_transformer_posid,
    "set_transformer_maskid(Text name)": inference.InternalUtils.set_transformer_maskid,
    "disable_tensorrt_half_ops(NameSet op_types)": inference.InternalUtils.disable_tensorrt_half_ops,
})  # fmt: skip


def _delete_pass_at(builder: PassBuilder, index: int) -> None:
    passes = builder.all_passes()
    if index >= len(passes):
        raise ConfigError(f"There are {len(passes)} passes, so there is none at {index}.")
    builder.set_passes(passes[:index] + passes[index + 1 :])


def _pass_index(builder: PassBuilder, name: str) -> int:
    passes = builder.all_passes()
    return passes.index(name) if name in passes else -1


def _on_builder(body: Callable[..., Any]) -> Callable[..., Any]:
    return lambda config, *arguments: body(config.pass_builder(), *arguments)


_BUILDER_BODIES: dict[str, Callable[..., Any]] = {
    "Names& AllPasses()": PassBuilder.all_passes,
    "Names AnalysisPasses()": PassBuilder.analysis_passes,
    "SetPasses(Names names)": PassBuilder.set_passes,
    "ClearPasses()": lambda builder: builder.set_passes([]),
    "AppendPass(Text name)": PassBuilder.append_pass,
    "AppendAnalysisPass(Text name)": PassBuilder.append_analysis_pass,
    "InsertPass(size_t index, Text name)": PassBuilder.insert_pass,
    "DeletePass(Text name)": PassBuilder.delete_pass,
    "DeletePass(size_t index)": _delete_pass_at,
    "size_t GetPassIndex(Text name)": _pass_index,
    "TurnOnDebug()": PassBuilder.turn_on_debug,
    "Text DebugString()": PassBuilder.debug_string,
}
PASS_BUILDER = methods(
    "paddle::PaddlePassBuilder", "Config", {signature: _on_builder(body) for signature, body in _BUILDER_BODIES.items()}
)
