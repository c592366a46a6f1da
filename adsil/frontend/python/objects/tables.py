"""Dicts and sets whose keys are known only at run time: hash tables, written in the subset."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from typing import Any

from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import STANDS_FOR, primitive
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.objects.hashing import hash_of
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.live import live
from adsil.frontend.python.objects.sequences import same_or_equal, truncate

_DELETED = _EMPTY = -1  # an entry's hash; a bucket or a slot
_LINEAR_PROBES, _PERTURB_SHIFT, _FEWEST_SLOTS, _LARGE_SET = 9, 5, 8, 50_000  # as in CPython


@primitive
def on_the_heap(ctx: Context, *items: PyValue) -> PyValue:
    """A list that goes straight to the heap, which saves an attempt to find that out."""
    layout = ctx.attempt.plan.lists.setdefault((ctx.position.site(), ctx.position.trip), Layout())
    heap_of(ctx).note_length(layout, None)
    return HeapList.of(ctx, layout, items)


def check_keys(container: Any, same_size: bool, same_keys: bool) -> None:
    """Raise what Python does if a container's keys have changed while a loop goes over it."""
    if not same_size and not isinstance(container, OrderedDict):
        kind = "dictionary" if isinstance(container, dict) else "Set"
        raise RuntimeError(f"{kind} changed size during iteration")
    # What else Python does depends on how full its own table is, and on which item is next.
    message = "the keys of this container changed while a loop went over it"
    limit(same_size & same_keys, message, "loop over a list of them")


class Table:
    """Entries lie in the order of their making, and a deleted one keeps its place."""

    factory: Any = None
    _keys: list[Any]
    _values: list[Any]
    _codes: list[int]  # each entry's hash
    _size: int

    def _start(self, entries: tuple[tuple[Any, Any], ...]) -> None:
        raise NotImplementedError

    def _find(self, key: Any) -> int:
        """The place of a key's entry, or a negative number."""
        raise NotImplementedError

    def _places(self) -> list[int]:
        """Those of the entries that are left, in the order of iteration."""
        raise NotImplementedError

    def _drop(self, key: Any) -> bool:
        place = self._find(key)
        if place >= 0:
            self._codes[place] = _DELETED
            self._size -= 1
        return place >= 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0

    def _live(self, part: str) -> Any:
        """The keys, values or items, for an iterator that starts now."""
        places, made = self._places(), len(self._codes)

        def item(index: int) -> Any:
            place = places[index]
            if part == "items":
                return self._keys[place], self._values[place]
            return self._keys[place] if part == "keys" else self._values[place]

        def check() -> None:
            check_keys(self, self._size == len(places), len(self._codes) == made)

        return live(len(places), item, check)

    def clear(self) -> None:
        self._start(())


def _link(codes: list[int], following: list[int], buckets: list[int]) -> None:
    """Put the last entry in its bucket or, if they are too few, all in more of them."""
    first = len(codes) - 1
    if first >= len(buckets):
        first = 0
        truncate(buckets, 0)
        while len(buckets) <= 4 * len(codes):
            buckets.append(_EMPTY)
    for place in range(first, len(codes)):
        if codes[place] != _DELETED:
            bucket = codes[place] % len(buckets)
            following[place], buckets[bucket] = buckets[bucket], place


class DictTable(Table, dict[Any, Any]):
    """Each bucket is a chain of entries through `_next`."""

    def _start(self, entries: tuple[tuple[Any, Any], ...]) -> None:
        self._keys = on_the_heap()
        self._values = on_the_heap()
        self._codes = on_the_heap()
        self._next: list[int] = on_the_heap()
        self._buckets: list[int] = on_the_heap(_EMPTY)
        self._size = 0
        for key, value in entries:
            self._put(key, value)

    def _find(self, key: Any) -> int:
        return self._search(key, hash_of(key))

    def _search(self, key: Any, code: int) -> int:
        place = self._buckets[code % len(self._buckets)]
        while place >= 0:
            if self._codes[place] == code and same_or_equal(self._keys[place], key):
                break
            place = self._next[place]
        return place

    def _places(self) -> list[int]:
        return [place for place, code in enumerate(self._codes) if code != _DELETED]

    def _put(self, key: Any, value: Any) -> None:
        code = hash_of(key)
        place = self._search(key, code)
        if place >= 0:
            self._values[place] = value
            return
        self._keys.append(key)
        self._values.append(value)
        self._codes.append(code)
        self._next.append(_EMPTY)
        self._size += 1
        _link(self._codes, self._next, self._buckets)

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

    def copy(self) -> Any:
        if isinstance(self, defaultdict):
            return defaultdict(self.factory, self.items())
        return type(self)(self.items())


class DefaultTable(DictTable):
    """A `defaultdict`."""


