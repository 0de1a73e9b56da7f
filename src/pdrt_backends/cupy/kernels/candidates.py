"""The ways to compute one step. Each is a few calls in a row, which hand on their work in one scratch buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xxhash

from pdrt.compiler.buffers import Buffer
from pdrt.compiler.operands import Operand, row_strides
from pdrt.graph.dims import Shape, Size, ceil_divide, typical
from pdrt.ops.layout import replaced
from pdrt_backends.cupy.kernels import gating, maps, products, rows
from pdrt_backends.cupy.kernels.code import Code, Kernel
from pdrt_backends.cupy.kernels.weights import Weights

SCRATCH = Buffer(0)
"""It lies at the end of the arena, and is as large as the chosen candidates need."""
_LONGEST_REDUCTION = 1024
_SPLITS, _SPLIT_TIER = (2, 4, 8, 16), 1
_SHALLOWEST_SPLIT, _SHALLOWEST_PART = 512, 128
"""Less than that saves less time than the second launch takes."""
_LARGE_SIDE, _CUBLAS_TILE = 256, 128

Writer = Callable[..., None]
"""Takes a `Code`, the results, and then what the op's `xp` kernel takes, with operands in place of arrays."""


class Gemm(NamedTuple):
    """A product by cuBLAS. Its call's arguments are the float32 result, the rows, their count and their pitch."""

    precision: str
    weights: Operand


class Call(NamedTuple):
    kernel: Kernel | Gemm
    programs: Size
    arguments: Sequence[tuple[Operand | Size | float, str]]
    """Each with its Triton type."""


@dataclass(frozen=True, eq=False)
class Candidate:
    calls: tuple[Call, ...]
    scratch_bytes: Size = 0
    fill: tuple[float, float] = 0, math.inf
    """It is worth timing where its first call has between these many programs for each multiprocessor."""

    def suits(self, fill: float) -> bool:
        return self.fill[0] <= fill <= self.fill[1]

    @functools.cached_property
    def identity(self) -> str:
        """Equal for two layers that differ only in their weights' values and their place in the model."""
        kernels = [(k.precision, k.weights.shape) if isinstance(k, Gemm) else k for k, _, _ in self.calls]
        constants = [each for call in self.calls for each, _ in call.arguments if type(each) is int]
        return xxhash.xxh3_128_hexdigest(repr((kernels, constants)).encode())


@dataclass(frozen=True)
class Work:
    """What is to be computed."""

    name: str
    precision: str
    rounded: Container[Buffer]
    outs: list[Operand]
    inputs: list[Any]
    attrs: dict[str, Any]

    def call(self, write: Writer, *operands: Operand | None, tier: int = 0, **attrs: Any) -> Call:
        code = Code(self.precision, tier, self.rounded)
        write(code, *operands, **attrs)
        kernel = code.finish(f"pdrt_{self.name}")
        return Call(
            kernel, code.programs, [(each, type_) for each, (_, type_) in zip(code.arguments, kernel.parameters)]
        )


Proposer = Callable[[Work], Iterator[Candidate]]


def _scratch(shape: Shape) -> Operand:
    return Operand(SCRATCH, np.dtype(np.float32), 0, shape, row_strides(shape, shape[-1]))


def _through(scratch: Operand, *calls: Call, **traits: Any) -> Candidate:
    return Candidate(calls, math.prod(scratch.shape) * scratch.dtype.itemsize, **traits)


def one_kernel(write: Writer) -> Proposer:
    return lambda work: iter([Candidate((work.call(write, *work.outs, *work.inputs, **work.attrs),))])


def reduction(work: Work) -> Iterator[Candidate]:
    """A global pool of a large map has too few results to fill the GPU, so it goes by rows first."""
    (x,), kind, (*others, last) = work.inputs, work.attrs["kind"], sorted(work.attrs["axes"])
    is_long = typical(math.prod(x.shape[axis] for axis in (*others, last))) > _LONGEST_REDUCTION
    if not (others and is_long) or kind in rows.TESTS:
        return one_kernel(rows.reduce)(work)
    partial = _scratch(replaced(x.shape, last, 1))
    first = work.call(rows.reduce, partial, x, kind=kind, axes=(last,))
    return iter([_through(partial, first, work.call(rows.reduce, *work.outs, partial, kind=kind, axes=tuple(others)))])


def squeeze_excite(work: Work) -> Iterator[Candidate]:
    x, w, *others = work.inputs
    parts = _scratch((x.shape[0], gating.parts_for(x), w.shape[1]))
    second = work.call(gating.excite, *work.outs, parts, *others, **work.attrs)
    yield _through(parts, work.call(gating.squeeze, parts, x, w), second)


def matmul(work: Work) -> Iterator[Candidate]:
    a, b = work.inputs[:2]
    yield from _tilings(work, products.matmul, a, b, b.shape[-2])
    yield from _by_cublas(work, a, b)


def pointwise_conv(work: Work) -> Iterator[Candidate]:
    x, w, *others = work.inputs
    return matmul(replace(work, inputs=[x, w.with_unit_axes(w.shape[-2:]), *others]))


def conv(work: Work) -> Iterator[Candidate]:
    x, w = work.inputs[:2]
    geometry = {name: attr for name, attr in work.attrs.items() if name != "epilogue"}
    return _tilings(work, products.conv, x, w, math.prod(w.shape[:-1]), **geometry)


def _finishing(work: Work, parts: Operand) -> Call:
    return work.call(maps.sum_parts, *work.outs, parts, *work.inputs[2:], epilogue=work.attrs["epilogue"])


def _tilings(work: Work, write: Writer, x: Operand, w: Operand, depth: Size, **geometry: Any) -> Iterator[Candidate]:
    """Each tile size; and for a result too small to fill the card, parts of the depth side by side."""
    (out,), others, epilogue = work.outs, work.inputs[2:], work.attrs["epilogue"]
    for tier in range(products.TIERS):
        call = work.call(write, out, x, w, *others, tier=tier, epilogue=epilogue, **geometry)
        yield Candidate((call,), fill=(0.25 * (tier < products.TIERS - 1), math.inf))
    for splits in (each for each in _SPLITS if typical(depth) >= max(each * _SHALLOWEST_PART, _SHALLOWEST_SPLIT)):
        parts = _scratch((splits, *out.shape))
        first = work.call(write, parts, x, w, tier=_SPLIT_TIER, splits=splits, **geometry)
        yield _through(parts, first, _finishing(work, parts), fill=(0, 3))


def _by_cublas(work: Work, x: Operand, w: Operand) -> Iterator[Candidate]:
    is_large = isinstance(w.buffer, Weights) and len(w.shape) == 2 and min(map(typical, w.shape)) >= _LARGE_SIDE
    if is_large and w.strides == (1, w.shape[0]) and x.strides == row_strides(x.shape, pitch := x.strides[-2]):
        count, sums = math.prod(x.shape[:-1]), _scratch((1, *work.outs[0].shape))
        tiles = ceil_divide(count, _CUBLAS_TILE) * ceil_divide(w.shape[1], _CUBLAS_TILE)
        product = Call(Gemm(work.precision, w), tiles, [(sums, "*"), (x, "*"), (count, "i32"), (pitch, "i32")])
        yield _through(sums, product, _finishing(work, sums), fill=(0.25, math.inf))
