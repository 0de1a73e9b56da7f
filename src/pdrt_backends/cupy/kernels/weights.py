"""A constant's own memory on the device. Every other buffer is in the arena."""

from dataclasses import dataclass

from pdrt.compiler.buffers import Buffer
from pdrt.ops.registry import Array


@dataclass(eq=False)
class Weights(Buffer):
    array: Array = None