class OrderedTable(DictTable):
    """An `OrderedDict`."""

    def move_to_end(self, key: Any, last: bool = True) -> None:
        OrderedDict.move_to_end(self, key, last)  # type: ignore[arg-type]


class SetTable(Table):
    """Open addressing, with CPython's probes and sizes, so that the order of iteration is its own.

    A slot holds the place of an entry. `_fill` counts the slots in use, deleted entries included.
    """

    _finger = 0  # the slot at which `pop` starts to look

    def _start(self, entries: tuple[tuple[Any, Any], ...]) -> None:
        self._keys = on_the_heap()
        self._codes = on_the_heap()
        self._slots: list[int] = on_the_heap(*(_EMPTY,) * _FEWEST_SLOTS)
        self._size = self._fill = 0
        for key, _ in entries:
            self._put(key, None)

    def _probe(self, code: int, is_wanted: Any) -> int:
        """The slot of the wanted entry with this hash or, failing that, the slot to put it in."""
        mask, spare = len(self._slots) - 1, _EMPTY
        first = slot = code & mask
        perturbation = (code >> _PERTURB_SHIFT) & (2 ** (64 - _PERTURB_SHIFT) - 1)
        while (place := self._slots[slot]) != _EMPTY:
            if self._codes[place] == code and is_wanted(place):
                return slot
            spare = slot if self._codes[place] == _DELETED else spare
            if slot < first + _LINEAR_PROBES <= mask:
                slot += 1
            else:
                first = slot = (first * 5 + 1 + perturbation) & mask
                perturbation >>= _PERTURB_SHIFT
        return slot if spare == _EMPTY else spare

    def _find(self, key: Any) -> int:
        slot = self._probe(hash_of(key), lambda at: same_or_equal(self._keys[at], key))
        place = self._slots[slot]
        return place if place != _EMPTY and self._codes[place] != _DELETED else _EMPTY

    def _places(self) -> list[int]:
        return [at for at in self._slots if at != _EMPTY and self._codes[at] != _DELETED]

    def _put(self, key: Any, value: None) -> None:
        code = hash_of(key)
        slot = self._probe(code, lambda at: same_or_equal(self._keys[at], key))
        is_unused = self._slots[slot] == _EMPTY
        if is_unused or self._codes[self._slots[slot]] == _DELETED:
            self._slots[slot] = len(self._codes)
            self._keys.append(key)
            self._codes.append(code)
            self._size += 1
            self._fill += is_unused
            if is_unused and self._fill * 5 >= (len(self._slots) - 1) * 3:
                self._resize(self._size * (2 if self._size > _LARGE_SET else 4))

    def _pop(self) -> Any:
        if self._size == 0:
            raise KeyError("pop from an empty set")
        slot = self._finger % len(self._slots)
        while (place := self._slots[slot]) == _EMPTY or self._codes[place] == _DELETED:
            slot = (slot + 1) % len(self._slots)
        self._codes[place], self._finger = _DELETED, slot + 1
        self._size -= 1
        return self._keys[place]

    def _resize(self, room: int) -> None:
        places, count = self._places(), _FEWEST_SLOTS
        while count <= room:
            count *= 2
        truncate(self._slots, 0)
        while len(self._slots) < count:
            self._slots.append(_EMPTY)
        for place in places:
            self._slots[self._probe(self._codes[place], lambda _: False)] = place
        self._fill = self._size

    def _reserve(self, count: int) -> None:
        """Make room for the keys of another set or a dict."""
        if (self._fill + count) * 5 >= (len(self._slots) - 1) * 3:
            self._resize((self._size + count) * 2)

    def _copy_slots(self, other: SetTable) -> bool:
        """Take the layout of a set of as many slots with none deleted, if this is unused."""
        fits = self._fill == 0 and len(self._slots) == len(other._slots)
        if not fits or other._fill != other._size:
            return False
        for slot, place in enumerate(other._slots):
            if place != _EMPTY:
                self._slots[slot] = len(self._codes)
                self._keys.append(other._keys[place])
                self._codes.append(other._codes[place])
        self._size = self._fill = other._size
        return True

    def _tidy(self) -> None:
        if self._fill - self._size > (len(self._slots) - 1) // 4:
            self._resize(self._size * (2 if self._size > _LARGE_SET else 4))


class MutableSetTable(SetTable, set[Any]):
    """A `set`."""


class FrozenSetTable(SetTable, frozenset[Any]):
    """A `frozenset`."""


TABLES: dict[type, type[Table]] = {
    dict: DictTable,
    defaultdict: DefaultTable,
    OrderedDict: OrderedTable,
    set: MutableSetTable,
    frozenset: FrozenSetTable,
}
STANDS_FOR.update({table: cls for cls, table in TABLES.items()})
