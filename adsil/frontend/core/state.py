"""The mutable state of the program being compiled, on each of its paths.

All of it lives in the slots of `Store`s. Every write is a node of a tree, so a path's state is
one pointer, and moving between paths costs only the writes in which they differ.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from adsil.frontend.core.values import UNBOUND, Refusal, Staged

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context


class Version:
    """The state after one write. It is `active` while that write is in force."""

    __slots__ = ("active", "depth", "key", "new", "old", "parent", "store")

    def __init__(self, parent: Any, store: Any, key: Hashable, old: Any, new: Any) -> None:
        self.parent: Version = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.store: Store = store
        self.key = key
        self.old = old
        self.new = new
        self.active = True


class Store(Staged):
    """Something with identity and slots.

    `site` names the code that made it. Where paths meet, or in a run-time list, a store travels
    as a copy. That is exact until one of the two is changed, so both are then marked `shared`, and
    a change sends all that comes from their `origins` to the heap.
    """

    __slots__ = ("born", "is_outer", "made_at", "origins", "shared", "site", "slots", "written_at")

    born: Version
    made_at: int  # this and `written_at` are readings of `State.clock`
    written_at: int
    site: Hashable
    origins: frozenset[Hashable]
    shared: bool
    is_outer: bool  # it stands for an object that did not come with the arguments
    slots: dict[Any, Any]

    def is_live(self, key: Any) -> bool:
        """Whether anything may read this slot again."""
        return True

    def move_to_heap(self, ctx: Context) -> None:
        """The next pass will have this on the heap. Do what lets this pass run on."""
        ctx.wanted_constants = True
        kind = self.python_type().__name__.replace("Activation", "variable of a closure")
        raise Refusal(
            f"cannot change a {kind} that is reached by a run-time choice, index or recursion",
            "keep the changing value in a list or an object",
        )

    def before_merging(self, ctx: Context, key: Any, loops: bool) -> None:
        """This slot is about to get a value that depends on the path, or on a loop's iteration."""


_NOWHERE = Store()
_NOWHERE.slots = {}


def _put(store: Store, key: Hashable, value: Any) -> None:
    if value is UNBOUND:
        store.slots.pop(key, None)
    else:
        store.slots[key] = value


class State:
    def __init__(self) -> None:
        self.root = self.now = Version(None, _NOWHERE, None, UNBOUND, UNBOUND)
        self.latest: dict[Hashable, Store] = {}  # by site
        self.clock = 0  # orders what the compiler does, and never goes back

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def write(self, store: Store, key: Hashable, value: Any) -> None:
        self.now = Version(self.now, store, key, store.slots.get(key, UNBOUND), value)
        _put(store, key, value)

    def mark(self) -> Version:
        """A version of its own, later than all that exists."""
        self.now = Version(self.now, _NOWHERE, None, UNBOUND, UNBOUND)
        return self.now

    def create(self, store: Store, site: Hashable, slots: dict[Any, Any]) -> None:
        store.born, store.site, store.slots = self.mark(), site, slots
        store.made_at, store.written_at = self.tick(), 0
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


def writes(since: Version, versions: Sequence[Version]) -> Iterator[tuple[Store, Any]]:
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
