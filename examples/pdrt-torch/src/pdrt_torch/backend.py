"""Transfers, and the choice of a kernel for each node."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pdrt.graph import Node
from pdrt.plugins import Backend
from pdrt_torch import kernels


class TorchBackend(Backend):
    name = "torch"
    xp = torch
    on_host = False

    def to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.array(array, order="C"))  # PyTorch has no read-only or reversed views

    def to_host(self, array: torch.Tensor) -> np.ndarray:
        return array.numpy().copy()

    def copy_on_device(self, array: torch.Tensor) -> torch.Tensor:
        return array.clone()

    def kernel(self, node: Node, default: Callable[..., Any]) -> Callable[..., Any]:
        """`default` needs arrays that behave as NumPy's do, which tensors do not."""
        return kernels.for_node(node) or self.through_numpy(node.op)
