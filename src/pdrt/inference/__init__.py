"""`paddle.inference` of Paddle 2.6 and 3.3, call for call, and the predictor interface of Paddle 1.8."""

from pdrt import __version__
from pdrt.inference.config import Config
from pdrt.inference.eager import EagerTensor
from pdrt.inference.enums import DataType, PlaceType, PrecisionType, get_num_bytes_of_data_type
from pdrt.inference.fluid import AnalysisConfig, AnalysisPredictor, NativeConfig, create_paddle_predictor
from pdrt.inference.fluid_tensor import PaddleBuf, PaddleTensor
from pdrt.inference.handles import Tensor
from pdrt.inference.ignored_options import InternalUtils, XpuConfig, convert_to_mixed_precision
from pdrt.inference.predictor import Predictor, PredictorPool, create_predictor

PADDLE_VERSION = "3.3.1"
"""The newest release whose interface this is. Clients choose their calls by it."""

PaddleDType, PaddlePlace = DataType, PlaceType

__all__ = [
    "AnalysisConfig",
    "AnalysisPredictor",
    "Config",
    "DataType",
    "EagerTensor",
    "InternalUtils",
    "NativeConfig",
    "PaddleBuf",
    "PaddleDType",
    "PaddlePlace",
    "PaddleTensor",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "XpuConfig",
    "convert_to_mixed_precision",
    "create_paddle_predictor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]


def get_version() -> str:
    return f"version: {PADDLE_VERSION}\ncommit: {__version__}\nbranch: pdrt\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, as in a Paddle built without TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
