"""Constraints on the order of passes, and their check."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from adsil.passes.base import Pass


class Order(NamedTuple):
    """Each pass in `first` runs before each in `then`, if both run. Spaces part the names.

    A pass may run several times. One run of each in that order is enough, unless `strict`.
    """

    first: str
    then: str
    reason: str
    strict: bool = False


def names_of(passes: Iterable[Pass]) -> list[str]:
    """In the order in which they run, with a loop pipeline's passes spelled out."""
    return [name for pass_ in passes for name, _ in pass_.stages()]


def violations(names: Sequence[str], constraints: Collection[Order]) -> Iterator[str]:
    """A sentence for each pair of passes that is out of order."""
    earliest = {name: n for n, name in reversed(list(enumerate(names)))}
    latest = {name: n for n, name in enumerate(names)}
    for first, then, reason, strict in constraints:
        early, late = (latest, earliest) if strict else (earliest, latest)
        for a in filter(early.__contains__, first.split()):
            for b in filter(late.__contains__, then.split()):
                if early[a] > late[b]:
                    yield f"'{a}' must run before '{b}': {reason}"
