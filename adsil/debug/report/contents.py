"""What a profile's table says, line by line and loop by loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.passes.instrument.collect import profile
from adsil.passes.instrument.collect.profile import Card, Series

MOST_CURVES = 6

Line = tuple[str, int]


class Assignment(NamedTuple):
    """The last value that a line gave a variable, as text."""

    name: str
    value: str
    derivative: str
    times: int
    is_spoilt: bool


class Curve(NamedTuple):
    """`sizes[k]` is the largest derivative in the `span` iterations from `k * span` on."""

    name: str
    span: int
    trips: int
    sizes: Any


def spell(numbers: Sequence[float], shape: Sequence[int] = ()) -> str:
    """A number, or the start of an array."""
    texts = [
        str(x) if isinstance(x, int) else f"{x + 0.0:.6g}" for x in numbers[: math.prod(shape)]
    ]
    if not shape:
        return texts[0]
    if len(shape) == 1 and len(texts) == shape[0]:
        return f"[{', '.join(texts)}]"
    return f"[{', '.join([*texts, '…'])}] ({'×'.join(map(str, shape))})"  # noqa: RUF001


def assignments(table: Any, starts: Mapping[Card | Series, int]) -> dict[Line, list[Assignment]]:
    found: dict[Line, list[Assignment]] = defaultdict(list)
    for card, start in starts.items():
        if isinstance(card, Card) and table[start + profile.COUNT]:
            cells = table[start : start + profile.SHAPE + card.type.rank].tolist()
            found[card.file, card.line].append(_assignment(card, cells))
    return found


def _assignment(card: Card, cells: list[float]) -> Assignment:
    shape, element = [int(size) for size in cells[profile.SHAPE :]], card.type.scalar
    convert = element.python
    values = [convert(cell) for cell in cells[profile.VALUES : profile.DERIVATIVES]]
    derivative = (
        spell(cells[profile.DERIVATIVES : profile.SHAPE], shape) if element.is_float else ""
    )
    if derivative and math.prod(shape) > profile.SHOWN:
        peak = cells[profile.PEAK]
        derivative += f", at most {spell([peak])}" if math.isfinite(peak) else f", with {peak}"
    is_spoilt = not all(map(math.isfinite, [cells[profile.PEAK], *values]))
    return Assignment(
        card.name, spell(values, shape), derivative, int(cells[profile.COUNT]), is_spoilt
    )


def loops(table: Any, starts: Mapping[Card | Series, int]) -> dict[Line, list[Curve]]:
    """For each loop, the variables nearest to it whose derivatives change the most."""
    found: dict[Line, list[tuple[tuple[float, ...], Curve]]] = defaultdict(list)
    for series, start in starts.items():
        if isinstance(series, Series) and (trips := int(table[start + profile.TRIPS])):
            span, first = int(table[start + profile.SPAN]), start + profile.FIRST_BIN
            curve = Curve(series.name, span, trips, table[first : first + math.ceil(trips / span)])
            rank = series.depth, -abs(decades(curve))
            found[series.file, series.line].append(((not curve.sizes.any(), *rank), curve))
    return {
        line: [curve for _, curve in sorted(ranked, key=lambda pair: pair[0])[:MOST_CURVES]]
        for line, ranked in sorted(found.items())
    }


def decades(curve: Curve) -> float:
    """By how many powers of ten the derivative grows on its way back through the loop."""
    sizes = curve.sizes[np.isfinite(curve.sizes) & (curve.sizes > 0)]
    if len(sizes) < 2:
        return 0.0
    early, late = np.array_split(np.log10(sizes), min(len(sizes), 8))[:: min(len(sizes), 8) - 1]
    return float(early.max() - late.max())
