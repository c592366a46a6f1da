"""The derivatives of an ODE's solution: those of plain steps over a mesh that is fine enough."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.api.derivatives import stop_gradient
from adsil.frontend.library.numpy.searching import places_of
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.implicit import FAILED, SINGULAR, graft, undefined
from adsil.solvers.models import counted, new_series, order, record, recorded, search, tangent
from adsil.solvers.probes import direction_of, generic, prune
from adsil.solvers.steps import EXPLICIT, Extrapolation, tableau
from adsil.solvers.switches import decisions, differ, next_switch, pinned

UNRESOLVED = "the derivative of this solution cannot be found to the tolerance asked for"
SLIDING = "the solution slides along a jump in the right-hand side, where it has no derivative"

_NUDGE = 1e-3  # of the tolerance
_SIDES = np.array([0.0, 1.0, -1.0])
_FINEST = 1e-12  # a relative tolerance, below which the probe's rounding would show
_MAX_STEPS, _MAX_TINY_STEPS = 2_000_000, 20_000


def shift(f: Any, t: Number, y: Array, delay: Number) -> Array:
    """The state after a `delay` that is zero, but has derivatives."""
    if order() == 1:
        return y + delay * stop_gradient(f(t, y))
    return tableau("RK45").advance(f, t, y, delay)


def delay_of(gauge: Any, rate: Number, f: Any, t: Number, y: Array) -> Number:
    """Zero, with the derivatives of the time at which `gauge(t, y)` passes its present value."""
    value = gauge(t, y)
    delay = (stop_gradient(value) - value) / rate
    for _ in range(order() - 1):
        value = gauge(t + delay, shift(f, t, y, delay))
        delay = delay + (stop_gradient(value) - value) / rate
    return delay


def _past_ties(probing: Any, whole: Any, t: Number, z: Array, nudge: Array) -> Array:
    """The nudge, if both sides of a state have one slope and its own path another. Else zeros.

    A state at rest on kinks that cancel stays there, and either side has their true slope. Only if
    the `whole` function's slope is not the path's are those sides known to lie in its domain.
    """
    n, fixed = len(nudge), 0.0 * direction_of(probing)
    slopes, wanted = np.empty((3, n)), whole(t, z[:n], z[n:])[1]
    for side in counted(3):
        slopes[side] = probing(t, z[:n] + _SIDES[side] * nudge, z[n:], fixed)[1]
        if side == 0 and not np.any(np.abs(slopes[0] - wanted) > 1e-9 * np.abs(wanted)):
            return 0.0 * nudge
    return nudge * np.any(np.abs(slopes[1] - slopes[2]) < 0.1 * np.abs(wanted - slopes[0]))


def _choose_mesh(
    probing: Any,
    whole: Any,
    decided: Any,
    method: Any,
    guide: Array,
    y0: Array,
    rtol: Array,
    atol: Array,
) -> tuple[Array, Array, Array, bool]:
    """Times that include the `guide`, the states there, and whether all went well.

    The third array has, for each step that is all but empty and crosses a jump, its decision.
    """
    n, direction = len(y0), direction_of(probing)
    relative = np.zeros(n) + np.maximum(rtol, _FINEST)

    def extended(t: Number, z: Array) -> Array:
        rate, change = probing(t, z[:n], z[n:], direction)
        if not np.isfinite(np.sum(change)) and np.isfinite(np.sum(rate)):
            prune(lambda moved: probing(t, z[:n], np.zeros(n), moved)[1], direction)
            change = probing(t, z[:n], z[n:], direction)[1]
            change = np.where(np.isfinite(change), change, 0.0)
        return np.concatenate((rate, change))

    def scale(old: Array, new: Array) -> Array:
        size = np.maximum(np.abs(old), np.abs(new))
        sizes = (size[:n], np.maximum(size[n:], 1e-3 * size[:n]))
        return np.concatenate([atol + relative * part + 1e-300 for part in sizes])

    def switch_between(t: Number, z: Array, h: Number, new: Array) -> tuple[Number, Number]:
        def hashed(at: Number, limit: Number) -> Number:
            return decided(t + at * h, (1 - at) * z[:n] + at * new[:n], limit)[0]

        def watched(at: Number) -> Array:
            return extended(t + at * h, (1 - at) * z + at * new)[: n if order() == 1 else 2 * n]

        return next_switch(hashed, watched, np.float64(0.0))

    t, z = guide[0], np.concatenate((y0, generic(y0, 0.7)))
    nudge = np.zeros(n)
    if whole is not None:
        nudge = _past_ties(
            probing, whole, t, z, _NUDGE * scale(z, z)[:n] * generic(np.ones(n), 0.2)
        )
    z[:n] += nudge
    span = abs(guide[-1] - t)
    times, states, crossed = new_series(), new_series(), new_series()
    record(times, t)
    record(states, z[:n])
    longest, refusals, steps, tiny_steps, is_sound = span, 0, 0, 0, True
    for index in counted(len(guide)):
        stop = guide[index]
        while t != stop and is_sound:
            # A state may be too coarse to show so short a step, so that grows if it gets nowhere.
            tiny = max(1e-13 * abs(t), 1e-30 * span) * 2.0 ** max(refusals - 40, 0)
            count = np.ceil(abs(stop - t) / max(longest, tiny / 2))
            end = stop if count <= 1 else t + (stop - t) / count
            size = abs(end - t)
            new, error = method.attempt(extended, t, z, end - t, scale)
            factor = 0.9 * error ** (-1 / (method.order + 1)) if error >= 0 else 0.0
            if not error <= 1 and size > tiny:
                longest = size * max(factor, 0.2)
                continue
            decision = np.float64(-1.0)
            if decided is not None:
                fraction, decision = switch_between(t, z, end - t, new)
                if decision >= 0 and size > tiny:
                    longest, refusals = 0.9 * fraction * size, refusals + 1
                    continue
            refusals, tiny_steps = 0 if decision >= 0 else refusals, tiny_steps + int(size <= tiny)
            longest = max(size * min(factor, 5.0), longest if error < 0.5 else 0.0)
            t, z, steps = end, new, steps + 1
            if decision < 0 and not refusals:  # beside a jump, it might pass that unseen
                z[:n] += nudge
            largest = np.max(np.abs(z[n:]), initial=0.0)
            if not largest < 1e100:  # only its shape matters
                z[n:], direction[:] = generic(y0, 0.7), 0.0
            record(times, t)
            record(states, z[:n])
            record(crossed, decision if steps > 1 else -1.0)
            is_sound = steps < _MAX_STEPS and tiny_steps < _MAX_TINY_STEPS
            is_sound = is_sound and bool(np.isfinite(np.sum(z[:n])))
    return recorded(times), recorded(states).reshape(-1, n), recorded(crossed), is_sound


def _approach(
    f: Any, gauged: Any, decision: Number, times: Array, states: Array
) -> tuple[Number, bool]:
    """How fast a decision's gauge changes before a jump, and whether the state leaves again."""
    before, after = f(times[0], states[0]), f(times[1], states[1])
    if gauged is None:
        return np.float64(0.0), False
    rate = gauged(times[0], states[0], decision, 1.0, before)[3]
    later = gauged(times[0], states[0], decision, 1.0, after)[3]
    return rate, not (rate * later < 0 and differ(before, after, 0.0))


