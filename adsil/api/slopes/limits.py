"""The limit of exact derivatives from both sides of a point, by Richardson's extrapolation."""

from __future__ import annotations

from functools import cache, lru_cache
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

import numpy as np

from adsil.api.slopes.probe import Mask, Probe, Run, Vector, generic_direction
from adsil.passes.autodiff.slopes.sites import CUTOFFS, rounding_of

_FIRST_STEP = 0.125
_RATIO = 2.5
_LEVELS = 19  # down to about 1e-8
_SHORT_STEPS = (1e-4, 1e-6)
_FEW_STEPS = (8e-3, 3.2e-3, 1.28e-3)  # which with the first short one are enough for most limits
_CORNER_STEPS = (1e-6, 2e-7, 4e-8)
_LONGER = 1e4
_ORDERS = 6
_BITS = 40
_TURN = 1e-2  # of the largest slope: a change with the direction that may be more than curvature
_NOWHERE = np.zeros(1, bool)


class Finding(NamedTuple):
    slope: Vector
    is_broken: Mask  # for each value: it jumps here, or has no other side
    is_sure: bool = True
    gap: Vector | float = 0.0  # for each entry of the slope: by how much its two sides differ
    live: float = 0.0  # as in a run's log
    inside: float = 0.0
    is_iterated: bool = False  # it has a loop that ends at a tolerance
    unlike: Mask = _NOWHERE  # at a jump, the entries of the path's slope that neither side has

    @property
    def may_hide_more(self) -> bool:
        """Whether there is a jump, and some other close decision too."""
        return bool(self.is_broken.any()) and self.live != 1


class Ray(NamedTuple):
    """A line through a point, and the value and slope that the path gives there."""

    point: Vector
    value: Vector
    path: Vector
    direction: Vector
    reach: int = CUTOFFS
    slack: float = 0.0  # a change in the value is no jump if a step this long would make it
    is_iterated: bool = False  # its values have a loop's tolerance
    held: int = 0  # the bits of the sites that fall as they do at the point

    def at(self, step: float) -> Vector:
        point = step * self.direction
        point += self.point
        return point

    def run(
        self, probe: Probe, step: float, at_nudged: bool, tangent: Vector | None = None
    ) -> Run | None:
        how = {"reach": self.reach, "held": self.held}
        run = probe.run(
            self.point, self.at(step), step, at_nudged=at_nudged, tangent=tangent, **how
        )
        return None if run is None or run.is_lost else run

    def unchanged(self) -> Finding:
        return Finding(self.path, _NOWHERE)

    def broken(self) -> Finding:
        return Finding(self.path, ~_NOWHERE)

    def is_level(
        self, value: Vector, rate: Vector, epsilon: float, error: Vector | float = 0.0
    ) -> Mask:
        """Whether a value is the point's own, given how fast it changes along the line."""
        rounding = rounding_of(epsilon) * np.abs(self.value)
        allowed = self.slack * np.where(rate < np.inf, rate, 0.0) + rounding
        return np.abs(value - self.value) <= allowed + error


def is_near(a: Vector, b: Vector, tolerance: float) -> Mask:
    """Entry by entry, but for those that are as nothing beside the largest."""
    size = np.maximum(np.abs(a), np.abs(b))
    largest = np.max(size, where=np.isfinite(size), initial=0.0)
    return np.asarray(np.abs(a - b) <= tolerance * (size + 1e-6 * largest))


class Extrapolation:
    """Neville's tableau, for terms whose error is a power series that shrinks by `ratio`."""

    def __init__(self, ratio: float | Vector) -> None:
        self._weights = [1 / (power - 1) for power in accumulate([ratio] * _ORDERS, mul)]
        self._row: list[Vector] = []

    def add(self, term: Vector) -> tuple[Vector, Vector]:
        """The best estimate that the new term leads to, and its error, entry by entry."""
        row, best, least = [term], term, np.full(len(term), np.inf)
        for before, weight in zip(self._row, self._weights, strict=False):
            row.append(row[-1] + (row[-1] - before) * weight)
            error = np.abs(row[-1] - before)
            best, least = np.where(error < least, row[-1], best), np.fmin(error, least)
        self._row = row
        return best, least


