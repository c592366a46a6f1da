"""The log as a table of floats. Its first row holds flags, and each other row is an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

# JOINED is an earlier event that stands for this one since their bad values met, and CALLER is a
# CALL event. Each is a position, counted in cells, or 0. The site's numbers come last.
SITE, KIND, REACHED, JOINED, CALLER, NUMBERS = range(6)

# The kinds. What was not finite: a value going forward, a partial derivative, or only an adjoint.
CALL, VALUE, SLOPE, GROWTH = range(4)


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
