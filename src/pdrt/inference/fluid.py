"""The predictor interface of Paddle 1.8, which lived in `paddle.fluid.core`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pdrt.errors import InputError
from pdrt.files.locate import StrPath
from pdrt.inference.config import Config
from pdrt.inference.fluid_tensor import PaddleTensor
from pdrt.inference.predictor import Predictor


class AnalysisConfig(Config):
    """`Config`, with the defaults and getters of Paddle 1.8."""

    def __init__(self, model: Config | StrPath | None = None, params_file: StrPath | None = None, /) -> None:
        super().__init__(model, params_file)
        if not isinstance(model, Config):
            self.disable_mkldnn()
            self.switch_use_feed_fetch_ops(True)

    def use_feed_fetch_ops_enabled(self) -> bool:
        return self.choices.use_feed_fetch_ops


@dataclass
class NativeConfig:
    model_dir: StrPath = ""
    prog_file: StrPath = ""
    param_file: StrPath = ""
    use_gpu: bool = False
    use_xpu: bool = False
    device: int = 0
    fraction_of_gpu_memory: float = -1.0
    specify_input_name: bool = False
    _threads: int | None = None

    def set_cpu_math_library_num_threads(self, threads: int, /) -> None:
        self._threads = threads

    def cpu_math_library_num_threads(self) -> int:
        return 1 if self._threads is None else self._threads

    @classmethod
    def of(cls, config: Config) -> NativeConfig:
        return cls(
            config.model_dir(),
            config.prog_file(),
            config.params_file(),
            use_gpu=config.use_gpu(),
            device=config.gpu_device_id(),
            fraction_of_gpu_memory=config.fraction_of_gpu_memory_for_pool(),
            specify_input_name=config.specify_input_name(),
            _threads=config.choices.threads,
        )

    def to_analysis_config(self) -> AnalysisConfig:
        config = AnalysisConfig(self.model_dir)
        config.set_prog_file(self.prog_file)
        config.set_params_file(self.param_file)
        if self._threads is not None:
            config.set_cpu_math_library_num_threads(self._threads)
        config.switch_specify_input_names(self.specify_input_name)
        if self.use_xpu:
            config.enable_xpu()
        if self.use_gpu:
            config.enable_use_gpu(config.memory_pool_init_size_mb(), self.device)
        return config


class AnalysisPredictor(Predictor):
    get_input_tensor, get_output_tensor = Predictor.get_input_handle, Predictor.get_output_handle

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._feeds_by_name = config.specify_input_name()

    def zero_copy_run(self, switch_stream: bool = False) -> bool:
        self._slots.run(self.run_arrays)
        return True

    def get_input_tensor_shape(self) -> dict[str, list[Any]]:
        """The shapes that the model declares."""
        return {port.name: list(port.shape) for port in self.engine.signature.inputs}

    def get_serialized_program(self) -> bytes:
        from pdrt.formats import to_program_desc

        return to_program_desc(self.engine.program()).SerializeToString()

    def SaveOptimModel(self, dir: StrPath) -> None:
        """Write the model as `model` and `params`. It is optimised again whenever it is loaded."""
        from pdrt.formats import save_program

        program_file = save_program(self.engine.program(), dir)
        if (params_file := program_file.with_suffix(".pdiparams")).exists():
            params_file.replace(params_file.with_name("params"))
        program_file.replace(program_file.with_name("model"))

    def _run_list(self, inputs: Sequence[Any]) -> list[Any]:
        tensors = PaddleTensor.checked_list(inputs)
        self._check_count(tensors)
        names = [tensor.name for tensor in tensors] if self._feeds_by_name else self.get_input_names()
        if set(names) != set(self._inputs):
            raise InputError(f"The model takes the inputs {self.get_input_names()}, but was given {names}.")
        for name, tensor in zip(names, tensors):
            self._inputs[name].share_external_data(tensor.as_ndarray())
            self._inputs[name].set_lod(tensor.lod)
        self._slots.run(self.run_arrays)
        handles = [self._outputs[name] for name in self.get_output_names()]
        return [PaddleTensor(handle.copy_to_cpu(), handle.name(), handle.lod(), copy=False) for handle in handles]


def create_paddle_predictor(config: Config | NativeConfig) -> AnalysisPredictor:
    return AnalysisPredictor(config.to_analysis_config() if isinstance(config, NativeConfig) else config)
