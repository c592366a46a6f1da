"""The special functions that SciPy evaluates, each with its slope by each argument.

A slope is a function of the value and the arguments. It is written with `scipy.special` itself, so
it has derivatives in turn, and it runs as plain Python too. None stands for a slope that has no
closed form, such as that by a Bessel function's order.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sc

from adsil.frontend.library.pairs import pair
from adsil.frontend.library.primitives import Array, detached

Formula = Callable[..., Array]

_ROOT_PI = math.sqrt(math.pi)


class Special(NamedTuple):
    value: Formula
    slopes: tuple[Formula | None, ...]
    complement: Formula | None = None  # a constant less the value: its differences keep more digits


def _whole(*_: Array) -> float:
    """The slope by an argument that is a whole number."""
    return 0.0


def _power_law(x: Array, power: Array, rest: Array) -> Array:
    """`x**power * exp(rest)`: in range far out, and with its slopes at and near 0."""
    is_near = (detached(x) == 0.0) | ((detached(x) < 1e-3) & (np.abs(detached(rest)) < 30.0))
    return np.where(is_near, x**power * np.exp(rest), np.exp(power * np.log(x) + rest))


def gamma_density(a: Array, x: Array) -> Array:
    return np.where(detached(x) == math.inf, 0.0, _power_law(x, a - 1.0, -x - sc.gammaln(a)))


def beta_density(a: Array, b: Array, x: Array) -> Array:
    low = _power_law(x, a - 1.0, (b - 1.0) * np.log1p(-x) - sc.betaln(a, b))
    high = _power_law(1.0 - x, b - 1.0, (a - 1.0) * np.log(x) - sc.betaln(a, b))
    return np.where(detached(x) < 0.5, low, high)


def _fisher_density(dfn: Array, dfd: Array, x: Array) -> Array:
    total = dfn * x + dfd
    low = beta_density(dfn / 2, dfd / 2, dfn * x / total)
    high = beta_density(dfd / 2, dfn / 2, dfd / total)
    return np.where(detached(dfn * x) < detached(dfd), low, high) * (dfn / total) * (dfd / total)


def _student_density(df: Array, t: Array) -> Array:
    rest = -sc.betaln(0.5 * df, 0.5) - 0.5 * (df + 1.0) * np.log1p(t * t / df)
    normal = np.exp(-0.5 * t * t) / math.sqrt(math.tau)
    return np.where(detached(df) == math.inf, normal, np.exp(rest) / np.sqrt(df))


def _dawson_slope(y: Array, x: Array, sign: float) -> Array:
    """`1 - 2xy` for Dawson's integral, or with a negative `sign` for its twin on the other axis."""
    r = sign * 0.5 / (x * x)
    series = -r * (1 + 3 * r * (1 + 5 * r * (1 + 7 * r * (1 + 9 * r * (1 + 11 * r)))))
    at = detached(x)
    is_far = (np.abs(at) if sign > 0 else at) > 50.0  # where the difference cancels
    return np.where(is_far, series, 1.0 - 2.0 * x * y)


def _rise_of_psi(z: Array, m: Array) -> Array:
    """psi(z + m) - psi(z). Far out that cancels, and Stirling's series serves."""
    is_far = (detached(z) > 1e4) & (detached(z + m) > 1e4)
    series = np.log1p(m / z) + m / z / (z + m) * (1 / 2 + (1 / z + 1 / (z + m)) / 12)
    return np.where(is_far, series, sc.psi(z + m) - sc.psi(z))


def _times_rise(y: Array, z: Array, m: Array) -> Array:
    """`y * _rise_of_psi(z, m)`. Below 0 it is by reflection, so that a whole `m` has no poles."""
    is_below = (detached(z) < -0.5) & (detached(z + m) < 0.5)
    u, v = math.pi * (z - np.rint(detached(z))), math.pi * (m - np.rint(detached(m)))
    poles = math.pi * np.sin(v) / (np.sin(u) * np.sin(u + v))
    is_whole = (detached(u) == 0.0) & (detached(v) == 0.0)
    poles = np.where(is_whole, np.sqrt(v), poles)  # 0, with no finite slope by `m`
    rise = _rise_of_psi(np.where(is_below, 1.0 - z, z), np.where(is_below, -m, m))
    is_vast = np.abs(detached(z)) > 1e20 * (1.0 + np.abs(detached(m)))  # the rise's slope vanishes
    return np.where(is_vast, m * y / z, y * rise) + np.where(is_below, y * poles, 0.0)


