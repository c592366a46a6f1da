"""An iteration forgets its start, but the path cannot forget an infinite slope, as of `sqrt(0)`."""

from __future__ import annotations

import numpy as np

from adsil.api.slopes.limits import is_near
from adsil.api.slopes.probe import Probe, Vector

_STEPS = ((1e-4, 1e-5), (5e-4, 1e-4))  # for much curvature, and for a start that is slow to fade


def past_steep_start(probe: Probe) -> None:
    """Gives the path the limit from both sides, for each NaN or infinity that has one."""
    for far, near in _STEPS:
        if not np.isfinite(probe.path).all():
            probe.path = _limit(probe, (far, -far, near, -near))


def _limit(probe: Probe, steps: tuple[float, ...]) -> Vector:
    direction = probe.generic() * probe.scale(probe.point)
    runs = [run for step in steps if (run := probe.run_freely(probe.point + step * direction))]
    if len(runs) < len(steps):
        return probe.path
    far, near = np.reshape([run.slope for run in runs], (2, 2, -1))
    moves = np.abs([run.value - probe.value for run in runs]).reshape(2, 2, -1).max(axis=1)
    limit, allowed = near.mean(axis=0), probe.accuracy * np.abs(far).max()
    is_smooth = np.ptp(near, axis=0) <= 0.4 * np.ptp(far, axis=0) + allowed
    is_smooth &= ~(moves[1] > 0.4 * moves[0] + probe.epsilon * 1e4 * np.abs(probe.value))
    is_nil = np.abs(limit) <= np.maximum(allowed, 0.02 * np.abs(far.mean(axis=0)))
    is_smooth &= is_near(limit, far.mean(axis=0), probe.accuracy) | is_nil
    return np.where(is_smooth & ~np.isfinite(probe.path), np.where(is_nil, 0.0, limit), probe.path)
