"""Restaging: what one attempt to stage a program finds out, and leaves to the next.

An attempt that finds that an object must live on the heap, or that a heap slot needs a wider
type, has built wrong code. It counts a *revision*, runs on to find more, and is thrown away.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from adsil.frontend.core.state import Store
from adsil.ir.errors import Diagnostic


class Layout:
    """The aval of what some slots hold: the items of some lists, or one field of a class."""

    def __init__(self) -> None:
        self.aval: Any = None
        self.lengths: set[int | None] = set()  # that the lists can have; None for any
        self.is_written = False
        self.is_initialised = False  # of a field: an object has been made with it
        self._leader = self

    @property
    def leader(self) -> Layout:
        layout = self
        while layout._leader is not layout:
            layout = layout._leader
        return layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.leader is other.leader

    __hash__ = None  # type: ignore[assignment]


class Part(enum.Enum):
    WHOLE = enum.auto()
    END = enum.auto()  # what is appended to a list that is never read, however long that grows


class Change(NamedTuple):
    """Something outside the arguments that the program changes, so that it is staged like one.

    It is the variable `key` of a real `holder`, or with a `Part` a real list or dict.
    """

    holder: Any
    key: str | Part

    @property
    def place(self) -> tuple[int, str | Part]:
        return id(self.holder), self.key


class HeapPlan:
    """Which allocation sites go to the heap, and their layouts. It outlives each attempt."""

    def __init__(self) -> None:
        self.interned: dict[Hashable, int] = {}
        self.sites: set[Hashable] = set()  # what is made there goes to the heap
        self.tables: set[Hashable] = set()  # those of the dicts whose keys are not fixed
        self.lists: dict[Hashable, Layout] = {}
        self.objects: dict[Hashable, dict[Any, Layout]] = {}
        self.keeps_classes = False  # whether a slot says if its number is Python's or NumPy's
        self.changes: dict[Hashable, Change] = {}  # by place
        self.in_python: dict[int, Any] = {}  # real containers of which Python makes every use
        self.unfit: dict[int, Any] = {}  # those that were changed and cannot be written back
        self._laid_out = 0

    def better_in_python(self) -> dict[int, Any]:
        """The real containers that may be why the program was refused."""
        changed = (c.holder for c in self.changes.values() if c.key is Part.WHOLE and self.tables)
        return self.unfit | {id(holder): holder for holder in changed if isinstance(holder, dict)}

    def drop_stale_layouts(self) -> None:
        """Forget the layouts if more has gone to the heap: they describe it as it was."""
        if self._laid_out < (size := len(self.sites) + len(self.tables) + self.keeps_classes):
            self._laid_out = size
            self.lists.clear()
            self.objects.clear()


class Attempt:
    """One run of the evaluator over a program. Its code is good if it made no `revisions`."""

    def __init__(self, plan: HeapPlan, deferred: frozenset[Diagnostic]) -> None:
        plan.drop_stale_layouts()
        self.plan = plan
        self.deferred = deferred  # the refusals that fail only if they are reached
        self.put_off = 0  # how often one of them has been met
        self.revisions = 0
        self.is_partial = False  # a path stops at a call in Python whose outcome is yet to be seen
        self.wanted_constants = False  # so an eager attempt may succeed where this is refused
        self.stops = False  # StopIteration has been raised
        self.shared: list[Store] = []  # in the order of their marking, to take it back

    def require_sites(self, sites: Iterable[Hashable]) -> None:
        """What is made at these sites goes to the heap, from the next attempt on."""
        self.plan.sites.update(sites)
        self.revisions += 1

    def intern(self, key: Hashable) -> int:
        """A small name for a key, the same in every attempt."""
        return self.plan.interned.setdefault(key, len(self.plan.interned) + 1)
