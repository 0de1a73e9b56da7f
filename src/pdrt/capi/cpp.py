"""The tables of `paddle_inference_api.h` and `libpaddle_inference`: predictors and tensors here, the rest imported."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from pdrt import inference
from pdrt.capi import cpp_config, objects
from pdrt.capi.cpp_table import methods
from pdrt.capi.memory import handles, view
from pdrt.capi.objects import Config, Slot, named
from pdrt.capi.table import Header, Library


class Hooked(NamedTuple):
    """A tensor that a hook is yet to see."""

    hook: int
    op_type: str
    name: str
    tensor: inference.EagerTensor


class Predictor(objects.Predictor):
    """C++ calls its hooks itself, when a run has ended, so that what they throw passes through no Python."""

    def __init__(self, runner: inference.Predictor, stream: int | None) -> None:
        super().__init__(runner)
        self.stream = stream
        self.hooked: deque[Hooked] = deque()

    def add_hook(self, number: int, on_inputs: bool) -> None:
        register = self.runner.register_input_hook if on_inputs else self.runner.register_output_hook
        hooked = self.hooked  # A hook that held `self` would keep the model in memory after its release.
        register(lambda *seen: hooked.append(Hooked(number, *seen)))

    def take_hooked(self, address: int | None) -> None:
        tensor = self.hooked.popleft().tensor
        view(address, tensor.dtype, tensor.shape)[...] = tensor.numpy()

    def compute(self, arrays: list[Any], lods: list[Any]) -> tuple[list[Any], list[Any]]:
        self.hooked.clear()
        return super().compute(arrays, lods)


def _reshape(slot: Slot, shape: Any) -> None:
    slot.reshape(shape.data, shape.size)


def _share(slot: Slot, address: int | None, dtype: np.dtype[Any], shape: Any, place: int) -> None:
    slot.share(address, dtype, shape.data, shape.size, place)


_PUBLIC = {
    "Config": cpp_config.CONFIG,
    "PassBuilder": cpp_config.PASS_BUILDER,
    "Tensor": methods("paddle_infer::Tensor", "Tensor", {
        "Reshape(Shape shape)": _reshape,
        "Shape shape()": Slot.shape,
        "SetLoD(LoD lod)": Slot.set_lod,
        "LoD lod()": Slot.lod,
        "Text& name()": lambda slot: slot.name,
        "DataType type()": Slot.dtype,
    }),
    "Predictor": methods("paddle_infer::Predictor", "Predictor", {
        "Names GetInputNames()": lambda predictor: predictor.runner.get_input_names(),
        "Names GetOutputNames()": lambda predictor: predictor.runner.get_output_names(),
        "ClearIntermediateTensor()": lambda predictor: predictor.runner.clear_intermediate_tensor(),
        "uint64_t TryShrinkMemory()": lambda predictor: predictor.runner.try_shrink_memory(),
        "void* GetExecStream()": lambda predictor: predictor.stream,
    }),
    "Functions": methods("paddle_infer", None, {
        "Text GetVersion()": inference.get_version,
        "int GetNumBytesOfDataType(DataType dtype)": lambda dtype: dtype.itemsize,
        "ConvertToMixedPrecision(Text model_file, Text params_file, Text mixed_model_file, Text mixed_params_file, "
        "Precision precision, PlaceType backend, bool keep_io_types = true, NameSet black_list = {}, "
        "NameSet white_list = {})": lambda *arguments: inference.convert_to_mixed_precision(*arguments[:-1]),
    }),
}  # fmt: skip

_PRIVATE = {
    "ConfigPrivate": cpp_config.CONFIG_PRIVATE,
    "TensorPrivate": methods("paddle_infer::Tensor", "Tensor", {
        "copy_from(Source values, DataType dtype)": Slot.copy_from,
        "copy_to(void* values, DataType dtype) const": Slot.copy_to,
        "void* writable(PlaceType place, DataType dtype)": Slot.writable_address,
        "void* readable(DataType dtype)": lambda slot, dtype: slot.contents(dtype).ctypes.data,
        "share(Source values, DataType dtype, Shape shape, PlaceType place)": _share,
        "Sizes declared_shape()": lambda slot: slot.declared.shape,
        "DataType declared_type()": lambda slot: slot.declared.dtype,
    }),
    "PredictorPrivate": methods("paddle_infer::Predictor", "Predictor", {
        "Predictor clone(void* stream)": lambda predictor, stream: Predictor(predictor.runner.clone(), stream),
        "Tensor input(Text name)": lambda predictor, name: named(predictor.inputs, name),
        "Tensor output(Text name)": lambda predictor, name: named(predictor.outputs, name),
        "size_t run()": lambda predictor: predictor.run() and len(predictor.hooked),
        "add_hook(size_t number, bool on_inputs)": Predictor.add_hook,
        "size_t next_hook()": lambda predictor: predictor.hooked[0].hook,
        "Names next_op_and_name()": lambda predictor: [predictor.hooked[0].op_type, predictor.hooked[0].name],
        "Sizes next_shape()": lambda predictor: predictor.hooked[0].tensor.shape,
        "DataType next_type()": lambda predictor: predictor.hooked[0].tensor.dtype,
        "take_next(void* values)": Predictor.take_hooked,
    }),
    "Internal": methods("pdrt", None, {
        "Config new_config()": Config,
        "Predictor new_predictor(Config config)":
            lambda config: Predictor(config.new_predictor(), cpp_config.stream_of(config)),
        "release(void* handle)": handles.release,
    }),
}  # fmt: skip

SECTIONS = _PUBLIC | _PRIVATE
"""By the `$name` that stands for their declarations in native/include/paddle_inference_api.h."""

LIBRARY = Library("paddle_inference", (Header(
    "paddle_inference_api.h",
    functions=[method.function for section in SECTIONS.values() for method in section],
    opaque_types={"Config": Config, "Predictor": Predictor, "Tensor": Slot},
),))  # fmt: skip
