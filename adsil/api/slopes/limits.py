"""The limit of exact derivatives from both sides of a point, by Richardson's extrapolation."""

from __future__ import annotations

from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

import numpy as np

from adsil.api.slopes.probe import Mask, Probe, Run, Vector
from adsil.passes.autodiff.slopes.sites import CUTOFFS

_FIRST_STEP = 0.125
_RATIO = 2.5
_LEVELS = 19  # down to about 1e-8
_SHORT_STEPS = (1e-4, 1e-6)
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

    def at(self, step: float) -> Vector:
        point = step * self.direction
        point += self.point
        return point

    def unchanged(self) -> Finding:
        return Finding(self.path, _NOWHERE)

    def broken(self) -> Finding:
        return Finding(self.path, ~_NOWHERE)

    def is_level(
        self, value: Vector, rate: Vector, epsilon: float, error: Vector | float = 0.0
    ) -> Mask:
        """Whether a value is the point's own, given how fast it changes along the line."""
        rounding = min(1e4 * epsilon, 1e-5) * np.abs(self.value)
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


def _rounded(numbers: Vector) -> Vector:
    """Without the last digits, which no extrapolation can vouch for."""
    mantissas, exponents = np.frexp(numbers)
    return np.asarray(np.ldexp(np.rint(np.ldexp(mantissas, _BITS)), exponents - _BITS))


def limit(probe: Probe, ray: Ray, inside: float | None) -> Finding:
    """`inside` is how many decisions may stay in their bands; None, to run with no guide."""
    ray = ray._replace(slack=max(ray.slack, probe.accuracy * 0.1))
    if inside is not None and _has_path_for_limit(probe, ray, inside):
        return ray.unchanged()
    found = _descend(probe, ray, inside)
    if found.is_sure or ray.point.all():
        return found
    # A 0 has no scale of its own, and steps that are too short drown in rounding errors.
    longer = np.where(ray.point == 0, _LONGER, 1.0) * ray.direction
    again = _descend(probe, ray._replace(direction=longer), inside)
    return again if again.is_sure and not again.is_broken.any() else found


def _has_path_for_limit(probe: Probe, ray: Ray, inside: float) -> bool:
    """Whether one short step shows that, as it does if the shortcut is a Taylor series."""
    for step in _SHORT_STEPS:
        ahead = _side(probe, ray, step, inside)
        behind = ahead and _side(probe, ray, -step, inside)
        if not (ahead and behind) or max(ahead.inside, behind.inside) > inside:
            return False
        mean = 0.5 * (ahead.slope + behind.slope)
        if is_near(mean, ray.path, probe.accuracy * 0.25).all() and np.isfinite(mean).all():
            middle, rate = 0.5 * (ahead.value + behind.value), np.abs(ahead.value - behind.value)
            return bool(ray.is_level(middle, rate / step, probe.epsilon).all())
        if not np.abs(mean - ray.path).max() < 0.1 * np.abs(mean).max():
            return False
    return False


def _descend(probe: Probe, ray: Ray, inside: float | None) -> Finding:
    ladder, last = _Ladder(probe, ray), None
    for level in range(_LEVELS):
        step = _FIRST_STEP / _RATIO**level
        ahead = _side(probe, ray, step, inside)
        behind = ahead and _side(probe, ray, -step, inside)
        if ahead is None or behind is None:
            ladder.restart()
            continue
        if inside is not None and max(ahead.inside, behind.inside) > inside:
            break
        last = step, ahead
        if ladder.add(step, ahead, behind):
            break
    found = ladder.finding()
    is_new = (found.slope != ray.path) & (found.gap == 0)
    if last and np.count_nonzero(ray.direction) > 1 and is_new.any():
        is_new &= _turns(probe, ray, inside, *last)
        return found._replace(slope=np.where(is_new, ray.path, found.slope))
    return found


def _turns(probe: Probe, ray: Ray, inside: float | None, step: float, ahead: Run) -> Mask:
    """Where the limit depends on the direction, as for `a * b / (a + b)`, and so is no slope."""
    turned = ray._replace(direction=ray.direction * (1.5 + np.cos(probe.generic() * 1e3) / 2))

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
    if inside is None:
        run = probe.run_freely(ray.at(step))
    else:
        run = probe.run(ray.point, ray.at(step), step, at_nudged=True, reach=ray.reach)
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

    def _within(self, tolerance: float) -> Mask:
        return self._error <= tolerance * self._scale

    def finding(self) -> Finding:
        probe, ray = self._probe, self._ray
        tolerance = max(probe.accuracy, 1e-4) if ray.is_iterated else probe.accuracy
        is_found = self._within(tolerance) & self._is_level
        margin = 4 * self._error + 1e3 * probe.epsilon * self._size
        slope = np.where(np.abs(self._slope) <= margin, 0.0, _rounded(self._slope))
        slope = np.where(is_found & ~(np.abs(self._slope - ray.path) <= margin), slope, ray.path)
        is_settled = is_found | ~self._is_level | ~np.isfinite(ray.path)
        is_settled |= self._diverges() & ~self._within(1e-3)
        gap = np.where(is_found & (self._gap > 1e-3 * self._size), self._gap, 0.0)
        return Finding(slope, ~self._is_level, bool(is_settled.all()), gap)

    def _diverges(self) -> Mask:
        """Whether a side's slope grows steadily and without bound, as rounding errors do not."""
        if len(self._recent) < 5:
            return _NOWHERE
        changes = np.diff(np.array(self._recent), axis=0)
        return np.asarray((changes[1:] / changes[:-1] > 0.9).all(axis=0).any(axis=0))
