"""Dicts and sets whose keys are known only at run time: hash tables, written in the subset."""

from __future__ import annotations

import math
from typing import Any

from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.registry import STANDS_FOR, primitive
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.sequences import truncate

_PRIME = 1_000_003
_RANGE = 2**31 - 1


def _hash(key: Any) -> int:
    if isinstance(key, tuple):
        total = 0
        for part in key:
            total = (total * _PRIME + _hash(part)) % _RANGE
        return total
    if isinstance(key, str):
        return len(key)
    if hasattr(key, "denominator"):
        return int(key % _RANGE)
    return int(key % _RANGE) if isinstance(key, float) and abs(key) < math.inf else 0


@primitive
def on_the_heap(ctx: Context, *items: PyValue) -> PyValue:
    """A list that goes straight to the heap, which saves an attempt to find that out."""
    layout = ctx.attempt.plan.lists.setdefault((ctx.position.site(), ctx.position.trip), Layout())
    heap_of(ctx).note_length(layout, None)
    return HeapList.of(ctx, layout, items)


def _link(codes: list[int], following: list[int], buckets: list[int]) -> None:
    """Put the last entry in its bucket or, if they are too few, all in more of them."""
    first = len(codes) - 1
    if first >= len(buckets):
        first = 0
        truncate(buckets, 0)
        while len(buckets) <= 4 * len(codes):
            buckets.append(-1)
    for place in range(first, len(codes)):
        bucket = codes[place] % len(buckets)
        following[place], buckets[bucket] = buckets[bucket], place


class Table:
    """Entries lie in the order of their making. Each bucket is a chain through `_next`."""

    factory: Any = None

    def _start(self, entries: tuple[tuple[Any, Any], ...]) -> None:
        self._keys: list[Any] = on_the_heap()
        self._values: list[Any] = on_the_heap()
        self._codes: list[int] = on_the_heap()  # each entry's hash; -1 once it is deleted
        self._next: list[int] = on_the_heap()
        self._buckets: list[int] = on_the_heap(-1)
        self._size = 0
        for key, value in entries:
            self._put(key, value)

    def _find(self, key: Any) -> int:
        place = self._buckets[_hash(key) % len(self._buckets)]
        while place >= 0 and not (self._codes[place] >= 0 and self._keys[place] == key):
            place = self._next[place]
        return place

    def _put(self, key: Any, value: Any) -> None:
        place = self._find(key)
        if place >= 0:
            self._values[place] = value
            return
        self._keys.append(key)
        self._values.append(value)
        self._codes.append(_hash(key))
        self._next.append(-1)
        self._size += 1
        _link(self._codes, self._next, self._buckets)

    def _drop(self, key: Any) -> bool:
        place = self._find(key)
        if place >= 0:
            self._codes[place] = -1
            self._size -= 1
        return place >= 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0

    def __iter__(self) -> Any:
        return iter(self._live(self._keys))

    def _live(self, column: list[Any]) -> list[Any]:
        return [column[place] for place in range(len(self._keys)) if self._codes[place] >= 0]

    def clear(self) -> None:
        self._start(())


class DictTable(Table, dict[Any, Any]):
    def __getitem__(self, key: Any) -> Any:
        place = self._find(key)
        if place >= 0:
            return self._values[place]
        if self.factory is None:
            raise KeyError(key)
        value = self.factory()
        self._put(key, value)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(key, value)

    def __delitem__(self, key: Any) -> None:
        if not self._drop(key):
            raise KeyError(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        place = self._find(key)
        return self._values[place] if place >= 0 else default

    def keys(self) -> Any:
        return self._live(self._keys)

    def values(self) -> Any:
        return self._live(self._values)

    def items(self) -> Any:
        return list(zip(self.keys(), self.values(), strict=False))

    def copy(self) -> Any:
        return {key: value for key, value in self.items()}  # noqa: C416


class SetTable(Table, set[Any]):
    def add(self, key: Any, /) -> None:
        self._put(key, None)

    def discard(self, key: Any, /) -> None:
        self._drop(key)

    def copy(self) -> Any:
        return set(self)


STANDS_FOR.update({DictTable: dict, SetTable: set})