class Confirmation:
    """Holds each estimate back until the next has come, since two terms may agree by chance."""

    def __init__(self, size: int) -> None:
        self._held = np.zeros(size), np.full(size, np.inf)

    def add(self, estimate: Vector, error: Vector) -> tuple[Vector, Vector]:
        """The estimate before, with an error that allows for this one."""
        (before, its_error), self._held = self._held, (estimate, error)
        return before, np.maximum(its_error, np.abs(estimate - before))


def _rounded(numbers: Vector) -> Vector:
    """Without the last digits, which no extrapolation can vouch for."""
    mantissas, exponents = np.frexp(numbers)
    return np.asarray(np.ldexp(np.rint(np.ldexp(mantissas, _BITS)), exponents - _BITS))


def limit(probe: Probe, ray: Ray, inside: float | None) -> Finding:
    """`inside` is how many decisions may stay in their bands; None, to run with no guide."""
    ray = ray._replace(slack=max(ray.slack, probe.accuracy * 0.1))
    # A second derivative also feels a product of two nudges, which short ones leave in its band.
    if (
        inside is not None
        and not probe.is_nested
        and (near := _pair(probe, ray, _SHORT_STEPS[0], inside))
    ):
        if _has_path_for_limit(probe, ray, inside, near):
            return ray.unchanged()
        if found := _in_few_steps(probe, ray, inside, near):
            return found
    found = _descend(probe, ray, inside)
    if found.is_sure or (np.count_nonzero(ray.direction) > 1 and _has_corner(probe, ray)):
        return found._replace(is_sure=True)
    if ray.point.all():
        return found
    # A 0 has no scale of its own, and steps that are too short drown in rounding errors.
    longer = np.where(ray.point == 0, _LONGER, 1.0) * ray.direction
    again = _descend(probe, ray._replace(direction=longer, slack=ray.slack / _LONGER), inside)
    return again if again.is_sure and not again.is_broken.any() else found


def _pair(probe: Probe, ray: Ray, step: float, inside: float) -> tuple[Run, Run] | None:
    ahead = _side(probe, ray, step, inside)
    behind = ahead and _side(probe, ray, -step, inside)
    if ahead and behind and max(ahead.inside, behind.inside) <= inside:
        return ahead, behind
    return None


def _has_path_for_limit(probe: Probe, ray: Ray, inside: float, near: tuple[Run, Run]) -> bool:
    """Whether one short step shows that, as it does if the shortcut is a Taylor series."""
    least = np.zeros(len(ray.path))
    for step in _SHORT_STEPS:
        if not (pair := near if step == _SHORT_STEPS[0] else _pair(probe, ray, step, inside)):
            return False
        ahead, behind = pair
        mean = 0.5 * (ahead.slope + behind.slope)
        miss = np.abs(mean - ray.path)
        if not miss.max() <= 0.1 * np.abs(mean).max() or (miss < least).any():
            return False
        is_met = is_near(mean, ray.path, probe.accuracy * 0.25)
        # What falls faster than curvature's share has only gone back into its band.
        least = np.where(is_met, 0.0, miss * 0.1 * (_SHORT_STEPS[1] / step) ** 2)
        if is_met.all() and np.isfinite(mean).all():
            middle, rate = 0.5 * (ahead.value + behind.value), np.abs(ahead.value - behind.value)
            return bool(ray.is_level(middle, rate / step, probe.epsilon).all())
    return False