def _poch_slope(y: Array, z: Array, m: Array) -> Array:
    """Near 0 the factor `z` is taken out, or the pole of psi would have to cancel it."""
    is_near = (np.abs(detached(z)) < 0.5) & (np.abs(detached(z)) < np.abs(detached(z + m)) / 2)
    near = sc.poch(z + 1.0, m - 1.0) + y * (sc.psi(z + m) - sc.psi(z + 1.0))
    # At a pole of gamma(z) alone it is 0, and reflection takes that pole out.
    is_root = (detached(y) == 0.0) & (detached(z) < 0.0) & (np.rint(detached(z)) == detached(z))
    a, b = np.where(is_root, z + m, 1.0), np.where(is_root, 1.0 - z, 1.0)
    root = y * (sc.psi(a) - sc.psi(b)) + sc.gamma(a) * sc.gamma(b) * np.cos(math.pi * z)
    return np.where(is_root, root, np.where(is_near, near, _times_rise(y, z, m)))


def _spence_slope(y: Array, x: Array) -> Array:
    return np.where(np.abs(detached(x) - 1.0) < 0.5, -1 / sc.exprel(np.log(x)), np.log(x) / (1 - x))


def _neighbours(function: Formula, below: float, above: float) -> Formula:
    return lambda y, v, x: 0.5 * (below * function(v - 1, x) + above * function(v + 1, x))


def _scaled(function: Formula, sign: float) -> Formula:
    """Of `ive` or `kve`, near the origin."""
    plain = _neighbours(function, sign, sign)
    return lambda y, v, x: plain(y, v, x) - (np.sign(x) if sign > 0 else -1.0) * y


def _far_out(near: Array, y: Array, v: Array, x: Array, sign: float) -> Array:
    """The slope of a scaled Bessel function. Where `near` cancels, it is by Hankel's expansion."""
    term, total, weighted = 1.0, 1.0, 0.5
    for k in (1, 2, 3, 4, 5, 6):
        term = term * sign * ((2 * k - 1) ** 2 - 4.0 * v * v) / (8 * k * np.abs(x))
        total, weighted = total + term, weighted + (k + 0.5) * term
    is_far = np.abs(detached(x)) > 200.0 + 20.0 * detached(v) ** 2
    return np.where(is_far, -y * (weighted / total / x), near)


def _anywhere(function: Formula, sign: float) -> Formula:
    near = _scaled(function, sign)
    return lambda y, v, x: _far_out(near(y, v, x), y, v, x, sign)


def _spherical(function: Formula, below: float, above: float) -> Special:
    def slope(y: Array, n: Array, x: Array) -> Array:
        lower = np.where(detached(n) == 0, 0.0, n * function(np.maximum(detached(n) - 1, 0), x))
        return (below * lower + above * (n + 1) * function(n + 1, x)) / (2 * n + 1)

    return Special(lambda n, x: function(np.asarray(n).astype(int), x), (_whole, slope))


def _polynomial(function: Formula, slope: Formula, parameters: int = 0) -> Special:
    """SciPy's recurrence for a whole degree is the more accurate."""

    def value(n: Array, *rest: Array) -> Array:
        return function(np.asarray(n).astype(int) if np.all(n == np.floor(n)) else n, *rest)

    is_whole = "hermite" in function.__name__  # which SciPy has for no other degree

    def degree(n: Array) -> Array:
        return np.asarray(n).astype(int) if is_whole else n

    def by_x(y: Array, n: Array, *rest: Array) -> Array:
        return np.where(n == 0, 0.0, slope(degree(np.where(n == 0, 1.0, n)), *rest))

    return Special(value, (_whole if is_whole else None, *(None,) * parameters, by_x))


def _results(function: Formula, *slopes: tuple[Formula | None, ...]) -> dict[str, Special]:
    def one(k: int) -> Special:
        return Special(lambda *args: function(*args)[k], slopes[k])

    return {f"{function.__name__}[{k}]": one(k) for k in range(len(slopes))}


