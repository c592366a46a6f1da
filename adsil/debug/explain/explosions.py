"""Why a derivative is huge: the loops and calls through which it grows by a factor each time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from adsil.debug.explain.causes import UNSTABLE
from adsil.debug.explain.findings import Finding
from adsil.passes.instrument.collect import profile
from adsil.passes.instrument.collect.profile import Card, Series

MOST_CURVES = 6
EXPLOSIVE = 4  # powers of ten
_LEAST_TRIPS = {"iteration": 1, "call": 8}  # fewer calls are no repetition

Line = tuple[str, int]


class Curve(NamedTuple):
    """`sizes[k]` is the largest derivative in the `span` iterations from `k * span` on."""

    name: str
    span: int
    trips: int
    sizes: Any
    step: str  # "iteration" or "call"

    @property
    def known(self) -> Any:
        """The bins that have a size on a logarithmic scale."""
        return np.flatnonzero(np.isfinite(self.sizes) & (self.sizes > 0))

    @property
    def decades(self) -> float:
        """By how many powers of ten the derivative grows on its way back through the loop."""
        if (count := min(len(self.known), 8)) < 2:
            return 0.0
        early, late = np.array_split(np.log10(self.sizes[self.known]), count)[:: count - 1]
        return float(early.max() - late.max())

    @property
    def growth(self) -> float:
        """The factor for each iteration going back, fitted by least squares."""
        slope = np.polyfit(self.known * self.span, np.log(self.sizes[self.known]), 1)[0]
        return math.exp(min(-slope, 700))


def curves_of(table: Any, starts: Mapping[Card | Series, int]) -> dict[Line, list[Curve]]:
    """For each loop, the variables nearest to it whose derivatives change the most."""
    found: dict[Line, list[tuple[tuple[float, ...], Curve]]] = defaultdict(list)
    for series, start in starts.items():
        if not isinstance(series, Series):
            continue
        if (trips := int(table[start + profile.TRIPS])) >= _LEAST_TRIPS[series.step]:
            span, first = int(table[start + profile.SPAN]), start + profile.FIRST_BIN
            sizes = table[first : first + math.ceil(trips / span)]
            curve = Curve(series.name, span, trips, sizes, series.step)
            rank = not curve.sizes.any(), series.depth, -abs(curve.decades)
            found[series.file, series.line].append((rank, curve))
    return {
        line: _chosen([curve for _, curve in sorted(ranked, key=lambda pair: pair[0])])
        for line, ranked in sorted(found.items())
    }


def _chosen(curves: list[Curve]) -> list[Curve]:
    """What a loop carries without a name is shown only if no variable tells the same."""
    named = [curve for curve in curves if curve.name != profile.STATE][:MOST_CURVES]
    if any(curve.decades >= EXPLOSIVE for curve in named):
        return named
    exploding = [curve for curve in curves if curve.decades >= EXPLOSIVE]
    return (exploding[:1] + named)[:MOST_CURVES] or curves


def is_huge(value: float, inputs: list[Any], gradients: list[Any]) -> bool:
    """Whether a gradient is large in itself, or beside the result for a like change of an input."""
    with np.errstate(all="ignore"):
        return any(
            np.any(np.abs(g) > 10**EXPLOSIVE)
            or np.any(np.abs(g * x) > 10**EXPLOSIVE * abs(value or np.inf))
            for x, g in zip(inputs, gradients, strict=True)
        )


def explain_explosions(loops: Mapping[Line, list[Curve]]) -> list[Finding]:
    found = []
    for (file, line), curves in loops.items():
        exploding = [c for c in curves if c.decades >= EXPLOSIVE and len(c.known) > 2]
        for curve in exploding[:1]:
            first, last = curve.sizes[curve.known[[0, -1]]]
            digits = 3 + max(0, -1 - math.floor(math.log10(abs(curve.growth - 1) or 1)))
            where = "over this function's calls" if curve.step == "call" else "in this loop"
            message = (
                f"the gradient explodes {where}: going back, the derivative of {curve.name} "
                f"grows by a factor of {curve.growth:.{digits}g} in each of {curve.trips:,} "
                f"{curve.step}s, from {last:.2g} to {first:.2g}"
            )
            found.append(Finding(message, file, line, 1, UNSTABLE))
    return found
