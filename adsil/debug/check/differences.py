"""Judges a claimed slope of a function of one number, choosing the steps itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from adsil.api.slopes.differences import trend

TOLERANCE = 1e-6  # relative; a mismatch must also be well beyond the differences' own error
_ROUNDING = 4e-16
_FIRST_STEP = 1e-5
_LONG_STEP, _ROUGHLY = 2e-2, 2e-2  # well above any tolerance, and how closely such steps agree
_RATIO = 4
_RUNGS = 15  # from 1e-2 down to 4e-11
_SHORTEST_STEPS = (-3e-14, -1e-14, 1e-14, 3e-14)  # some dozens of roundings of the input
_EXPLOSIVE = 1e6  # a slope over the range of values, past which rounding is amplified too far

Verdict = Literal["mismatch", "exploding", "unsure", "kink", "match"]


class Judgement(NamedTuple):
    """`slopes` has the finite difference, or at a kink those to the left and to the right."""

    verdict: Verdict
    claimed: float
    slopes: tuple[float, ...]

    @property
    def gap(self) -> float:
        gaps = [abs(self.claimed - slope) for slope in self.slopes if not math.isnan(slope)]
        return min(gaps, default=0.0) if math.isfinite(self.claimed) else math.inf


class _Estimate(NamedTuple):
    slope: float
    error: float

    @property
    def is_resolved(self) -> bool:
        return self.error < 1e-3 * abs(self.slope)

    def admits(self, other: float) -> bool:
        return abs(other - self.slope) <= TOLERANCE * abs(self.slope) + 10 * self.error


@np.errstate(all="ignore")
def judge(along: Callable[[float], float], claimed: float, widest: float = 1.0) -> Judgement:
    """`along(0)` is the value, and NaN is outside the domain.

    Distances up to 1 are of the size of the input. If that is tiny, the function may only respond
    to larger ones, up to `widest`.
    """
    along = cache(along)
    judgement = _by_differences(along, claimed, widest)
    judgement = _by_long_steps(along, judgement) or judgement
    if judgement.verdict == "match" or not math.isfinite(claimed):
        return judgement
    # Whether the function itself explodes is measured, and not taken from the claim.
    steps = [side * 1e-2 / _RATIO**rung for rung in range(_RUNGS) for side in (-1, 1)]
    changes = [abs(along(step) - along(0)) for step in steps]
    slopes = [(along(step) - along(0)) / step for step in _SHORTEST_STEPS]
    least, most = min(map(abs, slopes)), max(map(abs, slopes))
    noise = _EXPLOSIVE * _ROUNDING * abs(along(0))
    if not least > _EXPLOSIVE * max([noise, *filter(math.isfinite, changes)]):
        return judgement
    if max(slopes) - min(slopes) < 0.2 * least:  # even so, these give the first digit
        is_possible = abs(claimed - sum(slopes) / len(slopes)) < 0.3 * most
    else:
        is_possible = abs(claimed) > 1e-3 * least
    return Judgement("exploding" if is_possible else "mismatch", claimed, (slopes[-1],))


def _by_long_steps(along: Callable[[float], float], local: Judgement) -> Judgement | None:
    """A search to a tolerance gives a staircase, whose treads have another slope than it has."""
    claimed = local.claimed
    rough = (along(_LONG_STEP) - along(-_LONG_STEP)) / (2 * _LONG_STEP)
    is_plausible = abs(rough - claimed) <= _ROUGHLY * abs(rough)
    if not math.isfinite(claimed + rough) or (is_plausible and local.verdict == "match"):
        return None
    slope, error = (x.item() for x in trend(lambda step: np.array([along(step)]), 1))
    if not (slope and math.isfinite(error) and _has_small_jump(along, abs(slope))):
        return None
    fits = abs(claimed - slope) <= _ROUGHLY * abs(slope) + 6 * error
    return Judgement("match" if fits else "mismatch", claimed, (slope,))


def _has_small_jump(along: Callable[[float], float], rise: float) -> bool:
    """Closes in on whatever the slope of the shortest steps does not account for."""
    slopes = sorted((along((n + 1) * 1e-10) - along(n * 1e-10)) / 1e-10 for n in (1, 3, 5))

    def excess(ends: tuple[float, float]) -> float:
        low, high = ends
        return abs(along(high) - along(low) - slopes[1] * (high - low))

    low, high = 1e-9, _LONG_STEP
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = max((low, middle), (middle, high), key=excess)
    noise = 1e3 * _ROUNDING * abs(along(0))
    return max(1e-8 * rise, noise) < excess((low, high)) < 0.5 * _LONG_STEP * rise


def _by_differences(along: Callable[[float], float], claimed: float, widest: float) -> Judgement:
    left, right = ((along(h) - along(0)) / h for h in (-_FIRST_STEP, _FIRST_STEP))
    central = (left + right) / 2
    scales = [1.0] if widest < _RATIO**4 else [1.0, widest]
    is_clear = abs(right - left) <= 1e-3 * abs(central) and (central or len(scales) == 1)
    if is_clear and abs(claimed - central) <= TOLERANCE * abs(central):
        return Judgement("match", claimed, (central,))

    both, *sides = (
        _best([estimate for scale in scales for estimate in _ladder(along, scale, *ends)])
        for ends in ((-1, 1), (-1, 0), (0, 1))
    )
    if not math.isfinite(claimed):
        return Judgement("mismatch", claimed, (both.slope,))
    resolved = [abs(side.slope) for side in sides if side.is_resolved]
    fine = max(1e-3 * max([abs(claimed), *resolved]), 1e-9 * min(abs(along(0)), 1), 1e-12)
    sharp = [side for side in sides if side.error <= fine or side.slope == claimed == 0]
    left, right = slopes = sides[0].slope, sides[1].slope
    if len(sharp) == 2 and abs(left - right) > 1e-4 * abs(left) + 10 * sum(s.error for s in sides):
        is_between = min(slopes) <= claimed <= max(slopes)
        fits = is_between or any(side.admits(claimed) for side in sides)
        return Judgement("kink" if fits else "mismatch", claimed, slopes)
    is_sharp = both.error <= fine or both.slope == claimed == 0
    if len(sharp) == 1 and not is_sharp:  # a jump, or the edge of the domain
        return Judgement("kink" if sharp[0].admits(claimed) else "mismatch", claimed, slopes)
    if both.admits(claimed) or math.isnan(both.slope):
        return Judgement("match" if is_sharp else "unsure", claimed, (both.slope,))
    return Judgement("mismatch", claimed, (both.slope,))


def _ladder(
    along: Callable[[float], float], scale: float, low: int, high: int
) -> Iterator[_Estimate]:
    """Differences between `low` and `high` steps, extrapolated, at ever shorter steps."""
    gain = _RATIO ** (high - low)  # by which the leading error falls from rung to rung
    difference = slope = math.nan
    for rung in range(_RUNGS):
        step = scale * 1e-2 / _RATIO**rung
        a, b = along(low * step), along(high * step)
        finer = (b - a) / ((high - low) * step)
        better = finer + (finer - difference) / (gain - 1)
        error = abs(better - slope) + _ROUNDING * (abs(a) + abs(b)) / step
        if math.isfinite(error):
            yield _Estimate(better, error)
        difference, slope = finer, better


def _best(estimates: list[_Estimate]) -> _Estimate:
    """The surest, relative to its size: long steps across a steep part agree on a slope near 0."""
    resolved = [e for e in estimates if e.is_resolved]
    if resolved:
        return min(resolved, key=lambda e: e.error / abs(e.slope))
    return min(estimates, key=lambda e: e.error, default=_Estimate(math.nan, math.inf))
