"""Gamma, Bessel and inverse error functions."""

from pdrt.graph import Value
from pdrt.lowering.formulas import as_float
from pdrt.lowering.op import Op
from pdrt.lowering.registry import lowers
from pdrt.ops.builder import Builder
from pdrt.ops.special import MAX_ORDER

_FUNCTIONS = {
    "lgamma": ("lgamma", 0), "gammaln": ("lgamma", 0), "erfinv": ("erfinv", 0),
    "digamma": ("polygamma", 0), "polygamma": ("polygamma", 0),
    "i0": ("bessel", 0), "i1": ("bessel", 1), "i0e": ("scaled_bessel", 0), "i1e": ("scaled_bessel", 1),
}  # fmt: skip


@lowers(*(name for name in _FUNCTIONS if name != "gammaln"), *(f"{name}(X)" for name in _FUNCTIONS))
def _special(b: Builder, op: Op) -> dict[str, Value]:
    kind, order = _FUNCTIONS[op.name]
    if op.name == "polygamma":
        order = op.choice("n", of=range(MAX_ORDER + 1))
    return dict.fromkeys(("Out", "out"), b.special(as_float(b, op.input("X", "x")), kind=kind, order=order))
