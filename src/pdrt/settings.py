"""How a model is to be compiled and run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pdrt.plugins import Options

if TYPE_CHECKING:
    from pdrt.runtime.profiling import Profile


class Pixels(NamedTuple):
    """The model's own input is `(pixel * scale - mean) / std`. `mean` and `std` may have a number for each channel."""

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    scale: float = 1 / 255


@dataclass(frozen=True)
class Settings:
    """Pickled models hold one, so a new field needs a default."""

    options: Options = field(default_factory=Options)
    optimizes: bool = True
    """False runs no optional pass, not even the backend's."""
    passes: tuple[str, ...] | None = None
    """The optional passes that the user listed, to which the backend adds its own. None means the default ones."""
    skipped_passes: frozenset[str] = frozenset()
    """Optional passes to leave out, whoever chose them."""
    plans_kept: int = 64
    """For each stage."""
    debug_dir: Path | None = None
    profile: Profile | None = None
    pixels: Pixels | None = None
    """If set, images are fed as uint8, channels last."""
    best_class: bool = False
    """Whether each output gives way to the position and the value of the largest element of each row."""
