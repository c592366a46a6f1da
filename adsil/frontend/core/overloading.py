"""Finds what the user has asked to compile in place of a function."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from adsil import overloads
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.values import PyValue

_entered: Local[frozenset[int]] = Local(lambda _: frozenset())


def inside(ctx: Context, replacement: object) -> AbstractContextManager[None]:
    """Here the function that it replaces is the original."""
    return _entered.replaced(ctx, _entered(ctx) | {id(replacement)})


def is_overloaded(ctx: Context, target: object) -> bool:
    name = overloads.names.get(id(target))
    return name is not None and id(overloads.replacements[name]) not in _entered(ctx)


def call_overload(
    ctx: Context, target: object, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    def read(table: str) -> Any:
        holder = ctx.reads.read("attribute", overloads, table).value
        return ctx.reads.read("item", holder, overloads.names[id(target)]).value

    read("targets")
    replacement = read("replacements")
    if hasattr(replacement, "roles"):  # it enters by itself, so that its rules may call the target
        return ctx.call(replacement, args, kwargs)
    with inside(ctx, replacement):
        return ctx.call(replacement, args, kwargs)
