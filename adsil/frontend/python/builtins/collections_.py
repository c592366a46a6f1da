"""The containers of `collections`."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.scalars import evaluate
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.builtins import mapping_methods
from adsil.frontend.python.objects import dicts
from adsil.frontend.python.objects.live import live

_NAMED_TUPLES: dict[str, type] = {}


@intrinsic(collections.defaultdict)
def _default_dict(
    ctx: Context, factory: PyValue = None, /, *args: PyValue, **kwargs: PyValue
) -> PyValue:
    made = mapping_methods.new_mapping(ctx, collections.defaultdict, args, kwargs)
    dicts.set_factory(ctx, made, factory)
    return made


intrinsic(collections.defaultdict.copy)(mapping_methods.copy)


@intrinsic(collections.namedtuple)
def _named_tuple(ctx: Context, *args: PyValue, **kwargs: PyValue) -> PyValue:
    """Its class is made once, so that every attempt and every iteration has the same."""
    given, values = ctx.constant((args, tuple(kwargs.values())), "a named tuple's definition")
    options = dict(zip(kwargs, values, strict=True))
    options.setdefault("module", ctx.position.activation.home.__module__)
    if (key := repr((given, options))) not in _NAMED_TUPLES:
        _NAMED_TUPLES[key] = evaluate(ctx, collections.namedtuple, *given, **options)
    return _NAMED_TUPLES[key]


@replaces(collections.OrderedDict.move_to_end)
def _move_to_end(mapping: Any, key: Any, last: bool = True) -> None:
    if key not in mapping:
        raise KeyError(key)
    for moved in (key,) if last else tuple(other for other in mapping if other != key):
        mapping[moved] = mapping.pop(moved)


@replaces(collections.Counter)
class Counter:
    def __init__(self, iterable: Any = None, /, **counts: Any) -> None:
        self._counts: dict[Any, Any] = {}
        self.update(iterable, **counts)

    def _count(self, iterable: Any, sign: int) -> None:
        for key in () if iterable is None else iterable:
            self[key] += sign * iterable[key] if isinstance(iterable, Mapping) else sign

    def update(self, iterable: Any = None, /, **counts: Any) -> None:
        self._count(iterable, 1)
        self._count(counts, 1)

    def subtract(self, iterable: Any = None, /, **counts: Any) -> None:
        self._count(iterable, -1)
        self._count(counts, -1)

    def __getitem__(self, key: Any) -> Any:
        return self._counts.get(key, 0)

    def __setitem__(self, key: Any, count: Any) -> None:
        self._counts[key] = count

    def __delitem__(self, key: Any) -> None:
        if key in self._counts:
            del self._counts[key]

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Any:
        return iter(self._counts)

    def __contains__(self, key: Any) -> bool:
        return key in self._counts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._counts, name)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return self._counts == other
        return all(self[key] == other[key] for side in (self, other) for key in side)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def _combined(self, other: Any, combine: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return NotImplemented
        result = Counter()
        for side in (self, other):
            for key in side:
                if (count := combine(self[key], other[key])) > 0:
                    result[key] = count
        return result

    def __add__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a + b)

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a - b)

    def __pos__(self) -> Any:
        return self + Counter()

    def __neg__(self) -> Any:
        return Counter() - self

    def __or__(self, other: Any) -> Any:
        return self._combined(other, max)

    def __and__(self, other: Any) -> Any:
        return self._combined(other, min)

    def copy(self) -> Counter:
        return Counter(self)

    __copy__ = copy

    def total(self) -> Any:
        return sum(self._counts.values())

    def elements(self) -> Any:
        return (key for key, count in self._counts.items() for _ in range(count))

    def most_common(self, n: int | None = None) -> list[Any]:
        ranked = sorted(self._counts.items(), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]


@replaces(collections.deque)
class deque:
    """The items of `_items` from `_first` on. `_changes` counts those that spoil an iterator."""

    def __init__(self, iterable: Any = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._items: list[Any] = []
        self._first = self._changes = 0
        self.maxlen = maxlen
        for item in iterable:
            self.append(item)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def _live(self, step: int) -> Any:
        changes, count = self._changes, len(self)
        start = self._first if step > 0 else self._first + count - 1

        def check() -> None:
            if self._changes != changes:
                raise RuntimeError("deque mutated during iteration")

        return live(count, lambda index: self._items[start + step * index], check)

    def __iter__(self) -> Any:
        return iter(self._live(1))

    def __reversed__(self) -> Any:
        return iter(self._live(-1))

    def _list(self) -> list[Any]:
        return self._items[self._first :]

    def _place(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError("deque index out of range")
        return index if index < 0 else self._first + index

    def __getitem__(self, index: int) -> Any:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._place(index)] = item

    def __delitem__(self, index: int) -> None:
        del self._items[self._place(index)]
        self._changes += 1

    def __contains__(self, item: Any) -> bool:
        return item in self._list()

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, collections.deque) and self._list() == list(other)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __iadd__(self, iterable: Any) -> deque:
        self.extend(iterable)
        return self

    def __add__(self, other: Any) -> Any:
        is_deque = isinstance(other, collections.deque)
        return self.copy().__iadd__(other) if is_deque else NotImplemented

    def __repr__(self) -> str:
        limit = "" if self.maxlen is None else f", maxlen={self.maxlen}"
        return f"deque({self._list()}{limit})"

    def copy(self) -> deque:
        return deque(self, self.maxlen)

    __copy__ = copy

    def append(self, item: Any) -> None:
        self._items.append(item)
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any) -> None:
        self._items.insert(self._first, item)
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def extend(self, iterable: Any) -> None:
        for item in list(iterable) if isinstance(iterable, collections.deque) else iterable:
            self.append(item)

    def extendleft(self, iterable: Any) -> None:
        for item in list(iterable) if isinstance(iterable, collections.deque) else iterable:
            self.appendleft(item)

    def insert(self, index: int, item: Any, /) -> None:
        if len(self) == self.maxlen:
            raise IndexError("deque already at its maximum size")
        self._items.insert(self._first + (max(index + len(self), 0) if index < 0 else index), item)
        self._changes += 1

    def pop(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        self._changes += 1
        return self._items.pop()

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        item = self._items[self._first]
        self._first += 1
        self._changes += 1
        if self._first > len(self):
            self._items, self._first = self._list(), 0
        return item

    def index(self, item: Any, /, *bounds: int) -> int:
        return self._list().index(item, *bounds)

    def count(self, item: Any, /) -> int:
        return self._list().count(item)

    def remove(self, item: Any, /) -> None:
        del self[self.index(item)]

    def reverse(self) -> None:
        self._items[self._first :] = self._list()[::-1]
        self._changes += 1

    def rotate(self, n: int = 1, /) -> None:
        items = self._list()
        if len(items) > 1:
            for place in range(len(items)):
                self._items[self._first + place] = items[(place - n) % len(items)]
            self._changes += 1

    def clear(self) -> None:
        self._changes += len(self) > 0
        self._items.clear()
        self._first = 0
