"""`quad`. SciPy gives the value, and the derivatives are those of Gauss's rule on fine cells."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import integrate

from adsil.api.derivatives import stop_gradient
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.implicit import FAILED, graft, undefined
from adsil.solvers.in_scipy import gives, in_scipy, unsupported
from adsil.solvers.models import (
    close,
    counted,
    new_series,
    order,
    record,
    recorded,
    search,
    tangent,
)
from adsil.solvers.probes import direction_of, prune
from adsil.solvers.results import as_tuple, number, vector
from adsil.solvers.switches import decisions, next_switch, pinned

UNRESOLVED = "the derivative of this integral cannot be found to the tolerance asked for"

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
_FINEST, _COARSEST = 1e-11, 1e-6  # relative tolerances
_MAX_CELLS, _FIRST_CELLS = 4000, 4
_LEAST_DOUBLINGS, _MOST_DOUBLINGS = 8, 250


def _gauss(f: Any, left: Number, right: Number, is_end: Any, total: Any) -> Any:
    """At an end, the variable is changed to one in which a square root's singularity is smooth."""
    nodes, weights = _NODES, _WEIGHTS
    for index in range(len(nodes)):
        u, weight = nodes[index], weights[index] * (right - left)
        if is_end:
            u, weight = u * u * (3 - 2 * u), weight * 6 * u * (1 - u)
        total = total + weight * f(left + u * (right - left))
    return total


def _add_tail(points: Any, watched: Any, start: Number, sign: float) -> None:
    """Points ever further out, until what lies between two of them no longer counts."""
    last, total, count, quiet = start, np.zeros(2), 0, 0
    while count < _MOST_DOUBLINGS and (quiet < 2 or count < _LEAST_DOUBLINGS):
        count += 1
        end = start + sign * (2.0**count - 1)
        mass = np.abs(_gauss(watched, last, end, False, np.zeros(4))[2:])
        if not np.all(np.isfinite(mass)) and quiet:  # an overflow, out where nothing counts
            break
        total += mass
        is_empty = np.all(total == 0) and count < 2 * _LEAST_DOUBLINGS
        last, quiet = end, quiet + 1 if np.all(mass <= 1e-14 * total) and not is_empty else 0
        record(points, end)


def _first_mesh(watched: Any, ends: Array) -> Array:
    finite, points = ends[np.isfinite(ends)], new_series()
    finite = finite if len(finite) else np.zeros(1)
    record(points, finite)
    for index in range(len(finite) - 1):
        record(points, np.linspace(finite[index], finite[index + 1], _FIRST_CELLS + 1)[1:-1])
    for side in counted(2):
        if not np.isfinite(ends[-side]):
            _add_tail(points, watched, finite[-side], 2.0 * side - 1)
    return np.sort(recorded(points))


def _refine(
    watched: Any, mesh: Array, ends: Array, tolerance: Number, probes_ends: bool
) -> tuple[Array, Number, Number, bool]:
    """Halve the worst cell until all is well. Gives the integral too, and that of its size."""
    cells, count = np.zeros((_MAX_CELLS + len(mesh), 7)), len(mesh) - 1
    cells[:count, 0], cells[:count, 1] = mesh[:-1], mesh[1:]
    pending, is_sound, before, rises = np.arange(count), False, np.inf, 0
    while True:
        for index in pending:
            left, right = cells[index, 0], cells[index, 1]
            middle, sums = (left + right) / 2, np.empty((3, 4))
            for part in counted(3):
                low, high = middle if part == 2 else left, middle if part == 1 else right
                is_end = np.any((ends == low) | (ends == high))
                sums[part] = _gauss(watched, low, high, is_end, np.zeros(4))
            halves = sums[1] + sums[2]
            cells[index, 2:4], cells[index, 4:6] = np.abs(halves - sums[0])[:2], halves[2:]
            cells[index, 6] = halves[0]
            if not probes_ends and np.any((ends == left) | (ends == right)):
                cells[index, 3], cells[index, 5] = 0.0, 0.0
        own = cells[:count]
        mass, probe = np.sum(own[:, 4]), np.sum(own[:, 5])
        errors = own[:, 2] / (mass + 1e-300) + own[:, 3] / (probe + 1e-3 * mass + 1e-300)
        worst = np.argmax(errors)
        left, right = own[worst, 0], own[worst, 1]
        is_sound = bool(np.sum(errors) <= tolerance)
        if is_sound or count >= _MAX_CELLS or not np.isfinite(errors[worst]):
            break
        is_end = np.any((ends == left) | (ends == right))
        before, rises = own[worst, 3], rises + 1 if is_end and own[worst, 3] > before else 0
        least = (1e-9 if is_end else 1e-13) * max(abs(left), abs(right), 1e-200)
        if right - left < least or rises > 5:
            break
        middle = (left + right) / 2
        cells[worst, 1], cells[count, 0], cells[count, 1] = middle, middle, right
        pending, count = np.array([worst, count]), count + 1
    points = np.concatenate((own[:, 0], (own[:, 0] + own[:, 1]) / 2, mesh[-1:]))
    return np.sort(points), np.sum(own[:, 6]), mass, is_sound


