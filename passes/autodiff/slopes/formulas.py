"""Conditions and sizes on `Term`s, and variables that become SSA values."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from adsil.ir import ops
from adsil.ir.build import ssa
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.terms import Term

TRUE, FALSE = const(True), const(False)
_LONGEST_FORMULA = 12  # operations


def size(number: Term) -> Term:
    return number.apply(ops.abs_, number)


def larger(a: Term, b: Term | float) -> Term:
    return a.apply(ops.max_, a, b)


def smaller(a: Term, b: Term | float) -> Term:
    return a.apply(ops.min_, a, b)


def detached(number: Term) -> Term:
    return number if isinstance(number.value, Const) else number.apply(ops.detach, number)


def anchored(number: Term) -> Term:
    """Detached, where the result does not depend on it: so its differences still show its slope."""
    return Term(number.builder, number.builder.op(ops.detach, number.value, anchor=True))


def negated(condition: Term) -> Term:
    if condition.value in (TRUE, FALSE):
        return Term(condition.builder, const(condition.value is FALSE))
    return condition.apply(ops.not_, condition)


def both(a: Term, b: Term) -> Term:
    if FALSE in (a.value, b.value):
        return Term(a.builder, FALSE)
    return b if a.value is TRUE else a if b.value is TRUE else a & b


def either(a: Term, b: Term) -> Term:
    if TRUE in (a.value, b.value):
        return Term(a.builder, TRUE)
    return b if a.value is FALSE else a if b.value is FALSE else a | b


def choose(condition: Term, a: Term | float, b: Term | float) -> Term:
    """A number given for an arm has the type of the other arm, or else is an f64."""
    type = next((arm.value.type for arm in (a, b) if isinstance(arm, Term)), F64)
    first, second = (arm.value if isinstance(arm, Term) else const(arm, type) for arm in (a, b))
    if first is second or condition.value in (TRUE, FALSE):
        return Term(condition.builder, second if condition.value is FALSE else first)
    return Term(condition.builder, condition.builder.op(ops.select, condition.value, first, second))


def uncopied(value: Value) -> Value:
    while value.definition is not None and value.definition.op is ops.copy:
        value = value.definition.operands[0]
    return value


def made_by(value: Value, *wanted: ops.Op) -> Instruction | None:
    """The instruction that computed a value, copies apart, if it is of one of these operations."""
    made = uncopied(value).definition
    return made if made is not None and made.op in wanted else None


def literal(value: Value) -> float | None:
    value = uncopied(value)
    return value.value if isinstance(value, Const) else None


def counted(value: Value) -> Value | None:
    """The integer that a float is made of, as `i + 0.5` is."""
    shift = made_by(value, ops.add, ops.sub)
    is_shifted = shift and literal(shift.operands[1]) is not None
    made = made_by(shift.operands[0] if shift and is_shifted else value, ops.to_float)
    if made and (shift := made_by(made.operands[0], ops.add, ops.sub)):
        made = made if literal(shift.operands[1]) is None else shift
    return uncopied(made.operands[0]) if made else None


def spelling(value: Value, depth: int = 3) -> Hashable:
    """The same for two short formulas that are written alike, such as two reads of `x[i]`."""
    value = uncopied(value)
    made = value.definition
    if made is None or not depth or not (made.op.is_pure or made.op is ops.get):
        return value
    return (made.op, *(spelling(operand, depth - 1) for operand in made.operands))


def unsigned(value: Value) -> Hashable:
    """The spelling of what a number is, but for a sign or a cap that it has been given."""
    for _ in range(3):
        made = made_by(value, ops.neg, ops.copysign, ops.select, ops.min_, ops.max_, ops.mul)
        if made is None:
            break
        if made.op is not ops.mul:
            is_capped = made.op in (ops.min_, ops.max_) and literal(made.operands[0]) is not None
            value = made.operands[0 if made.op is ops.copysign or is_capped else -1]
            continue
        sizes = [v for v in made.operands if not made_by(v, ops.copysign, ops.select)]
        value = sizes[0] if len(sizes) == 1 else value
    number = literal(value)
    return spelling(value) if number is None else abs(number)


def formula_of(value: Value) -> list[Instruction]:
    """The last few steps of arithmetic that give a value."""
    formula: list[Instruction] = []
    pending = [value]
    for made in (each.definition for each in pending):
        if made and made.op.is_pure and made not in formula and len(formula) < _LONGEST_FORMULA:
            formula.append(made)
            pending += made.operands
    return formula


class Editor:
    """Adds code to a function at chosen places, with variables that `finish` makes SSA values."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._initial: dict[Value, Value] = {}
        self._before: dict[Instruction, list[Instruction]] = {}
        self._after: dict[Instruction, list[Instruction]] = {}

    def variable(self, initial: Value) -> Value:
        slot = ssa.slot(initial.type)
        self._initial[slot] = initial
        return slot

    def before(self, instruction: Instruction) -> Builder:
        """A builder of straight-line code. What was put at this place earlier runs earlier."""
        return self._builder(self._before, instruction)

    def after(self, instruction: Instruction) -> Builder:
        return self._builder(self._after, instruction)

    def _builder(self, places: dict[Instruction, list[Instruction]], at: Instruction) -> Builder:
        block = Block()
        block.instructions = places.setdefault(at, [])
        return Builder(self.function, block, at.loc)

    def finish(self) -> None:
        before, after = self._before, self._after
        for block in self.function.blocks:
            block.instructions = [
                placed
                for old in block.instructions
                for placed in (*before.get(old, ()), old, *after.get(old, ()))
            ]
        if self._initial:
            ssa.promote(self.function, self._initial)


def load(builder: Builder, variable: Value) -> Term:
    return Term(builder, builder.op(ops.get, variable))


def store(variable: Value, number: Term) -> None:
    number.builder.emit(ops.set_, variable, number.value)


@contextmanager
def ahead_of(function: Function, terminator: Instruction) -> Iterator[Builder]:
    """A builder that may add blocks, the last of which then ends with the terminator."""
    block = next(block for block in function.blocks if block.terminator is terminator)
    builder = Builder(function, block, block.instructions.pop().loc)
    yield builder
    builder.block.instructions.append(terminator)
