"""The pretended hardware, and a record of what was done to it."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field


class Current(threading.local):
    device = 0
    stream = None
    allocator = None


@dataclass
class Machine:
    devices: int = 2
    driver: int = 13000
    capability: str = "75"
    """Too old for the generated kernels, so that every op runs its `xp` kernel."""
    multiprocessors: int = 4
    memory: int = 1 << 40
    """The most bytes that one allocation can have."""
    load_kernel: Callable | None = None
    """Turns a cubin into a function of (grid, arguments), whose `types` are NumPy's for those."""
    fault: int = 0
    """The status of a crash on the card."""
    handles: weakref.WeakValueDictionary = field(default_factory=weakref.WeakValueDictionary)
    """Streams and functions by their `ptr`."""
    counts: Counter = field(default_factory=Counter)
    allocations: weakref.WeakValueDictionary = field(default_factory=weakref.WeakValueDictionary)
    """NumPy arrays by address, for the device memory whose address was asked for."""
    bytes_held: int = 0
    """By memory pools, for uploads and `empty`."""
    current: Current = field(default_factory=Current)


now = Machine()


def record(event):
    """Count something other than a kernel launch. A graph could not replay it, so it is refused during capture."""
    if now.current.stream is not None and now.current.stream.is_capturing():
        raise RuntimeError(f"{event} while the stream is capturing")
    now.counts[event] += 1


def allocation_at(address):
    """Its start and end."""
    blocks = list(now.allocations.items())
    return next((start, start + block.nbytes) for start, block in blocks if start <= address < start + block.nbytes)