def _choose_mesh(
    probing: Any, decided: Any, ends: Array, tolerance: Number
) -> tuple[Array, Array, Number, Number, bool]:
    """The points, the decision that jumps at each or -1, and what `_refine` gives."""
    direction = direction_of(probing)

    def watched(x: Number) -> Array:
        value, change = probing(x, direction)
        if not np.isfinite(change) and np.isfinite(value):
            prune(lambda moved: probing(x, moved)[1], direction)
            change = probing(x, direction)[1]
        return np.array([value, change, abs(value), abs(change)])

    first = mesh = _first_mesh(watched, ends)
    total, mass, is_sound = np.float64(0.0), np.float64(0.0), ends[0] == ends[-1]
    # A singular end may move with a parameter. The probe moves only one of them, and diverges.
    for attempt in range(0 if is_sound else 4):
        wanted = tolerance if attempt < 2 else max(tolerance, 1e-8)
        mesh, total, mass, is_sound = _refine(watched, first, ends, wanted, attempt % 2 == 0)
        if is_sound:
            break
    crossed = np.full(len(mesh), -1.0)
    if decided is not None and is_sound and ends[0] != ends[-1]:
        mesh, crossed = _with_switches(watched, decided, mesh)
    return mesh, crossed, total, mass, is_sound


def _with_switches(watched: Any, decided: Any, mesh: Array) -> tuple[Array, Array]:
    """Each jump becomes a point, in place of any so near that a cell's side would be in doubt."""
    edges = mesh[:1] + 1e-6 * np.diff(mesh[:2]), mesh[-1:] - 1e-6 * np.diff(mesh[-2:])
    samples = np.concatenate((edges[0], (mesh[:-1] + mesh[1:]) / 2, edges[1]))
    places, numbers, is_kept = new_series(), new_series(), np.ones(len(mesh), bool)
    latest = np.float64(-np.inf)
    for index in range(len(samples) - 1):
        left, right, fraction = samples[index], samples[index + 1], np.float64(0.0)
        while fraction < 1:
            fraction, decision = next_switch(
                lambda at, n: decided((1 - at) * left + at * right, n)[0],  # noqa: B023
                lambda at: watched((1 - at) * left + at * right)[: 1 if order() == 1 else 2],  # noqa: B023
                fraction,
            )
            place = (1 - fraction) * left + fraction * right
            near = 1e-11 * abs(place) + 1e-14 * (right - left)
            if decision >= 0 and place - latest > near:
                latest = place
                record(places, place)
                record(numbers, decision)
                is_kept[1:-1] &= np.abs(mesh[1:-1] - place) > near
    points = np.concatenate((mesh[is_kept], recorded(places)))
    crossed = np.concatenate((np.full(int(np.sum(is_kept)), -1.0), recorded(numbers)))
    ranks = np.argsort(points, kind="stable")
    return points[ranks], crossed[ranks]


def _moving_jump(decided: Any, x: Number, decision: Number) -> Number:
    gauged = tangent(decided, 0, of_path=True)
    if gauged is None:
        return x + undefined(decided, UNRESOLVED)
    rate = search(lambda: gauged(x, decision, 1.0)[3])
    for _ in range(order() if 0 < abs(rate) < np.inf else 0):
        value = decided(x, decision)[1]
        x = x + (stop_gradient(value) - value) / rate
    return x


