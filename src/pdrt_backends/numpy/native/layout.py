"""The words that Python and the native executor exchange.

A table is int64 words: a header, then steps. A step is a header and its launches, each followed by its pointers and
sizes.
"""

from typing import Any, NamedTuple

LINE = 16
"""Words between counters, so that no two share a cache line or a prefetched pair of lines."""
ARRAY_DATA = object.__basicsize__
"""Where a NumPy array object keeps its data pointer: the first field of PyArrayObject."""


class TableHeader(NamedTuple):
    steps: Any
    threads: Any


class StepHeader(NamedTuple):
    words: Any
    launches: Any
    units: Any
    grain: Any
    bands: Any
    parts: Any
    slices: Any
    """A task is one of `bands` even shares of the units, cut at whole grains, by one of `slices` of the parts."""


class LaunchHeader(NamedTuple):
    words: Any
    function: Any
    factor: Any
    parts: Any
    """If not 0, the launch does all its parts whatever the task says."""
    pointers: Any
    timer: Any


class Address(NamedTuple):
    """A pointer: `bases[base] + offset + thread * per_thread - first unit of the band * per_unit`."""

    base: Any
    offset: Any
    per_thread: Any = 0
    per_unit: Any = 0


class BadIndex(NamedTuple):
    """What a kernel reports, in an array that follows the segment's outputs."""

    occurred: Any
    given: Any
    size: Any
    from_end: Any


class Request(NamedTuple):
    """What Python passes for one run. The ids of the arrays in `bases` follow it."""

    table: Any
    timers: Any
    with_workers: Any
    arrays: Any


class Job(NamedTuple):
    """What the caller's thread shares with the workers."""

    table: Any
    timers: Any
    bases: Any
    joined: Any


class PoolHeader(NamedTuple):
    """Each worker then has a line that starts with a Mailbox."""

    workers: Any
    walk: Any
    acquire: Any
    release: Any
    give_way: Any


class Mailbox(NamedTuple):
    state: Any
    lock: Any
    pool: Any


ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
MAX_ARRAYS = 4096
MAX_THREADS = 64
