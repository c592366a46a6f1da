"""An iteration forgets its start, but the path cannot forget an infinite slope, as of `sqrt(0)`."""

from __future__ import annotations

import numpy as np

from adsil.api.slopes.limits import is_near
from adsil.api.slopes.probe import Probe, Vector

_STEPS = (1e-4, -1e-4, 1e-5, -1e-5)


def past_steep_start(probe: Probe) -> Vector:
    """The path's slope, with the limit from both sides for each NaN or infinity that has one."""
    direction = probe.generic() * probe.scale(probe.point)
    runs = [run for step in _STEPS if (run := probe.run_freely(probe.point + step * direction))]
    if len(runs) < len(_STEPS):
        return probe.path
    far, near = np.reshape([run.slope for run in runs], (2, 2, -1))
    moves = np.abs([run.value - probe.value for run in runs]).reshape(2, 2, -1).max(axis=1)
    limit, allowed = near.mean(axis=0), probe.accuracy * np.abs(far).max()
    is_smooth = np.ptp(near, axis=0) <= 0.2 * np.ptp(far, axis=0) + allowed
    is_smooth &= ~(moves[1] > 0.2 * moves[0] + probe.epsilon * 1e4 * np.abs(probe.value))
    is_smooth &= is_near(limit, far.mean(axis=0), probe.accuracy) | (np.abs(limit) <= allowed)
    return np.where(is_smooth & ~np.isfinite(probe.path), limit, probe.path)
