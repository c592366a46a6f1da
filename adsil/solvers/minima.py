"""Minima. SciPy finds one, and its derivatives are those of the conditions that hold there."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adsil.api.derivatives import grad, stop_gradient
from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.linalg.elimination import inverse
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.implicit import follow_root, graft, jacobian, refused, undefined
from adsil.solvers.in_scipy import gives, in_scipy, unsupported
from adsil.solvers.models import close, order, search, tangent
from adsil.solvers.results import Result, as_tuple, floats, number, vector
from adsil.solvers.roots import EXAMPLE, MATRIX, VECTOR, closed_with, with_rest

_NEAR = 1e-3  # an interior method stops short of its bound
_TOUCHING = 1e-7


def _pinned(slope: Any, pushed: Any, x: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Which entries are at each bound: near it, and pressed hard enough to cross it."""
    force, near = slope(x), _NEAR * (1.0 + np.abs(x))
    stiffness = np.abs(np.diag(jacobian(pushed, x)))
    at_lower = (x - lower < near) & (force > 2 * stiffness * (x - lower))
    at_upper = (upper - x < near) & (-force > 2 * stiffness * (upper - x))
    return at_lower | (lower == upper), at_upper


def _follow_bounded(objective: Any, x: Array, lower: Array, upper: Array, converged: Any) -> Array:
    if tangent(objective, 0) is None:
        return refused(objective, x)
    slope = close(grad(objective), x)
    pushed = tangent(slope, 0)
    if pushed is None:
        return refused(slope, x)
    at_lower, at_upper = search(_pinned, slope, pushed, x, lower, upper)
    is_held = at_lower | at_upper
    bound = np.where(at_lower, lower, np.where(at_upper, upper, 0.0))
    conditions = close(lambda z: np.where(is_held, z - bound, slope(z)), x)
    return follow_root(conditions, x, converged, is_system=True)


def _multipliers(
    objective: Any, limits: Any, is_equality: Array, x: Array, is_held: Array
) -> tuple[Array, Array]:
    """Which constraints are active, and their Lagrange multipliers."""
    pushed, values = tangent(limits, 0), limits(x)
    normals = np.empty((len(values), len(x)))
    for column in range(len(x)):
        normals[:, column] = pushed(x, 1.0 * (np.arange(len(x)) == column))[1]
    is_active = is_equality | (values <= 10 * _TOUCHING * (np.abs(normals) @ (1.0 + np.abs(x))))
    normals = normals * is_active[:, None] * ~is_held
    gram = normals @ normals.T + np.diag(1.0 * ~is_active)
    return is_active, inverse(gram) @ (normals @ grad(objective)(x))


def _follow_constrained(
    objective: Any, x: Array, bounds: Any, limits: Any, is_equality: Array, converged: Any
) -> Array:
    """By the conditions of Karush, Kuhn and Tucker."""
    if tangent(objective, 0) is None or tangent(limits, 0) is None:
        return refused(limits, refused(objective, x))
    n, (lower, upper), near = len(x), bounds, _TOUCHING * (1.0 + np.abs(x))
    at_lower, at_upper = x - stop_gradient(lower) < near, stop_gradient(upper) - x < near
    is_held = at_lower | at_upper
    bound = np.where(at_lower, lower, np.where(at_upper, upper, 0.0))
    is_active, weights = search(_multipliers, objective, limits, is_equality, x, is_held)

    def conditions(z: Array) -> Array:
        force = grad(lambda x, weights: objective(x) - weights @ limits(x))(z[:n], z[n:])
        balance = np.where(is_held, z[:n] - bound, force)
        return np.concatenate((balance, np.where(is_active, limits(z[:n]), z[n:])))

    z = np.concatenate((x, weights))
    return follow_root(close(conditions, z), z, converged, is_system=True)[:n]


def _limits_of(bounds: Any, size: int) -> tuple[Array, Array]:
    lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
    if isinstance(bounds, optimize.Bounds):
        lower[:], upper[:] = np.array(bounds.lb), np.array(bounds.ub)
    elif bounds is not None:
        for index, (low, high) in enumerate(bounds):
            lower[index] = -np.inf if low is None else low
            upper[index] = np.inf if high is None else high
        if len(bounds) == 1:
            lower[:], upper[:] = lower[0], upper[0]
    return lower, upper


