"""Affine forms of integers, by which sizes, indices and trip counts are compared.

Integer arithmetic never wraps: it fails, or is promised not to. So a form is exact wherever its
value is defined, and integers whose forms are equal are equal.
"""

from __future__ import annotations

from collections.abc import Hashable, Set
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.module import Const, Instruction, Value
from adsil.ir.types import I64
from adsil.structs import dataclass

_LOOK_BACK = 60  # how many definitions deep an integer is understood
_MOST_TERMS = 12
_MOST_INPUTS = 64  # of a choice, whose parts mostly repeat them


@dataclass(eq=False, slots=True)
class Atom:
    """An integer that is no sum of others: `op` of `parts`, or else the `value` itself.

    With `len` it is an axis of `value`. With `max` it is the greater of its one part and zero.
    It is numbered after its parts' atoms.
    """

    number: int
    inputs: frozenset[Value]  # it is the same wherever these are
    op: ops.Op | None = None
    parts: tuple[Affine, ...] = ()
    value: Value | None = None
    axis: int = 0


class Affine(NamedTuple):
    """A constant, plus atoms with integer weights."""

    terms: tuple[tuple[Atom, int], ...] = ()  # by the atoms' numbers
    constant: int = 0

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        """`self + factor * other`."""
        constant = self.constant + factor * other.constant
        if not other.terms:
            return Affine(self.terms, constant)
        weights = dict(self.terms)
        for atom, weight in other.terms:
            weights[atom] = weights.get(atom, 0) + factor * weight
        terms = sorted((term for term in weights.items() if term[1]), key=lambda t: t[0].number)
        return Affine(tuple(terms), constant)

    def minus(self, other: Affine) -> Affine:
        return self.plus(other, -1)

    def times(self, factor: int) -> Affine:
        return Affine().plus(self, factor)

    def shifted(self, distance: int) -> Affine:
        return Affine(self.terms, self.constant + distance)

    @property
    def number(self) -> int | None:
        return None if self.terms else self.constant

    def avoids(self, values: Set[Value]) -> bool:
        return all(values.isdisjoint(atom.inputs) for atom, _ in self.terms)

    def step(self, index: Value, varying: Set[Value]) -> int | None:
        """What it gains when `index` gains one, if it depends on no other of `varying`."""
        step = 0
        for atom, weight in self.terms:
            if atom.value is index:
                step = weight
            elif not varying.isdisjoint(atom.inputs):
                return None
        return step


def number(constant: int) -> Affine:
    return Affine((), constant)


def of_atom(atom: Atom) -> Affine:
    return Affine(((atom, 1),))


