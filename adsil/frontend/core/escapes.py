"""Escape analysis: the changes to a store that send it to the heap.

A list or an object is dissolved into its slots for as long as that is exact. It stops being so
when the store is changed while a copy stands in for it (see `state.Store`).
"""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any

from adsil.frontend.core.attempt import Change, Part
from adsil.frontend.core.context import Context
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import PyValue, Refusal

_PASSED = (list, dict, OrderedDict, defaultdict)  # the containers that are written back
NUMBERED = "numbered"  # among the plan's sites, if a copy must say whose it is


def original_part(ctx: Context, node: Any) -> list[PyValue]:
    """The last part of a list, a dict or an object that travels, if the program needs that."""
    return [node.original] if NUMBERED in ctx.attempt.plan.sites else []


def note_read(ctx: Context, store: Store, key: Hashable) -> None:
    """If this is an argument, a call in Python may have changed the real one. None is all keys."""
    if type(store.original) is int and store.original > 0 and ctx.position.activation:
        ctx.reads.argument_uses[store.original, key] = ctx.state.clock, ctx.builder.loc


def write(ctx: Context, store: Store, key: Hashable, value: PyValue) -> None:
    """Change a slot as the program does."""
    if store.shared or store.made_at < ctx.output.unit.clock or store.is_outer:
        before_change(ctx, store)
    store.written_at = ctx.state.tick()
    ctx.state.write(store, key, value)
    if ctx.options.variables:
        ctx.name_slot(store, key)


def before_change(ctx: Context, store: Store) -> None:
    unit = ctx.output.unit
    if store.is_outer:
        real = ctx.reads.fixed.get(id(store))
        if type(real) not in _PASSED or id(real) in ctx.reads.fixed:
            _note_unfit(ctx, real)
            raise changes_outer(store.python_type())
        note_change(ctx, Change(real, Part.WHOLE), store)
        return
    if store.made_at < unit.clock and not unit.is_recursive:
        kind = store.python_type().__name__.replace("Activation", "variable")
        raise Refusal(
            f"this changes a {kind} from outside the function that is being transformed",
            "return the new value instead",
        )
    escape(ctx, store)


def note_change(ctx: Context, change: Change, copy: Store) -> None:
    """From the next attempt on this is passed in and written back. Until then `copy` serves."""
    unit = ctx.output.unit
    if ctx.reads.is_snapshot(change.holder):
        _note_unfit(ctx, change.holder)
        raise changes_outer(type(change.holder))
    if not (ctx.output.root if unit.is_recursive else unit).writes_back:
        raise cannot_change(change)
    ctx.attempt.plan.changes[change.place] = change
    ctx.attempt.revisions += 1
    copy.is_outer, copy.born, copy.made_at = False, ctx.state.root, sys.maxsize
    ctx.reads.copies[change.place] = copy


def _note_unfit(ctx: Context, real: object) -> None:
    if real is not None and id(real) not in ctx.reads.fixed:
        whole = ctx.reads.original_of(real)
        ctx.attempt.plan.unfit[id(whole)] = whole


def cannot_change(change: Change) -> Refusal:
    what = change.key if type(change.key) is str else f"this {type(change.holder).__name__}"
    return Refusal(
        f"cannot change {what.replace('cell_contents', 'this variable')} here, from inside a "
        "mapped function or a derivative rule",
        "return the new value instead",
    )


def escape(ctx: Context, store: Store) -> None:
    """Send a store to the heap, with all that it may be a copy of."""
    if not store.move_to_heap(ctx):
        ctx.attempt.wanted_constants = True
        kind = store.python_type().__name__.replace("Activation", "variable of a closure")
        raise Refusal(
            f"cannot change a {kind} that is reached by a run-time choice, index or recursion",
            "keep the changing value in a list or an object",
        )
    ctx.attempt.require_sites(store.origins)


def share(ctx: Context, store: Store) -> None:
    """A copy now stands beside a store, so neither may change, even in a later iteration."""
    if any(store.made_at < loop.clock < store.written_at for loop in ctx.loops.open):
        escape(ctx, store)
    if not store.shared:
        store.shared = True
        ctx.attempt.shared.append(store)


def changes_outer(cls: type) -> Refusal:
    return Refusal(
        f"cannot change this {cls.__name__}, which was made outside the compiled function",
        "change a copy, or keep the values in a list, a dict or an object of your own",
    )
