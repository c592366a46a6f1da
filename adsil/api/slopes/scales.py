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

Search = Callable[[Probe], Vector]

_TINY = 1e-4
_STEPS = (0.5, 0.05)
_SHORTEST = 1e-3
_JUMP = 9.0  # the growth of a quotient from the one step to the other
_MOST_APART = 8
_BENT = 1e-3  # of a difference quotient: by how much it changes from one step to the next


def rescaled(probe: Probe, search: Search, has_doubts: bool) -> Probe:
    """The probe, or one that nudges some inputs as it would a lone 0."""
    is_zero = probe.point == 0
    if (borrows := is_zero & (probe.scale(probe.point) != 1.0)).any():
        for chosen in _parts(borrows):
            if all(_verdict(probe, search, chosen, is_strict=True)):
                break
            if _verdict(wider := probe.variant(borrows), search, chosen)[0]:
                probe = wider
                break
    # Differences at the size of a tiny input would see only the stairs of a search.
    is_tiny = ~is_zero & (np.abs(probe.point) < _TINY) if has_doubts else np.zeros(0, bool)
    for chosen in _parts(is_tiny) if is_tiny.any() else ():
        if not is_tiny[chosen].all() or all(_verdict(probe, search, chosen, is_strict=True)):
            continue
        if _verdict(wider := probe.variant(chosen), search, chosen)[0]:
            probe, is_tiny = wider, is_tiny & ~chosen
    return probe


def _parts(chosen: Mask) -> list[Mask]:
    """All, and then each of a few, since one may lie on a jump or be a tolerance."""
    found = np.flatnonzero(chosen)
    singles = found if 1 < len(found) <= _MOST_APART else ()
    return [chosen, *(np.arange(len(chosen)) == n for n in singles)]


def _verdict(
    probe: Probe, search: Search, chosen: Mask, is_strict: bool = False
) -> tuple[bool, bool]:
    """Whether differences bear its slope out, and whether the function bends on its scale."""
    with suppress(DerivativeError, Unanswered):
        line = probe.generic() * chosen * probe.scale(probe.point)
        trial = probe.variant(tangent=None if probe.is_reverse else line)
        slope = search(trial)
        claimed = slope[chosen] @ line[chosen] if probe.is_reverse else slope
        return _compared(trial, line, claimed, is_strict)
    return False, False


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
    if is_strict:  # a jump on both sides, as inside a band, shows no slope
        is_borne_out &= ~(np.abs(near) > _JUMP * np.fmax(np.abs(far), np.abs(claimed))).all(axis=0)
    return bool(is_borne_out.all() and size.any()), bool((np.abs(far - near) > _BENT * size).any())
