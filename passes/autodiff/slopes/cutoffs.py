"""Cutoffs: thresholds that are too wide for a tolerance, but may still lead to a shortcut.

`if angle < 1e-3: return identity` has the form of a dead zone, and differs only in that its arms
meet at the centre. So a cutoff is close just there, and its arms must have the very same value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.module import Instruction, Value, const
from adsil.passes.autodiff.slopes.decisions import Reader, gauges_of, is_normalised
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import choose, literal, made_by, size
from adsil.passes.autodiff.terms import Term

WIDEST_CUTOFF = 1.0001e-2  # of one that keeps a division from 0/0
_WIDEST_OTHER = 1.0001e-3  # a wider one, that has no such need, is a hard threshold
_CORE = 1e-7  # how far from the centre rounding errors may put it: acos(1 - 1e-16) is 1.5e-8
_STILL = 1e-13  # a change that is only rounding errors
_LARGEST_CENTRE = 4
_MOST_TERMS = 32

_SIZES = (ops.abs_, ops.hypot, ops.sqrt, ops.acos)
_SUMMING = (ops.add, ops.max_, ops.select, ops.copy, ops.get, ops.call)


class Cutoff(NamedTuple):
    subject: Value
    bound: Value
    centre: Value

    def holds(self, read: Reader) -> Term:
        return size(read(self.subject) - read(self.centre)).compare("le", _CORE)

    def narrowed(self, base: Reader, nudged: Reader) -> Reader:
        """Reads the nudged lane as if any move from the centre went past the bound."""
        subject, centre = nudged(self.subject), base(self.centre)
        start = base(self.subject)
        is_unknown = start.compare("ne", start)  # past a 0/0, the values will tell
        move, reach = (
            subject - choose(is_unknown, centre, start),
            (nudged(self.bound) - centre) * 2.0,
        )
        has_left = (self.holds(base) | is_unknown) & size(move).compare("gt", _STILL)
        subject = choose(has_left, centre + reach.apply(ops.copysign, reach, move), subject)
        return lambda value: subject if value is self.subject else nudged(value)


def cutoff_of(test: Instruction, dependence: Dependence) -> Cutoff | None:
    """For a comparison that has no band."""
    if test.attrs.get("predicate") not in ops.SWAPPED:
        return None
    subject, bound = test.operands
    if is_normalised(subject, bound, dependence) and _is_size(subject, dependence):
        return Cutoff(subject, bound, const(0.0, subject.type))
    for cutoff in (_centred(subject, bound), _centred(bound, subject)):
        if not (dependence.moves(cutoff.subject) and _is_within(cutoff, WIDEST_CUTOFF, dependence)):
            continue
        own = near([cutoff.subject], dependence.smooth.earlier)
        later = near(own, dependence.smooth.later) - own
        code = [node.definition for node in later if isinstance(node, Value) and node.definition]
        if not _is_two_sided(cutoff, dependence) or _is_offset(cutoff, code, dependence):
            continue
        if _is_within(cutoff, _WIDEST_OTHER, dependence) or _divides(own, code, dependence):
            return cutoff
    return None


def _centred(subject: Value, bound: Value) -> Cutoff:
    number = literal(bound) or 0.0
    centre = round(number) if abs(number) < _LARGEST_CENTRE + 0.5 else 0
    return Cutoff(subject, bound, const(float(centre), subject.type))


def _is_within(cutoff: Cutoff, width: float, dependence: Dependence) -> bool:
    if centre := literal(cutoff.centre):
        return 0 < abs((literal(cutoff.bound) or 0.0) - centre) <= width
    return gauges_of(cutoff.bound, dependence, width) == ()


def _is_two_sided(cutoff: Cutoff, dependence: Dependence) -> bool:
    """Whether a nudge may leave it either way, as it cannot leave `depth < 1e-3`."""
    if literal(cutoff.centre) or _is_size(cutoff.subject, dependence):
        return True
    uses = dependence.stepped.later.get(cutoff.subject, ())[:_MOST_TERMS]
    tests = (made_by(use, ops.cmp) for use in uses if isinstance(use, Value))
    bounds = {literal(operand) for test in tests if test for operand in test.operands}
    return -(literal(cutoff.bound) or 1.0) in bounds


def _is_size(value: Value, dependence: Dependence) -> bool:
    """Whether it is a length, a sum of products, or what a cosine lacks of 1."""
    terms: list[Node] = [value]
    for term in terms:
        made = term.definition if isinstance(term, Value) else None
        sources: Sequence[Node] = dependence.smooth.earlier.get(term, ())
        if made and made.op in (ops.mul, ops.div):
            factors = made.operands[:1] if made.op is ops.div else made.operands
            sources = [factor for factor in factors if dependence.moves(factor)]
            if len(sources) == 2:
                continue
        elif made and made.op not in _SUMMING:
            is_square = made.op is ops.pow_ and literal(made.operands[1]) == 2
            is_lack = made.op is ops.sub and literal(made.operands[0]) == 1
            if made.op in _SIZES or is_square or is_lack:
                continue
            return False
        if not sources or len(terms) > _MOST_TERMS:
            return False
        terms += [source for source in dict.fromkeys(sources) if source not in terms]
    return True


def _is_offset(cutoff: Cutoff, code: list[Instruction], dependence: Dependence) -> bool:
    """Whether the code adds the bound, as a dead zone does. The offsets of several may cancel."""
    terms = [term for sum in code if sum.op in (ops.add, ops.sub) for term in sum.operands]
    for term in list(terms):
        made = made_by(term, ops.copysign, ops.select, ops.mul)
        if made and (made.op is ops.copysign or not dependence.moves(term)):
            terms += made.operands
    return abs(literal(cutoff.bound) or math.nan) in {abs(literal(term) or 0.0) for term in terms}


def _divides(own: set[Node], code: list[Instruction], dependence: Dependence) -> bool:
    """Whether some of what the subject is made of goes into a divisor."""
    divisors = [division.operands[1] for division in code if division.op is ops.div]
    shared = own & near(divisors, dependence.smooth.earlier)
    return any(not isinstance(node, Value) or dependence.moves(node) for node in shared)