@gives(VECTOR, 0.0, True, EXAMPLE)
def _run_minimize(f: Any, x0: Array, **options: Any) -> tuple[Any, ...]:
    found = optimize.minimize(f, x0, **options)
    return vector(found.x), float(found.fun), bool(found.success), found


_WITH_BOUNDS = "nelder-mead powell l-bfgs-b tnc slsqp cobyla cobyqa trust-constr".split()  # noqa: SIM905
_WITH_CONSTRAINTS = _WITH_BOUNDS[4:]


@replaces(optimize.minimize)
def minimize(
    fun: Any,
    x0: Array,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    *,
    bounds: Any = None,
    constraints: Any = (),
    **options: Any,
) -> Result:
    start, args = vector(x0), as_tuple(args)
    if "hessp" in options or callable(method):
        unsupported("hessp, or a method of your own")
    objective, jac = closed_with(fun, jac, start, args, number, deeper=1, gets_copy=True)
    if callable(hess) and not isinstance(hess, optimize.HessianUpdateStrategy):
        hess = closed_with(hess, None, start, args, floats)[0]
    if not isinstance(constraints, (list, tuple)):
        constraints = [constraints]
    closed = [_constraint(one, start) for one in constraints]
    x, least, success, rest = in_scipy(
        _run_minimize,
        objective,
        start,
        **{"method": method, "jac": jac, "hess": hess, "bounds": bounds, "constraints": closed},
        **options,
    )
    x, value = x.reshape(start.shape), np.float64(least)
    if not order():
        return Result(rest, x=x, fun=value, success=success)
    name = "slsqp" if method is None else method.lower()  # the others ignore what they cannot do
    lower, upper = _limits_of(bounds if name in _WITH_BOUNDS else None, len(x))
    if closed and name in _WITH_CONSTRAINTS:
        limits = close(lambda z: np.concatenate([one["fun"](z) for one in closed]), x)
        flags = [np.full(len(one["fun"](x)), one["type"] == "eq") for one in closed]
        x = _follow_constrained(
            objective, x, (lower, upper), limits, np.concatenate(flags), success
        )
    else:
        x = _follow_bounded(objective, x, lower, upper, success)
    return Result(with_rest(rest, x), x=x, fun=graft(value, objective(x)), success=success)


def _constraint(given: Any, start: Array) -> dict[str, Any]:
    if not isinstance(given, dict):
        unsupported("constraints other than dicts")
    model, jac = closed_with(
        given["fun"], given.get("jac"), start, given.get("args", ()), vector, deeper=1
    )
    closed = {"type": given["type"].lower(), "fun": model}
    return closed if jac is None else {**closed, "jac": jac}


@gives(0.0, 0.0, True, EXAMPLE)
def _run_minimize_scalar(f: Any, *args: Any) -> tuple[Any, ...]:
    found = optimize.minimize_scalar(f, *args)
    return float(found.x), float(found.fun), bool(found.success), found


@replaces(optimize.minimize_scalar)
def minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: str | None = None,
    tol: float | None = None,
    options: Any = None,
) -> Result:
    model = close(lambda x: number(fun(x, *as_tuple(args))), np.float64(0.0), deeper=1)
    found, least, success, rest = in_scipy(
        _run_minimize_scalar, model, bracket, bounds, (), method, tol, options
    )
    x, value = np.full(1, found), np.float64(least)
    if order():
        lower, upper = _limits_of(None if bounds is None else [bounds], 1)
        x = _follow_bounded(close(lambda z: model(z[0]), x), x, lower, upper, success)
        value = graft(value, model(x[0]))
    return Result(with_rest(rest, x), x=x[0], fun=value, success=success)


def _cost(residuals: Array, loss: str, scale: Number) -> Number:
    z = (residuals / scale) ** 2
    if loss == "soft_l1":
        z = 2 * (np.sqrt(1 + z) - 1)
    elif loss == "huber":
        z = np.where(z <= 1, z, 2 * np.abs(residuals / scale) - 1)
    elif loss == "cauchy":
        z = np.log1p(z)
    elif loss == "arctan":
        z = np.arctan(z)
    return 0.5 * scale**2 * np.sum(z)


