"""Escape analysis: the changes to a store that send it to the heap.

A list or an object is dissolved into its slots for as long as that is exact. It stops being so
when the store is changed while a copy stands in for it (see `state.Store`).
"""

from __future__ import annotations

from collections.abc import Hashable

from adsil.frontend.core.context import Context
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import PyValue, Refusal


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
        raise changes_outer(store.python_type())
    if store.made_at < unit.clock and not unit.is_recursive:
        kind = store.python_type().__name__.replace("Activation", "variable")
        raise Refusal(
            f"this changes a {kind} from outside the function that is being transformed",
            "return the new value instead",
        )
    escape(ctx, store)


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
        f"cannot change this {cls.__name__}: it is a global or comes from a closure",
        "pass it as an argument, or return the new value",
    )