def _delta(phi: Array, m: Array) -> Array:
    return np.sqrt(1.0 - m * np.sin(phi) ** 2)


_SLOPES: dict[str, tuple[Formula | None, ...]] = {
    "j0": (lambda y, x: -sc.j1(x),),
    "j1": (lambda y, x: 0.5 * (sc.j0(x) - sc.jv(2, x)),),
    "y0": (lambda y, x: -sc.y1(x),),
    "y1": (lambda y, x: sc.y0(x) - y / x,),
    "i0": (lambda y, x: sc.i1(x),),
    "i1": (lambda y, x: 0.5 * (sc.i0(x) + sc.iv(2, x)),),
    "k0": (lambda y, x: -sc.k1(x),),
    "k1": (lambda y, x: -sc.k0(x) - y / x,),
    "i0e": (lambda y, x: _far_out(sc.i1e(x) - np.sign(x) * y, y, 0.0, x, 1),),
    "i1e": (lambda y, x: _far_out((sc.i0e(x) + sc.ive(2, x)) / 2 - np.sign(x) * y, y, 1.0, x, 1),),
    "k0e": (lambda y, x: _far_out(y - sc.k1e(x), y, 0.0, x, -1),),
    "k1e": (lambda y, x: _far_out(y - sc.k0e(x) - y / x, y, 1.0, x, -1),),
    "jv": (None, _neighbours(sc.jv, 1, -1)),
    "yv": (None, _neighbours(sc.yv, 1, -1)),
    "iv": (None, _neighbours(sc.iv, 1, 1)),
    "kv": (None, _neighbours(sc.kv, -1, -1)),
    "ive": (None, _anywhere(sc.ive, 1)),
    "kve": (None, _anywhere(sc.kve, -1)),
    "ellipk": (lambda y, m: sc.elliprd(0, 1, 1 - m) / 6,),
    "ellipkm1": (lambda y, p: -sc.elliprd(0, 1, p) / 6,),
    "ellipe": (lambda y, m: -sc.elliprd(0, 1 - m, 1) / 6,),
    "ellipkinc": (lambda y, phi, m: 1 / _delta(phi, m), None),
    "ellipeinc": (lambda y, phi, m: _delta(phi, m), None),
    "elliprc": (  # for a negative y it is a principal value
        lambda r, x, y: np.where(y > 0, -sc.elliprd(y, y, x) / 6, (r - x**-0.5) / (y - x) / 2),
        lambda r, x, y: np.where(y > 0, -sc.elliprd(x, y, y) / 3, (x**0.5 / y - r) / (y - x) / 2),
    ),
    "elliprd": (None, None, None),
    "elliprf": (
        lambda _, x, y, z: -sc.elliprd(y, z, x) / 6,
        lambda _, x, y, z: -sc.elliprd(z, x, y) / 6,
        lambda _, x, y, z: -sc.elliprd(x, y, z) / 6,
    ),
    "elliprg": (None, None, None),
    "elliprj": (None, None, None, None),
    "gammainc": (None, lambda y, a, x: gamma_density(a, x)),
    "gammaincc": (None, lambda y, a, x: -gamma_density(a, x)),
    "gammaincinv": (None, lambda y, a, q: 1 / gamma_density(a, y)),
    "gammainccinv": (None, lambda y, a, q: -1 / gamma_density(a, y)),
    "betainc": (None, None, lambda y, a, b, x: beta_density(a, b, x)),
    "betaincc": (None, None, lambda y, a, b, x: -beta_density(a, b, x)),
    "betaincinv": (None, None, lambda y, a, b, q: 1 / beta_density(a, b, y)),
    "betainccinv": (None, None, lambda y, a, b, q: -1 / beta_density(a, b, y)),
    "pdtr": (_whole, lambda y, k, m: -gamma_density(np.floor(detached(k)) + 1, m)),
    "pdtrc": (_whole, lambda y, k, m: gamma_density(np.floor(detached(k)) + 1, m)),
    "fdtr": (None, None, lambda y, n, d, x: _fisher_density(n, d, x)),
    "fdtrc": (None, None, lambda y, n, d, x: -_fisher_density(n, d, x)),
    "fdtri": (None, None, lambda y, n, d, q: 1 / _fisher_density(n, d, y)),
    "stdtr": (None, lambda y, df, t: _student_density(df, t)),
    "stdtrit": (None, lambda y, df, q: 1 / _student_density(df, y)),
    "erfinv": (lambda y, x: 0.5 * _ROOT_PI * np.exp(y * y),),
    "erfcinv": (lambda y, x: -0.5 * _ROOT_PI * np.exp(y * y),),
    "ndtri": (lambda y, q: math.sqrt(math.tau) * np.exp(0.5 * y * y),),
    "ndtri_exp": (lambda y, x: math.sqrt(math.pi / 2) * sc.erfcx(-y / math.sqrt(2)),),
    "erfcx": (lambda y, x: -2 / _ROOT_PI * _dawson_slope(0.5 * _ROOT_PI * y, x, -1),),
    "erfi": (lambda y, x: 2 / _ROOT_PI * np.exp(x * x),),
    "dawsn": (lambda y, x: _dawson_slope(y, x, 1),),
    "owens_t": (
        lambda y, h, a: -np.exp(-0.5 * h * h) * sc.erf(a * h / math.sqrt(2)) / (8 * math.pi) ** 0.5,
        lambda y, h, a: np.exp(-0.5 * h * h * (1 + a * a)) / (math.tau * (1 + a * a)),
    ),
    "exp1": (lambda y, x: -np.exp(-x) / x,),
    "expi": (lambda y, x: np.exp(x) / x,),
    "wrightomega": (lambda y, x: np.where(detached(y) < 1.0, y / (1 + y), 1 - 1 / (1 + y)),),
    "poch": (
        _poch_slope,
        lambda y, z, m: y * sc.psi(z + m),
    ),
    "rgamma": (None,),
    "binom": (None, None),
    "spence": (_spence_slope,),
    "hyp0f1": (None, lambda y, b, x: sc.hyp0f1(b + 1, x) / b),
    "hyp1f1": (None, None, lambda y, a, b, x: a / b * sc.hyp1f1(a + 1, b + 1, x)),
    "hyperu": (None, None, lambda y, a, b, x: -a * sc.hyperu(a + 1, b + 1, x)),
    "hyp2f1": (
        *(None, None, None),
        lambda y, a, b, c, x: a * b / c * sc.hyp2f1(a + 1, b + 1, c + 1, x),
    ),
}
_COMPLEMENTS: dict[str, Formula] = {
    "gammainc": sc.gammaincc,
    "gammaincc": sc.gammainc,
    "betainc": sc.betaincc,
    "betaincc": sc.betainc,
    "fdtr": sc.fdtrc,
    "fdtrc": sc.fdtr,
    "stdtr": lambda df, t: sc.stdtr(df, -t),
}
_POLYNOMIALS: dict[str, tuple[Formula, int]] = {
    "legendre": (lambda n, x: sc.eval_gegenbauer(n - 1, 1.5, x), 0),
    "chebyt": (lambda n, x: n * sc.eval_chebyu(n - 1, x), 0),
    "chebyu": (lambda n, x: 2 * sc.eval_gegenbauer(n - 1, 2, x), 0),
    "hermite": (lambda n, x: 2 * n * sc.eval_hermite(n - 1, x), 0),
    "hermitenorm": (lambda n, x: n * sc.eval_hermitenorm(n - 1, x), 0),
    "laguerre": (lambda n, x: -sc.eval_genlaguerre(n - 1, 1, x), 0),
    "genlaguerre": (lambda n, a, x: -sc.eval_genlaguerre(n - 1, a + 1, x), 1),
    "gegenbauer": (lambda n, a, x: 2 * a * sc.eval_gegenbauer(n - 1, a + 1, x), 1),
    "jacobi": (lambda n, a, b, x: (n + a + b + 1) / 2 * sc.eval_jacobi(n - 1, a + 1, b + 1, x), 2),
}

