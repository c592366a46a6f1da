"""Changes to what lies outside the arguments: globals, closures, and the objects that they hold.

The real object stays what the program handles. A variable, list or dict that is changed has a
staged copy, which the caller passes in and writes back. A variable's is a list of one item.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from adsil.frontend.core import escapes
from adsil.frontend.core.attempt import Change, Part
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import usable
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Choice, PyValue
from adsil.frontend.python.objects.lists import List
from adsil.introspection import Unset


def _variable(how: str, holder: Any, key: Any) -> Change | None:
    """The variable that a read finds, which several kinds of read may share."""
    if how == "global":
        return Change(holder.__globals__, key)
    if how == "cell":
        return Change(holder.__closure__[key], "cell_contents")
    if how == "member":
        return next((Change(base, key) for base in holder.__mro__ if key in vars(base)), None)
    if how not in ("field", "attribute"):
        return None
    return Change(vars(holder) if type(holder) is ModuleType else holder, key)


def _guard_route(ctx: Context, how: str, holder: Any, key: Any) -> None:
    """That a read leads to the same holder on each call."""
    if how == "cell":
        ctx.reads.read("item", ctx.reads.read("attribute", holder, "__closure__").value, key)
    elif how == "member":
        ctx.reads.read("owner", holder, key)
    elif how == "global" or type(holder) is ModuleType:
        ctx.reads.read("attribute", holder, "__globals__" if how == "global" else "__dict__")


def copy_of(ctx: Context, change: Change) -> Any:
    """None unless the program changes it."""
    copy = ctx.reads.copies.get(change.place)
    if copy is not None:
        ctx.reads.read("changed", change.holder, change.key)
    return getattr(copy, "moved", None) or copy


def current(ctx: Context, how: str, holder: Any, key: Any) -> PyValue:
    """What a read finds, if the program assigns that variable; otherwise NotImplemented."""
    change = _variable(how, holder, key)
    if change is None or all(
        other.key != change.key for other in ctx.attempt.plan.changes.values()
    ):
        return NotImplemented
    _guard_route(ctx, how, holder, key)  # a namesake must not turn out to be the same variable
    if change.place not in ctx.reads.copies:
        return NotImplemented
    value = usable(ctx, copy_of(ctx, change).get(ctx, 0))
    if type(value) is Choice:
        options = [UNBOUND if option is Unset else option for option in value.options]
        return Choice(value.tag, options, value.possible)
    return UNBOUND if value is Unset else value


def assign(ctx: Context, how: str, holder: Any, key: Any, value: PyValue) -> None:
    """Set what this read would find, or with UNBOUND delete it."""
    change, unit = _variable(how, holder, key), ctx.output.unit
    assert change is not None
    _guard_route(ctx, how, holder, key)
    if change.place not in ctx.reads.copies:
        escapes.note_change(ctx, change, List(ctx, list, [value]))
    copy = copy_of(ctx, change)
    if isinstance(copy, Store) and copy.made_at < unit.clock and not unit.is_recursive:
        raise escapes.cannot_change(change)
    copy.set(ctx, 0, Unset if value is UNBOUND else value)


def assigned_fields(ctx: Context, instance: Any) -> list[str]:
    changes = ctx.attempt.plan.changes.values()
    return [c.key for c in changes if c.holder is instance and isinstance(c.key, str)]


def end_of(ctx: Context, items: PyValue) -> Any:
    """What to append to, for a list."""
    if type(items) is not list or id(items) in ctx.reads.fixed:
        return ctx.view(items)
    if (whole := copy_of(ctx, Change(items, Part.WHOLE))) is not None:
        return whole
    if id(items) in ctx.reads.views:
        return ctx.view(items)
    end = Change(items, Part.END)
    if end.place not in ctx.reads.copies:
        escapes.note_change(ctx, end, List(ctx, list, ()))
    return copy_of(ctx, end)


def before_reading(ctx: Context, items: Any) -> None:
    """A list that is read as well as appended to must be passed whole."""
    if ctx.attempt.plan.changes.pop(Change(items, Part.END).place, None):
        whole = Change(items, Part.WHOLE)
        ctx.attempt.plan.changes[whole.place] = whole
        ctx.attempt.revisions += 1
