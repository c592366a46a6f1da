"""The `statistics` module, in floating point."""

from __future__ import annotations

import math
import statistics
from typing import Any

from adsil.frontend.core.registry import replaces


def _at_least(count: int, data: Any) -> list[Any]:
    values = list(data)
    if len(values) < count:
        raise statistics.StatisticsError("there are too few data points")
    return values


@replaces(statistics.mean, statistics.fmean)
def _mean(data: Any) -> float:
    values = _at_least(1, data)
    return math.fsum(values) / len(values)


@replaces(statistics.median)
def _median(data: Any) -> Any:
    values = sorted(_at_least(1, data))
    middle = len(values) // 2
    return values[middle] if len(values) % 2 else (values[middle - 1] + values[middle]) / 2


def _spread(data: Any, lost: int) -> float:
    values = _at_least(1 + lost, data)
    mean = _mean(values)
    return math.fsum([(value - mean) ** 2 for value in values]) / (len(values) - lost)


replaces(statistics.variance)(lambda data: _spread(data, 1))
replaces(statistics.pvariance)(lambda data: _spread(data, 0))
replaces(statistics.stdev)(lambda data: math.sqrt(_spread(data, 1)))
replaces(statistics.pstdev)(lambda data: math.sqrt(_spread(data, 0)))
