"""Refuses a change to something while Python still uses the copy of it that it was given.

A write to an array is found in the IR. Any other original is put in a list, and is compared with
its copy when the function ends. See `adsil.runtime.copies`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from adsil.api.staging.python_arguments import CallPacker
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.opaque import Request
from adsil.frontend.core.output import Unit
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.units import in_prologue
from adsil.frontend.core.values import PyValue, Refusal, is_label, kind_of
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.sequences import fold
from adsil.ir import ops
from adsil.ir.analysis.copies import stale_write, written_arrays
from adsil.ir.analysis.loops import Loops
from adsil.ir.errors import refusal
from adsil.ir.module import Function, Module
from adsil.ir.source import Location
from adsil.runtime.python_calls import StillAlike


def compare_at_end(ctx: Context, original: PyValue, ticket: PyValue, site: str) -> None:
    unit, here, entry = ctx.output.unit, ctx.builder.loc, (ticket, original)
    while unit.is_recursive and unit.outer:
        unit = unit.outer
    if type(original) is Closure:  # in a list, it would fix all the variables around it
        knowledge, key = ctx.state.knowledge, object()
        ctx.state.write(knowledge, key, key)
        unit.epilogue[key] = lambda: _compare(ctx, here, entry) if key in knowledge.slots else None
        return
    _originals(ctx, unit, site).append(ctx, entry)


def compare_on_return(ctx: Context, closure: Closure, ticket: PyValue, site: str) -> None:
    """For a closure that only some paths give away: as the call whose variables it has returns."""
    unit, here, parent = ctx.output.unit, ctx.builder.loc, closure.parent
    defaults = tuple(closure.defaults.values())
    if parent is None or not parent.is_running or parent.made_at < unit.clock:
        return
    if not all(kind_of(value) or is_label(value) for value in defaults):
        return
    site = f"{site} {ctx.position.path}"
    entries = _originals(ctx, unit, site)
    entries.append(ctx, (ticket, *defaults))

    def compare(index: PyValue, _: PyValue) -> None:
        entry: Any = entries.get(ctx, index)
        ticket, *values = entry
        named = dict(zip(closure.defaults, values, strict=True))
        _compare(ctx, here, (ticket, Closure(closure.source, parent, closure.home, named)))

    def finish() -> None:
        start = Savepoint(ctx)
        with ctx.at(here):
            try:
                fold(ctx, entries.length(ctx), None, compare)
            except Refusal:  # a variable no longer has a form that Python could be shown
                start.rewind(ctx)
            entries.truncate(ctx, 0)

    parent.epilogue[site] = finish


def _originals(ctx: Context, unit: Unit, site: str) -> HeapList:
    here = ctx.builder.loc
    if site not in unit.epilogue:
        layout = ctx.attempt.plan.lists.setdefault(site, Layout())
        heap_of(ctx).note_length(layout, None)
        with in_prologue(ctx, unit):
            unit.epilogue[site] = _Originals(ctx, here, HeapList.of(ctx, layout, ()))
    originals = unit.epilogue[site]
    assert isinstance(originals, _Originals)
    return originals.entries


class _Originals:
    def __init__(self, ctx: Context, here: Location, entries: HeapList) -> None:
        self._ctx, self._here, self.entries = ctx, here, entries

    def __call__(self) -> None:
        ctx, entries = self._ctx, self.entries
        with ctx.at(self._here):
            count = entries.length(ctx)
            fold(ctx, count, None, lambda n, _: _compare(ctx, self._here, entries.get(ctx, n)))


def _compare(ctx: Context, here: Location, entry: Any) -> None:
    with ctx.at(here):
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
