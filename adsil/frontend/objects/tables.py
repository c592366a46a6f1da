"""Dicts and sets whose keys are known only at run time: hash tables, written in the subset."""

from __future__ import annotations

from typing import Any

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
    if not hasattr(key, "is_integer") and not hasattr(key, "denominator"):
        return 0
    return int(key * 1024.0 % _RANGE) // 1024 * 31 % _RANGE if abs(key) < 1e15 else 0


class Table:
    """Entries lie in the order of their making. Each bucket is a chain through `_next`."""

    factory: Any = None

    def _start(self, entries: tuple[tuple[Any, Any], ...]) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._next: list[int] = []
        self._is_live: list[bool] = []
        self._buckets = [-1]
        self._size = 0
        for key, value in entries:
            self._put(key, value)

    def _find(self, key: Any) -> int:
        place = self._buckets[_hash(key) % len(self._buckets)]
        while place >= 0 and not (self._is_live[place] and self._keys[place] == key):
            place = self._next[place]
        return place

    def _link(self, place: int) -> None:
        bucket = _hash(self._keys[place]) % len(self._buckets)
        self._next[place] = self._buckets[bucket]
        self._buckets[bucket] = place

    def _put(self, key: Any, value: Any) -> None:
        place = self._find(key)
        if place >= 0:
            self._values[place] = value
            return
        self._keys.append(key)
        self._values.append(value)
        self._next.append(-1)
        self._is_live.append(True)
        self._size += 1
        first = len(self._keys) - 1
        if len(self._keys) > len(self._buckets):
            first, self._buckets = 0, [-1] * (4 * len(self._keys) + 1)
        for place in range(first, len(self._keys)):
            self._link(place)

    def _drop(self, key: Any) -> bool:
        place = self._find(key)
        if place >= 0:
            self._is_live[place] = False
            self._size -= 1
        return place >= 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0

    def __iter__(self) -> Any:
        return iter(self._live(self._keys))

    def _live(self, column: list[Any]) -> list[Any]:
        return [column[place] for place in range(len(self._keys)) if self._is_live[place]]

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
