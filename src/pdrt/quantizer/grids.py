"""Chooses the 8-bit grids of a layer's input and weights.

Paddle's form has one symmetric scale for a whole activation. Multiplying and shifting each channel first gives every
channel a range of its own; the weights undo the multiplication, and a bias the shift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdrt.quantizer.calibration import Statistics
from pdrt.quantizer.layers import PaddleLayer

TOP = 127
_TINY = 1e-12
_BLOCK = 512
_FLOORS = (1 / 16, 1 / 8, 1 / 4, 0.4, 0.6, 1)


class InputGrid(NamedTuple):
    """Channel c is held as the whole number nearest to x / steps[c] + offsets[c]."""

    steps: np.ndarray
    offsets: np.ndarray

    def levels(self, pixels: np.ndarray) -> np.ndarray:
        return np.rint(pixels / self.steps + self.offsets).clip(-TOP - 1, TOP)


class WeightGrid(NamedTuple):
    """The layer is the input's levels times `levels * peaks / TOP`, plus `bias`."""

    levels: np.ndarray
    """As [outputs, inputs, taps]."""
    peaks: np.ndarray
    bias: np.ndarray


def fit_input(seen: Statistics, readers: Sequence[PaddleLayer]) -> InputGrid:
    """A channel with a fine step has small weights, which round badly. This finds the balance with the least error."""
    low, high = seen.ranges()
    # Padding is zeros on the grid, so a padded layer's input cannot be shifted.
    centres = np.zeros_like(low) if any(layer.is_padded for layer in readers) else (low + high) / 2
    finest = np.maximum(high - centres, centres - low) / TOP
    finest = np.maximum(finest, np.abs(centres) / 2**16 + _TINY)  # float32 must hold the offsets with digits to spare

    sizes = np.concatenate([np.abs(layer.weights).max(2) for layer in readers])
    sizes /= np.linalg.norm(sizes * finest, axis=1, keepdims=True) + _TINY  # every output counts alike
    squares, variances = np.square(sizes).sum(0), seen.pixels.var(0)
    influence = np.maximum(sizes.max(0), _TINY)

    def error(steps: np.ndarray) -> float:
        of_weights = np.square((sizes * steps).max(1) / TOP).sum() * (variances / np.square(steps)).sum()
        return np.square(steps) @ squares + of_weights

    strongest = (finest * influence).max()
    coarsest = finest.max()
    steps = min((np.clip(floor * strongest / influence, finest, coarsest) for floor in _FLOORS), key=error)
    return InputGrid(steps, np.rint(-centres / steps))  # whole offsets keep zero exact


def fit_weights(seen: Statistics, layer: PaddleLayer, grid: InputGrid) -> WeightGrid:
    """The bias makes the layer's mean result what it was."""
    pixels, weights = seen.pixels, layer.weights * grid.steps[:, None]
    peaks = np.maximum(np.abs(weights).max((1, 2)), _TINY)
    exact, inputs = weights * (TOP / peaks)[:, None, None], grid.levels(pixels)
    levels = _round_jointly(exact, inputs)
    wanted = np.einsum("oit,i->o", layer.weights, pixels.mean(0, np.float64))
    got = np.einsum("oit,i->o", levels, inputs.mean(0, np.float64)) * peaks / TOP
    return WeightGrid(levels.astype(np.int8), peaks, (wanted - got).astype(np.float32))


def _round_jointly(exact: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Round one input channel at a time, and let the later ones that correlate with it make up for its error.

    This is GPTQ (Frantar et al., 2022), on each block of channels apart so that the work is linear in the weights.
    """
    levels = exact.swapaxes(0, 1).copy()
    for start in range(0, len(levels), _BLOCK):
        block = levels[start : start + _BLOCK].reshape(-1, levels[0].size)
        centred = inputs[:, start : start + _BLOCK] - inputs[:, start : start + _BLOCK].mean(0, np.float64)
        covariance = centred.T @ centred
        distrust = 0.01 + len(block) / len(inputs) / 4  # few pixels show correlations that are not there
        covariance += np.eye(len(block)) * (covariance.diagonal().mean() * distrust + 1)
        shares = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
        errors = np.empty_like(block)
        for channel, row in enumerate(block):
            wanted = row - shares[channel, :channel] @ errors[:channel]
            row[:] = np.rint(wanted).clip(-TOP, TOP)
            errors[channel] = (wanted - row) / shares[channel, channel]
    return levels.swapaxes(0, 1)
