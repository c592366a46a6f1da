"""Arithmetic on sizes and indices, folded as it is built."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO, Builder, Operand
from adsil.ir.module import Const, Value, const

TRUE: Value = const(True)
FALSE: Value = const(False)


def literal(value: Value) -> int | None:
    return value.value if isinstance(value, Const) else None


def literals(values: Iterable[Value]) -> list[int] | None:
    """The numbers, if every one is a literal."""
    numbers = [literal(value) for value in values]
    return None if None in numbers else numbers  # type: ignore[return-value]


def out_of_bounds(axis: int) -> str:
    return f"index {{}} is out of bounds for axis {axis} with size {{}}"


def _value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else const(operand)


class Integers:
    """Emits integer operations that cannot overflow, or only their result if it is plain."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def add(self, a: Operand, b: Operand) -> Value:
        return self.builder.index_op(ops.add, a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        return ZERO if a is b else self.builder.index_op(ops.sub, a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self.builder.index_op(ops.mul, a, b)

    def product(self, sizes: Iterable[Value]) -> Value:
        one: Value = ONE
        return reduce(self.mul, sizes, one)

    def min(self, a: Operand, b: Operand) -> Value:
        return self.builder.folded(ops.min_, a, b)

    def max(self, a: Operand, b: Operand) -> Value:
        return self.builder.folded(ops.max_, a, b)

    def div(self, a: Operand, b: Operand) -> Value:
        """Floor division by what is not zero."""
        return (
            _value(a)
            if _value(b) is ONE
            else self.builder.folded(ops.floor_div, a, b, unchecked=True)
        )

    def cmp(self, predicate: str, left: Operand, right: Operand) -> Value:
        return self.builder.folded(ops.cmp, left, right, predicate=predicate)

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        if isinstance(condition, Const) or a is b:
            return _value(b if condition is FALSE else a)
        return self.builder.op(ops.select, condition, a, b)

    def either(self, a: Value, b: Value) -> Value:
        if a is TRUE or b is FALSE:
            return a
        return b if a is FALSE or b is TRUE else self.builder.op(ops.or_, a, b)

    def both(self, a: Value, b: Value) -> Value:
        if a is FALSE or b is TRUE:
            return a
        return b if a is TRUE or b is FALSE else self.builder.op(ops.and_, a, b)

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        if condition is not TRUE:
            self.builder.emit(ops.check, condition, *values, error=error.__name__, message=message)

    def position(self, index: Value, size: Value, axis: int, may_be_negative: bool = True) -> Value:
        """The place that an index means on an axis; IndexError if there is none."""
        if isinstance(index, Const) and index.value < 0:
            place, fits = self.add(size, index), self.cmp("gt", size, -1 - index.value)
        elif isinstance(index, Const) or not may_be_negative:
            place, fits = index, self.cmp("lt", index, size)
        else:
            place = self.add(index, self.select(self.cmp("lt", index, 0), size, 0))
            fits = self.both(self.cmp("ge", place, 0), self.cmp("lt", place, size))
        self.check(fits, IndexError, out_of_bounds(axis), index, size)
        return place

    def affine(
        self, origin: Sequence[Value], steps: Sequence[Sequence[Value]], index: Sequence[Value]
    ) -> list[Value]:
        """`origin + sum(index[k] * steps[k])`: where a view's element lies in its base."""
        place = list(origin)
        for count, step in zip(index, steps, strict=True):
            for axis, stride in enumerate(step):
                if stride is not ZERO:
                    place[axis] = self.add(self.mul(count, stride), place[axis])
        return place
