"""Where a function jumps by some of its inputs, it may still have hidden slopes by the others.

Each slope comes from a nudge of some inputs alone that meets no jump. The rest is the search for
those sets, among too many inputs to try each by itself.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_

import numpy as np

from adsil.api.slopes.limits import Finding, Ray, is_near
from adsil.api.slopes.probe import Mask, Probe, Vector
from adsil.api.slopes.sides import STEPS, first_step, nudging
from adsil.passes.autodiff.slopes.sites import bit_of

_MOST_APART = 16  # inputs that are worth a search each
_FEW_JUMPS = 3  # that are tracked down among more inputs, by halving
_MOST_IN_VAIN = 64  # suspects that prove to be jumps, while none has hidden a slope
_MOST_JUMPS = 1024  # once one has

_TOO_MANY = "the path taken at this decision hides slopes among too many jumps to tell them apart"
_OF_A_MEAN = "cannot differentiate a nonlinear function of the mean slope of this kink"
_AS_A_KINK = "write it with np.maximum, np.minimum or abs, whose mean slopes have a rule"
_HOLD = "test adsil.stop_gradient(x) where the function jumps"


def past_close_decisions(probe: Probe) -> tuple[Vector, bool]:
    """The slope, and whether it is sure. Where the function jumps or ends, it is the path's."""
    found = nudging(probe, np.ones(len(probe.point), bool))
    if probe.is_nested and found.is_broken.any() and _is_of_a_mean_slope(probe):
        probe.refuse(_OF_A_MEAN, _AS_A_KINK)
    if not found.may_hide_more:
        return found.slope, found.is_sure
    if probe.is_reverse:
        search = _Search(probe, found)
        search.run(found.unlike)
        return search.slope, search.is_sure
    if probe.seed.all():
        return found.slope, found.is_sure
    part = nudging(probe, probe.seed != 0)
    return np.where(found.is_broken, part.slope, found.slope), found.is_sure and part.is_sure


def _is_of_a_mean_slope(probe: Probe) -> bool:
    """Whether what seems a jump is a kink of an inner derivative, off which no input moves.

    The value is then a function of the mean of the kink's sides, and so is that of neither.
    """
    point, step = probe.point, 1e-6
    nudged = point + step * probe.generic() * probe.scale(point)
    outer = probe.run(point, nudged, 0.0)
    if outer is None or outer.live or not outer.is_nested:
        return False
    runs = [probe.run(point, nudged, sign * step) for sign in (1, -1)]
    values = [run.value for run in runs if run]
    if len(values) < 2:
        return False
    known = *values, sum(values) / 2, outer.value
    levels = (np.isclose(value, probe.value, probe.accuracy, 0) for value in known)
    return bool((~np.any(list(levels), axis=0) & np.isfinite(probe.value + sum(values))).any())


class _Search:
    def __init__(self, probe: Probe, found: Finding) -> None:
        self._probe, self.slope, self.is_sure = probe, found.slope, found.is_sure

    def run(self, unlike: Mask) -> None:
        broken = list(filter(self._may_hide_more, self._first_parts(unlike)))
        while 0 < len(broken) <= _FEW_JUMPS:
            halves = (half for chosen in broken for half in _halves(chosen))
            broken = list(filter(self._may_hide_more, halves))
        if broken:
            self._track_down(self._suspects(reduce(or_, broken)))

    def _first_parts(self, unlike: Mask) -> Iterable[Mask]:
        count = len(self.slope)
        sizes = [1] * count if count <= _MOST_APART else self._probe.sizes
        if count > _MOST_APART and unlike.any() and not unlike.all():
            return unlike, ~unlike  # at a jump, the path is nearly always one of the sides
        if 1 < len(sizes) <= _MOST_APART:
            owners = np.repeat(np.arange(len(sizes)), sizes)
            return (owners == n for n in range(len(sizes)))
        return _halves(np.ones(count, bool)) if count > 1 else ()

    def _try(self, chosen: Mask) -> Finding:
        part = nudging(self._probe, chosen)
        self.slope = np.where(chosen, part.slope, self.slope)
        self.is_sure &= part.is_sure
        return part

    def _may_hide_more(self, chosen: Mask) -> bool:
        return self._try(chosen).may_hide_more and chosen.sum() > 1

    def _suspects(self, chosen: Mask) -> Mask:
        """Those whose slopes change while each jump in the code is held as it falls at the point.

        One line may jump for some elements and not for others, so each is also let go in turn.
        """
        probe = self._probe
        chosen = chosen & np.isfinite(probe.path)  # the others keep theirs, and spoil the value
        direction = probe.scale(probe.point) * probe.generic() * chosen
        ray = Ray(probe.point, probe.value, probe.path, direction)
        bits = {bit_of(site) for site in probe.changed_sites}
        suspects, jumps = np.zeros(len(chosen), bool), 0
        for bit in bits:
            is_continuous, may_hide = self._beside(ray._replace(held=sum(bits) - bit))
            suspects |= may_hide
            jumps += 0 if is_continuous else bit
        if jumps != sum(bits):
            suspects |= ~is_near(nudging(probe, chosen, jumps).slope, probe.path, probe.accuracy)
        return chosen & suspects

    def _beside(self, ray: Ray) -> tuple[bool, Mask]:
        """Whether the value tends to the point's, and where the slope has one limit of its own."""
        probe, is_continuous, slopes = self._probe, True, list[Vector]()
        short = first_step(probe.epsilon)
        for sign in (1, -1):
            far, near = (ray.run(probe, sign * step, True) for step in (short / STEPS[1], short))
            if far is None or near is None:
                return False, np.zeros(len(ray.path), bool)
            rate = np.abs(far.value - ray.value)
            is_continuous &= bool(
                ray._replace(slack=1e-2).is_level(near.value, rate, probe.epsilon)
            )
            slopes += far.slope, near.slope
        mean = np.mean(slopes, axis=0)
        is_steady = np.ptp(slopes, axis=0) < 0.1 * np.abs(mean - ray.path)
        return is_continuous, is_steady & ~is_near(mean, ray.path, probe.accuracy)

    def _track_down(self, suspects: Mask) -> None:
        """By halving, in no order that a program could favour."""
        probe, found = self._probe, np.flatnonzero(suspects)
        pending, jumps = [found[np.argsort(probe.generic()[found])]] if len(found) else [], 0
        while pending:
            chosen = np.zeros(len(suspects), bool)
            chosen[indices := pending.pop()] = True
            part = self._try(chosen)
            if part.may_hide_more and len(indices) > 1:
                pending += np.array_split(indices, 2)
                continue
            jumps += bool(part.is_broken.any())
            if (
                jumps > _MOST_IN_VAIN
                and is_near(self.slope, probe.path, probe.accuracy)[found].all()
            ):
                return
            if jumps > _MOST_JUMPS:
                probe.refuse(_TOO_MANY, _HOLD)


def _halves(chosen: Mask) -> tuple[Mask, Mask]:
    is_early = np.cumsum(chosen) <= chosen.sum() // 2
    return chosen & is_early, chosen & ~is_early