class AffineForms:
    """A cache of the forms of values. Make a new one once values have been replaced.

    With `selects`, equal choices between equal integers are one atom. That suits comparisons, but
    no code can be made from such an atom.
    """

    def __init__(self, selects: bool = False) -> None:
        self._selects = selects
        self._forms: dict[Value, Affine] = {}
        self._atoms: dict[Hashable, Atom] = {}

    def of(self, value: Value, depth: int = _LOOK_BACK) -> Affine:
        form = self._forms.get(value)
        if form is None:
            if isinstance(value, Const) and value.value is not None:
                form = number(value.value)
            elif value.definition is not None and depth:
                form = self._of_result(value.definition, depth - 1)
            if form is None or len(form.terms) > _MOST_TERMS:
                atom = self._atoms[value] = Atom(len(self._atoms), frozenset([value]), value=value)
                form = of_atom(atom)
            self._forms[value] = form
        return form

    def trips(self, count: Value) -> Affine:
        """How often a loop with this count runs."""
        return self.positive(self.of(count))

    def size(self, array: Value, axis: int) -> Affine:
        made = array.definition
        if made is not None and made.op is ops.alloc_shadow:
            return self.size(made.operands[made.results.index(array)], axis)
        if (size := size_operand(array, axis)) is not None:
            return self.of(size)
        if (array, axis) not in self._atoms:
            self._atoms[array, axis] = Atom(
                len(self._atoms), frozenset([array]), ops.len_, (), array, axis
            )
        return of_atom(self._atoms[array, axis])

    def positive(self, form: Affine) -> Affine:
        """`max(form, 0)`."""
        if is_plainly_natural(form):
            return form
        if is_plainly_natural(form.times(-1)):
            return Affine()
        if form.terms[-1][1] < 0:  # one spelling for both signs
            return self._compound(ops.max_, form.times(-1)).plus(form)
        return self._compound(ops.max_, form)

    def product(self, a: Affine, b: Affine) -> Affine:
        if not a.terms or not b.terms:
            return a.times(b.constant) if a.terms else b.times(a.constant)
        total = a.times(b.constant).plus(Affine(b.terms), a.constant)
        for first, weight in a.terms:
            for second, factor in b.terms:
                pair = sorted((first, second), key=lambda atom: atom.number)
                total = total.plus(self._compound(ops.mul, *map(of_atom, pair)), weight * factor)
        return total

    def _compound(self, op: ops.Op, *parts: Affine) -> Affine:
        atom = self._atoms.get((op, parts))
        if atom is None:
            inputs = frozenset().union(*(a.inputs for part in parts for a, _ in part.terms))
            atom = self._atoms[op, parts] = Atom(len(self._atoms), inputs, op, parts)
        return of_atom(atom)

    def _of_result(self, instruction: Instruction, depth: int) -> Affine | None:
        op = instruction.op
        if op is ops.len_:
            return self.size(instruction.operands[0], instruction.attrs.get("axis", 0))
        if op is ops.select and self._selects:
            return self._choice(instruction, depth)
        if op not in _UNDERSTOOD:
            return None
        a, b = (self.of(instruction.operands[n], depth) for n in (0, -1))
        if op is ops.add or op is ops.sub:
            return a.plus(b, 1 if op is ops.add else -1)
        if op is ops.copy or op is ops.neg:
            return a if op is ops.copy else a.times(-1)
        if sum(len(atom.inputs) for atom, _ in a.terms + b.terms) > _MOST_TERMS:
            return None
        if op is ops.mul:
            return self.product(a, b)
        if op is ops.max_:
            return b.plus(self.positive(a.minus(b)))
        if op is ops.min_:
            return a.minus(self.positive(a.minus(b)))
        return self._compound(op, a, b)

    def _choice(self, select: Instruction, depth: int) -> Affine | None:
        condition, *arms = select.operands
        parts = [self._condition(condition, depth), *(self.of(arm, depth) for arm in arms)]
        inputs = sum(len(atom.inputs) for part in parts for atom, _ in part.terms)
        return self._compound(ops.select, *parts) if inputs <= _MOST_INPUTS else None

    def _condition(self, condition: Value, depth: int) -> Affine:
        test = condition.definition
        if test is None or test.op is not ops.cmp or test.operands[0].type is not I64:
            return self.of(condition, 0)
        predicate = number(list(ops.PREDICATES).index(test.attrs["predicate"]))
        return self._compound(ops.cmp, predicate, *(self.of(side, depth) for side in test.operands))


_UNDERSTOOD = frozenset(
    {ops.add, ops.sub, ops.mul, ops.neg, ops.copy, ops.min_, ops.max_, ops.floor_div, ops.floor_mod}
)


def is_plainly_natural(form: Affine) -> bool:
    """Whether it is a sum of things that are never negative."""
    return form.constant >= 0 and all(
        weight > 0 and atom.op in (ops.len_, ops.max_) for atom, weight in form.terms
    )


def is_wrap(instruction: Instruction) -> bool:
    """Whether it is like `(i + 1) % n`, which seldom needs to divide."""
    made = instruction.operands[0].definition if instruction.op is ops.floor_mod else None
    if made is None or made.op not in (ops.add, ops.sub) or made.result.type is not I64:
        return False
    moving = [value for value in made.operands if not isinstance(value, Const)]
    return len(moving) == 1 and getattr(moving[0].definition, "op", None) is not ops.mul


def size_operand(array: Value, axis: int) -> Value | None:
    """The size of an axis, if the instruction that made the array states it."""
    made = array.definition
    if made is None:
        return None
    if made.op is ops.alloc_array:
        return made.operands[axis]
    if made.op is ops.reshape:
        return made.operands[1 + axis]
    return ops.view_parts(made.operands).shape[axis] if made.op is ops.view else None
