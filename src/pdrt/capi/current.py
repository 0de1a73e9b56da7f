"""The table of `pd_inference_api.h` and `libpaddle_inference_c`: predictors and tensors here, the rest imported."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pdrt.capi import current_config
from pdrt.capi.current_types import common, dtype_number, give_array, give_infos, give_texts, lod_at, types, utils
from pdrt.capi.memory import handles, view
from pdrt.capi.objects import DTYPES, Predictor, Slot, named
from pdrt.capi.table import Header, Library
from pdrt.errors import UnsupportedError

_CPU = 0
_ELEMENTS = {"Float": "float", "Int32": "int32_t", "Int64": "int64_t", "Uint8": "uint8_t", "Int8": "int8_t"}
"""In the order of `DTYPES`."""


@dataclass
class Tensor:
    """It keeps its slot alive, so a predictor and its tensors may be destroyed in any order."""

    slot: Slot

    def reshape(self, rank: int, shape: int | None) -> None:
        self.slot.reshape(shape, rank)

    def set_lod(self, lod: int) -> None:
        with self.slot.writing():
            self.slot.set_lod(lod_at(lod))

    def shape(self) -> int:
        shape = self.slot.shape()
        return give_array([0] if shape is None else shape, np.int32)

    def dtype(self) -> int:
        array = self.slot.array()
        return dtype_number((self.slot.declared if array is None else array).dtype)

    def copy_from(self, values: int | None, dtype: np.dtype[Any]) -> None:
        with self.slot.writing():
            self.slot.copy_from(values, dtype)

    def copy_to(self, values: int | None, dtype: np.dtype[Any]) -> None:
        array = self.slot.contents(dtype)
        view(values, dtype, array.shape)[...] = array

    def mutable_data(self, place: int, dtype: np.dtype[Any]) -> int:
        if place != _CPU:
            raise UnsupportedError("Tensors are in host memory whatever the device. Ask for PD_PLACE_CPU.")
        if not self.slot.is_input:
            return self.slot.contents(dtype).ctypes.data
        with self.slot.writing():
            return self.slot.storage(dtype).ctypes.data

    def data(self, place: int, size: int, dtype: np.dtype[Any]) -> int:
        array = self.slot.contents(dtype)
        view(place, np.int32, [])[...], view(size, np.int32, [])[...] = _CPU, array.size
        return array.ctypes.data


tensors = Header("pd_tensor.h", ('"pd_types.h"',))
tensors.opaque("PD_Tensor", Tensor)
tensors.add("void PD_TensorDestroy(PD_Tensor* tensor)", handles.close, ("tensor",))
tensors.add_methods("PD_Tensor", "PD_Tensor* tensor", {
    "Reshape(size_t rank, int32_t* shape)": Tensor.reshape,
    "PD_OneDimArrayInt32* GetShape()": Tensor.shape,
    "SetLod(PD_TwoDimArraySize* lod)": Tensor.set_lod,
    "PD_TwoDimArraySize* GetLod()": lambda tensor: give_array([give_array(level) for level in tensor.slot.lod()]),
    "const char* GetName()": lambda tensor: tensor.slot.name,
    "PD_DataType GetDataType()": Tensor.dtype,
})  # fmt: skip
for (_suffix, _element), _dtype in zip(_ELEMENTS.items(), DTYPES):
    tensors.add_methods("PD_Tensor", "PD_Tensor* tensor", {
        f"CopyFromCpu{_suffix}(const {_element}* values)": partial(Tensor.copy_from, dtype=_dtype),
        f"CopyToCpu{_suffix}({_element}* values)": partial(Tensor.copy_to, dtype=_dtype),
        f"{_element}* MutableData{_suffix}(PD_PlaceType place)": partial(Tensor.mutable_data, dtype=_dtype),
        f"{_element}* Data{_suffix}(PD_PlaceType* place, int32_t* size)": partial(Tensor.data, dtype=_dtype),
    })  # fmt: skip

predictors = Header("pd_predictor.h", ('"pd_config.h"', '"pd_tensor.h"'))
predictors.opaque("PD_Predictor", Predictor)
predictors.add("PD_Predictor* PD_PredictorCreate(PD_Config* config)", lambda config: Predictor(config.new_predictor()))
predictors.add("void PD_PredictorDestroy(PD_Predictor* predictor)", handles.close, ("predictor",))
predictors.add_methods("PD_Predictor", "PD_Predictor* predictor", {
    "PD_Predictor* Clone()": lambda predictor: Predictor(predictor.runner.clone()),
    "size_t GetInputNum()": lambda predictor: len(predictor.inputs),
    "size_t GetOutputNum()": lambda predictor: len(predictor.outputs),
    "PD_OneDimArrayCstr* GetInputNames()": lambda predictor: give_texts(predictor.runner.get_input_names()),
    "PD_OneDimArrayCstr* GetOutputNames()": lambda predictor: give_texts(predictor.runner.get_output_names()),
    "PD_IOInfos* GetInputInfos()": lambda predictor: give_infos(predictor.inputs),
    "PD_IOInfos* GetOutputInfos()": lambda predictor: give_infos(predictor.outputs),
    "PD_Tensor* GetInputHandle(const char* name)": lambda predictor, name: Tensor(named(predictor.inputs, name)),
    "PD_Tensor* GetOutputHandle(const char* name)": lambda predictor, name: Tensor(named(predictor.outputs, name)),
    "PD_Bool Run()": Predictor.run,
    "ClearIntermediateTensor()": lambda predictor: predictor.runner.clear_intermediate_tensor(),
    "uint64_t TryShrinkMemory()": lambda predictor: predictor.runner.try_shrink_memory(),
})  # fmt: skip

_PARTS = (common, types, utils, current_config.header, tensors, predictors)
_WHOLE = Header("pd_inference_api.h", tuple(f'"{part.name}"' for part in _PARTS))
LIBRARY = Library("paddle_inference_c", (*_PARTS, _WHOLE))
