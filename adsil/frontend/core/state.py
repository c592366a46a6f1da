"""The mutable state of the program being compiled, on each of its paths.

All of it lives in the slots of `Store`s. Every write is a node of a tree, so a path's state is
one pointer, and moving between paths costs only the writes in which they differ.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from adsil.frontend.core.values import UNBOUND, AnyContext, PyValue, Staged
from adsil.ir.module import Value


class Version:
    """The state after one write. It is `active` while that write is in force."""

    __slots__ = ("active", "depth", "key", "new", "old", "parent", "store")

    def __init__(
        self, parent: Any, store: Store, key: Hashable, old: PyValue, new: PyValue
    ) -> None:
        self.parent: Version = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.store: Store = store
        self.key = key
        self.old = old
        self.new = new
        self.active = True


class Store(Staged):
    """A mutable object, dissolved into slots: a list, a dict, an instance or a call's variables.

    `site` names the code that made it. Where paths meet, or in a run-time list, a store travels
    as a copy. That is exact until one of the two is changed, so both are then marked `shared`, and
    a change sends all that comes from their `origins` to the heap.
    """

    __slots__ = (
        "born",
        "is_outer",
        "made_at",
        "original",
        "origins",
        "shared",
        "site",
        "slots",
        "written_at",
    )

    born: Version
    made_at: int  # this and `written_at` are readings of `State.clock`
    written_at: int
    site: Hashable
    origins: frozenset[Hashable]
    shared: bool
    is_outer: bool  # it stands for an object that did not come with the arguments
    original: PyValue  # which of the caller's objects it is or is a copy of, or 0
    slots: dict[Any, Any]

    def is_live(self, key: Any) -> bool:
        """Whether anything may read this slot again."""
        return True

    def move_to_heap(self, ctx: AnyContext) -> bool:
        """Get ready for the next attempt to have this on the heap, and say whether it can."""
        return False

    def before_merging(self, ctx: AnyContext, key: Any, loops: bool) -> None:
        """This slot is about to get a value that depends on the path, or on a loop's iteration."""


class Knowledge(Store):
    """For the tag of a `Choice`, the values that it can still have on this path."""

    __slots__ = ()

    def is_live(self, key: Any) -> bool:
        return False


_NOWHERE = Store()
_NOWHERE.slots = {}


def _put(store: Store, key: Hashable, value: PyValue) -> None:
    if value is UNBOUND:
        store.slots.pop(key, None)
    else:
        store.slots[key] = value


class State:
    """The tree of versions, and the one that the current path has."""

    def __init__(self) -> None:
        self.root = self.now = Version(None, _NOWHERE, None, UNBOUND, UNBOUND)
        self.latest: dict[Hashable, Store] = {}  # by site
        self.clock = 0  # orders what the compiler does, and never goes back
        self.knowledge = Knowledge()
        self.create(self.knowledge, None, {})
        # For a test of which option a `Choice` is: its tag, and the tags if true and if false.
        self.implications: dict[Value, tuple[Value, tuple[int, ...], tuple[int, ...]]] = {}

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def write(self, store: Store, key: Hashable, value: PyValue) -> None:
        self.now = Version(self.now, store, key, store.slots.get(key, UNBOUND), value)
        _put(store, key, value)

    def mark(self) -> Version:
        """A version of its own, later than all that exists."""
        self.now = Version(self.now, _NOWHERE, None, UNBOUND, UNBOUND)
        return self.now

    def create(self, store: Store, site: Hashable, slots: dict[Any, PyValue]) -> None:
        store.born, store.site, store.slots = self.mark(), site, slots
        store.made_at, store.written_at, store.original = self.tick(), 0, 0
        store.origins = frozenset((site,))
        store.shared = store.is_outer = False
        self.latest[site] = store

    def move(self, target: Version) -> None:
        forward = []
        while not target.active:
            forward.append(target)
            target = target.parent
        version = self.now
        while version is not target:
            _put(version.store, version.key, version.old)
            version.active = False
            version = version.parent
        for version in reversed(forward):
            _put(version.store, version.key, version.new)
            version.active = True
        self.now = version

    def fork_of(self, versions: Sequence[Version]) -> Version:
        """Move to the latest version that all these descend from."""
        self.move(versions[0])
        fork, seen = versions[0], set()
        for version in versions[1:]:
            while not version.active and version not in seen:
                seen.add(version)
                version = version.parent
            if version.active and version.depth < fork.depth:
                fork = version
        self.move(fork)
        return fork


def writes(since: Version, versions: Sequence[Version]) -> Iterator[tuple[Store, PyValue]]:
    """The slots, of stores no younger than `since`, written on the way to any of the versions."""
    seen = {since}
    found: dict[tuple[int, Any], Store] = {}
    for version in versions:
        path = []
        while version not in seen:
            seen.add(version)
            path.append(version)
            version = version.parent
        for step in reversed(path):
            store = step.store
            if store is not _NOWHERE and store.born.depth <= since.depth:
                found[id(store), step.key] = store
    return ((store, key) for (_, key), store in found.items())
