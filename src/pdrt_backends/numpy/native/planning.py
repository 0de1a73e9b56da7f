"""The functions in a table's size arithmetic, most of which cut a step into tasks. They run for each new shape."""

import struct

_SHARED_CYCLES = 6_000
"""Less work than this is done sooner by one thread than it is shared."""
_TASK_CYCLES = 30_000
_TASKS_PER_THREAD = 8
_WEIGHT_BYTES_PER_CYCLE = 16
_BANDS_FOR_HEAVY_WEIGHTS = 8


def _ceil(a: int, b: int) -> int:
    return -(-a // max(b, 1))


def _task_count(cycles: int, threads: int) -> int:
    if threads == 1 or cycles < _SHARED_CYCLES:
        return 1
    return threads * max(1, min(cycles // (threads * _TASK_CYCLES), _TASKS_PER_THREAD))


def band_count(units: int, cycles: int, bytes_: int, least: int, threads: int, budget: int) -> int:
    """Enough bands to stay in cache and to share out evenly, if each can still have `least` units."""
    bands = min(max(_task_count(units * cycles, threads), _ceil(units * bytes_, budget)), units // least)
    return min(_ceil(bands, threads) * threads, units) if bands > 1 else min(units, 1)


def usable_grain(units: int, grain: int, bands: int, threads: int) -> int:
    """`grain`, unless bands of whole grains would be empty or leave one thread much more to do than another."""
    grains = _ceil(units, grain)
    return (
        grain
        if grains >= bands
        and (_ceil(grains, threads) * threads * grain - units) * 16 <= units + 16 * grain * (bands == 1)
        else 1
    )


def longest_band(units: int, grain: int, bands: int) -> int:
    return _ceil(_ceil(units, grain), bands) * grain


def slice_count(units: int, bands: int, parts: int, cycles: int, weights: int, threads: int) -> int:
    """Slices of the parts, for when bands alone do not give every thread enough tasks."""
    return max(1, min(parts, _ceil(_task_count(units * cycles + weights // _WEIGHT_BYTES_PER_CYCLE, threads), bands)))


def splits(units: int, least: int, passed: int, heavy_weights: int, threads: int) -> int:
    """Bands make every thread read all the weights; splitting makes threads pass their results to each other."""
    weights_dominate = units < _BANDS_FOR_HEAVY_WEIGHTS * least * threads and heavy_weights * threads > passed
    return int(threads > 1 and (units < threads or weights_dominate))


def threads_for(threads: int, *task_counts: int) -> int:
    return threads if max(task_counts, default=0) > 1 else 1


def most(*sizes: int) -> int:
    return max(sizes, default=0)


def fetch_pace(bytes_: int, units: int, cached: int) -> int:
    return bytes_ // units if units and bytes_ > cached else 0


def float_bits(number: float) -> int:
    return int(struct.unpack("i", struct.pack("f", number))[0])
