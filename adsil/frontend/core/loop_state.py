"""The variables and fields that a run-time loop carries, and their avals at its header."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from adsil.frontend.core import abstract
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.position import Activation
from adsil.frontend.core.state import Store, Version, writes
from adsil.frontend.core.values import UNBOUND, Scalar, Staged
from adsil.frontend.core.widening import Widener
from adsil.ir.module import Value
from adsil.structs import dataclass


@dataclass
class Carried:
    """A loop-carried slot."""

    store: Store
    key: Any
    aval: Any  # None until a value has been seen


# What each loop carried when it was last staged, by its site.
_hints: Local[dict[Hashable, list[Carried]]] = Local(lambda _: {})


class Header:
    """What one run-time loop carries."""

    def __init__(self, ctx: Context, site: Hashable) -> None:
        self.ctx = ctx
        self.site = site
        self.slots: dict[tuple[int, Any], Carried] = {}
        self.fork: Version = ctx.state.mark()
        self.widener = Widener(ctx, self.fork.depth, grows=True)
        # Starting from what an earlier round of the enclosing loop found keeps a nest polynomial.
        for hint in _hints(ctx).get(site, ()):
            store = hint.store
            if not store.born.active and type(store) is Activation:
                store = ctx.state.latest.get(store.site, store)
            if store.born.active and not store.is_outer and store.is_live(hint.key):
                self.slots[id(store), hint.key] = Carried(store, hint.key, hint.aval)

    def widen(self) -> bool:
        """Make the avals fit the current values, and say whether they had to change."""
        changed = False
        self.widener.again = True
        while self.widener.again:
            self.widener.again = False
            self.widener.next_path()
            for slot in self.slots.values():
                value = slot.store.slots.get(slot.key, UNBOUND)
                aval = abstract.generalise(self.widener.absorb(slot.aval, value))
                changed |= aval is not slot.aval
                slot.aval = aval
        return changed

    def find_new_slots(self) -> bool:
        ctx, latch = self.ctx, self.ctx.state.now
        new = [
            (store, key, store.slots.get(key, UNBOUND))
            for store, key in writes(self.fork, [latch])
            if (id(store), key) not in self.slots and store.is_live(key)
        ]
        if not new:
            return False
        ctx.state.move(self.fork)
        new = [
            (store, key, last)
            for store, key, last in new
            if type(last) is float
            or not abstract.same_constant(last, store.slots.get(key, UNBOUND))
        ]
        ctx.state.move(latch)
        for store, key, _ in new:
            store.before_merging(ctx, key, loops=True)
            self.slots[id(store), key] = Carried(store, key, None)
        return bool(new)

    def count_new_arrays(self) -> int:
        """At the latch: the slots that hold an array, but held a number before the loop."""
        state, latch = self.ctx.state, self.ctx.state.now
        last = ((slot, slot.store.slots.get(slot.key)) for slot in self.slots.values())
        arrays = [s for s, v in last if isinstance(v, Staged) and v.python_type() is np.ndarray]
        if not arrays:
            return 0
        state.move(self.fork)
        count = sum(isinstance(s.store.slots.get(s.key), (int, float, Scalar)) for s in arrays)
        state.move(latch)
        return count

    def arguments(self) -> list[Value]:
        flat: list[Value] = []
        for slot in self.slots.values():
            value = slot.store.slots.get(slot.key, UNBOUND)
            abstract.flatten(self.ctx, slot.aval, value, flat, self.fork.depth)
        return flat

    def enter(self, params: list[Value]) -> None:
        ctx, flat = self.ctx, iter(params)
        for slot in self.slots.values():
            ctx.state.write(slot.store, slot.key, abstract.rebuild(ctx, slot.aval, flat))
        if ctx.options.variables:
            ctx.name_merged([(slot.store, slot.key) for slot in self.slots.values()])

    def leave_hints(self) -> None:
        _hints(self.ctx)[self.site] = [
            Carried(slot.store, slot.key, abstract.without_run_time_facts(slot.aval))
            for slot in self.slots.values()
            if all(map(_outlives_round, abstract.walk(slot.aval)))
        ]


def _outlives_round(aval: abstract.AbstractValue) -> bool:
    if type(aval) is abstract.Fixed:
        return aval.value is UNBOUND or not isinstance(aval.value, Staged)
    return type(aval) is not abstract.Node or not aval.origins
