"""Links compiled models, plans them for each shape, and runs them."""

from pdrt.runtime.engine import Engine
from pdrt.settings import Settings

__all__ = ["Engine", "Settings"]
