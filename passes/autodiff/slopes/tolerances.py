"""Tolerances in disguise: each test is restated as a number against a bound that does not move.

`log10(abs(x)) < -12`, `round(x, 10) == 0` and `abs(x) < p[1]` all gain the band that they stand
for. It changes no value: it only overrules the test in a remedy, where a nudge has left the band.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice, takewhile
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Value, const
from adsil.passes.autodiff.slopes.convergence import exit_comparisons, incoming
from adsil.passes.autodiff.slopes.cutoffs import (
    WIDEST_CUTOFF,
    WIDEST_OTHER,
    cutoff_of,
    guards_division,
    is_size,
)
from adsil.passes.autodiff.slopes.decisions import (
    FINE,
    ROUNDINGS,
    WIDEST_BAND,
    WIDEST_TOLERANCE,
    band_of,
    gauges_of,
    is_dead_zone,
    is_normalised,
    tested_for_nan,
)
from adsil.passes.autodiff.slopes.dependence import Dependence, Node
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    detached,
    formula_of,
    larger,
    literal,
    made_by,
    negated,
    size,
    smaller,
    spelling,
    uncopied,
)
from adsil.passes.autodiff.slopes.roundings import unrounded
from adsil.passes.autodiff.slopes.sizes import promise, sized
from adsil.passes.autodiff.terms import Term

_BASES = {ops.log: math.e, ops.log2: 2.0, ops.log10: 10.0, ops.logb: 2.0}
_UNDONE = {ops.exp: ops.log, ops.tanh: ops.atanh, ops.atan: ops.tan, ops.log1p: ops.expm1}
_POWERS = {ops.abs_: 1.0, ops.sqrt: 1 / 2, ops.cbrt: 1 / 3}
_PICKS = (ops.min_, ops.max_, ops.select, ops.copy, ops.get)
_OPAQUE = (*ROUNDINGS, ops.to_float, ops.logb, ops.select)
_NARROWEST = 1e-13
_DEEPEST = 8  # monotone operations


class _Test(NamedTuple):
    subject: Term
    predicate: str
    bound: Term
    joins: Sequence[_Join] = ()  # which have yet to hand the subject on
    is_partial: bool = False  # it covers only some bounds, so the test keeps its own band too


class _Join(NamedTuple):
    block: Block
    args: list[tuple[Edge, Value | None]]  # None for the edge that the subject comes by


class _Inverse(NamedTuple):
    """Of a monotone operation on `operand`."""

    op: ops.Op
    operand: Value
    apply: Callable[[Term], Term]
    other: Value | None = None
    is_falling: bool = False
    join: Value | None = None
    pool: Value | None = (
        None  # the largest of several that are all made alike, which it starts from
    )


def expose_bands(dependence: Dependence, before: Dependence | None = None) -> bool:
    """Says whether it has added anything. It leaves the tests of what had moved `before`."""
    plans = [(f, list(_Restater(f, dependence).plans(before))) for f in dependence.functions]
    for function, found in plans:
        editor = Editor(function)
        for test, code, restated in found:
            builder = editor.before(test)
            builder.block.instructions += code
            _overrule(builder, test, restated)
        editor.finish()
    return any(found for _, found in plans)


def _overrule(builder: Builder, test: Instruction, restated: _Test) -> None:
    number = restated.subject.value
    for block, args in restated.joins:
        for edge, arg in args:
            edge.args.append(arg or number)
        number = block.add_param(number.type)
    subject, bound = Term(builder, number), Term(builder, restated.bound.value)
    now = subject.compare(restated.predicate, bound)
    before = detached(subject).compare(restated.predicate, detached(bound))
    operands = test.operands
    is_whole = literal(bound.value) is not None and not restated.is_partial
    if is_whole and operands[0].type.is_float:  # its ties are the band's
        operands = [detached(Term(builder, operand)).value for operand in operands]
    as_written = Term(builder, builder.op(ops.cmp, *operands, **test.attrs))
    test.op, test.attrs = ops.and_, {}
    test.operands = [(as_written | (now & negated(before))).value, (now | negated(before)).value]


def _if_small(bound: Term, widest: float) -> Term:
    """NaN, with which every comparison is false, if it proves to be no tolerance."""
    bound = detached(bound)
    return choose(size(bound).compare("le", widest) & bound.compare("ne", 0.0), bound, math.nan)


def _inverses(
    subject: Value, loops: Loops, dependence: Dependence, may_pool: bool = True
) -> Iterator[_Inverse]:
    """From the outside in, down to a size or to the operand of a logarithm."""
    while not isinstance(subject, Const):
        made = subject.definition
        if may_pool and (pooled := _pooled(subject, loops, dependence)):
            yield from pooled
            return
        if made is None or made.op is ops.select:  # as in `digits = -log10(e) if e else 16`
            options = made.operands[1:] if made else incoming(loops, subject)
            numbers = {uncopied(option) for option in options if literal(option) is None}
            if len(numbers) != 1:
                return
            inverse = _Inverse(
                ops.select, numbers.pop(), lambda y: y, join=None if made else subject
            )
        elif found := _inverse(made, dependence):
            inverse = found
        else:
            return
        yield inverse
        may_pool &= inverse.join is None
        if inverse.op in (*_BASES, ops.abs_):
            return
        subject = uncopied(inverse.operand)


def _pooled(pool: Value, loops: Loops, dependence: Dependence) -> list[_Inverse]:
    """Those of several logarithms that it is picked from, as by `max`, if they are all alike."""
    nodes, picked = list[Node]([pool]), []
    for node in nodes:
        made = node.definition if isinstance(node, Value) and node.type.is_float else None
        if made and made.op not in _PICKS:
            picked += [made.result] if dependence.moves(made.result) else []
        elif len(nodes) > 4 * _DEEPEST:
            return []
        else:
            nodes += [n for n in dependence.smooth.earlier.get(node, ()) if n not in nodes]
    if len(nodes) < 3 or not picked or not all(value in loops.block_of for value in picked):
        return []
    chains = [list(islice(_inverses(v, loops, dependence, False), _DEEPEST)) for v in picked]
    forms = {tuple((i.op, i.other) for i in chain) for chain in chains}
    first = chains[0]
    is_plain = all(i.op not in _OPAQUE and literal(i.other or const(0)) is not None for i in first)
    if len(forms) > 1 or not (first and first[-1].op in _BASES and is_plain):
        return []
    return [first[0]._replace(pool=pool), *first[1:]]


def _inverse(made: Instruction, dependence: Dependence) -> _Inverse | None:
    op, operands = made.op, made.operands
    x = operands[0] if operands else made.result
    if op in ROUNDINGS or op is ops.to_float or (op is ops.convert and x.type.is_integer):
        return _Inverse(op, x, lambda y: y)  # near enough
    if op is ops.neg:
        return _Inverse(op, x, lambda y: -y, is_falling=True)
    if op in _BASES:
        return _Inverse(op, x, lambda y: y.apply(ops.pow_, _BASES[op], y))
    if op in _UNDONE:
        return _Inverse(op, x, lambda y: y.apply(_UNDONE[op], y))
    power = 2.0 if op is ops.mul and x is operands[1] else _POWERS.get(op)
    if power := literal(operands[1]) if op is ops.pow_ else power:
        return _of_power(x, power, dependence)
    if op is ops.add and x.type.is_integer and (shift := literal(operands[1])) is not None:
        return _Inverse(op, x, lambda y: y - float(shift))  # as for the exponent from `frexp`
    if op not in (ops.add, ops.sub, ops.mul, ops.div, ops.min_, ops.max_) or not x.type.is_float:
        return None
    is_reversed = promise(operands[1], dependence) > promise(x, dependence)
    x, other = operands[:: -1 if is_reversed else 1]
    number = literal(other)

    def k(y: Term) -> Term:
        return detached(Term(y.builder, uncopied(other)))

    if op in (ops.min_, ops.max_):
        return None if number is None else _Inverse(op, x, lambda y: y)
    if op in (ops.add, ops.sub):
        if made.result in dependence.differentiated:  # the excess over a dead zone, say
            return None
        if op is ops.sub and is_reversed:
            return _Inverse(op, x, lambda y: k(y) - y, other, True)
        return _Inverse(op, x, lambda y: y - k(y) if op is ops.add else y + k(y), other)
    # Any other factor is taken to be positive. If it is not, the band overrules nothing.
    is_negative = (number or 0.0) < 0
    if op is ops.div and is_reversed:
        return _Inverse(op, x, lambda y: k(y) / y, other, not is_negative)
    return _Inverse(op, x, lambda y: y / k(y) if op is ops.mul else y * k(y), other, is_negative)


def _of_power(base: Value, power: float, dependence: Dependence) -> _Inverse | None:
    """An even power of a multiple, as in `(x / 1e-12) ** 2`, ends with the size of `x`."""

    def root(y: Term) -> Term:
        return y.apply(ops.pow_, y, 1 / power)

    made = made_by(base, ops.mul, ops.div)
    scaling = _inverse(made, dependence) if made and literal(made.operands[1]) else None
    if power in (1, 2) and scaling:
        return _Inverse(ops.abs_, scaling.operand, lambda y: size(scaling.apply(root(y))))
    if power != 1 and made_by(base, ops.abs_):
        return _Inverse(ops.pow_, base, root, is_falling=power < 0)
    return None


def _terms(value: Value) -> list[Value]:
    return [value, *(made.operands if (made := made_by(value, ops.add, ops.sub)) else ())]


class _Restater:
    def __init__(self, function: Function, dependence: Dependence) -> None:
        self._function, self._dependence = function, dependence
        self._loops = loops = dependence.loops[function]
        self._exits = {pair for loop in loops.loops for pair in exit_comparisons(loops, loop)}

    def plans(
        self, before: Dependence | None
    ) -> Iterator[tuple[Instruction, list[Instruction], _Test]]:
        """Each test, the code that its new form needs, and that form."""
        for test in self._function.instructions():
            if test.op is ops.cmp and "running" not in test.attrs:
                if before and any(promise(operand, before) for operand in test.operands):
                    continue
                builder = Builder(self._function, Block(), test.loc)
                is_ordering = test.attrs["predicate"] in ops.SWAPPED
                restated = (self._ordering if is_ordering else self._equality)(builder, test)
                if restated := restated or self._tried(builder, test):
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
            if (band is None or band.gauges or literal(band.centre)) and (
                found := self._inverted(test, written)
            ):
                return found
            if band is None:
                if found := self._frozen(test, written):
                    return found
            elif band.subject is written.subject.value and literal(band.centre) is None:
                is_fixed = self._is_fixed(band.bound, test) and not dependence.moves(band.bound)
                if is_fixed and is_size(band.subject, dependence):  # `a - b` is beside `a`, or 0
                    return written._replace(bound=_if_small(written.bound, WIDEST_BAND))
            elif band.gauges == (written.bound.value,) and (found := self._widened(test, written)):
                return found
        return None

    def _tried(self, builder: Builder, test: Instruction) -> _Test | None:
        """Any other test of a size is tried on the widest tolerance, to see if it falls otherwise.

        Its true bound stays unknown, so the band is just wide enough to hold the size.
        """
        dependence, (a, b) = self._dependence, test.operands
        if band_of(test, dependence) or cutoff_of(test, dependence) or tested_for_nan(test):
            return None
        is_exit = not self._exits.isdisjoint([(test, True), (test, False)])
        if is_exit and is_normalised(a, b, dependence):
            return None
        if is_dead_zone(a, b, dependence) or is_dead_zone(b, a, dependence):
            return None

        def gauges(value: Value) -> tuple[Value, ...] | None:
            if not promise(value, dependence) or self._is_setting(value, test):
                return ()
            return gauges_of(value, dependence, WIDEST_BAND)

        if not (found := sized(test, dependence, lambda value: gauges(value) is not None)):
            return None
        moving = [v for v in found.others if dependence.moves(v) and not self._is_setting(v, test)]
        widest = WIDEST_TOLERANCE if is_exit else WIDEST_OTHER if moving else WIDEST_BAND
        is_true, is_wide = found.at_zero(), found.outcome(builder, widest)
        if is_true is None or literal(is_wide.value) == is_true:
            return None
        given = (detached(Term(builder, v)).value if v.type.is_float else v for v in (a, b))
        holds = Term(builder, builder.op(ops.cmp, *given, **test.attrs))
        is_inside = holds & negated(is_wide) if is_true else is_wide & negated(holds)
        for gauge in (gauge for value in moving for gauge in gauges(value) or ()):
            is_inside &= size(detached(Term(builder, gauge))).compare("le", widest)
        subject = size(Term(builder, found.core))
        bound = smaller(larger(detached(subject) * 2.0, _NARROWEST), widest)
        return _Test(subject, "le" if is_true else "gt", choose(is_inside, bound, math.nan))

    def _widest(self, test: Instruction, form: _Test) -> float:
        """The widest bound that is a tolerance, or 0 if the subject is no error of any kind."""
        if (test, form.predicate in ("lt", "le")) in self._exits:
            return WIDEST_TOLERANCE
        return WIDEST_BAND if is_size(form.subject.value, self._dependence) else 0.0

    def _inverted(self, test: Instruction, written: _Test) -> _Test | None:
        """With monotone functions taken off the subject, and their inverses put on the bound."""
        dependence, builder = self._dependence, written.subject.builder
        subject, predicate, bound = uncopied(written.subject.value), *written[1:3]
        inverses = list(islice(_inverses(subject, self._loops, dependence), _DEEPEST))
        if not any(inverse.op in _BASES for inverse in inverses):
            inverses = list(takewhile(lambda inverse: inverse.op is not ops.select, inverses))
        steps = {inverse.op for inverse in inverses}
        is_logarithm, is_even = not steps.isdisjoint(_BASES), ops.abs_ in steps
        if not inverses or not dependence.moves(subject := inverses[-1].operand):
            return None
        if not (is_logarithm or is_even or is_size(subject, dependence)):
            return None
        given = [bound.value, *(i.other for i in inverses if i.other)]
        bound = detached(Term(builder, builder.convert(bound.value, subject.type)))
        for inverse in inverses:
            bound = inverse.apply(bound)
            predicate = ops.SWAPPED[predicate] if inverse.is_falling else predicate
        number = Term(builder, subject)
        for n, pool in ((n, i.pool) for n, i in enumerate(inverses) if i.pool):
            number = size(reduce(lambda y, i: i.apply(y), inverses[n:], Term(builder, pool)))
        if (joins := self._joins(builder, inverses)) is None:
            return None
        form = _Test(size(number) if is_even else number, predicate, bound, joins)
        widest = self._widest(test, form) or WIDEST_BAND * is_even
        if (width := literal(bound.value)) is not None:
            is_plain = is_logarithm or steps <= {ops.add, ops.sub, ops.neg, ops.abs_}
            return form if 0 < width <= (widest if is_plain else FINE) else None
        if is_logarithm:
            is_likely = any(self._is_setting(v, test) for v in _terms(given[0]))
        else:  # with a huge factor
            is_likely = any(1 <= abs(literal(v) or 0.0) * FINE < math.inf for v in given)
            widest = min(widest, FINE)
        if widest and is_likely:
            return form._replace(bound=_if_small(larger(bound, 0.0), widest))
        return None

    def _joins(self, builder: Builder, inverses: list[_Inverse]) -> list[_Join] | None:
        """From the inside out, each with what its constants stand for. None if that is unknown."""
        found, type = [], inverses[-1].operand.type
        for n, join in ((n, i.join) for n, i in enumerate(inverses) if i.join):
            if any(i.other and literal(i.other) is None for i in inverses[n:]):
                return None
            block, args = self._loops.block_of[join], list[tuple[Edge, Value | None]]()
            for _, edge in self._loops.flow.incoming[block]:
                number = literal(edge.args[block.params.index(join)])
                term = Term(builder, const(float(number or 0), type))
                term = reduce(lambda y, inverse: inverse.apply(y), inverses[n:], term)
                if literal(term.value) is None:
                    return None
                args.append((edge, None if number is None else term.value))
            found.append(_Join(block, args))
        return found[::-1]

    def _widened(self, test: Instruction, written: _Test) -> _Test | None:
        """A cutoff that only a run knows, in units in which it is a constant one."""
        subject, predicate, bound = written[:3]
        is_below = predicate in ("lt", "le")
        is_fixed = self._is_fixed(bound.value, test)
        if not (is_fixed and guards_division(test, subject.value, is_below, self._dependence)):
            return None
        width = _if_small(bound, WIDEST_CUTOFF)
        factor = choose(width.compare("gt", WIDEST_BAND), WIDEST_OTHER / width, math.nan)
        unit = Term(bound.builder, const(WIDEST_OTHER, bound.value.type))
        return _Test(subject * factor, predicate, unit, is_partial=True)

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

        may_vanish = any(
            made.op in (ops.nextafter, ops.exp, ops.exp2) for made in formula_of(bound)
        )
        return may_vanish or any(map(may_be_small, _leaves(bound)))

    @cached_property
    def _differentiated(self) -> set[object]:
        values = (v for v in self._loops.block_of if v in self._dependence.differentiated)
        return {spelling(v) for v in values if v.definition is None or v.definition.op is ops.get}


def _leaves(value: Value) -> list[Value]:
    """What a short formula is computed from."""
    formula = formula_of(value)
    inner = {made.result for made in formula}
    return [v for made in formula for v in made.operands if v not in inner] if formula else [value]
