"""What each layer's input looks like on the samples."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pdrt.formats import Program
from pdrt.graph import Value
from pdrt.quantizer.layers import PaddleLayer
from pdrt.quantizer.samples import Feed, Probe

_PIXELS_KEPT = 4096

Source = tuple[Value, int]
"""A tensor and its channel axis. The layers that read one share its 8-bit form."""


def source_of(layer: PaddleLayer) -> Source:
    return layer.x, layer.channel_axis


class Statistics:
    """The extremes of each channel of a tensor in each run, and a random few of its pixels."""

    def __init__(self, runs: int) -> None:
        self.count = 0
        """Pixels seen."""
        self._share = math.ceil(_PIXELS_KEPT / runs)
        self._kept: list[np.ndarray] = []
        self._extremes: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, tensor: np.ndarray, axis: int, random: np.random.Generator) -> None:
        tensor = np.moveaxis(tensor, axis, -1)
        if not tensor.size:
            return
        count, others = math.prod(tensor.shape[:-1]), tuple(range(tensor.ndim - 1))
        self._extremes.append((tensor.min(others), tensor.max(others)))
        self.count += count
        picked = random.choice(count, min(count, self._share), replace=False)
        self._kept.append(tensor[np.unravel_index(picked, tensor.shape[:-1])])

    @property
    def is_usable(self) -> bool:
        return bool(self.count and np.isfinite(self._extremes).all())

    @property
    def pixels(self) -> np.ndarray:
        """As [pixels, channels]."""
        return np.concatenate(self._kept)

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most to expect of each channel.

        Clipping a rare large value harms more than a coarser grid does. So an end moves outwards the more it
        varies between runs, which leaves a bound such as relu's alone, and further if few pixels were seen.
        """
        lows, highs = np.swapaxes(self._extremes, 0, 1)
        low, high = lows.min(0), highs.max(0)
        margin = (high - low) * (2 / math.sqrt(self.count))
        return low - (lows.mean(0) - low) / 2 - margin, high + (high - highs.mean(0)) / 2 + margin


def calibrate(
    program: Program, layers: Sequence[PaddleLayer], feeds: Iterable[Feed], runs: int, threads: int | None
) -> dict[PaddleLayer, Statistics]:
    """Statistics for each layer that met finite inputs of the form that it expects."""
    # With the outputs, so that samples which the model cannot take are refused.
    probe = Probe(program, [*(layer.x for layer in layers), *program.graph.outputs], "float32", threads)
    statistics = {source_of(layer): Statistics(runs) for layer in layers}
    random = np.random.default_rng(0)
    for feed in feeds:
        tensors = dict(zip(probe.tensors, probe(feed)))
        layers = [layer for layer in layers if layer.fits(tensors[layer.x].shape)]
        for x, axis in dict.fromkeys(map(source_of, layers)):
            statistics[x, axis].add(tensors[x], axis, random)
    seen = {layer: statistics[source_of(layer)] for layer in layers}
    return {layer: each for layer, each in seen.items() if each.is_usable}
