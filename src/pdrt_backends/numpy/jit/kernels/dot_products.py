"""The one step in which precisions differ: adding the products within each 32-bit lane to that lane's sum.

Sums, activations and weights all travel as vectors of float32, whatever their bits mean.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdrt.ops.low_precision import ZERO_POINT
from pdrt_backends.numpy.jit.emitter import Reg
from pdrt_backends.numpy.native.target import Target

_PAIR_SUMS = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def has_byte_dot(target: Target) -> bool:
    return not target.features.isdisjoint({"avx512vnni" if target.lanes == 16 else "avxvnni", "dotprod"})


def has_word_dot(target: Target) -> bool:
    return target.is_x86 and has_byte_dot(target)


def spare_registers(target: Target, dtype: Any) -> int:
    """Vector registers that a step needs besides the sums and the weights."""
    if dtype == np.int8 and not has_byte_dot(target):
        return 6
    is_fused = has_word_dot(target) if dtype == np.int16 else target.has_fma
    return 1 if is_fused else 2


def accumulate(sums: Reg, left: Reg, right: Reg, precision: str) -> Reg:
    if precision == "float32":
        return sums.k.fma(left, right, sums)
    if precision == "bfloat16":
        return _bfloat16(sums, left, right)
    integers = (each.convert("bitcast", "i32") for each in (sums, left, right))
    return (_words if precision == "int16" else _bytes)(*integers).convert("bitcast", "float")


def paired(left: Sequence[Reg], right: Sequence[Reg], precision: str) -> tuple[Reg, Reg]:
    """(x0 + w1, x1 + w0)."""

    def add(a: Reg, b: Reg) -> Reg:
        halves = f"<{2 * a.lanes} x i16>"
        return a + b if precision == "float32" else (a.reinterpret(halves) + b.reinterpret(halves)).reinterpret(a.type)

    return add(left[0], right[1]), add(left[1], right[0])


def _words(sums: Reg, left: Reg, right: Reg) -> Reg:
    k, lanes = sums.k, sums.lanes
    if has_word_dot(k.target):  # LLVM 20 types the factors as words, and later releases still read that form.
        return k.call(sums.type, f"llvm.x86.avx512.vpdpwssd.{32 * lanes}", sums, left, right, overload=None)
    pairs = [each.reinterpret(f"<{2 * lanes} x i16>") for each in (left, right)]
    return sums + k.call(sums.type, _PAIR_SUMS[lanes], *pairs, overload=None)


def _bfloat16(sums: Reg, left: Reg, right: Reg) -> Reg:
    pairs = (each.reinterpret(f"<{2 * each.lanes} x bfloat>") for each in (right, left))
    return sums.k.call(sums.type, "llvm.x86.avx512bf16.dpbf16ps.512", sums, *pairs, overload=None)


def _bytes(sums: Reg, left: Reg, right: Reg) -> Reg:
    """On x86 the sums include the activations' zero point, which the caller takes off once. Nothing saturates."""
    k, lanes = sums.k, sums.lanes
    a, b = (each.reinterpret(f"<{4 * lanes} x i8>") for each in (left, right))
    if not k.target.is_x86:
        if has_byte_dot(k.target):
            return k.call(sums.type, "llvm.aarch64.neon.sdot", sums, a ^ -ZERO_POINT, b, overload=".v16i8")
        products = ((a ^ -ZERO_POINT).convert("sext", "i16") * b.convert("sext", "i16")).convert("sext", "i32")
        return sum((k.shuffle(products, products, range(at, 4 * lanes, 4)) for at in range(4)), sums)
    if has_byte_dot(k.target):
        return k.call(sums.type, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", sums, left, right, overload=None)
    a, b = (each.reinterpret(f"<{2 * lanes} x i16>") for each in (left, right))
    for halves in (a & 0xFF, (b << 8) >> 8), ((a >> 8) & 0xFF, b >> 8):
        sums += k.call(sums.type, _PAIR_SUMS[lanes], *halves, overload=None)
    return sums