@cache
def _weights() -> Vector:
    """Rows that take both sides of the few steps, and then of the short one, to a limit, its
    distances from two other estimates, and half of the gap between the sides.
    """
    steps = np.array([*_FEW_STEPS, _SHORT_STEPS[0]])

    def row(used: list[int], powers: list[int], sign: int) -> Vector:
        weights = np.zeros(len(steps))
        weights[used] = np.linalg.inv((steps[used, None] / steps[0]) ** powers)[0]
        return np.outer(weights, [0.5, 0.5 * sign]).ravel()

    best = row([0, 1, 2], [0, 2, 4], 1)
    others = row([1, 2], [0, 2], 1), row([2, 3], [0, 2], 1)
    return np.array([best, *(best - other for other in others), row([1, 2, 3], [0, 1, 3], -1)])


def _in_few_steps(probe: Probe, ray: Ray, inside: float, near: tuple[Run, Run]) -> Finding | None:
    """The limit, if the function is smooth and far from drowning in its rounding errors."""
    runs: list[Run] = []
    for step in _FEW_STEPS:
        if not (pair := _pair(probe, ray, step, inside)):
            return None
        runs += pair
    runs += near
    value, *errors = _weights() @ np.array([run.value for run in runs])
    rate = np.abs(near[0].value - near[1].value) / (2 * _SHORT_STEPS[0])
    error = np.abs(errors).max(axis=0)
    if not ray.is_level(value, rate, probe.epsilon, -error).all():
        return None
    rows = _weights() @ np.array([run.slope for run in runs])
    slope, (coarse, fine, gap) = rows[0], np.abs(rows[1:], out=rows[1:])
    error, size = np.maximum(coarse, fine, out=coarse), np.abs(near[0].slope)
    scale = size + 1e-4 * size.max()
    if not (np.maximum(error, 1e-2 * gap) < 0.1 * probe.accuracy * scale).all():
        return None
    error += 1e3 * probe.epsilon * size
    is_new = ~(np.abs(slope - ray.path) <= error)
    slope = np.where(is_new, _rounded(slope * (np.abs(slope) > error)) + 0.0, ray.path)
    found = Finding(slope, np.zeros(len(ray.value), bool))
    return _unless_turning(probe, ray, inside, found, _SHORT_STEPS[0], near[0])


def _descend(probe: Probe, ray: Ray, inside: float | None) -> Finding:
    ladder, last = _Ladder(probe, ray), None
    for level in range(_LEVELS):
        step = _FIRST_STEP / _RATIO**level
        ahead = _side(probe, ray, step, inside)
        behind = ahead and _side(probe, ray, -step, inside)
        if ahead is None or behind is None:
            ladder.restart()
            continue
        # Back in a band, its own arm may have taken over. A fair estimate would show that.
        if inside is not None and max(ahead.inside, behind.inside) > inside and not ladder.is_fair:
            break
        last = step, ahead
        if ladder.add(step, ahead, behind):
            break
    found = ladder.finding()
    return _unless_turning(probe, ray, inside, found, *last) if last else found


def _unless_turning(
    probe: Probe, ray: Ray, inside: float | None, found: Finding, step: float, ahead: Run
) -> Finding:
    is_new = (found.slope != ray.path) & (found.gap == 0)
    if np.count_nonzero(ray.direction) > 1 and is_new.any():
        is_new &= _turns(probe, ray, inside, step, ahead)
        return found._replace(slope=np.where(is_new, ray.path, found.slope))
    return found


def _has_corner(probe: Probe, ray: Ray) -> bool:
    """Whether the values show that there is no derivative, as for a flux limiter at a flat state.

    With one, or a plain kink, the mean slope along a sum of directions is the sum of theirs.
    """
    other, defects = np.roll(probe.generic(), 1) * np.abs(ray.direction), []
    for step in _CORNER_STEPS if probe.epsilon < 1e-10 else _FEW_STEPS:
        defects.append(np.zeros(len(ray.value)))
        for direction in (ray.direction, other, -ray.direction - other):
            ahead, behind = (probe.run_freely(ray.point + h * direction) for h in (step, -step))
            if not (ahead and behind):
                return False
            defects[-1] += (ahead.value - behind.value) / step
        if not (np.ptp(defects, axis=0) < 0.25 * np.abs(defects).min(axis=0)).any():
            return False
    return True


