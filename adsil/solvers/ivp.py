"""`solve_ivp` and `odeint`. SciPy itself runs the stiff methods, and any on complex states."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import integrate, optimize

from adsil.api.derivatives import stop_gradient
from adsil.frontend.core.registry import STANDS_FOR, replaces
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers import runge_kutta
from adsil.solvers.implicit import graft
from adsil.solvers.in_scipy import gives, in_scipy, unsupported
from adsil.solvers.models import (
    close,
    is_guarded,
    order,
    search,
    snapshot,
    unchanging,
    writes_argument,
)
from adsil.solvers.results import OdeResult, Result, floats, number, vector
from adsil.solvers.roots import EXAMPLE, MATRIX, VECTOR
from adsil.solvers.runge_kutta import EPSILON, FAILED, TERMINATED, Events, Run, interpolate
from adsil.solvers.steps import EXPLICIT, tableau
from adsil.solvers.trajectories import Trajectory

_DEGREES = {
    "RK23": 3,
    "RK45": 4,
    "DOP853": 7,
    "Radau": 3,
    "BDF": 5,
    "LSODA": 12,
}  # of their interpolants
_STRIDE = 4  # of SciPy's steps, that one of the extrapolation may cover
_ODEINT_TOLERANCE = 1.49012e-8


def _apart(y: Array) -> Array:
    """Complex states, along the last axis, as their real parts and then their imaginary ones."""
    return np.concatenate((np.real(y), np.imag(y)), axis=-1) * 1.0


def _together(y: Array) -> Array:
    return y[..., : y.shape[-1] // 2] + 1j * y[..., y.shape[-1] // 2 :]


class Solution:
    """An `OdeSolution`."""

    def __init__(
        self, run: Run, span: Any, trajectory: Trajectory | None, is_complex: bool
    ) -> None:
        self._is_complex = is_complex
        self._pieces, self._trajectory = (run.knots, run.widths, run.coefficients), trajectory
        self.ts, self.n_segments = run.knots.copy(), len(run.widths)
        self.ts[0], self.ts[-1] = graft(self.ts[0], span[0]), graft(self.ts[-1], span[1])
        self.t_min, self.t_max = min(self.ts[0], self.ts[-1]), max(self.ts[0], self.ts[-1])

    def __call__(self, t: Array) -> Array:
        times = vector(t)
        rows = search(interpolate, *self._pieces, times)
        if self._trajectory is not None:
            rows = graft(rows, self._trajectory.at(times))
        rows = _together(rows) if self._is_complex else rows
        return rows.T if np.ndim(t) else rows[0]


STANDS_FOR[Solution] = integrate.OdeSolution


def _right_hand_side(f: Any, y0: Array, gets_copy: bool = False) -> Any:
    def rates(t: Number, y: Array) -> Array:
        found, given = np.empty(len(y0)), floats(f(t, y))
        found[:] = given.reshape(-1) if given.ndim > 1 else given
        return found

    return close(rates, np.float64(0.0), y0, gets_copy=gets_copy)


def _events(given: Any, state: Any, args: Any, y0: Array) -> Events:
    functions = [given] if callable(given) else list(given)
    limits = [getattr(event, "terminal", None) or np.inf for event in functions]
    if any(limit < 0 or (limit < np.inf and limit != int(limit)) for limit in limits):
        raise ValueError(
            "The `terminal` attribute of each event must be a boolean or positive integer."
        )
    gauges = close(
        lambda t, y: vector([number(event(t, state(y), *args)) for event in functions]),
        np.float64(0),
        y0,
    )
    directions = [getattr(event, "direction", 0) for event in functions]
    return Events(gauges, vector(directions), vector(limits))


def _one_event(events: Events, index: int, real: Any) -> Any:
    def event(t: float, y: Array) -> Number:
        return events.gauges(t, real(y))[index]

    limit = events.limits[index]
    vars(event).update(direction=events.directions[index], terminal=limit if limit < np.inf else 0)
    return event


def _polynomials(solution: Any, degree: int, real: Any) -> Array:
    """Each step's interpolant, in powers of the step's fraction."""
    x = (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
    steps = zip(solution.interpolants, solution.ts, np.diff(solution.ts), strict=False)
    values = [real(piece(start + width * x).T) for piece, start, width in steps]
    return np.linalg.solve(np.vander(x, increasing=True), np.array(values))


@gives(
    *(0, 0, VECTOR, MATRIX, VECTOR, VECTOR, np.ones((2, 2, 2))),
    *(np.ones(2, int), VECTOR, MATRIX),
    EXAMPLE,
)
def _run_solver(
    f: Any, span: Any, y0: Array, method: str, is_dense: bool, events: Any, **options: Any
) -> tuple[Any, ...]:
    real: Any = _apart if np.iscomplexobj(y0) else np.asarray
    rates = (lambda t, y: _together(f(t, real(y)))) if np.iscomplexobj(y0) else f
    n, count = len(real(y0)), len(events.limits) if events else 0
    each = [_one_event(events, index, real) for index in range(count)] if events else None
    found = integrate.solve_ivp(rates, span, y0, method, dense_output=True, events=each, **options)
    knots = np.array(found.sol.ts)
    widths, table = np.diff(knots), np.empty((0, 1, n))
    if is_dense and len(widths):
        widths[widths == 0], table = 1.0, _polynomials(found.sol, _DEGREES[method], real)
    met = [
        (index, t, real(y))
        for index in range(count)
        for t, y in zip(found.t_events[index], found.y_events[index], strict=True)
    ]
    met.sort(key=lambda event: abs(event[1] - span[0]))
    indices, times, states = zip(*met, strict=True) if met else ((), (), ())
    rows = real(np.reshape(found.y, (len(y0), -1)).T).copy()
    return (
        *(int(found.status), int(found.nfev), np.array(found.t, float), rows, knots, widths, table),
        *(
            np.array(indices, int),
            np.array(times, float),
            np.reshape(states, (-1, n)).copy(),
            optimize.OptimizeResult(found),
        ),
    )


def _check(t0: Number, t1: Number, t_eval: Array, atol: Array, first: Any, longest: Any) -> None:
    if t_eval is not None:
        if t_eval.ndim != 1:
            raise ValueError("`t_eval` must be 1-dimensional.")
        if np.any(t_eval < min(t0, t1)) or np.any(t_eval > max(t0, t1)):
            raise ValueError("Values in `t_eval` are not within `t_span`.")
        if t1 != t0 and np.any(np.diff(t_eval) * (t1 - t0) <= 0):
            raise ValueError("Values in `t_eval` are not properly sorted.")
    if longest <= 0:
        raise ValueError("`max_step` must be positive.")
    if np.any(atol < 0):
        raise ValueError("`atol` must be positive.")
    if first is not None and first <= 0:
        raise ValueError("`first_step` must be positive.")
    if first is not None and first > abs(t1 - t0):
        raise ValueError("`first_step` exceeds bounds.")


def _message(status: int) -> str:
    if status == FAILED:
        return "Required step size is less than spacing between numbers."
    if status == TERMINATED:
        return "A termination event occurred."
    return "The solver successfully reached the end of the integration interval."


@replaces(integrate.solve_ivp)
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Array = 1e-3,
    atol: Array = 1e-6,
    first_step: Number = None,
    max_step: Number = np.inf,
    **options: Any,
) -> Result:
    name = method if isinstance(method, str) else method.__name__
    if name not in _DEGREES:
        unsupported("this method")
    is_complex = np.iscomplexobj(np.asarray(y0))
    (begin, finish), extra = t_span, () if args is None else args
    start = _apart(np.asarray(y0)) if is_complex else floats(y0)

    def state(y: Array) -> Array:
        return _together(y) if is_complex else y

    def rates(t: Number, y: Array) -> Array:
        found = fun(t, state(y)[:, None] if vectorized else state(y), *extra)
        return _apart(np.asarray(found).reshape(-1)) if is_complex else found

    t0, t1, times = number(begin), number(finish), None if t_eval is None else floats(t_eval)
    if start.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.all(np.isfinite(start)):
        raise ValueError("All components of the initial state `y0` must be finite.")
    relative, absolute = floats(rtol), floats(atol)
    _check(*stop_gradient((t0, t1, times, absolute, first_step, max_step)))
    if absolute.ndim and len(absolute) != len(y0):
        raise ValueError("`atol` has wrong shape.")
    if np.any(relative < 100 * EPSILON):
        warnings.warn("At least one element of `rtol` is too small.", stacklevel=2)
    tolerances = np.maximum(relative, 100 * EPSILON)[()], absolute[()]
    f = _right_hand_side(rates, start)
    watched = None if events is None else _events(events, state, extra, start)
    if name in EXPLICIT and not (is_complex or is_guarded()):
        if options:
            warnings.warn("Some arguments have no effect for the chosen solver.", stacklevel=2)
        run = search(
            runge_kutta.integrate,
            *(f, tableau(name), (t0, t1), start, times, dense_output, watched),
            *(*tolerances, first_step, max_step),
        )
        result, guide = OdeResult(None, njev=0, nlu=0, message=_message(run.status)), run.knots
    else:
        if is_complex and options:
            unsupported("these options for a complex state")
        if callable(options.get("jac")):
            jac = options["jac"]
            options["jac"] = close(lambda t, y: floats(jac(t, y, *extra)), np.float64(0), start)
        options.update(rtol=tolerances[0], atol=tolerances[1], first_step=first_step)
        *parts, rest = in_scipy(
            _run_solver,
            *(f, (t0, t1), state(start), name, dense_output, watched),
            **{"t_eval": times, "max_step": max_step, **options},
        )
        run, result = Run(*parts), OdeResult(rest)
        guide = np.append(run.knots[: -1 : 1 if name in EXPLICIT else _STRIDE], run.knots[-1])
    trajectory = None
    if order():
        model = snapshot(f) if dense_output else f
        if is_complex:
            tolerances = np.min(tolerances[0]), np.min(tolerances[1])
        trajectory = Trajectory(model, name, t0, start, guide, tolerances, run.status != FAILED)
    end = _fill(result, run, trajectory, (t0, t1), times, watched)
    result["y"] = state(result.y.T).T
    if t_eval is not None:
        result["t"] = result.t.astype(np.asarray(t_eval).dtype, copy=False)
        result["_y"] = result.y.copy()  # which `Result` gives as `y`, unless it is empty
        del result.y
    if watched is not None:
        result["y_events"] = [state(rows) if len(rows) else np.zeros(0) for rows in result.y_events]
    result["sol"] = Solution(run, (t0, end), trajectory, is_complex) if dense_output else None
    return result


def _fill(result: Any, run: Run, trajectory: Any, span: Any, t_eval: Array, events: Any) -> Any:
    """Gives a number with the derivatives of the last time."""
    end = span[1]
    t, y, moments, states = run.t.copy(), run.y, run.event_times, run.event_states
    if trajectory is not None:
        if events is not None:
            moments, states = trajectory.events(events.gauges, run.event_indices, moments, states)
            end = moments[-1] if run.status == TERMINATED else end
        if t_eval is None:
            t[0], t[-1] = graft(t[0], span[0]), graft(t[-1], end)
        else:
            t = t_eval[: len(t)].copy()
        y = graft(y, trajectory.at(t))
    result.t, result.y, result.t_events, result.y_events = t, y.T, None, None
    if events is not None:
        chosen = [run.event_indices == index for index in range(len(events.limits))]
        result.t_events = [moments[mask] for mask in chosen]
        result.y_events = [states[mask] for mask in chosen]
    result.status, result.success, result.nfev = run.status, run.status != FAILED, run.calls
    return end


@gives(MATRIX, True, {"message": ""})
def _run_odeint(f: Any, y0: Array, t: Array, jac: Any, **options: Any) -> tuple[Any, ...]:
    y, info = integrate.odeint(f, y0, t, (), jac, full_output=True, tfirst=True, **options)
    return y.copy(), info["message"].startswith(("Integration successful", "Nothing")), info


@replaces(integrate.odeint)
def odeint(
    func: Any,
    y0: Array,
    t: Array,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    *,
    rtol: Array = None,
    atol: Array = None,
    tfirst: bool = False,
    **options: Any,
) -> Any:
    if not isinstance(args, tuple):
        unsupported("args that are not a tuple")
    start, times = vector(y0), vector(t)

    def ordered(given: Any) -> Any:
        return lambda t, y: floats(given(t, y, *args) if tfirst else given(y, t, *args))

    f = _right_hand_side(ordered(func), start, gets_copy=True)
    if writes_argument(f) and len(times):  # only the first call gets LSODA's own state
        unchanging(ordered(func), times[0], start.copy())
    jac = None if Dfun is None else close(ordered(Dfun), 0.0, start)
    y, succeeded, info = in_scipy(
        _run_odeint, f, start, times, jac, col_deriv=col_deriv, rtol=rtol, atol=atol, **options
    )
    if order():
        relative = _ODEINT_TOLERANCE if rtol is None else floats(rtol)[()]
        absolute = _ODEINT_TOLERANCE if atol is None else floats(atol)[()]
        guide = search(_guide, times, options.get("tcrit"), options.get("hmax", 0.0))
        trajectory = Trajectory(f, "LSODA", times[0], start, guide, (relative, absolute), succeeded)
        y = graft(y, trajectory.at(times))
    return (y, info) if full_output else y


def _guide(times: Array, critical: Array, longest: Number) -> Array:
    """The times asked for, with those that `tcrit` and `hmax` keep a solver from stepping over."""
    first, last, known = times[0], times[-1], times
    if critical is not None:
        known = np.append(known, np.clip(vector(critical), min(first, last), max(first, last)))
    if longest > 0:
        known = np.append(known, np.linspace(first, last, int(abs(last - first) / longest) + 2))
    return np.sort(known) if last >= first else -np.sort(-known)


@replaces(integrate.solve_bvp)
def solve_bvp(*args: Any, **options: Any) -> None:
    """Or its own source would be tried, which takes long and fails."""
    unsupported("boundary-value problems, but for shooting with solve_ivp")
