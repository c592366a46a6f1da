"""Operators over IR values, so that a derivative rule reads as its formula."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Value, absent, const


class Term:
    """A primal value. Arithmetic on it appends instructions, except on literals alone."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value

    def apply(self, op: ops.Op, *operands: Term | float, **attrs: str) -> Term:
        values = [_operand(item, self.value) for item in operands]
        return Term(self.builder, self.builder.folded(op, *values, **attrs))

    def compare(self, predicate: str, other: Term | float) -> Term:
        return self.apply(ops.cmp, self, other, predicate=predicate)

    def choose(self, yes: Term | float, no: Term | float) -> Term:
        """`yes` where this condition holds, and `no` elsewhere. One of them is a term."""
        beside = yes if isinstance(yes, Term) else no
        assert isinstance(beside, Term)
        if isinstance(self.value, Const):
            return Term(self.builder, _operand(yes if self.value.value else no, beside.value))
        return beside.apply(ops.select, self, yes, no)

    def __abs__(self) -> Term:
        return self.apply(ops.abs_, self)

    def __add__(self, other: Term | float) -> Term:
        return self.apply(ops.add, self, other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply(ops.sub, self, other)

    def __rsub__(self, other: float) -> Term:
        return self.apply(ops.sub, other, self)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply(ops.mul, self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply(ops.div, self, other)

    def __rtruediv__(self, other: float) -> Term:
        return self.apply(ops.div, other, self)

    def __neg__(self) -> Term:
        return self.apply(ops.neg, self)

    def __and__(self, other: Term) -> Term:
        if const(False) in (self.value, other.value):
            return Term(self.builder, const(False))
        return self.apply(ops.and_, self, other)

    def __or__(self, other: Term) -> Term:
        if const(False) in (self.value, other.value):
            return other if self.value is const(False) else self
        return self.apply(ops.or_, self, other)

    __radd__ = __add__
    __rmul__ = __mul__


def _operand(item: Term | float, beside: Value) -> Value:
    """A float in a formula has the type of the value beside it."""
    if isinstance(item, Term):
        return item.value
    return const(item, beside.type if isinstance(item, float) else None)


class Linear:
    """A tangent or an adjoint. Only linear maps apply to it."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value

    def _then(self, op: ops.Op, *operands: Value) -> Linear:
        return Linear(self.builder, self.builder.op(op, *operands))

    def __mul__(self, partial: Term | float) -> Linear:
        return self._then(ops.scale, self.value, _operand(partial, self.value))

    def __truediv__(self, divisor: Term) -> Linear:
        if isinstance(divisor.value, Const):
            return self * (1.0 / divisor)
        return self._then(ops.scale_down, self.value, divisor.value)

    def __neg__(self) -> Linear:
        return self * -1.0

    def converted(self, like: Term) -> Linear:
        return Linear(self.builder, self.builder.convert(self.value, like.value.type))

    def times_derivative(self, other: Term) -> Linear:
        return self._then(ops.scale_both, self.value, other.value)

    def where(self, condition: Term) -> Linear:
        return self._then(ops.select, condition.value, self.value, absent(self.value.type))

    def unless(self, condition: Term) -> Linear:
        if condition.value is const(False):
            return self
        return self._then(ops.select, condition.value, absent(self.value.type), self.value)


def total(builder: Builder, a: Value | None, b: Value) -> Value:
    """The sum of two derivatives, of which the first may be none."""
    if a is None or a is absent(a.type):
        return b
    return a if b is absent(b.type) else builder.op(ops.add, a, b, reorder=True)
