"""Special functions whose values come from SciPy, in one call for a whole array.

Each is a routine whose rules multiply by the slopes in its table. A slope with no closed form is
such a routine too, so derivatives of every order follow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special as sc

from adsil.frontend.arrays.primitives import elementwise, known
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, on_complex, primitive, replaces, takes_arrays
from adsil.frontend.core.values import PyValue
from adsil.frontend.foreign.routines import Routine, call_host
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.linalg.elimination import Results
from adsil.frontend.library.pairs import complexes, pair
from adsil.frontend.library.primitives import (
    Array,
    at_compile_time,
    detach,
    detached,
    polygamma,
    scale,
    select,
)
from adsil.frontend.library.scipy.special.partials import Partial
from adsil.frontend.library.scipy.special.slopes import HOLOMORPHIC, TABLE, UFUNCS
from adsil.frontend.python.fallback import derivative_order
from adsil.frontend.python.precision import in_precision
from adsil.ir.types import F64, array_type

_MOST_ARGUMENTS = 4


@primitive
def _in_scipy(ctx: Context, name: str, orders: tuple[int, ...], *args: Any) -> PyValue:
    rank = getattr(args[0], "rank", 0)
    return call_host(ctx, Partial(name, orders), args, [array_type(F64, rank) if rank else F64])


@primitive
def _is_literal(ctx: Context, value: PyValue) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


def _scaled(change: Array, slope: Array, x: Array, y: Array) -> Array:
    """A function that has a finite limit at infinity is flat there."""
    return scale(change, select(np.isinf(detach(x)) & np.isfinite(detach(y)), 0.0, slope))


@cache
def _built(
    name: str, orders: tuple[int, ...], varies: tuple[bool, ...], most: int, is_zero: bool = False
) -> Routine:
    """A partial derivative, as a function of four arguments of which the last may be padding.

    Rules are staged with their routine, so the chain of them ends at the order `most`. With
    `is_zero` it has the function's slopes, but the value 0.
    """
    count = len(orders)
    formulas = (None,) * count if any(orders) else TABLE[name].slopes
    raised = tuple(tuple(n + (j == k) for j, n in enumerate(orders)) for k in range(count))
    varying = tuple(k for k in range(count) if varies[k])

    def special(a: Array, b: Array, c: Array, d: Array) -> Results:
        if is_zero:
            return (-np.zeros_like(a)[()],)
        return _in_scipy(name, orders, *(a, b, c, d)[:count])  # type: ignore[no-any-return]

    def times_slope(change: Array, k: int, y: Array, args: Results) -> Array:
        if k not in varying:
            return np.zeros_like(args[k])[()]
        formula = formulas[k]
        if formula is None:
            slope = _routine(name, raised[k], varies)(*args)[0]
        else:
            slope = formula(y, *args[:count])
        return elementwise(_scaled, change, slope, args[k], y)

    def pullback(a: Array, b: Array, c: Array, d: Array, y: Array, d_y: Array) -> Results:
        return tuple([times_slope(d_y, k, y, (a, b, c, d)) for k in (0, 1, 2, 3)])

    def tangent(
        a: Array,
        b: Array,
        c: Array,
        d: Array,
        y: Array,
        d_a: Array,
        d_b: Array,
        d_c: Array,
        d_d: Array,
    ) -> Results:
        terms = [times_slope((d_a, d_b, d_c, d_d)[k], k, y, (a, b, c, d)) for k in varying]
        return (sum(terms, -np.zeros_like(y)[()]),)

    routine = Routine(special, ("y",))
    if sum(orders) < most:
        routine.pullback(pullback)
        routine.tangent(tangent)
    return routine


@primitive
def _routine(ctx: Context, name: str, orders: tuple[int, ...], varies: tuple[bool, ...]) -> Routine:
    return _built(name, orders, varies, max(derivative_order(ctx), 1))


@primitive
def _shared_out(ctx: Context, name: str, varies: tuple[bool, ...]) -> tuple[Routine, Any]:
    """The function's routine, and one for each slope that it leaves out, with its argument.

    A rule finds every slope, and differences are slow. So for a first derivative each such slope
    has a routine to itself, which costs nothing if its argument is not differentiated.
    """
    places, orders = range(len(varies)), (0,) * len(varies)
    if derivative_order(ctx) != 1:
        return _routine(ctx, name, orders, varies), ()
    slow = [k for k in places if varies[k] and TABLE[name].slopes[k] is None]
    carriers = [(k, _built(name, orders, tuple(j == k for j in places), 1, True)) for k in slow]
    quick = tuple(varies[k] and k not in slow for k in places)
    return _built(name, orders, quick, 1), tuple(carriers)


@at_compile_time
def _folded(name: str, *args: float) -> Array:
    return np.float64(Partial(name, (0,) * len(args))(*map(float, args))[0])


def evaluate(name: str, *args: Array) -> Array:
    """No slope is found by an argument that is a literal or an integer."""
    if all(_is_literal(a) for a in args):
        return _folded(name, *args)
    varies = tuple([not _is_literal(a) and np.asarray(a).dtype.kind == "f" for a in args])
    spread = [a.copy()[()] for a in np.broadcast_arrays(*[floats(a) for a in args])]
    padding = (0.0,) * (_MOST_ARGUMENTS - len(args))
    main, carriers = _shared_out(name, varies)
    y = main(*spread, *padding)[0]
    for k, carrier in carriers:
        y = y + carrier(*[a if j == k else detached(a) for j, a in enumerate(spread)], *padding)[0]
    return y


@at_compile_time
def _part_names(name: str) -> tuple[str, str]:
    return f"{name}.real", f"{name}.imag"


def _evaluate_complex(name: str, *args: Array) -> Array:
    z, names = complexes(args[-1]), _part_names(name)
    return pair(*[evaluate(part, *args[:-1], z.real, z.imag) for part in names])


def on_arrays(*targets: Any) -> Callable[[Any], Any]:
    """`replaces`, for ufuncs whose replacement takes whole arrays."""
    takes_arrays(*targets)
    return replaces(*targets)


def _standing_for(name: str, count: int, evaluator: Callable[..., Array]) -> Callable[..., Array]:
    def function(*args: Array) -> Array:
        require_option("a number of arguments", len(args), count)
        return evaluator(name, *args)

    return function


for _name, _special in UFUNCS.items():
    on_arrays(getattr(sc, _name))(_standing_for(_name, len(_special.slopes), evaluate))
for _name, _slopes in HOLOMORPHIC.items():
    _form = _standing_for(_name, len(_slopes), _evaluate_complex)
    on_complex(getattr(sc, _name))(_form)
    if _name in ("hankel1", "hankel2", "wofz"):
        on_arrays(getattr(sc, _name))(_form)


def _several(ufunc: Any, ctx: Context, *args: PyValue) -> PyValue:
    results = (ctx.call(evaluate, [f"{ufunc.__name__}[{k}]", *args]) for k in range(ufunc.nout))
    return in_precision(ctx, ufunc, args, {}, tuple(results))


for _ufunc in (sc.airy, sc.sici, sc.fresnel, sc.ellipj):
    takes_arrays(_ufunc)
    intrinsic(_ufunc)(partial(_several, _ufunc))


@replaces(sc.lambertw)
def lambertw(z: Array, k: Array = 0) -> Array:
    return _evaluate_complex("lambertw", k, z)


@on_arrays(sc.yn)
def yn(n: Array, x: Array) -> Array:
    return sc.yv(np.asarray(n).astype(int), x)


@on_arrays(sc.kn)
def kn(n: Array, x: Array) -> Array:
    return sc.kv(np.asarray(n).astype(int), x)


@at_compile_time
def _weights(n: int, below: int, above: int) -> tuple[tuple[int, float], ...]:
    return tuple(
        (2 * i - n, math.comb(n, i) * below ** (n - i) * above**i / 2**n) for i in range(n + 1)
    )


def _derivative_of(function: Any, below: int, above: int) -> Callable[..., Array]:
    def derivative(v: Array, z: Array, n: int = 1) -> Array:
        return sum([c * function(v + k, z) for k, c in _weights(known(n), below, above)])

    return derivative


for _target, _function, _signs in (
    *((sc.jvp, sc.jv, (1, -1)), (sc.yvp, sc.yv, (1, -1))),
    *((sc.h1vp, sc.hankel1, (1, -1)), (sc.h2vp, sc.hankel2, (1, -1))),
    *((sc.ivp, sc.iv, (1, 1)), (sc.kvp, sc.kv, (-1, -1))),
):
    replaces(_target)(_derivative_of(_function, *_signs))


def _spherical(name: str) -> Callable[..., Array]:
    slope = TABLE[name].slopes[1]

    def function(n: Array, z: Array, derivative: bool = False) -> Array:
        n = np.asarray(n).astype(int)
        return slope(None, n, z)[()] if known(derivative) else evaluate(name, n, z)  # type: ignore[misc]

    return function


for _name in ("spherical_jn", "spherical_yn", "spherical_in", "spherical_kn"):
    replaces(getattr(sc, _name))(_spherical(_name))


@replaces(sc.zeta)
def zeta(x: Array, q: Array = None) -> Array:
    return evaluate("zeta", x) if q is None else evaluate("hurwitz_zeta", x, q)


@replaces(sc.polygamma)
def polygamma_(n: Array, x: Array) -> Array:
    def one(order: Array, at: Array) -> Array:
        is_pole = (order > 0) & (detach(at) <= 0.0) & (detach(at) == np.floor(at))
        return select(is_pole, math.inf if order % 2 else -math.inf, polygamma(order, at))

    return np.asarray(elementwise(one, np.asarray(n).astype(int), floats(x)))


@replaces(sc.factorial)
def factorial(n: Array, exact: bool = False) -> Array:
    require_option("exact", exact, False)
    require_option("a float32 scalar", isinstance(n, np.float32), False)  # its type is by value
    return np.where(floats(n) < 0.0, 0.0, sc.gamma(floats(n) + 1.0))[()]


@replaces(sc.comb)
def comb(N: Array, k: Array) -> Array:
    is_inside = (floats(k) <= floats(N)) & (floats(N) >= 0.0) & (floats(k) >= 0.0)
    return np.where(is_inside, sc.binom(N, k), 0.0)[()]


@on_arrays(sc.voigt_profile)
def voigt_profile(x: Array, sigma: Array, gamma: Array) -> Array:
    x, sigma, gamma = floats(x), floats(sigma), floats(gamma)
    width = np.where(sigma == 0.0, 1.0, sigma) * math.sqrt(2.0)
    profile = sc.wofz((x + 1j * gamma) / width).real / (width * math.sqrt(math.pi))
    # Far from the core the Faddeeva function's slope cancels, and its series in sigma does not.
    r = 1.0 / (gamma + 1j * x)
    u = -((sigma * r) ** 2)
    series = (r * (1.0 + u * (1.0 + 3.0 * u * (1.0 + 5.0 * u * (1.0 + 7.0 * u))))).real / math.pi
    is_far = detached(x * x + gamma * gamma - 1e4 * sigma * sigma) > 0.0
    found = np.where(is_far, series, profile)
    is_limit = ~np.isfinite(x + sigma + gamma) | (
        (detached(sigma) == 0.0) & (detached(gamma) == 0.0)
    )
    if np.any(is_limit):
        found = np.where(is_limit, evaluate("voigt_limit", x, sigma, gamma), found)
    return found[()]


# The distribution functions that are incomplete gamma functions by another name.


@on_arrays(sc.chdtr)
def chdtr(v: Array, x: Array) -> Array:
    return sc.gammainc(floats(v) / 2, floats(x) / 2)


@on_arrays(sc.chdtrc)
def chdtrc(v: Array, x: Array) -> Array:
    return sc.gammaincc(floats(v) / 2, floats(x) / 2)


@on_arrays(sc.chdtri)
def chdtri(v: Array, p: Array) -> Array:
    return 2 * sc.gammainccinv(floats(v) / 2, p)
