"""What a Config has recorded, and the Engine that this stands for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdrt.environment import default_precision
from pdrt.errors import ConfigError
from pdrt.files.locate import ModelPath
from pdrt.inference.arguments import integer, names
from pdrt.inference.enums import Precision
from pdrt.inference.fluid_tensor import PaddleTensor
from pdrt.model import LoDTensor
from pdrt.paddle_ops import with_families
from pdrt.plugins import Options
from pdrt.plugins.pass_names import DEFAULT_PASSES, LOWER_PASS, PLACE_PASS
from pdrt.runtime import Engine, Settings
from pdrt.runtime.profiling import Profile

if TYPE_CHECKING:
    from pdrt.formats import Program

_DEVICE_PRECISIONS = {
    Precision.Half: "float16",
    Precision.Bfloat16: "bfloat16",
    Precision.Int8: "float16",  # the lowest that the GPU kernels have
}


class PassBuilder:
    """The optional passes that a predictor will run, by pdrt's names. The backend adds its own to them."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices

    def all_passes(self) -> list[str]:
        listed = DEFAULT_PASSES if self._choices.passes is None else self._choices.passes
        return [name for name in listed if name not in self._choices.deleted_passes]

    def analysis_passes(self) -> list[str]:
        """The passes that every predictor runs."""
        return [LOWER_PASS, PLACE_PASS]

    def set_passes(self, passes: Iterable[str], /) -> None:
        """An unknown name is an error when the predictor is made."""
        self._choices.passes = names(passes, "The passes")
        self._choices.deleted_passes -= set(self._choices.passes)

    def insert_pass(self, index: int, name: str, /) -> None:
        passes = self.all_passes()
        passes.insert(integer(index, "The position of a pass"), name)
        self.set_passes(passes)

    def append_pass(self, name: str, /) -> None:
        self.set_passes([*self.all_passes(), name])

    append_analysis_pass = append_pass

    def delete_pass(self, name: str, /) -> None:
        """An unknown name is ignored: clients delete Paddle's passes to avoid its faults."""
        self._choices.deleted_passes.update(names([name], "The passes"))

    def turn_on_debug(self) -> None:
        self._choices.ir_debug = True

    def debug_string(self) -> str:
        return "Passes to apply:\n" + "".join(f"  - {name}\n" for name in self.all_passes())


@dataclass
class QuantizerConfig:
    warmup_data: list[PaddleTensor] = field(default_factory=list)
    """One batch of samples: a tensor for each input."""
    batch_size: int = 1
    op_types: frozenset[str] = frozenset()

    def set_quant_data(self, data: Iterable[PaddleTensor], /) -> None:
        self.warmup_data = [tensor.copy() for tensor in PaddleTensor.checked_list(data)]

    def set_quant_batch_size(self, batch_size: int, /) -> None:
        self.batch_size = integer(batch_size, "The batch size")

    def set_enabled_op_types(self, op_types: Iterable[str], /) -> None:
        self.op_types = frozenset(names(op_types, "The op types"))


