"""The table of `pd_inference_api.h` and `libpaddle_inference_c`: predictors and tensors here, the rest imported."""

from functools import partial
from typing import Any

import numpy as np

from pdrt.capi import current_config
from pdrt.capi.current_types import common, dtype_number, give_array, give_infos, give_texts, lod_at, types, utils
from pdrt.capi.memory import handles, store
from pdrt.capi.objects import DTYPES, Predictor, Slot, named
from pdrt.capi.table import Header, Library

_CPU = 0
_ELEMENTS = {"Float": "float", "Int32": "int32_t", "Int64": "int64_t", "Uint8": "uint8_t", "Int8": "int8_t"}
"""In the order of `DTYPES`."""


def _set_lod(slot: Slot, lod: int) -> None:
    with slot.writing():
        slot.set_lod(lod_at(lod))


def _data(slot: Slot, place: int, size: int, dtype: np.dtype[Any]) -> int:
    array = slot.contents(dtype)
    store(place, np.int32, _CPU)
    store(size, np.int32, array.size)
    return array.ctypes.data


tensors = Header("pd_tensor.h", ('"pd_types.h"',))
tensors.opaque("PD_Tensor", Slot)
tensors.add("void PD_TensorDestroy(PD_Tensor* tensor)", handles.close, ("tensor",))
tensors.add_methods("PD_Tensor", "PD_Tensor* tensor", {
    "Reshape(size_t rank, int32_t* shape)": lambda slot, rank, shape: slot.reshape(shape, rank),
    "PD_OneDimArrayInt32* GetShape()": lambda slot: give_array(slot.shape(), np.int32),
    "SetLod(PD_TwoDimArraySize* lod)": _set_lod,
    "PD_TwoDimArraySize* GetLod()": lambda slot: give_array([give_array(level) for level in slot.lod()]),
    "const char* GetName()": lambda slot: slot.name,
    "PD_DataType GetDataType()": lambda slot: dtype_number(slot.dtype()),
})  # fmt: skip
for (_suffix, _element), _dtype in zip(_ELEMENTS.items(), DTYPES):
    tensors.add_methods("PD_Tensor", "PD_Tensor* tensor", {
        f"CopyFromCpu{_suffix}(const {_element}* values)": partial(Slot.copy_from, dtype=_dtype),
        f"CopyToCpu{_suffix}({_element}* values)": partial(Slot.copy_to, dtype=_dtype),
        f"{_element}* MutableData{_suffix}(PD_PlaceType place)": partial(Slot.writable_address, dtype=_dtype),
        f"{_element}* Data{_suffix}(PD_PlaceType* place, int32_t* size)": partial(_data, dtype=_dtype),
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
    "PD_Tensor* GetInputHandle(const char* name)": lambda predictor, name: named(predictor.inputs, name),
    "PD_Tensor* GetOutputHandle(const char* name)": lambda predictor, name: named(predictor.outputs, name),
    "PD_Bool Run()": Predictor.run,
    "ClearIntermediateTensor()": lambda predictor: predictor.runner.clear_intermediate_tensor(),
    "uint64_t TryShrinkMemory()": lambda predictor: predictor.runner.try_shrink_memory(),
})  # fmt: skip

_PARTS = (common, types, utils, current_config.header, tensors, predictors)
_WHOLE = Header("pd_inference_api.h", tuple(f'"{part.name}"' for part in _PARTS))
LIBRARY = Library("paddle_inference_c", (*_PARTS, _WHOLE))
