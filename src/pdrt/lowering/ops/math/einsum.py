"""Einstein summation, as transposes and matrix products."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pdrt.errors import InputError
from pdrt.graph import Value, dims
from pdrt.lowering.helpers import diagonal_of, reduced_away, scalar_of_era
from pdrt.lowering.op import Op
from pdrt.lowering.ops.math.products import matrix_product
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import equal

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    """A tensor with a label for each axis."""

    value: Value
    labels: list[str]


def _labels(term: str, rank: int) -> list[str]:
    """The axes under an ellipsis are numbered from the right, since that is how they broadcast."""
    match = _TERM.fullmatch(term)
    hidden = rank - len(term.replace("...", ""))
    if not match or hidden < 0 or (hidden and not match[2]):
        raise InputError(f"{term!r} does not describe a tensor of rank {rank}")
    return [*match[1], *map(str, range(-hidden, 0)), *match[3]]


def _result_labels(equation: str, terms: Sequence[_Term]) -> list[str]:
    seen = [label for term in terms for label in term.labels]
    hidden = len({label for label in seen if not label.isalpha()})
    _, arrow, result = equation.partition("->")
    if not arrow:
        result = "..." + "".join(sorted(label for label in seen if label.isalpha() and seen.count(label) == 1))
    labels = _labels(result, len(result) - 3 + hidden if "..." in result else len(result))
    if len(set(labels)) < len(labels) or not set(labels) <= set(seen):
        raise InputError(f"the result of {equation!r} must name distinct axes of its operands")
    return labels


def _simplified(b: Builder, term: _Term, needed: Collection[str]) -> _Term:
    """Take the diagonal where a label repeats, and sum the axes that nothing else needs."""
    value, labels = term
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first, second, *_ = (axis for axis, label in enumerate(labels) if label == repeated)
        value = diagonal_of(b, value, 0, first, second)
        labels = [*(label for axis, label in enumerate(labels) if axis not in (first, second)), repeated]
    if summed := tuple(axis for axis, label in enumerate(labels) if label not in needed):
        value = reduced_away(b, value, "sum", summed)
    return _Term(value, [label for label in labels if label in needed])


def _arranged(b: Builder, term: _Term, labels: Sequence[str]) -> Value:
    return b.permute(term.value, [term.labels.index(label) for label in labels])


def _contract(b: Builder, left: _Term, right: _Term, needed: Collection[str]) -> _Term:
    left, right = _simplified(b, left, {*needed, *right.labels}), _simplified(b, right, {*needed, *left.labels})
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    lead, x, y = len(batch), _arranged(b, left, batch + rows + inner), _arranged(b, right, batch + inner + columns)
    row_sizes, column_sizes = x.shape[lead : lead + len(rows)], y.shape[lead + len(inner) :]
    x_inner, y_inner = x.shape[lead + len(rows) :], y.shape[lead : lead + len(inner)]
    inner_sizes = x_inner
    if not b.guess(equal(x_inner, y_inner)):  # a summed axis of size 1 broadcasts too
        inner_sizes = tuple(dims.maximum(*pair) for pair in zip(x_inner, y_inner))
        x = b.broadcast_to(x, shape=(*x.shape[:lead], *row_sizes, *inner_sizes))
        y = b.broadcast_to(y, shape=(*y.shape[:lead], *inner_sizes, *column_sizes))
    x = b.reshape(x, shape=(*x.shape[:lead], math.prod(row_sizes), math.prod(inner_sizes)))
    y = b.reshape(y, shape=(*y.shape[:lead], math.prod(inner_sizes), math.prod(column_sizes)))
    product = matrix_product(b, x, y) if inner else b.mul(x, y)
    return _Term(b.reshape(product, shape=(*product.shape[:lead], *row_sizes, *column_sizes)), batch + rows + columns)


@lowers("einsum", "einsum(Operands) -> Out, InnerCache, XShape")
def _einsum(b: Builder, op: Op) -> Value:
    equation, operands = op.text("equation").replace(" ", ""), op.inputs("Operands")
    spelt = equation.partition("->")[0].split(",")
    if len(spelt) != len(operands):
        raise InputError(f"{equation!r} does not describe {len(operands)} operands")
    total, *rest = terms = [_Term(value, _labels(term, value.rank)) for term, value in zip(spelt, operands)]
    result = _result_labels(equation, terms)
    for index, term in enumerate(rest):
        total = _contract(b, total, term, {*result, *(label for later in rest[index + 1 :] for label in later.labels)})
    return scalar_of_era(b, op, _arranged(b, _simplified(b, total, result), result))
