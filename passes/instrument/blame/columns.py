"""The log as a table of floats. Its first row holds flags, and each other row is an event."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

# JOINED is an earlier event that stands for this one since their bad values met, and CALLER is a
# CALL event. Each is a position, counted in cells, or 0. The site's numbers come last.
SITE, KIND, REACHED, JOINED, CALLER, NUMBERS = range(6)

# The kinds. What was not finite: a value going forward, a partial derivative, or only an adjoint.
CALL, VALUE, SLOPE, GROWTH = range(4)


# The flags. A `Probe` lies in the last four.
EXPLAINED, NONFINITE_SEED = range(2)
NEAR_TIES, SLACK, BIAS, BUDGET, CEILING = range(NUMBERS, NUMBERS + 5)


class Probe(NamedTuple):
    """How one run departs from the program as written. By default it only counts near ties."""

    slack: float  # the relative distance within which two numbers are in a near tie
    bias: float = 0.0  # where the first is put, as a fraction of that distance from the second
    budget: float = 0.0  # how many are moved at most, since a loop may never end while they are
    ceiling: float = math.inf  # a derivative this large counts as not finite


class Place(NamedTuple):
    file: str
    line: int
    column: int
    function: str


class Site(NamedTuple):
    """An event's numbers are a count for each loop, then for each label its indices and value."""

    operation: str
    stack: Sequence[Place]  # the operation itself, then its inlined callers
    loops: Sequence[tuple[Place, str]]  # outermost first; "loop", "lane" or "device"
    labels: Sequence[tuple[str, int]]  # a name, and how many indices it takes
    operands: int  # how many of the labels are the operation's own operands

    @classmethod
    def from_json(cls, operation: str, stack: Any, loops: Any, labels: Any, operands: int) -> Site:
        places = [Place(*place) for place in stack]
        return cls(operation, places, [(Place(*at), kind) for at, kind in loops], labels, operands)
