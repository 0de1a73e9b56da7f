"""The calls that steer an engine which pdrt replaces, and those for hardware and converters that it lacks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, ParamSpec

from pdrt.errors import ArgumentTypeError, UnsupportedError
from pdrt.inference.arguments import path_text, precision_of
from pdrt.inference.config_state import Choices
from pdrt.inference.enums import Precision

Arguments = ParamSpec("Arguments")
Shapes = Mapping[str, Sequence[int]]
_NO_SHAPES: Shapes = {}


def _recorded(method: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Keep the call's arguments in `Choices.hints`, for the getters to echo."""

    @functools.wraps(method)
    def record(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            call = inspect.signature(method).bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"{method.__name__}: {error}.") from None
        method(*args, **kwargs)
        call.apply_defaults()
        call.arguments.pop("self").choices.hints[method.__name__] = dict(call.arguments)

    return record


def _was_called(method: str) -> Callable[[Hints], bool]:
    return lambda self: method in self.choices.hints


def _argument_of(method: str, argument: str, default: Any) -> Callable[[Hints], Any]:
    return lambda self: self.choices.hints.get(method, {}).get(argument, default)


def _refused(feature: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"pdrt has no support for {feature}. Use disable_gpu() for the CPU, enable_use_gpu() for an NVIDIA GPU, "
            "or enable_custom_device(name) for a backend plugin; `pdrt backends` lists those."
        )

    return refuse


