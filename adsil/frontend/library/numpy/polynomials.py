"""The `np.poly*` functions, whose coefficients start with the highest power."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats, inexact, lying_along, require_option
from adsil.frontend.library.numpy.joining import with_rank
from adsil.frontend.library.primitives import Array, is_literal, python_call
from adsil.frontend.library.stand_ins import adopted, adopts


@replaces(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    if isinstance(x, np.poly1d):
        return Polynomial(p)(x)
    p, x = _coefficients(p) if isinstance(p, np.poly1d) else np.asarray(p), np.asarray(x)
    y = np.zeros(np.broadcast_shapes(p.shape[1:], x.shape), np.result_type(p, x))[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _padded_alike(a1: Array, a2: Array) -> tuple[Array, Array]:
    a, b = _coefficients(a1), _coefficients(a2)
    n = max(len(a), len(b))
    return np.pad(a, (n - len(a), 0)), np.pad(b, (n - len(b), 0))


@replaces(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return _like(np.add(*_padded_alike(a1, a2)), a1, a2)


@replaces(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return _like(np.subtract(*_padded_alike(a1, a2)), a1, a2)


def _without_leading_zeros(p: Array) -> Array:
    p = with_rank(p, 1)
    return p[np.argmax(p != 0) :] if np.any(p) else p[-1:]


@replaces(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    if isinstance(a1, np.poly1d) or isinstance(a2, np.poly1d):
        return Polynomial(a1) * Polynomial(a2)
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@replaces(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    rest, divisor = _plain(u).astype(float), floats(_plain(v))
    steps = len(rest) - len(divisor) + 1
    quotient = np.zeros(max(steps, 1))
    for k in range(steps):
        quotient[k] = rest[k] / divisor[0]
        rest[k : k + len(divisor)] -= quotient[k] * divisor
    while len(rest) > 1 and abs(rest[0]) <= 1e-8:  # NumPy's tolerance
        rest = rest[1:]
    return _like(quotient, u, v), _like(rest, u, v)


@replaces(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    if isinstance(p, np.poly1d):
        return Polynomial(p).deriv(m)
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@replaces(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if isinstance(p, np.poly1d):
        return Polynomial(p).integ(m, k)
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    if is_literal(m) and m == 0:
        return np.asarray(p)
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
    for k, root in enumerate(roots):
        p[1 : k + 2] -= root * p[: k + 1]
    return p


@replaces(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
    epsilon, x, y = float(np.finfo(inexact(x).dtype).eps), floats(x), floats(y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    require_equal(len(x), len(y), "expected x and y to have same length")
    basis = np.vander(x, deg + 1)
    if w is not None:
        basis, y = basis * floats(w)[:, None], y * lying_along(floats(w), 0, y.ndim)
    norms = np.sqrt(np.sum(basis * basis, axis=0))
    cutoff = len(x) * epsilon if rcond is None else rcond
    return np.linalg.lstsq(basis / norms, y, cutoff)[0] / lying_along(norms, 0, y.ndim)


@replaces(np.poly1d)
class Polynomial:
    """It keeps leading zeros, whose derivatives are not zero."""

    def __init__(self, c_or_r: Array, r: bool = False) -> None:
        self._all = np.poly(c_or_r) if known(r) else _coefficients(c_or_r)
        if self._all.ndim > 1:
            raise ValueError("Polynomial must be 1d only.")

    def __adsil_original__(self) -> Any:
        return python_call(np.poly1d, self._all)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.coeffs

    @property
    def coeffs(self) -> Array:
        return _without_leading_zeros(self._all)

    c = coef = coefficients = coeffs

    @property
    def order(self) -> int:
        return len(self.coeffs) - 1

    def __call__(self, val: Array) -> Array:
        val = adopted(val)
        if not isinstance(val, Polynomial):
            return polyval(self._all, val)
        composed = Polynomial(np.zeros(1, np.result_type(self._all, val._all)))
        for coefficient in self._all:
            composed = composed * val + coefficient
        return composed

    def deriv(self, m: int = 1) -> Polynomial:
        return Polynomial(np.append(0, polyder(self._all, m)))

    def integ(self, m: int = 1, k: Array = 0) -> Polynomial:
        return Polynomial(polyint(self._all, m, k))

    @property
    def roots(self) -> Array:
        return np.roots(self._all)

    r = roots

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Any:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Any:
        return self._all[-1 - power] if 0 <= power < len(self._all) else self._all.dtype.type(0)

    def __neg__(self) -> Polynomial:
        return Polynomial(-self._all)

    def __add__(self, other: Any) -> Polynomial:
        return Polynomial(polyadd(self._all, _coefficients(other)))

    def __sub__(self, other: Any) -> Polynomial:
        return Polynomial(polysub(self._all, _coefficients(other)))

    def __mul__(self, other: Any) -> Polynomial:
        if _is_number(other):
            return Polynomial(self._all * other)
        return Polynomial(np.convolve(self._all, _coefficients(other)))

    # One of NumPy's scalars on the left takes a polynomial for the array of its coefficients.

    def __radd__(self, other: Any) -> Any:
        return other + self.coeffs if isinstance(other, np.generic) else self + other

    def __rsub__(self, other: Any) -> Any:
        return other - self.coeffs if isinstance(other, np.generic) else Polynomial(other) - self

    def __rmul__(self, other: Any) -> Any:
        return other * self.coeffs if isinstance(other, np.generic) else self * other

    def __truediv__(self, other: Any) -> Any:
        if _is_number(other):
            return Polynomial(self._all / other)
        return polydiv(self, Polynomial(other))

    def __rtruediv__(self, other: Any) -> Any:
        if not _is_number(other):
            return Polynomial(other) / self
        return (
            other / self.coeffs
            if isinstance(other, np.generic)
            else Polynomial(other / self.coeffs)
        )

    def __pow__(self, n: int) -> Polynomial:
        if n < 0:
            raise ValueError("Power to non-negative integers only.")
        power = np.ones(1, np.result_type(self._all, int))
        for _ in range(n):
            power = np.convolve(self._all, power)
        return Polynomial(power)

    def __eq__(self, other: Any) -> Any:
        is_alike = isinstance(other, np.poly1d)
        return np.array_equal(self.coeffs, other.coeffs) if is_alike else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not self == other


@adopts(Polynomial, np.poly1d)
def _adopt(real: Any) -> Polynomial:
    return Polynomial(real.coeffs)


def _coefficients(p: Any) -> Array:
    p = adopted(p)
    return p._all if isinstance(p, Polynomial) else with_rank(p, 1)


def _is_number(value: Any) -> bool:
    return np.isscalar(value)


def _plain(p: Any) -> Array:
    return Polynomial(p).coeffs if isinstance(p, np.poly1d) else with_rank(p, 1)


def _like(coefficients: Array, a: Any, b: Any) -> Any:
    """A function of polynomials gives one."""
    is_object = isinstance(a, np.poly1d) or isinstance(b, np.poly1d)
    return Polynomial(coefficients) if is_object else coefficients
