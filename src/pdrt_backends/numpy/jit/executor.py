"""The native loop that runs a table of steps on several threads, with no Python and no GIL.

Every thread walks every step. It claims tasks from its own range first, so data stays in the core that made
it, and then from the others' ranges, so nobody waits for a thread that has not woken.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt_backends.numpy.jit import library
from pdrt_backends.numpy.jit.emitter import Emitter, Int, Pointer, Reg
from pdrt_backends.numpy.jit.launch import MAX_POINTERS
from pdrt_backends.numpy.native.layout import (
    ABSOLUTE,
    ARENA,
    ARRAY_DATA,
    FIRST_ARRAY,
    LINE,
    MAX_ARRAYS,
    Address,
    Job,
    LaunchHeader,
    Mailbox,
    PoolHeader,
    Request,
    StepHeader,
    TableHeader,
)
from pdrt_backends.numpy.native.target import Target

_IDLE, _ASLEEP = 0, 1  # Otherwise a mailbox holds the address of a job, plus 1 once the worker has taken it.
_SPINS_BEFORE_YIELDING = 256
_IDLE_SPINS = 2500


def _read(words: Pointer, record: Any) -> Any:
    return record(*(words[index] for index in range(len(record._fields))))


def _pointer(word: Reg) -> Pointer:
    return Pointer(word.convert("inttoptr", "ptr"), "i64")


def _call(function: Reg, *arguments: Reg) -> None:
    function.k.do(f"call void {_pointer(function).address.name}({', '.join(map(str, arguments))})")


def _peek(at: Pointer) -> Reg:
    return at.k.op("i64", f"load atomic i64, {at.address} acquire, align 8")


def _add(at: Pointer, amount: Int) -> Reg:
    return at.k.op("i64", f"atomicrmw add {at.address}, {at.k.integer(amount)} acq_rel")


def _swap(at: Pointer, old: Int, new: Int) -> Reg:
    k = at.k
    pair = k.op("{i64,i1}", f"cmpxchg {at.address}, {k.integer(old)}, {k.integer(new)} acq_rel acquire")
    return k.op("i1", f"extractvalue {pair}, 1")


def _spin_while(k: Emitter, pool: Pointer, waiting: Callable[[Reg], Reg]) -> None:
    """`waiting(spins)`. Giving way lets a thread that shares this core finish the work that is awaited."""
    with k.when(waiting(k.integer(0))):
        state: list[Any] = [0]
        with k.repeat(state):
            (spins,) = state
            if k.target.is_x86:
                k.call("void", "llvm.x86.sse2.pause", overload=None)
            with k.when(spins > _SPINS_BEFORE_YIELDING):
                _call(_read(pool, PoolHeader).give_way, k.constant(0, "i32"))
            state[:] = [spins + 1, waiting(spins)]


def _run_task(k: Emitter, job: Job, step: Pointer, task: Reg, thread: Reg) -> None:
    header = _read(step, StepHeader)
    grains, band, slice_ = (header.units + header.grain - 1) // header.grain, task % header.bands, task // header.bands
    start, stop = (k.smaller(grains * each // header.bands * header.grain, header.units) for each in (band, band + 1))
    first_part, last_part = (header.parts * each // header.slices for each in (slice_, slice_ + 1))
    pointers, timed = k.stack("i64", MAX_POINTERS), job.timers.differs(0)
    offset: list[Any] = [len(StepHeader._fields)]
    for _ in k.loop(0, header.launches, carry=offset):
        launch = _read(step + offset[0], LaunchHeader)
        addresses = step + (offset[0] + len(LaunchHeader._fields))
        for index in k.loop(0, launch.pointers):
            at = _read(addresses + index * len(Address._fields), Address)
            pointers[index] = _pointer(job.bases)[at.base] + at.offset + thread * at.per_thread - start * at.per_unit
        sizes, whole = addresses + launch.pointers * len(Address._fields), launch.parts.differs(0)
        parts = k.select(whole, 0, first_part), k.select(whole, launch.parts, last_part)
        began = [k.integer(0)]
        with k.when(timed, began):
            began[0] = k.call("i64", "llvm.readcyclecounter", overload=None)
        _call(launch.function, pointers.address, sizes.address, start * launch.factor, stop * launch.factor, *parts)
        with k.when(timed):
            _add(_pointer(job.timers) + launch.timer, k.call("i64", "llvm.readcyclecounter", overload=None) - began[0])
        offset[0] += launch.words


def _walk(k: Emitter, pool: Pointer, shared: Pointer, thread: Reg) -> None:
    job = _read(shared, Job)
    table = _pointer(job.table)
    steps, threads = _read(table, TableHeader)
    if k.target.is_x86:  # Denormals cost a hundred cycles each on some processors. The mode is restored below.
        modes = k.stack("i32", 2)
        k.call("void", "llvm.x86.sse.stmxcsr", modes.address, overload=None)
        modes[1] = modes[0] | 0x8040
        k.call("void", "llvm.x86.sse.ldmxcsr", (modes + 1).address, overload=None)
    offset: list[Any] = [len(TableHeader._fields)]
    for index in k.loop(0, steps, carry=offset):
        step = table + offset[0]
        header = _read(step, StepHeader)
        tasks = header.bands * header.slices
        done = _pointer(_pointer(job.bases)[ARENA]) + index * (threads + 1) * LINE
        for turn in k.loop(0, k.select(tasks > 1, threads, k.select(thread.equals(0), tasks, 0))):
            owner = (thread + turn) % threads
            first, last = ((tasks * each + threads - 1) // threads for each in (owner, owner + 1))
            claimed = done + (owner + 1) * LINE
            with k.when(first + _peek(claimed) < last):
                finished: list[Any] = [0]
                with k.repeat(finished):
                    task = first + _add(claimed, 1)
                    with k.when(task < last):
                        _run_task(k, job, step, task, thread)
                    finished[:] = [finished[0] + (task < last).convert("zext", "i64"), task + 1 < last]
                _add(done, finished[0])
        _spin_while(k, pool, lambda _, done=done, tasks=tasks: _peek(done) < tasks)  # type: ignore[misc]
        offset[0] += header.words
    if k.target.is_x86:
        k.call("void", "llvm.x86.sse.ldmxcsr", modes.address, overload=None)


def _run(k: Emitter, pool: Pointer, words: Pointer) -> None:
    """The caller's side: offer the job to idle workers, walk it, and take back the offers that nobody took."""

    def data(array_id: Reg) -> Reg:
        return _pointer(array_id + ARRAY_DATA)[0]

    request, header = _read(words, Request), _read(pool, PoolHeader)
    bases, shared = k.stack("i64", FIRST_ARRAY + MAX_ARRAYS), k.stack("i64", LINE)
    bases[ABSOLUTE] = 0
    for index in k.loop(0, request.arrays):
        bases[ARENA + index] = data(words[len(Request._fields) + index])
    table = data(request.table)
    steps, threads = _read(_pointer(table), TableHeader)
    for counter in k.loop(0, steps * (threads + 1)):
        _pointer(bases[ARENA])[counter * LINE] = 0
    for index, word in enumerate(Job(table, request.timers, bases.word, 0)):
        shared[index] = word
    job, workers = shared.word, k.select(request.with_workers > 0, header.workers, 0)
    wanted = [threads - 1]
    for worker in k.loop(0, workers, carry=wanted):
        mailbox = pool + (worker + 1) * LINE
        state = _peek(mailbox)
        with k.when((wanted[0] > 0) & (state <= _ASLEEP), wanted), k.when(_swap(mailbox, state, job), wanted):
            with k.when(state.equals(_ASLEEP)):
                _call(header.release, _pointer(_read(mailbox, Mailbox).lock).address)
            wanted[0] -= 1
    _call(header.walk, pool.address, shared.address, k.integer(0))
    for worker in k.loop(0, workers):
        mailbox = pool + (worker + 1) * LINE
        _swap(mailbox, job, _IDLE)
        _spin_while(k, pool, lambda _, mailbox=mailbox: _peek(mailbox).equals(job + 1))  # type: ignore[misc]


