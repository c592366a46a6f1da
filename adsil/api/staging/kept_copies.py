"""Refuses a change to something while Python still uses the copy of it that it was given.

A write to an array is found in the IR. Any other original is put in a list, and is compared with
its copy when the function ends. Until then Python is shown any changes.
See `adsil.runtime.copies`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from adsil.api.staging.python_arguments import CallPacker
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.opaque import Request, in_python
from adsil.frontend.core.state import Store
from adsil.frontend.core.units import in_prologue
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.records import HeapObject
from adsil.frontend.python.objects.sequences import fold
from adsil.ir import ops
from adsil.ir.analysis.copies import stale_write, written_arrays
from adsil.ir.analysis.loops import Loops
from adsil.ir.errors import refusal
from adsil.ir.module import Function, Module
from adsil.ir.source import Location
from adsil.runtime import kept_code
from adsil.runtime.python_calls import WATCHED, StillAlike

_FOLLOWED = "followed"  # with a site among the plan's, if its originals change after they are kept
_followed = Local(
    lambda ctx: sorted(
        s[1] for s in ctx.attempt.plan.sites if type(s) is tuple and s and s[0] is _FOLLOWED
    )
)


def compare_at_end(ctx: Context, original: PyValue, ticket: PyValue, site: str) -> None:
    if (_FOLLOWED, site) not in ctx.attempt.plan.sites and _may_change(original, set()):
        ctx.attempt.require_sites([(_FOLLOWED, site)])
    at_end(ctx, site, (ticket, original), partial(_compare, ctx))


def _may_change(value: PyValue, seen: set[int]) -> bool:
    """Whatever is changed once it is among the entries goes to the heap."""
    if isinstance(value, Store) and id(value) not in seen:
        seen.add(id(value))
        return bool(getattr(value, "moved", None)) or _may_change((*value.slots.values(),), seen)
    if isinstance(value, tuple):
        return any(_may_change(item, seen) for item in value)
    return isinstance(value, HeapList | HeapObject)


def show_changes(ctx: Context) -> None:
    """Before a call in Python that may read the copies that it has kept lately."""
    for site in _followed(ctx):
        entries = _entries(ctx, site, partial(_compare, ctx))
        if entries.layout.leader.aval is not None:
            _show_latest(ctx, entries)


def _show_latest(ctx: Context, entries: HeapList) -> None:
    count = entries.length(ctx)

    def show(back: PyValue, _: None) -> None:
        entry = entries.get(ctx, ctx.binary("sub", ctx.binary("sub", count, 1), back))
        in_python(ctx, kept_code.show, [entry], uses_result=False)

    fold(ctx, ctx.call(min, [count, WATCHED]), None, show)


def at_end(ctx: Context, site: str, entry: PyValue, action: Callable[[Any], None]) -> None:
    """As the function ends, stage `action` for each entry that this site has been given."""
    _entries(ctx, site, action).append(ctx, entry)


def _entries(ctx: Context, site: str, action: Callable[[Any], None]) -> HeapList:
    unit = ctx.output.unit
    while unit.is_recursive and unit.outer:
        unit = unit.outer
    if site not in unit.epilogue:
        layout, here = ctx.attempt.plan.lists.setdefault(site, Layout()), ctx.builder.loc
        heap_of(ctx).note_length(layout, None)
        with in_prologue(ctx, unit):
            unit.epilogue[site] = _Entries(ctx, here, HeapList.of(ctx, layout, ()), action)
    found = unit.epilogue[site]
    assert isinstance(found, _Entries)
    return found.entries


class _Entries:
    def __init__(
        self, ctx: Context, here: Location, entries: HeapList, action: Callable[[Any], None]
    ) -> None:
        self._ctx, self._here, self.entries, self._action = ctx, here, entries, action

    def __call__(self) -> None:
        ctx, entries = self._ctx, self.entries
        with ctx.at(self._here):
            fold(ctx, entries.length(ctx), None, lambda n, _: self._action(entries.get(ctx, n)))


def _compare(ctx: Context, entry: Any) -> None:
    packer = CallPacker(ctx, Request(None, entry, {}, None, False, None))
    packer.messages = set(range(len(packer.packed.values)))
    packer.detach_messages()
    host = ctx.output.host(StillAlike(packer.packed.treedef))
    ctx.builder.emit(ops.callback, *packer.packed.values, host=host, types=(), readonly=True)


def refuse_stale_copies(module: Module, root: Function) -> None:
    written = partial(written_arrays, module)
    for function in module.reachable([root.name]):
        calls = [(b, i) for b in function.blocks for i in b.instructions if "keeps" in i.attrs]
        loops = Loops(function) if calls else None
        for block, call in calls:
            assert loops is not None
            arrays = [call.operands[position] for position in call.attrs["keeps"]]
            acts = call.attrs.keys().isdisjoint(("pure", "observes"))
            keepers = None if acts else call.results[1:]
            if write := stale_write(loops, block, call, arrays, keepers, written):
                message = "this changes an array that a call in Python has kept a copy of"
                raise refusal(write.loc, message, "give that call a copy, or make it again here")
