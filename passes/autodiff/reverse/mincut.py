"""The minimum cut between values that are stored on the tape and those that are recomputed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from adsil.ir.module import Value

# Each value is a pipe of capacity one: flow enters from a user, and leaves for an operand.
_End = tuple[Value, bool]  # True for the end that faces the operands


def values_to_store(needed: Sequence[Value], operands: Mapping[Value, list[Value]]) -> list[Value]:
    """A minimum cut between `needed` and the values missing from `operands`, which cannot be
    recomputed. Of several such cuts it is the one that leaves least to recompute.
    """
    fed_by: dict[Value, Value | None] = {}  # for each full pipe its user, or None if it is needed

    def moves(end: _End) -> Iterator[_End]:
        value, far = end
        if far:
            yield from ((operand, False) for operand in operands[value])
            if value in fed_by:
                yield value, False
        elif value not in fed_by:
            yield value, True
        elif (user := fed_by[value]) is not None:
            yield user, True

    def search(start: Value, seen: dict[_End, _End | None], dead: set[_End]) -> _End | None:
        seen[start, False] = None
        pending = [(start, False)]
        for end in pending:
            for following in moves(end):
                if following not in seen and following not in dead:
                    seen[following] = end
                    if following[1] and following[0] not in operands:
                        return following
                    pending.append(following)
        return None

    dead: set[_End] = set()  # what one search could not get through, no later one can
    for start in needed:
        seen: dict[_End, _End | None] = {}
        end = search(start, seen, dead)
        if end is None:
            dead.update(seen)
        while end is not None:
            before = seen[end]
            if before is None:
                fed_by[start] = None
            elif before[1] and not end[1]:
                if before[0] is end[0]:
                    del fed_by[end[0]]
                else:
                    fed_by[end[0]] = before[0]
            end = before
    reached: dict[_End, _End | None] = {}
    for start in needed:
        search(start, reached, set())
    return [value for value, far in reached if not far and (value, True) not in reached]
