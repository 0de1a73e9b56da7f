"""A fast runtime for PaddlePaddle inference models, without Paddle."""

from pdrt.errors import Error
from pdrt.model import LoDTensor, Model, load
from pdrt.settings import Pixels

__version__ = "0.1.0"
__all__ = ["Error", "LoDTensor", "Model", "Pixels", "load"]