@lru_cache(2)
def turn_of(size: int) -> Vector:
    """Factors that make another generic direction of one."""
    return np.asarray(1.5 + np.cos(generic_direction(size) * 1e3) / 2)


def _turns(probe: Probe, ray: Ray, inside: float | None, step: float, ahead: Run) -> Mask:
    """Where the limit depends on the direction, as for `a * b / (a + b)`, and so is no slope."""
    turned = ray._replace(direction=ray.direction * turn_of(len(ray.point)))

    def change(step: float, straight: Run | None) -> Vector:
        run = straight and _side(probe, turned, step, inside)
        if not (straight and run) or max(run.inside, straight.inside) > ahead.inside:
            return np.zeros(len(ray.path))
        return run.slope - straight.slope

    far = change(step, ahead)
    is_large = np.abs(far) > _TURN * np.abs(ahead.slope).max()
    if not is_large.any():
        return _NOWHERE
    # Curvature's share falls with the step, and that of rounding errors grows.
    near = change(step / _RATIO, _side(probe, ray, step / _RATIO, inside))
    return np.asarray(is_large & (np.abs(near - far) < 0.1 * np.abs(far)))


def _side(probe: Probe, ray: Ray, step: float, inside: float | None) -> Run | None:
    run = probe.run_freely(ray.at(step)) if inside is None else ray.run(probe, step, True)
    if run and ray.is_iterated and inside is not None and not run.changes:
        return None  # the step is within a loop's tolerance
    return run if run and not run.is_lost and np.isfinite(run.value).any() else None


