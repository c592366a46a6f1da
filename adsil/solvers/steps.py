"""One step of an ODE: by SciPy's Runge-Kutta tableaux, or by extrapolation if it may be stiff."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import integrate

from adsil.frontend.arrays.primitives import peek, poke
from adsil.frontend.core.context import Context
from adsil.frontend.library.linalg.elimination import inverse
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.implicit import jacobian
from adsil.solvers.models import counted, primitive, search


class Tableau(NamedTuple):
    """Stage `last` is at the step's end. Any after it serve only the interpolant."""

    a: Array
    c: Array
    errors: Array  # the weights of each estimate
    dense: Array  # for each power of the step's fraction, from the first, the stages' weights
    last: int
    order: int  # of the error estimate

    def fill(self, f: Any, t: Number, y: Array, h: Number, k: Array, start: int, stop: int) -> None:
        for stage in range(start, stop):
            rate = f(t + peek(self.c, stage) * h, self.point(y, h, k, stage))
            for i in range(len(y)):
                poke(k, (stage, i), peek(rate, i))

    def point(self, y: Array, h: Number, k: Array, stage: int) -> Array:
        found = np.empty(len(y))
        for i in range(len(y)):
            total = np.float64(0.0)
            for earlier in range(stage):
                total += peek(self.a, stage, earlier) * peek(k, earlier, i)
            poke(found, (i,), peek(y, i) + total * h)
        return found

    def error(self, k: Array, h: Number, scale: Array) -> Number:
        first, second = np.float64(0.0), np.float64(0.0)
        for i in range(len(scale)):
            rates = k[: self.last + 1, i]
            first += (np.sum(self.errors[0] * rates) / scale[i]) ** 2
            if len(self.errors) > 1:
                second += (np.sum(self.errors[-1] * rates) / scale[i]) ** 2
        if first == 0:
            return first
        return abs(h) * first / np.sqrt((first + 0.01 * second) * len(scale))

    def advance(self, f: Any, t: Number, y: Array, h: Number) -> Array:
        k = np.empty((self.last, len(y)))
        self.fill(f, t, y, h, k, 0, self.last)
        return self.point(y, h, k, self.last)

    def attempt(self, f: Any, t: Number, z: Array, h: Number, scale: Any) -> tuple[Array, Number]:
        """For a state and its tangent, end to end. Gives the larger of their errors."""
        k, n = np.empty((self.last + 1, len(z))), len(z) // 2
        self.fill(f, t, z, h, k, 0, self.last + 1)
        new = self.point(z, h, k, self.last)
        unit = scale(z, new)
        return new, np.maximum(self.error(k[:, :n], h, unit[:n]), self.error(k[:, n:], h, unit[n:]))


def _tableau(method: Any) -> Tableau:
    last, extra = method.n_stages, getattr(method, "C_EXTRA", [])
    a = np.zeros((last + 1 + len(extra),) * 2)
    a[:last, : method.A.shape[1]], a[last, :last] = method.A, method.B
    c, order = np.array([*method.C, 1.0, *extra]), method.error_estimator_order
    if method is not integrate.DOP853:
        return Tableau(a, c, method.E[None], method.P.T.copy(), last, order)
    a[last + 1 :] = method.A_EXTRA
    start, end = np.eye(len(a))[[0, last]]
    terms = np.array([a[last], start - a[last], 2 * a[last] - start - end, *method.D])
    dense = np.zeros(terms.shape)
    basis: Array = np.ones(1)
    for index, term in enumerate(terms):  # which multiply x, x(1 - x), x(1 - x)x, ...
        dense[: len(basis)] += np.outer(basis, term)
        basis = polynomial.polymul(basis, [0, 1] if index % 2 else [1, -1])
    return Tableau(a, c, np.array([method.E5, method.E3]), dense, last, order)


@primitive
def tableau(ctx: Context, name: str) -> Tableau:
    *arrays, last, order = _tableau(getattr(integrate, name))
    return Tableau._make([*map(ctx.array, arrays), last, order])


EXPLICIT = ("RK23", "RK45", "DOP853")
_SUBSTEPS = np.arange(2, 9)


def _weights(counts: Array) -> Array:
    """Those that extrapolate results with these numbers of substeps to infinitely many."""
    return np.array([np.prod([n / (n - m) for m in counts if m != n]) for n in counts])


_BEST = _weights(_SUBSTEPS)
_ERROR = _BEST - np.append(0.0, _weights(_SUBSTEPS[1:]))


def _inverses(pushed: Any, t: Number, y: Array, h: Number) -> Array:
    slopes = jacobian(lambda y, direction: pushed(t, y, direction), y)
    slopes = np.where(np.isfinite(slopes), slopes, 0.0)
    found = np.empty((len(_SUBSTEPS), len(y), len(y)))
    for index in counted(len(found)):
        found[index] = inverse(np.eye(len(y)) - h / _SUBSTEPS[index] * slopes).T
    return found


class Extrapolation:
    """Of the linearly implicit Euler method, which has its order with any matrix at all.

    So the Jacobian can be a constant, and there is no equation to solve or to differentiate.
    """

    order = len(_SUBSTEPS) - 1

    def __init__(self, pushed: Any) -> None:
        self._pushed = pushed

    def _changes(self, f: Any, t: Number, z: Array, h: Number, n: int) -> Array:
        inverses = search(_inverses, self._pushed, t, z[:n], h)
        changes = np.empty((len(_SUBSTEPS), len(z)))
        for index in counted(len(inverses)):
            count, change = _SUBSTEPS[index], np.zeros(len(z))
            for done in range(count):
                rate = f(t + done * h / count, z + change).reshape(-1, n)
                change = change + h / count * (rate @ inverses[index]).reshape(len(z))
            changes[index] = change
        return changes

    def advance(self, f: Any, t: Number, y: Array, h: Number) -> Array:
        return y + _BEST @ self._changes(f, t, y, h, len(y))

    def attempt(self, f: Any, t: Number, z: Array, h: Number, scale: Any) -> tuple[Array, Number]:
        changes = self._changes(f, t, z, h, len(z) // 2)
        new = z + _BEST @ changes
        return new, np.max(np.abs(_ERROR @ changes) / scale(z, new))
