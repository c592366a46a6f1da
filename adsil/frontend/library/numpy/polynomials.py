"""The `np.poly*` functions, whose coefficients start with the highest power."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import floats, lying_along, require_option
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.primitives import Array


@replaces(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    p, x = np.asarray(p), np.asarray(x)
    y = np.zeros(np.broadcast_shapes(p.shape[1:], x.shape), np.result_type(p, x))[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _padded_alike(a1: Array, a2: Array) -> tuple[Array, Array]:
    a, b = with_rank(a1, 1), with_rank(a2, 1)
    n = max(len(a), len(b))
    return np.pad(a, (n - len(a), 0)), np.pad(b, (n - len(b), 0))


@replaces(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_padded_alike(a1, a2))


@replaces(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_padded_alike(a1, a2))


def _without_leading_zeros(p: Array) -> Array:
    p = with_rank(p, 1)
    return p[np.argmax(p != 0) :] if np.any(p) else p[-1:]


@replaces(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@replaces(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    rest, divisor = with_rank(u, 1).astype(float), with_rank(floats(v), 1)
    steps = len(rest) - len(divisor) + 1
    quotient = np.zeros(max(steps, 1))
    for k in range(steps):
        quotient[k] = rest[k] / divisor[0]
        rest[k : k + len(divisor)] -= quotient[k] * divisor
    while len(rest) > 1 and abs(rest[0]) <= 1e-8:  # NumPy's tolerance
        rest = rest[1:]
    return quotient, rest


@replaces(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@replaces(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p, constants = np.asarray(p) / 1, with_rank(0.0 if k is None else k, 1)
    for step in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[step if len(constants) > 1 else 0])
    return p


@replaces(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    roots = floats(seq_of_zeros)
    require_option("roots with ndim", roots.ndim, 1)
    p = np.zeros(len(roots) + 1)
    p[0] = 1.0
    for root in roots:
        p[1:] -= root * p[:-1]
    return p


@replaces(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
    x, y = floats(x), floats(y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    require_equal(len(x), len(y), "expected x and y to have same length")
    basis = np.vander(x, deg + 1)
    if w is not None:
        basis, y = basis * floats(w)[:, None], y * lying_along(floats(w), 0, y.ndim)
    norms = np.sqrt(np.sum(basis * basis, axis=0))
    cutoff = len(x) * sys.float_info.epsilon if rcond is None else rcond
    return np.linalg.lstsq(basis / norms, y, cutoff)[0] / lying_along(norms, 0, y.ndim)


@replaces(np.poly1d)
class Polynomial:
    """It has no arithmetic. Evaluation keeps leading zeros, whose derivatives are not zero."""

    def __init__(self, c_or_r: Array, r: bool = False) -> None:
        self._all = np.poly(c_or_r) if known(r) else with_rank(c_or_r, 1)

    @property
    def coeffs(self) -> Array:
        return _without_leading_zeros(self._all)

    c = coef = coefficients = coeffs

    @property
    def order(self) -> int:
        return len(self.coeffs) - 1

    def __call__(self, val: Array) -> Array:
        return polyval(self._all, val)

    def deriv(self, m: int = 1) -> Polynomial:
        return Polynomial(np.append(0, polyder(self._all, m)))

    def integ(self, m: int = 1, k: Array = 0) -> Polynomial:
        return Polynomial(polyint(self._all, m, k))

    def _refuse(self, *args: Any) -> None:
        raise Refusal("cannot compute with an np.poly1d", "use np.polyadd and such on its coeffs")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __neg__ = __pow__ = __getitem__ = __iter__ = __len__ = _refuse
