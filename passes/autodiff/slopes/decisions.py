"""Decisions: the instructions that are smooth only piece by piece, and when each is *close*.

A decision is close at a tie, and also inside a *band*: a threshold so near to a special value that
it stands for a tolerance, as in `abs(x) < 1e-9`, `c > 1 - 1e-6` or `isclose(a, b)`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.module import Instruction, Value, const
from adsil.passes.autodiff.slopes.dependence import Dependence, near
from adsil.passes.autodiff.slopes.formulas import (
    choose,
    counted,
    larger,
    literal,
    made_by,
    size,
    spelling,
    uncopied,
    unsigned,
)
from adsil.passes.autodiff.terms import Term

WIDEST_BAND = 1.0001e-4  # a wider threshold is taken for a part of the model
WIDEST_TOLERANCE = 1.0001e-2  # where it ends a loop
FINE = 1.0001e-6  # the widest where there is less to go on: a step, or a distance from any number
_LARGEST_CENTRE = 4  # of a band round a whole number, such as a cosine's 1 or a trace's 3
_DEEPEST = 3  # operations between a comparison and what is looked for behind it

KINKS = (ops.abs_, ops.min_, ops.max_, ops.hypot)
ROUNDINGS = (ops.floor, ops.ceil, ops.trunc, ops.round_, ops.to_int)
REMAINDERS = (ops.fmod, ops.remainder)
DECISIONS = frozenset({ops.cmp, ops.copysign, *KINKS, *ROUNDINGS, *REMAINDERS})

# Gives the number that an operand holds: in one lane of the guide, say.
Reader = Callable[[Value], Term]


def may_decide(instruction: Instruction) -> bool:
    return instruction.op in DECISIONS and instruction.operands[0].type.is_float


def is_decision(instruction: Instruction, dependence: Dependence) -> bool:
    return may_decide(instruction) and any(map(dependence.moves, instruction.operands))


class Band(NamedTuple):
    """The numbers that are no farther from `centre` than `bound` is, if all `gauges` are small."""

    side: int  # of the operand that is tested, where the other is the bound
    subject: Value
    bound: Value
    centre: Value
    gauges: tuple[Value, ...]  # factors and terms of the bound that only a run can judge
    widest: float

    def distance(self, read: Reader) -> Term:
        return size(self._centred(read, self.subject))

    def width(self, read: Reader) -> Term:
        """Negative if the bound proves to be no tolerance."""
        width = size(self._centred(read, self.bound))
        if not self.gauges:
            return width
        gauge = reduce(larger, (size(read(value)) for value in self.gauges))
        return choose(gauge.compare("le", self.widest), width, -1.0)

    def holds(self, read: Reader) -> Term:
        return self.distance(read).compare("le", self.width(read))

    def holds_or_ties(self, read: Reader) -> Term:
        """In a form of which little varies in a loop."""
        width = self.width(read)
        centre = choose(width.compare("ge", 0.0), read(self.centre), read(self.bound))
        return size(read(self.subject) - centre).compare("le", larger(width, 0.0))

    def _centred(self, read: Reader, value: Value) -> Term:
        return read(value) if literal(self.centre) == 0 else read(value) - read(self.centre)


def band_of(
    instruction: Instruction, dependence: Dependence, widest: float = WIDEST_BAND
) -> Band | None:
    """The band of an ordering, a `min` or a `max`, if one operand may be a tolerance."""
    is_ordering = instruction.attrs.get("predicate") in ops.SWAPPED
    if not (is_ordering or instruction.op in (ops.min_, ops.max_)):
        return None
    sides = [(n, instruction.operands[n], instruction.operands[1 - n]) for n in (0, 1)]
    for side, subject, bound in sides if is_ordering else ():
        found = None if _may_be_small(subject, bound) else _centre(bound, dependence)
        if found and _is_compared_with(subject, *found, dependence, widest):
            return Band(side, subject, bound, *found, WIDEST_BAND)
    for side, subject, bound in sides:
        if not dependence.moves(subject):
            continue
        gauges = gauges_of(bound, dependence, widest)
        is_given = uncopied(bound).definition is None and literal(bound) is None
        if gauges is None and is_given and made_by(subject, ops.abs_, ops.sqrt):
            gauges = (bound,)  # a tolerance that is among the inputs
        if gauges is not None and (is_ordering or not gauges):
            if is_dead_zone(subject, bound, dependence):
                return None
            return Band(side, subject, bound, const(0.0, subject.type), gauges, widest)
    return None


def is_dead_zone(subject: Value, bound: Value, dependence: Dependence) -> bool:
    """Whether the results are computed from the excess over the bound, as a model's are."""
    numbers = [subject]
    if made := made_by(subject, ops.abs_, ops.min_, ops.max_):
        numbers += made.operands
    return any((spelling(n), unsigned(bound)) in dependence.excesses for n in numbers)


def _is_compared_with(
    subject: Value, centre: Value, gauges: tuple[Value, ...], dependence: Dependence, widest: float
) -> bool:
    """Whether it is what is tested, and not itself the tolerance, as in `end - t > tolerance`."""
    if gauges_of(subject, dependence, widest) == ():
        return False
    if dependence.moves(subject):
        return True
    if not dependence.moves(centre) or made_by(centre, ops.abs_, ops.sqrt):
        return False
    is_given = literal(subject) is not None or uncopied(subject) in dependence.parameters
    return not (gauges and (is_given or made_by(subject, ops.get)))


def _may_be_small(subject: Value, bound: Value) -> bool:
    """Whether a bound such as `1e-9 * scale + 1e-12` is a tolerance as a whole."""
    if (number := literal(bound)) is not None:
        return abs(number) <= WIDEST_TOLERANCE
    return bool(made_by(subject, ops.abs_, ops.sqrt) and made_by(bound, ops.add))


