import numpy as np
import pytest

from pdrt.ocr.order import reading_order


def line(left, row, length):
    return [(left, 30 * row), (left + length, 30 * row), (left + length, 30 * row + 24), (left, 30 * row + 24)]


def column(left, rows, length=300):
    return [line(left, row, length) for row in rows]


LAYOUTS = {
    "a receipt": [line(left, row, length) for row in range(6) for left, length in ((0, 260), (400, 60))],
    "a table": [line(150 * cell, row, 100) for row in range(5) for cell in range(4)],
    "three columns": [*column(0, range(6)), *column(330, range(6)), *column(660, range(4))],
    "columns that are out of step": [*column(0, range(6)), *column(330, np.arange(6) + 0.5)],
    "a title and a footer": [line(200, 0, 240), *column(0, range(1, 6)), *column(330, range(1, 6)), line(0, 10, 80)],
    "two blocks of columns": [
        *(*column(0, range(4)), *column(330, range(4))),
        line(0, 4, 630),
        *(*column(0, range(5, 9)), *column(330, range(5, 9))),
    ],
    "paragraphs": [*column(0, range(3)), line(0, 3, 90), line(40, 4, 260), *column(0, range(5, 8))],
    "nothing": [],
}


@pytest.mark.parametrize("degrees", [0, 3, -20, 90, 180])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_lines_come_as_a_person_reads_them(layout, degrees):
    random, angle = np.random.default_rng(0), np.radians(degrees)
    boxes = np.reshape(LAYOUTS[layout], (-1, 4, 2)) + random.uniform(-2, 2, (len(LAYOUTS[layout]), 1, 2))
    shuffled = random.permutation(len(boxes))
    turned = boxes[shuffled] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    assert shuffled[reading_order(turned)].tolist() == list(range(len(boxes)))
