"""Special functions. They are rare, so all run on the host, in float64."""

import math
from statistics import NormalDist

import numpy as np

from pdrt.ops.operands import FLOAT
from pdrt.ops.registry import Array, Namespace, op, same_type

MAX_ORDER = 64
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
_RECURRENCE_STEPS = 32
_BESSEL_POINTS = 64


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or beyond float64
        return math.inf


def _inverse_erf(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    if abs(x) < 1e-4:  # 1 - x would lose its digits
        return x * math.sqrt(math.pi) / 2 * (1 + math.pi * x * x / 12)
    return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2), x) / math.sqrt(2)


def _polygamma(x: Array, order: int) -> Array:
    """The recurrence moves the argument up to where the asymptotic series holds. Below 0, it is reflected first."""
    near = np.where(x < 0, 1 - x, x)
    far, factorial = near + _RECURRENCE_STEPS, float(math.factorial(order))
    total = factorial / order / far**order if order else -np.log(far)
    total += factorial * sum((near + step) ** -(order + 1.0) for step in range(_RECURRENCE_STEPS))
    total += factorial / 2 / far ** (order + 1)
    for k, number in _BERNOULLI.items():
        total += number * math.factorial(k + order - 1) / math.factorial(k) / far ** (k + order)
    slope = np.polynomial.Polynomial([0, 1])  # each derivative of cot is a polynomial in cot
    for _ in range(order):
        slope = slope.deriv() * np.polynomial.Polynomial([-1, 0, -1])
    reflected = -total - np.pi ** (order + 1) * slope(1 / np.tan(np.pi * (x % 1)))
    at_poles = (-1) ** (order + 1) * np.inf if order else np.nan
    return np.where(x < 0, np.where(x % 1 == 0, at_poles, reflected), total if order % 2 else -total)


def _scaled_bessel(x: Array, order: int) -> Array:
    """The midpoint rule on Poisson's integral, over the angles at which the integrand is not negligible."""
    size = np.abs(x)
    step = np.minimum(np.pi, 12 / np.sqrt(size)) / _BESSEL_POINTS
    angles = ((point + 0.5) * step for point in range(_BESSEL_POINTS))
    total = sum(np.exp(-2 * np.sin(angle / 2) ** 2 * size) * (x * np.sin(angle) ** 2) ** order for angle in angles)
    return np.where(np.isinf(x), 0, total * step / np.pi)


@op(same_type, takes=(FLOAT,), host=True)
def special(xp: Namespace, x: Array, *, kind: str, order: int = 0) -> Array:
    """An elementwise function, as `kind` says: lgamma, erfinv, polygamma, bessel or scaled_bessel.

    polygamma is the derivative of digamma of an `order` from 0 to 64. bessel is the modified function of the first
    kind, of `order` 0 or 1, and scaled_bessel is that times exp(-|x|).
    """
    wide = x.astype(np.float64).ravel()
    with np.errstate(all="ignore"):
        if kind == "polygamma":
            y = _polygamma(wide, order)
        elif kind in ("bessel", "scaled_bessel"):
            y = _scaled_bessel(wide, order) * (np.exp(np.abs(wide)) if kind == "bessel" else 1)
        else:
            y = np.array(list(map(_log_gamma if kind == "lgamma" else _inverse_erf, wide.tolist())))
        return y.astype(x.dtype).reshape(x.shape)
