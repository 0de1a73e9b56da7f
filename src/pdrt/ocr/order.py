"""Reading order: rows from the top, except that columns of running text are read one after another."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_FEWEST_LINES_IN_COLUMN = 3
_SHORTEST_PROSE = 7
"""A line's length over its thickness. A table's cells and a receipt's prices are shorter, and keep to their rows."""
_FULL = 0.7
"""Of its column's width. Most lines of running text are at least so long."""
_WIDEST_GAP = 2.5
"""In lines. A wider gap across the page ends the columns, so that a footer follows them all."""


class _Span(NamedTuple):
    """A line, on the page turned so that its text is level."""

    left: float
    right: float
    middle: float
    thickness: float
    position: int


def reading_order(boxes: np.ndarray) -> list[int]:
    """`boxes` are [lines, 4, 2], from the top left as read. So skewed, turned and vertical text all come out level."""
    corners = boxes[..., 0] + 1j * boxes[..., 1]
    along = corners[:, 1] - corners[:, 0]
    level = corners * np.exp(-1j * _slant(along))
    thicknesses = np.abs(corners[:, 3] - corners[:, 0])
    columns = level.real.min(1), level.real.max(1), level.imag.mean(1), thicknesses, np.arange(len(boxes))
    return [span.position for span in _ordered(list(map(_Span, *(each.tolist() for each in columns))))]


def _slant(along: np.ndarray) -> float:
    """The median angle, by length, about the mean direction."""
    if not len(along):
        return 0
    mean = np.angle(along.sum())
    angles = np.angle(along * np.exp(-1j * mean))
    order = np.argsort(angles)
    lengths = np.abs(along[order]).cumsum()
    return float(mean + angles[order[np.searchsorted(lengths, lengths[-1] / 2)]])


def _ordered(spans: list[_Span]) -> Iterator[_Span]:
    rows = _rows(spans)
    start = 0
    while start < len(rows):
        stop, gutter = _columns_from(rows, start)
        block = [span for row in rows[start:stop] for span in row]
        if gutter is None:
            yield from sorted(block)
        else:
            yield from _ordered([span for span in block if span.left + span.right < 2 * gutter])
            yield from _ordered([span for span in block if span.left + span.right >= 2 * gutter])
        start = stop


def _rows(spans: list[_Span]) -> list[list[_Span]]:
    rows: list[list[_Span]] = []
    for span in sorted(spans, key=lambda span: span.middle):
        if rows and _continues(rows[-1], span):
            rows[-1].append(span)
        else:
            rows.append([span])
    return rows


def _continues(row: list[_Span], span: _Span) -> bool:
    is_level = span.middle - row[0].middle < (span.thickness + row[0].thickness) / 4
    return is_level and all(min(span.right, each.right) - max(span.left, each.left) <= span.thickness for each in row)


def _columns_from(rows: list[list[_Span]], start: int) -> tuple[int, float | None]:
    """Where the longest block of columns from row `start` stops, and its first gutter; or that one row, and None."""
    covered: list[tuple[float, float]] = []
    stop, gutters = start + 1, list[float]()
    for at, row in enumerate(rows[start:], start):
        if at > start and row[0].middle - rows[at - 1][0].middle > (1 + _WIDEST_GAP) * row[0].thickness:
            break
        # A box has margins, which may reach into a narrow gutter.
        grown = _merged(
            [*covered, *((each.left + each.thickness / 4, each.right - each.thickness / 4) for each in row)]
        )
        if len(grown) == 1 and (gutters or at - start >= _FEWEST_LINES_IN_COLUMN):
            break
        covered, stop = grown, at + 1
        gutters = [(before[1] + after[0]) / 2 for before, after in pairwise(covered)]
    block = [span for row in rows[start:stop] for span in row]
    edges = [-np.inf, *gutters, np.inf]
    centres = [(span.left + span.right) / 2 for span in block]
    strips = [[s for s, centre in zip(block, centres) if low <= centre < high] for low, high in pairwise(edges)]
    prose = [index for index, strip in enumerate(strips) if _is_prose(strip)]
    return (stop, edges[prose[0] + 1]) if len(prose) > 1 else (start + 1, None)


def _merged(intervals: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted(intervals):
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(merged.pop()[1], high)
        merged.append((low, high))
    return merged


def _is_prose(strip: list[_Span]) -> bool:
    if len(strip) < _FEWEST_LINES_IN_COLUMN:
        return False
    width = max(span.right for span in strip) - min(span.left for span in strip)
    long = [span for span in strip if span.right - span.left >= max(_FULL * width, _SHORTEST_PROSE * span.thickness)]
    return 2 * len(long) >= len(strip)
