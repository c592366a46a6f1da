"""Quotients just beside a 0/0, whose value may be right while their derivative is rounding errors.

`y = x + 1e-20` before `sin(y) / y` puts one there on purpose. What rounding or a solver leaves of a
0 gets there past the code's own test for it. Each gains a test for nearly 0, which leads the
remedy to the limit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Instruction, Value
from adsil.passes.autodiff.slopes.decisions import tested_for_nan
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import Editor, detached, literal, spelling, uncopied
from adsil.passes.autodiff.terms import Term

_LARGEST = 1.0001e-7
_RESIDUE = 1e-9  # what rounding or a solver leaves of a 0 is no better
_ODD = (ops.neg, ops.sin, ops.tan, ops.sinh, ops.tanh, ops.asin, ops.atan)
_VANISHING = (ops.mul, ops.pow_, ops.get, ops.select, ops.expm1, ops.log1p, *_ODD)
_DEEPEST = 4  # factors, and trips through memory


def is_shift(instruction: Instruction) -> bool:
    terms = instruction.operands if instruction.op is ops.add else []
    return any(0 < abs(literal(term) or 0.0) <= _LARGEST for term in terms)


def expose_shifts(dependence: Dependence) -> bool:
    """No value changes. Says whether it has added anything, which outdates `dependence`."""
    shifts, guarded = set[Instruction](), set[Instruction]()
    for function in dependence.functions:
        zeros, mended = _special_cases(function, dependence)
        for division in (i for i in function.instructions() if i.op is ops.div):
            factors = [f for f in _factors(division.operands[1], dependence) if dependence.moves(f)]
            suspects = [
                factor
                for factor in factors
                if _shift_of(factor) or division.result in mended or spelling(factor) in zeros
            ]
            above = near(division.operands[:1], dependence.smooth.earlier) if suspects else ()
            spelt = {spelling(node) for node in above if isinstance(node, Value)}
            for factor in (factor for factor in suspects if spelling(factor) in spelt):
                if shift := _shift_of(factor):
                    shifts.add(shift)
                else:
                    guarded.add(division)
    for function in dependence.functions if shifts or guarded else ():
        editor = Editor(function)
        for shift in [i for i in function.instructions() if i in shifts]:
            builder, number = editor.before(shift), next(filter(dependence.moves, shift.operands))
            has_left, shifted = _has_left(builder, number), builder.op(ops.add, *shift.operands)
            shift.op, shift.attrs, shift.operands = ops.select, {}, [has_left, number, shifted]
        for division in [i for i in function.instructions() if i in guarded]:
            builder, divisor = editor.before(division), division.operands[1]
            has_left, same = _has_left(builder, divisor), builder.op(ops.copy, divisor)
            division.operands[1] = builder.op(ops.select, has_left, same, divisor)
        editor.finish()
    return bool(shifts or guarded)


def _has_left(builder: Builder, number: Value) -> Value:
    """Never true, but for a number that the remedy has nudged away from nearly 0."""
    size = abs(Term(builder, number))
    return (size.compare("gt", _RESIDUE) & detached(size).compare("le", _RESIDUE)).value


def _special_cases(function: Function, dependence: Dependence) -> tuple[set[object], set[Node]]:
    """The spellings of what is tested for 0, and what goes into a number that is tested for NaN."""
    signs, tested = defaultdict[object, set[str]](set), []
    for test in (i for i in function.instructions() if i.op is ops.cmp):
        if (number := tested_for_nan(test)) is not None:
            tested.append(number)
        elif any(not literal(v) and not dependence.moves(v) for v in test.operands):  # 0, or may be
            for operand in (v for v in test.operands if v.type.is_float):
                signs[spelling(operand)].add(test.attrs["predicate"])
    zeros = {key for key, found in signs.items() if found & {"eq", "ne"} or found >= {"lt", "gt"}}
    return zeros, near(tested, dependence.smooth.earlier)


def _shift_of(number: Value) -> Instruction | None:
    made = uncopied(number).definition
    return made if made and is_shift(made) else None


def _factors(divisor: Value, dependence: Dependence) -> Iterator[Value]:
    level: list[Node] = [divisor]
    for _ in range(_DEEPEST):
        factors: list[Node] = []
        for node in level:
            made = uncopied(node).definition if isinstance(node, Value) else None
            is_number = isinstance(node, Value) and node.type.is_float
            if isinstance(node, Value) and is_number:
                yield node
            if not is_number or (made and made.op in _VANISHING):
                factors += dependence.smooth.earlier.get(node, ())[:_DEEPEST]
        level = factors