def _follow_fit(
    model: Any, x: Array, bounds: Any, loss: Any, scale: Number, converged: Any
) -> tuple[Array, Number]:
    """The best parameters, and a number with the derivatives of their cost."""
    if callable(loss):
        unsupported("a loss of your own")
    objective = close(lambda z: _cost(model(z), loss, scale), x)
    low, high = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    lower, upper = np.zeros(len(x)) + floats(low), np.zeros(len(x)) + floats(high)
    x = _follow_bounded(objective, x, lower, upper, converged)
    return x, objective(x)


@gives(VECTOR, VECTOR, 0.0, True, EXAMPLE)
def _run_least_squares(*args: Any, **options: Any) -> tuple[Any, ...]:
    found = optimize.least_squares(*args, **options)
    return vector(found.x), vector(found.fun), float(found.cost), bool(found.success), found


@replaces(optimize.least_squares)
def least_squares(
    fun: Any,
    x0: Array,
    jac: Any = "2-point",
    bounds: Any = (-np.inf, np.inf),
    method: str = "trf",
    *,
    loss: Any = "linear",
    f_scale: Number = 1.0,
    args: Any = (),
    kwargs: Any = None,
    **options: Any,
) -> Result:
    start, named = vector(x0), {} if kwargs is None else kwargs
    model = close(lambda x: vector(fun(x, *args, **named)), start, deeper=1, gets_copy=True)
    slopes = close(lambda x: floats(jac(x, *args, **named)), start) if callable(jac) else jac
    x, errors, least, success, rest = in_scipy(
        _run_least_squares,
        model,
        start,
        slopes,
        bounds,
        method,
        loss=loss,
        f_scale=f_scale,
        **options,
    )
    x, cost = x.reshape(start.shape), np.float64(least)
    if order():
        x, moving = _follow_fit(model, x, bounds, loss, f_scale, success)
        errors, cost = graft(errors, model(x)), graft(cost, moving)
    return Result(with_rest(rest, x), x=x, fun=errors, cost=cost, success=success)


@gives(VECTOR, 1)
def _run_leastsq(f: Any, x0: Array, jac: Any, **options: Any) -> tuple[Any, ...]:
    x, code = optimize.leastsq(f, x0, (), jac, **options)
    return np.array(x), int(code)


@replaces(optimize.leastsq)
def leastsq(
    func: Any, x0: Array, args: Any = (), Dfun: Any = None, full_output: Any = 0, **options: Any
) -> tuple[Array, int]:
    if known(full_output):
        unsupported("full_output here")
    start, rest = vector(x0), as_tuple(args)
    model = close(lambda x: vector(func(x, *rest)), start, deeper=1)
    slopes = None if Dfun is None else close(lambda x: floats(Dfun(x, *rest)), start)
    x, code = in_scipy(_run_leastsq, model, start, slopes, **options)
    x = x.reshape(start.shape)
    if order():
        x, _ = _follow_fit(model, x, (-np.inf, np.inf), "linear", 1.0, 1 <= code <= 4)
    return x, code


@gives(VECTOR, MATRIX)
def _run_curve_fit(f: Any, *args: Any, **options: Any) -> tuple[Array, ...]:
    found = optimize.curve_fit(lambda _, *p: f(p), np.zeros(len(args[0])), *args, **options)
    return tuple(np.array(part) for part in found)


@replaces(optimize.curve_fit)
def curve_fit(
    f: Any,
    xdata: Array,
    ydata: Array,
    p0: Array,
    sigma: Array = None,
    *,
    bounds: Any = (-np.inf, np.inf),
    absolute_sigma: bool = False,
    method: str | None = None,
    maxfev: int | None = None,
    **tolerances: Number,
) -> tuple[Array, Array]:
    start, x, y = vector(p0), floats(xdata), vector(ydata)
    if np.ndim(sigma) > 1 or any(not name.endswith("tol") for name in tolerances):
        unsupported("these options")
    options = tolerances if maxfev is None else {"maxfev": maxfev, **tolerances}
    model = close(lambda p: vector(f(x, *p)), start, deeper=1)
    best, covariance = in_scipy(
        _run_curve_fit, model, y, start, sigma, absolute_sigma, None, bounds, method, **options
    )
    best = best.reshape(start.shape)
    if order():
        spread = 1.0 if sigma is None else floats(sigma)
        errors = close(lambda p: (model(p) - y) / spread, start)
        best, _ = _follow_fit(errors, best, bounds, "linear", 1.0, True)
        message = "adsil has no derivative of the covariance that curve_fit gives"
        covariance = covariance + undefined(best, message)
    return best, covariance
