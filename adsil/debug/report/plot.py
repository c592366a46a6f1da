"""A loop's derivatives against its iterations, as SVG on a logarithmic scale."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

import numpy as np

from adsil.debug.explain.explosions import Curve

LEFT, RIGHT, TOP, BOTTOM = 52, 470, 22, 190
STRIKING = 6  # powers of ten


def figure(curves: Sequence[Curve]) -> str:
    sizes = np.concatenate([curve.sizes for curve in curves])
    powers = np.log10(sizes[np.isfinite(sizes) & (sizes > 0)])
    low, high = (math.floor(powers.min()), math.floor(powers.max()) + 1) if len(powers) else (0, 1)
    last = max(max(curve.trips for curve in curves) - 1, 1)

    def x(iteration: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * min(iteration / last, 1), 1)

    def y(power: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (power - low) / (high - low), 1)

    parts, step = [], curves[0].step
    for power in _ticks(low, high):
        parts.append(f'<path class="grid" d="M{LEFT} {y(power)}H{RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{y(power) + 4}" text-anchor="end">1e{power}</text>')
    for iteration in _ticks(0, last):
        parts.append(f'<text x="{x(iteration)}" y="{BOTTOM + 16}">{iteration:,}</text>')
    parts.append(f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 32}">{step}</text>')
    for number, curve in enumerate(curves):
        for kind, run in _runs(curve):
            spots = [(x(k * curve.span + (curve.span - 1) / 2), curve.sizes[k]) for k in run]
            if kind == "finite":
                path = " ".join(f"{at} {y(math.log10(size))}" for at, size in spots)
                look = f"curve c{number}" + " dot" * (len(spots) == 1)
                parts.append(f'<path class="{look}" d="M{path}h0"/>')
            elif kind == "spoilt":
                parts.append(f'<path class="spoilt" d="M{spots[0][0]} 10H{spots[-1][0]}"/>')
    legend = "".join(
        f'<li class="c{number}"><code>{escape(curve.name)}</code> {_verdict(curve)}</li>'
        for number, curve in enumerate(curves)
    )
    label = f"Size of the derivatives in each {step}"
    svg = f'<svg viewBox="0 0 500 228" role="img" aria-label="{label}">{"".join(parts)}</svg>'
    return f"{svg}<ul>{legend}</ul>"


def _ticks(low: int, high: int) -> range:
    """Up to six round numbers."""
    steps = (factor * 10**power for power in range(20) for factor in (1, 2, 5))
    step = next(step for step in steps if high - low <= 5 * step)
    return range(-(-low // step) * step, high + 1, step)


def _runs(curve: Curve) -> Iterator[tuple[str, Iterator[int]]]:
    def kind(number: int) -> str:
        size = curve.sizes[number]
        return "spoilt" if not math.isfinite(size) else "finite" if size else "zero"

    return groupby(range(len(curve.sizes)), kind)


def _verdict(curve: Curve) -> str:
    change = curve.decades
    if not np.isfinite(curve.sizes).all():
        return "<b>is NaN or infinite under the red mark</b>"
    if abs(change) >= STRIKING:
        first, last = curve.sizes[curve.sizes > 0][[0, -1]]
        trend = "explodes" if change > 0 else "vanishes"
        return f"<b>{trend} going back</b>, from {last:.0e} to {first:.0e}"
    return "" if curve.sizes.any() else "is always 0"
