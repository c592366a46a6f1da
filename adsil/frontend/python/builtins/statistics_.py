"""The `statistics` module. Sums of floats are rounded, where Python's are exact."""

from __future__ import annotations

import math
import statistics
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces


def _at_least(count: int, data: Any) -> list[Any]:
    values = list(data)
    if len(values) < count:
        raise statistics.StatisticsError("there are too few data points")
    return values


def _quotient(total: Any, count: int, values: list[Any]) -> Any:
    """In the class of the values: for ints, an int if it is whole, and for NumPy's always."""
    like = sum(values, 0 * values[0])
    if isinstance(like, int) and total % count:
        return total / count
    return type(like)(total / count)


@replaces(statistics.fmean)
def _float_mean(data: Any) -> float:
    values = _at_least(1, data)
    return math.fsum(values) / len(values)


@replaces(statistics.mean)
def _mean(data: Any) -> Any:
    values = _at_least(1, data)
    return _quotient(math.fsum(values), len(values), values)


@replaces(statistics.median)
def _median(data: Any) -> Any:
    values = sorted(_at_least(1, data))
    middle = len(values) // 2
    return values[middle] if len(values) % 2 else (values[middle - 1] + values[middle]) / 2


def _spread(values: list[Any], lost: int) -> float:
    mean = _float_mean(values)
    return math.fsum([(float(value) - mean) ** 2 for value in values]) / (len(values) - lost)


def _variance(data: Any, lost: int) -> Any:
    values = _at_least(1 + lost, data)
    count, total = len(values), sum(values, 0 * values[0])
    if not isinstance(total, (int, np.integer)):
        return type(total)(_spread(values, lost))
    steps = [int(value) - int(values[0]) for value in values]
    squares = count * sum(step * step for step in steps) - sum(steps) ** 2
    return _quotient(squares, count * (count - lost), values)


replaces(statistics.variance)(lambda data: _variance(data, 1))
replaces(statistics.pvariance)(lambda data: _variance(data, 0))
replaces(statistics.stdev)(lambda data: math.sqrt(_spread(_at_least(2, data), 1)))
replaces(statistics.pstdev)(lambda data: math.sqrt(_spread(_at_least(1, data), 0)))