class Trajectory:
    """`guide` has the times that the solver passed, from the first to the last."""

    def __init__(
        self,
        f: Any,
        method: str,
        t0: Number,
        y0: Array,
        guide: Array,
        tolerances: tuple[Array, Array],
        succeeded: Any,
    ) -> None:
        decided = decisions(f)
        whole = None if decided is None else tangent(f, 1)
        self._f = f = f if decided is None else pinned(f)
        self._t0, self._y0, self._succeeded = t0, y0, succeeded
        probing = tangent(f, 1, probing=True)
        self._is_differentiable = probing is not None
        if probing is None:
            return
        is_explicit = method in EXPLICIT
        self._method = tableau(method) if is_explicit else Extrapolation(tangent(f, 1))
        guide = guide if succeeded else guide[:1]
        mesh, anchors, crossed, self._is_sound = search(
            _choose_mesh, probing, whole, decided, self._method, guide, y0, *tolerances
        )
        count = len(mesh) if self._is_sound else 1
        self._mesh, self._states = mesh[:count], np.empty((count, len(y0)))
        y = shift(f, t0, y0, mesh[0] - t0)
        y = y if decided is None else graft(anchors[0], y)
        self._states[0] = y
        for i in range(count - 1):
            if decided is not None and crossed[i] >= 0:
                y = self._cross(decided, crossed[i], mesh[i : i + 2], anchors[i : i + 2], y)
            else:
                y = self._method.advance(f, mesh[i], y, mesh[i + 1] - mesh[i])
                y = y if decided is None else graft(anchors[i + 1], y)  # which is off any tie
            self._states[i + 1] = y

    def _cross(self, decided: Any, decision: Number, times: Array, ends: Array, y: Array) -> Array:
        """Follow each branch for as long as the jump is delayed."""
        f, gauged = self._f, tangent(decided, 0, 1, of_path=True)
        rate, leaves = search(_approach, f, gauged, decision, times, ends)
        y = graft(ends[0], y)  # so that rounding leaves it on its own side
        if not leaves:
            return graft(ends[1], y) + undefined((y, f), SLIDING)
        if gauged is None or not 0 < abs(rate) < np.inf:
            return graft(ends[1], y)
        delay = delay_of(lambda t, y: decided(t, y, decision)[1], rate, f, times[0], y)
        y = graft(ends[1], shift(f, times[0], y, delay))
        return shift(f, times[1] + delay, y, -delay)

    def at(self, times: Array) -> Array:
        """A row for each time, with the derivatives of the state then."""
        f, found = self._f, np.zeros((len(times), len(self._y0)))
        inputs = (f, self._t0, self._y0, times)
        if not self._is_differentiable:  # this gives the error at the line that is to blame
            return found + f(stop_gradient(self._t0), self._y0 + undefined(inputs, FAILED))
        if not self._succeeded:
            return found + undefined(inputs, FAILED)
        if not self._is_sound:
            return found + undefined(inputs, UNRESOLVED)
        mesh, fixed = self._mesh, stop_gradient(times)
        sign = 1.0 if mesh[-1] >= mesh[0] else -1.0
        starts = np.maximum(places_of(sign * fixed, sign * mesh, "right") - 1, 0)
        for row in counted(len(times)):
            t, start = fixed[row], starts[row]
            y = self._states[start].copy()
            if t != mesh[start]:
                y = self._method.advance(f, mesh[start], y, t - mesh[start])
            found[row] = shift(f, t, y, times[row] - t)
        return found

    def events(self, gauges: Any, indices: Array, times: Array, states: Array) -> Any:
        """The times and states at which these of the `gauges` were zero, with derivatives."""
        f, pushed, moving = self._f, tangent(gauges, 0, 1), self.at(times)
        times, states = times.copy(), states.copy()
        for row in counted(len(times)):
            t, y, index = stop_gradient(times[row]), moving[row], indices[row]
            if pushed is None:
                delay = undefined(gauges(t + undefined((y, gauges), SINGULAR), y), SINGULAR)
            else:
                rate = search(lambda: pushed(t, y, 1.0, f(t, y))[1][index])  # noqa: B023
                if 0 < abs(rate) < np.inf:
                    delay = delay_of(lambda t, y: gauges(t, y)[index], rate, f, t, y)  # noqa: B023
                else:
                    delay = undefined((y, gauges), SINGULAR)
            times[row] += delay
            states[row] = graft(states[row], shift(f, t, y, delay))
        return times, states
