"""Refuses a write to an array while Python still uses the copy of it that it was given."""

from __future__ import annotations

from functools import partial

from adsil.ir.analysis.copies import stale_write, written_arrays
from adsil.ir.analysis.loops import Loops
from adsil.ir.errors import refusal
from adsil.ir.module import Function, Module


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
