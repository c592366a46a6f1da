"""A 0 among tiny numbers may be like them, as in metres, or not, as beside a tolerance.

So the slope is found with nudges of both sizes, and differences say which is the function's.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from adsil.api.slopes.differences import trend
from adsil.api.slopes.probe import Mask, Probe, Unanswered, Vector
from adsil.ir.errors import DerivativeError

_STEPS = (0.5, 0.05)
_SHORTEST = 1e-3
_MOST_APART = 8
_BENT = 1e-3  # of a difference quotient: by how much it changes from one step to the next


def rescaled(probe: Probe, search: Callable[[Probe], Vector]) -> Probe:
    """The probe, or one that nudges each 0 as it would a lone number."""
    if not (is_zero := (probe.point == 0) & (probe.scale(probe.point) != 1.0)).any():
        return probe

    def verdict(chosen: Mask, has_own_scale: bool) -> tuple[bool, bool]:
        """Whether differences bear its slope out, and whether the function bends on that scale."""
        with suppress(DerivativeError, Unanswered):
            line = probe.generic() * chosen * probe.variant(has_own_scale).scale(probe.point)
            trial = probe.variant(has_own_scale, None if probe.is_reverse else line)
            slope = search(trial)
            claimed = slope[chosen] @ line[chosen] if probe.is_reverse else slope
            return _compared(trial, line, claimed, is_strict=not has_own_scale)
        return False, False

    zeros = np.flatnonzero(is_zero)
    singles = zeros if 1 < len(zeros) <= _MOST_APART else ()  # in case it jumps by one of them
    for chosen in (is_zero, *(np.arange(len(is_zero)) == n for n in singles)):
        if all(verdict(chosen, False)):
            break
        if verdict(chosen, True)[0]:
            return probe.variant(True)
    return probe


def _compared(probe: Probe, line: Vector, claimed: Vector, is_strict: bool) -> tuple[bool, bool]:
    """Rounding may leave a false plateau at the short steps of a scale that is too small."""

    def change(step: float) -> Vector:
        is_used = not is_strict or abs(step) > _SHORTEST
        run = probe.run_freely(probe.point + step * line) if is_used else None
        return run.value - probe.value if run else np.full(len(probe.value), np.nan)

    far, near = (np.array([change(step), change(-step)]) / step for step in _STEPS)
    size = np.fmax(np.fmax.reduce(np.abs(near)), np.abs(claimed))
    shown, error = trend(change, len(size), size)
    allowed = 10 * probe.accuracy * size + (0.0 if is_strict else np.fmin(6 * error, 1e-2 * size))
    is_borne_out = (np.abs(shown - claimed) <= allowed) & (error < np.inf)
    return bool(is_borne_out.all() and size.any()), bool((np.abs(far - near) > _BENT * size).any())
