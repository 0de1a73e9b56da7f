"""What int8 would gain on each layer, by the backend's own cost model."""

from collections.abc import Sequence
from typing import NamedTuple

from pdrt import analysis, plugins
from pdrt.compiled.assumptions import Assumptions, InputForm
from pdrt.formats import Program
from pdrt.graph import Graph, Origin
from pdrt.graph.dims import bare_symbols, typical
from pdrt.model import LoDTensor
from pdrt.ops.layers import LOW_PRECISION_LAYERS, Layer
from pdrt.plugins.pass_names import DEFAULT_PASSES, FUSE_PASS
from pdrt.quantizer.layers import PaddleLayer
from pdrt.quantizer.samples import Feed, array_of

_LEAST_GAIN = 0.2
"""Of a layer's time. Less is within the cost model's error, and not worth any of the budget."""


class Estimate(NamedTuple):
    products: int
    gain: float
    """In the backend's unit of time; 0 if int8 would not pay."""


def estimate(program: Program, layers: Sequence[PaddleLayer], feed: Feed) -> dict[PaddleLayer, Estimate]:
    """At the sizes of `feed`. A layer that the passes merge or move is left out: rounding would prevent that."""
    backend = plugins.installed().open_backend(plugins.Options(precision="int8"))
    graph = _optimised(program, feed)
    readers, estimates = graph.readers(), dict[PaddleLayer, Estimate]()
    candidates = {Origin.of(layer.node): layer for layer in layers}
    for core in (Layer(node) for node in graph.nodes if node.op in LOW_PRECISION_LAYERS):
        layer = candidates.get(core.node.origin)
        if layer is None or typical(core.terms * core.outputs) != layer.weights.size:
            continue
        feeder = layer.x.producer and Origin.of(layer.x.producer)
        if any(reader.origin == feeder for reader in readers.get(core.result, ())):
            continue
        exact, rounded = (backend.cost(core, precision) for precision in ("float32", "int8"))
        found = Estimate(typical(core.products), exact - rounded if exact - rounded > _LEAST_GAIN * exact else 0)
        estimates[layer] = max(found, estimates.get(layer, found))
    return estimates


def _optimised(program: Program, feed: Feed) -> Graph:
    """The core graph as the precision pass meets it, with the sizes of `feed` as the typical ones."""
    given = [feed[name] for name in program.input_names]
    forms = tuple(
        InputForm(declared.dtype, array_of(each).ndim, len(each.lod) if isinstance(each, LoDTensor) else 0)
        for declared, each in zip(program.graph.inputs, given)
    )
    shapes = tuple(array_of(each).shape for each in given)
    passes = analysis.predictor_pipeline(list(DEFAULT_PASSES[: DEFAULT_PASSES.index(FUSE_PASS)]))
    argument = analysis.Argument(program=program, passes=passes, assumptions=Assumptions(forms, examples=(shapes,)))
    analysis.Analyzer().run(argument)
    for value, shape in zip(argument.graph.inputs, shapes):
        for symbol, axis in bare_symbols(value.shape, value).items():
            symbol.hint = shape[axis]
    return argument.graph
