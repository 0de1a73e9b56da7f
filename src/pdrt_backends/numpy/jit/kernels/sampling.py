"""Bilinear sampling at positions that data gives. Positions are clamped before they become addresses."""

import math
from collections.abc import Iterator, Sequence

from pdrt.graph import Node
from pdrt.graph.dims import ceil_divide
from pdrt_backends.numpy.jit import vector_math
from pdrt_backends.numpy.jit.emitter import UNBOUNDED, Count, Emitter, Int, Ints, Pointer, Reg
from pdrt_backends.numpy.jit.kernels.reductions import vector_groups
from pdrt_backends.numpy.jit.launch import Launch, Rows, Work
from pdrt_backends.numpy.jit.selection import FLOAT32, Selection, all_float32, row_count, selects

Samples = Sequence[tuple[Reg, Reg]]
"""The (index, weight) pairs on one axis."""


def clamped_samples(k: Emitter, position: Reg, size: Int) -> Samples:
    position = k.smaller(k.larger(position, 0), k.as_float(size - 1))
    low = k.smaller(position.convert("fptosi", "i64"), size - 1)
    fraction = position - k.as_float(low)
    return [(low, 1 - fraction), (k.smaller(low + 1, size - 1), fraction)]


def corners(k: Emitter, x: Rows, image: Int, sizes: Ints, rows: Samples, columns: Samples) -> list[tuple[Pointer, Reg]]:
    return [
        (x[(image * sizes[0] + row) * sizes[1] + column], k.splat(down * across))
        for column, across in columns
        for row, down in rows
    ]


def blend(k: Emitter, pixels: list[tuple[Pointer, Reg]], offset: Int, count: Count, total: Reg | None = None) -> Reg:
    for source, weight in pixels:
        value = source.load(offset, count)
        total = value * weight if total is None else k.fma(value, weight, total)
    assert total is not None
    return total


def _is_bilinear(node: Node) -> bool:
    usual = node.attrs["kind"] == "linear" and node.attrs["padding"] != "reflection"
    return usual and all_float32(node) and node.outputs[0].rank == 4


@selects("grid_sample", when=_is_bilinear)
def _grid_sample(memory: Selection, node: Node) -> Iterator[Launch]:
    (x, grid), (result,) = node.operands, node.outputs
    yield Launch(
        grid_sample,
        row_count(result),
        24 + 4 * ceil_divide(x.shape[-1], memory.target.lanes),
        x=memory.rows(x),
        grid=memory.rows(grid).locally(),
        out=memory.result(node).locally(),
        shape=x.shape[1:],
        points=math.prod(result.shape[1:3]),
        zero_outside=node.attrs["padding"] == "zeros",
        align_corners=node.attrs["align_corners"],
    )


def grid_sample(
    k: Emitter,
    work: Work,
    x: Rows,
    grid: Rows,
    out: Rows,
    shape: Ints,
    points: Int,
    zero_outside: bool,
    align_corners: bool,
) -> None:
    def samples(unit: Reg, size: Int) -> Samples:
        position = (unit + 1) * (k.as_float(size - align_corners) * 0.5) - (0 if align_corners else 0.5)
        if not zero_outside:  # a NaN position gives a NaN weight
            return [
                (at, weight + k.select(unit.differs(unit), unit, 0))
                for at, weight in clamped_samples(k, position, size)
            ]
        floor = vector_math.floor(position)
        low, fraction = k.smaller(k.larger(floor, -2), 2**31).convert("fptosi", "i64"), position - floor
        pairs = (low, 1 - fraction), (low + 1, fraction)
        return [
            (k.select(k.within(at, size), at, 0), weight * k.within(at, size).convert("uitofp", "float"))
            for at, weight in pairs
        ]

    for point, (image, _) in k.grid(work.start, work.stop, (UNBOUNDED, points)):
        pixels = corners(k, x, image, shape, samples(grid[point][1], shape[0]), samples(grid[point][0], shape[1]))
        for offset, count in k.overlapping_vectors(shape[2]):
            out[point].store(blend(k, pixels, offset, count), offset, count)


@selects("roi_align", when=lambda node: all(value.dtype == FLOAT32 for value in node.operands[:2]))
def _roi_align(memory: Selection, node: Node) -> Iterator[Launch]:
    (x, boxes, images), (count, down, across, channels) = node.operands, node.outputs[0].shape
    yield Launch(
        roi_align,
        count * down,
        across * 32 * ceil_divide(channels, memory.target.lanes),
        x=memory.rows(x),
        boxes=memory.rows(boxes),
        images=memory.rows(images).start,
        out=memory.result(node).locally(),
        shape=x.shape,
        **node.attrs,
    )


def roi_align(
    k: Emitter,
    work: Work,
    x: Rows,
    boxes: Rows,
    images: Pointer,
    out: Rows,
    shape: Ints,
    sizes: tuple[int, int],
    scale: float,
    samples: int,
    aligned: bool,
) -> None:
    """A unit is a line of bins."""

    def bins(box: Pointer, axis: int) -> tuple[Reg, Reg]:
        """Where the first bin starts, and the side of each."""
        start, end = (box[index - axis] * scale - 0.5 * aligned for index in (1, 3))
        return start, (end - start if aligned else k.larger(end - start, 1)) / sizes[axis]

    def along(box: Pointer, axis: int, bin_: Int, totals: list[Reg]) -> Iterator[Samples]:
        """The samples of a bin that fall on the image. Only those are visited, however large the box."""
        (start, step), size = bins(box, axis), shape[1 + axis]
        count = step.like(samples) if samples > 0 else k.larger(-vector_math.floor(-step), 0)
        edge, divisor = start + k.as_float(bin_) * step, k.larger(count, 1)
        first: Int = 0
        last: Int = samples
        if samples <= 0:
            reach = ((limit - edge) * divisor / step for limit in (step.like(-3), k.as_float(size + 2)))
            first, last = (
                k.smaller(k.larger(each, 0), k.smaller(count, 2**40)).convert("fptosi", "i64") for each in reach
            )
            last = k.smaller(last, first + 2 * size + 16)
            last = k.select(step < 1, k.smaller(count, 1).convert("fptosi", "i64"), last)
            first = k.select(step < 1, 0, first)
        for sample in k.loop(first, last, carry=totals):
            position = edge + (k.as_float(sample) + 0.5) * step / divisor
            with k.when((position >= -1) & (position <= k.as_float(size)), totals):
                yield [(at, weight / divisor) for at, weight in clamped_samples(k, position, size)]

    for line, (box, y) in k.grid(work.start, work.stop, (UNBOUNDED, sizes[0])):
        image = k.clamp(images[box], 0, shape[0] - 1)
        empty = k.constant(0)
        if aligned and samples <= 0:  # a mean of no samples is 0 / 0
            down, across = (vector_math.floor(-bins(boxes[box], axis)[1]) for axis in (0, 1))
            empty = empty / k.splat(down * across)
        for bin_ in k.loop(0, sizes[1]):
            for spans in vector_groups(k, shape[3], k.target.registers // 2):
                totals = [empty] * len(spans)
                for rows in along(boxes[box], 0, y, totals):
                    for columns in along(boxes[box], 1, bin_, totals):
                        pixels = corners(k, x, image, shape[1:], rows, columns)
                        totals[:] = [blend(k, pixels, *span, total) for span, total in zip(spans, totals)]
                for span, total in zip(spans, totals):
                    out[line * sizes[1] + bin_].store(total, *span)
