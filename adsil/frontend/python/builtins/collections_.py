"""`collections`, and the modules that work on lists: `bisect` and `heapq`."""

from __future__ import annotations

import bisect
import collections
import heapq
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.builtins import mapping_methods
from adsil.frontend.python.objects import dicts


@intrinsic(collections.defaultdict)
def _default_dict(
    ctx: Context, factory: PyValue = None, /, *args: PyValue, **kwargs: PyValue
) -> PyValue:
    made = mapping_methods.new_mapping(ctx, collections.defaultdict, args, kwargs)
    dicts.set_factory(ctx, made, factory)
    return made


@replaces(collections.Counter)
class Counter:
    def __init__(self, iterable: Any = ()) -> None:
        self._counts: dict[Any, Any] = {}
        self.update(iterable)

    def update(self, iterable: Any) -> None:
        for key in iterable:
            self[key] += iterable[key] if hasattr(iterable, "keys") else 1

    def __getitem__(self, key: Any) -> Any:
        return self._counts.get(key, 0)

    def __setitem__(self, key: Any, count: Any) -> None:
        self._counts[key] = count

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Any:
        return iter(self._counts)

    def __contains__(self, key: Any) -> bool:
        return key in self._counts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._counts, name)

    def total(self) -> Any:
        return sum(self._counts.values())

    def most_common(self, n: int | None = None) -> list[Any]:
        return sorted(self._counts.items(), key=lambda pair: pair[1], reverse=True)[:n]


intrinsic(collections.defaultdict.copy)(mapping_methods.copy)


@replaces(collections.deque)
class deque:
    """The items of `_items` from `_first` on."""

    def __init__(self, iterable: Any = (), maxlen: int | None = None) -> None:
        self._items: list[Any] = []
        self._first = 0
        self.maxlen = maxlen
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __iter__(self) -> Any:
        return iter(self._items[self._first :])

    def _place(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError("deque index out of range")
        return index if index < 0 else self._first + index

    def __getitem__(self, index: int) -> Any:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._place(index)] = item

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any) -> None:
        self._items.insert(self._first, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def extend(self, iterable: Any) -> None:
        for item in iterable:
            self.append(item)

    def pop(self) -> Any:
        return self._items.pop(self._place(-1))

    def popleft(self) -> Any:
        item = self[0]
        self._first += 1
        if self._first > len(self):
            self._items, self._first = self._items[self._first :], 0
        return item

    def clear(self) -> None:
        self._items.clear()
        self._first = 0


def _search(a: Any, x: Any, lo: int, hi: Any, key: Any, is_right: bool) -> int:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if not x < item if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


@replaces(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, False)


@replaces(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, True)


@replaces(bisect.insort_right)
def _insort(a: list[Any], x: Any) -> None:
    a.insert(bisect.bisect_right(a, x), x)


def _rise(heap: list[Any], place: int, top: int, item: Any) -> None:
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _sink(heap: list[Any], top: int, item: Any) -> None:
    """Down to a leaf and back up, which leaves equal items where Python's does."""
    place = top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place], place = heap[child], child
    _rise(heap, place, top, item)


@replaces(heapq.heappush)
def _heap_push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, 0, item)


@replaces(heapq.heappop)
def _heap_pop(heap: list[Any], /) -> Any:
    last = heap.pop()
    if not heap:
        return last
    least = heap[0]
    _sink(heap, 0, last)
    return least


@replaces(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


@replaces(heapq.nsmallest)
def _smallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def _largest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]