def _follow(f: Any, ends: Array, value: Number, doubt: Number, tolerance: Number) -> Number:
    """A number with the integral's derivatives, between sorted `ends` that include any `points`."""
    decided, fixed = decisions(f), stop_gradient(ends)
    f = f if decided is None else pinned(f)
    probing = tangent(f, probing=True)
    mesh, crossed, total, mass, is_sound = search(_choose_mesh, probing, decided, fixed, tolerance)
    if not is_sound or not abs(total - value) <= 10 * doubt + 10 * _COARSEST * mass:
        return undefined((f, ends), UNRESOLVED)
    points, is_end = mesh.copy(), np.zeros(len(mesh), bool)
    for index in counted(len(ends)):
        if np.isfinite(fixed[index]):
            place = int(np.argmin(np.abs(mesh - fixed[index])))
            place = len(mesh) - 1 if index == len(ends) - 1 else place
            points[place], is_end[place] = graft(mesh[place], ends[index]), True
    if decided is not None:
        for index in range(len(mesh)):
            if crossed[index] >= 0:
                points[index] = _moving_jump(decided, mesh[index], crossed[index])
    found = np.float64(0.0)
    for index in range(len(mesh) - 1):
        touches = is_end[index] or is_end[index + 1]
        found = _gauss(f, points[index], points[index + 1], touches, found)
    return found


@gives(0.0, 0.0, True)
def _run_quad(f: Any, a: float, b: float, **options: Any) -> tuple[float, float, bool]:
    value, error, _, *message = integrate.quad(f, a, b, full_output=True, **options)
    if message:
        warnings.warn(message[0], integrate.IntegrationWarning, stacklevel=2)
    return float(value), float(error), bool(message) and "probably divergent" in message[0]


@replaces(integrate.quad)
def quad(
    func: Any,
    a: Number,
    b: Number,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Array = None,
    weight: str | None = None,
    wvar: Any = None,
    complex_func: bool = False,
) -> tuple[Any, Any]:
    options: Any = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points}
    options.update(weight=weight, wvar=wvar)
    if complex_func:
        real = quad(lambda x: func(x, *as_tuple(args)).real, a, b, **options)
        imaginary = quad(lambda x: func(x, *as_tuple(args)).imag, a, b, **options)
        return complex(real[0], imaginary[0]), complex(real[1], imaginary[1])
    if weight not in (None, "cos", "sin"):
        unsupported("this weight")
    f, a, b = close(lambda x: number(func(x, *as_tuple(args))), 0.0), number(a), number(b)
    value, error, diverges = in_scipy(_run_quad, f, a, b, **options)
    if not order():
        return value, error
    if weight is not None:
        plain, wave = f, np.cos if weight == "cos" else np.sin
        f = close(lambda x: plain(x) * wave(wvar * x), 0.0)
    low, high, sign = (a, b, 1.0) if stop_gradient(a) <= stop_gradient(b) else (b, a, -1.0)
    ends = np.array([low, high])
    if points is not None:
        inner = np.sort(vector(points))
        ends = np.concatenate((ends[:1], inner[(low < inner) & (inner < high)], ends[1:]))
    if diverges or not error <= 10 * max(epsabs, max(epsrel, 1e-9) * abs(value), 1e-12):
        return float(value + undefined((f, ends), FAILED)), error
    wanted = max(epsrel, epsabs / abs(value) if epsrel <= 0 and value != 0 else 0.0)
    moving = _follow(f, ends, sign * value, error, min(max(wanted, _FINEST), _COARSEST))
    return float(graft(value, sign * moving)), error


@replaces(integrate.dblquad)
def dblquad(
    func: Any, a: Number, b: Number, gfun: Any, hfun: Any, args: Any = (), **tolerances: Any
) -> tuple[float, float]:
    """Its error estimate is that of the outer integral alone."""

    def inner(x: float) -> Any:
        low, high = gfun(x) if callable(gfun) else gfun, hfun(x) if callable(hfun) else hfun
        return quad(func, low, high, (x, *args), **tolerances)[0]

    return quad(inner, a, b, **tolerances)