def _serve(k: Emitter, mailbox: Pointer) -> None:
    """A worker's life: stay awake briefly after a job, since another often follows, and then sleep on its lock."""
    pool, forever = _pointer(_read(mailbox, Mailbox).pool), list[Any]()
    with k.repeat(forever):
        header = _read(pool, PoolHeader)
        _spin_while(k, pool, lambda spins: _peek(mailbox).equals(_IDLE) & (spins < _IDLE_SPINS))
        with k.when(_swap(mailbox, _IDLE, _ASLEEP)):
            _call(header.acquire, _pointer(_read(mailbox, Mailbox).lock).address, k.constant(1, "i32"))
        job = _peek(mailbox)
        with k.when(job > _ASLEEP), k.when(_swap(mailbox, job, job + 1)):
            thread = _add(_pointer(job) + Job._fields.index("joined"), 1) + 1
            _call(header.walk, pool.address, _pointer(job).address, thread)
            k.do(f"store atomic i64 {_IDLE}, {mailbox.address} release, align 8")
        forever.append(k.constant(1, "i1"))


FUNCTIONS: dict[str, Callable[..., None]] = {"walk": _walk, "run": _run, "serve": _serve}


def source(name: str, target: Target) -> str:
    k = Emitter(target)
    pointers = [
        Pointer(Reg(k, "ptr", f"%{each}"), "i64") for each in ("first", "second")[: 1 if name == "serve" else 2]
    ]
    thread = [Reg(k, "i64", "%thread")] * (name == "walk")
    FUNCTIONS[name](k, *pointers, *thread)
    return k.module(library.ENTRY, [*(each.address for each in pointers), *thread])


def object_codes(target: Target) -> tuple[np.ndarray, ...]:
    """The caller's entry, the walk, and a worker's life."""
    functions = [
        library.KernelSource(name, functools.partial(source, name, target)) for name in ("run", "walk", "serve")
    ]
    return tuple(library.object_codes(functions, target))
