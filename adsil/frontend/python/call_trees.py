"""A tree of calls, which inlining would make as large as its leaves are many.

A function that has proved large is staged once more, as a recursive one is, and then shared. So is
one that a long program keeps calling with the same constants, which it then keeps.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import field
from itertools import accumulate
from typing import Any

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import is_in_try
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import Choice, PyValue, Scalar, Staged, kind_of, python_type
from adsil.frontend.python.recursion import Recursion, Values, emit_call, outline
from adsil.ir.module import Const
from adsil.structs import dataclass

LARGE = 60  # calls inside a function
# In instructions. A shorter program is optimised as a whole, and gains from each copy.
LONG_PROGRAM, MOST_COPIED, WORTH_A_CALL = 2000, 500, 100
_MAX_PARTS = 1000  # of the objects among its arguments

Inline = Callable[[Values], PyValue]


@dataclass
class _Trees:
    calls: int = 0  # so far, with each shared function counted as large
    large: set[Hashable] = field(default_factory=set)
    # For a function and its constants, the size of the copy at each site.
    copies: dict[Hashable, dict[Hashable, int]] = field(default_factory=dict)
    # Each with the parts of the objects that it was staged for. None stands for a refusal.
    shared: dict[Hashable, tuple[Recursion | None, list[Any]]] = field(default_factory=dict)


_trees = Local(lambda _: _Trees())


def call(ctx: Context, callee: Closure, values: Values, inline: Inline) -> PyValue:
    key, trees = (callee.source, callee.parent, callee.home), _trees(ctx)
    if key in trees.large and (shared := _shared(ctx, key, callee, values, inline)):
        trees.calls += LARGE
        return emit_call(ctx, shared, values)
    alike, site = (key, *map(_constants_of, values.values())), ctx.position.site()
    if _is_repetitive(ctx, trees.copies.get(alike, {}), site) and (
        shared := _shared(ctx, key, callee, values, inline, alike)
    ):
        return emit_call(ctx, shared, values)
    trees.calls = before = trees.calls + 1
    start, variables = Savepoint(ctx), dict(values)
    result = inline(variables)
    if trees.calls - before >= LARGE:
        (trees.large.add if _only_reads(variables, start) else trees.large.discard)(key)
    if not ctx.options.variables and (size := start.built(ctx)) >= WORTH_A_CALL:
        if _only_reads(values, start) and not _has_objects(result):
            trees.copies.setdefault(alike, {})[site] = size
        else:
            trees.copies.pop(alike, None)
    return result


def _only_reads(values: Values, since: Savepoint) -> bool:
    """A shared function that changed an object would send it to the heap, where it is slower."""
    parts = _parts(values)
    return parts is not None and not any(
        isinstance(part, Store) and part.written_at > since.clock for part in parts
    )


def _has_objects(value: PyValue) -> bool:
    """A call could only give copies of those."""
    if isinstance(value, tuple) or type(value) is Choice:
        return any(map(_has_objects, value if isinstance(value, tuple) else value.options))
    return isinstance(value, Store)


def _constants_of(value: PyValue) -> Hashable:
    """Equal for two arguments of which the same is known while compiling."""
    if type(value) is Scalar:
        return value.value.type, value.numpy, value.known
    if isinstance(value, tuple):
        return tuple(map(_constants_of, value))
    if isinstance(value, Staged) and hasattr(value, "rank"):
        return tuple(size if type(size) is Const else None for size in value.shape)  # type: ignore[attr-defined]
    is_plain = type(value) is str or kind_of(value)
    return repr(value) if is_plain else id(value)


def _is_repetitive(ctx: Context, copies: dict[Hashable, int], site: Hashable) -> bool:
    """A copy at this very site is from a round that was thrown away."""
    if sum(copies.values()) - copies.get(site, 0) < MOST_COPIED:
        return False
    blocks = (block for function in ctx.module.functions.values() for block in function.blocks)
    return any(size >= LONG_PROGRAM for size in accumulate(len(b.instructions) for b in blocks))


def _shared(
    ctx: Context,
    key: Hashable,
    callee: Closure,
    values: Values,
    inline: Inline,
    constants: Hashable = None,
) -> Recursion | None:
    """None where a call would not mean what inlining does."""
    unit, shared, parts = ctx.output.unit, _trees(ctx).shared, _parts(values)
    reads_variables = callee.parent is not None or ctx.attempt.plan.changes
    if parts is None or reads_variables or is_in_try(ctx):
        return None
    if ctx.diagnostics:
        return None
    # Its code holds the fields of an object as they were, so it serves only while they stay.
    kinds = key, constants, unit.finished_with, *map(python_type, values.values()), *map(id, parts)
    known = shared.get(kinds, (None,))[0]
    if known and known.function and ctx.module.functions.get(known.function.name) is known.function:
        known.admit(values)
        if not known.has_changed:
            # Or the optimiser would grow the tree again.
            known.function.attrs |= {"noinline": True, "shared": True}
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
