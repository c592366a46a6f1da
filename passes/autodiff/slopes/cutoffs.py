"""Cutoffs: thresholds that are too wide for a tolerance, but may still lead to a shortcut.

`if angle < 1e-3: return identity` has the form of a dead zone, and differs only in that its arms
meet at the centre. So a cutoff is close there, and its arms must have the very same value. Beside
the centre it is only close if its own arm is flat, since a Taylor series is right as it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.module import Block, Instruction, Value, const
from adsil.ir.types import I1
from adsil.passes.autodiff.slopes.decisions import Reader, gauges_of, is_dead_zone, is_normalised
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import (
    choose,
    larger,
    literal,
    made_by,
    size,
    spelling,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

WIDEST_CUTOFF = 1.0001e-2  # of one that keeps a division from 0/0
WIDEST_OTHER = 1.0001e-3  # a wider one, that has no such need, is a hard threshold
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
    is_flat: bool = False  # its own arm has no slope by the subject, so it is close all over
    is_unsigned: bool = False

    def holds(self, read: Reader) -> Term:
        """At the centre."""
        return size(read(self.subject) - read(self.centre)).compare("le", _CORE)

    def covers(self, read: Reader) -> Term:
        if not self.is_flat:
            return self.holds(read)
        subject, bound = (size(read(v) - read(self.centre)) for v in (self.subject, self.bound))
        return subject.compare("le", larger(bound, _CORE))

    def narrowed(self, base: Reader, nudged: Reader, is_inside: Term) -> Reader:
        """Reads the nudged lane as if any move from inside went past the bound."""
        subject, centre = nudged(self.subject), base(self.centre)
        start = base(self.subject)
        is_unknown = start.compare("ne", start)  # past a 0/0, the values will tell
        move = subject - choose(is_unknown, centre, start)
        reach = (nudged(self.bound) - centre) * 2.0
        if not self.is_unsigned:
            reach = reach.apply(ops.copysign, reach, move)
        has_left = (is_inside | is_unknown) & size(move).compare("gt", _STILL)
        subject = choose(has_left, centre + reach, subject)
        return lambda value: subject if value is self.subject else nudged(value)


def cutoff_of(test: Instruction, dependence: Dependence) -> Cutoff | None:
    """For a comparison that has no band."""
    if test.attrs.get("predicate") not in ops.SWAPPED:
        return None
    subject, bound = test.operands
    if is_normalised(subject, bound, dependence) and is_size(subject, dependence):
        return Cutoff(subject, bound, const(0.0, subject.type))
    for cutoff in (_centred(subject, bound), _centred(bound, subject)):
        if not (dependence.moves(cutoff.subject) and _is_within(cutoff, WIDEST_CUTOFF, dependence)):
            continue
        if not _is_two_sided(cutoff, dependence) or is_dead_zone(*cutoff[:2], dependence):
            continue
        if _is_within(cutoff, WIDEST_OTHER, dependence) or _divides(cutoff.subject, dependence):
            is_below = test.attrs["predicate"] in ("lt", "le")
            is_below ^= cutoff.subject is not subject
            is_above_centre = (literal(cutoff.bound) or 1.0) > (literal(cutoff.centre) or 0.0)
            is_flat = _is_flat(test, cutoff.subject, is_below == is_above_centre, dependence)
            is_unsigned = bool(literal(cutoff.centre)) or is_size(cutoff.subject, dependence)
            return cutoff._replace(is_flat=is_flat, is_unsigned=is_unsigned)
    return None


def guards_division(
    test: Instruction, subject: Value, inside: bool, dependence: Dependence
) -> bool:
    """Whether it has the form of a cutoff that keeps a size from a divisor, whatever its bound."""
    if not (is_size(subject, dependence) and _divides(subject, dependence)):
        return False
    return _is_flat(test, subject, inside, dependence)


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
    if literal(cutoff.centre) or is_size(cutoff.subject, dependence):
        return True
    uses = dependence.stepped.later.get(cutoff.subject, ())[:_MOST_TERMS]
    tests = (made_by(use, ops.cmp) for use in uses if isinstance(use, Value))
    bounds = {literal(operand) for test in tests if test for operand in test.operands}
    return -(literal(cutoff.bound) or 1.0) in bounds


def is_size(value: Value, dependence: Dependence, squared: bool = False) -> bool:
    """Whether it is a length, a sum of products, or what a cosine lacks of 1.

    With `squared`, only a sum of products counts.
    """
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
            if is_square or (not squared and (made.op in _SIZES or is_lack)):
                continue
            return False
        if not sources or len(terms) > _MOST_TERMS:
            return False
        terms += [source for source in dict.fromkeys(sources) if source not in terms]
    return True


def _is_flat(test: Instruction, subject: Value, inside: bool, dependence: Dependence) -> bool:
    """Whether the arm for that outcome ignores the subject, which a Taylor series would not.

    A number that is merely zeroed, and passes as it is otherwise, has a hard threshold.
    """
    roots = [uncopied(subject)]
    for made in (root.definition for root in roots):
        moving = set(filter(dependence.moves, made.operands if made and made.op.is_pure else ()))
        roots += moving if len(moving) == 1 and len(roots) < _MOST_TERMS else ()
    spellings = set(map(spelling, roots))
    used = [v for v in _arm(test, inside, dependence) if v in dependence.differentiated]
    behind = near(used, dependence.smooth.earlier)
    if any(isinstance(node, Value) and spelling(node) in spellings for node in behind):
        return False
    others = (v for v in _arm(test, not inside, dependence) if v in dependence.differentiated)
    return spellings.isdisjoint(spelling(v) for v in others if _is_picked(v, dependence))


def _is_picked(value: Value, dependence: Dependence) -> bool:
    """Whether it is itself what a choice gives."""
    users = (v for v in dependence.smooth.later.get(value, ()) if isinstance(v, Value))
    return any(user.definition is None or made_by(user, ops.select) for user in users)


def _arm(test: Instruction, outcome: bool, dependence: Dependence) -> list[Value]:
    """The numbers that are picked or first used when a test has that outcome."""
    conditions, found = [(test.result, outcome)], []
    for condition, holds in conditions:
        for user in dependence.stepped.later.get(condition, ())[:_MOST_TERMS]:
            if isinstance(user, Block):
                branch = next(
                    loops.flow.idom[user].terminator
                    for loops in dependence.loops.values()
                    if user in loops.position
                )
                if branch.operands == [condition] and branch.edges[not holds].block is user:
                    found += _used_from(user, dependence)
            elif isinstance(user, Value) and (made := user.definition):
                if made.op is ops.select:
                    found.append(made.operands[1 if holds else 2])
                elif user.type is I1 and len(conditions) < _MOST_TERMS:
                    conditions.append((user, holds != (made.op is ops.not_)))
    return found


def _used_from(start: Block, dependence: Dependence) -> list[Value]:
    """In the blocks up to the next that has parameters, which is where the arms join."""
    blocks, found = [start], []
    for block in blocks:
        code = (i for i in block.instructions if not i.op.is_debug)
        code = (i for i in code if not i.op.is_pure or dependence.differentiated & set(i.results))
        found += [operand for instruction in code for operand in instruction.operands]
        for edge in block.terminator.edges:
            found += edge.args
            if not edge.args and edge.block not in blocks and len(blocks) < _MOST_TERMS:
                blocks.append(edge.block)
    return found


def _divides(subject: Value, dependence: Dependence) -> bool:
    """Whether some of what the subject is made of goes into a divisor."""
    own = near([subject], dependence.smooth.earlier)
    later = near(own, dependence.smooth.later) - own
    code = [node.definition for node in later if isinstance(node, Value) and node.definition]
    divisors = [division.operands[1] for division in code if division.op is ops.div]
    shared = own & near(divisors, dependence.smooth.earlier)
    return any(not isinstance(node, Value) or dependence.moves(node) for node in shared)