# Those that stand for the ufunc of their name.
UFUNCS = {
    **{n: Special(getattr(sc, n), slopes, _COMPLEMENTS.get(n)) for n, slopes in _SLOPES.items()},
    **{f"eval_{n}": _polynomial(getattr(sc, f"eval_{n}"), *p) for n, p in _POLYNOMIALS.items()},
    "expn": Special(
        lambda n, x: sc.expn(np.asarray(n).astype(int), x),
        (_whole, lambda y, n, x: np.where(n == 0, -y * (1 + 1 / x), -sc.expn(abs(n - 1), x))),
    ),
}


def _complex(name: str, function: Formula, *slopes: Any) -> dict[str, Special]:
    """The two parts of a function that is holomorphic in its last argument, given as two."""
    *others, last = slopes

    def slope(args: tuple[Array, ...]) -> Array:
        given = (*args[:-2], pair(args[-2], args[-1]))
        return last(function(*given), *given)

    def value(args: tuple[Array, ...]) -> Array:
        return function(*args[:-2], pair(args[-2], args[-1]))

    real = (*others, lambda _, *args: slope(args).real, lambda _, *args: -slope(args).imag)
    imag = (*others, lambda _, *args: slope(args).imag, lambda _, *args: slope(args).real)
    return {
        f"{name}.real": Special(lambda *args: value(args).real, real),
        f"{name}.imag": Special(lambda *args: value(args).imag, imag),
    }


