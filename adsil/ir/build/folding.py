"""The constant folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adsil.ir import ops
from adsil.ir.module import Const, Value, const
from adsil.ir.ops.table import Attrs
from adsil.ir.types import F32, F64, I1, Type


def evaluator(op: ops.Op, result: Type, attrs: Attrs) -> Callable[..., Any]:
    """A scalar operation on Python numbers, as it is done in its result's type."""
    evaluate = ops.PREDICATES[attrs["predicate"]] if op is ops.cmp else op.evaluate
    assert evaluate is not None
    if result is I1 or (result is F64 and op is not ops.convert) or op in (ops.select, ops.copy):
        return evaluate
    if op.c_name:
        return lambda *numbers: ops.single_precision(op, len(numbers))(*numbers)
    if result is F32 and op is ops.convert:
        return lambda number: result.scalar.nearest(_rounded_to_odd(number))
    if op.fails is None or result.is_float:
        return lambda *numbers: result.scalar.nearest(evaluate(*numbers))
    integers = result.scalar.integers

    def checked(*numbers: Any) -> int:
        whole: int = evaluate(*numbers)
        if whole not in integers:
            raise OverflowError("integer overflow: the result does not fit in 64 bits")
        return whole

    return checked


def _rounded_to_odd(number: float) -> float:
    """A double that rounds to the same f32 as the number: a long integer must not round twice."""
    if isinstance(number, float) or abs(number) < 2**53:
        return number
    return number >> 11 << 11 | bool(number & 0x7FF) << 11


def fold(op: ops.Op, operands: Sequence[Value], attrs: Attrs) -> Const | None:
    """The literal that a scalar operation gives on literals.

    None if it is not one, if an operand is not known, or if the operation would fail: the program
    then raises that error when it gets there.
    """
    numbers = []
    for operand in operands:
        if not isinstance(operand, Const) or operand.value is None:
            return None
        numbers.append(operand.value)
    if op.evaluate is None and op is not ops.cmp:
        return None
    (type,) = op.signature([operand.type for operand in operands], attrs)
    try:
        return const(evaluator(op, type, attrs)(*numbers), type)
    except (ArithmeticError, ValueError):
        return None
