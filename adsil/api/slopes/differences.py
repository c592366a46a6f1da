"""Checks a slope against central differences, at steps well above the code's own tolerances.

Differences that do not settle show no slope, so they overrule nothing. Those that contradict a
slope replace it if they are accurate enough, and otherwise the call is refused.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from adsil.api.slopes.limits import Confirmation, Extrapolation, is_near
from adsil.api.slopes.probe import Mask, Probe, Vector
from adsil.api.slopes.stairs import has_stairs

MOST_DIFFERENCED = 256  # inputs, since each costs some twenty runs

_FIRST_STEP = 0.125
_LONG_STEP, _ROUGHLY = 0.3, 0.02  # to look for stairs, and the share of the slope that they must be
_RATIO = 2.17  # no power of 2, whose errors a bisection would repeat
_LEVELS = 22
_PLATEAU = 0.15  # how closely three quotients in a row must agree to show a slope, however roughly
_VANISHING = 0.03  # a share of a slope that counts as none of it


def trend(
    value_at: Callable[[float], Vector],
    size: int,
    claimed: Vector | float = 0.0,
    centre: Vector | float = np.nan,
    accuracy: float = 0.0,
) -> tuple[Vector, Vector]:
    """The slope at 0 that the longest steps to settle show, and its error: infinite if none do.

    Shorter steps are only heeded while they improve on it, since the shortest see only the path.
    A slope of 0 can only be seen to settle beside the one that is `claimed`. Given the value at the
    `centre`, that also stands as one side of a kink whose mean cannot be found to the `accuracy`.
    """
    sided, is_kink = np.zeros(size), np.zeros(size, bool)
    best, least = np.zeros(size), np.full(size, np.inf)
    worse, tableau = np.zeros(size), Extrapolation(_RATIO**2)
    recent: list[Vector] = []
    confirmation = Confirmation(size)
    for level in range(_LEVELS):
        step = _FIRST_STEP / _RATIO**level
        ahead, behind = value_at(step), value_at(-step)
        recent = [*recent[-2:], (ahead - behind) / (2 * step)]
        misses = np.abs(np.array([ahead - centre, centre - behind]) / step - claimed).min(axis=0)
        sided = np.where(misses < _VANISHING * np.abs(recent[-1] - claimed), sided + 1, 0)
        estimate, error = confirmation.add(*tableau.add(recent[-1]))
        if len(recent) < 3:
            continue
        is_flat = np.ptp(recent, axis=0) <= _PLATEAU * np.abs(recent[-1])
        before, after = np.abs(np.diff(recent, axis=0))
        is_flat |= (after < 0.5 * before) & (before <= _VANISHING * np.abs(claimed))
        is_found = np.isfinite(least)
        is_better = (worse < 2) & is_flat & (error < least)
        is_better &= ~is_found | (np.abs(estimate - best) <= 8 * least)
        best, least = np.where(is_better, estimate, best), np.where(is_better, error, least)
        is_kink = np.where(is_better, sided >= 3, is_kink)
        worse = np.where(is_better, 0, worse + is_found)
        if (worse >= 2).all():
            break
    return best, np.where(is_kink & (least > accuracy * 0.25 * np.abs(best)), np.inf, least)


def checked(probe: Probe, slope: Vector) -> Vector:
    found = _differenced(probe, slope)
    # The steps that settle may be those that are too short to leave a coarse search's path.
    is_doubted = probe.doubted and is_near(found, probe.path, probe.accuracy).all()
    if is_doubted and probe.is_plain and has_stairs(probe, _LONG_STEP, 2, _ROUGHLY):
        probe.refuse(_HIDDEN.format("from so coarse a search"))
    return found


def _differenced(probe: Probe, slope: Vector) -> Vector:
    scale = probe.scale(probe.point)
    if not probe.is_reverse:
        longest = np.max(np.abs(probe.seed) / scale, initial=0.0)
        if not 0 < longest < np.inf:
            return slope
        shown, error = _trend_along(probe, probe.seed / longest, slope / longest)
        return _overruled(probe, slope, shown * longest, error * longest)
    count = len(slope)
    direction = probe.generic() * scale
    shown, error = _trend_along(probe, direction, np.array([slope @ direction]))
    is_contradicted = _contradicts(probe, np.array([slope @ direction]), shown, error).any()
    if np.isfinite(error).all() and not is_contradicted:
        return slope
    if count > MOST_DIFFERENCED:
        if is_contradicted:
            probe.refuse(_HIDDEN.format(f"by so many inputs ({count})"))
        return slope
    along = (
        [(shown, error)]
        if count == 1
        else [
            _trend_along(
                probe, np.where(np.arange(count) == n, direction, 0.0), slope[n] * direction[n]
            )
            for n in range(count)
        ]
    )
    shown, error = (np.concatenate(parts) / direction for parts in zip(*along, strict=True))
    return _overruled(probe, slope, shown, np.abs(error))


_HIDDEN = "the path taken at this decision hides the function's slope, which cannot be recovered {}"


def _trend_along(probe: Probe, direction: Vector, claimed: Vector) -> tuple[Vector, Vector]:
    if not probe.is_nested or direction.all():
        return _trend_on_line(probe, direction, claimed)
    # Such a line may stay on a shortcut, where an inner derivative is only its path's.
    aside = probe.generic() * probe.scale(probe.point) * (direction == 0)
    (one, error), (other, more) = (
        _trend_on_line(probe, direction + side, claimed) for side in (aside, -aside)
    )
    return 0.5 * (one + other), 0.5 * (error + more)


def _trend_on_line(probe: Probe, direction: Vector, claimed: Vector) -> tuple[Vector, Vector]:
    def value_at(step: float) -> Vector:
        run = probe.run_freely(probe.point + step * direction)
        return run.value if run else np.full(len(probe.value), np.nan)

    return trend(value_at, len(probe.value), claimed, probe.value, probe.accuracy)


def _contradicts(probe: Probe, slope: Vector, shown: Vector, error: Vector) -> Mask:
    floor = 1e-3 * np.max(np.abs(shown), initial=0.0)
    allowed = 6 * error + probe.accuracy * 0.5 * (np.abs(shown) + floor)
    return np.asarray(np.abs(slope - shown) > allowed)


def _overruled(probe: Probe, slope: Vector, shown: Vector, error: Vector) -> Vector:
    is_wrong = _contradicts(probe, slope, shown, error)
    if not is_wrong.any():
        return slope
    if not probe.is_plain:
        probe.refuse(_HIDDEN.format("beside a stop_gradient or a derivative rule"))
    size = np.where(np.abs(shown) <= 6 * error, np.abs(slope), np.abs(shown))
    if (is_wrong & (error > probe.accuracy * 0.25 * size)).any():
        probe.refuse(_HIDDEN.format(f"to {probe.accuracy:.0e}"))
    return np.where(is_wrong, shown, slope)
