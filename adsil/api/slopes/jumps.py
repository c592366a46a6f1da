"""Where a function jumps by some of its inputs, it may still have hidden slopes by the others.

Each slope comes from a nudge of some inputs alone that meets no jump. The rest is the search for
those sets, among too many inputs to try each by itself.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import combinations
from operator import or_

import numpy as np

from adsil.api.slopes.limits import Finding, Ray, is_near
from adsil.api.slopes.probe import Mask, Probe, Vector
from adsil.api.slopes.sides import STEPS, first_step, nudging
from adsil.passes.autodiff.slopes.sites import bit_of, rounding_of

_MOST_APART = 16  # inputs that are worth a search each
_FEW_JUMPS = 3  # that are tracked down among more inputs, by halving
_MOST_TRIED = 2048  # suspects that are all tried, though none has hidden a slope so far
_SAMPLE = 64  # those that are tried in vain among more
_MOST_WORK = 2**32  # jumps times inputs, once one has
_MOST_PAIRED = 8  # lines that jump

_TOO_MANY = "the path taken at this decision hides slopes among too many jumps to tell them apart"
_HOLD = "test adsil.stop_gradient(x) where the function jumps"


class OfAMean(Exception):
    """The function needs the mean slope of a kink, which only an inner remedy gives."""


def past_close_decisions(probe: Probe) -> tuple[Vector, bool]:
    """The slope, and whether it is sure. Where the function jumps or ends, it is the path's."""
    found = nudging(probe, np.ones(len(probe.point), bool))
    if found.is_broken.any() and _is_of_a_mean_slope(probe):
        raise OfAMean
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
    """Whether what seems a jump is a kink of an inner derivative.

    The value is then a function of the mean of the kink's sides, and so is that of neither.
    """
    if probe.has_remedies or not probe.is_nested:
        return False
    point, step = probe.point, 1e-6
    nudged = point + step * probe.generic() * probe.scale(point)
    outer = probe.run(point, nudged, 0.0)
    if outer is None or not outer.is_nested:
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
        jumping = [bit for bit in bits if bit & jumps]
        pairs = map(sum, combinations(jumping[:_MOST_PAIRED], 2))
        for free in {*pairs, jumps} if jumping[1:] else ():  # they may cancel
            suspects |= self._beside(ray._replace(held=jumps - free))[1]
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
        """By halving, in no order that a program could favour, or singly where jumps are dense."""
        probe, found = self._probe, np.flatnonzero(suspects)
        pending = [found[np.argsort(probe.generic()[found])]] if len(found) else []
        jumps = settled = 0
        while pending:
            chosen = np.zeros(len(suspects), bool)
            chosen[indices := pending.pop()] = True
            if len(indices) > 1 and jumps > _FEW_JUMPS + settled / 4:
                pending += np.array_split(indices, 2)
                continue
            if len(indices) == 1 and self._clearly_jumps(indices[0]):
                jumps += 1
            elif (part := self._try(chosen)).may_hide_more and len(indices) > 1:
                pending += np.array_split(indices, 2)
                continue
            else:
                jumps += bool(part.is_broken.any())
            settled += len(indices)
            if (
                jumps == _SAMPLE
                and len(found) > _MOST_TRIED
                and is_near(self.slope, probe.path, probe.accuracy)[found].all()
            ):
                return
            if jumps > _SAMPLE and jumps / settled * len(found) * len(suspects) > _MOST_WORK:
                probe.refuse(_TOO_MANY, _HOLD)

    def _clearly_jumps(self, index: int) -> bool:
        """Whether a short step and a far shorter one change the value alike."""
        probe, changes = self._probe, []
        for step in (STEPS[1], first_step(probe.epsilon) * 0.1):
            point = probe.point.copy()
            point[index] += step * (abs(point[index]) or 1.0)
            if (run := probe.run_freely(point)) is None:
                return False
            changes.append(float(run.value[0] - probe.value[0]))
        far, near = changes
        is_felt = abs(near) > rounding_of(probe.epsilon) * abs(probe.value[0])
        return is_felt and abs(far - near) < 0.1 * abs(near)


def _halves(chosen: Mask) -> tuple[Mask, Mask]:
    is_early = np.cumsum(chosen) <= chosen.sum() // 2
    return chosen & is_early, chosen & ~is_early
