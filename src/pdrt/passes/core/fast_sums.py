"""The one rule for when a fast algorithm is as good as a plain sum.

A plain sum's error follows each output's own terms. Winograd's convolution and inner product add terms that later
cancel, so theirs follows the size of a whole tile or row. The two agree where the terms are many and of a size:

1. The input is the activation of an earlier layer, and not raw data.
2. The result is not compared, rounded, divided by or passed to a logarithm.
3. The weights look learned: dense, of mixed sign, and not whole numbers or a few repeated ones.
4. In each run, no output of a tile is much quieter than the rest, and no input of a row much louder. A kernel checks
   this against the limits below, and sums plainly where it fails, as it does for NaN and infinity.
"""

import functools
from collections.abc import Iterator

import numpy as np

from pdrt.graph import Graph, Node, Value
from pdrt.ops.layers import FLOAT_LAYERS, Layer

QUIETEST_OUTPUT = 1 / 8
"""Of the mean output pixel of its tile."""
LOUDEST_INPUT = 0.3
"""Of the sum of its row, so that more inputs count than a column may have zeros for."""
_MOST_ZEROS_IN_COLUMN = 2
_DEAD = 1e-4
"""Of the size of a large one. Training leaves whole inputs and outputs with next to no weight, which harms nothing."""
_TINY, _MOST_TINY = 1e-3, 0.3
"""Of its column's mean size; and the share of the weights that may be so small."""
_FEWEST_OF_EACH_SIGN = 0.1
_SAMPLED_COLUMNS, _ENOUGH_DISTINCT = 32, 200
_BLOCK_ELEMENTS, _FEWEST_ROWS_IN_BLOCK = 1 << 17, 16

_COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
_SENSITIVE = frozenset(
    {"floor", "ceil", "trunc", "round_even", "sign", "floor_divide", "remainder", "fmod", "nonzero", "unique"}
    | {"quantize", "log", "log2", "log10", "sqrt"}
)
_PASS_ERRORS_ON = frozenset(
    {"add", "sub", "mul", "div", "neg", "abs", "pow", "larger", "smaller", "maximum", "minimum", "where", "cast"}
    | {"reshape", "transpose", "slice", "concat", "pad", "broadcast_to", "take", "take_nd", "pool", "resize"}
)
"""Ops after which a result that should be zero, or whole, still should be."""


def allow_fast_sums(graph: Graph, in_int8: bool = False) -> bool:
    """Mark the layers that meet the first two conditions. Their weights are examined only where that would pay.

    `in_int8`, the user has accepted the noise of rounding to 8 bits, so a level that flips does not count.
    """
    nodes = list(graph.walk())
    counted = [node for node in nodes if not (in_int8 and node.op == "quantize")]
    hidden, sensitive = _hidden_activations(nodes), _sensitive_values(counted)
    for node in nodes:
        if node.op in FLOAT_LAYERS:
            node.tolerates_fast_sums = node.operands[0] in hidden and node.outputs[0] not in sensitive
    return False


def may_sum_fast(layer: Layer) -> bool:
    """Whether the first three conditions hold."""
    weights = layer.weights.constant
    if not layer.node.tolerates_fast_sums or weights is None:
        return False
    return _look_learned(weights.reshape(-1, weights.shape[-1]))


def inverse_sizes(sizes: np.ndarray) -> np.ndarray:
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=np.abs(sizes) > 1e-37)


def row_blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Working on one at a time keeps temporaries small, and in cache."""
    rows = max(_BLOCK_ELEMENTS // matrix.shape[1], _FEWEST_ROWS_IN_BLOCK)
    return (matrix[start : start + rows] for start in range(0, len(matrix), rows))


@np.errstate(all="ignore")
def _look_learned(weights: np.ndarray) -> bool:
    by_output = functools.reduce(np.add, (np.abs(block).sum(0) for block in row_blocks(weights)))
    by_input = np.concatenate([np.abs(block).sum(1) for block in row_blocks(weights)])
    if not 0 < by_output.max() < np.inf:
        return False
    live_outputs, live_inputs = (each > _DEAD * np.sort(each)[-1 - len(each) // 10] for each in (by_output, by_input))
    zeros = np.zeros(len(by_output), int)
    for block, live in zip(row_blocks(weights), row_blocks(np.broadcast_to(live_inputs[:, None], weights.shape))):
        if (is_zero := block == 0).any():
            zeros += (is_zero & live).sum(0)
    if zeros[live_outputs].max() > _MOST_ZEROS_IN_COLUMN:
        return False
    columns = np.flatnonzero(live_outputs)
    sample = weights[:, columns[:: -(-len(columns) // _SAMPLED_COLUMNS)]][live_inputs]
    balanced = np.abs(sample) / by_input[live_inputs, None]
    dense = (balanced < _TINY * balanced.mean(0)).mean() <= _MOST_TINY
    mixed = _FEWEST_OF_EACH_SIGN < (sample > 0).mean() < 1 - _FEWEST_OF_EACH_SIGN
    distinct = (np.diff(np.sort(np.abs(sample), axis=0), axis=0) > 0).sum(0).mean()
    whole = (sample == np.rint(sample)).all()
    return bool(dense and mixed and distinct > min(len(sample) / 2, _ENOUGH_DISTINCT) and not whole)


def _hidden_activations(nodes: list[Node]) -> set[Value]:
    hidden: set[Value] = set()
    for node in nodes:
        mixes_channels = node.op in FLOAT_LAYERS and Layer(node).depth != 1
        embeds = node.op == "take" and node.operands[0].constant is not None
        if mixes_channels or embeds or node.regions or not hidden.isdisjoint(node.operands):
            hidden.update(node.outputs)
    return hidden


def _sensitive_values(nodes: list[Node]) -> set[Value]:
    """Those in which a small error becomes a large one."""
    switches = {node.operands[0] for node in nodes if _is_piecewise_activation(node)}
    sensitive: set[Value] = set()
    for node in reversed(nodes):
        compares = node.op in _COMPARISONS and node.outputs[0] not in switches
        truncates = node.op == "cast" and node.outputs[0].dtype.kind != "f"
        passes_on = node.op in _PASS_ERRORS_ON and node.outputs[0] in sensitive
        if compares or truncates or passes_on or node.op in _SENSITIVE:
            sensitive.update(node.operands)
        elif node.op == "div":
            sensitive.add(node.operands[1])
    return sensitive


def _is_piecewise_activation(node: Node) -> bool:
    """Such as PReLU's `where(x > 0, x, slope * x)`, whose pieces meet."""
    test = node.operands[0].producer if node.op == "where" else None
    return test is not None and test.op in _COMPARISONS and test.operands[0] is node.operands[1]