@dataclass
class Choices:
    model_dir: str = ""
    prog_file: str = ""
    params_file: str = ""
    buffers: tuple[bytes, bytes] | None = None
    optim_cache_dir: str = ""

    device: str = "cpu"
    device_id: int = 0
    device_precision: Precision = Precision.Float32
    tensorrt_precision: Precision = Precision.Float32
    float32_ops: frozenset[str] = frozenset()
    memory_pool_mb: int = 100
    threads: int | None = None
    compiled: bool = True

    mkldnn: bool = True
    cache_capacity: int | None = None
    bfloat16: bool = False
    bfloat16_ops: frozenset[str] = frozenset()
    int8: bool = False
    int8_ops: frozenset[str] = frozenset()
    quantizer: QuantizerConfig | None = None

    ir_optim: bool = True
    optimization_level: int = 2
    passes: list[str] | None = None
    deleted_passes: set[str] = field(default_factory=set)
    memory_optim: bool = False
    use_feed_fetch_ops: bool = False
    specify_input_names: bool = False

    ir_debug: bool = False
    profile: bool = False
    glog_info: bool = True
    shape_range_path: str = ""
    collects_shape_ranges: bool = False
    hints: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments of each call that changes nothing here, by the method's name."""

    def open_engine(self) -> Engine:
        if self.buffers is None and self.quantizer is None and not self.float32_ops:
            return Engine(self._model_path(), self.settings(None))
        program = self.load_program()
        if self.quantizer is not None:
            program = self._quantized(program, self.quantizer)
        return Engine(program, self.settings(program))

    def load_program(self) -> Program:
        from pdrt.formats import load_program, load_program_from_memory

        return load_program(*self._model_path()) if self.buffers is None else load_program_from_memory(*self.buffers)

    def _model_path(self) -> ModelPath:
        if self.prog_file and self.params_file and os.path.isdir(self.prog_file):  # Paddle 3's Config(folder, prefix)
            return ModelPath(Path(self.prog_file, self.params_file))
        if self.prog_file or self.model_dir:
            return ModelPath(self.prog_file or self.model_dir, self.params_file or None)
        raise ConfigError("The Config names no model. Use Config(prog_file, params_file), or call set_model.")

    def settings(self, program: Program | None) -> Settings:
        """Only the quantiser and `float32_ops` need the program."""
        optimizes = self.ir_optim and self.optimization_level > 0
        int8_where_stated = optimizes and default_precision("") != "float32"
        settings = Settings(
            Options(
                self.device,
                self.device_id,
                None,
                self._threads(),
                *self._precision(program),
                self.compiled,
                int8_where_stated,
            ),
            optimizes=optimizes,
            passes=None if self.passes is None else tuple(self.passes),
            skipped_passes=frozenset(self.deleted_passes),
            debug_dir=Path(self.optim_cache_dir).absolute() if self.ir_debug else None,
            profile=Profile() if self.profile else None,
        )
        # To Paddle, 0 means no bound; every cache of ours has one.
        bounded = self.cache_capacity is not None and self.cache_capacity > 0
        return replace(settings, plans_kept=self.cache_capacity or 0) if bounded else settings

    def _threads(self) -> int | None:
        return None if self.threads is None else max(self.threads, 1)

    def _precision(self, program: Program | None) -> tuple[str, frozenset[str]]:
        """The precision, and the op types that it is for."""
        if self.device != "cpu":
            precision = _DEVICE_PRECISIONS.get(self.tensorrt_precision or self.device_precision) or default_precision()
            nodes = program.graph.walk() if program else ()
            ops = frozenset(node.paddle_op for node in nodes) - {"feed", "fetch"}
            if not ops & self.float32_ops:
                return precision, frozenset()
            return precision if ops - self.float32_ops else "float32", ops - self.float32_ops
        if self.int8 or (self.quantizer is not None and program and program.is_quantized):
            return "int8", with_families(self.int8_ops)
        return ("bfloat16", with_families(self.bfloat16_ops)) if self.bfloat16 else (default_precision(), frozenset())

    def _quantized(self, program: Program, quantizer: QuantizerConfig) -> Program:
        if not quantizer.warmup_data:
            raise ConfigError(
                "The quantiser is on, but has no samples to calibrate on. Give it a PaddleTensor for each input with "
                "quantizer_config().set_quant_data(...), or run `pdrt quantize` first and use enable_mkldnn_int8()."
            )
        if self.device != "cpu" or program.is_quantized:
            return program
        from pdrt.quantizer import quantize, split_batch

        tensors = quantizer.warmup_data
        feed = {
            tensor.name or name: LoDTensor(tensor.as_ndarray(), tensor.lod) if tensor.lod else tensor.as_ndarray()
            for tensor, name in zip(tensors, program.input_names)
        }
        if len(tensors) != len(program.input_names) or feed.keys() != set(program.input_names):
            given = [tensor.name for tensor in tensors]
            raise ConfigError(f"The warm-up data has the tensors {given}, but the model takes {program.input_names}.")
        samples = split_batch(program, feed, quantizer.batch_size)
        return quantize(program, samples, op_types=quantizer.op_types, threads=self._threads()).program