class Hints:
    """The part of `Config` that is only recorded, or refused."""

    choices: Choices

    @_recorded
    def set_mkldnn_op(self, op_types: Iterable[str], /) -> None: ...
    @_recorded
    def disable_mkldnn_fc_passes(self) -> None: ...

    set_onednn_op, disable_onednn_fc_passes = set_mkldnn_op, disable_mkldnn_fc_passes

    @_recorded
    def enable_new_executor(self, x: bool = True) -> None: ...
    @_recorded
    def enable_new_ir(self, x: bool = True) -> None: ...
    @_recorded
    def enable_cinn(self) -> None: ...
    @_recorded
    def enable_save_optim_model(self, save_optimized_model: bool = False) -> None: ...
    @_recorded
    def use_optimized_model(self, x: bool = True) -> None: ...

    new_ir_enabled = _argument_of("enable_new_ir", "x", False)

    @_recorded
    def enable_low_precision_io(self, x: bool = True) -> None: ...
    @_recorded
    def exp_enable_mixed_precision_ops(self, op_types: Iterable[str], /) -> None: ...
    @_recorded
    def exp_enable_use_cutlass(self) -> None: ...
    @_recorded
    def exp_sparse_conv_using_buffer(self, kernels: Sequence[Any], strides: Sequence[Any]) -> None: ...

    @_recorded
    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 30,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: Precision = Precision.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
        use_cuda_graph: bool = False,
    ) -> None:
        """pdrt's own GPU kernels do TensorRT's job, and obey `precision_mode`."""
        self.choices.tensorrt_precision = precision_of(precision_mode)

    def tensorrt_precision_mode(self) -> Precision:
        return self.choices.tensorrt_precision

    @_recorded
    def set_trt_dynamic_shape_info(
        self,
        min_input_shape: Shapes = _NO_SHAPES,
        max_input_shape: Shapes = _NO_SHAPES,
        optim_input_shape: Shapes = _NO_SHAPES,
        disable_trt_plugin_fp16: bool = False,
    ) -> None: ...

    @_recorded
    def enable_tuned_tensorrt_dynamic_shape(
        self, shape_range_info_path: str = "", allow_build_at_runtime: bool = True
    ) -> None:
        if not self.choices.collects_shape_ranges:
            self.choices.shape_range_path = path_text(shape_range_info_path)

    @_recorded
    def enable_tensorrt_dla(self, dla_core: int = 0) -> None: ...
    @_recorded
    def enable_tensorrt_explicit_quantization(self) -> None: ...
    @_recorded
    def enable_tensorrt_inspector(self, inspector_serialize: bool = False) -> None: ...
    @_recorded
    def enable_tensorrt_memory_optim(self, engine_memory_sharing: bool = True, sharing_identifier: int = 0) -> None: ...
    @_recorded
    def enable_tensorrt_varseqlen(self) -> None: ...
    @_recorded
    def mark_trt_engine_outputs(self, output_tensor_names: Sequence[str] = ()) -> None: ...
    @_recorded
    def set_tensorrt_optimization_level(self, level: int, /) -> None: ...
    @_recorded
    def exp_disable_tensorrt_ops(self, op_types: Sequence[str], /) -> None: ...
    @_recorded
    def exp_disable_tensorrt_subgraph(self, tensor_names: Sequence[str], /) -> None: ...
    @_recorded
    def exp_disable_tensorrt_dynamic_shape_ops(self, x: bool, /) -> None: ...
    @_recorded
    def exp_specify_tensorrt_subgraph_precision(
        self, float16: Sequence[str], int8: Sequence[str], bfloat16: Sequence[str], /
    ) -> None: ...

    tensorrt_engine_enabled = _was_called("enable_tensorrt_engine")
    tensorrt_dynamic_shape_enabled = _was_called("set_trt_dynamic_shape_info")
    tuned_tensorrt_dynamic_shape = _was_called("enable_tuned_tensorrt_dynamic_shape")
    trt_allow_build_at_runtime = _argument_of("enable_tuned_tensorrt_dynamic_shape", "allow_build_at_runtime", False)
    tensorrt_dla_enabled = _was_called("enable_tensorrt_dla")
    tensorrt_explicit_quantization_enabled = _was_called("enable_tensorrt_explicit_quantization")
    tensorrt_inspector_enabled = _was_called("enable_tensorrt_inspector")
    tensorrt_varseqlen_enabled = _was_called("enable_tensorrt_varseqlen")
    tensorrt_optimization_level = _argument_of("set_tensorrt_optimization_level", "level", 3)

    @_recorded
    def enable_onnxruntime(self) -> None: ...
    @_recorded
    def enable_ort_optimization(self) -> None: ...
    @_recorded
    def enable_openvino_engine(self, inference_precision: Precision = Precision.Float32) -> None: ...
    @_recorded
    def enable_lite_engine(
        self,
        precision_mode: Precision = Precision.Float32,
        zero_copy: bool = False,
        passes_filter: Sequence[str] = (),
        ops_filter: Sequence[str] = (),
    ) -> None: ...

    def disable_onnxruntime(self) -> None:
        self.choices.hints.pop("enable_onnxruntime", None)

    onnxruntime_enabled = _was_called("enable_onnxruntime")
    openvino_engine_enabled = _was_called("enable_openvino_engine")
    lite_engine_enabled = _was_called("enable_lite_engine")

    enable_xpu = set_xpu_device_id = set_xpu_config = xpu_config = _refused("Kunlun XPUs")
    enable_ipu = set_ipu_config = set_ipu_custom_info = load_ipu_config = _refused("Graphcore IPUs")
    enable_opencl = _refused("OpenCL")
    enable_dlnne = _refused("DLNNE")
    nnadapter = _refused("NNAdapter")
    set_dist_config = dist_config = _refused("a model split over several devices")

    def use_xpu(self) -> bool:
        return False

    use_opencl = use_xpu

    def xpu_device_id(self) -> int:
        return 0


class XpuConfig:
    __init__ = _refused("Kunlun XPUs")


class InternalUtils:
    """Hints for TensorRT."""

    @staticmethod
    def set_transformer_posid(config: Hints, name: str, /) -> None:
        config.choices.hints["set_transformer_posid"] = {"name": name}

    @staticmethod
    def set_transformer_maskid(config: Hints, name: str, /) -> None:
        config.choices.hints["set_transformer_maskid"] = {"name": name}

    @staticmethod
    def disable_tensorrt_half_ops(config: Hints, op_types: Iterable[str], /) -> None:
        config.choices.float32_ops |= frozenset(op_types)


def convert_to_mixed_precision(
    model_file: str,
    params_file: str,
    mixed_model_file: str,
    mixed_params_file: str,
    mixed_precision: Precision,
    backend: Any,
    keep_io_types: bool = True,
    black_list: Iterable[str] = frozenset(),
    **kwargs: Any,
) -> NoReturn:
    raise UnsupportedError(
        f"pdrt lowers the precision while it loads a model, so {model_file} needs no converting. Use it as it is, "
        "with enable_use_gpu(100, 0, PrecisionType.Half) on a GPU or enable_mkldnn_bfloat16() on the CPU."
    )
