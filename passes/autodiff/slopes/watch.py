"""Prepares a function for a derivative that is the function's own, and not only its path's."""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, auto
from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.clone import clone_function
from adsil.ir.build.normalise import normalise
from adsil.ir.module import Edge, Function, Module
from adsil.ir.source import Location
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes.alarm import COUNTS, Alarm, is_spent
from adsil.passes.autodiff.slopes.brackets import correct_all
from adsil.passes.autodiff.slopes.cutoffs import cutoff_of
from adsil.passes.autodiff.slopes.decisions import WIDEST_TOLERANCE, band_of, may_decide
from adsil.passes.autodiff.slopes.dependence import Dependence, adopt, functions_entered
from adsil.passes.autodiff.slopes.formulas import ahead_of
from adsil.passes.autodiff.slopes.narrowing import watch_margins
from adsil.passes.autodiff.slopes.rectifiers import expose_kinks
from adsil.passes.autodiff.slopes.roundings import smooth_roundings
from adsil.passes.autodiff.slopes.scans import watch_scans
from adsil.passes.autodiff.slopes.shifts import expose_shifts, is_shift
from adsil.passes.autodiff.slopes.sites import ONE_SIDE
from adsil.passes.autodiff.slopes.subject import obstacle, subject_text
from adsil.passes.autodiff.slopes.tolerances import expose_bands
from adsil.passes.base import Level
from adsil.passes.scalar.dce import DeadCode


class Slope(Flag):
    """What a derivative is of."""

    PATH = 0  # the path taken, which is all that a pass has
    FUNCTION = auto()
    INNER = auto()  # it is within code that is differentiated in turn
    SHOWN = auto()  # someone may look at its variables, and is warned if they show one side
    SPARSE = auto()  # its pattern has no entries for a search that is only found by differences
    ALONE = auto()  # nobody wants the value, so only a remedy need compute it


class Watched(NamedTuple):
    """`function` gives the counts of `alarm.COUNTS` after the results of the original."""

    function: Function
    request: Request
    subject: str  # for the remedy; empty if there is an obstacle
    obstacle: str
    place: Location  # of a search or else a decision, to blame if no remedy can run
    has_meter: bool  # which it gives just before the counts

    @property
    def own_results(self) -> int:
        return len(self.function.result_types) - len(COUNTS) - self.has_meter


def watch(module: Module, function: Function, request: Request, slope: Slope) -> Watched | None:
    """Add a copy that counts its close decisions, unless no decision could ever be close."""
    originals = functions_entered(module, function)
    code = (instruction for original in originals for instruction in original.instructions())
    if not any(may_decide(i) or i.op is ops.alarm or is_shift(i) for i in code):
        return None
    for original in originals:  # in place, since it may then need no watch at all
        expose_kinks(original)
    scratch = Module()
    scratch.functions = module.functions | {f.name: clone_function(f) for f in originals}
    copies = [scratch.functions[original.name] for original in originals]
    dependence = correct_searches(scratch, copies[0], request)
    alarm = Alarm(dependence)
    if not alarm.can_ring:
        return None
    reason = obstacle(scratch, copies[0])
    has_remedy = Slope.FUNCTION in slope and not reason
    subject = subject_text(scratch, copies[0], request.outputs) if has_remedy else ""
    if Slope.INNER in slope:
        _compare_once(dependence)
    place = alarm.place
    # Observers would get in the way of someone who steps through the pullback.
    has_meter = alarm.install(None if Slope.SHOWN in slope else module)
    if Slope.SHOWN in slope:
        _warn_of_one_side(copies[0])
    adopt(module, copies)
    return Watched(copies[0], request, subject, reason, place, has_meter)


def correct_searches(module: Module, root: Function, request: Request) -> Dependence:
    """Rewrites in place. Each search leaves an `alarm` instruction, at the line that decides it."""
    for function in functions_entered(module, root):
        normalise(function)
    dependence = Dependence(module, root, request)

    def rewritten(*rewrites: Callable[[Dependence], bool]) -> Dependence:
        found = dependence
        for rewrite in rewrites:
            found = Dependence(module, root, request) if rewrite(found) else found
        return found

    before = dependence = rewritten(expose_bands, smooth_roundings)
    dependence = rewritten(correct_all)
    if dependence is not before:  # only now does a search's result move, and pass on a derivative
        dependence = rewritten(partial(expose_bands, before=before), smooth_roundings)
    return rewritten(watch_margins, watch_scans, expose_shifts)


def expose_searches(module: Module, root: Function, request: Request) -> None:
    """For a sparsity pattern: a search's result comes to depend on what its derivative does."""
    for function in correct_searches(module, root, request).functions:
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if not is_spent(i)]
        DeadCode().run(function, Level.O2)


def _warn_of_one_side(root: Function) -> None:
    """As the function ends, which is before its pullback starts."""
    for end in [block.terminator for block in root.blocks if block.terminator.op is ops.return_]:
        with ahead_of(root, end) as builder:
            rings = [builder.cmp("ge", count, 1.0) for count in end.operands[-len(COUNTS) :]]
            warning, after = root.add_block("warn"), root.add_block("warned")
            builder.cond_br(builder.op(ops.or_, *rings), Edge(warning), Edge(after))
            builder.block = warning
            builder.emit(ops.callback, host=ONE_SIDE + root.name, types=())
            builder.br(after)
            builder.block = after


def _compare_once(dependence: Dependence) -> None:
    """An outer guide would not know a band again in a pullback, which might then leave its tape."""
    for function in dependence.functions:
        for instruction in function.instructions():
            if instruction.op is ops.cmp and (
                band_of(instruction, dependence, WIDEST_TOLERANCE)
                or cutoff_of(instruction, dependence)
            ):
                instruction.attrs = {**instruction.attrs, "once": True}
