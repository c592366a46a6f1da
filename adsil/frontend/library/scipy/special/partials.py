"""What runs in Python: a special function's value, or a partial derivative with no closed form.

That is found from SciPy's values by Richardson extrapolation, over a ladder of steps. The function
is analytic in such an argument, so about twelve digits of a first derivative are right.
"""

from __future__ import annotations

import itertools
import math
import sys
from dataclasses import dataclass

import numpy as np

from adsil.frontend.library.primitives import Array
from adsil.frontend.library.scipy.special.slopes import TABLE, Formula

_RUNGS = 14  # each step is half of the one before
_UNEVEN = 46341 / 2**16  # short, so that a step adds exactly; yet no step is a function's period
_COLUMNS = 6
_ROUNDING = 4 * sys.float_info.epsilon
_GOOD, _USABLE = 1e-10, 1e-5  # errors, relative to the derivative's scale


@dataclass(frozen=True)
class Partial:
    """A host. `orders` says how often the function is differentiated by each argument."""

    name: str
    orders: tuple[int, ...]

    def __call__(self, *args: Array) -> tuple[Array]:
        if any(self.orders):
            with np.errstate(all="ignore"):
                result = self._derivative(args)
        else:
            result = TABLE[self.name].value(*args)
        return (float(result) if isinstance(args[0], float) else np.asarray(result, float),)

    def _derivative(self, args: tuple[Array, ...]) -> Array:
        value, slopes, complement = TABLE[self.name]
        points, orders = np.reshape(args, (len(args), -1)), list(self.orders)
        for k, slope in enumerate(slopes):
            if slope is not None and orders[k]:
                orders[k] -= 1
                found = differences(lambda *at: slope(value(*at), *at), points, orders)  # noqa: B023
                return found.reshape(np.shape(args[0]))
        is_high = value(*points) > (0.5 if complement else math.inf)
        found = np.empty(points.shape[1])
        found[~is_high] = differences(value, points[:, ~is_high], orders)
        if complement:
            found[is_high] = -differences(complement, points[:, is_high], orders)
        return found.reshape(np.shape(args[0]))


def _wide(points: Array) -> Array:
    return 0.5 * np.maximum(np.abs(points), 1.0)


def _over(values: Array, steps: Array, orders: list[int]) -> Array:
    """By one step at a time, since their product may be out of range."""
    for step in np.repeat(steps, orders, axis=0):
        values = values / step
    return values


def differences(function: Formula, points: Array, orders: list[int]) -> Array:
    """A partial derivative at each column of `points`. It is NaN where no steps agree.

    Where wide steps fail, as they do near a singularity or the edge of the domain, it tries steps
    that are narrower, then steps in proportion to the arguments, then steps to one side.
    """
    wide = _wide(points)
    in_proportion = np.where(points == 0.0, 0.5, 0.5 * np.abs(points))
    ladders = [(wide, 0), (in_proportion, 0), (wide * 2.0**-11, 0), (wide * 2.0**-22, 0)]
    ladders += [(wide * 2.0**-33, 0), (wide / 4, 1), (wide / 4, -1)]
    best, least = np.full(points.shape[1], math.nan), np.full(points.shape[1], math.inf)
    for steps, side in ladders:
        (left,) = np.nonzero(least > _GOOD)
        if not len(left):
            break
        found, error = _extrapolated(function, points[:, left], orders, steps[:, left], side)
        is_better = error < least[left]
        best[left[is_better]], least[left[is_better]] = found[is_better], error[is_better]
    return np.where(least < _USABLE, best, math.nan)


def _extrapolated(
    function: Formula, points: Array, orders: list[int], widest: Array, side: int
) -> tuple[Array, Array]:
    """The best entry of Richardson's table, and its relative error."""
    widest = _UNEVEN * 2.0 ** np.ceil(np.log2(widest) - 0.5)
    steps = widest[:, None] * 0.5 ** np.arange(_RUNGS)[:, None]
    column = size = np.zeros(steps.shape[1:])
    for counts in itertools.product(*(range(order + 1) for order in orders)):
        offsets = np.subtract(np.multiply(orders, (1 + side) / 2), counts)
        weight = math.prod(map(math.comb, orders, counts)) * (-1) ** sum(counts)
        values = function(*(points[:, None] + offsets[:, None, None] * steps))
        term = weight * _over(values, steps, orders)
        column, size = column + term, size + np.abs(term)
    entries, errors = [], []
    for level in range(1, _COLUMNS + 1):
        gap = np.diff(column, axis=0)
        column = column[1:] + gap / (2.0 ** (level if side else 2 * level) - 1.0)
        drift = np.abs(np.diff(column, axis=0))  # against the next finer estimate
        entries.append(column[:-1])
        errors.append(np.maximum(drift, np.abs(gap[:-1]) / 4.0**level) + _ROUNDING * size[level:-1])
    table, error = np.concatenate(entries), np.nan_to_num(np.concatenate(errors), nan=math.inf)
    chosen = np.argmin(error, axis=0), np.arange(points.shape[1])
    scale = np.abs(table[chosen]) + 1e-2 * _over(np.abs(function(*points)), _wide(points), orders)
    relative = np.where(error[chosen] == 0.0, 0.0, error[chosen] / scale)
    return table[chosen], np.nan_to_num(relative, nan=math.inf)
