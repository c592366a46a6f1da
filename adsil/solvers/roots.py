"""Roots. `brentq` and a scalar `newton` are compiled, step for step, as they often run in loops."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from adsil.api.derivatives import stop_gradient
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.implicit import FAILED, follow_root, graft, undefined
from adsil.solvers.in_scipy import gives, in_scipy, tainted, unsupported
from adsil.solvers.models import close, is_guarded, order, search
from adsil.solvers.results import Result, RootResults, as_tuple, floats, number, vector

XTOL, RTOL = 2e-12, 4 * sys.float_info.epsilon
CONVERGED, SAME_SIGN, NOT_CONVERGED, NOT_A_NUMBER, FLAT, STALLED = range(6)

VECTOR, MATRIX = np.ones(2), np.ones((2, 2))
# For foreseeing the types of the fields that compiled code reads.
EXAMPLE = optimize.OptimizeResult(
    **dict.fromkeys(["status", "nfev", "njev", "nit", "iterations", "function_calls"], 0),
    **{"success": True, "converged": True, "message": "", "flag": ""},
)

Found = tuple[Number, int, int, int]  # the root, how it ended, iterations, and calls


def brent(f: Any, a: Number, b: Number, xtol: float, rtol: float, maxiter: int) -> Found:
    """`x` is the best point, `last` the one before it, and `far` has the other sign."""
    last, x = np.float64(a), np.float64(b)
    f_last, f_x = f(last), f(x)
    if np.isnan(f_last) or np.isnan(f_x):
        return last if np.isnan(f_last) else x, NOT_A_NUMBER, 0, 2
    if f_last == 0 or f_x == 0:
        return last if f_last == 0 else x, CONVERGED, 0, 2
    if (f_last < 0) == (f_x < 0):
        return x, SAME_SIGN, 0, 2
    far, f_far, step, earlier = last, f_last, x - last, x - last
    for count in range(1, maxiter + 1):
        if f_x != 0 and (f_last < 0) != (f_x < 0):
            far, f_far, step, earlier = last, f_last, x - last, x - last
        if abs(f_far) < abs(f_x):
            last, x, far, f_last, f_x, f_far = x, far, x, f_x, f_far, f_x
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if f_x == 0 or abs(half) < least:
            return x, CONVERGED, count, count + 1
        guess = np.float64(np.inf)
        if abs(earlier) > least and abs(f_x) < abs(f_last):
            if last == far:
                guess = -f_x * (x - last) / (f_x - f_last)
            else:
                near_slope, far_slope = (f_last - f_x) / (last - x), (f_far - f_x) / (far - x)
                rise = f_far * far_slope - f_last * near_slope
                guess = -f_x * rise / (far_slope * near_slope * (f_far - f_last))
        if 2 * abs(guess) < min(abs(earlier), 3 * abs(half) - least):
            earlier, step = step, guess
        else:
            earlier, step = half, half
        last, f_last = x, f_x
        x += step if abs(step) > least else least if half > 0 else -least
        f_x = f(x)
        if np.isnan(f_x):
            return x, NOT_A_NUMBER, count, count + 2
    return x, NOT_CONVERGED, maxiter, maxiter + 2


def _with_report(root: Number, end: int, count: int, calls: int, method: str) -> tuple[Any, Any]:
    flag = "converged" if end == CONVERGED else "convergence error"
    report = RootResults(None, root=root, iterations=count, function_calls=calls, method=method)
    report["converged"], report["flag"] = end == CONVERGED, flag
    return root, report


@replaces(optimize.brentq)
def brentq(
    f: Any,
    a: Number,
    b: Number,
    args: Any = (),
    xtol: float = XTOL,
    rtol: float = RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    if xtol <= 0:
        raise ValueError(f"xtol too small ({xtol:g} <= 0)")
    if rtol < RTOL:
        raise ValueError(f"rtol too small ({rtol:g} < {RTOL:g})")

    def error(x: float) -> Number:
        return number(f(x, *as_tuple(args)))

    def silenced(x: float) -> Number:
        try:
            return error(x)
        except Exception:
            return np.float64(np.nan)

    model = close(silenced if is_guarded() else error, 0.0)
    x, end, count, calls = search(brent, model, number(a), number(b), xtol, rtol, maxiter)
    if end == NOT_A_NUMBER:
        if is_guarded():
            error(float(x))  # which raises here, where the program can catch it
        raise ValueError(f"The function value at x={float(x)} is NaN; solver cannot continue.")
    if end == SAME_SIGN:
        raise ValueError("f(a) and f(b) must have different signs")
    if end != CONVERGED and disp:
        raise RuntimeError(f"Failed to converge after {count} iterations.")
    root = float(follow_root(model, x, end == CONVERGED))
    return _with_report(root, end, count, calls, "brentq") if full_output else root


def _newton(f: Any, slope: Any, bend: Any, x: Number, tol: float, rtol: float, limit: int) -> Found:
    each = 2 if bend is None else 3
    for count in range(limit):
        value = f(x)
        if value == 0:
            return x, CONVERGED, count, each * count + 1
        first = slope(x)
        if first == 0:
            return x, FLAT, count + 1, each * count + 2
        step = value / first
        if bend is not None:
            correction = step * bend(x) / first / 2
            step = step / (1.0 - correction) if abs(correction) < 1 else step
        last, x = x, x - step
        if abs(x - last) <= tol + rtol * abs(last):
            return x, CONVERGED, count + 1, each * (count + 1)
    return x, NOT_CONVERGED, limit, each * limit


def _secant(f: Any, last: Number, x: Number, tol: float, rtol: float, limit: int) -> Found:
    f_last, f_x = f(last), f(x)
    if abs(f_x) < abs(f_last):
        last, x, f_last, f_x = x, last, f_x, f_last
    for count in range(1, limit + 1):
        if f_x == f_last:
            return (x + last) / 2.0, STALLED if x != last else NOT_CONVERGED, count, count + 1
        if abs(f_x) > abs(f_last):
            new = (-f_last / f_x * x + last) / (1 - f_last / f_x)
        else:
            new = (-f_x / f_last * last + x) / (1 - f_x / f_last)
        if abs(new - x) <= tol + rtol * abs(x):
            return new, CONVERGED, count, count + 1
        last, f_last, x = x, f_x, new
        f_x = f(x)
    return x, NOT_CONVERGED, limit, limit + 2


@gives(VECTOR, np.ones(2, bool), np.ones(2, bool))
def _run_newton(f: Any, x0: Array, slope: Any, bend: Any, **options: Any) -> tuple[Array, ...]:
    found = optimize.newton(f, x0, slope, fprime2=bend, full_output=True, **options)
    if len(x0) == 1:
        return vector(found[0]), np.array([found[1].converged]), np.array([False])
    return tuple(np.array(part) for part in found)


def _require_double(x0: Array) -> None:
    """For a solver that iterates in the precision of its start."""
    if isinstance(x0, (np.ndarray, np.generic)) and x0.dtype.kind == "f" and x0.itemsize < 8:
        unsupported("a start in float32")


@replaces(optimize.newton)
def newton(
    func: Any,
    x0: Array,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Number = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    if tol <= 0:
        raise ValueError(f"tol too small ({tol:g} <= 0)")
    if maxiter < 1:
        raise ValueError("maxiter must be greater than 0")
    _require_double(x0)
    is_array = np.ndim(x0) > 0
    start, shape = stop_gradient(vector(x0) if is_array else number(x0)), np.shape(x0)

    def closed(f: Any) -> Any:
        if f is None:
            return None
        if is_array:
            return close(lambda x: vector(f(x.reshape(shape), *args)) + np.zeros(len(x)), start)
        return close(lambda x: number(f(x, *args)), start)

    model, slope, bend = closed(func), closed(fprime), closed(fprime2)
    if is_array:
        x, done, stuck = in_scipy(_run_newton, model, start, slope, bend, tol=tol, maxiter=maxiter)
        root = follow_root(model, x, bool(np.all(done))).reshape(shape)
        return (root, done.reshape(shape), stuck.reshape(shape)) if full_output else root
    if is_guarded():
        options = {"tol": tol, "maxiter": maxiter, "x1": x1, "rtol": rtol, "disp": disp}
        x, converged, report = in_scipy(
            _run_scalar, "newton", model, start, slope, fprime2=bend, **options
        )
        root = follow_root(model, np.float64(x), converged)
        return (root, RootResults(report, root=root)) if full_output else root
    if slope is not None:
        method = "newton" if bend is None else "halley"
        x, end, count, calls = search(_newton, model, slope, bend, start, tol, rtol, maxiter)
    else:
        if x1 is not None and stop_gradient(x1) == start:
            raise ValueError("x1 and x0 must be different")
        second = start * 1.0001 + (1e-4 if start >= 0 else -1e-4) if x1 is None else number(x1)
        method = "secant"
        x, end, count, calls = search(_secant, model, start, second, tol, rtol, maxiter)
    if end != CONVERGED:
        cause = "Derivative was zero. " if end == FLAT else ""
        cause = "Tolerance reached. " if end == STALLED else cause
        if disp:
            raise RuntimeError(f"{cause}Failed to converge after {count} iterations, value is {x}.")
        if end != NOT_CONVERGED:
            warnings.warn(cause, RuntimeWarning, stacklevel=2)
    root = follow_root(model, x, end == CONVERGED)
    return _with_report(root, end, count, calls, method) if full_output else root


@gives(0.0, True, optimize.RootResults(0.0, 0, 0, 0, ""))
def _run_scalar(name: str, *args: Any, **options: Any) -> tuple[Any, ...]:
    x, report = getattr(optimize, name)(*args, full_output=True, **options)
    return float(x), bool(report.converged), report


def _bracketing(name: str) -> Callable[..., Any]:
    def solve(
        f: Any, a: Number, b: Number, args: Any = (), *, full_output: bool = False, **options: Any
    ) -> Any:
        model = close(lambda x: number(f(x, *as_tuple(args))), 0.0)
        x, converged, report = in_scipy(_run_scalar, name, model, a, b, **options)
        root = float(follow_root(model, np.float64(x), converged))
        return (root, RootResults(report, root=root)) if full_output else root

    return solve


for _name in ("bisect", "brenth", "ridder", "toms748"):
    replaces(getattr(optimize, _name))(_bracketing(_name))


@gives(0.0, True, optimize.RootResults(0.0, 0, 0, 0, ""))
def _run_root_scalar(*args: Any, **options: Any) -> tuple[Any, ...]:
    report = optimize.root_scalar(*args, **options)
    return float(report.root), bool(report.converged), report


@replaces(optimize.root_scalar)
def root_scalar(
    f: Any,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    **options: Any,
) -> Result:
    def closed(given: Any, position: int) -> Any:
        if callable(given):
            if position == 0 and (fprime is True or fprime2 is True):
                return closed(True, 0)
            return close(lambda x: number(given(x, *as_tuple(args))), 0.0)
        return close(lambda x: number(f(x, *as_tuple(args))[position]), 0.0) if given else None

    model, slope = closed(f, 0), closed(True if fprime2 is True else fprime, 1)
    x, converged, report = in_scipy(
        _run_root_scalar, model, (), method, bracket, slope, closed(fprime2, 2), **options
    )
    return RootResults(report, root=float(follow_root(model, np.float64(x), converged)))


def closed_with(f: Any, jac: Any, start: Array, args: Any, convert: Any, **options: Any) -> Any:
    """Models of a function and its derivative, which `jac=True` says that it returns too."""
    if jac is True:
        model = close(lambda x: convert(f(x, *args)[0]), start, **options)
        return model, close(lambda x: floats(f(x, *args)[1]), start)
    model = close(lambda x: convert(f(x, *args)), start, **options)
    return model, close(lambda x: floats(jac(x, *args)), start) if callable(jac) else jac


def with_rest(rest: Any, dependence: Any) -> Any:
    """SciPy's result, whose fields must not pass for constants."""
    return tainted(rest, undefined(dependence, FAILED)) if order() else rest


