"""The modules that keep lists in order: `bisect` and `heapq`."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.python.builtins.list_methods import is_ordered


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


@replaces(heapq.heapreplace)
def _heap_replace(heap: list[Any], item: Any, /) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@replaces(heapq.heappushpop)
def _heap_push_pop(heap: list[Any], item: Any, /) -> Any:
    return _heap_replace(heap, item) if heap and heap[0] < item else item


@replaces(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


def _first(n: int, iterable: Any, key: Any, reverse: bool) -> list[Any]:
    def checked(item: Any) -> Any:
        rank = item if key is None else key(item)
        limit(is_ordered(rank), "cannot rank these items: one is NaN", "leave out the NaNs")
        return rank

    return sorted(iterable, key=checked, reverse=reverse)[: max(n, 0)]


@replaces(heapq.nsmallest)
def _smallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return _first(n, iterable, key, False)


@replaces(heapq.nlargest)
def _largest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return _first(n, iterable, key, True)
