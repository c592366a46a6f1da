"""Tolerances in disguise: each test is restated as a number against a bound that does not move.

`log10(abs(x)) < -12`, `round(x, 10) == 0` and `abs(x) < p[1]` all gain the band that they stand
for. It changes no value: it only overrules the test in a remedy, where a nudge has left the band.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.passes.autodiff.slopes.convergence import exit_comparisons
from adsil.passes.autodiff.slopes.cutoffs import is_size
from adsil.passes.autodiff.slopes.decisions import (
    FINE,
    ROUNDINGS,
    WIDEST_BAND,
    WIDEST_TOLERANCE,
    band_of,
)
from adsil.passes.autodiff.slopes.dependence import Dependence
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    detached,
    formula_of,
    literal,
    made_by,
    negated,
    size,
    spelling,
    uncopied,
)
from adsil.passes.autodiff.slopes.roundings import unrounded
from adsil.passes.autodiff.terms import Term

_BASES = {ops.log: math.e, ops.log2: 2.0, ops.log10: 10.0, ops.logb: 2.0}
_DEEPEST = 8  # monotone operations


class _Test(NamedTuple):
    subject: Term
    predicate: str
    bound: Term


class _Inverse(NamedTuple):
    """Of a monotone operation on `operand`."""

    operand: Value
    apply: Callable[[Term], Term]
    is_falling: bool = False


def expose_bands(dependence: Dependence) -> bool:
    """Says whether it has added anything, which outdates `dependence`."""
    plans = [(f, list(_Restater(f, dependence).plans())) for f in dependence.functions]
    for function, found in plans:
        editor = Editor(function)
        for test, code, restated in found:
            builder = editor.before(test)
            builder.block.instructions += code
            _overrule(builder, test, restated)
        editor.finish()
    return any(found for _, found in plans)


def _overrule(builder: Builder, test: Instruction, restated: _Test) -> None:
    subject, bound = (Term(builder, side.value) for side in (restated.subject, restated.bound))
    now = subject.compare(restated.predicate, bound)
    before = detached(subject).compare(restated.predicate, detached(bound))
    operands = test.operands
    if literal(bound.value) is not None and operands[0].type.is_float:  # its ties are the band's
        operands = [detached(Term(builder, operand)).value for operand in operands]
    as_written = Term(builder, builder.op(ops.cmp, *operands, **test.attrs))
    test.op, test.attrs = ops.and_, {}
    test.operands = [(as_written | (now & negated(before))).value, (now | negated(before)).value]


def _if_small(bound: Term, widest: float) -> Term:
    """NaN, with which every comparison is false, if it proves to be no tolerance."""
    bound = detached(bound)
    return choose(size(bound).compare("le", widest) & bound.compare("ne", 0.0), bound, math.nan)


class _Restater:
    def __init__(self, function: Function, dependence: Dependence) -> None:
        self._function, self._dependence = function, dependence
        self._loops = loops = dependence.loops[function]
        self._exits = {pair for loop in loops.loops for pair in exit_comparisons(loops, loop)}

    def plans(self) -> Iterator[tuple[Instruction, list[Instruction], _Test]]:
        """Each test, the code that its new form needs, and that form."""
        for test in self._function.instructions():
            if test.op is ops.cmp and "running" not in test.attrs:
                builder = Builder(self._function, Block(), test.loc)
                is_ordering = test.attrs["predicate"] in ops.SWAPPED
                if restated := (self._ordering if is_ordering else self._equality)(builder, test):
                    yield test, builder.block.instructions, restated

    def _equality(self, builder: Builder, test: Instruction) -> _Test | None:
        loops = self._loops
        found = [unrounded(loops, value) or (value, 0.0) for value in test.operands]
        (a, _), (b, _) = found
        if not (width := max(unit for _, unit in found)):
            return None
        if literal(a) == 0 or literal(b) == 0:
            a = b if literal(a) == 0 else a
            b = const(0.0, a.type)
        homes = (loops.block_of[value] for value in (a, b) if literal(value) is None)
        block = loops.block_of[test.result]
        if a.type is not b.type or not all(loops.flow.dominates(home, block) for home in homes):
            return None
        predicate = "le" if test.attrs["predicate"] == "eq" else "gt"
        distance = size(Term(builder, a) - Term(builder, b))
        return _Test(distance, predicate, Term(builder, const(width, a.type)))

    def _ordering(self, builder: Builder, test: Instruction) -> _Test | None:
        dependence, predicate = self._dependence, test.attrs["predicate"]
        band, (a, b) = band_of(test, dependence), (Term(builder, v) for v in test.operands)
        for written in (_Test(a, predicate, b), _Test(b, ops.SWAPPED[predicate], a)):
            if (band is None or band.gauges) and (found := self._inverted(test, written)):
                return found
            if band is None:
                if found := self._frozen(test, written):
                    return found
            elif band.subject is written.subject.value and literal(band.centre) is None:
                is_fixed = self._is_fixed(band.bound, test) and not dependence.moves(band.bound)
                if is_fixed and is_size(band.subject, dependence):  # `a - b` is beside `a`, or 0
                    return written._replace(bound=_if_small(written.bound, WIDEST_BAND))
        return None

    def _widest(self, test: Instruction, form: _Test) -> float:
        """The widest bound that is a tolerance, or 0 if the subject is no error of any kind."""
        if (test, form.predicate in ("lt", "le")) in self._exits:
            return WIDEST_TOLERANCE
        return WIDEST_BAND if is_size(form.subject.value, self._dependence) else 0.0

    def _inverted(self, test: Instruction, written: _Test) -> _Test | None:
        """With monotone functions taken off the subject, and their inverses put on the bound."""
        dependence, builder = self._dependence, written.subject.builder
        subject, predicate, bound = uncopied(written.subject.value), *written[1:]
        inverses: list[_Inverse] = []
        while len(inverses) < _DEEPEST and (made := subject.definition):
            if (inverse := self._inverse(made, test)) is None:
                break
            inverses.append(inverse)
            subject = uncopied(inverse.operand)
            if made.op in _BASES:
                break
        else:
            made = None
        is_logarithm = made is not None and made.op in _BASES
        if not (inverses and dependence.moves(subject) and self._is_setting(bound.value, test)):
            return None
        if not (is_logarithm or is_size(subject, dependence)):
            return None
        bound = detached(Term(builder, builder.convert(bound.value, subject.type)))
        for inverse in inverses:
            bound = inverse.apply(bound)
            predicate = ops.SWAPPED[predicate] if inverse.is_falling else predicate
        form = _Test(Term(builder, subject), predicate, bound)
        widest = self._widest(test, form)
        is_ratio = literal(written.bound.value) == 1 and made_by(written.subject.value, ops.div)
        if (number := literal(bound.value)) is not None:
            return form if 0 < number <= (widest if is_logarithm else FINE) else None
        if widest and (is_logarithm or is_ratio):
            return form._replace(bound=_if_small(bound.apply(ops.max_, bound, 0.0), widest))
        return None

    def _inverse(self, made: Instruction, test: Instruction) -> _Inverse | None:
        op, operands = made.op, made.operands
        if op in ROUNDINGS or op is ops.to_float:
            return _Inverse(operands[0], lambda y: y)  # near enough
        if op is ops.neg:
            return _Inverse(operands[0], lambda y: -y, True)
        if op in _BASES:
            return _Inverse(operands[0], lambda y: y.apply(ops.pow_, _BASES[op], y))
        if op in (ops.sqrt, ops.cbrt, ops.pow_) and made_by(operands[0], ops.abs_):
            power = {ops.sqrt: 1 / 2, ops.cbrt: 1 / 3}.get(op) or literal(operands[1])
            if power:
                return _Inverse(operands[0], lambda y: y.apply(ops.pow_, y, 1 / power), power < 0)
        if op not in (ops.add, ops.sub, ops.mul, ops.div):
            return None
        is_reversed = literal(operands[0]) is not None
        x, other = operands[:: -1 if is_reversed else 1]
        if (number := literal(other)) is None:
            if op is ops.div and is_size(x, self._dependence) and self._is_setting(other, test):
                return _Inverse(x, lambda y: y * detached(Term(y.builder, other)))
            return None
        k = float(number)
        if op in (ops.add, ops.sub):
            if is_size(x, self._dependence):
                return None
            if op is ops.sub and is_reversed:
                return _Inverse(x, lambda y: k - y, True)
            return _Inverse(x, lambda y: y - k if op is ops.add else y + k)
        if not k:
            return None
        if op is ops.div and is_reversed:
            return _Inverse(x, lambda y: k / y, k > 0) if is_size(x, self._dependence) else None
        return _Inverse(x, lambda y: y / k if op is ops.mul else y * k, k < 0)

    def _frozen(self, test: Instruction, written: _Test) -> _Test | None:
        """For a bound that moves, but only because a tolerance is an input or is scaled by one."""
        dependence, builder = self._dependence, written.bound.builder
        subject, bound = written.subject.value, uncopied(written.bound.value)
        if not (bound.type.is_float and dependence.moves(subject) and dependence.moves(bound)):
            return None
        widest = self._widest(test, written)
        if not widest and (made := made_by(bound, ops.add, ops.sub)):
            centre, rest = made.operands
            if self._is_setting(rest, test) and dependence.moves(rest):
                rest = _if_small(Term(builder, rest), WIDEST_BAND).value
                return written._replace(bound=Term(builder, builder.op(made.op, centre, rest)))
        if not widest and self._is_setting(bound, test) and self._is_two_sided(subject, bound):
            widest = WIDEST_BAND
        if not widest:
            return None
        is_read = made_by(bound, ops.get) and made_by(subject, ops.abs_, ops.sqrt)
        is_given = is_read and self._is_fixed(bound, test)
        if is_given or (bound not in dependence.differentiated and self._has_setting(bound, test)):
            return written._replace(bound=_if_small(written.bound, widest))
        return None

    def _is_two_sided(self, subject: Value, bound: Value) -> bool:
        uses = self._dependence.stepped.later.get(subject, ())[:_DEEPEST]
        tests = filter(None, (made_by(use, ops.cmp) for use in uses if isinstance(use, Value)))
        bounds = {spelling(operand) for test in tests for operand in test.operands}
        if negation := made_by(bound, ops.neg):
            return spelling(negation.operands[0]) in bounds
        return (ops.neg, spelling(bound, 2)) in bounds

    def _is_fixed(self, value: Value, test: Instruction) -> bool:
        """Whether it is made of arguments and their elements, and of what stays as it is."""
        loops = self._loops
        loop = loops.loop_of[loops.block_of[test.result]]
        for leaf in (leaves := _leaves(value)):
            is_still = not self._dependence.moves(leaf) and loops.is_invariant(leaf, loop)
            if is_still or leaf in self._function.params or literal(leaf) is not None:
                continue
            read = leaf.definition
            if read and read.op in (ops.get, ops.len_) and len(leaves) < _DEEPEST * 4:
                leaves += [part for operand in read.operands for part in _leaves(operand)]
            elif loop.parent or self._dependence.moves(leaf):
                return False
        return True

    def _is_setting(self, value: Value, test: Instruction) -> bool:
        """Whether it is fixed or an array's own, and the results have no derivative by it."""
        dependence = self._dependence
        for leaf in _leaves(value):
            array = read.operands[0] if (read := made_by(leaf, ops.get)) else leaf
            is_input = array in self._function.params and dependence.moves(array)
            if is_input and dependence.node(array) not in dependence.differentiated:
                continue
            is_used = dependence.moves(leaf) and spelling(leaf) in self._differentiated
            if is_used or not self._is_fixed(leaf, test):
                return False
        return True

    def _has_setting(self, bound: Value, test: Instruction) -> bool:
        def may_be_small(leaf: Value) -> bool:
            if (number := literal(leaf)) is None:
                return leaf.type.is_float and self._is_setting(leaf, test)
            return 0 < abs(number) <= WIDEST_BAND or 1 <= abs(number) * WIDEST_BAND < math.inf

        is_spacing = any(made.op is ops.nextafter for made in formula_of(bound))
        return is_spacing or any(map(may_be_small, _leaves(bound)))

    @cached_property
    def _differentiated(self) -> set[object]:
        values = (v for v in self._loops.block_of if v in self._dependence.differentiated)
        return {spelling(v) for v in values if v.definition is None or v.definition.op is ops.get}


def _leaves(value: Value) -> list[Value]:
    """What a short formula is computed from."""
    formula = formula_of(value)
    inner = {made.result for made in formula}
    return [v for made in formula for v in made.operands if v not in inner] if formula else [value]