def gauges_of(
    bound: Value, dependence: Dependence, widest: float, depth: int = 0
) -> tuple[Value, ...] | None:
    """What has to be small for the bound to be a tolerance. None if it cannot be one."""
    if (number := literal(bound)) is not None:
        return () if abs(number) <= widest and (number or depth) else None
    made = made_by(bound, ops.mul, ops.add, ops.max_, ops.select) if depth < _DEEPEST else None
    if (
        made
        and made.op is ops.mul
        and not dependence.counters.isdisjoint(map(counted, made.operands))
    ):
        made = None  # a time, as in `i * 1e-4`
    parts = (
        [gauges_of(v, dependence, widest, depth + 1) for v in made.operands[-2:]] if made else []
    )
    found = [part for part in parts if part is not None]
    if made and made.op is ops.mul and (() in found or (found and dependence.moves(bound))):
        return min(found, key=len)
    if not dependence.moves(bound):
        return (bound,)
    return (*found[0], *found[1]) if len(found) == 2 else None


def _centre(bound: Value, dependence: Dependence) -> tuple[Value, tuple[Value, ...]] | None:
    """What the bound lies just beside, with the gauges of that.

    It is 1 for `1 - 1e-9`, and `b` for `b + 1e-9`, `b * (1 + 1e-9)` or `b - tolerance`.
    """
    if (number := literal(bound)) is not None:
        plain = _plain_number_beside(number)
        return None if plain is None else (const(plain, bound.type), ())
    made = made_by(bound, ops.add, ops.sub, ops.mul)
    if made is None or gauges_of(bound, dependence, WIDEST_BAND) == ():
        return None
    for centre, rest in (made.operands, made.operands[::-1])[: 1 if made.op is ops.sub else 2]:
        gauges = gauges_of(rest, dependence, WIDEST_BAND)
        if made.op is ops.mul:
            gauges = () if 0 < abs((literal(rest) or 0.0) - 1) <= FINE else None
        elif gauges and made.op is ops.add and gauges_of(bound, dependence, WIDEST_BAND):
            gauges = gauges if abs(literal(centre) or 0.0) > WIDEST_TOLERANCE else None
        if gauges is not None and not (gauges and literal(rest) is not None):
            return centre, gauges
    return None


def is_normalised(subject: Value, bound: Value, dependence: Dependence) -> bool:
    """Whether it is an error in units of its tolerance, as in `norm(miss / tolerance) < 1`."""
    behind = near([subject], dependence.smooth.earlier) if literal(bound) == 1 else ()
    scalings = (made_by(node, ops.div, ops.mul) for node in behind if isinstance(node, Value))
    return any(_divides_by_tolerance(scaling, dependence) for scaling in scalings if scaling)


def _divides_by_tolerance(scaling: Instruction, dependence: Dependence) -> bool:
    if scaling.op is ops.mul:
        return any((literal(factor) or 0.0) * FINE >= 1 for factor in scaling.operands)
    divisor = scaling.operands[1]
    gauges = gauges_of(divisor, dependence, FINE)
    return gauges == () or (gauges is not None and len(gauges) > 1)  # as in `atol + rtol * size`


def _plain_number_beside(number: float) -> float | None:
    """A small whole number, one of few digits, or a multiple of a right angle."""
    if not math.isfinite(number):
        return None
    if abs(number) < _LARGEST_CENTRE + 0.5 and 0 < abs(number - round(number)) <= WIDEST_BAND:
        return float(round(number))
    reach = FINE * min(max(abs(number), 1.0), 10 * abs(number))
    quarters = min(round(abs(number) / math.pi * 2), 2 * _LARGEST_CENTRE)
    for plain in (float(f"{number:.5g}"), math.copysign(quarters * math.pi / 2, number)):
        if 0 < abs(number - plain) <= reach:
            return plain
    return None


def is_tied(instruction: Instruction, read: Reader) -> Term:
    """Whether the operands lie just where two pieces meet."""
    op, (a, *others) = instruction.op, map(read, instruction.operands)
    if op is ops.abs_:
        return a.compare("eq", 0.0)
    if op is ops.copysign:
        return a.compare("eq", 0.0) | others[0].compare("eq", 0.0)
    if op is ops.hypot:
        return a.compare("eq", 0.0) & others[0].compare("eq", 0.0)
    if op in ROUNDINGS:
        shifted = a + 0.5 if op is ops.round_ else a
        return shifted.apply(ops.floor, shifted).compare("eq", shifted)
    if op in REMAINDERS:
        rest = size(a.apply(op, a, others[0]))
        return rest.compare("eq", 0.0 if op is ops.fmod else size(others[0]) * 0.5)
    return a.compare("eq", others[0])


def tested_for_nan(instruction: Instruction) -> Value | None:
    """The number that `isnan`, `isinf` or `isfinite` looks at, if this is one of them."""
    if instruction.op is not ops.cmp:
        return None
    a, b = instruction.operands
    return a if uncopied(a) is uncopied(b) or literal(b) in (math.inf, -math.inf) else None


def is_quotient(value: Value, dependence: Dependence, depth: int = 0) -> bool:
    """Whether a number may be NaN because it has just been found as 0/0."""
    made = uncopied(value).definition
    if made is not None and made.op is ops.get and not depth:
        stored = dependence.smooth.earlier.get(dependence.aliasing.accessed(made), ())
        return any(isinstance(v, Value) and is_quotient(v, dependence, 1) for v in stored)
    if made is None or not made.op.is_pure or depth > _DEEPEST:
        return False
    if made.op is ops.div and dependence.moves(made.operands[1]):
        return True
    return any(is_quotient(operand, dependence, depth + 1) for operand in made.operands)