HOLOMORPHIC: dict[str, tuple[Formula | None, ...]] = {
    **{name: _SLOPES[name] for name in ("jv", "yv", "iv", "kv", "exp1", "expi", "erfi")},
    "kve": (None, _scaled(sc.kve, -1)),
    "hankel1": (None, _neighbours(sc.hankel1, 1, -1)),
    "hankel2": (None, _neighbours(sc.hankel2, 1, -1)),
    "wofz": (lambda w, z: 2j / _ROOT_PI - 2 * z * w,),
    "erf": (lambda w, z: 2 / _ROOT_PI * np.exp(-z * z),),
    "erfc": (lambda w, z: -2 / _ROOT_PI * np.exp(-z * z),),
}

TABLE = {
    **UFUNCS,
    "voigt_limit": Special(sc.voigt_profile, (_whole,) * 3),  # at infinity, or with no width
    "zeta": Special(sc.zeta, (None,), lambda x: np.where(x > 2, -sc.zeta(x, 2), -sc.zetac(x))),
    "hurwitz_zeta": Special(
        sc.zeta,
        (None, lambda y, s, q: -s * sc.zeta(s + 1, q)),
        lambda s, q: -sc.zeta(s, q + (q == 1)),
    ),
    "spherical_jn": _spherical(sc.spherical_jn, 1, -1),
    "spherical_yn": _spherical(sc.spherical_yn, 1, -1),
    "spherical_in": _spherical(sc.spherical_in, 1, 1),
    "spherical_kn": _spherical(sc.spherical_kn, -1, -1),
    **_results(
        sc.airy,
        (lambda y, x: sc.airy(x)[1],),
        (lambda y, x: x * sc.airy(x)[0],),
        (lambda y, x: sc.airy(x)[3],),
        (lambda y, x: x * sc.airy(x)[2],),
    ),
    **_results(sc.sici, (lambda y, x: sc.spherical_jn(0, x),), (lambda y, x: np.cos(x) / x,)),
    **_results(
        sc.fresnel,
        (lambda y, x: np.sin(0.5 * math.pi * x * x),),
        (lambda y, x: np.cos(0.5 * math.pi * x * x),),
    ),
    **_results(
        sc.ellipj,
        (lambda y, u, m: sc.ellipj(u, m)[1] * sc.ellipj(u, m)[2], None),
        (lambda y, u, m: -sc.ellipj(u, m)[0] * sc.ellipj(u, m)[2], None),
        (lambda y, u, m: -m * sc.ellipj(u, m)[0] * sc.ellipj(u, m)[1], None),
        (lambda y, u, m: sc.ellipj(u, m)[2], None),
    ),
    **_complex(
        "lambertw",
        lambda k, z: sc.lambertw(z, np.asarray(k).astype(int)),
        _whole,
        lambda w, k, z: np.exp(-w) / (1 + w),
    ),
}
for _name, _slopes in HOLOMORPHIC.items():
    TABLE |= _complex(_name, getattr(sc, _name), *_slopes)
