"""`Config`: the switches that do a job. `ignored_options` has the others."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pdrt.errors import ArgumentTypeError, ConfigError, StateError
from pdrt.files.locate import StrPath
from pdrt.inference import enums
from pdrt.inference.arguments import integer, names, path_text, precision_of
from pdrt.inference.config_state import Choices, PassBuilder, QuantizerConfig
from pdrt.inference.ignored_options import Hints
from pdrt.inference.summary import summary_table

if TYPE_CHECKING:
    from pdrt.inference.fluid import NativeConfig


class Config(Hints):
    """`Config()`, `Config(other)`, `Config(model_dir)`, `Config(prog_file, params_file)` or `Config(folder, prefix)`.

    Nothing is read or opened until a predictor is made. Later changes do not reach that predictor.
    """

    Precision = enums.Precision
    Float32, Int8, Half, Bfloat16 = enums.Precision

    def __init__(self, model: Config | StrPath | None = None, params_file: StrPath | None = None, /) -> None:
        self.choices = copy.deepcopy(model.choices) if isinstance(model, Config) else Choices()
        if model is not None and not isinstance(model, Config):
            self.set_model(model, params_file)

    # The model

    def set_model(self, model: StrPath, params_file: StrPath | None = None, /) -> None:
        choices = self.choices
        paths = (path_text(model), "", "") if params_file is None else ("", path_text(model), path_text(params_file))
        choices.model_dir, choices.prog_file, choices.params_file = paths
        choices.buffers = None

    def set_prog_file(self, path: StrPath, /) -> None:
        self.choices.prog_file, self.choices.buffers = path_text(path), None

    def set_params_file(self, path: StrPath, /) -> None:
        self.choices.params_file = path_text(path)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int, /) -> None:
        self.choices.buffers = _buffer(program, program_size, "program"), _buffer(params, params_size, "parameter")

    def set_optim_cache_dir(self, path: StrPath, /) -> None:
        """Where `switch_ir_debug` writes. Compiled kernels are kept under `PDRT_CACHE_DIR`."""
        self.choices.optim_cache_dir = path_text(path)

    def model_dir(self) -> str:
        return self.choices.model_dir

    def prog_file(self) -> str:
        return self.choices.prog_file

    def params_file(self) -> str:
        return self.choices.params_file

    def model_from_memory(self) -> bool:
        return self.choices.buffers is not None

    # The device

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: enums.Precision = Float32
    ) -> None:
        """Making the predictor fails if the GPU is unusable; it never falls back to the CPU."""
        self.choices.memory_pool_mb = integer(memory_pool_init_size_mb, "memory_pool_init_size_mb")
        self.enable_custom_device("gpu", device_id, precision_mode)

    def enable_gpu(self) -> None:
        """`enable_use_gpu` with its usual arguments."""
        self.enable_use_gpu(Choices.memory_pool_mb)

    def disable_gpu(self) -> None:
        if self.use_gpu():
            self.choices.device, self.choices.device_id = "cpu", 0

    def enable_custom_device(self, device_type: str, device_id: int = 0, precision: enums.Precision = Float32) -> None:
        """Run on a backend plugin, named by itself or by the kind of device that it serves."""
        if not isinstance(device_type, str):
            raise ArgumentTypeError(f"device_type must be the name of a backend, not {device_type!r}.")
        choices = self.choices
        choices.device_id, choices.device_precision = integer(device_id, "device_id"), precision_of(precision)
        choices.device = device_type

    def exp_disable_mixed_precision_ops(self, op_types: Iterable[str], /) -> None:
        self.choices.float32_ops = frozenset(names(op_types, "The op types"))

    def use_gpu(self) -> bool:
        return self.choices.device == "gpu"

    def gpu_device_id(self) -> int:
        return self.choices.device_id

    def memory_pool_init_size_mb(self) -> int:
        return self.choices.memory_pool_mb

    def fraction_of_gpu_memory_for_pool(self) -> float:
        """Nothing is set aside in advance."""
        return 0.0

    def disable_compiled_kernels(self) -> None:
        """Run every op with its plain array kernel, on either device."""
        self.choices.compiled = False

    # The CPU

    def set_cpu_math_library_num_threads(self, threads: int, /) -> None:
        """At least one thread is used, and at most as many as there are usable cores."""
        self.choices.threads = integer(threads, "The number of threads")

    def cpu_math_library_num_threads(self) -> int:
        """As in Paddle, 1 until it is set, although a predictor then uses every usable core."""
        return 1 if self.choices.threads is None else self.choices.threads

    def enable_mkldnn(self) -> None:
        self.choices.mkldnn = True

    def disable_mkldnn(self) -> None:
        """Only recorded: clients call it to avoid Paddle's faults, not to be slow. See `disable_compiled_kernels`."""
        self.choices.mkldnn = False

    def mkldnn_enabled(self) -> bool:
        return self.choices.mkldnn

    def set_mkldnn_cache_capacity(self, capacity: int = 0) -> None:
        """The number of input shapes whose plans are kept."""
        self.choices.cache_capacity = integer(capacity, "capacity")

    def enable_mkldnn_bfloat16(self) -> None:
        self.choices.bfloat16 = True

    def set_bfloat16_op(self, op_types: Iterable[str], /) -> None:
        self.choices.bfloat16_ops = frozenset(names(op_types, "The op types"))

    def enable_mkldnn_int8(self, mkldnn_int8_enabled_op_types: Iterable[str] = frozenset()) -> None:
        self.choices.int8_ops = frozenset(names(mkldnn_int8_enabled_op_types, "The op types"))
        self.choices.int8 = True

    def enable_onednn_int8(self, onednn_int8_enabled_op_types: Iterable[str] = frozenset()) -> None:
        self.enable_mkldnn_int8(onednn_int8_enabled_op_types)

    def mkldnn_int8_enabled(self) -> bool:
        return self.choices.int8

    enable_onednn, disable_onednn, onednn_enabled = enable_mkldnn, disable_mkldnn, mkldnn_enabled
    set_onednn_cache_capacity = set_mkldnn_cache_capacity
    enable_onednn_bfloat16, onednn_int8_enabled = enable_mkldnn_bfloat16, mkldnn_int8_enabled

    def enable_quantizer(self) -> None:
        self.choices.quantizer = self.choices.quantizer or QuantizerConfig()

    def quantizer_config(self) -> QuantizerConfig:
        if self.choices.quantizer is None:
            raise StateError("The quantiser is off. Call enable_quantizer() before quantizer_config().")
        return self.choices.quantizer

    # The graph

    def switch_ir_optim(self, x: bool = True) -> None:
        self.choices.ir_optim = bool(x)

    def ir_optim(self) -> bool:
        return self.choices.ir_optim

    def set_optimization_level(self, opt_level: int = 2) -> None:
        """Level 0 runs no optional pass, and every other level all of them."""
        self.choices.optimization_level = integer(opt_level, "opt_level")

    def pass_builder(self) -> PassBuilder:
        return PassBuilder(self.choices)

    def delete_pass(self, name: str, /) -> None:
        self.pass_builder().delete_pass(name)

    def enable_custom_passes(self, passes: Iterable[str] = (), custom_pass_only: bool = False) -> None:
        """Run `passes` before the usual ones, or instead of them."""
        builder, first = self.pass_builder(), names(passes, "passes")
        if first or custom_pass_only:
            builder.set_passes(first if custom_pass_only else first + builder.all_passes())

    def enable_memory_optim(self, x: bool = True) -> None:
        """Only recorded: tensors always share memory where their lives do not overlap."""
        self.choices.memory_optim = bool(x)

    # Feeding

    def switch_use_feed_fetch_ops(self, x: bool = True) -> None:
        """Only recorded: handles and `run(list)` both work either way."""
        self.choices.use_feed_fetch_ops = bool(x)

    def use_feed_fetch_ops_enabled(self) -> bool:
        """Always false, as in Paddle 2.6 and later."""
        return False

    def switch_specify_input_names(self, x: bool = True) -> None:
        """Match each `PaddleTensor` to an input by its name, and not by its position."""
        self.choices.specify_input_names = bool(x)

    def specify_input_name(self) -> bool:
        return self.choices.specify_input_names

    # Diagnostics

    def switch_ir_debug(self, x: bool = True, passes: Iterable[str] = ()) -> None:
        """Draw the graph after every pass, into the current folder or that of `set_optim_cache_dir`."""
        self.choices.hints["switch_ir_debug"] = {"passes": names(passes, "passes")}
        self.choices.ir_debug = bool(x)

    def enable_profile(self) -> None:
        self.choices.profile = True

    def disable_glog_info(self) -> None:
        """Only recorded: pdrt logs nothing."""
        self.choices.glog_info = False

    def glog_info_disabled(self) -> bool:
        return not self.choices.glog_info

    def collect_shape_range_info(self, path: StrPath, /) -> None:
        """After each run, write the least, greatest and commonest shape that each tensor has had."""
        if not path_text(path):
            raise ConfigError("collect_shape_range_info needs the path of a file to write.")
        self.choices.shape_range_path, self.choices.collects_shape_ranges = path_text(path), True

    def shape_range_info_collected(self) -> bool:
        return self.choices.collects_shape_ranges

    def shape_range_info_path(self) -> str:
        return self.choices.shape_range_path

    def summary(self) -> str:
        return summary_table(self.choices)

    def to_native_config(self) -> NativeConfig:
        from pdrt.inference.fluid import NativeConfig

        return NativeConfig.of(self)


def _buffer(data: bytes | str, size: int, what: str) -> bytes:
    data = data.encode() if isinstance(data, str) else data
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ArgumentTypeError(f"The {what} buffer must be bytes, not {type(data).__name__}.")
    if not 0 <= integer(size, f"The size of the {what} buffer") <= len(data):
        raise ConfigError(f"The {what} buffer has {len(data)} bytes, but its size was given as {size}.")
    return bytes(data[:size])
