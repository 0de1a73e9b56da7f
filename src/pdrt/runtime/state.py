"""The weights that a program writes, as the latest run left them."""

import os
import threading
import weakref
from collections.abc import Mapping

import numpy as np

_states: "weakref.WeakSet[State]" = weakref.WeakSet()


class State:
    """A run holds `lock`, and replaces `arrays` only if it succeeds. The arrays themselves never change."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays, self.lock = dict(arrays), threading.RLock()
        _states.add(self)


def _unlock_all() -> None:
    """A forked child has none of the threads that may have held them."""
    for state in _states:
        state.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
