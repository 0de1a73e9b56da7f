"""Fourier transforms and complex numbers."""

import numpy as np

from pdrt.errors import InputError
from pdrt.graph import Value
from pdrt.lowering.formulas import as_float
from pdrt.lowering.helpers import broadcast_together, column, lowers_unary, unstacked
from pdrt.lowering.op import Op
from pdrt.lowering.ops.math.products import transposed
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.registry import at_most, equal


def _parts(b: Builder, x: Value) -> list[Value]:
    return b.complex_parts(x) if x.dtype.kind == "c" else [x, b.full(x.shape, 0, x.dtype)]


def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.kind != "c":
        return x
    real, imaginary = b.complex_parts(x)
    return b.complex_from_parts(real, b.neg(imaginary))


lowers_unary(lambda b, x: _parts(b, x)[0], "real", "real(X)")
lowers_unary(lambda b, x: _parts(b, x)[1], "imag", "imag(X)")
lowers_unary(lambda b, x: b.concat(*(column(b, part) for part in _parts(b, x)), axis=x.rank), "as_real", "as_real(X)")
lowers_unary(conjugate, "conj", "conj(X)")


@lowers("angle", "angle(X)")
def _angle(b: Builder, op: Op) -> Value:
    real, imaginary = _parts(b, as_float(b, op.input("X")))
    return b.atan2(imaginary, real)


@lowers("complex", "complex(X, Y)")
def _complex(b: Builder, op: Op) -> Value:
    return b.complex_from_parts(*broadcast_together(b, [op.input("X"), op.input("Y")]))


@lowers("as_complex", "as_complex(X)")
def _as_complex(b: Builder, op: Op) -> Value:
    x = op.input("X", min_rank=1)
    b.require(equal(x.shape[-1], 2), "the last axis of {} must have size 2", x.shape)
    return b.complex_from_parts(*unstacked(b, x, 2, x.rank - 1))


@lowers("fft_r2c", "fft_r2c(X)", "fft_c2c", "fft_c2c(X)", "fft_c2r", "fft_c2r(X)")
def _fft(b: Builder, op: Op) -> Value:
    """NumPy's real transforms go one way each, so the other way conjugates around them."""
    x, forward = op.input("X", min_rank=1), op.flag("forward")
    axes = op.axes(x.rank, "axes")
    if not axes or len(set(axes)) < len(axes):
        raise InputError(f"axes={axes} must name one or more distinct axes")
    norm = op.choice("normalization", of=("forward", "backward", "ortho"))
    sizes = [x.shape[axis] for axis in axes]
    if op.name == "fft_c2r":
        sizes[-1] = op.integer("last_dim_size", default=0) or 2 * (sizes[-1] - 1)
        kind = "irfftn"
    else:
        kind = "rfftn" if op.name == "fft_r2c" and op.flag("onesided") else "fftn"
    if forward != (kind == "irfftn"):
        return b.fft(x, kind=kind, axes=axes, sizes=sizes, norm=norm)
    norm = {"forward": "backward", "backward": "forward"}.get(norm, norm)
    return conjugate(b, b.fft(conjugate(b, x), kind=kind, axes=axes, sizes=sizes, norm=norm))


def _frames(b: Builder, x: Value, length: int, hop: int) -> Value:
    """Overlapping stretches of the last axis, as (..., length, frames)."""
    b.require(at_most(length, x.shape[-1]), "a signal of shape {} is shorter than a frame of {}", x.shape, length)
    starts = b.mul(b.iota(count=(x.shape[-1] - length) // hop + 1, dtype=np.dtype(np.int64)), hop)
    within = b.reshape(b.iota(count=length, dtype=starts.dtype), shape=(length, 1))
    return b.take(x, b.add(within, starts), axis=x.rank - 1)


@lowers("frame", "frame(X)")
def _frame(b: Builder, op: Op) -> Value:
    x, length, hop = op.input("X", min_rank=1), op.integer("frame_length"), op.integer("hop_length", least=1)
    if op.choice("axis", of=(0, -1), default=-1) == -1:
        return _frames(b, x, length, hop)
    frames = _frames(b, b.permute(x, (*range(1, x.rank), 0)), length, hop)
    return b.permute(frames, (x.rank, x.rank - 1, *range(x.rank - 1)))


@lowers("stft", "stft(X, Window)")
def _short_time_fft(b: Builder, op: Op) -> Value:
    x, length, hop = op.input("X", min_rank=1), op.integer("n_fft"), op.integer("hop_length", least=1)
    frames = b.mul(_frames(b, x, length, hop), b.reshape(op.input("Window"), shape=(length, 1)))
    kind, norm = "rfftn" if op.flag("onesided") else "fftn", "ortho" if op.flag("normalized") else "backward"
    return b.fft(frames, kind=kind, axes=(x.rank - 1,), sizes=(length,), norm=norm)


@lowers("overlap_add", "overlap_add(X)")
def _overlap_add(b: Builder, op: Op) -> Value:
    x, hop = op.input("X", min_rank=2), op.integer("hop_length")
    leading = op.choice("axis", of=(0, -1), default=-1) == 0
    x = b.permute(x, (*range(2, x.rank), 0, 1)) if leading else transposed(b, x)
    signal = b.overlap_add(x, hop=hop)
    return b.permute(signal, (signal.rank - 1, *range(signal.rank - 1))) if leading else signal
