"""What reading gives."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    text: str
    score: float
    """The mean probability of its characters."""
    box: tuple[tuple[int, int], ...]
    """Four (x, y) corners in the page's pixels, clockwise from the top left of the text as it is read."""


@dataclass(frozen=True)
class Page:
    source: str
    """Its file's path, or a name such as "<array 1>"."""
    number: int
    """Within its source, from 1."""
    width: int
    height: int
    lines: list[Line]
    """In reading order."""
    picture: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Blue, green and red, if `read` was asked to keep it."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def json_lines(self, source: str | None = None, ascii_only: bool = False) -> str:
        """An object for each line, with `source`, `page`, `text`, `score` and `box`."""
        where = {"source": source or self.source, "page": self.number}
        records = (where | line._replace(score=round(line.score, 4))._asdict() for line in self.lines)
        return "".join(json.dumps(record, ensure_ascii=ascii_only) + "\n" for record in records)
