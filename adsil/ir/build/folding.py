"""The constant folder."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.module import Const, Value, const
from adsil.ir.ops.table import Attrs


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
    evaluate = ops.PREDICATES[attrs["predicate"]] if op is ops.cmp else op.evaluate
    if evaluate is None:
        return None
    try:
        number = evaluate(*numbers)
    except (ArithmeticError, ValueError):
        return None
    (type,) = op.signature([operand.type for operand in operands], attrs)
    if type.is_integer and int(number) not in type.scalar.integers:
        return None
    return const(number, type)