@gives(VECTOR, 1, "", {"nfev": 0})
def _run_fsolve(f: Any, x0: Array, jac: Any, is_full: bool, **options: Any) -> tuple[Any, ...]:
    x, info, code, message = optimize.fsolve(f, x0, (), jac, True, **options)
    if code != 1 and not is_full:
        if code not in (2, 3, 4, 5):
            raise TypeError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return np.array(x), int(code), message, info


@replaces(optimize.fsolve)
def fsolve(
    func: Any, x0: Array, args: Any = (), fprime: Any = None, full_output: Any = 0, **options: Any
) -> Any:
    start = vector(x0)
    model, jac = closed_with(func, fprime, start, as_tuple(args), vector)
    x, code, message, info = in_scipy(_run_fsolve, model, start, jac, full_output, **options)
    root = follow_root(model, x.reshape(start.shape), code == 1, is_system=True)
    return (root, with_rest(info, root), code, message) if full_output else root


@gives(VECTOR, VECTOR, True, EXAMPLE)
def _run_root(f: Any, x0: Array, **options: Any) -> tuple[Any, ...]:
    found = optimize.root(f, x0, **options)
    return vector(found.x), vector(found.fun), bool(found.success), found


@replaces(optimize.root)
def root(
    fun: Any, x0: Array, args: Any = (), method: str = "hybr", jac: Any = None, **options: Any
) -> Result:
    start = vector(x0)
    model, jac = closed_with(fun, jac, start, as_tuple(args), vector)
    x, value, success, rest = in_scipy(_run_root, model, start, method=method, jac=jac, **options)
    x = x.reshape(start.shape)
    if order() and len(value) != len(x):
        x = x + undefined(model(x), "a root of more equations than unknowns has no derivative")
    else:
        x = follow_root(model, x, success, is_system=True)
    value = graft(value, model(x)) if order() else value
    return Result(with_rest(rest, x), x=x, fun=value, success=success)


@gives(VECTOR)
def _run_fixed_point(f: Any, x0: Array, **options: Any) -> tuple[Array]:
    return (vector(optimize.fixed_point(f, x0, **options)),)


@replaces(optimize.fixed_point)
def fixed_point(func: Any, x0: Array, args: Any = (), **options: Any) -> Array:
    _require_double(x0)
    start, shape = vector(x0), np.shape(x0)
    model = close(lambda x: vector(func(x.reshape(shape) if shape else x[0], *args)), start)
    (x,) = in_scipy(_run_fixed_point, model, start, **options)
    residual = close(lambda x: model(x) - x, start)
    return follow_root(residual, x.reshape(start.shape), True, is_system=True).reshape(shape)
