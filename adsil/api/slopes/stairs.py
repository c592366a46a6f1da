"""Checks a scan: the path's slopes along a line must add up to the change in the value.

What they leave over is the stairs, one for each step by which an event has moved. Those are too
rough for differences to give their slope, so the call is refused.
"""

from __future__ import annotations

import numpy as np

from adsil.api.slopes.guided import Guided
from adsil.api.slopes.probe import Mask, Probe, Vector
from adsil.ir.errors import DerivativeError

_FIRST_STEP, _LEVELS = 0.1, 12
_ACCURACY = 1e-3  # of a scan over a thousand points
_STRAIGHT = 0.03  # how far the slope may bend, for a rule of three points to add it up
_STEEPER = 3.0  # than at any of them, which is the most that it is taken to be between them

_HIDDEN = (
    "the path taken at this decision hides the function's slope, since the event that it finds "
    "moves only by whole steps"
)
_HELP = (
    "interpolate to the event within its step, or test adsil.stop_gradient(x) for the slope with "
    "each event held at its step"
)


def refuse_stairs(probe: Probe, guided: Guided) -> None:
    run = probe.run_freely(probe.point)
    sites = [n for n, w in run.changes.items() if guided.kinds[n] == "scan" and w] if run else []
    if sites and has_stairs(probe, _FIRST_STEP, _LEVELS, _ACCURACY):
        raise DerivativeError.at(guided.diagnostic(sites[0], _HIDDEN, _HELP))


def has_stairs(probe: Probe, step: float, levels: int, accuracy: float) -> bool:
    """On both sides, since a jump of the function's own lies on only one."""
    scale = probe.scale(probe.point)
    direction = probe.generic() * scale if probe.is_reverse else probe.seed
    if not 0 < (longest := np.max(np.abs(direction) / scale, initial=0.0)) < np.inf:
        return False
    sides = (
        _stairs(probe, direction / unit, step, levels, accuracy) for unit in (longest, -longest)
    )
    ahead = next(sides)
    return bool(ahead.any() and (ahead & next(sides)).any())


def _stairs(probe: Probe, direction: Vector, step: float, levels: int, accuracy: float) -> Mask:
    """For each value, on ever shorter stretches until its slope is nearly straight."""

    def sample(step: float) -> Vector:
        """The values, their slopes along the line, and the size of those."""
        point = probe.point + step * direction
        if (run := probe.run_freely(point)) is None:
            return np.full((3, len(probe.value)), np.nan)
        if probe.is_reverse:
            parts = run.slope * direction
            return np.array([run.value, [parts.sum()], [np.linalg.norm(parts)]])
        slope = run.slope * (direction @ probe.seed) / (probe.seed @ probe.seed)
        return np.array([run.value, slope, np.abs(slope)])

    found, is_open = np.zeros(len(probe.value), bool), np.ones(len(probe.value), bool)
    far = sample(step)
    for _ in range(levels):
        middle, near = sample(step * 2 / 3), sample(step / 3)
        values, slopes, sizes = np.stack([near, middle, far], axis=1)
        size, bend = sizes.max(axis=0), np.abs(slopes[0] - 2 * slopes[1] + slopes[2])
        mean = (slopes[0] + 4 * slopes[1] + slopes[2]) / 6
        rounding = probe.epsilon * 1e3 * np.abs(values[0])
        misses = np.abs(values[2] - values[0] - mean * step * 2 / 3) - rounding
        is_straight = bend <= _STRAIGHT * size
        allowed = np.where(is_straight, accuracy * size + bend, _STEEPER * size)
        found |= is_open & (misses > allowed * step * 2 / 3)
        is_open &= ~(is_straight | found)
        if not is_open.any():
            break
        step, far = step / 3, near
    return found
