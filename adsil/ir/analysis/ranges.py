"""The range prover: inequalities between affine forms, and what conditions say about them.

A goal is `form >= 0`. The prover removes the form's newest atom, using a bound on it in terms of
older ones, until a number is left: Fourier-Motzkin elimination, on a budget. It may fail to prove
what is true, but never proves what is false.
"""

from __future__ import annotations

from collections.abc import Iterator

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine, AffineForms, Atom, is_plainly_natural, number, of_atom
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I64

OVERFLOWING = (ops.add, ops.sub, ops.mul, ops.neg)
LARGEST, SMALLEST = 2**63 - 1, -(2**63)
LONGEST = 2**60  # of an axis: NumPy's own limit for elements of eight bytes
_BUDGET = 48  # steps for one goal
_NEWEST = 6  # facts tried for one atom
_MOST_PARTS = 16  # of one condition


class RangeProver:
    """A stack of known inequalities, and proofs from them."""

    def __init__(self) -> None:
        self._about: dict[Atom, list[Affine]] = {}
        self._trail: list[Atom] = []
        self._budget = 0

    def mark(self) -> int:
        return len(self._trail)

    def forget_since(self, mark: int) -> None:
        while len(self._trail) > mark:
            self._about[self._trail.pop()].pop()

    def learn(self, form: Affine) -> None:
        """From here on, `form >= 0`."""
        if not form.terms:
            return
        self._note(form)
        atom, weight = form.terms[-1]
        rest = Affine(form.terms[:-1], form.constant)
        if atom.op is ops.max_ and weight > 0 and self.proves(rest.times(-1).shifted(-1)):
            self.learn(rest.plus(atom.parts[0], weight))  # it is not zero, so it is its part

    def proves(self, form: Affine) -> bool:
        self._budget = _BUDGET
        return self._search(form)

    def fits(self, form: Affine) -> bool:
        """Whether it is within the range of an i64."""
        return self.proves(form.times(-1).shifted(LARGEST)) and self.proves(form.shifted(-SMALLEST))

    def _note(self, form: Affine) -> None:
        if form.terms:
            atom = form.terms[-1][0]
            self._about.setdefault(atom, []).append(form)
            self._trail.append(atom)

    def _search(self, goal: Affine) -> bool:
        if not goal.terms or is_plainly_natural(goal):
            return goal.constant >= 0
        self._budget -= 1
        if self._budget < 0:
            return False
        atom, weight = goal.terms[-1]
        for fact in self._bounds(atom):
            factor = fact.terms[-1][1]
            if (factor > 0) == (weight > 0):
                rest = goal.times(abs(factor)).plus(fact, -abs(weight))
                # The goal is an integer, so more than -1 is enough.
                if self._search(rest.shifted(abs(factor) - 1)):
                    return True
        if atom.op is not ops.max_ or weight > 0:
            return False
        without, part = Affine(goal.terms[:-1], goal.constant), atom.parts[0]
        return self._given(part, without.plus(part, weight)) and self._given(
            part.times(-1).shifted(-1), without
        )

    def _given(self, assumption: Affine, goal: Affine) -> bool:
        if self._search(assumption.times(-1).shifted(-1)):
            return True
        mark = self.mark()
        self._note(assumption)
        proved = self._search(goal)
        self.forget_since(mark)
        return proved

    def _bounds(self, atom: Atom) -> Iterator[Affine]:
        """Forms that are not negative, and have the atom as their newest."""
        yield from self._about.get(atom, [])[: -_NEWEST - 1 : -1]
        itself, op = of_atom(atom), atom.op
        if op is ops.len_:
            yield from (itself, number(LONGEST).minus(itself))
        elif op is ops.max_:
            yield from (itself, itself.minus(atom.parts[0]))
        elif op is ops.mul:
            if all(map(self._search, atom.parts)):
                yield itself
        elif op is ops.floor_mod:
            if self._search(atom.parts[1]):
                yield from (itself, atom.parts[1].minus(itself).shifted(-1))
        elif op is ops.floor_div:
            dividend, divisor = atom.parts[0], atom.parts[1].number
            if divisor is not None and divisor > 0:
                remainder = dividend.plus(itself, -divisor)
                yield from (remainder, number(divisor - 1).minus(remainder))
        else:
            yield from (itself.shifted(-SMALLEST), number(LARGEST).minus(itself))


def in_range(index: Affine, size: Affine) -> list[Affine]:
    return [index, size.minus(index).shifted(-1)]


def compared(forms: AffineForms, comparison: Instruction, truth: bool) -> list[Affine] | None:
    """What it means for a comparison of integers to come out that way, if forms can say it."""
    predicate = comparison.attrs["predicate"]
    predicate = predicate if truth else ops.NEGATED[predicate]
    a, b = map(forms.of, comparison.operands)
    if predicate == "ne":
        return None
    if predicate == "eq":
        return [a.minus(b), b.minus(a)]
    excess = a.minus(b) if predicate[0] == "g" else b.minus(a)
    return [excess.shifted(-1) if predicate[1] == "t" else excess]


def implied(forms: AffineForms, condition: Value, truth: bool) -> tuple[list[Affine], bool]:
    """What follows from a condition's having that truth, and whether that is all it says."""
    found: list[Affine] = []
    is_all, pending = True, [(condition, truth)]
    for value, holds in pending:
        made = value.definition
        if made is None or len(pending) > _MOST_PARTS:
            is_all = False
        elif made.op is ops.not_:
            pending.append((made.operands[0], not holds))
        elif made.op is (ops.and_ if holds else ops.or_):
            pending += [(operand, holds) for operand in made.operands]
        elif made.op is ops.cmp and made.operands[0].type is I64:
            meaning = compared(forms, made, holds)
            found += meaning or ()
            is_all &= meaning is not None
        else:
            is_all = False
    return found, is_all
