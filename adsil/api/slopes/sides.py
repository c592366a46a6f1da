"""The mean of the slopes on the two sides of a point, along one generic direction.

On each side the guide takes the close decisions as they fall just beside the point, and that path
is differentiated at the point itself. If only ties were broken, and the value is still the same,
this is exact. Otherwise it has to agree with the values beside the point, or give way to a limit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adsil.api.slopes.limits import Finding, Ray, is_near, limit
from adsil.api.slopes.probe import Mask, Probe, Run, Unanswered, Vector
from adsil.api.slopes.starts import past_steep_start
from adsil.passes.autodiff.slopes.sites import BANDS, TIES, WHOLE_CUTOFFS, rounding_of

STEPS = (1e-6, 1e-3, 3e-2)  # a tie is best broken by a small one, and a band needs a large one
_SHORTER_STEPS = (1e-9, 1e-12)  # for a point that is very near the edge of a domain
TINY = 1e-2  # an input that may lie in a band round 0, which a relative nudge would not leave
ABSORBED = 1e-9  # one whose relative nudge is lost as soon as 1 is added to it
_ROUGHLY = 1e-2
_MOST_TOLERANCES = 2  # of unlike sizes, among the inputs
_LONGER = 30.0  # a step that shows whether more iterations would still change a slope


def on_one_side(probe: Probe) -> Vector | None:
    """The slope on a side that needs no new answer from Python, if only ties lie in the way.

    Wherever there is a derivative, any side has it. Where there is none, this is as good as any.
    """
    generic, step = probe.generic() * probe.scale(probe.point), first_step(probe.epsilon)
    for direction in (-np.abs(generic), np.abs(generic), generic, -generic):
        ray = Ray(probe.point, probe.value, probe.path, direction, slack=_tie_slack(probe))
        try:
            run = probe.run(ray.point, ray.at(step), step)
        except Unanswered:
            continue
        if run is None or run.is_lost or run.inside or not np.isfinite(run.slope).all():
            continue
        if not (_is_banded(run) or run.changed("convergence") or run.changed("cone")):
            is_level = ray.is_level(run.value, np.abs(run.twin - run.value) / step, probe.epsilon)
            return np.where(is_level, run.slope, probe.path)
    return None


def _is_banded(run: Run) -> bool:
    return run.changed("decision", 1.0) or run.changed("cutoff", 1.0)


def first_step(epsilon: float) -> float:
    return max(STEPS[0], epsilon * 1e3)


def _tie_slack(probe: Probe) -> float:
    return min(probe.epsilon * 1e7, 1e-5)


def nudging(probe: Probe, chosen: Mask, held: int = 0) -> Finding:
    """What a nudge of the chosen inputs finds, with the sites of the `held` bits left alone."""
    if chosen.all() and probe.is_iterated:
        past_steep_start(probe)
    point, generic = probe.point, probe.generic() if chosen.all() else probe.generic() * chosen
    ray = Ray(point, probe.value, probe.path, probe.scale(point), held=held)
    np.multiply(ray.direction, generic, out=ray.direction)
    found = _Sides(probe, ray).find()
    # A nudge may be too short to leave a band, to move any tie, or to outlast a loop's tolerance.
    bound = TINY if found.inside or found.is_iterated or not found.live else ABSORBED
    is_tiny = chosen & (-bound < point) & (point < bound)
    if not (is_tiny & (point != 0)).any():
        return found
    for _ in range(_MOST_TOLERANCES + 1):
        direction = np.where(is_tiny, generic, ray.direction)
        wider = _from_zero(probe, ray._replace(direction=direction), is_tiny)
        # The largest may be a tolerance, which the others have to outgrow.
        is_tiny = is_tiny & (np.abs(point) < np.abs(point[is_tiny]).max())
        if wider or not (is_tiny.any() and (found.inside or found.is_iterated)):
            break
    if wider is None:
        return found
    is_worse = found.is_sure and found.is_iterated and not (wider.is_sure or found.inside)
    if not (found.inside or found.is_iterated):  # past mere ties, it was exact
        is_kept = (wider.slope == probe.path) & (found.gap <= wider.gap)  # but for a false kink
        wider = wider._replace(slope=np.where(is_kept, found.slope, wider.slope))
    return found if is_worse else wider


def _from_zero(probe: Probe, ray: Ray, is_tiny: Mask) -> Finding | None:
    """Tiny numbers may be a model's own, in metres. They are in a band if its arms meet at 0."""
    centre = np.where(is_tiny, 0.0, ray.point)
    if (at_centre := probe.run_freely(centre)) is None:
        return None
    if not at_centre.is_nested:  # whose own remedy has seen to that, and given the value
        trial = ray._replace(point=centre, value=at_centre.value, path=at_centre.slope)
        if not np.isfinite(at_centre.value).all() or _Sides(probe, trial).find().is_broken.any():
            return None
    ray = ray._replace(slack=4 * np.abs(ray.point[is_tiny]).max(), reach=WHOLE_CUTOFFS)
    found = _Sides(probe, ray).find()
    return None if found.is_broken.any() else found


