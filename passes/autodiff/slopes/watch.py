"""Prepares a function for a derivative that is the function's own, and not only its path's."""

from __future__ import annotations

from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.clone import clone_function
from adsil.ir.build.normalise import normalise
from adsil.ir.module import Function, Module, Symbol
from adsil.ir.source import Location
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes.alarm import Alarm
from adsil.passes.autodiff.slopes.brackets import correct
from adsil.passes.autodiff.slopes.convergence import WIDEST_TOLERANCE
from adsil.passes.autodiff.slopes.decisions import band_of, may_decide
from adsil.passes.autodiff.slopes.dependence import Dependence, entered, functions_entered
from adsil.passes.autodiff.slopes.searches import find_searches
from adsil.passes.autodiff.slopes.subject import obstacle, subject_text


class Watched(NamedTuple):
    """`function` gives the counts of `alarm.COUNTS` after the results of the original."""

    function: Function
    request: Request
    subject: str  # for the remedy; empty if there is an obstacle
    obstacle: str
    place: Location  # of one decision, to blame if no remedy can run


def watch(module: Module, function: Function, request: Request, is_inner: bool) -> Watched | None:
    """Add a copy that counts its close decisions, unless no decision could ever be close."""
    originals = functions_entered(module, function)
    code = (instruction for original in originals for instruction in original.instructions())
    if not any(may_decide(i) or i.op is ops.alarm for i in code):
        return None
    scratch = Module()
    scratch.functions = module.functions | {f.name: clone_function(f) for f in originals}
    copies = [scratch.functions[original.name] for original in originals]
    for copy in copies:
        normalise(copy)
    dependence = Dependence(scratch, copies[0], request)
    if rewrites := [correct(search, dependence) for search in find_searches(dependence)]:
        for rewrite in rewrites:
            rewrite()
        dependence = Dependence(scratch, copies[0], request)
    alarm = Alarm(dependence)
    if not alarm.can_ring:
        return None
    reason = obstacle(scratch, copies[0])
    subject = "" if reason else subject_text(scratch, copies[0], request.outputs)
    if is_inner:
        _compare_once(dependence)
    place = alarm.place
    alarm.install()
    _adopt(module, scratch, copies)
    return Watched(copies[0], request, subject, reason, place)


def _compare_once(dependence: Dependence) -> None:
    """An outer guide would not know a band again in a pullback, which might then leave its tape."""
    for function in dependence.functions:
        for instruction in function.instructions():
            if instruction.op is ops.cmp and band_of(instruction, dependence, WIDEST_TOLERANCE):
                instruction.attrs = {**instruction.attrs, "once": True}


def _adopt(module: Module, scratch: Module, copies: list[Function]) -> None:
    """Add the copies under new names, by which they then call each other."""
    calls = [
        (i, callee) for f in copies for i in f.instructions() if (callee := entered(scratch, i))
    ]
    for copy in copies:
        module.add(copy)
    for call, callee in calls:
        key = "callee" if call.op is ops.call else "worker"
        call.attrs = {**call.attrs, key: Symbol(callee.name)}
