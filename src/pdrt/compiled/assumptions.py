"""What one variant of a model is built on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

Question = tuple[str, int]
"""About sizes that depend on data: the Paddle op that asks it, and how many it has asked on the way there."""
Answers = tuple[tuple[Question, bool], ...]
Shapes = tuple[tuple[int, ...] | None, ...]


class InputForm(NamedTuple):
    dtype: np.dtype[Any]
    rank: int
    lod_levels: int


class Assumptions(NamedTuple):
    forms: tuple[InputForm, ...] | None = None
    """Of the inputs, then of the state. None means as the files have them."""
    state: tuple[str, ...] = ()
    """The weights that a run writes and the next one reads."""
    examples: tuple[Shapes, ...] = ()
    """The shapes of the core graph's inputs in runs that no earlier variant served, the one in hand last."""
    answers: Answers = ()
    """Where none is given, lowering takes the likely one."""
