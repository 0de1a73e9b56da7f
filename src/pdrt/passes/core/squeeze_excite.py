"""Joins a global mean, two small layers and the use of their gate into one node, for a backend with such a kernel."""

from collections.abc import Callable

from pdrt.graph import Graph, Node, Value
from pdrt.ops.fused import with_first
from pdrt.ops.layers import Layer
from pdrt.passes.core.rewriting import Rewriter, Rewritten, Rules, Skip


def fuse_squeeze_excite(graph: Graph, accepts: Callable[[Node], bool]) -> bool:
    """It follows `fuse_elementwise`, which has made the activations epilogues."""

    def join_mean_layers_and_gating(g: Rewriter, node: Node) -> Rewritten:
        blocks = ((position, _block_before(g, value)) for position, value in enumerate(node.operands))
        position, block = next((each for each in blocks if each[1]), (0, None))
        if not block:
            return None
        (x, squeeze, excite), (result,) = block, node.outputs
        if any((result.shape[axis] == 1) != (excite.result.shape[axis] == 1) for axis in (0, -1)):
            return Skip("one gate serves several images or channels")
        expression, others = with_first(node.attrs["expression"], node.operands, position)
        extras = [*squeeze.extras, *excite.extras, *others]
        if any(value.dtype != x.dtype for value in (*extras, result)):
            return Skip("its operands differ in dtype")
        inputs = [x, _matrix(g, squeeze), squeeze.bias, _matrix(g, excite), excite.bias, *extras]
        attrs = {
            "epilogues": (squeeze.epilogue, excite.epilogue),
            "counts": (len(squeeze.extras), len(excite.extras)),
            "expression": expression,
        }
        if not accepts(Node("squeeze_excite", inputs, [Value(dtype=x.dtype, shape=result.shape)], attrs)):
            return Skip("the backend has no kernel for it")
        return g.emit("squeeze_excite", *inputs, **attrs)

    rules = Rules()
    rules.on("pointwise")(join_mean_layers_and_gating)
    return rules(graph)


def _block_before(g: Rewriter, gate: Value) -> tuple[Value, Layer, Layer] | None:
    """The images whose means make `gate`, and the two layers between."""
    excite = _mixing(g, gate)
    squeeze = excite and _mixing(g, excite.x)
    mean = squeeze and g.private(squeeze.x, "reduce")
    if not (excite and squeeze and mean) or gate.rank < 3:
        return None
    is_global = mean.attrs["kind"] == "mean" and sorted(mean.attrs["axes"]) == list(range(1, gate.rank - 1))
    return (mean.operands[0], squeeze, excite) if is_global else None


def _mixing(g: Rewriter, value: Value) -> Layer | None:
    layer = Layer(node) if (node := g.private(value, "conv")) else None
    return layer if layer and layer.is_pointwise and layer.weights.constant is not None else None


def _matrix(g: Rewriter, layer: Layer) -> Value:
    return g.reshape(layer.weights, shape=layer.weights.shape[-2:])
