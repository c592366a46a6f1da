"""Refuses a call in Python that leads back to a field which compiled code has assigned.

Python sees that change only when the whole call is over. A library's object may hold one of the
user's methods or closures, as a `LinearOperator` does.
"""

from __future__ import annotations

import gc
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.sources import is_foreign, is_ours
from adsil.frontend.core.values import Refusal
from adsil.frontend.python.objects.records import Record

_MAX_OBJECTS = 500  # that are looked through, the nearest first


def refuse_stale_fields(ctx: Context, things: Sequence[Any]) -> None:
    assigned = _assigned(ctx) if things else {}
    if not assigned:
        return
    found, names = _reached(things)
    for thing in found:
        for name in sorted(assigned.get(id(thing), set()) & names):
            message = f"this runs in Python, which would not see the new value of .{name}"
            raise Refusal(message, "assign it outside the compiled function, or pass the value")


def _assigned(ctx: Context) -> dict[int, set[str]]:
    """For each real object, by its id, the fields that have been assigned so far."""
    fields: dict[int, set[str]] = {}
    for staged, original in ctx.reads.originals.values():
        if type(staged) is Record and staged.written_at:
            while id(original) in ctx.reads.originals:
                original = ctx.reads.originals[id(original)][1]
            fields.setdefault(id(original), set()).update(staged.assigned)
    for holder, key in ctx.attempt.plan.changes.values():
        if type(key) is str:
            fields.setdefault(id(holder), set()).add(key)
    return fields


def _reached(things: Sequence[Any]) -> tuple[list[Any], set[str]]:
    """What they lead to, and the names in the user's code among that."""
    found, seen, names = list(things), set(map(id, things)), set[str]()
    for thing in found:
        if len(found) > _MAX_OBJECTS:
            break
        if type(thing) is FunctionType:
            if is_foreign(thing) or is_ours(thing):
                continue
            names |= (own := _names_in(thing.__code__))
            parts = [*(thing.__closure__ or ()), *map(thing.__globals__.get, own)]
            parts += (getattr(type(each), name, None) for each in found for name in own)
        elif isinstance(thing, type | ModuleType):
            continue
        else:
            parts = gc.get_referents(thing)
        for part in parts:
            if id(part) not in seen and gc.is_tracked(part):
                seen.add(id(part))
                found.append(part.fget if type(part) is property else part)
    return found, names


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*inner)
