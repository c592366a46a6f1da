"""The guide's one rule, by which a close decision falls as in the nudged lane, and its log."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F64, I1, I64, array_type
from adsil.passes.autodiff.slopes.formulas import FALSE, TRUE, both, choose, either, negated, size
from adsil.passes.autodiff.slopes.sites import CUTOFFS, FIRST_SITE, LIVE, TIE_WEIGHT, bit_of
from adsil.passes.autodiff.terms import Term

LOG = array_type(F64, 1)


class Controls(NamedTuple):
    """Those that are no constants are the last parameters of every guided function."""

    is_swapped: Value  # the twins are the base, and the real lane is nudged
    reach: Value  # what counts as close: up to `TIES`, `BANDS` or `CUTOFFS`
    sharpness: Value  # the factor on a convergence test's tolerance, for the nudge's own effect
    step: Value  # the nudge, for the inputs of inner derivatives
    held: Value  # the bits of the sites at which nothing counts as close
    log: Value

    def lanes(self, real: Term, twin: Term) -> tuple[Term, Term]:
        """The base and the nudged one."""
        is_swapped = Term(real.builder, self.is_swapped)
        return choose(is_swapped, twin, real), choose(is_swapped, real, twin)


class Site(NamedTuple):
    """What an entry of the log is about."""

    kind: str  # "decision", "cutoff", "convergence", "cone", "scan", "search" or "inner search"
    loc: Location


class Case(NamedTuple):
    """How one decision stands. `base` and `nudged` are its margins."""

    is_tied: Term
    is_in_band: Term
    base: Term
    nudged: Term
    differs: Term  # the lanes would decide it unalike


class Judge:
    """Emits the rule in line. A decision that does not `bear` on the results only guards errors."""

    def __init__(self) -> None:
        self.sites: list[Site] = []

    def new_controls(self) -> Controls:
        return Controls(*map(Value, (I1, I64, F64, F64, I64, LOG)))

    def note(self, controls: Controls, kind: str, weight: Term) -> None:
        entry, _ = self._new_site(kind, weight.builder)
        add(controls, entry.value, weight)

    def is_guided(self, controls: Controls, kind: str, case: Case, bears: bool) -> Term:
        """Whether the nudged lane takes a decision. Notes if that changes it, or if it cannot."""
        return _is_guided(controls, *self._new_site(kind, case.base.builder, bears), *case)

    def compare(self, controls: Controls, predicate: str, lanes: list[Term], bears: bool) -> Term:
        """A comparison that is close only at a tie, of two numbers and then their twins."""
        return _compare(
            controls, predicate, lanes, lambda c: self.is_guided(controls, "decision", c, bears)
        )

    def _new_site(self, kind: str, builder: Builder, bears: bool = True) -> list[Term]:
        """Its entry in the log, and its bit. To hold a guard would keep its loop from vectors."""
        numbers = FIRST_SITE + len(self.sites), bit_of(len(self.sites)) * bears
        self.sites.append(Site(kind, builder.loc))
        return [Term(builder, const(number)) for number in numbers]


class SharedJudge(Judge):
    """Emits calls of the rule, which is most of a guided function, and so compiles sooner."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._module, self._functions = module, dict[Hashable, Function]()

    def is_guided(self, controls: Controls, kind: str, case: Case, bears: bool) -> Term:
        site = self._new_site(kind, case.base.builder, bears)
        return self._call("", controls, [*site, *case], _is_guided)

    def compare(self, controls: Controls, predicate: str, lanes: list[Term], bears: bool) -> Term:
        def body(own: Controls, entry: Term, bit: Term, *lanes: Term) -> Term:
            return _compare(own, predicate, lanes, lambda case: _is_guided(own, entry, bit, *case))

        site = self._new_site("decision", lanes[0].builder, bears)
        return self._call(predicate, controls, [*site, *lanes], body)

    def _call(
        self, name: str, controls: Controls, terms: list[Term], body: Callable[..., Term]
    ) -> Term:
        caller = terms[0].builder
        args = [controls.is_swapped, controls.held, controls.log, *(term.value for term in terms)]
        if (key := (name, *(arg.type for arg in args))) not in self._functions:
            builder = wrapper(self._module, caller.function, "judge", args)
            builder.function.attrs["noinline"] = True
            is_swapped, held, log, *rest = builder.function.params
            own = controls._replace(is_swapped=is_swapped, held=held, log=log)
            self._functions[key] = finish(
                builder, [body(own, *(Term(builder, v) for v in rest)).value]
            )
        return Term(caller, *caller.call(self._functions[key], args))


class TieJudge(Judge):
    """Only breaks ties, which is far cheaper. It adds to the log's `LIVE` how far they have moved,
    or NaN if it meets anything else.
    """

    def new_controls(self) -> Controls:
        return Controls(FALSE, const(CUTOFFS), const(1.0), Value(F64), const(0), Value(LOG))

    def note(self, controls: Controls, kind: str, weight: Term) -> None:
        self._new_site(kind, weight.builder)
        add(controls, const(LIVE), choose(weight.compare("eq", 0.0), 0.0, math.nan))

    def is_guided(self, controls: Controls, kind: str, case: Case, bears: bool) -> Term:
        builder = case.base.builder
        self._new_site(kind, builder)
        if not bears:  # so its twins are never computed
            add(controls, const(LIVE), choose(either(case.is_tied, case.is_in_band), math.nan, 0.0))
            return Term(builder, FALSE)
        is_odd = either(case.is_in_band, _is_singular(case.base) & case.differs)
        moved = Term(builder, builder.convert(size(case.nudged - case.base).value, F64))
        add(controls, const(LIVE), choose(is_odd, math.nan, choose(case.is_tied, moved, 0.0)))
        return case.is_tied


def add(controls: Controls, entry: Value, weight: Term) -> None:
    weight.builder.write(controls.log, entry, weight.value, op=ops.accumulate)


def _is_singular(margin: Term) -> Term:
    return negated(size(margin).compare("lt", math.inf))


def _is_guided(controls: Controls, entry: Term, bit: Term, *case: Term) -> Term:
    is_tied, is_in_band, base, nudged, differs = case
    builder, is_free = bit.builder, Term(bit.builder, TRUE)
    if bit.value is not const(0):
        is_free = Term(
            builder, builder.cmp("eq", builder.op(ops.and_, bit.value, controls.held), 0)
        )
    is_singular, is_close = _is_singular(base), both(either(is_tied, is_in_band), is_free)
    is_lost = is_close & negated(is_singular) & nudged.compare("ne", nudged)
    is_guided = (is_close | is_singular) & nudged.compare("eq", nudged)
    add(controls, const(LIVE), choose(is_guided & base.compare("ne", nudged), 1.0, 0.0))
    weight = choose(both(is_in_band, negated(is_tied)), 1.0, TIE_WEIGHT)
    add(controls, entry.value, choose(is_lost, math.nan, choose(is_guided & differs, weight, 0.0)))
    return is_guided


def _compare(
    controls: Controls, predicate: str, lanes: Sequence[Term], judge: Callable[[Case], Term]
) -> Term:
    (a, nudged_a), (b, nudged_b) = controls.lanes(*lanes[::2]), controls.lanes(*lanes[1::2])
    usual, guided = a.compare(predicate, b), nudged_a.compare(predicate, nudged_b)
    margins, differs = (a - b, nudged_a - nudged_b), usual.apply(ops.xor, usual, guided)
    is_guided = judge(Case(a.compare("eq", b), Term(a.builder, FALSE), *margins, differs))
    return choose(is_guided, guided, usual)
