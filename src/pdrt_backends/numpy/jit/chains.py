"""Groups launches into chains that run band by band with no barrier between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pdrt.compiler.buffers import Buffer
from pdrt.graph import dims
from pdrt.graph.dims import Size, exact_quotient, typical
from pdrt_backends.numpy.jit.launch import Access, Launch, Passed, Stream, Streams
from pdrt_backends.numpy.jit.selection import FLOAT32
from pdrt_backends.numpy.native.planning import fetch_pace
from pdrt_backends.numpy.native.target import Target

_MOST_STREAMS = 4
_GROWTH = 1.9
_FEWEST_UNITS = 6
"""Units may grow from pixels to lines, but not to whole images, which would leave threads idle."""


@dataclass(eq=False)
class Chain:
    """One unit of the chain is `factors[i]` units of `launches[i]`."""

    units: Size
    launches: list[Launch]
    factors: list[Size]

    def accesses(self) -> list[Access]:
        return [access for launch in self.launches for access in launch.accesses]

    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(access.buffer for access in self.accesses()))

    def join(self, launch: Launch, target: Target) -> bool:
        """Add `launch` if each band of it needs only the same band of the launches before."""
        if not self._passes_locally(launch):
            return False
        held = sum(each.weights for each in self.launches)
        if min(held, launch.weights) > 0 and held + launch.weights > target.l2_bytes // 2:
            return False
        factor = exact_quotient(launch.units, self.units)
        if factor is None:
            coarser = exact_quotient(self.units, launch.units)
            if coarser is None or typical(launch.units) < min(typical(self.units), _FEWEST_UNITS):
                return False
            self.units = launch.units
            self.factors = [each * coarser for each in self.factors]
            factor = 1
        self.launches.append(launch)
        self.factors.append(factor)
        return True

    def could_join(self, launches: Sequence[Launch], target: Target) -> bool:
        trial = Chain(self.units, [*self.launches], [*self.factors])
        return all(trial.join(launch, target) for launch in launches)

    def _passes_locally(self, reader: Launch) -> bool:
        reads = [access for access in reader.accesses if not access.writes]
        writes = [access for access in self.accesses() if access.writes]
        passed = {access.buffer for access in reads} & {access.buffer for access in writes}
        return all(access.local for access in (*reads, *writes) if access.buffer in passed)

    def fetch_ahead(self, private: set[Buffer], l2_bytes: int, threads: Size) -> None:
        """Have the longest matrix product ask for the next band's data, which memory then sends while it computes."""
        hiders = [launch for launch in self.launches if launch.hides_fetches]
        if not hiders:
            return
        longest = max(hiders, key=lambda launch: typical(launch.units * launch.cycles))
        accesses = [each for each in self.accesses() if each.buffer not in private]
        swept = {each.buffer: each for each in accesses if each.local or each.lead is not None}
        streams = [
            Stream(
                Access(buffer, each.dtype, 0 if each.lead is None else each.lead),
                dims.apply(fetch_pace, buffer.bytes, longest.units, l2_bytes * threads),
            )
            for buffer, each in swept.items()
            if typical(buffer.bytes) > l2_bytes // 2
        ]
        for hider in hiders:
            used = streams[:_MOST_STREAMS] if hider is longest else []
            unused = [Stream(Access(hider.accesses[0].buffer, FLOAT32), 0)] * (_MOST_STREAMS - len(used))
            each = tuple(Stream(start, Passed(pace)) for start, pace in (*used, *unused))
            hider.add(streams=Streams(Passed(len(used)), each))


def needed(launches: Sequence[Launch]) -> list[Launch]:
    """Drop launches whose result nothing reads, such as a transpose that its reader looked through."""
    read: set[Buffer] = set()
    kept = []
    for launch in reversed(launches):
        wanted = any(access.writes and (access.buffer in read or access.buffer.value) for access in launch.accesses)
        if wanted and launch.units != 0:
            read.update(access.buffer for access in launch.accesses if not access.writes)
            kept.append(launch)
    return kept[::-1]


def chain(launches: Sequence[Launch], target: Target) -> list[Chain]:
    """Put each launch in the chain that makes its last input or, failing that, in a new one straight after it."""
    chains: list[Chain] = []
    writers: dict[Buffer, set[Chain]] = {}
    for group in _groups(launches):
        sources = [buffer for launch in group for buffer in launch.buffers(writes=False)]
        producers = {each for buffer in sources for each in writers.get(buffer, ())}
        position = max(map(chains.index, producers), default=len(chains) - 1)
        follows_producer = bool(producers) and chains[position].could_join(group, target)
        for launch in group:
            may_join = follows_producer or launch is not group[0]
            if not (may_join and chains[position].join(launch, target)):
                position += 1
                chains.insert(position, Chain(launch.units, [launch], [1]))
            for buffer in launch.buffers(writes=True):
                writers.setdefault(buffer, set()).add(chains[position])
    return chains


def _groups(launches: Sequence[Launch]) -> Iterator[list[Launch]]:
    """Some launches wait for the first reader of their result, so that the larger tensor is swept only once."""
    waiting: dict[Buffer, list[Launch]] = {}
    readers = Counter(buffer for launch in launches for buffer in launch.buffers(writes=False))
    local_reads = {each.buffer for launch in launches for each in launch.accesses if each.local and not each.writes}
    local_writers = Counter(
        each.buffer for launch in launches for each in launch.accesses if each.local and each.writes
    )

    for launch in launches:
        result, *others = launch.buffers(writes=True)
        is_temporary = not others and result.value is None
        bytes_read = sum(typical(each.bytes) for each in launch.buffers(writes=False))
        expands = typical(result.bytes) >= _GROWTH * bytes_read
        has_one_local_reader = readers[result] == 1 and result in local_reads
        follows_nothing = not any(each.local and not each.writes for each in launch.accesses)
        fills_a_part = local_writers[result] > 1 and follows_nothing
        if is_temporary and expands and (has_one_local_reader or fills_a_part):
            waiting.setdefault(result, []).append(launch)
        else:
            yield list(_with_awaited(launch, waiting))


def _with_awaited(launch: Launch, waiting: dict[Buffer, list[Launch]]) -> Iterator[Launch]:
    for earlier in [each for buffer in launch.buffers(writes=False) for each in waiting.pop(buffer, ())]:
        yield from _with_awaited(earlier, waiting)
    yield launch
