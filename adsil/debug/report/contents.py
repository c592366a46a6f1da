"""What a profile's table says, line by line."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.debug.explain.explosions import Line
from adsil.passes.instrument.collect import profile
from adsil.passes.instrument.collect.profile import Card, Series


class Assignment(NamedTuple):
    """A value that a line gave a variable, as text."""

    name: str
    value: str
    derivative: str
    times: int
    is_spoilt: bool
    is_focused: bool  # it is of the fault's iteration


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


def assignments_of(table: Any, starts: Mapping[Card | Series, int]) -> dict[Line, list[Assignment]]:
    found: dict[Line, list[Assignment]] = defaultdict(list)
    for card, start in starts.items():
        if isinstance(card, Card) and table[start + profile.KEPT]:
            cells = table[start : start + profile.SHAPE + card.type.rank].tolist()
            found[card.file, card.line].append(_assignment(card, cells))
    return found


def element_at(position: int, shape: Sequence[int], number: float) -> str:
    """What to add to an array's text, to point at one element."""
    index = ", ".join(map(str, np.unravel_index(position, shape)))
    return f", with {spell([number])} at [{index}]"


def _assignment(card: Card, cells: list[float]) -> Assignment:
    shape, element = [int(size) for size in cells[profile.SHAPE :]], card.type.scalar
    texts, is_spoilt = [], not math.isfinite(cells[profile.PEAK])
    for first in (profile.VALUES, profile.DERIVATIVES)[: 1 + element.is_float]:
        *numbers, position, bad = cells[first : first + profile.SHOWN + 2]
        texts.append(spell(list(map(element.python, numbers)), shape))
        is_spoilt |= not all(map(math.isfinite, numbers)) or position > 0
        if position > 0:
            texts[-1] += element_at(int(position) - 1, shape, bad)
        elif first == profile.DERIVATIVES and math.prod(shape) > profile.SHOWN:
            texts[-1] += f", at most {spell([cells[profile.PEAK]])}"
    is_focused = cells[profile.KEPT] == profile.FOCUSED
    value, derivative, *_ = *texts, ""
    return Assignment(
        card.name, value, derivative, int(cells[profile.COUNT]), is_spoilt, is_focused
    )
