"""Conditions and sizes on `Term`s, and variables that become SSA values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from adsil.ir import ops
from adsil.ir.build import ssa
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.terms import Term

TRUE, FALSE = const(True), const(False)


def size(number: Term) -> Term:
    return number.apply(ops.abs_, number)


def larger(a: Term, b: Term | float) -> Term:
    return a.apply(ops.max_, a, b)


def detached(number: Term) -> Term:
    return number if isinstance(number.value, Const) else number.apply(ops.detach, number)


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