class _Ladder:
    """Keeps each entry's best estimate, among the steps at which the value tends to its own."""

    def __init__(self, probe: Probe, ray: Ray) -> None:
        self._probe, self._ray = probe, ray
        count = len(ray.path)
        self._slope, self._error = ray.path, np.full(count, np.inf)
        self._gap, self._size = np.zeros(count), np.zeros(count)
        self._scale, self._misses = np.zeros(count), np.zeros(count, int)
        self._is_level = np.zeros(len(ray.value), bool)
        self._has_settled = np.zeros(len(ray.value), bool)  # on the point's own value, for good
        self._clear_jumps = 0
        self.restart()

    def restart(self) -> None:
        # One tableau for the two values, the mean slope as an even series and as any, and the gap.
        sizes = [len(self._ray.value)] * 2 + [len(self._ray.path)] * 3
        self._parts = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self._tableau = Extrapolation(np.repeat(_RATIO ** np.array([1, 1, 2, 1, 1]), sizes))
        self._distances = [np.full(len(self._ray.value), np.inf)] * 2
        self._recent: list[tuple[Vector, Vector]] = []
        self._confirmation = Confirmation(len(self._ray.path))

    def add(self, step: float, ahead: Run, behind: Run) -> bool:
        """Takes the next step's two sides, and says whether that is enough."""
        probe, ray = self._probe, self._ray
        is_level, is_clear = ~np.isfinite(ray.value), np.ones(len(ray.value), bool)
        levels, is_tight = [], is_clear.copy()
        mean = 0.5 * ahead.slope + 0.5 * behind.slope
        terms = ahead.value, behind.value, mean, mean, ahead.slope - behind.slope
        estimates, errors = self._tableau.add(np.concatenate(terms))
        parts = [(estimates[part], errors[part]) for part in self._parts]
        for side, run in enumerate((ahead, behind)):
            value, error = parts[side]
            distance = np.abs(run.value - ray.value)
            is_closing = distance <= self._distances[side]  # near a pole, the rate excuses anything
            self._distances[side] = distance
            rate = np.abs(run.value - value) / step
            levels.append(
                ray.is_level(value, rate * is_closing, probe.epsilon, 4 * error * is_closing)
            )
            is_clear &= error <= probe.accuracy * np.abs(value - ray.value)
            is_clear |= levels[-1]
            is_tight &= error <= 1e-3 * rate * step
        is_level |= levels[0] & levels[1]
        (even, even_error), (odd, odd_error), (gap, gap_error) = parts[2:]
        slope, error = np.where(even_error < odd_error, even, odd), np.fmin(even_error, odd_error)
        slope, error = self._confirmation.add(slope, error)
        self._recent = [*self._recent[-4:], (ahead.slope, behind.slope)]
        if len(self._recent) < 3:
            return False
        size = np.maximum(np.abs(ahead.slope), np.abs(behind.slope))
        is_open = ~self._within(probe.accuracy * 1e-3)
        is_better = is_level & is_open & (error < self._error)
        # Past a fair estimate, one that is far from it is only rounding errors that agree.
        is_fair = self._within(1e-3)
        is_better &= ~is_fair | (np.abs(slope - self._slope) <= 10 * self._error)
        self._misses = np.where(is_better, 0, self._misses + is_fair)
        has_worsened = self._misses >= np.where(self._within(probe.accuracy * 0.1), 1, 3)
        self._slope = np.where(is_better, slope, self._slope)
        self._error = np.where(is_better, error, self._error)
        self._size = np.where(is_better, size, self._size)
        size = np.maximum(np.abs(self._slope), self._size * 0.1)  # a 0 is judged by those beside it
        self._scale = size + 1e-4 * size.max(where=np.isfinite(size), initial=0.0)
        self._gap = np.where(is_better, np.abs(gap) - 10 * gap_error, self._gap)
        # A jump shows only once the values have settled, so the latest sound verdict stands.
        was_exact = self._is_level & self._has_settled
        self._is_level = np.where(is_clear, is_level, self._is_level) | was_exact
        self._has_settled = was_exact | (is_level & is_tight)
        self._clear_jumps += bool((is_clear & ~is_level).any())
        is_done = self._within(probe.accuracy * 1e-3) | has_worsened | ~np.isfinite(ray.path)
        is_done = np.where(is_level | was_exact, is_done, self._clear_jumps >= 4)
        return bool(is_done.all())

    @property
    def is_fair(self) -> bool:
        return bool(self._within(1e-3).all())

    def _within(self, tolerance: float) -> Mask:
        return self._error <= tolerance * self._scale

    def finding(self) -> Finding:
        probe, ray = self._probe, self._ray
        tolerance = max(probe.accuracy, 1e-4) if ray.is_iterated else probe.accuracy
        is_found = self._within(tolerance) & self._is_level
        margin = 4 * self._error + 1e3 * probe.epsilon * self._size
        slope = np.where(np.abs(self._slope) <= margin, 0.0, _rounded(self._slope))
        # A 0 with no other entry beside it can only be judged by the path's slope.
        is_nil = (slope == 0) & (margin + self._size < probe.accuracy * np.abs(ray.path))
        is_nil &= ~is_found & self._is_level & np.isfinite(ray.path)
        is_found |= is_nil
        slope = np.where(is_found & ~(np.abs(self._slope - ray.path) <= margin), slope, ray.path)
        # What only a loop's tolerance would excuse is left for differences to check.
        is_settled = self._within(probe.accuracy) | ~self._is_level | ~np.isfinite(ray.path)
        is_settled |= (slope == 0) & (self._error <= 1e-2 * probe.accuracy * np.abs(slope).max())
        is_settled |= self._diverges() & ~self._within(1e-3) & ~is_nil
        gap = np.where(is_found & (self._gap > 1e-3 * self._size), self._gap, 0.0)
        return Finding(slope, ~self._is_level, bool(is_settled.all()), gap)

    def _diverges(self) -> Mask:
        """Whether a side's slope grows steadily and without bound, as rounding errors do not."""
        if len(self._recent) < 5:
            return _NOWHERE
        changes = np.diff(np.array(self._recent), axis=0)
        return np.asarray((changes[1:] / changes[:-1] > 0.9).all(axis=0).any(axis=0))