class _Scouted(NamedTuple):
    step: float
    run: Run


class _Sides:
    def __init__(self, probe: Probe, ray: Ray) -> None:
        self._probe, self._ray = probe, ray

    def find(self) -> Finding:
        probe, ray = self._probe, self._ray
        scouted, failed = self._scout()
        if failed and self._has_sides(failed):
            return limit(probe, ray, None)  # it was only the base that could not go that way
        if scouted and not scouted.run.live:
            return ray.unchanged()._replace(inside=scouted.run.inside)
        other = self._run(-scouted.step) if scouted else None
        if scouted is None or other is None:
            if self._has_sides(scouted.step if scouted else _SHORTER_STEPS[0]):
                return limit(probe, ray, None)
            return ray.broken()._replace(live=scouted.run.live if scouted else 0.0)
        found = self._between(scouted.step, scouted.run, other)
        if found.is_broken.any():
            found = self._at_jump(found, scouted.run, other)
        run = scouted.run
        return found._replace(
            live=run.live, inside=run.inside, is_iterated=run.can_change("convergence")
        )

    def _at_jump(self, found: Finding, ahead: Run, behind: Run) -> Finding:
        probe, ray, is_broken = self._probe, self._ray, found.is_broken
        if ahead.changed("cutoff", 1.0) or behind.changed("cutoff", 1.0):
            rest = _Sides(probe, ray._replace(reach=BANDS)).find()  # it may be a dead zone
            found = found._replace(
                slope=np.where(is_broken, rest.slope, found.slope), is_sure=rest.is_sure
            )
        elif (is_broken & self._is_continuous()).any():
            free = limit(probe, ray, None)  # the jump was the guide's own
            is_taken = is_broken | (free.is_sure & ~free.is_broken)
            found = free._replace(slope=np.where(is_taken, free.slope, found.slope))
        sides = (is_near(run.slope, ray.path, probe.accuracy) for run in (ahead, behind))
        return found._replace(unlike=~np.logical_or(*sides))

    def _has_sides(self, step: float) -> bool:
        """Whether the function as written has a value on both."""
        runs = (self._probe.run_freely(self._ray.at(sign * step), True) for sign in (-1, 1))
        return all(run and np.isfinite(run.value).any() for run in runs)

    def _is_continuous(self) -> Mask:
        """Whether the function as written comes back to its value from both sides."""
        ray, is_closing = self._ray, np.ones(len(self._ray.value), bool)
        rounding = rounding_of(self._probe.epsilon)
        for sign in (-1, 1):
            far, near = (self._probe.run_freely(ray.at(sign * step)) for step in STEPS[1::-1])
            if far is None or near is None:
                return ~np.ones(len(ray.value), bool)
            allowed = 2e-3 * np.abs(far.value - ray.value) + rounding * np.abs(ray.value)
            is_closing &= np.abs(near.value - ray.value) <= allowed
        return is_closing

    def _run(self, step: float, tangent: Vector | None = None) -> Run | None:
        return self._ray.run(self._probe, step, False, tangent)

    def _scout(self) -> tuple[_Scouted | None, float]:
        """The shortest step that leaves as many bands as any does, and moves as many ties.

        Then a longer one that failed, if it might have left more, or else 0.
        """
        best, failed = None, 0.0
        # A loop's extra iterations shrink the error in its derivative from the step's size.
        # Single precision has no room to sharpen its tolerance, and needs a longer step.
        ample = STEPS[2] if self._probe.epsilon > 1e-10 else STEPS[1]
        for step in (first_step(self._probe.epsilon), *STEPS[1:]):
            if (run := self._run(step)) is None:
                failed = step
                break
            is_hasty = run.changed("convergence") or (best and best.run.changed("convergence"))
            if (
                not best
                or (is_hasty and best.step < ample)
                or run.inside < best.run.inside
                or run.live > best.run.live
            ):
                best = _Scouted(step, run)
            is_clear = run.live and not run.can_change("convergence")
            if not run.inside and (is_clear or step >= (ample if run.live else STEPS[1])):
                break
        for step in () if best else _SHORTER_STEPS:
            if run := self._run(step):
                best = _Scouted(step, run)
                break
        return best, failed if not best or best.run.inside or not best.run.changes else 0.0

    def _between(self, step: float, ahead: Run, behind: Run) -> Finding:
        probe, ray, runs = self._probe, self._ray, (ahead, behind)
        is_banded = any(map(_is_banded, runs))
        is_iterated = any(run.changed("convergence") for run in runs)
        is_cone = any(run.changed("cone") for run in runs)
        is_tied = any(run.changed("decision") or run.changed("cutoff") for run in runs)
        if not (is_tied or is_iterated or is_cone):
            return ray.unchanged()
        if ray.slack and ray.reach > TIES and not (is_banded or is_iterated):
            # A tie that rounding has made, as in `1 + x == 1`, may guard an arm that has cancelled.
            moves = (
                np.abs(run.value - ray.value) > _ROUGHLY * np.abs(run.twin - ray.value)
                for run in runs
            )
            is_banded = any(map(np.any, moves)) or not self._is_borne_out(step, *runs, _ROUGHLY)
        slack = 1e-2 if is_iterated else 1e-3 if is_banded else _tie_slack(probe)
        is_cut = any(run.changed("cutoff", 1.0) for run in runs)
        slack = max(ray.slack, probe.accuracy if is_cut else slack)
        ray = ray._replace(slack=slack, is_iterated=is_iterated)
        rates = [np.abs(run.twin - run.value) / step for run in runs]
        jumps = ~ray.is_level(ahead.value, rates[0], probe.epsilon)
        jumps |= ~ray.is_level(behind.value, rates[1], probe.epsilon)
        if ahead.is_nested and not is_cut:  # at a kink, an inner derivative is its sides' mean
            middle = 0.5 * (ahead.value + behind.value)
            jumps &= ~ray.is_level(middle, np.minimum(*rates), probe.epsilon)
        is_defined = np.isfinite(ahead.value + behind.value) | ~np.isfinite(ray.value)
        if (is_cut or not (is_banded or is_iterated)) and is_defined.all() and jumps.all():
            return ray.broken()
        mean = ahead.slope + behind.slope
        mean *= 0.5
        is_plain = ray.reach > TIES and not (is_banded or is_iterated or is_cone or jumps.any())
        if is_plain and is_defined.all() and np.isfinite(mean).all():  # the commonest case
            return Finding(mean, jumps)
        is_steep = np.isinf(ahead.slope) | np.isinf(behind.slope)
        is_kept = ~np.isfinite(ray.path) | (is_steep & is_defined)
        if is_defined.all() and not is_cone and (np.isfinite(mean) | is_kept).all():
            if not (is_banded or is_iterated):
                gap = np.abs(ahead.slope - behind.slope)
                return Finding(np.where(jumps | is_kept, ray.path, mean), jumps, gap=gap)
            mean = np.where(is_kept, ray.path, mean)
            is_coarse = is_iterated and probe.epsilon > 1e-10
            is_alike = is_near(
                ahead.slope, behind.slope, 0.1 if is_coarse else probe.accuracy * 0.1
            ).all()
            is_alike &= not jumps.any()
            if (is_near(mean, ray.path, probe.accuracy * 1e-2) | is_kept).all():
                # Just beside a 0/0, both may have the same rounding errors.
                within = _ROUGHLY if is_iterated or step >= STEPS[1] else probe.accuracy
                if not jumps.any() and self._is_borne_out(step, ahead, behind, within):
                    return ray.unchanged()
            elif is_alike and self._is_borne_out(step, *runs, _ROUGHLY if is_coarse else None):
                inside = max(ahead.inside, behind.inside)
                found = self._prolonged(ray, step, mean, inside) if is_iterated else None
                return found or Finding(mean, jumps)
            elif is_banded and not jumps.any() and self._is_astray(step, ahead, behind):
                is_shared = is_near(ahead.slope, behind.slope, probe.accuracy * 0.1) | is_kept
                if is_shared.all():
                    return Finding(mean, jumps)
                free = limit(probe, ray, None)
                is_sure = free.is_sure and not free.is_broken.any()
                return Finding(np.where(is_shared, mean, free.slope), jumps, is_sure)
        found = limit(probe, ray, max(ahead.inside, behind.inside))
        if is_banded and np.any(found.gap) and self._is_astray(step, ahead, behind):
            free_limit = limit(probe, ray, None)
            slope = np.where((found.gap > 0) | found.is_broken, free_limit.slope, found.slope)
            return free_limit._replace(slope=slope)
        if is_banded and np.any(found.gap):  # a band that makes the sides unlike is no shortcut
            ties = _Sides(probe, self._ray._replace(reach=TIES)).find()
            is_model = (found.gap > 0) & (np.abs(found.gap - ties.gap) > _ROUGHLY * found.gap)
            return found._replace(slope=np.where(is_model, ties.slope, found.slope))
        return found

    def _prolonged(self, ray: Ray, step: float, slope: Vector, inside: float) -> Finding:
        """A test of a loss sees only the square of a nudge, and so ends its loop too soon."""
        probe, run = self._probe, self._run(step * _LONGER)
        is_broken = np.zeros(len(ray.value), bool)
        if run is None or is_near(run.slope, slope, probe.accuracy * 0.5).all():
            return Finding(run.slope if run and probe.epsilon > 1e-10 else slope, is_broken)
        found, lag = limit(probe, ray, inside), np.abs(run.slope - slope).max()
        # A limit's steps may be too short for a coarse tolerance.
        is_converging = lag < 0.1 * np.abs(slope - ray.path).max()
        if is_converging and (not found.is_sure or np.abs(found.slope - run.slope).max() > 2 * lag):
            return Finding(run.slope, is_broken)
        return found

    def _is_astray(self, step: float, ahead: Run, behind: Run) -> bool:
        """Whether a path has left the function as written, beside the point.

        A tolerance allows for rounding errors, which also break the ties that go with it.
        """
        probe, ray, slopes, has_left = self._probe, self._ray, [], False
        rounding = probe.epsilon * 1e3 * np.abs(ray.value)
        for sign, run in ((1, ahead), (-1, behind)):
            free = probe.run_freely(ray.at(sign * step))
            if free is None or not np.isfinite(free.slope).all():
                return False
            allowed = _ROUGHLY * np.abs(free.value - ray.value) + rounding
            has_left |= bool((np.abs(free.value - run.twin) > allowed).any())
            slopes.append(free.slope)
        # Other inputs may drown that in the values, but the function lacks the paths' kink.
        is_kinked = ~is_near(ahead.slope, behind.slope, _ROUGHLY)
        is_smooth = np.abs(slopes[0] - slopes[1]) < 0.1 * np.abs(ahead.slope - behind.slope)
        return has_left or bool((is_kinked & is_smooth).any())

    def _is_borne_out(self, step: float, ahead: Run, behind: Run, tolerance: float | None) -> bool:
        """Whether the mean slope is that of the values at the nudged points.

        The other arm may well have cancelled to nothing at the point itself. With no `tolerance`,
        what it changes has to be accurate.
        """
        probe, ray = self._probe, self._ray
        if probe.is_reverse:
            mean = 0.5 * (ahead.slope + behind.slope)
            along, change = np.array([mean @ ray.direction]), (mean - ray.path) * ray.direction
            scale = np.linalg.norm(mean * ray.direction if tolerance else change)
        else:
            first, second = (self._run(sign * step, ray.direction) for sign in (1, -1))
            if first is None or second is None:
                return False
            along = 0.5 * (first.slope + second.slope)
            scale = np.abs(along).max(initial=0.0)
        error = np.abs((ahead.twin - behind.twin) / (2 * step) - along)
        return bool((error <= (tolerance or probe.accuracy * 0.5) * scale).all())
