"""Measures what each layer costs in error, and picks the layers that gain the most within the budget."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdrt.errors import ConfigError, InputError
from pdrt.formats import Program
from pdrt.graph import Value
from pdrt.quantizer.calibration import Source, Statistics, calibrate, source_of
from pdrt.quantizer.error_metric import find_judged, relative_error
from pdrt.quantizer.gains import estimate
from pdrt.quantizer.grids import fit_input, fit_weights
from pdrt.quantizer.layers import PaddleLayer, find_layers
from pdrt.quantizer.rewriting import Fit, with_int8_layers
from pdrt.quantizer.samples import Feed, Probe, array_of, hold_out

DEFAULT_BUDGET = 0.05
_TRIED_EVERY = 3
_PRODUCTS_PER_STAGE = 6e11
"""Each stage of the search uses as many samples as this much arithmetic allows, and at least one."""

Progress = Callable[[Collection[Any], str], Iterable[Any]]
"""Is given the items of a stage and its name, and yields the items."""


class Effect(NamedTuple):
    layer: PaddleLayer
    error: float
    """With this layer alone in int8."""
    gain: float
    chosen: bool


@dataclass(frozen=True)
class Quantization:
    original: Program
    program: Program
    """The original itself, if no layer was chosen."""
    effects: list[Effect]
    """Of each layer that int8 would speed up."""
    error: float
    """On the samples that chose the layers."""
    judged: list[Value]
    """The tensors on which errors are measured."""

    def error_on(self, feeds: Iterable[Feed], threads: int | None = None) -> float:
        exact = Probe(self.original, self.judged, "float32", threads)
        rounded = Probe(self.program, self.judged, "int8", threads)
        return relative_error((rounded(feed), exact(feed)) for feed in feeds)


def quantize(
    program: Program,
    feeds: Sequence[Feed],
    budget: float = DEFAULT_BUDGET,
    op_types: Collection[str] = (),
    threads: int | None = None,
    progress: Progress = lambda items, stage: items,
) -> Quantization:
    """Calibrate on `feeds`, and quantise as much as keeps the error within `budget`. `program` is unchanged."""
    _check(program, feeds, budget)
    layers, judged = find_judged(program.graph, find_layers(program.graph.nodes, op_types))
    # Scales flatter the samples that they were fitted to, so errors are measured on others if there are enough.
    feeds, unseen = hold_out(feeds, _TRIED_EVERY) if len(feeds) >= _TRIED_EVERY else (feeds, feeds)
    middling = sorted(feeds, key=lambda feed: sum(array_of(given).size for given in feed.values()))[len(feeds) // 2]
    Probe(program, program.graph.outputs, "float32", threads)(middling)  # refuses it if it has the wrong form
    estimates = estimate(program, layers, middling) if judged else {}
    layers = [layer for layer in layers if layer in estimates and estimates[layer].gain]
    seen = calibrate(program, layers, progress(feeds, "Calibrating"), len(feeds), threads) if layers else {}
    gains = {layer: estimates[layer].gain for layer in seen}
    if not gains:
        return Quantization(program, program, [], 0, judged)
    fits = _fit(seen, progress)
    trial = _Trial(program, fits, judged, unseen, threads)
    affordable = _PRODUCTS_PER_STAGE / sum(each.products for each in estimates.values())

    errors = {layer: trial.error([layer], affordable / len(fits)) for layer in progress(fits, "Measuring layers")}
    # Squared errors roughly add up, so the best bargains go first.
    ranked = sorted(
        (layer for layer in fits if errors[layer] <= budget), key=lambda each: errors[each] ** 2 / gains[each]
    )
    totals = {0: 0.0}

    def total(count: int) -> float:
        totals[count] = trial.error(ranked[:count], affordable / math.log2(2 * len(fits)))
        return totals[count]

    count = len(ranked)
    if ranked and total(count) > budget:
        count = bisect.bisect(range(1, count), budget, key=total)
    chosen = {layer: fits[layer] for layer in ranked[:count]}
    effects = [Effect(layer, errors[layer], gains[layer], layer in chosen) for layer in fits]
    return Quantization(
        program, with_int8_layers(program, chosen) if chosen else program, effects, totals[count], judged
    )


def _check(program: Program, feeds: Sequence[Feed], budget: float) -> None:
    if program.is_quantized:
        raise ConfigError(f"{program.label} is quantised already. Run it in int8 as it is, or start from the original.")
    if not 0 < budget < math.inf:
        raise ConfigError(f"The error budget must be a positive number, such as {DEFAULT_BUDGET}, not {budget}.")
    if not feeds:
        raise InputError("There are no samples to calibrate on.")
    for feed in feeds:
        for name, given in feed.items():
            array = array_of(given)
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise InputError(f"A sample of the input {name!r} holds NaN or infinity. Leave that sample out.")


def _fit(seen: Mapping[PaddleLayer, Statistics], progress: Progress) -> dict[PaddleLayer, Fit]:
    readers: dict[Source, list[PaddleLayer]] = defaultdict(list)
    for layer in seen:
        readers[source_of(layer)].append(layer)
    fits: dict[PaddleLayer, Fit] = {}
    for layers in progress(readers.values(), "Fitting scales"):
        grid = fit_input(seen[layers[0]], layers)
        fits |= {layer: Fit(grid, fit_weights(seen[layer], layer, grid)) for layer in layers}
    return fits


class _Trial:
    """One compiled twin of the model that runs any set of the layers in int8."""

    def __init__(
        self,
        program: Program,
        fits: dict[PaddleLayer, Fit],
        judged: list[Value],
        feeds: Sequence[Feed],
        threads: int | None,
    ) -> None:
        twin = with_int8_layers(program, fits, switched=True)
        self._switches = dict(zip(fits, twin.input_names[len(program.input_names) :]))
        self._probe = Probe(twin, judged, "int8", threads)
        self._feeds = [feeds[index] for index in np.random.default_rng(0).permutation(len(feeds))]
        self._exact: list[Sequence[np.ndarray]] = []

    def error(self, layers: Collection[PaddleLayer], samples: float) -> float:
        feeds = self._feeds[: math.ceil(samples)]
        self._exact += [self._run(feed, ()) for feed in feeds[len(self._exact) :]]
        return relative_error((self._run(feed, layers), exact) for feed, exact in zip(feeds, self._exact))

    def _run(self, feed: Feed, layers: Collection[PaddleLayer]) -> Sequence[np.ndarray]:
        switches = {name: np.array(layer in layers, np.float32) for layer, name in self._switches.items()}
        return self._probe({**feed, **switches})
