"""`solve_ivp`'s explicit methods, compiled. They take the steps that SciPy takes."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.library.numpy.searching import places_of
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.models import counted, new_series, record, recorded
from adsil.solvers.roots import brent
from adsil.solvers.steps import Tableau

EPSILON = sys.float_info.epsilon
FAILED, FINISHED, TERMINATED, RUNNING = range(-1, 3)


class Run(NamedTuple):
    """What a solver found. Each step has a polynomial in the fraction of its width."""

    status: int
    calls: int
    t: Array
    y: Array  # a row for each time
    knots: Array
    widths: Array  # an event may cut the last step short of its own
    coefficients: Array  # by step, power and variable
    event_indices: Array
    event_times: Array
    event_states: Array


class Events(NamedTuple):
    gauges: Any  # (t, y) -> the value of each event's function
    directions: Array
    limits: Array  # how often each may happen


def _horner(coefficients: Array, x: Number) -> Array:
    y = coefficients[-1].copy()
    for done in counted(len(coefficients) - 1):
        y[:] = y * x + coefficients[-2 - done]
    return y


def interpolate(knots: Array, widths: Array, coefficients: Array, times: Array) -> Array:
    sign = 1.0 if knots[-1] >= knots[0] else -1.0
    steps = np.clip(places_of(sign * times, sign * knots) - 1, 0, len(widths) - 1)
    found = np.empty((len(times), coefficients.shape[2]))
    for row in range(len(times)):
        step = steps[row]
        found[row] = _horner(coefficients[step], (times[row] - knots[step]) / widths[step])
    return found


def _rms(x: Array) -> Number:
    return np.sqrt(np.sum(x * x) / len(x))


def _first_step(
    f: Any, t: Number, y: Array, rate: Array, span: Number, scale: Array, order: int
) -> Number:
    """Hairer, Norsett and Wanner's estimate."""
    size, speed = _rms(y / scale), _rms(rate / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    h = np.copysign(trial, span)
    bend = _rms((f(t + h, y + h * rate) - rate) / scale) / trial
    if speed <= 1e-15 and bend <= 1e-15:
        return min(100 * trial, max(1e-6, trial * 1e-3), abs(span))
    return min(100 * trial, (0.01 / max(speed, bend)) ** (1 / (order + 1)), abs(span))


def _crossings(events: Events, before: Array, after: Array) -> Array:
    up, down = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
    return (up & (events.directions >= 0)) | (down & (events.directions <= 0))


def _locate(events: Events, crossed: Array, t: Number, end: Number, polynomial: Array) -> Array:
    """The time of each event within a step, or NaN."""
    roots = np.full(len(crossed), np.nan)
    for index in counted(len(crossed)):

        def gauge(now: Number, index: int = index) -> Number:
            return events.gauges(now, _horner(polynomial, (now - t) / (end - t)))[index]

        if crossed[index]:
            roots[index] = brent(gauge, t, end, 4 * EPSILON, 4 * EPSILON, 100)[0]
    return roots


def integrate(
    f: Any,
    tableau: Tableau,
    span: tuple[Number, Number],
    y: Array,
    t_eval: Array,
    is_dense: bool,
    events: Events | None,
    rtol: Array,
    atol: Array,
    first_step: Number,
    max_step: Number,
) -> Run:
    (t, stop), n, last = span, len(y), tableau.last
    sign, powers = 1.0 if stop >= t else -1.0, len(tableau.dense) + 1
    k, polynomial = np.zeros((len(tableau.c), n)), np.zeros((powers, n))
    k[0], polynomial[0] = f(t, y), y
    knots, states, widths, coefficients = new_series(), new_series(), new_series(), new_series()
    indices, moments, met = new_series(), new_series(), new_series()
    for _ in range(2 if t == stop else 1):
        record(knots, t)
        record(states, y)
    status, calls, wanted = RUNNING, 1, 0
    if t == stop:
        status = FINISHED
        record(widths, 1.0)
        record(coefficients, polynomial)
        size = np.float64(0.0)
    elif first_step is None:
        size, calls = (
            _first_step(f, t, y, k[0], stop - t, atol + np.abs(y) * rtol, tableau.order),
            2,
        )
    else:
        size = np.float64(first_step)
    if events is not None:
        levels, counts = events.gauges(t, y), np.zeros(len(events.limits))
    was_rejected = False
    while status == RUNNING:
        least = 10 * abs(np.nextafter(t, sign * np.inf) - t)
        if not was_rejected:
            size = max_step if size > max_step else max(size, least)
        if not size >= least:
            status = FAILED
            break
        end = stop if sign * (t + sign * size - stop) > 0 else t + sign * size
        h = end - t
        tableau.fill(f, t, y, h, k, 1, last + 1)
        new, calls = tableau.point(y, h, k, last), calls + last
        error = tableau.error(k, h, atol + np.maximum(np.abs(y), np.abs(new)) * rtol)
        factor = 0.9 * error ** (-1 / (tableau.order + 1))
        if not error < 1:
            size, was_rejected = abs(h) * (factor if factor > 0.2 else 0.2), True
            continue
        size, was_rejected = abs(h) * min(factor, 1.0 if was_rejected else 10.0), False
        status, is_wanted = FINISHED if end == stop else RUNNING, is_dense
        while t_eval is not None and wanted < len(t_eval) and sign * (t_eval[wanted] - end) <= 0:
            wanted, is_wanted = wanted + 1, True
        if events is not None:
            before, levels = levels, events.gauges(end, new)
            crossed = _crossings(events, before, levels)
            is_wanted = is_wanted or bool(np.any(crossed))
        if is_wanted:
            tableau.fill(f, t, y, h, k, last + 1, len(k))
            calls += len(k) - last - 1
            polynomial[0], polynomial[1:] = y, h * (tableau.dense @ k)
        if is_dense or t_eval is not None:
            record(widths, h)
            record(coefficients, polynomial)
        if events is not None and np.any(crossed):
            roots = _locate(events, crossed, t, end, polynomial)
            for _ in range(int(np.sum(crossed))):
                index = np.argmin(np.where(np.isnan(roots), np.inf, sign * roots))
                moment, roots[index] = roots[index], np.nan
                state = _horner(polynomial, (moment - t) / h)
                record(indices, index)
                record(moments, moment)
                record(met, state)
                counts[index] += 1
                if counts[index] >= events.limits[index]:
                    status, end, new = TERMINATED, moment, state
                    break
        t, y = end, new
        k[0] = k[last]
        record(knots, t)
        record(states, y)
    grid, spans = recorded(knots), recorded(widths)
    table = recorded(coefficients).reshape(-1, powers, n)
    if t_eval is None:
        times, rows = grid, recorded(states).reshape(-1, n)
    else:
        times = t_eval[: int(np.sum(sign * (t_eval - t) <= 0)) if len(spans) else 0]
        rows = interpolate(grid, spans, table, times)
    found = recorded(indices).astype(int), recorded(moments), recorded(met).reshape(-1, n)
    return Run(status, calls, times, rows, grid, spans, table, *found)
