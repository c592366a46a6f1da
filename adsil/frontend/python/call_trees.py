"""A tree of calls, which inlining would make as large as its leaves are many.

A function that has proved large is staged once more, as a recursive one is, and then shared.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import field
from typing import Any

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import PyValue, Scalar, Staged, python_type
from adsil.frontend.python.recursion import Recursion, Values, emit_call, outline
from adsil.structs import dataclass

LARGE = 60  # calls inside a function
_MAX_PARTS = 1000  # of the objects among its arguments

Inline = Callable[[Values], PyValue]


@dataclass
class _Trees:
    calls: int = 0  # so far, with each shared function counted as large
    large: set[Hashable] = field(default_factory=set)
    # Each with the parts of the objects that it was staged for. None stands for a refusal.
    shared: dict[Hashable, tuple[Recursion | None, list[Any]]] = field(default_factory=dict)


_trees = Local(lambda _: _Trees())


def call(ctx: Context, callee: Closure, values: Values, inline: Inline) -> PyValue:
    key, trees = (callee.source, callee.parent, callee.home), _trees(ctx)
    if key in trees.large and (shared := _shared(ctx, key, callee, values, inline)):
        trees.calls += LARGE
        return emit_call(ctx, shared, values)
    trees.calls = before = trees.calls + 1
    start = ctx.state.tick()
    result = inline(values)
    if trees.calls - before >= LARGE and (parts := _parts(values)) is not None:
        # One that changes an object would send it to the heap, where it is slower.
        changes = any(isinstance(part, Store) and part.written_at > start for part in parts)
        (trees.large.discard if changes else trees.large.add)(key)
    return result


def _shared(
    ctx: Context, key: Hashable, callee: Closure, values: Values, inline: Inline
) -> Recursion | None:
    """None where a call would not mean what inlining does."""
    unit, shared, parts = ctx.output.unit, _trees(ctx).shared, _parts(values)
    reads_variables = callee.parent is not None or ctx.attempt.plan.changes
    if parts is None or reads_variables or ctx.control.try_scope or unit.try_outside:
        return None
    if ctx.diagnostics:
        return None
    # Its code holds the fields of an object as they were, so it serves only while they stay.
    kinds = key, unit.finished_with, *map(python_type, values.values()), *map(id, parts)
    known = shared.get(kinds, (None,))[0]
    if known and known.function and ctx.module.functions.get(known.function.name) is known.function:
        known.admit(values)
        if not known.has_changed:
            known.function.attrs["noinline"] = True  # or the optimiser would grow the tree again
            return known
    if known or kinds not in shared:
        start = Savepoint(ctx)
        shared[kinds] = outline(ctx, key, callee, values, inline, known), parts
        if shared[kinds][0] is None:
            start.rewind(ctx)
    return shared[kinds][0]


def _parts(values: Values) -> list[Any] | None:
    """The objects among the arguments, and all that they hold. None if that is not known."""
    parts: list[Any] = []
    pending = [(value, False) for value in values.values()]
    for value, is_held in pending:
        if is_held or isinstance(value, Store):
            parts.append(value)
        if isinstance(value, Store):
            pending += [(part, True) for part in value.slots.values()]
        elif isinstance(value, tuple):
            pending += [(part, is_held) for part in value]
        elif isinstance(value, Staged) and not (type(value) is Scalar or hasattr(value, "rank")):
            return None
        if len(pending) > _MAX_PARTS:
            return None
    return parts
