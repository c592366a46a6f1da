"""Sets of inputs. A large union is only recorded, so that a running sum takes linear time."""

from __future__ import annotations

from collections.abc import Iterable

_LARGEST_EAGER = 128


class Union:
    """The union of two sets, not yet worked out."""

    __slots__ = ("is_seen", "members", "parts")

    def __init__(self, a: IndexSet, b: IndexSet) -> None:
        self.parts = a, b
        self.members: frozenset[int] | None = None
        self.is_seen = False


IndexSet = frozenset[int] | Union
EMPTY: frozenset[int] = frozenset()


def union(a: IndexSet, b: IndexSet) -> IndexSet:
    if a is b or b is EMPTY:
        return a
    if a is EMPTY:
        return b
    if type(a) is frozenset and type(b) is frozenset:
        if b <= a:
            return a
        both = a | b
        if len(both) <= _LARGEST_EAGER:
            return both
    return Union(a, b)


def union_of(sets: Iterable[IndexSet]) -> IndexSet:
    found: IndexSet = EMPTY
    for each in sets:
        found = union(found, each)
    return found


class Expander:
    """Works unions out, and remembers those that are shared in memory linear in its answers."""

    def __init__(self) -> None:
        self._allowance = 0

    def members(self, indices: IndexSet) -> frozenset[int]:
        if isinstance(indices, frozenset):
            return indices
        found = self._search(indices, may_remember=True)
        self._allowance += len(found)
        return found

    def _search(self, start: Union, may_remember: bool) -> frozenset[int]:
        found: set[int] = set()
        pending: list[IndexSet] = [start]
        visited: set[Union] = set()
        while pending:
            node = pending.pop()
            if isinstance(node, frozenset):
                found |= node
            elif node not in visited:
                visited.add(node)
                if may_remember and node.is_seen and node.members is None and self._allowance > 0:
                    node.members = self._search(node, may_remember=False)
                    self._allowance -= len(node.members)
                node.is_seen = True
                pending += node.parts if node.members is None else [node.members]
        return frozenset(found)
