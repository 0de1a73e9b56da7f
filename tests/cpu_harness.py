"""Runs a core graph on the compiled kernels, between guard pages, beside the plain kernels."""

import ctypes
import mmap
import sys
from dataclasses import replace

import numpy as np
import pytest

from pdrt import plugins
from pdrt.compiled.records import Segment
from pdrt.compiler.assembler import assemble
from pdrt.errors import InputError
from pdrt.graph import Graph
from pdrt.ops.builder import Builder
from pdrt.ops.registry import Type
from pdrt.passes.core import OPTIMISATIONS
from pdrt.passes.core.rewriting import remove_dead_nodes
from pdrt.plugins.recycling import Recycler
from pdrt.runtime.linker import Executable
from pdrt_backends.numpy.backend import NumpyBackend
from pdrt_backends.numpy.native import target
from pdrt_backends.numpy.native.arena import ArenaSession

LEVELS = list(target.X86_LEVELS) if target.host().is_x86 else ["native"]


def forbid_access(address, size):
    address, size = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(address, size, 1, ctypes.byref(ctypes.c_ulong()))  # PAGE_NOACCESS
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def target_at(level):
    """With small caches, so that small tensors are banded and blocked as large ones would be."""
    found = target.capped(level if level in target.X86_LEVELS else "")
    if level in target.X86_LEVELS and not found.features.issuperset(target.X86_LEVELS[level].split()):
        pytest.skip(f"this processor has no {level}")
    return replace(found, l2_bytes=64 << 10, has_spare_adders=level == "avx512")


def guarded(size, at_end):
    """`size` bytes of NaN, flush against a page that kills the process when touched."""
    page, length = mmap.PAGESIZE, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    block[:] = 0xFF
    for guard in 0, page + length:
        forbid_access(block.ctypes.data + guard, page)
    start = page + (length - size if at_end else 0)
    return block[start : start + size]


def guarded_array(shape, dtype, at_end):
    return guarded(int(np.prod(shape)) * np.dtype(dtype).itemsize, at_end).view(dtype).reshape(shape)


def graph_of(build, shapes, dtype="float32"):
    """In a shape, a string names a size that is known only at run time."""
    graph = Graph()
    b, known = Builder(graph), {}
    for shape in shapes:
        value = b.new_value(Type(dtype, tuple(known.get(size) if isinstance(size, str) else size for size in shape)))
        known |= {name: size for name, size in zip(shape, value.shape) if isinstance(name, str)}
        graph.inputs.append(value)
    results = build(b, *graph.inputs)
    graph.outputs = results if isinstance(results, list) else [results]
    remove_dead_nodes(graph)
    return graph


def optimised(graph):
    for rewrite in OPTIMISATIONS.values():
        rewrite(graph)
    return graph


def plain(graph):
    backend = plugins.installed().open_backend(plugins.Options(compiled=False))
    executable = Executable(assemble(graph, backend), backend, 4)
    return lambda *arrays: executable.run(backend.new_session(), arrays)


class Compiled:
    def __init__(self, graph, level, threads=3, at_end=True):
        backend, self.at_end = NumpyBackend(plugins.Options()), at_end
        backend.target, backend.threads = target_at(level), threads
        record = assemble(graph, backend)
        images = [image._replace(weights=tuple(map(self._guarded_copy, image.weights))) for image in record.segments]
        self.executable = Executable(record._replace(segments=images), backend, 4)
        steps = [step.work for stage in record.body.stages for step in stage.steps]
        self.plain_ops = [step.op for step in steps if not isinstance(step, Segment)]
        self.kernels = {name for image in images for _, name in image.launches}

    def _guarded_copy(self, array):
        copy = guarded_array(array.shape, array.dtype, self.at_end)
        copy[...] = array
        return copy

    def __call__(self, *arrays):
        session, copies = ArenaSession(Recycler()), list(map(self._guarded_copy, arrays))
        session.reserve = lambda size: guarded(size, self.at_end)
        session.empty = lambda shape, dtype: guarded_array(shape, dtype, self.at_end)
        return self.executable.run(session, copies)


def random_inputs(random, shapes, largest, dtype="float32"):
    names = sorted({size for shape in shapes for size in shape if isinstance(size, str)})
    sizes = {name: int(random.integers(1, (3 if name == "n" else largest) + 1)) for name in names}
    return [
        (random.standard_normal([sizes.get(size, size) for size in shape]) * (1 if dtype == "float32" else 4)).astype(
            dtype
        )
        for shape in shapes
    ]


def assert_close(got, want, tolerance):
    for actual, expected in zip(got, want, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1e-3)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale * (expected.dtype.kind == "f"))


def compare(runner, reference, shapes, random, tolerance=2e-5, dtype="float32", sizes=(1, 2, 5, 9, 23, 40)):
    """On random sizes up to each of `sizes`. Sizes that do not fit the graph must be refused by both."""
    ran = 0
    for largest in (*sizes, *sizes[-1:] * 4):
        if ran and largest == sizes[-1] and ran >= len(sizes):
            break
        arrays = random_inputs(random, shapes, largest, dtype)
        try:
            want = reference(*arrays)
        except InputError:
            with pytest.raises(InputError):
                runner(*arrays)
            continue
        assert_close(runner(*arrays), want, tolerance)
        ran += 1
    assert ran
