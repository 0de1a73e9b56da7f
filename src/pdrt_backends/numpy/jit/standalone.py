"""Compiles one kernel to run on the worker threads, outside any model."""

from collections.abc import Callable
from typing import Any

from pdrt.compiler.buffers import Buffer
from pdrt_backends.numpy.jit import library
from pdrt_backends.numpy.jit.chains import Chain
from pdrt_backends.numpy.jit.emitter import Emitter
from pdrt_backends.numpy.jit.launch import Access, Launch, Work
from pdrt_backends.numpy.jit.selection import FLOAT32
from pdrt_backends.numpy.jit.table import Table
from pdrt_backends.numpy.native.segment import SegmentImage
from pdrt_backends.numpy.native.target import Target

_UNITS = 64
_LONG = 1 << 20


def standalone_image(generator: Callable[..., None], arrays: int, target: Target) -> SegmentImage:
    """Of `generator(k, work, pointers, units_in_all)`, with that many pointers."""
    buffers = [Buffer(0) for _ in range(arrays)]
    launch = Launch(generator, _UNITS, _LONG, pointers=[Access(each, FLOAT32) for each in buffers], units_in_all=_UNITS)
    table = Table([Chain(_UNITS, [launch], [1])], buffers, {}, target)
    return table.image(library.object_codes(table.functions, target))


def copy_image(target: Target) -> SegmentImage:
    return standalone_image(copy_bytes, 3, target)


def copy_bytes(k: Emitter, work: Work, pointers: Any, units_in_all: int) -> None:
    """The pointers are the target, the source, and the length in bytes."""
    target, source, length = pointers[0].as_("i8"), pointers[1].as_("i8"), pointers[2].as_("i64")[0]
    start, stop = (length * unit // units_in_all for unit in (work.start, work.stop))
    arguments = (target + start).address, (source + start).address, stop - start, k.constant(0, "i1")
    k.call("void", "llvm.memcpy.p0.p0.i64", *arguments, overload=None)
